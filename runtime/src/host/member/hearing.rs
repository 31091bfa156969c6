//! Acts on the notes of other processes, on the host's thread. Nothing here runs user code or waits.

use super::Member;
use crate::chain::StageStats;
use crate::checkpoint::{Briefing, codec};
use crate::execution::{Execution, Milestone};
use crate::peers::{Note, Peers};
use crate::plan::StageId;
use crate::task::{Mail, Priority};
use crate::{ErrorKind, JobError, Result, lock};
use std::sync::Arc;
use std::task::Waker;

#[derive(Default)]
pub(super) struct Heard {
    pub start: Option<Option<Briefing>>,
    pub end: Option<(Vec<StageStats>, Option<String>)>,
    /// What came before this process had started. The others send little, as they soon wait for it.
    early: Vec<(usize, Note)>,
    early_failure: Option<JobError>,
}

impl Member {
    /// Takes what the process `from` gave to [`Network::tell`](crate::host::Network::tell). Call it from a thread that
    /// user code cannot block.
    pub fn hear(&self, from: usize, note: &[u8]) {
        self.check_presence();
        if self.failure().is_none()
            && let Err(error) = codec::decode(note).and_then(|note| self.take(from, note))
        {
            let cause = format!("a message of {} makes no sense: {error}", self.layout.name_of(from));
            self.fail(JobError::new(ErrorKind::Failed, cause));
        }
        self.runner.get().into_iter().for_each(Waker::wake_by_ref);
    }

    /// Fails the job in all processes, from any thread. Only the first failure is kept, since a lost process has many
    /// consequences.
    pub fn fail(&self, error: JobError) {
        // A process that wakes from a pause also finds its connections lost, but the pause is the cause.
        let error = self.network.require_presence().err().unwrap_or(error);
        let mut heard = lock(&self.heard);
        match self.execution.get() {
            Some(execution) if !execution.has_failed() => execution.fail(error),
            None if heard.early_failure.is_none() => {
                self.peers.tell_all(|| Note::Failed(error.kind(), error.to_string()));
                heard.early_failure = Some(error);
            }
            _ => {}
        }
        self.runner.get().into_iter().for_each(Waker::wake_by_ref);
    }

    pub(super) fn failure(&self) -> Option<JobError> {
        let heard = lock(&self.heard);
        self.execution.get().map_or_else(|| heard.early_failure.clone(), |execution| execution.failure())
    }

    pub(super) fn install(&self, execution: Execution) -> Result<Arc<Execution>, JobError> {
        let mut heard = lock(&self.heard);
        heard.early_failure.clone().map_or(Ok(()), Err)?;
        let execution = self.execution.get_or_init(|| Arc::new(execution));
        let acted = heard.early.drain(..).try_for_each(|(from, note)| self.act(execution, from, note));
        acted.map(|()| Arc::clone(execution)).map_err(|error| JobError::new(ErrorKind::Failed, error))
    }

    fn take(&self, from: usize, note: Note) -> Result {
        let mut heard = lock(&self.heard);
        match (note, self.execution.get()) {
            (Note::Start(briefing), _) => heard.start = Some(briefing),
            (Note::End { stats, savepoint }, _) => heard.end = Some((stats, savepoint)),
            (Note::Failed(kind, text), execution) => {
                let error = JobError::new(kind, format!("{}: {text}", self.layout.name_of(from)));
                match execution {
                    Some(execution) => execution.fail_here(error),
                    None => drop(heard.early_failure.get_or_insert(error)),
                }
            }
            (note, Some(execution)) => self.act(execution, from, note)?,
            (note, None) => heard.early.push((from, note)),
        }
        Ok(())
    }

    fn act(&self, execution: &Execution, from: usize, note: Note) -> Result {
        let replica = |stage| lock(&execution.replicas).get(&stage).cloned().ok_or("its stage shares nothing");
        match note {
            Note::Listing(stage, splits) => drop(lock(&execution.listings).insert(stage, splits)),
            Note::Mail(mail) => {
                execution.post_here(Priority::Normal, mail);
                if matches!(mail, Mail::Completed(_) | Mail::Aborted(_)) {
                    self.peers.tell_leader(Note::OutcomePosted);
                }
            }
            Note::Change(stage, change) => replica(stage)?.take(stage, change, &Peers::default())?,
            Note::Proposal(stage, change) => replica(stage)?.take(stage, change, &self.peers)?,
            Note::Report(report) => execution.reports.send(report),
            Note::CheckpointWanted => execution.reports.request_checkpoint(),
            Note::Request(request) => self.control.ask(request),
            Note::OutcomePosted => execution.note_outcome_posted(),
            Note::Metrics(figures) => self.settings.metrics.set_remote(from, *figures),
            Note::Closed(stats) => {
                (0..).map(StageId).zip(stats).for_each(|(stage, stats)| execution.add_final_stats(stage, stats));
                execution.note_arrival_of(from, Milestone::Closed);
            }
            Note::Reached(milestone) => execution.note_arrival_of(from, milestone),
            Note::Slowest { group, watermark } => execution.alignment.note(&group, from, watermark),
            Note::Source(stage, note) => note.deliver(from, stage, execution),
            Note::Start(_) | Note::End { .. } | Note::Failed(..) => return Err("it came out of turn".into()),
        }
        Ok(())
    }
}
