//! A stage together with what the plan needs to know about it.

use super::{Assembly, Stage};
use crate::chain::{Chains, Ports};
use millstream_core::plan::Naming;
use millstream_core::plan::{Declaration, Planner};
use std::marker::PhantomData;
use std::sync::Arc;

/// A stage of the plan whose operator is built by the group around it, because it shares memory with another.
#[derive(Clone)]
pub struct Part(pub Declaration);

impl Part {
    /// Adds the stage to the plan.
    pub fn describe(&self, planner: &mut Planner) {
        planner.add(&self.0, &Naming::default());
    }

    /// Makes it the stage that `assembly` gives contexts and tasks for.
    pub fn enter(&self, assembly: &mut Assembly) {
        assembly.enter(self.0.key);
    }
}

/// A declared stage, as the methods of a stream return it to `stream!`.
pub struct Node<I, O, S> {
    about: Arc<(Option<Declaration>, Naming)>,
    stage: S,
    ports: PhantomData<fn() -> (I, O)>,
}

impl<I: Ports, O: Ports, S: Stage<I, O>> Node<I, O, S> {
    /// A stage of the plan.
    #[doc(hidden)]
    pub fn new(declaration: Declaration, stage: S) -> Self {
        Node { about: Arc::new((Some(declaration), Naming::default())), stage, ports: PhantomData }
    }

    /// The same declared stage, with `extend` putting more operators around what it builds.
    #[doc(hidden)]
    pub fn extended<O2: Ports, S2: Stage<I, O2>>(self, extend: impl FnOnce(S) -> S2) -> Node<I, O2, S2> {
        Node { about: self.about, stage: extend(self.stage), ports: PhantomData }
    }

    /// Wiring that is no stage itself, but may hold some. Its uid and name go in front of theirs.
    #[doc(hidden)]
    pub fn group(stage: S) -> Self {
        Node { about: Arc::new((None, Naming::default())), stage, ports: PhantomData }
    }
}

impl<I, O, S> Node<I, O, S> {
    /// Names the stage's state in checkpoints, so that it is found again whatever else changes.
    pub fn uid(mut self, uid: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.about).1.uid = Some(uid.into());
        self
    }

    /// Names the stage in errors, `--explain` and metrics.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.about).1.name = Some(name.into());
        self
    }

    /// Gives the source text from which a uid is derived if the stage has none.
    #[doc(hidden)]
    pub fn code(mut self, code: &'static str) -> Self {
        Arc::make_mut(&mut self.about).1.code = code;
        self
    }
}

impl<I, O, S: Clone> Clone for Node<I, O, S> {
    fn clone(&self) -> Self {
        Node { about: Arc::clone(&self.about), stage: self.stage.clone(), ports: PhantomData }
    }
}

impl<I: Ports, O: Ports, S: Stage<I, O>> Stage<I, O> for Node<I, O, S> {
    const LOOP_DEPTH: usize = S::LOOP_DEPTH;

    fn describe(&self, planner: &mut Planner) {
        match &*self.about {
            (Some(declaration), naming) => planner.add(declaration, naming),
            (None, naming) => planner.scoped(naming, |planner| self.stage.describe(planner)),
        }
    }

    fn attach<N: Chains<O>>(&self, next: N, assembly: &mut Assembly) -> impl Chains<I> + use<I, O, S, N> {
        if let Some(declaration) = &self.about.0 {
            assembly.enter(declaration.key);
        }
        self.stage.attach(next, assembly)
    }
}
