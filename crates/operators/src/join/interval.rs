//! The interval join: pairs records of one key whose timestamps are close.

use super::Pair;
use super::interval_logic::{Bounds, IntervalLogic};
use crate::inputs::join_inputs;
use crate::late::{DropLate, LatePolicy, OutputLate};
use crate::partitioning::Keyed;
use crate::same_key::SameKey;
use crate::{Either, Provides, Stream};
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{Data, Span};
use millstream_runtime::chain::Port;
use millstream_runtime::input::WatermarkMode;
use millstream_state::KeyedOperator;
use std::marker::PhantomData;
use std::ops::RangeBounds;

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
            join_inputs(self.inputs, WatermarkMode::OwnValve, declaration, move |context| {
                let logic = IntervalLogic::<A, B, _, _, L>::new(selector.clone(), join.clone(), bounds, $outer, context);
                KeyedOperator::new(logic, context).sortable(Default::default())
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
