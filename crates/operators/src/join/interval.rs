//! The interval join: pairs records of one key whose timestamps are close.

use super::side::Side;
use super::{Pair, SameKey};
use crate::inputs::join_inputs;
use crate::late::{DropLate, LatePolicy, OutputLate, late_stats};
use crate::partitioning::Keyed;
use crate::{Either, Provides, Stream};
use millstream_core::metrics::StageStats;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{EventTime, TimeKind, earliest, millis};
use millstream_core::{Data, KeySelector, Result, Span, Stamp, Timestamp};
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::input::WatermarkMode;
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, KeyedOperator};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// How far a right record may be after a left one, both ends included.
#[derive(Clone, Copy)]
struct Bounds {
    lower: i128,
    upper: i128,
}

impl Bounds {
    fn new(range: &impl RangeBounds<Span>) -> Result<Bounds, String> {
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

    fn describe(self) -> String {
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

/// An interval join that awaits its function.
#[must_use]
pub struct IntervalJoin<Left, Right, L = DropLate> {
    inputs: Pair<Left, Right>,
    bounds: Result<Bounds, String>,
    late: PhantomData<L>,
}

impl<A: 'static, Time: TimeKind, P> Stream<A, Time, P> {
    /// Pairs each record with those of `right` that have its key and whose timestamp minus its own is in `interval`,
    /// such as `-hours(1)..=Span::ZERO`. A record that is behind the watermark when it comes is late.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
    ///     orders
    ///         .key_by(|id| *id)
    ///         .interval_join(payments.key_by(|payment| payment.0), Span::ZERO..=seconds(1))
    ///         .inner(|id, payment| (*id, payment.1))
    /// });
    /// let (_, (orders, payments), output) = Driver::start(fragment)?;
    /// orders.push(1, 0);
    /// payments.push((1, 'a'), 1_000);
    /// payments.push((1, 'b'), 1_001);
    /// assert_eq!(output.records()?, [(1, 'a')]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn interval_join<B, TimeB, PB>(
        self,
        right: Stream<B, TimeB, PB>,
        interval: impl RangeBounds<Span>,
    ) -> IntervalJoin<Self, Stream<B, TimeB, PB>>
    where
        Time: Provides<EventTime>,
        TimeB: Provides<EventTime>,
    {
        IntervalJoin { inputs: Pair::new(self, right), bounds: Bounds::new(&interval), late: PhantomData }
    }
}

impl<Left, Right> IntervalJoin<Left, Right> {
    /// Gives two streams: the results, and the late records of either side.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
    ///     let (_, late) = orders
    ///         .key_by(|id| *id)
    ///         .interval_join(payments.key_by(|payment| payment.0), Span::ZERO..=seconds(1))
    ///         .late_output()
    ///         .inner(|id, _| *id);
    ///     late
    /// });
    /// let (_, (orders, payments), late) = Driver::start(fragment)?;
    /// orders.watermark(500);
    /// payments.watermark(500);
    /// payments.push((1, 'a'), 200);
    /// assert_eq!(late.records()?, [Either::Right((1, 'a'))]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn late_output(self) -> IntervalJoin<Left, Right, OutputLate> {
        IntervalJoin { inputs: self.inputs, bounds: self.bounds, late: PhantomData }
    }
}

/// A method that finishes the join. `$outer` says for each side whether its unmatched records are emitted, and `$adapt`
/// gives `$join` the records of a pair or of one unmatched side.
macro_rules! join_kind {
    ($(#[$doc:meta])* $name:ident($left:ty, $right:ty), $outer:expr, |$join:ident, $a:ident, $b:ident| $adapt:expr) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $name<U: 'static, F>(
            self,
            $join: F,
        ) -> (node!(ports!(A, B) => Port<U, L::Ports<Either<A, B>>>), L::Outputs<U, Either<A, B>, EventTime>)
        where
            A: Data,
            B: Data,
            PA: Keyed<A>,
            PB: Keyed<B, Key: SameKey<PA::Key>>,
            F: Fn($left, $right) -> U + Clone + Send + 'static,
        {
            let join = move |$a: Option<&A>, $b: Option<&B>| Some($adapt);
            let (selector, bounds) = (self.inputs.selector(), self.bounds.clone().unwrap_or(Bounds { lower: 0, upper: 0 }));
            let declaration = Declaration::new("interval_join")
                .state(StateSpec::keyed::<PA::Key>(format!("interval join {}", bounds.describe())))
                .require(self.bounds.map(drop));
            let (left, right) = (Reach::new(bounds, $outer.0), Reach::new(bounds.reversed(), $outer.1));
            join_inputs(self.inputs, WatermarkMode::OwnValve, declaration, move |context| {
                let (selector, join) = (selector.clone(), join.clone());
                KeyedOperator::new(IntervalLogic { selector, join, left, right, dropped: 0, late: PhantomData::<L> }, context).sortable(Default::default())
            })
        }
    };
}

/// A pair has the later timestamp of its two records. An unmatched record is emitted when the watermark says that no
/// partner can come, with that moment as its timestamp, so that it is not late for the next stage.
impl<A, B, TimeA: TimeKind, TimeB: TimeKind, PA, PB, L: LatePolicy>
    IntervalJoin<Stream<A, TimeA, PA>, Stream<B, TimeB, PB>, L>
{
    join_kind! {
        /// Emits each pair.
        ///
        /// ```
        /// # use millstream::prelude::*;
        /// # use millstream::testing::Driver;
        /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
        ///     orders
        ///         .key_by(|id| *id)
        ///         .interval_join(payments.key_by(|payment| payment.0), Span::ZERO..=seconds(1))
        ///         .inner(|id, payment| (*id, payment.1))
        /// });
        /// let (_, (orders, payments), output) = Driver::start(fragment)?;
        /// orders.push(1, 0);
        /// orders.push(2, 0);
        /// payments.push((1, 'a'), 500);
        /// payments.push((3, 'c'), 500);
        /// orders.end();
        /// payments.end();
        /// assert_eq!(output.sorted_records()?, [(1, 'a')]);
        /// # Ok::<(), millstream::BoxError>(())
        /// ```
        inner(&A, &B), (false, false), |join, left, right| join(left?, right?)
    }

    join_kind! {
        /// Emits each pair, and each left record that found no partner.
        ///
        /// ```
        /// # use millstream::prelude::*;
        /// # use millstream::testing::Driver;
        /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
        ///     orders
        ///         .key_by(|id| *id)
        ///         .interval_join(payments.key_by(|payment| payment.0), Span::ZERO..=seconds(1))
        ///         .left_outer(|id, payment| (*id, payment.map(|payment| payment.1)))
        /// });
        /// let (_, (orders, payments), output) = Driver::start(fragment)?;
        /// orders.push(1, 0);
        /// orders.push(2, 0);
        /// payments.push((1, 'a'), 500);
        /// payments.push((3, 'c'), 500);
        /// orders.end();
        /// payments.end();
        /// assert_eq!(output.sorted_records()?, [(1, Some('a')), (2, None)]);
        /// # Ok::<(), millstream::BoxError>(())
        /// ```
        left_outer(&A, Option<&B>), (true, false), |join, left, right| join(left?, right)
    }

    join_kind! {
        /// Emits each pair, and each right record that found no partner.
        ///
        /// ```
        /// # use millstream::prelude::*;
        /// # use millstream::testing::Driver;
        /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
        ///     orders
        ///         .key_by(|id| *id)
        ///         .interval_join(payments.key_by(|payment| payment.0), Span::ZERO..=seconds(1))
        ///         .right_outer(|id, payment| (payment.1, id.copied()))
        /// });
        /// let (_, (orders, payments), output) = Driver::start(fragment)?;
        /// orders.push(1, 0);
        /// orders.push(2, 0);
        /// payments.push((1, 'a'), 500);
        /// payments.push((3, 'c'), 500);
        /// orders.end();
        /// payments.end();
        /// assert_eq!(output.sorted_records()?, [('a', Some(1)), ('c', None)]);
        /// # Ok::<(), millstream::BoxError>(())
        /// ```
        right_outer(Option<&A>, &B), (false, true), |join, left, right| join(left, right?)
    }

    join_kind! {
        /// Emits each pair, and each record that found no partner.
        ///
        /// ```
        /// # use millstream::prelude::*;
        /// # use millstream::testing::Driver;
        /// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<(u32, char)>| {
        ///     orders
        ///         .key_by(|id| *id)
        ///         .interval_join(payments.key_by(|payment| payment.0), Span::ZERO..=seconds(1))
        ///         .full_outer(|id, payment| (id.copied(), payment.map(|payment| payment.1)))
        /// });
        /// let (_, (orders, payments), output) = Driver::start(fragment)?;
        /// orders.push(1, 0);
        /// orders.push(2, 0);
        /// payments.push((1, 'a'), 500);
        /// payments.push((3, 'c'), 500);
        /// orders.end();
        /// payments.end();
        /// assert_eq!(output.sorted_records()?, [(None, Some('c')), (Some(1), Some('a')), (Some(2), None)]);
        /// # Ok::<(), millstream::BoxError>(())
        /// ```
        full_outer(Option<&A>, Option<&B>), (true, true), |join, left, right| join(left, right)
    }
}

// Invariant: the key's timer is at the earlier of the two sides' expiries.
#[derive(Serialize, Deserialize)]
struct Sides<A, B> {
    left: Side<A>,
    right: Side<B>,
}

impl<A, B> Default for Sides<A, B> {
    fn default() -> Self {
        Sides { left: Side::default(), right: Side::default() }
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

struct IntervalLogic<Sel, F, L> {
    selector: Sel,
    join: F,
    left: Reach,
    right: Reach,
    dropped: u64,
    late: PhantomData<L>,
}

impl<Sel, F, L> IntervalLogic<Sel, F, L> {
    #[inline(never)]
    fn await_expiry<K, A, B>(&self, entry: Entry<'_, K, Sides<A, B>, ()>) {
        let Sides { left, right } = entry.state;
        entry.timers.event.reset(earliest(self.left.expiry(left), self.right.expiry(right)), ());
    }
}

impl<Sel, F, L> Lifecycle for IntervalLogic<Sel, F, L> {
    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

impl<A: Data, B: Data, U: 'static, Sel, F, L: LatePolicy> KeyedLogic<Either<A, B>, Port<U, L::Ports<Either<A, B>>>>
    for IntervalLogic<Sel, F, L>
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
        let Sides { left, right } = &mut *entry.state;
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
        let (Sides { left, right }, watermark) = (&mut *entry.state, entry.watermark.max(timer.time));
        self.left.drop_silent(left, watermark);
        self.right.drop_silent(right, watermark);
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
        self.await_expiry(entry);
        Ok(())
    }
}
