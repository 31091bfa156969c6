//! How the interval join pairs, keeps and expires the records of one key.

use super::paged::{self, Directory, Page, PagedSide};
use super::side::Side;
use crate::Either;
use crate::late::{LatePolicy, late_stats};
use millstream_core::key_groups::KeyGroup;
use millstream_core::metrics::StageStats;
use millstream_core::time::{earliest, millis};
use millstream_core::{Data, Key, KeySelector, Result, Span, Stamp, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, Pages, SharedTable};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// How far a right record may be after a left one, both ends included.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub lower: i128,
    pub upper: i128,
}

impl Bounds {
    pub fn new(range: &impl RangeBounds<Span>) -> Result<Bounds, String> {
        let included = |bound: Bound<&Span>, inwards: i128| match bound {
            Bound::Included(span) => Ok(i128::from(span.as_millis())),
            Bound::Excluded(span) => Ok(i128::from(span.as_millis()) + inwards),
            Bound::Unbounded => Err("the interval of a join needs both ends, or its state could never be freed"),
        };
        let (start, end) = (range.start_bound(), range.end_bound());
        let written = Bounds { lower: included(start, 0)?, upper: included(end, 0)? };
        if written.lower > written.upper {
            return Err(format!("the interval of the join, {}, ends before it starts", written.describe()));
        }
        Ok(Bounds { lower: included(start, 1)?, upper: included(end, -1)? })
    }

    pub fn describe(self) -> String {
        format!("from {} to {}", millis(saturate(self.lower)), millis(saturate(self.upper)))
    }

    fn reversed(self) -> Bounds {
        Bounds { lower: -self.upper, upper: -self.lower }
    }
}

/// What the interval means for the records of one side.
#[derive(Clone, Copy)]
struct Reach {
    /// How far a partner may be after a record.
    partners: Bounds,
    /// How long after its timestamp a record is kept.
    lifetime: u64,
    /// Whether a record with no partner is emitted.
    is_outer: bool,
}

impl Reach {
    fn new(partners: Bounds, is_outer: bool) -> Reach {
        Reach { partners, lifetime: partners.upper.clamp(0, u64::MAX.into()) as u64, is_outer }
    }

    /// The first and the last timestamp of the partners of a record, unless none is in the range of timestamps.
    #[inline(always)]
    fn around(&self, time: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let (first, last) = (i128::from(time) + self.partners.lower, i128::from(time) + self.partners.upper);
        if let (Ok(first), Ok(last)) = (first.try_into(), last.try_into()) {
            return Some((first, last));
        }
        std::hint::cold_path();
        (first <= Timestamp::MAX.into() && last >= Timestamp::MIN.into()).then(|| (saturate(first), saturate(last)))
    }

    /// When the earliest record can match no more.
    #[inline]
    fn expiry<T>(&self, side: &Side<T>) -> Option<Timestamp> {
        side.earliest_time().map(|time| time.saturating_add_unsigned(self.lifetime))
    }

    /// Drops some of the expired records that emit nothing. Every timer up to the watermark fires before the next
    /// record comes, so it makes no difference that they go ahead of their turn.
    #[inline]
    fn drop_silent<T>(&self, side: &mut Side<T>, watermark: Timestamp) {
        let has_expired = |time: Timestamp| time.saturating_add_unsigned(self.lifetime) <= watermark;
        side.drop_silent(has_expired, |(_, is_matched)| *is_matched || !self.is_outer);
    }
}

fn saturate(time: i128) -> Timestamp {
    time.clamp(Timestamp::MIN.into(), Timestamp::MAX.into()) as Timestamp
}

// Invariant: the key's timer is at the earlier of the two sides' expiries.
#[derive(Serialize, Deserialize)]
pub(super) struct Sides<A, B> {
    left: Side<A>,
    right: Side<B>,
    /// Set while either side has pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    later: Option<Box<(Directory, Directory)>>,
}

impl<A, B> Default for Sides<A, B> {
    fn default() -> Self {
        Sides { left: Side::default(), right: Side::default(), later: None }
    }
}

/// Stores `record`, and shows it with each partner in its reach. Returns whether it may be the earliest of its side.
#[inline(always)]
fn pair_up<Own, Other>(
    (record, time): (Own, Timestamp),
    reach: &Reach,
    own: &mut Side<Own>,
    others: &mut Side<Other>,
    mut emit: impl FnMut(&Own, &Other, Stamp),
) -> bool {
    let mut is_matched = false;
    if let Some((first, last)) = reach.around(time) {
        others.for_each_between(first, last, |other_time, (other, is_other_matched)| {
            (is_matched, *is_other_matched) = (true, true);
            emit(&record, other, Stamp::at(time.max(other_time)));
        });
    }
    own.insert(time, (record, is_matched))
}

pub(super) struct IntervalLogic<A, B, Sel, F, L> {
    pages: Pages<Page<A, B>>,
    selector: Sel,
    join: F,
    left: Reach,
    right: Reach,
    dropped: u64,
    late: PhantomData<L>,
}

/// Like [`pair_up`], for sides that have pages or are about to.
fn pair_up_paged<Own, Other, P: Data + Default>(
    (record, time, key): (Own, Timestamp, &impl Key),
    reach: &Reach,
    (own, others): (&mut PagedSide<Own, P>, &mut PagedSide<Other, P>),
    emit: &mut dyn FnMut(&Own, &Other, Stamp),
) -> Result<bool> {
    let mut is_matched = false;
    if let Some((first, last)) = reach.around(time) {
        others.match_between(first, last, &mut |other_time, other| {
            is_matched = true;
            emit(&record, other, Stamp::at(time.max(other_time)));
        })?;
    }
    own.insert(time, (record, is_matched), || KeyGroup::of(key))
}

impl<A: Data, B: Data, Sel, F, L> IntervalLogic<A, B, Sel, F, L> {
    /// `is_outer` says for each side whether its unmatched records are emitted.
    pub fn new(selector: Sel, join: F, bounds: Bounds, is_outer: (bool, bool), context: &StageContext) -> Self {
        let (left, right) = (Reach::new(bounds, is_outer.0), Reach::new(bounds.reversed(), is_outer.1));
        IntervalLogic { pages: Pages::new(context), selector, join, left, right, dropped: 0, late: PhantomData }
    }

    /// Returns whether the record may be the earliest of its side.
    #[cold]
    fn record_paged<U>(
        &self,
        (record, time, key): (Either<A, B>, Timestamp, &impl Key),
        sides: &mut Sides<A, B>,
        emit: &mut dyn FnMut(U, Stamp),
    ) -> Result<bool>
    where
        F: Fn(Option<&A>, Option<&B>) -> Option<U>,
    {
        let directories = sides.later.get_or_insert_default();
        let (mut left, mut right) = paged::both((&mut sides.left, &mut sides.right), directories, &self.pages);
        let mut emit = |a: &A, b: &B, stamp| {
            if let Some(pair) = (self.join)(Some(a), Some(b)) {
                emit(pair, stamp);
            }
        };
        let is_earliest = match record {
            Either::Left(a) => pair_up_paged((a, time, key), &self.left, (&mut left, &mut right), &mut emit),
            Either::Right(b) => {
                pair_up_paged((b, time, key), &self.right, (&mut right, &mut left), &mut |b, a, stamp| {
                    emit(a, b, stamp)
                })
            }
        };
        sides.later.take_if(|later| later.0.is_empty() && later.1.is_empty());
        is_earliest
    }

    #[inline(always)]
    fn refill(&self, sides: &mut Sides<A, B>) -> Result {
        if sides.later.is_some() { self.refill_from_pages(sides) } else { Ok(()) }
    }

    #[cold]
    fn refill_from_pages(&self, sides: &mut Sides<A, B>) -> Result {
        let directories = sides.later.get_or_insert_default();
        let (mut left, mut right) = paged::both((&mut sides.left, &mut sides.right), directories, &self.pages);
        left.refill()?;
        right.refill()?;
        sides.later.take_if(|later| later.0.is_empty() && later.1.is_empty());
        Ok(())
    }

    #[inline(never)]
    fn await_expiry<K>(&self, entry: Entry<'_, K, Sides<A, B>, ()>) {
        let Sides { left, right, .. } = entry.state;
        entry.timers.event.reset(earliest(self.left.expiry(left), self.right.expiry(right)), ());
    }
}

impl<A, B, Sel, F, L> Lifecycle for IntervalLogic<A, B, Sel, F, L> {
    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

impl<A: Data, B: Data, U: 'static, Sel, F, L: LatePolicy> KeyedLogic<Either<A, B>, Port<U, L::Ports<Either<A, B>>>>
    for IntervalLogic<A, B, Sel, F, L>
where
    Sel: KeySelector<Either<A, B>>,
    F: Fn(Option<&A>, Option<&B>) -> Option<U> + 'static,
{
    type Key = Sel::Key;
    type State = Sides<A, B>;
    type Tag = ();

    #[inline]
    fn key<'a>(&'a mut self, record: &'a Either<A, B>) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    fn is_empty(sides: &Sides<A, B>) -> bool {
        sides.left.is_empty() && sides.right.is_empty()
    }

    fn pages(&self) -> Option<SharedTable> {
        Some(self.pages.shared())
    }

    fn record(
        &mut self,
        record: Either<A, B>,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, Sides<A, B>, ()>,
        out: &mut impl Chains<Port<U, L::Ports<Either<A, B>>>>,
    ) -> Result {
        let time = stamp.required()?;
        if time < entry.watermark {
            self.dropped += L::divert(record, stamp, out.rest());
            return Ok(());
        }
        let Sides { left, right, later } = &mut *entry.state;
        if later.is_some() || self.pages.is_long(if record.is_left() { left.len() } else { right.len() }) {
            let mut emit = |pair, stamp| out.emit(pair, stamp);
            if self.record_paged((record, time, entry.key), entry.state, &mut emit)? {
                self.await_expiry(entry);
            }
            return Ok(());
        }
        let mut emit = |a: &A, b: &B, stamp| {
            if let Some(pair) = (self.join)(Some(a), Some(b)) {
                out.emit(pair, stamp);
            }
        };
        let is_earliest = match record {
            Either::Left(a) => pair_up((a, time), &self.left, left, right, emit),
            Either::Right(b) => pair_up((b, time), &self.right, right, left, |b, a, stamp| emit(a, b, stamp)),
        };
        if is_earliest {
            self.await_expiry(entry);
        }
        Ok(())
    }

    /// Drops a bounded number of the records that emit nothing, and then the one that is due, if it is still there.
    fn timer(
        &mut self,
        timer: Timer,
        entry: Entry<'_, Sel::Key, Sides<A, B>, ()>,
        out: &mut impl Chains<Port<U, L::Ports<Either<A, B>>>>,
    ) -> Result {
        fn unmatched<T>(side: &mut Side<T>) -> Option<T> {
            side.pop_expired().and_then(|(record, is_matched)| (!is_matched).then_some(record))
        }
        let watermark = entry.watermark.max(timer.time);
        self.left.drop_silent(&mut entry.state.left, watermark);
        self.right.drop_silent(&mut entry.state.right, watermark);
        self.refill(entry.state)?;
        let Sides { left, right, .. } = &mut *entry.state;
        let is_due = |expiry: Option<Timestamp>| expiry.is_some_and(|expiry| expiry <= timer.time);
        let result = if is_due(self.left.expiry(left)) {
            unmatched(left).and_then(|a| (self.join)(Some(&a), None))
        } else if is_due(self.right.expiry(right)) {
            unmatched(right).and_then(|b| (self.join)(None, Some(&b)))
        } else {
            None
        };
        if let Some(result) = result {
            out.emit(result, Stamp::at(timer.time));
        }
        self.refill(entry.state)?;
        self.await_expiry(entry);
        Ok(())
    }
}
