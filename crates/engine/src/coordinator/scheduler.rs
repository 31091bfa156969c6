//! Takes the checkpoints of one attempt, one at a time.
//!
//! The outcome of each is posted to every task before the next starts, and none is published once the attempt has
//! failed. An error of the storage fails only the checkpoint under way.

use super::live_savepoints::{self, LiveSavepoints};
use super::pending::{Chains, Pending};
use crate::Event;
use crate::checkpoint::key_files::{KeyFileReport, KeysPart};
use crate::checkpoint::log::{Fenced, ManifestLog, final_if_fenced};
use crate::checkpoint::manifest::{Ancestry, Checkpoint, Identity, Manifest, StageState};
use crate::checkpoint::{Alignment, Checkpointing, savepoint};
use crate::execution::Execution;
use millstream_core::checkpoint::{Barrier, CheckpointId, Handling};
use millstream_core::key_files::TableId;
use millstream_core::plan::{Plan, Role};
use millstream_core::time::{back_off, earliest, millis, seconds};
use millstream_core::{BoxError, ErrorKind, JobError, Reply, Result, Span, Timestamp};
use millstream_runtime::context::JobServices;
use millstream_runtime::report::Report;
use millstream_runtime::task::{Mail, Priority};
use std::collections::HashSet;
use std::sync::Arc;

const FIRST_RETRY: Span = millis(100);
const LONGEST_RETRY: Span = seconds(5);

/// What a checkpoint is taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Routine,
    /// A savepoint after which the job goes on.
    LiveSavepoint,
    /// The savepoint with which the job stops.
    Savepoint,
    /// Every task has reached the end of its data.
    Final,
}

/// Whether an attempt holds the checkpoint folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Pending,
    Won,
    /// Another run has added a checkpoint or a claim since the attempt chose what to restore.
    Lost,
}

pub(crate) struct CheckpointScheduler {
    pub claim: Claim,
    config: Checkpointing,
    manifests: ManifestLog,
    ancestry: Ancestry,
    next_id: CheckpointId,
    pending: Option<(Pending, Purpose)>,
    /// Those of the last checkpoint that this attempt completed.
    chains: Chains,
    /// When the last checkpoint ended, or the attempt began.
    rests_since: Option<Timestamp>,
    /// Set after a checkpoint was given up: no other starts sooner, whatever it is for.
    retry_after: Option<Span>,
    failures: u32,
    live_savepoints: LiveSavepoints,
}

impl CheckpointScheduler {
    pub(crate) fn new(
        config: Checkpointing,
        manifests: ManifestLog,
        next_id: CheckpointId,
        ancestry: Ancestry,
    ) -> CheckpointScheduler {
        let (pending, chains, rests_since, retry_after, failures, live_savepoints) = Default::default();
        CheckpointScheduler {
            claim: Claim::Pending,
            config,
            manifests,
            ancestry,
            next_id,
            pending,
            chains,
            rests_since,
            retry_after,
            failures,
            live_savepoints,
        }
    }

    /// Tries to take the folder over, and returns the number of the manifest that did.
    pub(crate) fn claim(&mut self) -> Result<Option<u64>, JobError> {
        let is_won = self.manifests.claim().map_err(super::recovery::from_storage)?;
        self.claim = if is_won { Claim::Won } else { Claim::Lost };
        Ok(is_won.then_some(self.manifests.last))
    }

    /// The time after which the checkpoint under way has failed.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.pending.as_ref().map(|(pending, _)| pending.started.saturating_add(self.config.timeout.as_millis()))
    }

    /// Batch mode does all its work between the start and the end of its one checkpoint.
    pub(crate) fn remove_timeout(&mut self) {
        self.config.timeout = millis(i64::MAX);
    }

    pub(crate) fn request_savepoints(&mut self, replies: Vec<Reply<String>>) {
        self.live_savepoints.request(replies);
    }

    /// Finishes a savepoint that is being copied, if it can be. At the end of the job it waits for the copy.
    pub(crate) fn tend_savepoints(&mut self, execution: &Execution, has_ended: bool) {
        if has_ended {
            self.live_savepoints.note_committed();
        }
        if self.live_savepoints.finish(has_ended, &mut self.manifests, execution) {
            warn_if_failed(execution, live_savepoints::clean_up(&mut self.ancestry, &self.config));
        }
    }

    /// Starts a checkpoint if it is due, or else says when it will be.
    pub(crate) fn start_when_due(&mut self, execution: &Execution, mut purpose: Purpose) -> Option<Timestamp> {
        let now = execution.settings.clock.now();
        let rests_since = *self.rests_since.get_or_insert(now);
        let after = |rest: Span| rests_since.saturating_add(rest.as_millis());
        if let Some(retry_at) = self.retry_after.map(after).filter(|&at| at > now) {
            return Some(retry_at);
        }
        if purpose == Purpose::Routine && self.live_savepoints.start(self.config.savepoint_interval, now) {
            purpose = Purpose::LiveSavepoint;
        }
        let is_wanted = execution.job.reports.take_checkpoint_request() || self.live_savepoints.needs_checkpoint();
        if !is_wanted && purpose == Purpose::Routine && after(self.config.interval) > now {
            return earliest(
                Some(after(self.config.interval)),
                self.live_savepoints.due_at(self.config.savepoint_interval, now),
            );
        }
        let handling = match (purpose, self.config.alignment) {
            (Purpose::Routine, Alignment::AtLeastOnce) => Handling::AtLeastOnce,
            (Purpose::Routine, Alignment::UnalignedAfter(wait)) => {
                Handling::OvertakeAt(now.saturating_add(wait.as_millis()))
            }
            _ => Handling::Aligned,
        };
        let mut barrier =
            Barrier::new(self.next_id, handling, matches!(purpose, Purpose::Savepoint | Purpose::Final), now);
        barrier.is_live_savepoint = purpose == Purpose::LiveSavepoint;
        self.next_id.0 += 1;
        self.pending =
            Some((Pending::new(barrier, now, self.manifests.head.generation, execution.task_count()), purpose));
        execution.post(Priority::Normal, Mail::Checkpoint(barrier));
        None
    }

    /// Reports of a checkpoint that was given up are dropped.
    pub(crate) fn take(&mut self, execution: &Execution, report: Report) {
        let Some((pending, _)) = &mut self.pending else { return };
        match report {
            Report::Snapshotted { id, parts } if id == pending.barrier.id => pending.add_task(parts),
            Report::Entries { id, table, chunk, is_last } if id == pending.barrier.id => {
                self.store_keys(execution, table, KeysPart::Entries { chunk, is_last });
            }
            Report::Runs { id, table, runs } if id == pending.barrier.id => {
                self.store_keys(execution, table, KeysPart::Runs(runs));
            }
            Report::Declined { id, reason } if id == pending.barrier.id => {
                self.abort(execution, FIRST_RETRY);
                execution.settings.observer.tell(Event::CheckpointDeclined { id, reason });
            }
            _ => {}
        }
    }

    fn store_keys(&mut self, execution: &Execution, from: TableId, part: KeysPart) {
        if let Some((pending, _)) = &mut self.pending
            && let Err(error) = pending.add_keys(&*self.manifests.storage, from, part)
        {
            self.fail(execution, error);
        }
    }

    pub(crate) fn take_key_file(&mut self, execution: &Execution, KeyFileReport { id, written }: KeyFileReport) {
        match (self.pending.as_mut().filter(|(pending, _)| pending.barrier.id == id), written) {
            (Some((pending, _)), Ok(keys)) => pending.add_written(keys),
            (Some(_), Err(cause)) => self.fail(execution, cause.into()),
            (None, _) => {}
        }
    }

    /// Completes the checkpoint under way if it is whole, and then returns its purpose. Fails it if it is overdue.
    pub(crate) fn conclude(&mut self, execution: &Execution) -> Option<Purpose> {
        let (pending, purpose) = self.pending.as_ref().filter(|_| !execution.has_failed())?;
        let purpose = *purpose;
        if pending.is_whole() {
            return self.complete(execution).map_err(|error| self.fail(execution, error)).ok().map(|()| purpose);
        }
        if self.deadline() < Some(execution.settings.clock.now()) {
            let metrics = &execution.settings.metrics;
            let job = metrics.with_remote(metrics.latest());
            let culprit = job.explain_holdup(Span::ZERO).or_else(|| Some(job.back_pressure().bottleneck?.to_string()));
            let culprit = culprit.map_or(String::new(), |culprit| format!("; {culprit}"));
            let cause = format!("{} after {}{culprit}", pending.progress(), self.config.timeout);
            self.fail(execution, cause.into());
        }
        None
    }

    /// For a job that has stopped and committed its output: copies its last checkpoint, and returns where to.
    pub(crate) fn write_savepoint(&mut self, execution: &Execution) -> Result<String> {
        let (manifest, had_output) = self.without_output(&execution.job.plan);
        if had_output {
            warn_if_failed(execution, self.publish_last(manifest.clone()));
        }
        savepoint::write(&*self.manifests.storage, &manifest)
    }

    /// Notes that the job's last checkpoint is committed. Without the note, the next run repeats the commits.
    pub(crate) fn note_committed(&mut self, execution: &Execution) {
        if self.manifests.head.restoring.is_none() {
            let (manifest, _) = self.without_output(&execution.job.plan);
            warn_if_failed(execution, self.publish_last(Manifest { is_committed: true, ..manifest }));
        }
    }

    fn publish_last(&mut self, manifest: Manifest) -> Result {
        self.manifests.publish(manifest).and_then(|()| self.manifests.clean_up(self.config.retained))
    }

    /// The latest manifest without what the sinks had prepared, and whether there was any. Once that is committed, a
    /// restore must not need it, or the job could not go on with another destination.
    fn without_output(&self, plan: &Plan) -> (Manifest, bool) {
        let (mut manifest, mut had_output) = (self.manifests.head.clone(), false);
        let sinks = plan.stages().iter().filter(|stage| matches!(stage.role, Role::Sink(_)));
        let sinks = HashSet::<&String>::from_iter(sinks.map(|sink| &sink.uid));
        for stage in manifest.checkpoint.iter_mut().flat_map(|checkpoint| &mut Arc::make_mut(checkpoint).stages) {
            had_output |= sinks.contains(&stage.uid) && !std::mem::take(&mut stage.values).is_empty();
        }
        (manifest, had_output)
    }

    /// Deletes what earlier attempts left half written, which may be what filled the disk.
    pub(crate) fn clear_leftovers(&mut self, execution: &Execution) {
        warn_if_failed(execution, self.manifests.clean_up(usize::MAX));
        warn_if_failed(execution, live_savepoints::clean_up(&mut self.ancestry, &self.config));
    }

    fn complete(&mut self, execution: &Execution) -> Result {
        let Some((pending, purpose)) = &mut self.pending else { return Ok(()) };
        let (stages, chains) = pending.assemble(&execution.job.plan, &self.chains)?;
        let bytes = pending.written_bytes() + stages.iter().map(StageState::inline_bytes).sum::<u64>();
        let (id, started, head) = (pending.barrier.id, pending.started, &self.manifests.head);
        let identity = Identity { lineage: head.lineage, generation: head.generation, id, edit: None };
        let (mut ancestry, is_live_savepoint) = (self.ancestry.clone(), *purpose == Purpose::LiveSavepoint);
        if is_live_savepoint {
            self.live_savepoints.add_to(&mut ancestry, identity);
        }
        let checkpoint = Checkpoint {
            identity,
            taken_at: started,
            parallelism: execution.job.layout.all_workers(),
            is_finished: *purpose == Purpose::Final,
            ancestry: ancestry.clone(),
            stages,
        };
        // A write that reports failure may have succeeded.
        pending.is_in_doubt = true;
        self.manifests.publish(Manifest { restoring: None, checkpoint: Some(Arc::new(checkpoint)), ..head.clone() })?;
        execution.post(Priority::Normal, Mail::Completed(id));
        let now = execution.settings.clock.now();
        (self.pending, self.chains, self.rests_since, self.retry_after, self.failures) =
            (None, chains, Some(now), None, 0);
        execution.settings.observer.tell(Event::CheckpointCompleted { id, bytes, duration: millis(now - started) });
        self.ancestry = ancestry;
        self.live_savepoints.note_committed();
        if is_live_savepoint {
            let manifest = self.without_output(&execution.job.plan);
            self.live_savepoints.begin_copy(manifest, &mut self.manifests, execution);
        }
        warn_if_failed(execution, self.manifests.clean_up(self.config.retained));
        Ok(())
    }

    fn fail(&mut self, execution: &Execution, cause: BoxError) {
        if cause.is::<Fenced>() {
            return execution.fail(JobError::new(ErrorKind::Failed, final_if_fenced(cause)));
        }
        let Some(id) = self.abort(execution, back_off(FIRST_RETRY, self.failures, LONGEST_RETRY)) else { return };
        execution.settings.observer.tell(Event::CheckpointFailed { id, cause: cause.to_string() });
        self.manifests.make_room();
        self.failures += 1;
        if self.failures > self.config.tolerated_failures {
            let cause = format!("{} checkpoints have failed in a row: {cause}", self.failures);
            execution.fail(JobError::new(ErrorKind::Failed, cause));
        }
    }

    fn abort(&mut self, execution: &Execution, retry_after: Span) -> Option<CheckpointId> {
        let (pending, _) = self.pending.take()?;
        let (barrier, files) = (pending.barrier, pending.abandon());
        execution.post(Priority::Normal, Mail::Aborted(barrier.id));
        warn_if_failed(execution, files.iter().try_for_each(|name| self.manifests.delete(name)));
        (self.rests_since, self.retry_after) = (Some(execution.settings.clock.now()), Some(retry_after));
        Some(barrier.id)
    }
}

fn warn_if_failed(execution: &Execution, tidying: Result) {
    tidying.unwrap_or_else(|error| execution.settings.observer.tell(Event::Warning(error.to_string())));
}
