//! Keyed stages that need no function of their own: running folds, `dedup` and `in_time_order`.

pub(crate) mod expiry;
mod in_time_order;
mod stateful;

use crate::partitioning::Keyed;
use crate::{Provides, Stream};
use expiry::Expiry;
use millstream_runtime::plan::{Declaration, StateSpec};
use millstream_runtime::state::KeyedOperator;
use millstream_runtime::time::{EventTime, TimeKind};
use millstream_runtime::{Data, Span, TimeDomain};
use stateful::Stateful;

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Makes the next stage forget a key's state once `span` of event time has passed since the key's latest record.
    pub fn expire_after(mut self, span: Span) -> Self
    where
        Time: Provides<EventTime>,
    {
        self.wishes.time_to_live = Some((TimeDomain::Event, span));
        self
    }

    /// Like [`expire_after`](Stream::expire_after), by the wall clock.
    pub fn expire_after_processing_time(mut self, span: Span) -> Self {
        self.wishes.time_to_live = Some((TimeDomain::Processing, span));
        self
    }

    /// Keeps an accumulator for each key, and emits the key and the accumulator after each record.
    #[track_caller]
    pub fn fold<A, F>(self, initial: A, add: F) -> (node!([T] => [(P::Key, A)]), Stream<(P::Key, A), Time>)
    where
        P: Keyed<T>,
        A: Data + Clone,
        F: Fn(&mut A, T) + Clone + Send + 'static,
    {
        self.stateful("fold", move |key: &P::Key, state: &mut Option<A>, record| {
            let accumulator = state.get_or_insert_with(|| initial.clone());
            add(accumulator, record);
            Some((key.clone(), accumulator.clone()))
        })
    }

    /// Combines each record with the last result for its key, and emits the new result.
    #[track_caller]
    pub fn reduce<F>(self, combine: F) -> (node!([T] => [T]), Stream<T, Time>)
    where
        P: Keyed<T>,
        T: Data + Clone,
        F: Fn(T, T) -> T + Clone + Send + 'static,
    {
        self.stateful("reduce", move |_: &P::Key, state: &mut Option<T>, record| {
            let result = match state.take() {
                Some(last) => combine(last, record),
                None => record,
            };
            Some(state.insert(result).clone())
        })
    }

    /// Like `map`, with a state for each key that starts as `initial`.
    #[track_caller]
    pub fn map_with_state<S, U: 'static, F>(self, initial: S, map: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Keyed<T>,
        S: Data + Clone,
        F: Fn(&mut S, T) -> U + Clone + Send + 'static,
    {
        self.stateful("map_with_state", move |_: &P::Key, state: &mut Option<S>, record| {
            Some(map(state.get_or_insert_with(|| initial.clone()), record))
        })
    }

    /// Keeps the first record of each key. It remembers every key, unless told to `expire_after` some time.
    #[track_caller]
    pub fn dedup(self) -> (node!([T] => [T]), Stream<T, Time>)
    where
        P: Keyed<T>,
    {
        self.stateful("dedup", |_: &P::Key, seen: &mut Option<bool>, record| {
            seen.replace(true).is_none().then_some(record)
        })
    }

    #[track_caller]
    fn stateful<S: Data, U: 'static, F>(mut self, kind: &'static str, step: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Keyed<T>,
        F: Fn(&P::Key, &mut Option<S>, T) -> Option<U> + Clone + Send + 'static,
    {
        let (selector, expiry) = (self.partitioning.selector(), Expiry::take(&mut self.wishes));
        let declaration = expiry.declare(Declaration::new(kind).state(StateSpec::keyed::<P::Key>(kind)));
        self.then(declaration, move |context| {
            KeyedOperator::new(Stateful::new(selector.clone(), step.clone(), expiry, context), context)
                .sortable(P::codec())
        })
    }
}
