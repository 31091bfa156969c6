//! Stages with several inputs, and `union`.
//!
//! `stream!` passes the streams of `union(b, c)` and `connect(b, c)` as the list `(b, (c, ()))`. The stage's operator
//! sees a record of such a list as nested [`Either`]s.

use crate::partitioning::Partitioning;
use crate::transform::Map;
use crate::{Either, Outputs, Stream};
use millstream_core::Data;
use millstream_core::plan::{Declaration, Input};
use millstream_core::time::{EventTime, TimeKind};
use millstream_runtime::StageContext;
use millstream_runtime::assembly::{Assembly, Node, Stage, TaskBuilder};
use millstream_runtime::chain::{Both, Chains, Link, Operator, Port, Ports, Push, Void};
use millstream_runtime::exchange::Router;
use millstream_runtime::input::{InputMode, WatermarkMode};
use serde::{Deserialize, Serialize};

/// How the watermarks of a stage's inputs are merged.
#[derive(Clone, Copy, Debug)]
pub struct Merge {
    mode: WatermarkMode,
    /// Some input has event time, so those without it must not hold it back.
    ignores_untimed: bool,
}

impl Merge {
    /// The stage sees no watermark of any input.
    pub(crate) const IGNORED: Merge = Merge { mode: WatermarkMode::Ignored, ignores_untimed: true };
    /// The stage follows the slowest input, with or without event time.
    pub(crate) const SLOWEST: Merge = Merge { mode: WatermarkMode::OwnValve, ignores_untimed: false };
}

/// The record of the empty list of streams. Unlike `Infallible`, it can be part of a type that is serialized.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum NoRecord {}

/// A list of streams.
pub trait Inputs: Clone + Send + 'static {
    /// Whether all ask for parallelism 1.
    const IS_SINGLE: bool;
    /// A record of any of them.
    type Record: Data;
    /// Their record types.
    type Ports: Ports;
    /// What they do to the time of the stage, as further inputs.
    type TimeAsSide: TimeKind;

    /// Whether the watermarks of any of them count.
    fn has_event_time(&self) -> bool;

    /// Adds them to the inputs of `declaration`.
    fn feed(&self, declaration: Declaration) -> Declaration;

    /// Adds them to the inputs of a task, and returns the chains that send to them.
    fn attach<In: 'static, C: Push<In>, W: Fn(Self::Record) -> In + Copy + 'static>(
        &self,
        task: &mut TaskBuilder<'_, In, C>,
        merge: Merge,
        wrap: W,
    ) -> impl Chains<Self::Ports> + use<Self, In, C, W>;
}

impl Inputs for () {
    const IS_SINGLE: bool = true;
    type Record = NoRecord;
    type Ports = ();
    type TimeAsSide = EventTime;

    fn has_event_time(&self) -> bool {
        false
    }

    fn feed(&self, declaration: Declaration) -> Declaration {
        declaration
    }

    fn attach<In: 'static, C: Push<In>, W: Fn(NoRecord) -> In + Copy + 'static>(
        &self,
        _: &mut TaskBuilder<'_, In, C>,
        _: Merge,
        _: W,
    ) -> impl Chains<()> + use<In, C, W> {
        Void
    }
}

impl<T: Data, Time: TimeKind, P: Partitioning<T>, Rest: Inputs> Inputs for (Stream<T, Time, P>, Rest) {
    const IS_SINGLE: bool = P::IS_SINGLE && Rest::IS_SINGLE;
    type Record = Either<T, Rest::Record>;
    type Ports = Port<T, Rest::Ports>;
    type TimeAsSide = <P::TimeAsSide<Time> as TimeKind>::And<Rest::TimeAsSide>;

    fn has_event_time(&self) -> bool {
        (Time::IS_EVENT_TIME && !self.0.pending_options.load_first) || self.1.has_event_time()
    }

    fn feed(&self, declaration: Declaration) -> Declaration {
        let mut pending_options = self.0.pending_options;
        let input =
            Input::new(self.0.origin, P::Router::ROUTE).read_first(std::mem::take(&mut pending_options.load_first));
        self.1.feed(declaration.input(input).require(pending_options.check_granted()))
    }

    fn attach<In: 'static, C: Push<In>, W: Fn(Self::Record) -> In + Copy + 'static>(
        &self,
        task: &mut TaskBuilder<'_, In, C>,
        merge: Merge,
        wrap: W,
    ) -> impl Chains<Self::Ports> + use<T, Time, P, Rest, In, C, W> {
        let load_first = self.0.pending_options.load_first;
        let is_ignored = load_first || (merge.ignores_untimed && !Time::IS_EVENT_TIME);
        let mode = InputMode::new(if is_ignored { WatermarkMode::Ignored } else { merge.mode }).read_first(load_first);
        let first = task.input(self.0.partitioning.router(), mode, move |record| wrap(Either::Left(record)));
        Both(first, self.1.attach(task, merge, move |record| wrap(Either::Right(record))))
    }
}

/// A stage with several inputs.
#[derive(Clone)]
pub struct ManyInputs<L, Make> {
    inputs: L,
    mode: WatermarkMode,
    make: Make,
}

/// Declares a stage over a list of streams, whose subtasks `make` builds.
pub fn join_inputs<L: Inputs, H: Outputs, Op, Make>(
    inputs: L,
    mode: WatermarkMode,
    declaration: Declaration,
    make: Make,
) -> (Node<L::Ports, H::Ports, ManyInputs<L, Make>>, H)
where
    Op: Operator<L::Record, H::Ports>,
    Make: Fn(&StageContext) -> Op + Clone + Send + 'static,
{
    let declaration = inputs.feed(declaration).single(L::IS_SINGLE);
    let outputs = H::of(&declaration);
    (Node::new(declaration, ManyInputs { inputs, mode, make }), outputs)
}

impl<L: Inputs, O: Ports, Op, Make> Stage<L::Ports, O> for ManyInputs<L, Make>
where
    Op: Operator<L::Record, O>,
    Make: Fn(&StageContext) -> Op + Clone + Send + 'static,
{
    fn attach<N: Chains<O>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<L::Ports> + use<L, O, Op, Make, N> {
        let context = assembly.context();
        let operator = (self.make)(&context);
        let mut task = assembly.task(Link::new(context, operator, next));
        let merge = Merge { mode: self.mode, ignores_untimed: self.inputs.has_event_time() };
        let senders = self.inputs.attach(&mut task, merge, |record| record);
        task.finish();
        senders
    }
}

/// A list of streams that all have records of type `T`.
#[diagnostic::on_unimplemented(
    message = "the streams of a union must all have records of type `{T}`",
    label = "a stream here has another record type",
    note = "`map` them to one type first, or use `connect`"
)]
pub trait AllOf<T> {
    /// The kind of time that all have.
    type Time: TimeKind;
    /// A record of any of them.
    type Nested;

    /// The record, whichever stream it came from.
    fn unwrap(record: Self::Nested) -> T;
}

#[diagnostic::do_not_recommend]
impl<T> AllOf<T> for () {
    type Time = EventTime;
    type Nested = NoRecord;

    fn unwrap(record: NoRecord) -> T {
        match record {}
    }
}

#[diagnostic::do_not_recommend]
impl<T, Time: TimeKind, P, Rest: AllOf<T>> AllOf<T> for (Stream<T, Time, P>, Rest) {
    type Time = Time::And<Rest::Time>;
    type Nested = Either<T, Rest::Nested>;

    #[inline(always)]
    fn unwrap(record: Self::Nested) -> T {
        record.left_or_else(Rest::unwrap)
    }
}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Merges streams of one type. The result has event time if all of them do, and follows the slowest.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1, 4])).union(source(iter([2])), source(iter([3]))).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [1, 2, 3, 4]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "chain", alias = "merge")]
    #[track_caller]
    pub fn union<L>(self, others: L) -> (node!(Port<T, L::Ports> => [T]), Stream<T, Time::And<L::Time>>)
    where
        T: Data,
        P: Partitioning<T>,
        L: AllOf<T> + Inputs<Record = <L as AllOf<T>>::Nested>,
    {
        let unwrap = <(Self, L) as AllOf<T>>::unwrap;
        join_inputs((self, others), WatermarkMode::SharedValve, Declaration::new("union"), move |_| Map(unwrap))
    }
}
