//! The logic of keyed stages that emit at most one record for each, and have no timers but their time-to-live.

use super::expiry::{Expiry, Owner};
use super::upgrade;
use millstream_core::codec::Encoded;
use millstream_core::{Data, KeySelector, Result, Span, Stamp, TimeDomain};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::snapshot::Saved;
use millstream_runtime::timers::Timer;
use millstream_state::{Conversion, Entry, KeyedLogic};
use std::marker::PhantomData;

pub(super) struct Stateful<Sel, F, S> {
    selector: Sel,
    step: F,
    expiry: Expiry,
    /// Set if the state is that of an aggregate.
    fresh_accumulator: Option<Encoded>,
    context: StageContext,
    state: PhantomData<S>,
}

impl<Sel, F, S> Stateful<Sel, F, S> {
    pub fn new(
        selector: Sel,
        step: F,
        expiry: Expiry,
        fresh_accumulator: Option<Encoded>,
        context: &StageContext,
    ) -> Self {
        Stateful { selector, step, expiry, fresh_accumulator, context: context.clone(), state: PhantomData }
    }
}

impl<Sel, F, S> Lifecycle for Stateful<Sel, F, S> {}

impl<T, U: 'static, Sel: KeySelector<T>, S: Data, F> KeyedLogic<T, Port<U>> for Stateful<Sel, F, S>
where
    F: Fn(&Sel::Key, &mut Option<S>, T) -> Result<Option<U>> + 'static,
{
    type Key = Sel::Key;
    type State = Option<S>;
    type Tag = Owner<()>;

    #[inline(always)]
    fn key<'a>(&'a mut self, record: &'a T) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    fn has_timers(&self) -> bool {
        self.expiry.is_set()
    }

    #[inline]
    fn is_empty(state: &Option<S>) -> bool {
        state.is_none()
    }

    fn conversion(&self, saved: &Saved) -> Result<Option<Conversion>> {
        let (own, fresh) = (self.context.state_layout(), self.fresh_accumulator.as_ref());
        saved.former_layout().map(|former| upgrade::conversion(former, own, fresh)).transpose()
    }

    fn restored(&mut self, entry: Entry<'_, Sel::Key, Option<S>, Owner<()>>) {
        self.expiry.after_restore(entry, &self.context);
    }

    fn time_to_live(&self) -> Option<(TimeDomain, Span)> {
        self.expiry.time_to_live()
    }

    #[inline(always)]
    fn record(
        &mut self,
        record: T,
        stamp: Stamp,
        mut entry: Entry<'_, Sel::Key, Option<S>, Owner<()>>,
        out: &mut impl Chains<Port<U>>,
    ) -> Result {
        let now = self.expiry.before_record(&mut entry, stamp, &self.context);
        let result = (self.step)(entry.key, entry.state, record)?;
        self.expiry.after_record(&mut entry, now);
        if let Some(result) = result {
            out.emit(result, stamp);
        }
        Ok(())
    }

    fn timer(
        &mut self,
        timer: Timer<Owner<()>>,
        mut entry: Entry<'_, Sel::Key, Option<S>, Owner<()>>,
        _: &mut impl Chains<Port<U>>,
    ) -> Result {
        self.expiry.on_timer(timer.with_tag(()), &mut entry);
        Ok(())
    }
}
