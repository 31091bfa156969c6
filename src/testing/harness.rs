//! Makes a job of a fragment, with an inlet before each input and a probe after each output.

use super::input::Inlet;
use super::output::{Log, Probe};
use millstream_core::Data;
use millstream_core::plan::{Declaration, Origin, Planner};
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Both, Chains, Link, Port, Ports, Void};

/// A list of input ports.
pub trait Inlets: Ports + Sized {
    /// An inlet for each.
    type List: Clone + Send + 'static;

    /// Inputs beyond the end of `channels` get `usual` channels.
    fn declare(channels: &[usize], usual: usize) -> Self::List;
    /// See [`Stage::describe`].
    fn describe(list: &Self::List, planner: &mut Planner);
    /// See [`Stage::attach`].
    fn attach(list: &Self::List, chains: impl Chains<Self>, assembly: &mut Assembly);
}

/// An inlet as a stage of the plan.
pub struct Declared<T> {
    pub(super) inlet: Inlet<T>,
    pub(super) origin: Origin,
    node: Node<(), Port<T>, Inlet<T>>,
}

impl<T> Clone for Declared<T> {
    fn clone(&self) -> Self {
        Declared { inlet: self.inlet.clone(), origin: self.origin, node: self.node.clone() }
    }
}

impl Inlets for () {
    type List = ();

    fn declare(_: &[usize], _: usize) {}

    fn describe((): &(), _: &mut Planner) {}

    fn attach((): &(), _: impl Chains<()>, _: &mut Assembly) {}
}

impl<T: Data, Rest: Inlets> Inlets for Port<T, Rest> {
    type List = (Declared<T>, Rest::List);

    fn declare(channels: &[usize], usual: usize) -> Self::List {
        let (&own, others) = channels.split_first().unwrap_or((&usual, &[]));
        let (inlet, declaration) = (Inlet::new(own), Declaration::new("test input"));
        let origin = declaration.output(0);
        (Declared { node: Node::new(declaration, inlet.clone()), inlet, origin }, Rest::declare(others, usual))
    }

    fn describe((first, rest): &Self::List, planner: &mut Planner) {
        first.node.describe(planner);
        Rest::describe(rest, planner);
    }

    fn attach((first, rest): &Self::List, chains: impl Chains<Self>, assembly: &mut Assembly) {
        let (chain, others) = chains.split();
        first.node.attach(Both(chain, Void), assembly);
        Rest::attach(rest, others, assembly);
    }
}

/// A list of output ports.
pub trait Probes: Ports + Sized {
    /// A log for each.
    type Logs: Default + Clone + Send + 'static;

    /// The chains that write the logs.
    fn chains(logs: &Self::Logs, assembly: &Assembly) -> impl Chains<Self> + use<Self>;
}

impl Probes for () {
    type Logs = ();

    fn chains((): &(), _: &Assembly) -> impl Chains<()> + use<> {
        Void
    }
}

impl<T: Send + 'static, Rest: Probes> Probes for Port<T, Rest> {
    type Logs = (Log<T>, Rest::Logs);

    fn chains((log, rest): &Self::Logs, assembly: &Assembly) -> impl Chains<Self> + use<T, Rest> {
        let context = assembly.sender_context();
        let probe = Probe { log: log.clone(), logs_signals: context.subtask().index == 0 };
        Both(Link::<T, (), _, _>::new(context, probe, Void), Rest::chains(rest, assembly))
    }
}

pub(super) struct Harness<I: Inlets, O: Probes, S> {
    inlets: I::List,
    stages: S,
    logs: O::Logs,
}

impl<I: Inlets, O: Probes, S> Harness<I, O, S> {
    pub fn new(inlets: &I::List, stages: S, logs: &O::Logs) -> Self {
        Harness { inlets: inlets.clone(), stages, logs: logs.clone() }
    }
}

impl<I: Inlets, O: Probes, S: Clone> Clone for Harness<I, O, S> {
    fn clone(&self) -> Self {
        Harness::new(&self.inlets, self.stages.clone(), &self.logs)
    }
}

impl<I: Inlets, O: Probes, S: Stage<I, O>> Stage<(), ()> for Harness<I, O, S> {
    fn describe(&self, planner: &mut Planner) {
        I::describe(&self.inlets, planner);
        self.stages.describe(planner);
    }

    fn attach<N: Chains<()>>(&self, _: N, assembly: &mut Assembly) -> impl Chains<()> + use<I, O, S, N> {
        let chains = self.stages.attach(O::chains(&self.logs, assembly), assembly);
        I::attach(&self.inlets, chains, assembly);
        Void
    }
}
