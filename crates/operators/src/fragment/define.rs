//! What the code of `stream!` makes and applies a fragment with. It is no public API.

use super::{Applied, AppliedNode, Fits, Fragment, KeyedStream, OneStream, Shape, Shaped, WithTime};
use crate::Stream;
use millstream_core::time::{EventTime, TimeKind, Untimed};
use millstream_runtime::assembly::{Node, Stage};
use std::marker::PhantomData;
use std::ops::Deref;

/// A type that the closure of a fragment can give to an input or an output.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a stream",
    note = "write `Stream<{Self}>`, or `KeyedStream<{Self}, YourKey>` for a stream after `key_by`"
)]
pub trait Parameter {
    /// What stands for it in the fragment's type.
    type Shape: OneStream + ?Sized;
    /// The time that it asks of the fragment.
    type Needs;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, Time> Parameter for Stream<T, Time> {
    type Shape = T;
    type Needs = Time;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, K: 'static> Parameter for KeyedStream<T, K> {
    type Shape = Self;
    type Needs = Untimed;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, Fixed: TimeKind> Parameter for WithTime<T, Fixed> {
    type Shape = Self;
    type Needs = Untimed;
}

/// An input that asks for this time suits a fragment of `Time`. Asking for event time lets rustc infer it.
#[diagnostic::on_unimplemented(
    message = "this input has event time, but the fragment's type does not say so",
    note = "write `impl Fragment<In, Out, EventTime>`"
)]
pub trait Demands<Time> {}

impl<Time> Demands<Time> for Untimed {}

impl Demands<EventTime> for EventTime {}

/// The inputs, outputs and time of a fragment.
pub struct Ends<In: ?Sized, Out: ?Sized, Time>(PhantomData<fn(&In, &Out, Time)>);

impl<In: Shape + ?Sized, Out: Shape + ?Sized, Time: TimeKind> Ends<In, Out, Time> {
    /// The fragment whose stages `declare` declares.
    pub fn define<G, F>(declare: F) -> Defined<In, Out, Time, F>
    where
        F: FnOnce(In::Handles<Time>, Self) -> (G, Out::Handles<Time>),
    {
        Defined(declare, Ends(PhantomData))
    }

    /// Checks that the fragment has the time that an input asks for.
    pub fn accept<P: Parameter + ?Sized>(&self)
    where
        P::Needs: Demands<Time>,
    {
    }

    /// Takes an integer literal. If nothing else decides the time, as under the test driver, the literal falls back to
    /// `i32` and so picks [`EventTime`].
    pub fn default_to_event_time(&self, _: impl Picks<Time>) {}

    /// Checks and converts the outputs.
    pub fn give(&self, outputs: impl Fits<Out, Time>) -> Out::Handles<Time> {
        outputs.fit()
    }

    /// The same, for a closure that does not name its outputs.
    pub fn give_as_they_are(&self, outputs: impl Shaped<Shape = Out> + Fits<Out, Time>) -> Out::Handles<Time> {
        outputs.fit()
    }
}

/// See [`Ends::default_to_event_time`].
pub trait Picks<Time> {}

impl Picks<EventTime> for i32 {}
impl<Time> Picks<Time> for u8 {}

/// A fragment made by `stream!`.
#[must_use = "a fragment does nothing until it is applied"]
pub struct Defined<In: ?Sized, Out: ?Sized, Time, F>(F, Ends<In, Out, Time>);

impl<In: ?Sized, Out: ?Sized, Time, F: Clone> Clone for Defined<In, Out, Time, F> {
    fn clone(&self) -> Self {
        Defined(self.0.clone(), Ends(PhantomData))
    }
}

#[diagnostic::do_not_recommend]
impl<In: Shape + ?Sized, Out: Shape + ?Sized, Time: TimeKind, G, F> Fragment<In, Out, Time>
    for Defined<In, Out, Time, F>
where
    G: Stage<In::Ports, Out::Ports>,
    F: FnOnce(In::Handles<Time>, Ends<In, Out, Time>) -> (G, Out::Handles<Time>),
{
    type Graph = G;

    fn declare(self, inputs: In::Handles<Time>) -> (Node<In::Ports, Out::Ports, G>, Out::Handles<Time>) {
        let (graph, outputs) = (self.0)(inputs, self.1);
        (Node::group(graph), outputs)
    }
}

/// A tuple of streams before `apply`.
pub struct Several<H>(pub H);

impl<H> Several<H> {
    /// See [`Stream::apply`].
    pub fn apply<In: Shape + ?Sized, Out: Shape + ?Sized, Needed: TimeKind, F: Fragment<In, Out, Needed>>(
        self,
        fragment: F,
    ) -> (AppliedNode<In, Out, F::Graph, (Needed, H::Time)>, Out::Handles<H::Time>)
    where
        H: Fits<In, Needed>,
    {
        super::apply(self.0, fragment)
    }
}

/// The time that an applied fragment needs, and the time that it got.
///
/// A fragment that is applied in the function that makes it may leave its time open. Looking up `settle` then infers
/// the time that it got, since that impl is tried first; times that differ find the method behind `Deref`.
pub struct Needs<Time>(PhantomData<Time>);

/// See [`Needs`].
pub struct Settled;

/// See `Needs`.
pub fn needs<I, O, G, Time>(_: &Node<I, O, Applied<G, Time>>) -> Needs<Time> {
    Needs(PhantomData)
}

impl<Time> Needs<(Time, Time)> {
    /// See [`Needs`].
    pub fn settle(&self) {}
}

impl<Given> Needs<(Untimed, Given)> {
    /// Takes the place of `settle` inside another fragment, whose own time is still open and must stay so.
    pub fn settle_inside(&self) {}
}

impl Settled {
    /// See [`Needs`].
    pub fn settle_inside(&self) {}

    /// See [`Needs`].
    pub fn settle(&self) {}
}

impl<Time> Deref for Needs<Time> {
    type Target = Settled;

    fn deref(&self) -> &Settled {
        &Settled
    }
}
