//! The methods that declare a window.

use super::assigners::GlobalWindow;
use super::evictors::{KeepLast, NoEvictor, keep_last};
use super::functions::{Reducing, Whole, WindowFunction};
use super::general::WindowLogic;
use super::stage::{AggregateStage, Path};
use super::triggers::{DefaultTrigger, OnCount, Purging, on_count, purging};
use super::two_level::TwoLevel;
use super::{Evictor, Trigger, Window, WindowAssigner, WindowResult, global};
use crate::aggregate::Aggregate;
use crate::key::NoKey;
use crate::late::{DropLate, LatePolicy, OutputLate};
use crate::partitioning::Keyed;
use crate::{MetBy, Outputs, Stream};
use millstream_core::plan::{Declaration, LoopRole, StateForm, StateSpec, StateType};
use millstream_core::time::TimeKind;
use millstream_core::{Data, Key, Result, Span, TimeDomain};
use millstream_runtime::assembly::Node;
use millstream_runtime::chain::{Port, Possibility};
use millstream_runtime::exchange::ByKey;
use std::marker::PhantomData;

/// The settings of a window other than its input, evictor and function.
#[derive(Clone)]
pub(crate) struct WindowSpec<A, Tr, L> {
    pub assigner: A,
    pub trigger: Tr,
    pub lateness: Span,
    may_pre_aggregate: bool,
    late: PhantomData<L>,
}

impl<A, Tr, L> WindowSpec<A, Tr, L> {
    /// Declares a window over records of type `T` that keeps `contents`.
    #[track_caller]
    pub fn declare<T, K: Key>(&self, kind: &'static str, contents: &str, has_event_time: bool) -> Declaration
    where
        A: WindowAssigner<T>,
        Tr: Trigger<T>,
    {
        let (assigner, trigger) = (&self.assigner, &self.trigger);
        let clock = if assigner.domain() == Some(TimeDomain::Processing) { " in processing time" } else { "" };
        let lateness =
            if self.lateness == Span::ZERO { String::new() } else { format!(", lateness {}", self.lateness) };
        let layout =
            format!("{contents} of windows {}{clock}, fired {}{lateness}", assigner.describe(), trigger.describe());
        let refuse_if = |is_wrong: bool, cause: &str| if is_wrong { Err(cause.to_owned()) } else { Ok(()) };
        Declaration::new(kind)
            .loop_role(LoopRole::KeepsTime)
            .state(StateSpec::keyed::<K>(layout))
            .upgrades(super::upgrade::rule)
            .require(assigner.check())
            .require(trigger.check())
            .require(self.lateness.require_not_negative("the allowed lateness"))
            .require(refuse_if(
                assigner.merges() && !trigger.can_merge(),
                "its trigger cannot merge, so it cannot serve session windows",
            ))
            .require(refuse_if(
                assigner.domain() == Some(TimeDomain::Event) && !has_event_time,
                "its stream has no watermarks, so its event-time windows could never close",
            ))
    }
}

/// A window that awaits its function.
#[must_use]
pub struct Windowed<Input, A, Tr = DefaultTrigger, E = NoEvictor, L = DropLate> {
    pub(crate) input: Input,
    pub(crate) spec: WindowSpec<A, Tr, L>,
    evictor: E,
}

impl<Input, A> Windowed<Input, A> {
    pub(crate) fn new(input: Input, assigner: A) -> Self {
        let spec = WindowSpec {
            assigner,
            trigger: DefaultTrigger,
            lateness: Span::ZERO,
            may_pre_aggregate: true,
            late: PhantomData,
        };
        Windowed { input, spec, evictor: NoEvictor }
    }
}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Puts the records of each key into windows.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|sales: Stream<(char, u32), EventTime>| {
    ///     sales
    ///         .key_by(|sale| sale.0)
    ///         .window(tumbling(seconds(1)))
    ///         .aggregate(sum(|sale| sale.1))
    ///         .map(|total| (total.key, total.value))
    /// });
    /// let (_, sales, output) = Driver::start(fragment)?;
    /// sales.push(('a', 1), 100);
    /// sales.push(('b', 5), 200);
    /// sales.push(('a', 2), 300);
    /// sales.watermark(999);
    /// assert_eq!(output.sorted_records()?, [('a', 3), ('b', 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "time_window")]
    pub fn window<A: WindowAssigner<T>>(self, assigner: A) -> Windowed<Self, A>
    where
        A::Needs: MetBy<Time>,
    {
        Windowed::new(self, assigner)
    }

    /// Puts all records into the same windows, which one subtask holds.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers.window_all(tumbling(seconds(1))).aggregate(sum(|n| *n)).map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// numbers.push(1, 100);
    /// numbers.push(2, 900);
    /// numbers.push(4, 1_000);
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [3]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn window_all<A: WindowAssigner<T>>(self, assigner: A) -> Windowed<Stream<T, Time, ByKey<NoKey>>, A>
    where
        A::Needs: MetBy<Time>,
    {
        Windowed::new(self.partitioned(ByKey(NoKey)), assigner)
    }

    /// Windows of `size` records of each key. One that is not full at the end of the input does not fire.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers.key_by(|n| n % 2).count_window(2).aggregate(sum(|n| *n)).map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 2, 3, 4, 5].into_iter().for_each(|n| numbers.push(n, 0));
    /// assert_eq!(output.records()?, [4, 6]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn count_window(self, size: u64) -> Windowed<Self, GlobalWindow, Purging<OnCount>> {
        Windowed::new(self, global()).trigger(purging(on_count(size)))
    }

    /// Windows of the last `size` records of each key, one for every `slide` records.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers.key_by(|_| ()).sliding_count_window(3, 2).aggregate(sum(|n| *n)).map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 2, 3, 4].into_iter().for_each(|n| numbers.push(n, 0));
    /// assert_eq!(output.records()?, [1 + 2, 2 + 3 + 4]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn sliding_count_window(
        self,
        size: usize,
        slide: u64,
    ) -> Windowed<Self, GlobalWindow, OnCount, Evicting<KeepLast>> {
        // An empty window is refused like a slide of zero.
        Windowed::new(self, global()).trigger(on_count(if size == 0 { 0 } else { slide })).evictor(keep_last(size))
    }
}

impl<Input, A, Tr, E, L> Windowed<Input, A, Tr, E, L> {
    /// Replaces the trigger, which otherwise fires at the end of each window.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::window::triggers::on_count;
    ///
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .trigger(on_count(2))
    ///         .aggregate(sum(|n| *n))
    ///         .map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 2, 3].into_iter().for_each(|n| numbers.push(n, 0));
    /// assert_eq!(output.records()?, [3]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn trigger<Other>(self, trigger: Other) -> Windowed<Input, A, Other, E, L> {
        let WindowSpec { assigner, lateness, may_pre_aggregate, late, .. } = self.spec;
        let spec = WindowSpec { assigner, trigger, lateness, may_pre_aggregate, late };
        Windowed { input: self.input, spec, evictor: self.evictor }
    }

    /// Keeps each event-time window for this long after its end. A record that comes meanwhile fires it again.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .allowed_lateness(seconds(5))
    ///         .aggregate(sum(|n| *n))
    ///         .map(|total| (total.value, total.is_update))
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// numbers.push(1, 100);
    /// numbers.watermark(999);
    /// numbers.push(2, 200);
    /// assert_eq!(output.records()?, [(1, false), (3, true)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn allowed_lateness(mut self, lateness: Span) -> Self {
        self.spec.lateness = lateness;
        self
    }

    /// Gives two streams: the results, and the records that came too late for any window.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     let (totals, late) = numbers.window_all(tumbling(seconds(1))).late_output().aggregate(sum(|n| *n));
    ///     (totals.map(|total| total.value), late)
    /// });
    /// let (_, numbers, (totals, late)) = Driver::start(fragment)?;
    /// numbers.push(1, 100);
    /// numbers.watermark(999);
    /// numbers.push(2, 200);
    /// assert_eq!((totals.records()?, late.records()?), (vec![1], vec![2]));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "side_output_late_data")]
    pub fn late_output(self) -> Windowed<Input, A, Tr, E, OutputLate> {
        let WindowSpec { assigner, trigger, lateness, may_pre_aggregate, .. } = self.spec;
        let spec = WindowSpec { assigner, trigger, lateness, may_pre_aggregate, late: PhantomData };
        Windowed { input: self.input, spec, evictor: self.evictor }
    }

    /// Shuffles every record as it is, which is faster when keys hardly repeat.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .key_by(|id| *id)
    ///         .window(tumbling(seconds(1)))
    ///         .without_pre_aggregation()
    ///         .aggregate(count())
    ///         .map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// numbers.push(7, 100);
    /// numbers.push(7, 200);
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [2]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn without_pre_aggregation(mut self) -> Self {
        self.spec.may_pre_aggregate = false;
        self
    }
}

/// The evictor of a window that has one.
#[derive(Clone, Copy, Debug)]
pub struct Evicting<E>(E);

impl<T, E: Evictor<T>> Evictor<T> for Evicting<E> {
    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    fn before(&self, window: &mut super::evictors::WindowRecords<T>) {
        self.0.before(window);
    }

    fn after(&self, window: &mut super::evictors::WindowRecords<T>) {
        self.0.after(window);
    }
}

/// The node and the outputs of a window whose function gives `$value`.
macro_rules! finished {
    ($value:ty) => {
        (
            node!(Port<T> => Port<WindowResult<P::Key, $value>, L::Ports<T>>),
            L::Outputs<WindowResult<P::Key, $value>, T, Time>,
        )
    };
}

impl<T: 'static, Time: TimeKind, P, A: WindowAssigner<T>, Tr, E, L: LatePolicy>
    Windowed<Stream<T, Time, P>, A, Tr, E, L>
{
    /// Keeps every record, and gives those of a window to `evaluate` with its key when it fires.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .process(|_key, window, numbers| (window.end, numbers[numbers.len() / 2]))
    ///         .map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 5, 9].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [(1_000, 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn process<V: 'static, F>(self, evaluate: F) -> finished!(V)
    where
        T: Data + Clone,
        P: Keyed<T>,
        Tr: Trigger<T>,
        E: Evictor<T>,
        F: Fn(&P::Key, Window, &[T]) -> V + Clone + Send + 'static,
    {
        self.whole(move |key: &P::Key, window, records: &[T]| Ok(Some(evaluate(key, window, records))))
    }

    #[track_caller]
    fn whole<V: 'static, F>(self, evaluate: F) -> finished!(V)
    where
        T: Data + Clone,
        P: Keyed<T>,
        Tr: Trigger<T>,
        E: Evictor<T>,
        F: Fn(&P::Key, Window, &[T]) -> Result<Option<V>> + Clone + Send + 'static,
    {
        let (check, function) = (self.evictor.check(), Whole { evaluate, evictor: self.evictor.clone() });
        self.general(function, check)
    }

    #[track_caller]
    fn general<F: WindowFunction<P::Key, T>>(self, function: F, check: Result<(), String>) -> finished!(F::Value)
    where
        P: Keyed<T>,
        Tr: Trigger<T>,
    {
        let (selector, spec) = (self.input.partitioning.selector(), self.spec);
        let declaration = spec.declare::<T, P::Key>("window", F::KEEPS, Time::IS_EVENT_TIME).require(check);
        // Only the latest records of a window that keeps them are with its key.
        let is_whole = !F::KEEPS_RECORDS;
        let declaration = if is_whole {
            declaration.queryable(StateType::of::<F::Contents>(StateForm::Windows))
        } else {
            declaration
        };
        self.input.then(declaration, move |context| {
            TwoLevel::new(WindowLogic::new(selector.clone(), &spec, function.clone(), context), P::codec(), context)
        })
    }
}

impl<T: 'static, Time: TimeKind, P, A: WindowAssigner<T>, Tr, L: LatePolicy>
    Windowed<Stream<T, Time, P>, A, Tr, NoEvictor, L>
{
    /// Makes the window keep its records, and lets `evictor` remove some at each firing.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::window::evictors::keep_last;
    ///
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .evictor(keep_last(2))
    ///         .aggregate(sum(|n| *n))
    ///         .map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 2, 4].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [6]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn evictor<E>(self, evictor: E) -> Windowed<Stream<T, Time, P>, A, Tr, Evicting<E>, L> {
        Windowed { input: self.input, spec: self.spec, evictor: Evicting(evictor) }
    }

    /// Aggregates each window as its records come.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers.window_all(tumbling(seconds(1))).aggregate((count(), max(|n| *n))).map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 5, 2].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [(3, Some(5))]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn aggregate<G: Aggregate<T>>(self, aggregate: G) -> finished!(G::Output)
    where
        T: Data,
        P: Keyed<T>,
        Tr: Trigger<T>,
    {
        let spec = self.spec;
        let may_share = <Path<true, T, A, Tr, G>>::IS_POSSIBLE && spec.assigner.domain() == Some(TimeDomain::Event);
        let has_lateness = spec.lateness != Span::ZERO;
        let panes = spec.assigner.grid().filter(|_| may_share);
        // A late output needs the records themselves, and so does an update for each late record.
        let pre_aggregates = panes.is_some() && spec.may_pre_aggregate && !L::IS_OUTPUT && !has_lateness;
        // Panes with lateness have the layout of the general path, whose checkpoints they restore.
        let contents = if panes.is_some() && !has_lateness { "shared panes" } else { "accumulators" };
        let contents = format!("{contents} ({})", aggregate.describe());
        let declaration = self.input.feed(spec.declare::<T, P::Key>("window", &contents, Time::IS_EVENT_TIME));
        let declaration = declaration.queryable(StateType::of::<G::Accumulator>(StateForm::Windows));
        let declaration = declaration.require(aggregate.check_settings());
        let declaration = if pre_aggregates { declaration.note("aggregates before the shuffle") } else { declaration };
        let declaration = if panes.is_some() && has_lateness { declaration.note("shared panes") } else { declaration };
        let (selector, outputs) = (self.input.partitioning.selector(), Outputs::of(&declaration));
        (Node::new(declaration, AggregateStage { selector, spec, aggregate, panes, pre_aggregates }), outputs)
    }

    /// Combines the records of each window into one as they come.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers.window_all(tumbling(seconds(1))).reduce(|a, b| a * b).map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [2, 3, 4].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [24]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn reduce<F>(self, combine: F) -> finished!(T)
    where
        T: Data + Clone,
        P: Keyed<T>,
        Tr: Trigger<T>,
        F: Fn(T, T) -> T + Clone + Send + 'static,
    {
        self.general(Reducing(combine), Ok(()))
    }
}

impl<T: 'static, Time: TimeKind, P, A: WindowAssigner<T>, Tr, E, L: LatePolicy>
    Windowed<Stream<T, Time, P>, A, Tr, Evicting<E>, L>
{
    /// Aggregates the records that the evictor leaves.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::window::evictors::keep_last;
    ///
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .evictor(keep_last(2))
    ///         .aggregate(mean(|n| *n))
    ///         .map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [9, 2, 4].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [Some(3.0)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn aggregate<G: Aggregate<T>>(self, aggregate: G) -> finished!(G::Output)
    where
        T: Data + Clone,
        P: Keyed<T>,
        Tr: Trigger<T>,
        E: Evictor<T>,
    {
        self.whole(move |_: &P::Key, _, records: &[T]| {
            let mut accumulator = aggregate.create();
            for record in records.iter() {
                aggregate.add(&mut accumulator, record);
            }
            aggregate.finish(&accumulator).map(Some)
        })
    }

    /// Combines the records that the evictor leaves into one. If it leaves none, nothing is emitted.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::window::evictors::keep_last;
    ///
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .evictor(keep_last(2))
    ///         .reduce(|a, b| a * b)
    ///         .map(|result| result.value)
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [9, 2, 4].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [8]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn reduce<F>(self, combine: F) -> finished!(T)
    where
        T: Data + Clone,
        P: Keyed<T>,
        Tr: Trigger<T>,
        E: Evictor<T>,
        F: Fn(T, T) -> T + Clone + Send + 'static,
    {
        self.whole(move |_: &P::Key, _, records: &[T]| Ok(records.iter().cloned().reduce(&combine)))
    }
}
