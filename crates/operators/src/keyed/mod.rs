//! Keyed stages that need no function of their own: running folds, `dedup` and `in_time_order`.

pub(crate) mod expiry;
mod in_time_order;
mod stateful;
mod upgrade;

use crate::aggregate::Aggregate;
use crate::partitioning::Keyed;
use crate::{Provides, Stream};
use expiry::Expiry;
use millstream_core::codec::Encoded;
use millstream_core::plan::{Declaration, StateForm, StateSpec, StateType};
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{Data, Result, Span, TimeDomain};
use millstream_state::KeyedOperator;
use stateful::Stateful;

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Makes the next stage forget a key's state once `span` of event time has passed since the key's latest record.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|ids: Stream<u32, EventTime>| {
    ///     ids.key_by(|id| *id).expire_after(seconds(1)).dedup()
    /// });
    /// let (_, ids, output) = Driver::start(fragment)?;
    /// ids.push(7, 0);
    /// ids.push(7, 500); // Still remembered.
    /// ids.push(7, 2_000); // Forgotten by now.
    /// assert_eq!(output.stamped_records()?, [(7, Some(0)), (7, Some(2_000))]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "ttl")]
    pub fn expire_after(mut self, span: Span) -> Self
    where
        Time: Provides<EventTime>,
    {
        self.pending_options.time_to_live = Some((TimeDomain::Event, span));
        self
    }

    /// Like [`expire_after`](Stream::expire_after), by the wall clock.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|ids: Stream<u32>| {
    ///     ids.key_by(|id| *id).expire_after_processing_time(seconds(1)).dedup()
    /// });
    /// let (driver, ids, output) = Driver::start(fragment)?;
    /// ids.push_untimed(7);
    /// ids.push_untimed(7);
    /// driver.advance_clock(seconds(2));
    /// ids.push_untimed(7);
    /// assert_eq!(output.records()?, [7, 7]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn expire_after_processing_time(mut self, span: Span) -> Self {
        self.pending_options.time_to_live = Some((TimeDomain::Processing, span));
        self
    }

    /// Keeps an accumulator for each key, and emits the key and the accumulator after each record.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)]))
    ///         .key_by(|sale| sale.0)
    ///         .fold(0, |total, sale| *total += sale.1)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', 1), ('a', 3), ('b', 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn fold<A, F>(self, initial: A, add: F) -> (node!([T] => [(P::Key, A)]), Stream<(P::Key, A), Time>)
    where
        P: Keyed<T>,
        A: Data + Clone,
        F: Fn(&mut A, T) + Clone + Send + 'static,
    {
        self.stateful(
            Declaration::new("fold"),
            "fold".into(),
            None,
            move |key: &P::Key, state: &mut Option<A>, record| {
                let accumulator = state.get_or_insert_with(|| initial.clone());
                add(accumulator, record);
                Ok(Some((key.clone(), accumulator.clone())))
            },
        )
    }

    /// Keeps an [aggregate](crate::aggregate) for each key, and emits the key and the result so far after each record.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)]))
    ///         .key_by(|sale| sale.0)
    ///         .aggregate((count(), sum(|sale| sale.1)))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', (1, 1)), ('a', (2, 3)), ('b', (1, 5))]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "sum", alias = "count", alias = "min", alias = "max", alias = "min_by", alias = "max_by")]
    #[track_caller]
    pub fn aggregate<G: Aggregate<T>>(
        self,
        aggregate: G,
    ) -> (node!([T] => [(P::Key, G::Output)]), Stream<(P::Key, G::Output), Time>)
    where
        P: Keyed<T>,
    {
        let layout = format!("accumulators ({})", aggregate.describe());
        self.stateful(
            Declaration::new("aggregate").require(aggregate.check_settings()),
            layout,
            Some(Encoded::new(&aggregate.create())),
            move |key: &P::Key, state: &mut Option<G::Accumulator>, record| {
                let accumulator = state.get_or_insert_with(|| aggregate.create());
                aggregate.add(accumulator, &record);
                Ok(Some((key.clone(), aggregate.finish(accumulator)?)))
            },
        )
    }

    /// Combines each record with the last result for its key, and emits the new result.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)]))
    ///         .key_by(|sale| sale.0)
    ///         .reduce(|last, sale| (sale.0, last.1 + sale.1))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', 1), ('a', 3), ('b', 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn reduce<F>(self, combine: F) -> (node!([T] => [T]), Stream<T, Time>)
    where
        P: Keyed<T>,
        T: Data + Clone,
        F: Fn(T, T) -> T + Clone + Send + 'static,
    {
        self.stateful(
            Declaration::new("reduce"),
            "reduce".into(),
            None,
            move |_: &P::Key, state: &mut Option<T>, record| {
                let result = match state.take() {
                    Some(last) => combine(last, record),
                    None => record,
                };
                Ok(Some(state.insert(result).clone()))
            },
        )
    }

    /// Like `map`, with a state for each key that starts as `initial`.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 10), ('a', 14), ('a', 15)]))
    ///         .key_by(|reading| reading.0)
    ///         .map_with_state(0, |last, (_, level)| level - std::mem::replace(last, level))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [10, 4, 1]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "scan")]
    #[track_caller]
    pub fn map_with_state<S, U: 'static, F>(self, initial: S, map: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Keyed<T>,
        S: Data + Clone,
        F: Fn(&mut S, T) -> U + Clone + Send + 'static,
    {
        self.stateful(
            Declaration::new("map_with_state"),
            "map_with_state".into(),
            None,
            move |_: &P::Key, state: &mut Option<S>, record| {
                Ok(Some(map(state.get_or_insert_with(|| initial.clone()), record)))
            },
        )
    }

    /// Like `filter_map`, with a state for each key that starts as `initial`.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('a', 1), ('a', 2), ('a', 1)]))
    ///         .key_by(|reading| reading.0)
    ///         .filter_map_with_state(None, |last, (_, now)| (last.replace(now) != Some(now)).then_some(now))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [1, 2, 1]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn filter_map_with_state<S, U: 'static, F>(self, initial: S, map: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Keyed<T>,
        S: Data + Clone,
        F: Fn(&mut S, T) -> Option<U> + Clone + Send + 'static,
    {
        // The layout is that of `map_with_state`, so that either can take over the state of the other.
        self.stateful(
            Declaration::new("filter_map_with_state"),
            "map_with_state".into(),
            None,
            move |_: &P::Key, state: &mut Option<S>, record| {
                Ok(map(state.get_or_insert_with(|| initial.clone()), record))
            },
        )
    }

    /// Keeps the first record of each key. It remembers every key, unless told to `expire_after` some time.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)])).key_by(|sale| sale.0).dedup().sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', 1), ('b', 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "distinct", alias = "unique")]
    #[track_caller]
    pub fn dedup(self) -> (node!([T] => [T]), Stream<T, Time>)
    where
        P: Keyed<T>,
    {
        self.stateful(Declaration::new("dedup"), "dedup".into(), None, |_: &P::Key, seen: &mut Option<bool>, record| {
            Ok(seen.replace(true).is_none().then_some(record))
        })
    }

    #[track_caller]
    fn stateful<S: Data, U: 'static, F>(
        mut self,
        declaration: Declaration,
        layout: String,
        fresh_accumulator: Option<Encoded>,
        step: F,
    ) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Keyed<T>,
        F: Fn(&P::Key, &mut Option<S>, T) -> Result<Option<U>> + Clone + Send + 'static,
    {
        let (selector, expiry) = (self.partitioning.selector(), Expiry::take(&mut self.pending_options));
        let declaration = declaration.state(StateSpec::keyed::<P::Key>(layout)).upgrades(upgrade::rule);
        let declaration = expiry.declare(declaration.queryable(StateType::of::<S>(StateForm::Value)));
        self.then(declaration, move |context| {
            KeyedOperator::new(
                Stateful::new(selector.clone(), step.clone(), expiry, fresh_accumulator.clone(), context),
                context,
            )
            .sortable(P::codec())
        })
    }
}
