//! The stages at which a job begins and ends.

use crate::partitioning::Partitioning;
use crate::{Outputs, Stream};
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Chains, Port, Void};
use millstream_runtime::plan::{Declaration, Role, StateSpec};
use millstream_runtime::sink::{Guarantee, Sink, SinkOperator};
use millstream_runtime::source::{IntoSource, Source, Timing, WatermarkPolicy};
use millstream_runtime::time::TimeKind;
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
        assembly.source(Arc::clone(&self.source), self.timing.clone(), next.split().0);
        Void
    }
}

/// Starts a stream.
#[track_caller]
pub fn source<I: IntoSource>(input: I) -> (node!([] => [I::Record]), Stream<I::Record, I::Time>) {
    let (source, timing) = input.into_parts();
    let declaration = Declaration::new("source")
        .role(Role::Source(source.properties()))
        .state(StateSpec::of_subtask("split positions"))
        .require(timing.policy().map_or(Ok(()), WatermarkPolicy::check));
    let stream = Stream::of(&declaration);
    (Node::new(declaration, SourceStage { source: Arc::new(source), timing }), stream)
}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Ends the stream in a sink.
    #[track_caller]
    pub fn sink<S: Sink<T>>(self, sink: S) -> (node!([T] => []), ())
    where
        P: Partitioning<T>,
    {
        let properties = sink.properties();
        let declaration = match properties.guarantee {
            Guarantee::ExactlyOnce => Declaration::new("sink").state(StateSpec::of_subtask("uncommitted output")),
            Guarantee::AtLeastOnce => Declaration::new("sink"),
        };
        let sink = Arc::new(sink);
        self.then(declaration.role(Role::Sink(properties)), move |context| {
            SinkOperator::new(Arc::clone(&sink), context.clone())
        })
    }
}
