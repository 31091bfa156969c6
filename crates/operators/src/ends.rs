//! The stages at which a job begins and ends.

use crate::partitioning::Partitioning;
use crate::transform::Fork;
use crate::{Either, Outputs, Stream};
use millstream_core::BadRecord;
use millstream_core::plan::{Declaration, Guarantee, Role, StateSpec};
use millstream_core::time::TimeKind;
use millstream_io::sink::{Sink, SinkOperator};
use millstream_io::source::add_source_task;
use millstream_io::source::properties_in_plan;
use millstream_io::source::{DeadLetters, IntoSource, Source, Timing, WatermarkPolicy};
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Chains, Link, Port, Void};
use std::sync::Arc;

struct SourceStage<S, W> {
    source: Arc<S>,
    timing: W,
}

impl<S, W: Clone> Clone for SourceStage<S, W> {
    fn clone(&self) -> Self {
        SourceStage { source: Arc::clone(&self.source), timing: self.timing.clone() }
    }
}

impl<S: Source, W: Timing<S::Record>> Stage<(), Port<S::Record>> for SourceStage<S, W> {
    fn attach<N: Chains<Port<S::Record>>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<()> + use<S, W, N> {
        add_source_task(assembly, Arc::clone(&self.source), self.timing.clone(), next.split().0);
        Void
    }
}

/// A source whose chain begins by parting the bad records from the others.
struct TrySourceStage<S, W>(SourceStage<DeadLetters<S>, DeadLetters<W>>);

impl<S, W: Clone> Clone for TrySourceStage<S, W> {
    fn clone(&self) -> Self {
        TrySourceStage(self.0.clone())
    }
}

impl<S: Source, W: Timing<S::Record>> Stage<(), ports!(S::Record, BadRecord)> for TrySourceStage<S, W> {
    fn attach<N: Chains<ports!(S::Record, BadRecord)>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<()> + use<S, W, N> {
        let context = assembly.context();
        let dead_letters = context.dead_letters();
        let fork = Fork(move |record: Result<S::Record, BadRecord>| {
            record.inspect_err(|_| dead_letters.increment()).map_or_else(Either::Right, Either::Left)
        });
        let chain = Link::new(context, fork, next);
        add_source_task(assembly, Arc::clone(&self.0.source), self.0.timing.clone(), chain);
        Void
    }
}

impl<S: Source, W: Timing<S::Record>> SourceStage<S, W> {
    #[track_caller]
    fn declare(source: S, timing: W) -> (Declaration, Self) {
        let source = Arc::new(source);
        let declaration = Declaration::new("source")
            .role(Role::Source(properties_in_plan(&source)))
            .state(StateSpec::of_subtask("split positions"))
            .require(timing.policy().map_or(Ok(()), WatermarkPolicy::check));
        (declaration, SourceStage { source, timing })
    }
}

/// Starts a stream. A record that cannot be read stops the job.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([1, 2, 3])).sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [1, 2, 3]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "from_source", alias = "add_source")]
#[track_caller]
pub fn source<I: IntoSource>(input: I) -> (node!([] => [I::Record]), Stream<I::Record, I::Time>) {
    let (source, timing) = input.into_parts();
    let (declaration, stage) = SourceStage::declare(source, timing);
    let stream = Stream::of(&declaration);
    (Node::new(declaration, stage), stream)
}

/// Starts two streams: the records, and the dead letters, which are the records that could not be read.
///
/// ```
/// # use millstream::prelude::*;
/// let file = tempfile::NamedTempFile::new()?;
/// std::fs::write(&file, "1\ntwo\n3\n")?;
/// let (numbers, unreadable) = (Collected::new(), Collected::new());
/// let job = stream!({
///     let (read, bad) = try_source(files::jsonl::<u32>(file.path()));
///     read.sink(collect(&numbers));
///     bad.map(|bad| bad.bytes).sink(collect(&unreadable));
/// });
/// job.run(&Options::default())?;
/// assert_eq!((numbers.take(), unreadable.take()), (vec![1, 3], vec![b"two".to_vec()]));
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[track_caller]
pub fn try_source<I: IntoSource>(
    input: I,
) -> (node!([] => [I::Record, BadRecord]), (Stream<I::Record, I::Time>, Stream<BadRecord>)) {
    let (source, timing) = input.into_parts();
    let (declaration, stage) = SourceStage::declare(DeadLetters(source), DeadLetters(timing));
    let declaration = declaration.note("bad records go to a second output");
    let streams = Outputs::of(&declaration);
    (Node::new(declaration, TrySourceStage(stage)), streams)
}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Ends the stream in a sink.
    ///
    /// Like any stage, it can be followed by `uid`, which names its state in checkpoints, and by `name`, which names it
    /// in errors, metrics and `--explain`.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1, 2])).sink(collect(&output)).uid("numbers").name("kept for the test");
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [1, 2]);
    /// assert!(job.explain(1, millstream::Explain::Text)?.contains("kept for the test"));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "add_sink", alias = "sink_to", alias = "print", alias = "for_each", alias = "uid", alias = "name")]
    #[track_caller]
    pub fn sink<S: Sink<T>>(self, sink: S) -> (node!([T] => []), ())
    where
        P: Partitioning<T>,
    {
        let properties = sink.properties();
        let declaration = match properties.guarantee {
            Guarantee::ExactlyOnce => Declaration::new("sink").state(StateSpec::of_subtask("uncommitted output")),
            _ => Declaration::new("sink"),
        };
        let sink = Arc::new(sink);
        self.then(declaration.role(Role::Sink(properties)), move |context| {
            SinkOperator::new(Arc::clone(&sink), context.clone())
        })
    }
}
