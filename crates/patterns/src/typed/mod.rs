//! Builds a definition in code, and keeps track of its shape in the type.

pub mod ending;
pub mod shape;
mod times;

pub use times::Times;

use crate::condition::{Condition, SoFar};
use crate::definition::{Definition, Link, Part, Skip};
use crate::history::Cursor;
use crate::pattern::AnyPattern;
use crate::sealed::Sealed;
use ending::{CanMatch, Closed, Limited, TimeLimit, Unlimited};
use millstream_core::Span;
use shape::{
    Absence, Append, CanBeGreedy, Group, HasCondition, LastPart, Omissible, One, Place, Repeatable, Repeats, Shape,
    ShortAbsence,
};
use std::marker::PhantomData;

/// A pattern for records of type `T`, whose matches are tuples with a place for each part that takes records.
///
/// A method that sets something, such as [`times`](Pattern::times), applies to the part before it. The other type
/// parameters describe the parts so far, and are inferred. A function can return `impl AnyPattern<T, Parts = ..>`.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::pattern::{MatchPattern, Pattern, Skip};
///
/// let fragment = stream!(|prices: Stream<u32, EventTime>| {
///     let rise = Pattern::begin("low", |price: &u32| *price < 10)
///         .next("rising", |_| true)
///         .times(2..)
///         .consecutive()
///         .greedy()
///         .and(|price, (low, rising)| price > rising.last().unwrap_or(low))
///         .skip(Skip::PastLast);
///     prices.key_by(|_| ()).match_pattern(rise).map(|found| found.parts)
/// });
/// let (_, prices, rises) = Driver::start(fragment)?;
/// [12, 8, 9, 11, 15, 14].into_iter().zip(1..).for_each(|(price, time)| prices.push(price, time));
/// prices.watermark(10);
/// assert_eq!(rises.records()?, [(8, vec![9, 11, 15])]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[must_use]
pub struct Pattern<T, Earlier = (), Last = One, Before = Closed, Limit = Unlimited> {
    /// It has the parts before the last.
    definition: Definition<Condition<T>>,
    last: Part<Condition<T>>,
    /// A mistake that the definition cannot show.
    problem: Option<String>,
    shape: PhantomData<fn() -> (Earlier, Last, Before, Limit)>,
}

impl<T, Earlier, Last, Before, Limit> Clone for Pattern<T, Earlier, Last, Before, Limit> {
    fn clone(&self) -> Self {
        Pattern { definition: self.definition.clone(), last: self.last.clone(), problem: self.problem.clone(), ..*self }
    }
}

fn single<T>(name: &str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Part<Condition<T>> {
    Part { name: name.into(), condition: Some(Condition::new(test)), ..Part::default() }
}

impl<T> Pattern<T> {
    /// Starts a pattern with a part that takes a record which passes `test`. Each such record starts a partial match.
    ///
    /// Checkpoints and messages know a part by its name.
    pub fn begin(name: &str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Pattern { definition: Definition::default(), last: single(name, test), problem: None, shape: PhantomData }
    }

    /// Starts a pattern with a group, which counts as one part and gives a tuple.
    pub fn begin_group<E, L: LastPart<E>, B>(
        group: Pattern<T, E, L, B>,
    ) -> Pattern<T, (), Group<L::All, L::Ending<B>>> {
        let (last, problem) = group.into_group();
        Pattern { definition: Definition::default(), last, problem, shape: PhantomData }
    }
}

macro_rules! single_parts {
    ($($(#[$attribute:meta])* $method:ident: $link:ident gives $shape:ident $(if $room:ident)?;)+) => {$(
        $(#[$attribute])*
        pub fn $method(
            self,
            name: &str,
            test: impl Fn(&T) -> bool + Send + Sync + 'static,
        ) -> Pattern<T, Last::All, $shape, Last::Ending<Before>, Limit>
        $(where Last::All: $room)?
        {
            self.then(Link::$link, single(name, test))
        }
    )+};
}

macro_rules! groups {
    ($($(#[$attribute:meta])* $method:ident: $link:ident;)+) => {$(
        $(#[$attribute])*
        pub fn $method<E, L: LastPart<E>, B>(
            mut self,
            group: Pattern<T, E, L, B>,
        ) -> Pattern<T, Last::All, Group<L::All, L::Ending<B>>, Last::Ending<Before>, Limit>
        where
            Last::All: Append,
        {
            let (group, problem) = group.into_group();
            self.problem = self.problem.or(problem);
            self.then(Link::$link, group)
        }
    )+};
}

impl<T, Earlier, Last: LastPart<Earlier>, Before, Limit> Pattern<T, Earlier, Last, Before, Limit> {
    single_parts! {
        /// Adds a part that takes the key's very next record, which must pass `test`.
        next: Next gives One if Append;
        /// Adds a part that takes the first later record that passes `test`.
        followed_by: FollowedBy gives One if Append;
        /// Adds a part that takes any later record that passes `test`. Each makes a match of its own.
        followed_by_any: FollowedByAny gives One if Append;
        /// Demands that the key's very next record does not pass `test`. It takes no record.
        not_next: NotNext gives ShortAbsence;
        /// Demands that no record passes `test` before the next part takes one. It takes no record.
        ///
        /// As the last part it needs [`within`](Pattern::within) or a [`gap`](Pattern::gap), and the pattern matches
        /// when that time is up.
        not_followed_by: NotFollowedBy gives Absence;
    }

    groups! {
        /// Like [`next`](Pattern::next), for a group, which counts as one part and gives a tuple.
        next_group: Next;
        /// Like [`followed_by`](Pattern::followed_by), for a group.
        followed_by_group: FollowedBy;
        /// Like [`followed_by_any`](Pattern::followed_by_any), for a group.
        followed_by_any_group: FollowedByAny;
    }

    /// Makes the part take only records that also pass `test`, which is given what the partial match has taken.
    ///
    /// That is a tuple of the earlier parts, as the module [`shape`] lists them. If the part has been made to repeat,
    /// its own records so far come last. Inside a group, the tuple has the parts of that group.
    #[doc(alias = "where", alias = "iterative")]
    pub fn and<F>(mut self, test: F) -> Self
    where
        T: 'static,
        Last: HasCondition<Earlier, Seen: Shape<T>>,
        F: for<'a> Fn(&'a T, <Last::Seen as Shape<T>>::View<'a>) -> bool + Send + Sync + 'static,
    {
        let earlier_parts = Last::Seen::WIDTH - usize::from(Last::SEES_ITSELF);
        let in_context = move |record: &T, so_far: SoFar<'_, T>| {
            Last::Seen::view(so_far.trace, so_far.parts_before - earlier_parts).is_some_and(|view| test(record, view))
        };
        self.last.condition = self.last.condition.map(|condition| condition.and(in_context));
        self
    }

    /// Repeats the part `3`, `2..=4` or `2..` times. It then gives a `Vec`, and each count that fits makes a match.
    pub fn times(mut self, times: impl Times) -> Pattern<T, Earlier, Last::Repeated, Before, Limit>
    where
        T: 'static,
        Last: Repeatable<T>,
    {
        self.last.times = Some(times.bounds());
        self.reshaped()
    }

    /// The same as `times(1..)`.
    pub fn one_or_more(self) -> Pattern<T, Earlier, Last::Repeated, Before, Limit>
    where
        T: 'static,
        Last: Repeatable<T>,
    {
        self.times(1..)
    }

    /// Lets the part be left out. It then gives an `Option`, or a `Vec` that may be empty.
    pub fn optional(mut self) -> Pattern<T, Earlier, Last::Optional, Before, Limit>
    where
        T: 'static,
        Last: Omissible<T>,
    {
        self.last.optional = true;
        self.reshaped()
    }

    /// Allows no other record of the key between two repeats.
    pub fn consecutive(mut self) -> Self
    where
        Last: Repeats,
    {
        self.last.inner = Link::Next;
        self
    }

    /// Lets the repeats leave out records that fit, so that each choice of them makes a match.
    pub fn allow_combinations(mut self) -> Self
    where
        Last: Repeats,
    {
        self.last.inner = Link::FollowedByAny;
        self
    }

    /// Ends the repeats at a record that passes `test`. The part never takes such a record.
    pub fn until(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self
    where
        Last: Repeats,
    {
        if self.last.until.replace(Condition::new(test)).is_some() {
            self.problem.get_or_insert(format!("{} has `until` twice; join the tests with `||`", self.last.label()));
        }
        self
    }

    /// Makes the part take every record that it can, so that no match stops short of one.
    ///
    /// As the last part, it matches when it can take no more, so something must stop it: a maximum count,
    /// `consecutive`, `until`, a `gap` or `within`.
    pub fn greedy(mut self) -> Self
    where
        Last: CanBeGreedy,
    {
        self.last.greedy = true;
        self
    }

    /// Makes the part take each record less than `gap` after the one before. A `not_followed_by` lasts that long.
    pub fn gap(mut self, gap: Span) -> Pattern<T, Earlier, Last::WithGap, Before, Limit> {
        self.last.gap = Some(gap);
        self.reshaped()
    }

    /// Makes all records of a match come less than `limit` after its first.
    pub fn within(mut self, limit: Span) -> Pattern<T, Earlier, Last, Before, Limited> {
        self.definition.within = Some(limit);
        self.reshaped()
    }

    /// Makes each match discard others that overlap it. Matches are then emitted in the order of their first records.
    pub fn skip(mut self, skip: Skip) -> Self {
        self.definition.skip = Some(skip);
        self
    }

    /// Sets the most partial matches that one key may have, in place of 10,000.
    pub fn limit(mut self, partial_matches: u32) -> Self {
        self.definition.limit = partial_matches;
        self
    }

    fn reshaped<E, L, B, Time>(self) -> Pattern<T, E, L, B, Time> {
        Pattern { definition: self.definition, last: self.last, problem: self.problem, shape: PhantomData }
    }

    fn then<E, L, B>(mut self, link: Link, part: Part<Condition<T>>) -> Pattern<T, E, L, B, Limit> {
        let before = std::mem::replace(&mut self.last, Part { link: Some(link), ..part });
        self.definition.parts.push(before);
        self.reshaped()
    }

    fn into_group(mut self) -> (Part<Condition<T>>, Option<String>) {
        self.definition.parts.push(self.last);
        let group = Part { group: self.definition.parts, ..Part::default() };
        let has_settings = self.definition.skip.is_some() || self.definition.limit != Definition::<()>::default().limit;
        let misplaced = || format!("{} has `skip` or `limit`, which only the whole pattern can have", group.label());
        let problem = self.problem.or_else(|| has_settings.then(misplaced));
        (group, problem)
    }
}

impl<T, Earlier, Last, Before, Limit> Sealed for Pattern<T, Earlier, Last, Before, Limit> {}

impl<T: 'static, Earlier: 'static, Last: 'static, Before: 'static, Limit: TimeLimit> AnyPattern<T>
    for Pattern<T, Earlier, Last, Before, Limit>
where
    Last: LastPart<Earlier, All: Shape<T>>,
    Limit::Applied<Last::Ending<Before>>: CanMatch,
{
    type Parts = <Last::All as Shape<T>>::Full;
    type PartialParts = <Last::All as Shape<T>>::Partial;

    fn into_definition(mut self) -> Result<Definition<Condition<T>>, String> {
        self.definition.parts.push(self.last);
        self.problem.map_or(Ok(self.definition), Err)
    }

    #[inline]
    fn read(mut cursor: Cursor<'_, T>, _: &[String]) -> Option<Self::Parts> {
        Last::All::read(&mut cursor, Place::FIRST)
    }

    fn read_partial(mut cursor: Cursor<'_, T>, _: &[String]) -> Self::PartialParts {
        Last::All::read_partial(&mut cursor, Place::FIRST)
    }
}
