//! Types that say what each part of a [`Pattern`](crate::Pattern) gives. Programs need not name them.
//!
//! | Part | In a match | In a timeout | To a condition |
//! |---|---|---|---|
//! | [`One`] | `T` | `Option<T>` | `&T` |
//! | [`Optional`] of one | `Option<T>` | `Option<T>` | `Option<&T>` |
//! | [`Repeated`], optional or not | A `Vec` | A `Vec` | [`Records`] |
//! | [`Group`] | A tuple, or an `Option` of one | A tuple | [`Records`] |

use super::ending::{Closed, OpenAbsence};
use crate::history::{Cursor, Records, Trace};
use std::marker::PhantomData;

/// A part that takes one record.
pub struct One;
/// A part that may be left out.
pub struct Optional<S>(PhantomData<S>);
/// A part that repeats.
pub struct Repeated<S>(PhantomData<S>);
/// A tuple of parts that counts as one, and that ends in the way of `Ending`.
pub struct Group<Parts, Ending>(PhantomData<(Parts, Ending)>);
/// A `not_followed_by` that lasts until the next part or the pattern's deadline.
pub struct Absence;
/// A `not_next`, or a `not_followed_by` with a gap.
pub struct ShortAbsence;

/// Where a part is in the whole pattern.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Place {
    /// How many parts that take records come before it.
    pub(crate) part: usize,
    /// How many lists of parts it is in.
    pub(crate) depth: u8,
}

impl Place {
    pub(crate) const FIRST: Place = Place { part: 0, depth: 1 };

    /// Gives this place, and moves on by `width` parts.
    #[inline]
    fn pass(&mut self, width: usize) -> Place {
        std::mem::replace(self, Place { part: self.part + width, ..*self })
    }

    /// Whether the next record is for one of the `width` parts from here. With `is_repeat`, it must also repeat them.
    #[inline]
    fn is_next<T>(self, width: usize, is_repeat: bool, cursor: &Cursor<'_, T>) -> bool {
        cursor.peek().is_some_and(|next| {
            (self.part..self.part + width).contains(&next.part.into())
                && (!is_repeat || next.repeated_depth == self.depth)
        })
    }
}

/// A part that takes records of type `T`, or a tuple of such parts.
pub trait Shape<T: 'static>: 'static {
    /// What it gives in a match.
    type Full: 'static;
    /// What it gives in a partial match that has timed out.
    type Partial: 'static;
    /// What a later condition sees of it.
    type View<'a>;
    /// The number of single parts in it.
    #[doc(hidden)]
    const WIDTH: usize;

    #[doc(hidden)]
    fn read(cursor: &mut Cursor<'_, T>, place: Place) -> Option<Self::Full>;

    #[doc(hidden)]
    fn read_partial(cursor: &mut Cursor<'_, T>, place: Place) -> Self::Partial;

    /// Gives none if a part that must have taken a record has not.
    #[doc(hidden)]
    fn view(trace: Trace<'_, T>, first_part: usize) -> Option<Self::View<'_>>;
}

/// A part that `times` can repeat.
#[diagnostic::on_unimplemented(
    message = "this part cannot repeat",
    label = "the part before this is negative, optional or already repeated",
    note = "call `.times(..)` or `.one_or_more()` once, and before `.optional()`; to repeat a repeat, make it a group"
)]
pub trait Repeatable<T: 'static>: Shape<T> {
    /// [`Repeated`] of it. For a part that cannot repeat, this type stays unknown, and so causes no further errors.
    type Repeated;
    /// What one repeat gives in a partial match.
    type PartialRepeat: 'static;

    #[doc(hidden)]
    fn read_partial_repeat(cursor: &mut Cursor<'_, T>, place: Place) -> Option<Self::PartialRepeat>;
}

/// A part that `optional` can apply to.
#[diagnostic::on_unimplemented(
    message = "this part cannot be optional",
    label = "the part before this is negative or already optional"
)]
pub trait Omissible<T: 'static>: Shape<T> {
    /// [`Optional`] of it. For a part that cannot be optional, this type stays unknown, and so causes no further errors.
    type Optional;
    /// What it gives in a match if it is optional.
    type OrNothing: Default + 'static;
    /// What a later condition then sees of it.
    type ViewOrNothing<'a>;

    #[doc(hidden)]
    fn present(full: Self::Full) -> Self::OrNothing;

    #[doc(hidden)]
    fn view_or_nothing(records: Records<'_, T>) -> Self::ViewOrNothing<'_>;
}

/// A part that repeats.
#[diagnostic::on_unimplemented(
    message = "this setting is for a part that repeats",
    label = "the part before this does not repeat",
    note = "call `.times(..)` or `.one_or_more()` before it"
)]
pub trait Repeats {}

#[diagnostic::do_not_recommend]
impl<S> Repeats for Repeated<S> {}
#[diagnostic::do_not_recommend]
impl<S> Repeats for Optional<Repeated<S>> {}

/// A part that can be greedy.
#[diagnostic::on_unimplemented(
    message = "only a single part that repeats or is optional can be greedy",
    label = "the part before this is no such part",
    note = "call `.times(..)`, `.one_or_more()` or `.optional()` before it"
)]
pub trait CanBeGreedy {}

#[diagnostic::do_not_recommend]
impl CanBeGreedy for Repeated<One> {}
#[diagnostic::do_not_recommend]
impl CanBeGreedy for Optional<One> {}
#[diagnostic::do_not_recommend]
impl CanBeGreedy for Optional<Repeated<One>> {}

impl<T: Clone + 'static> Shape<T> for One {
    type Full = T;
    type Partial = Option<T>;
    type View<'a> = &'a T;
    const WIDTH: usize = 1;

    #[inline]
    fn read(cursor: &mut Cursor<'_, T>, place: Place) -> Option<T> {
        if place.is_next(1, false, cursor) { cursor.take().map(|(_, record)| record.clone()) } else { None }
    }

    #[inline]
    fn read_partial(cursor: &mut Cursor<'_, T>, place: Place) -> Option<T> {
        Self::read(cursor, place)
    }

    #[inline]
    fn view(trace: Trace<'_, T>, first_part: usize) -> Option<&T> {
        records_of::<T, Self>(trace, first_part).last()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + 'static> Repeatable<T> for One {
    type Repeated = Repeated<Self>;
    type PartialRepeat = T;

    fn read_partial_repeat(cursor: &mut Cursor<'_, T>, place: Place) -> Option<T> {
        Self::read(cursor, place)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + 'static> Omissible<T> for One {
    type Optional = Optional<Self>;
    type OrNothing = Option<T>;
    type ViewOrNothing<'a> = Option<&'a T>;

    fn present(record: T) -> Option<T> {
        Some(record)
    }

    fn view_or_nothing(records: Records<'_, T>) -> Option<&T> {
        records.last()
    }
}

impl<T: 'static, S: Omissible<T>> Shape<T> for Optional<S> {
    type Full = S::OrNothing;
    type Partial = S::Partial;
    type View<'a> = S::ViewOrNothing<'a>;
    const WIDTH: usize = S::WIDTH;

    #[inline]
    fn read(cursor: &mut Cursor<'_, T>, place: Place) -> Option<Self::Full> {
        let is_present = place.is_next(S::WIDTH, false, cursor);
        if is_present { S::read(cursor, place).map(S::present) } else { Some(Self::Full::default()) }
    }

    #[inline]
    fn read_partial(cursor: &mut Cursor<'_, T>, place: Place) -> S::Partial {
        S::read_partial(cursor, place)
    }

    #[inline]
    fn view(trace: Trace<'_, T>, first_part: usize) -> Option<Self::View<'_>> {
        Some(S::view_or_nothing(records_of::<T, S>(trace, first_part)))
    }
}

impl<T: 'static, S: Repeatable<T>> Shape<T> for Repeated<S> {
    type Full = Vec<S::Full>;
    type Partial = Vec<S::PartialRepeat>;
    type View<'a> = Records<'a, T>;
    const WIDTH: usize = S::WIDTH;

    #[inline]
    fn read(cursor: &mut Cursor<'_, T>, place: Place) -> Option<Self::Full> {
        read_repeats(cursor, place, S::WIDTH, S::read)
    }

    #[inline]
    fn read_partial(cursor: &mut Cursor<'_, T>, place: Place) -> Self::Partial {
        read_repeats(cursor, place, S::WIDTH, S::read_partial_repeat).unwrap_or_default()
    }

    #[inline]
    fn view(trace: Trace<'_, T>, first_part: usize) -> Option<Records<'_, T>> {
        Some(records_of::<T, S>(trace, first_part))
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static, S: Repeatable<T>> Omissible<T> for Repeated<S> {
    type Optional = Optional<Self>;
    type OrNothing = Vec<S::Full>;
    type ViewOrNothing<'a> = Records<'a, T>;

    fn present(repeats: Vec<S::Full>) -> Vec<S::Full> {
        repeats
    }

    fn view_or_nothing(records: Records<'_, T>) -> Records<'_, T> {
        records
    }
}

impl<T: 'static, Parts: Shape<T>, Ending: 'static> Shape<T> for Group<Parts, Ending> {
    type Full = Parts::Full;
    type Partial = Parts::Partial;
    type View<'a> = Records<'a, T>;
    const WIDTH: usize = Parts::WIDTH;

    #[inline]
    fn read(cursor: &mut Cursor<'_, T>, place: Place) -> Option<Parts::Full> {
        Parts::read(cursor, Place { depth: place.depth + 1, ..place })
    }

    #[inline]
    fn read_partial(cursor: &mut Cursor<'_, T>, place: Place) -> Parts::Partial {
        Parts::read_partial(cursor, Place { depth: place.depth + 1, ..place })
    }

    #[inline]
    fn view(trace: Trace<'_, T>, first_part: usize) -> Option<Records<'_, T>> {
        Some(records_of::<T, Self>(trace, first_part))
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static, Parts: Shape<T>, Ending: 'static> Repeatable<T> for Group<Parts, Ending> {
    type Repeated = Repeated<Self>;
    type PartialRepeat = Parts::Partial;

    fn read_partial_repeat(cursor: &mut Cursor<'_, T>, place: Place) -> Option<Parts::Partial> {
        Some(Self::read_partial(cursor, place))
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static, Parts: Shape<T>, Ending: 'static> Omissible<T> for Group<Parts, Ending> {
    type Optional = Optional<Self>;
    type OrNothing = Option<Parts::Full>;
    type ViewOrNothing<'a> = Records<'a, T>;

    fn present(parts: Parts::Full) -> Option<Parts::Full> {
        Some(parts)
    }

    fn view_or_nothing(records: Records<'_, T>) -> Records<'_, T> {
        records
    }
}

#[inline]
fn records_of<T: 'static, S: Shape<T>>(trace: Trace<'_, T>, first_part: usize) -> Records<'_, T> {
    trace.of_parts(first_part..first_part + S::WIDTH)
}

#[inline]
fn read_repeats<'a, T, Repeat>(
    cursor: &mut Cursor<'a, T>,
    place: Place,
    width: usize,
    read: impl Fn(&mut Cursor<'a, T>, Place) -> Option<Repeat>,
) -> Option<Vec<Repeat>> {
    let mut repeats = Vec::new();
    while place.is_next(width, !repeats.is_empty(), cursor) {
        repeats.push(read(cursor, place)?);
    }
    Some(repeats)
}

/// What the condition of a first part sees.
impl<T: 'static> Shape<T> for () {
    type Full = ();
    type Partial = ();
    type View<'a> = ();
    const WIDTH: usize = 0;

    fn read(_: &mut Cursor<'_, T>, _: Place) -> Option<()> {
        Some(())
    }

    fn read_partial(_: &mut Cursor<'_, T>, _: Place) {}

    fn view(_: Trace<'_, T>, _: usize) -> Option<()> {
        Some(())
    }
}

/// A tuple of parts that has room for another.
#[diagnostic::on_unimplemented(
    message = "a pattern has at most twelve parts that take records",
    note = "put some of them in a group, which counts as one"
)]
pub trait Append {
    /// The tuple with `S` at its end.
    type With<S>;
}

macro_rules! tuples {
    ([$($done:ident)*]) => {};
    ([$($done:ident)*] $next:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($done),*> Append for ($($done,)*) {
            type With<S> = ($($done,)* S,);
        }

        tuples!(shape $($done)* $next);
        tuples!([$($done)* $next] $($rest)*);
    };
    (shape $($part:ident)+) => {
        impl<T: 'static, $($part: Shape<T>),+> Shape<T> for ($($part,)+) {
            type Full = ($($part::Full,)+);
            type Partial = ($($part::Partial,)+);
            type View<'a> = ($($part::View<'a>,)+);
            const WIDTH: usize = 0 $(+ $part::WIDTH)+;

            #[inline]
            fn read(cursor: &mut Cursor<'_, T>, mut place: Place) -> Option<Self::Full> {
                Some(($($part::read(cursor, place.pass($part::WIDTH))?,)+))
            }

            #[inline]
            fn read_partial(cursor: &mut Cursor<'_, T>, mut place: Place) -> Self::Partial {
                ($($part::read_partial(cursor, place.pass($part::WIDTH)),)+)
            }

            #[inline]
            fn view(trace: Trace<'_, T>, first_part: usize) -> Option<Self::View<'_>> {
                let mut place = Place { part: first_part, ..Place::FIRST };
                Some(($($part::view(trace, place.pass($part::WIDTH).part)?,)+))
            }
        }
    };
}

tuples!([] A B C D E F G H I J K L);

/// The last part of a pattern so far, after the tuple `Earlier` of those that take records.
pub trait LastPart<Earlier> {
    /// All parts that take records.
    type All;
    /// How the pattern ends with it, if it would end in the way of `Before` without it.
    type Ending<Before>;
    /// The part once it has a gap.
    type WithGap;
}

macro_rules! positive_parts {
    ($([$($generics:tt)*] $shape:ty, ends $ending:ty;)+) => {$(
        impl<Earlier: Append, $($generics)*> LastPart<Earlier> for $shape {
            type All = Earlier::With<Self>;
            type Ending<Before> = $ending;
            type WithGap = Self;
        }
    )+};
}

// An optional group that ends in an absence is found when the job starts.
positive_parts! {
    [] One, ends Closed;
    [S] Optional<S>, ends Before;
    [S: LastPart<()>] Repeated<S>, ends S::Ending<Before>;
    [Parts, Own] Group<Parts, Own>, ends Own;
}

impl<Earlier> LastPart<Earlier> for Absence {
    type All = Earlier;
    type Ending<Before> = OpenAbsence;
    type WithGap = ShortAbsence;
}

impl<Earlier> LastPart<Earlier> for ShortAbsence {
    type All = Earlier;
    type Ending<Before> = Before;
    type WithGap = Self;
}

/// A part whose condition can read the partial match.
#[diagnostic::on_unimplemented(
    message = "a group has no condition of its own",
    note = "call `.and(..)` on a part inside the group"
)]
pub trait HasCondition<Earlier> {
    /// The parts that it sees: the earlier ones, and itself if it repeats.
    type Seen;
    /// Whether the last of those is the part itself.
    #[doc(hidden)]
    const SEES_ITSELF: bool;
}

macro_rules! conditions {
    ($($shape:ty: $seen:ty, $itself:literal;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<Earlier: Append> HasCondition<Earlier> for $shape {
            type Seen = $seen;
            const SEES_ITSELF: bool = $itself;
        }
    )+};
}

conditions! {
    One: Earlier, false;
    Optional<One>: Earlier, false;
    Absence: Earlier, false;
    ShortAbsence: Earlier, false;
    Repeated<One>: Earlier::With<Self>, true;
    Optional<Repeated<One>>: Earlier::With<Self>, true;
}
