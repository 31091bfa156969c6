//! The job as data: its stages, their inputs and their state. It is fixed before anything runs.

mod declaration;
mod explain;
mod loops;
mod planner;
mod run_end;
mod sink;
mod source;
mod state;

pub use crate::stage::{StageId, StageLabel};
pub use declaration::{Declaration, Input, Origin, StageKey};
pub use loops::{LoopRole, LoopScope};
pub use planner::{Naming, Planner};
pub use sink::{Guarantee, SinkProperties};
pub use source::{Placement, SourceProperties};
pub use state::{StateForm, StateType, Upgrade, UpgradeRule};

use std::collections::HashMap;
use std::fmt;

/// Which subtask of a stage gets a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Route {
    /// The one on the same worker.
    Forward,
    /// The owner of the record's key.
    Key,
    /// Each subtask in turn.
    Rebalance,
    /// All of them.
    Broadcast,
    /// The first subtask.
    Global,
}

impl Route {
    /// Whether queued records can be saved and routed afresh. Forwarded records would lose their order by key,
    /// and broadcast ones would leave the copies of broadcast state unequal.
    #[doc(hidden)]
    pub fn can_be_overtaken(self) -> bool {
        !matches!(self, Route::Forward | Route::Broadcast)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Route::Forward => "forward",
            Route::Key => "shuffle by key",
            Route::Rebalance => "rebalance",
            Route::Broadcast => "broadcast",
            Route::Global => "global",
        })
    }
}

/// What a stage keeps in checkpoints.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct StateSpec {
    /// What the state means, such as a window's kind and size. State saved under another layout is refused.
    pub layout: String,
    /// The serialized form of the key, if the state is keyed. State saved under another is refused.
    pub key: Option<String>,
}

impl StateSpec {
    /// State that belongs to a subtask.
    pub fn of_subtask(layout: impl Into<String>) -> StateSpec {
        StateSpec { layout: layout.into(), key: None }
    }

    /// State that belongs to keys of type `K`.
    #[doc(hidden)]
    pub fn keyed<K: crate::Key>(layout: impl Into<String>) -> StateSpec {
        StateSpec { layout: layout.into(), key: Some(crate::codec::shape_of::<K>()) }
    }
}

impl fmt::Display for StateSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.layout)?;
        self.key.iter().try_for_each(|key| write!(f, ", by key {key}"))
    }
}

/// What a stage has to do with the outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// It reads a source.
    Source(SourceProperties),
    /// Nothing.
    Transform,
    /// It writes to a sink.
    Sink(SinkProperties),
}

/// Where a stage's records come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The stage before it.
    pub from: StageId,
    /// Which output of that stage.
    pub port: usize,
    /// How the records are spread.
    pub route: Route,
    /// How often they come.
    pub loop_scope: LoopScope,
    /// The stage reads it before its other inputs.
    pub is_read_first: bool,
}

/// One stage of a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StagePlan {
    /// Its name, file and line.
    pub label: StageLabel,
    /// The method that declared it, such as `map`.
    pub kind: &'static str,
    /// The name of its state in checkpoints, given or derived.
    pub uid: String,
    /// Whether the user gave the uid.
    pub has_own_uid: bool,
    /// Its inputs, in order.
    pub inputs: Vec<Edge>,
    /// Its state, if it keeps any.
    pub state: Option<StateSpec>,
    /// How it restores state of another layout, if it can.
    pub upgrade_rule: Option<UpgradeRule>,
    /// Set if its state can be queried.
    pub state_type: Option<StateType>,
    /// It emits only once its input has ended.
    pub needs_bounded_input: bool,
    /// Its connector, if it has one.
    pub role: Role,
    /// Whether it runs at parallelism 1.
    pub is_single: bool,
    /// What it is to a loop.
    pub loop_role: LoopRole,
    /// Facts for `--explain`, such as the optimisations that apply.
    pub notes: Vec<String>,
    /// An earlier stateful stage from which this one's derived uid cannot tell it.
    pub(crate) twin: Option<StageId>,
}

/// The stages of a job, each after its inputs.
#[derive(Clone, Debug)]
pub struct Plan {
    stages: Vec<StagePlan>,
    ids: HashMap<StageKey, StageId>,
}

impl Plan {
    /// All stages.
    pub fn stages(&self) -> &[StagePlan] {
        &self.stages
    }

    /// One stage.
    pub fn stage(&self, id: StageId) -> &StagePlan {
        &self.stages[id.0]
    }

    /// Groups the stages into tasks: the stages of a task are fused into one chain.
    pub fn tasks(&self, parallelism: usize) -> Vec<Vec<StageId>> {
        let mut tasks: Vec<Vec<StageId>> = Vec::new();
        let mut task_of: Vec<usize> = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let can_fuse = !matches!(stage.loop_role, LoopRole::Head | LoopRole::Tail);
            let task = match stage.inputs[..] {
                [only] if can_fuse && (only.route == Route::Forward || parallelism == 1) => task_of[only.from.0],
                _ => {
                    tasks.push(Vec::new());
                    tasks.len() - 1
                }
            };
            tasks[task].push(StageId(index));
            task_of.push(task);
        }
        tasks
    }

    /// Refuses a job in which one stage could be handed another's state.
    pub fn require_distinct_state(&self) -> Result<(), crate::JobError> {
        let Some((stage, twin)) = self.stages.iter().find_map(|stage| Some((stage, stage.twin?))) else {
            return Ok(());
        };
        let cause = format!(
            "a checkpoint could not tell its state from that of {}; give each a `.uid(..)`, or give one to each \
             `apply` of their fragment",
            self.stage(twin).label
        );
        Err(crate::JobError::new(crate::ErrorKind::Refused, cause).in_stage(Some(stage.label.clone())))
    }

    /// Refuses batch mode for a job whose input may never end.
    pub fn require_bounded_sources(&self) -> Result<(), crate::JobError> {
        let is_endless = |stage: &&StagePlan| matches!(&stage.role, Role::Source(source) if !source.bounded);
        let Some(source) = self.stages.iter().find(is_endless) else { return Ok(()) };
        let cause = "it may never end, but batch mode sorts all input first";
        Err(crate::JobError::new(crate::ErrorKind::Refused, cause).in_stage(Some(source.label.clone())))
    }

    /// Refuses a job that is to stop with a savepoint at the end of its history, if it has no such end or needs more.
    pub fn require_end_of_history(&self) -> Result<(), crate::JobError> {
        for stage in &self.stages {
            let cause = match &stage.role {
                Role::Source(source) if !source.bounded && !source.has_history => {
                    "it may never end, but --end-with-savepoint waits for that; give it a history with `backfill`"
                }
                _ if stage.needs_bounded_input => {
                    "it waits for the end of its input, which --end-with-savepoint leaves open"
                }
                _ => continue,
            };
            return Err(crate::JobError::new(crate::ErrorKind::Refused, cause).in_stage(Some(stage.label.clone())));
        }
        Ok(())
    }

    /// The stage that has this uid. The error lists the uids of the stages that keep state.
    pub fn find(&self, uid: &str) -> Result<(StageId, &StagePlan), String> {
        let found = (0..).map(StageId).zip(&self.stages).find(|(_, stage)| stage.uid == uid);
        found.ok_or_else(|| {
            let stateful = self.stages.iter().filter(|stage| stage.state.is_some());
            let uids = Vec::from_iter(stateful.map(|stage| format!("`{}`", stage.uid)));
            format!("no stage of the job has the uid `{uid}`; those with state are {}", uids.join(", "))
        })
    }

    /// The stage that was declared with `key`.
    pub fn id_of(&self, key: StageKey) -> StageId {
        self.ids[&key]
    }
}
