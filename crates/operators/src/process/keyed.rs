//! Process functions on keyed streams.

use super::context::{Running, delegate_to_running};
use super::lender::Lender;
use super::{Context, KeyedContext, Local};
use crate::Either;
use crate::keyed::expiry::{Expiry, Owner};
use millstream_core::{Data, Key, KeySelector, Result, Span, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::snapshot::Snapshot;
use millstream_runtime::timers::{Timer, TimerTag};
use millstream_state::{Entry, KeyedLogic, SharedTable};
use std::marker::PhantomData;

/// A function of a keyed stream, with a state and timers for each key.
///
/// `Tag` tells a key's timers apart, and `L` is the subtask's [`Local`] value. Leave them out if you need neither.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// /// Emits each sensor that has been silent for a minute.
/// #[derive(Clone)]
/// struct Silent;
///
/// impl KeyedProcess for Silent {
///     type Key = char;
///     type In = char;
///     type Out = char;
///     type State = ();
///
///     fn on_record(&self, _: char, _: &mut Option<()>, context: &mut KeyedContext<char, char>) -> Result {
///         context.event_timers().postpone_to(context.event_time()? + minutes(1));
///         Ok(())
///     }
///
///     fn on_timer(&self, _: Timer, _: &mut Option<()>, context: &mut KeyedContext<char, char>) -> Result {
///         context.emit(*context.key());
///         Ok(())
///     }
/// }
///
/// let fragment = stream!(|sensors: Stream<char, EventTime>| {
///     sensors.key_by(|sensor| *sensor).process(Silent)
/// });
/// let (_, sensors, output) = Driver::start(fragment)?;
/// sensors.push('a', 0);
/// sensors.push('b', 0);
/// sensors.push('b', 30_000);
/// sensors.watermark(60_000);
/// assert_eq!(output.records()?, ['a']);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a process function for a keyed stream",
    note = "implement `KeyedProcess` for it; a `CoProcess` or a `BroadcastProcess` is run with `.co_process(..)`"
)]
pub trait KeyedProcess<Tag = (), L = ()>: Clone + Send + 'static {
    /// The type of the keys.
    type Key: Key;
    /// The records that it takes.
    type In;
    /// The records that it emits.
    type Out: 'static;
    /// The state of one key.
    type State: Data;

    /// Handles a record.
    fn on_record(
        &self,
        record: Self::In,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result;

    /// Handles a timer.
    fn on_timer(
        &self,
        _timer: Timer<Tag>,
        _state: &mut Option<Self::State>,
        _context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result {
        Ok(())
    }

    /// Called at least once before each snapshot, to emit what the local value holds.
    fn before_checkpoint(&self, _context: &mut Context<Self::Out, L>) -> Result {
        Ok(())
    }
}

/// Like [`KeyedProcess`], for two connected streams with the same key. Both share the state and the timers.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// /// Emits an order on the left when it is paid, and on the right if that takes more than a minute.
/// #[derive(Clone)]
/// struct Settle;
///
/// type Outcome = Either<u32, u32>;
///
/// impl CoProcess for Settle {
///     type Key = u32;
///     type Left = u32;
///     type Right = u32;
///     type Out = Outcome;
///     type State = u32;
///
///     fn on_left(&self, order: u32, open: &mut Option<u32>, context: &mut KeyedContext<u32, Outcome>) -> Result {
///         *open = Some(order);
///         context.event_timers().set(context.event_time()? + minutes(1));
///         Ok(())
///     }
///
///     fn on_right(&self, _: u32, open: &mut Option<u32>, context: &mut KeyedContext<u32, Outcome>) -> Result {
///         if let Some(order) = open.take() {
///             context.emit(Either::Left(order));
///         }
///         Ok(())
///     }
///
///     fn on_timer(&self, _: Timer, open: &mut Option<u32>, context: &mut KeyedContext<u32, Outcome>) -> Result {
///         if let Some(order) = open.take() {
///             context.emit(Either::Right(order));
///         }
///         Ok(())
///     }
/// }
///
/// let fragment = stream!(|orders: Stream<u32, EventTime>, payments: Stream<u32>| {
///     let outcomes = orders.key_by(|id| *id).connect(payments.key_by(|id| *id)).co_process(Settle);
///     let (paid, overdue) = outcomes.split_map(|outcome| outcome);
///     (paid, overdue)
/// });
/// let (_, (orders, payments), (paid, overdue)) = Driver::start(fragment)?;
/// orders.push(1, 0);
/// orders.push(2, 0);
/// payments.push(1, 500);
/// orders.watermark(60_000);
/// payments.watermark(60_000);
/// assert_eq!((paid.records()?, overdue.records()?), (vec![1], vec![2]));
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a process function for two keyed streams",
    note = "implement `CoProcess` for it; for a `BroadcastProcess`, call `.broadcast()` on the second stream"
)]
pub trait CoProcess<Tag = (), L = ()>: Clone + Send + 'static {
    /// The type of the keys.
    type Key: Key;
    /// The records of the stream on which `connect` is called.
    type Left;
    /// The records of the stream that is passed to `connect`.
    type Right;
    /// The records that it emits.
    type Out: 'static;
    /// The state of one key.
    type State: Data;

    /// Handles a record of the first stream.
    fn on_left(
        &self,
        record: Self::Left,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result;

    /// Handles a record of the second stream.
    fn on_right(
        &self,
        record: Self::Right,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result;

    /// Handles a timer.
    fn on_timer(
        &self,
        _timer: Timer<Tag>,
        _state: &mut Option<Self::State>,
        _context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result {
        Ok(())
    }
}

/// Calls a function of either trait with records of type `In`.
pub(crate) trait Dispatch<F, In, Tag, L>: 'static {
    type Key: Key;
    type Out: 'static;
    type State: Data;

    fn record(
        &self,
        function: &F,
        record: In,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result;

    fn timer(
        function: &F,
        timer: Timer<Tag>,
        state: &mut Option<Self::State>,
        context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result;

    fn before_checkpoint(_function: &F, _context: &mut Context<Self::Out, L>) -> Result {
        Ok(())
    }
}

/// Dispatches to a [`KeyedProcess`], converting each record first.
pub(crate) struct ToKeyed<Convert>(pub Convert);

impl<F: KeyedProcess<Tag, L>, In, Tag, L, Convert: Fn(In) -> F::In + 'static> Dispatch<F, In, Tag, L>
    for ToKeyed<Convert>
{
    type Key = F::Key;
    type Out = F::Out;
    type State = F::State;

    #[inline(always)]
    fn record(
        &self,
        function: &F,
        record: In,
        state: &mut Option<F::State>,
        context: &mut KeyedContext<F::Key, F::Out, Tag, L>,
    ) -> Result {
        function.on_record(self.0(record), state, context)
    }

    fn timer(
        function: &F,
        timer: Timer<Tag>,
        state: &mut Option<F::State>,
        context: &mut KeyedContext<F::Key, F::Out, Tag, L>,
    ) -> Result {
        function.on_timer(timer, state, context)
    }

    fn before_checkpoint(function: &F, context: &mut Context<F::Out, L>) -> Result {
        function.before_checkpoint(context)
    }
}

/// Dispatches to a [`CoProcess`].
pub(crate) struct ToCo;

impl<F: CoProcess<Tag, L>, Tag, L> Dispatch<F, Either<F::Left, F::Right>, Tag, L> for ToCo {
    type Key = F::Key;
    type Out = F::Out;
    type State = F::State;

    #[inline(always)]
    fn record(
        &self,
        function: &F,
        record: Either<F::Left, F::Right>,
        state: &mut Option<F::State>,
        context: &mut KeyedContext<F::Key, F::Out, Tag, L>,
    ) -> Result {
        match record {
            Either::Left(left) => function.on_left(left, state, context),
            Either::Right(right) => function.on_right(right, state, context),
        }
    }

    fn timer(
        function: &F,
        timer: Timer<Tag>,
        state: &mut Option<F::State>,
        context: &mut KeyedContext<F::Key, F::Out, Tag, L>,
    ) -> Result {
        function.on_timer(timer, state, context)
    }
}

pub(crate) struct ProcessLogic<Sel, F, D, Out, Tag, L> {
    selector: Sel,
    dispatch: D,
    lender: Lender<F, Out, L>,
    tag: PhantomData<Tag>,
}

impl<Sel, F, D, Out: 'static, Tag, L> ProcessLogic<Sel, F, D, Out, Tag, L> {
    pub fn new(selector: Sel, function: F, dispatch: D, expiry: Expiry, context: &StageContext) -> Self {
        let lender = Lender { running: Running::new(function, context), expiry };
        ProcessLogic { selector, dispatch, lender, tag: PhantomData }
    }
}

impl<Sel, F, D, Out: 'static, Tag, L: Local<F>> Lifecycle for ProcessLogic<Sel, F, D, Out, Tag, L> {
    delegate_to_running!(lender.running);

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.lender.running.snapshot(snapshot)
    }
}

impl<In, Sel, F: 'static, D, Out: 'static, Tag: TimerTag, L: Local<F>> KeyedLogic<In, Port<Out>>
    for ProcessLogic<Sel, F, D, Out, Tag, L>
where
    Sel: KeySelector<In>,
    D: Dispatch<F, In, Tag, L, Key = Sel::Key, Out = Out>,
{
    type Key = Sel::Key;
    type State = Option<D::State>;
    type Tag = Owner<Tag>;

    #[inline(always)]
    fn key<'a>(&'a mut self, record: &'a In) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    #[inline]
    fn is_empty(state: &Self::State) -> bool {
        state.is_none()
    }

    fn restored(&mut self, entry: Entry<'_, Sel::Key, Self::State, Owner<Tag>>) {
        self.lender.expiry.after_restore(entry, &self.lender.running.stage);
    }

    fn time_to_live(&self) -> Option<(TimeDomain, Span)> {
        self.lender.expiry.time_to_live()
    }

    fn pages(&self) -> Option<SharedTable> {
        Some(self.lender.running.collections.table())
    }

    fn forget(&mut self, entry: Entry<'_, Self::Key, Self::State, Owner<Tag>>) -> Result {
        self.lender.forget(entry)
    }

    #[inline(always)]
    fn record(
        &mut self,
        record: In,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, Self::State, Owner<Tag>>,
        out: &mut impl Chains<Port<Out>>,
    ) -> Result {
        self.lender.record(
            stamp,
            entry,
            out,
            #[inline(always)]
            |function, state, context| self.dispatch.record(function, record, state, context),
        )
    }

    #[inline(always)]
    fn timer(
        &mut self,
        timer: Timer<Owner<Tag>>,
        entry: Entry<'_, Sel::Key, Self::State, Owner<Tag>>,
        out: &mut impl Chains<Port<Out>>,
    ) -> Result {
        self.lender.timer(timer, entry, out, D::timer)
    }

    fn prepare_barrier(&mut self, watermark: Timestamp, out: &mut impl Chains<Port<Out>>) -> Result {
        self.lender.running.call(Stamp::NONE, watermark, out, D::before_checkpoint)
    }
}
