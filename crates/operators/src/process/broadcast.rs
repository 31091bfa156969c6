//! Broadcast state: every subtask has a copy, which only the broadcast stream changes.

use super::context::{Running, delegate_to_running};
use super::lender::Lender;
use super::{Context, KeyedContext, Local};
use crate::Either;
use crate::keyed::expiry::{Expiry, Owner};
use millstream_core::{Data, Key, KeySelector, Result, Span, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::snapshot::{Saved, Snapshot};
use millstream_runtime::timers::{Timer, TimerTag};
use millstream_state::{Entry, KeyedLogic, SharedTable, Visit};
use std::marker::PhantomData;

/// A function of a keyed stream that is connected to a broadcast one, such as events and the rules to apply to them.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// /// Emits an account whenever its balance is above the limit, also when the limit falls.
/// #[derive(Clone)]
/// struct OverLimit;
///
/// type Keyed<'a> = KeyedContext<'a, char, char>;
///
/// impl BroadcastProcess for OverLimit {
///     type Key = char;
///     type In = (char, u32);
///     type Broadcast = u32;
///     type Out = char;
///     type State = u32;
///     type Shared = u32;
///
///     fn on_record(&self, sale: Self::In, balance: &mut Option<u32>, limit: &u32, context: &mut Keyed) -> Result {
///         *balance.get_or_insert(0) += sale.1;
///         self.on_visit(limit, balance, limit, context)
///     }
///
///     fn on_broadcast(&self, new: &u32, limit: &mut u32, _: &mut Context<char>) -> Result<Visit> {
///         Ok(if *new < std::mem::replace(limit, *new) { Visit::AllKeys } else { Visit::Nothing })
///     }
///
///     fn on_visit(&self, _: &u32, balance: &mut Option<u32>, limit: &u32, context: &mut Keyed) -> Result {
///         if *balance > Some(*limit) {
///             context.emit(*context.key());
///         }
///         Ok(())
///     }
/// }
///
/// let fragment = stream!(|sales: Stream<(char, u32)>, limits: Stream<u32>| {
///     sales.key_by(|sale| sale.0).connect(limits.broadcast()).co_process(OverLimit)
/// });
/// let (_, (sales, limits), output) = Driver::start(fragment)?;
/// limits.push_untimed(100);
/// sales.push(('a', 70), 0);
/// sales.push(('b', 20), 0);
/// assert!(output.records()?.is_empty());
///
/// limits.push_untimed(50);
/// assert_eq!(output.records()?, ['a']);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a process function for a keyed and a broadcast stream",
    note = "implement `BroadcastProcess` for it"
)]
pub trait BroadcastProcess<Tag = (), L = ()>: Clone + Send + 'static {
    /// The type of the keys.
    type Key: Key;
    /// The records of the keyed stream.
    type In;
    /// The records of the broadcast stream.
    type Broadcast: 'static;
    /// The records that it emits.
    type Out: 'static;
    /// The state of one key.
    type State: Data;
    /// The broadcast state.
    type Shared: Data + Default;

    /// Handles a record of the keyed stream.
    fn on_record(
        &self,
        record: Self::In,
        state: &mut Option<Self::State>,
        shared: &Self::Shared,
        context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result;

    /// Handles a broadcast record, on every subtask, and says whether to visit all keys with it. Records from different
    /// senders may reach the subtasks in different orders.
    fn on_broadcast(
        &self,
        record: &Self::Broadcast,
        shared: &mut Self::Shared,
        context: &mut Context<Self::Out, L>,
    ) -> Result<Visit>;

    /// Sees one key that has state or timers, after `on_broadcast` has asked for a visit.
    fn on_visit(
        &self,
        _record: &Self::Broadcast,
        _state: &mut Option<Self::State>,
        _shared: &Self::Shared,
        _context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result {
        Ok(())
    }

    /// Handles a timer.
    fn on_timer(
        &self,
        _timer: Timer<Tag>,
        _state: &mut Option<Self::State>,
        _shared: &Self::Shared,
        _context: &mut KeyedContext<Self::Key, Self::Out, Tag, L>,
    ) -> Result {
        Ok(())
    }
}

pub(crate) struct BroadcastLogic<Sel, F: BroadcastProcess<Tag, L>, Tag, L> {
    selector: Sel,
    lender: Lender<F, F::Out, L>,
    shared: F::Shared,
    /// The record of the visit under way.
    visitor: Option<(F::Broadcast, Stamp)>,
    /// The timestamp of the last record of the keyed stream.
    last_stamp: Stamp,
    tag: PhantomData<Tag>,
}

impl<Sel, F: BroadcastProcess<Tag, L>, Tag, L> BroadcastLogic<Sel, F, Tag, L> {
    pub fn new(selector: Sel, function: F, expiry: Expiry, context: &StageContext) -> Self {
        let lender = Lender { running: Running::new(function, context), expiry };
        let shared = F::Shared::default();
        BroadcastLogic { selector, lender, shared, visitor: None, last_stamp: Stamp::NONE, tag: PhantomData }
    }

    /// When a broadcast record that has no event time takes effect: at the first moment still to come. Before the first
    /// watermark and after the last, that is a limit of `i64`, which no window could hold.
    fn present(&self, watermark: Timestamp) -> Timestamp {
        match (watermark, self.last_stamp.get()) {
            (Timestamp::MIN | Timestamp::MAX, Some(last)) => last,
            _ => watermark.saturating_add(1),
        }
    }
}

impl<Sel, F: BroadcastProcess<Tag, L>, Tag, L: Local<F>> Lifecycle for BroadcastLogic<Sel, F, Tag, L> {
    delegate_to_running!(lender.running);

    fn restore(&mut self, saved: &Saved) -> Result {
        self.shared = saved.copy()?.unwrap_or_default();
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.lender.running.snapshot(snapshot)?;
        snapshot.save_as::<F::Shared>(&self.shared)
    }
}

impl<Sel, F, Tag: TimerTag, L: Local<F>> KeyedLogic<Either<F::In, F::Broadcast>, Port<F::Out>>
    for BroadcastLogic<Sel, F, Tag, L>
where
    F: BroadcastProcess<Tag, L>,
    Sel: KeySelector<F::In, Key = F::Key>,
{
    type Key = F::Key;
    type State = Option<F::State>;
    type Tag = Owner<Tag>;

    #[inline]
    fn key<'a>(&'a mut self, record: &'a Either<F::In, F::Broadcast>) -> Option<&'a F::Key> {
        record.as_ref().left().map(|record| self.selector.select(record))
    }

    fn is_empty(state: &Self::State) -> bool {
        state.is_none()
    }

    fn restored(&mut self, entry: Entry<'_, F::Key, Self::State, Owner<Tag>>) {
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

    #[inline]
    fn record(
        &mut self,
        record: Either<F::In, F::Broadcast>,
        stamp: Stamp,
        entry: Entry<'_, F::Key, Self::State, Owner<Tag>>,
        out: &mut impl Chains<Port<F::Out>>,
    ) -> Result {
        let Either::Left(record) = record else { return Ok(()) };
        self.last_stamp = stamp;
        self.lender.record(stamp, entry, out, |function, state, context| {
            function.on_record(record, state, &self.shared, context)
        })
    }

    fn timer(
        &mut self,
        timer: Timer<Owner<Tag>>,
        entry: Entry<'_, F::Key, Self::State, Owner<Tag>>,
        out: &mut impl Chains<Port<F::Out>>,
    ) -> Result {
        self.lender.timer(timer, entry, out, |function, timer, state, context| {
            function.on_timer(timer, state, &self.shared, context)
        })
    }

    fn unkeyed(
        &mut self,
        record: Either<F::In, F::Broadcast>,
        stamp: Stamp,
        watermark: Timestamp,
        out: &mut impl Chains<Port<F::Out>>,
    ) -> Result<Visit> {
        let Either::Right(record) = record else { return Ok(Visit::Nothing) };
        let stamp = Stamp::at(stamp.get().unwrap_or(self.present(watermark)));
        let (record, _) = self.visitor.insert((record, stamp));
        self.lender
            .running
            .call(stamp, watermark, out, |function, context| function.on_broadcast(record, &mut self.shared, context))
    }

    fn visit(
        &mut self,
        entry: Entry<'_, F::Key, Self::State, Owner<Tag>>,
        out: &mut impl Chains<Port<F::Out>>,
    ) -> Result {
        let Some((record, stamp)) = &self.visitor else { return Ok(()) };
        self.lender.other(*stamp, entry, out, |function, state, context| {
            function.on_visit(record, state, &self.shared, context)
        })
    }
}

/// Broadcast state beside a stream that has no key.
pub(crate) struct Enrich<S, Update, Map> {
    pub shared: S,
    pub update: Update,
    pub map: Map,
}

impl<S: Data, Update, Map> Lifecycle for Enrich<S, Update, Map> {
    fn restore(&mut self, saved: &Saved) -> Result {
        if let Some(shared) = saved.copy()? {
            self.shared = shared;
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        snapshot.save_as::<S>(&self.shared)
    }
}

impl<T, B, U: 'static, S: Data, Update, Map> Operator<Either<T, B>, Port<U>> for Enrich<S, Update, Map>
where
    Update: Fn(&mut S, B) + 'static,
    Map: Fn(&S, T) -> U + 'static,
{
    const IMMEDIATE: bool = true;

    #[inline]
    fn record(&mut self, record: Either<T, B>, stamp: Stamp, out: &mut impl Chains<Port<U>>) -> Result<Flow> {
        match record {
            Either::Left(record) => out.emit((self.map)(&self.shared, record), stamp),
            Either::Right(change) => (self.update)(&mut self.shared, change),
        }
        Ok(Flow::Ready)
    }
}
