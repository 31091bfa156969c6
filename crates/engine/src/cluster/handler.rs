//! Acts on the notes of other processes, on the host's thread. Nothing here runs user code or waits.

use super::Member;
use millstream_runtime::context::JobServices;
use super::messages::Note;
use super::start_info::Briefing;
use crate::execution::PeerMessage;
use millstream_core::metrics::StageStats;
use millstream_core::{codec, ErrorKind, JobError, Result, lock};
use crate::execution::{Execution, Milestone};
use millstream_core::plan::StageId;
use millstream_runtime::task::{Mail, Priority};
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
    /// Takes what the process `from` gave to [`Network::tell`](crate::cluster::Network::tell). Call it from a thread that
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
                self.peers.send_to_all(Note::Peer(PeerMessage::Failed(error.kind(), error.to_string())));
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
            (Note::Peer(PeerMessage::Failed(kind, text)), execution) => {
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

    fn act(&self, execution: &Arc<Execution>, from: usize, note: Note) -> Result {
        match note {
            Note::Peer(PeerMessage::Mail(mail)) => {
                execution.post_here(Priority::Normal, mail);
                if matches!(mail, Mail::Completed(_) | Mail::Aborted(_)) {
                    self.peers.send_to_leader(Note::OutcomePosted);
                }
            }
            Note::Report(report) => execution.job.reports.send(report),
            Note::KeyFile(report) => {
                execution.key_file_reports.push(report);
                execution.job.reports.wake_coordinator();
            }
            Note::Peer(PeerMessage::Topic(message)) => execution.job.deliver(from, message, &(execution.clone() as _))?,
            Note::CheckpointWanted => execution.job.reports.request_checkpoint(),
            Note::Request(request) => self.control.ask(request),
            Note::OutcomePosted => execution.note_outcome_posted(),
            Note::Metrics(figures) => self.settings.metrics.set_remote(from, *figures),
            Note::Closed(stats) => {
                (0..).map(StageId).zip(stats).for_each(|(stage, stats)| execution.add_final_stats(stage, stats));
                execution.note_arrival_of(from, Milestone::Closed);
            }
            Note::Peer(PeerMessage::Reached(milestone)) => execution.note_arrival_of(from, milestone),
            Note::Start(_) | Note::End { .. } | Note::Peer(PeerMessage::Failed(..)) => return Err("it came out of turn".into()),
        }
        Ok(())
    }
}
