//! What a stage says about itself when it is declared.

use super::{LoopRole, Role, Route, StateSpec, StateType, UpgradeRule};
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};

/// Tells declared stages apart before they have a place in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StageKey(u64);

/// An output of a declared stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub(super) stage: StageKey,
    pub(super) port: usize,
}

/// An input of a declared stage.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub(super) origin: Origin,
    pub(super) route: Route,
    pub(super) is_read_first: bool,
}

impl Input {
    /// The records of `origin`, spread by `route`.
    pub fn new(origin: Origin, route: Route) -> Input {
        Input { origin, route, is_read_first: false }
    }

    /// Says whether the stage's other inputs wait for this one.
    pub fn read_first(self, is_read_first: bool) -> Input {
        Input { is_read_first, ..self }
    }
}

/// The description of one stage.
#[derive(Clone, Debug)]
pub struct Declaration {
    #[doc(hidden)]
    pub key: StageKey,
    pub(super) kind: &'static str,
    pub(super) location: &'static Location<'static>,
    pub(super) inputs: Vec<Input>,
    pub(super) state: Option<StateSpec>,
    pub(super) upgrade_rule: Option<UpgradeRule>,
    pub(super) state_type: Option<StateType>,
    pub(super) role: Role,
    pub(super) is_single: bool,
    pub(super) loop_role: LoopRole,
    pub(super) needs_bounded_input: bool,
    pub(super) notes: Vec<String>,
    pub(super) problem: Option<String>,
}

impl Declaration {
    /// A stage of the given kind, declared where the caller is.
    #[track_caller]
    pub fn new(kind: &'static str) -> Declaration {
        static DECLARED: AtomicU64 = AtomicU64::new(0);
        Declaration {
            key: StageKey(DECLARED.fetch_add(1, Ordering::Relaxed)),
            kind,
            location: Location::caller(),
            inputs: Vec::new(),
            state: None,
            upgrade_rule: None,
            state_type: None,
            role: Role::Transform,
            is_single: false,
            loop_role: LoopRole::Plain,
            needs_bounded_input: false,
            notes: Vec::new(),
            problem: None,
        }
    }

    /// The stage's output number `port`.
    #[doc(hidden)]
    pub fn output(&self, port: usize) -> Origin {
        Origin { stage: self.key, port }
    }

    /// Adds an input.
    #[doc(hidden)]
    pub fn input(mut self, input: Input) -> Declaration {
        self.inputs.push(input);
        self
    }

    /// Says what the stage keeps in checkpoints. A stage that saves anything must say so.
    pub fn state(self, state: StateSpec) -> Declaration {
        Declaration { state: Some(state), ..self }
    }

    /// Says which other layouts the stage restores.
    #[doc(hidden)]
    pub fn upgrades(self, rule: UpgradeRule) -> Declaration {
        Declaration { upgrade_rule: Some(rule), ..self }
    }

    /// Says that the stage answers queries, and with what.
    #[doc(hidden)]
    pub fn queryable(self, state_type: StateType) -> Declaration {
        Declaration { state_type: Some(state_type), ..self }
    }

    /// Says that the stage is a source or a sink.
    #[doc(hidden)]
    pub fn role(self, role: Role) -> Declaration {
        Declaration { role, ..self }
    }

    /// Says whether only the first worker runs the stage.
    #[doc(hidden)]
    pub fn single(self, is_single: bool) -> Declaration {
        Declaration { is_single, ..self }
    }

    /// Says what the stage is to a loop.
    #[doc(hidden)]
    pub fn loop_role(self, loop_role: LoopRole) -> Declaration {
        Declaration { loop_role, ..self }
    }

    /// Says that the stage waits for the end of its input, so that a source which may never end refuses the job.
    pub fn needs_bounded_input(self) -> Declaration {
        Declaration { needs_bounded_input: true, ..self }
    }

    /// Adds a fact for `--explain`.
    pub fn note(mut self, note: impl Into<String>) -> Declaration {
        self.notes.push(note.into());
        self
    }

    /// Refuses the job before it starts if `check` failed.
    pub fn require(self, check: Result<(), String>) -> Declaration {
        Declaration { problem: self.problem.or(check.err()), ..self }
    }
}
