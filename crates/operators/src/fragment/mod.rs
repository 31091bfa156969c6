//! Fragments: parts of a pipeline as ordinary values.
//!
//! `stream!(|edits: Stream<Edit>| ..)` makes one, and `.apply(..)` declares its stages on a stream. Its type says what
//! goes in and what comes out, each as a shape:
//!
//! | Shape | Streams |
//! |---|---|
//! | a record type `T` | one |
//! | [`KeyedStream<T, K>`] | one, after `key_by` |
//! | [`WithTime<T, Fixed>`] | an output or a further input, whose time is not the fragment's |
//! | [`Two<A, B>`], [`Three`], [`Four`] | several of the above |
//! | [`NoStream`] | none: it ends in sinks |

pub(crate) mod define;
mod selector;
pub(crate) mod shape;

use selector::AnySelector;
use shape::{Fits, OneStream, Shape, Shaped};
pub use shape::{Four, KeyedStream, NoStream, Three, Two, WithTime};

use crate::Stream;
use millstream_core::plan::Planner;
use millstream_core::time::{TimeKind, Untimed};
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Chains, Ports};
use std::marker::PhantomData;

/// Stages that take the streams `In` and give the streams `Out`.
///
/// With `Time` = [`EventTime`](millstream_core::time::EventTime), the inputs must have watermarks. Otherwise they
/// need not, and the outputs have event time if the inputs do.
///
/// Only `stream!` implements this trait. Its hidden items are no public API.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a fragment from `{In}` to `{Out}`",
    note = "a fragment is made with `stream!(|records: Stream<YourRecord>| ..)`, and takes streams of just that \
            record type; one whose input is a `KeyedStream` needs `.key_by(..)` directly before `.apply(..)`"
)]
pub trait Fragment<In: Shape + ?Sized, Out: Shape + ?Sized, Time: TimeKind = Untimed> {
    /// Its stages.
    #[doc(hidden)]
    type Graph: Stage<In::Ports, Out::Ports>;

    /// Declares the stages on `inputs`.
    #[doc(hidden)]
    fn declare(self, inputs: In::Handles<Time>) -> (Node<In::Ports, Out::Ports, Self::Graph>, Out::Handles<Time>);
}

/// The stages of a fragment that has been applied. `Times` is the time that it needs and the time that it got.
#[doc(hidden)]
pub struct Applied<G, Times>(G, PhantomData<fn() -> Times>);

impl<G: Clone, Times> Clone for Applied<G, Times> {
    fn clone(&self) -> Self {
        Applied(self.0.clone(), PhantomData)
    }
}

impl<I: Ports, O: Ports, G: Stage<I, O>, Times: 'static> Stage<I, O> for Applied<G, Times> {
    const LOOP_DEPTH: usize = G::LOOP_DEPTH;

    fn describe(&self, planner: &mut Planner) {
        self.0.describe(planner);
    }

    fn attach<N: Chains<O>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<I> + use<I, O, G, Times, N> {
        self.0.attach(next, assembly)
    }
}

/// The node of a fragment that has been applied.
#[doc(hidden)]
pub type AppliedNode<In, Out, G, Times> = Node<
    <In as Shape>::Ports,
    <Out as Shape>::Ports,
    Applied<Node<<In as Shape>::Ports, <Out as Shape>::Ports, G>, Times>,
>;

fn apply<
    In: Shape + ?Sized,
    Out: Shape + ?Sized,
    Needed: TimeKind,
    H: Fits<In, Needed>,
    F: Fragment<In, Out, Needed>,
>(
    inputs: H,
    fragment: F,
) -> (AppliedNode<In, Out, F::Graph, (Needed, H::Time)>, Out::Handles<H::Time>) {
    let (node, outputs) = fragment.declare(inputs.fit());
    (Node::group(Applied(node, PhantomData)), Out::retime(outputs))
}

impl<T, Time, P> Stream<T, Time, P> {
    /// Passes the stream through a fragment. For one with several inputs, write `(first, second).apply(..)`.
    ///
    /// A `uid` or `name` after this goes in front of those inside, so that one fragment can be applied twice.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// fn times(factor: u32) -> impl Fragment<u32, u32> {
    ///     stream!(|numbers: Stream<u32>| numbers.map(|n| n * factor))
    /// }
    ///
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1, 2])).apply(times(10)).apply(times(3)).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [30, 60]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn apply<In: Shape + ?Sized, Out: Shape + ?Sized, Needed: TimeKind, Given: TimeKind, F>(
        self,
        fragment: F,
    ) -> (AppliedNode<In, Out, F::Graph, (Needed, Given)>, Out::Handles<Given>)
    where
        Self: Shaped<Shape = In> + Fits<In, Needed, Time = Given>,
        F: Fragment<In, Out, Needed>,
    {
        apply(self, fragment)
    }
}
