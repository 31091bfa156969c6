//! Decides, stage by stage, whether a checkpoint's state still fits the job.

use super::Stored;
use super::manifest::StageState;
use millstream_core::plan::{Plan, StageId, StagePlan, Upgrade};
use millstream_core::{ErrorKind, JobError};
use millstream_runtime::restored::{Restored, SavedStage};
use std::fmt;
use std::sync::Arc;

/// What a restore does with the state under one uid.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "restore outcome")]
pub enum Fate {
    /// The stage gets its state back.
    Kept,
    /// The stage has none in the checkpoint, and starts empty.
    New,
    /// The state is left behind on purpose.
    Dropped,
    /// No stage has the uid. The restore is refused.
    Orphaned,
    /// The stage would lose or misread the state, for this reason. The restore is refused.
    Incompatible(String),
    /// The stage has changed, and converts its state as the text says.
    Upgraded(String),
}

/// The fate of the state under one uid.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateFate {
    /// The uid.
    pub uid: String,
    /// The stage's name, file and line: in this job, or else in the one that saved the state.
    pub stage: String,
    /// What becomes of it.
    pub fate: Fate,
}

impl fmt::Display for StateFate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, reason) = match &self.fate {
            Fate::Kept => ("kept", None),
            Fate::New => ("new", None),
            Fate::Dropped => ("dropped", None),
            Fate::Orphaned => ("orphaned", Some("no stage has this uid")),
            Fate::Incompatible(reason) => ("incompatible", Some(reason.as_str())),
            Fate::Upgraded(change) => ("upgraded", Some(change.as_str())),
        };
        write!(f, "{word:<12} `{}`, {}", self.uid, self.stage)?;
        reason.map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}

/// How a checkpoint fits a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestoreReport {
    /// Where the checkpoint is.
    pub location: String,
    /// Each stateful stage of the job, and then each saved state that has no stage.
    pub states: Vec<StateFate>,
}

impl RestoreReport {
    /// Refuses a restore that would lose or misread state.
    pub fn verdict(&self) -> Result<(), JobError> {
        self.verdict_with(&String::from_iter(self.refused().map(|state| format!("\n  {state}"))))
    }

    /// The verdict for a reader who has the report, and so the reasons.
    #[doc(hidden)]
    pub fn short_verdict(&self) -> Result<(), JobError> {
        self.verdict_with(" see above")
    }

    fn refused(&self) -> impl Iterator<Item = &StateFate> {
        self.states.iter().filter(|state| matches!(state.fate, Fate::Orphaned | Fate::Incompatible(_)))
    }

    fn verdict_with(&self, lines: &str) -> Result<(), JobError> {
        if self.refused().next().is_none() {
            return Ok(());
        }
        let help = "help: where the reason names no remedy, give a stage its old uid with `.uid(..)`, convert a type with \
                    `Migrated`, or give the state up with `--drop-state UID`";
        Err(JobError::new(ErrorKind::Refused, format!("{} does not fit this job:{lines}\n{help}", self.location)))
    }
}

impl fmt::Display for RestoreReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "restoring {}", self.location)?;
        self.states.iter().try_for_each(|state| writeln!(f, "  {state}"))
    }
}

/// Matches by uid and declared state. Whether the values still decode shows only when they are restored.
pub(crate) fn match_to_plan(
    stored: &Stored,
    plan: &Plan,
    drops: &[String],
) -> Result<(RestoreReport, Restored), JobError> {
    let (checkpoint, mut restored, mut states) = (&stored.checkpoint, Restored::default(), Vec::new());
    let was_dropped = |uid: &String| checkpoint.ancestry.dropped.contains(uid);
    let saved_under = |uid: &String| checkpoint.stages.iter().find(|saved| saved.uid == *uid);
    if let Some(unknown) = drops.iter().find(|uid| !was_dropped(uid) && saved_under(uid).is_none()) {
        let cause = format!("--drop-state names `{unknown}`, but {} has no state with that uid", stored.location);
        return Err(JobError::new(ErrorKind::Refused, cause));
    }
    for (index, stage) in plan.stages().iter().enumerate() {
        let saved = saved_under(&stage.uid);
        let fate = match saved.map(|saved| (saved, fit(saved, stage))) {
            None if stage.state.is_none() => continue,
            None => Fate::New,
            Some((_, fit)) if drops.contains(&stage.uid) && (fit != Fate::Kept || !was_dropped(&stage.uid)) => {
                Fate::Dropped
            }
            Some((saved, fit)) if saved.is_empty() && fit != Fate::Kept => Fate::New,
            Some((_, fit)) => fit,
        };
        if let Some(saved) = saved.filter(|saved| matches!(fate, Fate::Kept | Fate::Upgraded(_)) && !saved.is_empty()) {
            let former_layout = saved.spec.as_ref().filter(|_| fate != Fate::Kept).map(|spec| spec.layout.clone());
            restored.0.insert(StageId(index), Arc::new(SavedStage { former_layout, ..stored.saved(saved) }));
        }
        states.push(StateFate { uid: stage.uid.clone(), stage: stage.label.to_string(), fate });
    }
    let is_orphan = |saved: &&StageState| !saved.is_empty() && plan.stages().iter().all(|stage| stage.uid != saved.uid);
    states.extend(checkpoint.stages.iter().filter(is_orphan).map(|saved| StateFate {
        uid: saved.uid.clone(),
        stage: saved.name.clone(),
        fate: if drops.contains(&saved.uid) { Fate::Dropped } else { Fate::Orphaned },
    }));
    Ok((RestoreReport { location: stored.location.clone(), states }, restored))
}

fn fit(saved: &StageState, stage: &StagePlan) -> Fate {
    if let Some(old) = saved.spec.as_ref().filter(|&old| Some(old) != stage.state.as_ref()) {
        let new = stage.state.as_ref().map_or("no state".into(), |new| format!("`{new}`"));
        let change = format!("it was saved as `{old}`, and the stage now keeps {new}");
        let same_key = stage.state.as_ref().filter(|new| new.key == old.key);
        return match same_key.zip(stage.upgrade_rule).and_then(|(new, rule)| rule(&old.layout, &new.layout)) {
            Some(Upgrade::Possible(change)) if saved.in_flight.is_empty() => Fate::Upgraded(change),
            Some(Upgrade::Possible(_)) => {
                Fate::Incompatible(format!("{change}, but records were in flight to it; upgrade from a savepoint"))
            }
            Some(Upgrade::Refused(way_out)) => Fate::Incompatible(format!("{change}; {way_out}")),
            None => Fate::Incompatible(change),
        };
    }
    let has_gate = |input: usize| stage.inputs.get(input).is_some_and(|edge| edge.route.can_be_overtaken());
    saved.in_flight.iter().find(|(input, _)| !has_gate(*input)).map_or(Fate::Kept, |(input, _)| {
        let cause = format!("records were in flight to its input {input}, which is no shuffle now");
        Fate::Incompatible(format!("{cause}; upgrade from a savepoint"))
    })
}
