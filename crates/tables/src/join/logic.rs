//! Works out how the joined rows of one value change at one timestamp.
//!
//! Each pair of rows is looked at once, with both rows as they were before and as they are after. So no row is emitted
//! that never existed. One changed row may have very many partners, so the work stops after a while, and keeps its place
//! in the state. A checkpoint may come in between.

use super::JoinSide;
use super::rows::{Page, Rows, SidePaging, Step};
use crate::deferred::{Deferring, Times};
use crate::sorted_map::Paging;
use crate::{Row, TableKey};
use millstream_core::change::Change;
use millstream_core::key_groups::KeyGroup;
use millstream_core::time::earliest;
use millstream_core::{Data, Result, Timestamp};
use millstream_operators::Either;
use millstream_runtime::StageContext;
use millstream_state::{Pages, SharedTable};
use serde::{Deserialize, Serialize};

/// The rows and pairs that one call looks at.
const WORK_PER_CALL: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Inner,
    Left,
    Full,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["join", "left_join", "full_join"][self as usize]
    }
}

/// What is left to do for a timestamp, in this order. These names are part of the stored format.
#[derive(Serialize, Deserialize)]
enum Place<A, B> {
    /// The pairs of the left rows after `done`. Those of the first of them are done up to `partner`.
    Pairs {
        done: Option<A>,
        partner: Option<B>,
    },
    /// The left rows without a partner, with whether the right side is empty before and after.
    LoneLeft {
        done: Option<A>,
        is_alone: [bool; 2],
    },
    LoneRight {
        done: Option<B>,
        is_alone: [bool; 2],
    },
    /// All is emitted, and the changes move to the rows.
    Applying,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sides<KA, A, KB, B> {
    left: Rows<KA, A>,
    right: Rows<KB, B>,
    place: Option<Box<Place<KA, KB>>>,
}

impl<KA, A, KB, B> Default for Sides<KA, A, KB, B> {
    fn default() -> Self {
        Sides { left: Rows::default(), right: Rows::default(), place: None }
    }
}

type SidesOf<L, R> = Sides<<L as JoinSide>::Id, <L as JoinSide>::Row, <R as JoinSide>::Id, <R as JoinSide>::Row>;
type JoinPage<L, R> =
    (Page<<L as JoinSide>::Id, <L as JoinSide>::Row>, Page<<R as JoinSide>::Id, <R as JoinSide>::Row>);

pub(super) struct Joining<L: JoinSide, R: JoinSide, KeyOf, RowOf> {
    kind: Kind,
    key_of: KeyOf,
    row_of: RowOf,
    pages: Pages<JoinPage<L, R>>,
}

macro_rules! side_paging {
    ($pages:expr, $side:tt, $group:expr) => {
        SidePaging {
            rows: Paging {
                pages: $pages,
                view: |page| &page.$side.rows,
                edit: |page| &mut page.$side.rows,
                group: $group,
            },
            waiting: Paging {
                pages: $pages,
                view: |page| &page.$side.waiting,
                edit: |page| &mut page.$side.waiting,
                group: $group,
            },
        }
    };
}

impl<L: JoinSide, R: JoinSide, KeyOf, RowOf> Joining<L, R, KeyOf, RowOf> {
    pub fn new(kind: Kind, key_of: KeyOf, row_of: RowOf, context: &StageContext) -> Self {
        Joining { kind, key_of, row_of, pages: Pages::new(context) }
    }

    #[inline]
    fn paging<'a>(
        &'a self,
        group: &'a dyn Fn() -> KeyGroup,
    ) -> (SidePaging<'a, JoinPage<L, R>, L::Id, L::Row>, SidePaging<'a, JoinPage<L, R>, R::Id, R::Row>) {
        (side_paging!(&self.pages, 0, group), side_paging!(&self.pages, 1, group))
    }
}

/// The next row whose result without a partner may change.
fn next_lone<P: Data, K: TableKey, V: Row>(
    (rows, paging): (&Rows<K, V>, &SidePaging<'_, P, K, V>),
    time: Timestamp,
    done: Option<&K>,
    [before, after]: [bool; 2],
) -> Result<Option<Step<K, V>>> {
    if before || after { rows.next(paging, time, done, before != after) } else { Ok(None) }
}

impl<L: JoinSide, R: JoinSide<On = L::On>, K: TableKey, U: Row, KeyOf, RowOf> Deferring for Joining<L, R, KeyOf, RowOf>
where
    KeyOf: Fn(&L::On, Option<&L::Id>, Option<&R::Id>) -> Option<K> + 'static,
    RowOf: Fn(Option<&L::Row>, Option<&R::Row>) -> Option<U> + 'static,
{
    type In = Either<L::Record, R::Record>;
    type Out = Change<K, U>;
    type Key = L::On;
    type State = SidesOf<L, R>;

    #[inline]
    fn key_of(record: &Self::In) -> Option<&L::On> {
        Some(record.as_ref().either(L::on, R::on))
    }

    fn is_empty(sides: &Self::State) -> bool {
        sides.left.is_empty() && sides.right.is_empty()
    }

    fn pages(&self) -> SharedTable {
        self.pages.shared()
    }

    #[inline]
    fn defer(&mut self, record: Self::In, times: Times, on: &L::On, sides: &mut Self::State) -> Result {
        let group = || KeyGroup::of(on);
        let (of_left, of_right) = self.paging(&group);
        match record {
            Either::Left(record) => sides.left.defer(&of_left, times, L::into_row(record)),
            Either::Right(record) => sides.right.defer(&of_right, times, R::into_row(record)),
        }
    }

    #[inline]
    fn next_time(&self, on: &L::On, sides: &Self::State) -> Result<Option<Timestamp>> {
        let group = || KeyGroup::of(on);
        let (of_left, of_right) = self.paging(&group);
        Ok(earliest(sides.left.next_time(&of_left)?, sides.right.next_time(&of_right)?))
    }

    fn apply(
        &mut self,
        time: Timestamp,
        on: &L::On,
        sides: &mut Self::State,
        mut emit: impl FnMut(Self::Out),
    ) -> Result {
        let group = || KeyGroup::of(on);
        let ((of_left, of_right), Sides { left, right, place: saved }) = (self.paging(&group), sides);
        let mut emit = |left: Option<&L::Id>, right: Option<&R::Id>, old: Option<U>, new: Option<U>| {
            let key = (old != new).then(|| (self.key_of)(on, left, right)).flatten();
            key.and_then(|key| Change::between(key, old, new)).into_iter().for_each(&mut emit);
        };
        let has_right_changed = right.next_time(&of_right)? == Some(time);
        let mut place = saved.take().map_or(Place::Pairs { done: None, partner: None }, |place| *place);
        let mut work = 0..WORK_PER_CALL;
        while work.next().is_some() {
            place = match place {
                Place::Pairs { done, mut partner } => {
                    match left.next(&of_left, time, done.as_ref(), has_right_changed)? {
                        Some(a) => loop {
                            let Some(b) = right.next(&of_right, time, partner.as_ref(), a.is_changed())? else {
                                break Place::Pairs { done: Some(a.id), partner: None };
                            };
                            let pair = |a: Option<&L::Row>, b: Option<&R::Row>| (self.row_of)(Some(a?), Some(b?));
                            emit(
                                Some(&a.id),
                                Some(&b.id),
                                pair(a.old.as_ref(), b.old.as_ref()),
                                pair(a.after(), b.after()),
                            );
                            partner = Some(b.id);
                            if work.next().is_none() {
                                break Place::Pairs { done, partner };
                            }
                        },
                        None if self.kind == Kind::Inner => Place::Applying,
                        None => Place::LoneLeft { done: None, is_alone: right.emptiness(&of_right, time)? },
                    }
                }
                Place::LoneLeft { done, is_alone } => match next_lone((left, &of_left), time, done.as_ref(), is_alone)?
                {
                    Some(a) => {
                        let lone =
                            |row: Option<&L::Row>, is_alone| (self.row_of)(Some(row.filter(|_| is_alone)?), None);
                        emit(Some(&a.id), None, lone(a.old.as_ref(), is_alone[0]), lone(a.after(), is_alone[1]));
                        Place::LoneLeft { done: Some(a.id), is_alone }
                    }
                    None if self.kind == Kind::Left => Place::Applying,
                    None => Place::LoneRight { done: None, is_alone: left.emptiness(&of_left, time)? },
                },
                Place::LoneRight { done, is_alone } => {
                    match next_lone((right, &of_right), time, done.as_ref(), is_alone)? {
                        Some(b) => {
                            let lone =
                                |row: Option<&R::Row>, is_alone| (self.row_of)(None, Some(row.filter(|_| is_alone)?));
                            emit(None, Some(&b.id), lone(b.old.as_ref(), is_alone[0]), lone(b.after(), is_alone[1]));
                            Place::LoneRight { done: Some(b.id), is_alone }
                        }
                        None => Place::Applying,
                    }
                }
                Place::Applying if left.apply_one(&of_left, time)? || right.apply_one(&of_right, time)? => {
                    Place::Applying
                }
                Place::Applying => return Ok(()),
            };
        }
        // The place belongs to this timestamp, so it must go with the last of its changes.
        if earliest(left.next_time(&of_left)?, right.next_time(&of_right)?) == Some(time) {
            *saved = Some(Box::new(place));
        }
        Ok(())
    }

    fn forget(&mut self, sides: &mut Self::State) -> Result {
        sides.left.clear(&self.pages)?;
        sides.right.clear(&self.pages)
    }
}
