//! What the code of `stream!` joins stages with: fan-out, branches and the checks between them. It is no public API.

pub use crate::fragment::define::{Ends, Parameter, Several, needs};
pub use crate::fragment::shape::{OneStream, Shape};

use crate::Stream;
use millstream_core::plan::Planner;
use millstream_runtime::assembly::{Assembly, Node, Stage, deepest};
use millstream_runtime::chain::{Both, Chains, Choice, Port, Ports, Push, Tee, Void};
use std::marker::PhantomData;

/// Tells a graph the record type of one of its inputs.
pub type RecordType<T> = PhantomData<fn() -> T>;

/// A stream, or another handle of records that flow between two stages.
pub trait Handle {
    /// The type of those records.
    type Record;
}

impl<T, Time, P> Handle for Stream<T, Time, P> {
    type Record = T;
}

/// The record type of a stream.
pub fn record_type<T>(_: &impl Handle<Record = T>) -> RecordType<T> {
    PhantomData
}

/// Another handle of a named stream.
pub fn reuse<S: Clone>(stream: &S) -> S {
    stream.clone()
}

/// The handles of `COUNT` streams, whose stage is a `Declared`.
#[diagnostic::on_unimplemented(
    message = "the outputs of this stage are not all consumed: the code around it takes {COUNT}",
    label = "this gives `{Self}`",
    note = "end each stream with `.sink(..)`; bind several with `let (first, second) = ..`, and one with `let name = ..`"
)]
pub trait Counted<const COUNT: usize, Declared> {
    /// `Declared` itself. If the count is wrong, the type is unknown and causes no further errors.
    type Node;

    /// Gives the node its code.
    fn node(node: Declared, code: &'static str) -> Self::Node;
}

macro_rules! counted {
    ($count:literal, [$($generics:ident),*], $handles:ty) => {
        #[diagnostic::do_not_recommend]
        impl<I, O, S, $($generics),*> Counted<$count, Node<I, O, S>> for $handles {
            type Node = Node<I, O, S>;

            fn node(node: Self::Node, code: &'static str) -> Self::Node {
                node.code(code)
            }
        }
    };
}

counted!(0, [], ());
counted!(1, [T, Time, P], Stream<T, Time, P>);
counted!(2, [A, B], (A, B));
counted!(3, [A, B, C], (A, B, C));
counted!(4, [A, B, C, D], (A, B, C, D));

/// Checks that a stage has as many outputs as the macro has wired.
pub fn with_outputs<const COUNT: usize, N, H: Counted<COUNT, N>>(node: N, _: &H, code: &'static str) -> H::Node {
    H::node(node, code)
}

/// A stream whose records can go to several stages.
#[diagnostic::on_unimplemented(
    message = "this stream is used more than once, but its records of type `{T}` cannot be cloned",
    label = "this is its second use",
    note = "add `#[derive(Clone)]` to `{T}`, or give each record to one of two streams with `.split(..)`"
)]
pub trait Shared<T> {
    /// The node that clones them.
    type Node;

    /// Makes it.
    fn node() -> Self::Node;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + 'static> Shared<T> for FanOut {
    type Node = Node<Port<T>, ports!(T, T), FanOut>;

    fn node() -> Self::Node {
        Node::group(FanOut)
    }
}

/// The node that lets `stream` have several readers.
pub fn fan_out<T>(_: &impl Handle<Record = T>) -> <FanOut as Shared<T>>::Node
where
    FanOut: Shared<T>,
{
    FanOut::node()
}

/// Gives every record to both outputs.
#[derive(Clone)]
pub struct FanOut;

impl<T: Clone + 'static> Stage<Port<T>, ports!(T, T)> for FanOut {
    fn attach<N: Chains<ports!(T, T)>>(&self, next: N, _: &mut Assembly) -> impl Chains<Port<T>> + use<T, N> {
        let (first, rest) = next.split();
        Both(Tee::new(first, rest.split().0), Void)
    }
}

/// Puts a fan-out in front of two chains.
pub fn tee<T: 'static, S: Stage<Port<T>, ports!(T, T)>, A: Push<T>, B: Push<T>>(
    fan_out: &Node<Port<T>, ports!(T, T), S>,
    first: A,
    second: B,
    assembly: &mut Assembly,
) -> impl Push<T> + use<T, S, A, B> {
    fan_out.attach(Both(first, Both(second, Void)), assembly).split().0
}

/// The arm of an `if` that was taken when the job was built.
#[derive(Clone)]
pub enum Branch<A, B> {
    /// The condition held.
    Then(A),
    /// It did not.
    Else(B),
}

impl<I: Choosable, O: Ports, A: Stage<I, O>, B: Stage<I, O>> Stage<I, O> for Branch<A, B> {
    const LOOP_DEPTH: usize = deepest(&[A::LOOP_DEPTH, B::LOOP_DEPTH]);

    fn describe(&self, planner: &mut Planner) {
        match self {
            Branch::Then(arm) => arm.describe(planner),
            Branch::Else(arm) => arm.describe(planner),
        }
    }

    fn attach<N: Chains<O>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<I> + use<I, O, A, B, N> {
        I::port_by_port(match self {
            Branch::Then(arm) => Choice::First(arm.attach(next, assembly)),
            Branch::Else(arm) => Choice::Second(arm.attach(next, assembly)),
        })
    }
}

/// Any list of ports.
pub trait Choosable: Ports + Sized {
    /// Turns a choice between lists of chains into a list of choices.
    fn port_by_port<A: Chains<Self>, B: Chains<Self>>(chosen: Choice<A, B>) -> impl Chains<Self> + use<Self, A, B>;
}

impl Choosable for () {
    fn port_by_port<A: Chains<()>, B: Chains<()>>(_: Choice<A, B>) -> impl Chains<()> + use<A, B> {
        Void
    }
}

impl<T: 'static, Rest: Choosable> Choosable for Port<T, Rest> {
    fn port_by_port<A: Chains<Self>, B: Chains<Self>>(chosen: Choice<A, B>) -> impl Chains<Self> + use<T, Rest, A, B> {
        let (first, rest) = match chosen {
            Choice::First(chains) => {
                let (first, rest) = chains.split();
                (Choice::First(first), Choice::First(rest))
            }
            Choice::Second(chains) => {
                let (first, rest) = chains.split();
                (Choice::Second(first), Choice::Second(rest))
            }
        };
        Both(first, Rest::port_by_port(rest))
    }
}
