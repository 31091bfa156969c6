//! Acts on the control messages of other processes.
//!
//! It runs on the host's control thread, which also sends the heartbeats. So nothing here waits or runs user code.

use super::ClusterNode;
use super::messages::ControlMessage;
use super::start_info::StartInfo;
use crate::execution::PeerMessage;
use crate::execution::{Execution, Milestone};
use millstream_core::metrics::StageStats;
use millstream_core::plan::StageId;
use millstream_core::{ErrorKind, JobError, Reply, Result, codec, lock};
use millstream_runtime::context::JobServices;
use millstream_runtime::task::{Mail, Priority};
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Received {
    pub start: Option<Option<StartInfo>>,
    pub end: Option<(Vec<StageStats>, Option<String>)>,
    /// What came before this process had started. The others send little, as they soon wait for it.
    early: Vec<(usize, ControlMessage)>,
    early_failure: Option<JobError>,
}

impl ClusterNode {
    /// Takes what the process `from` gave to [`Network::send`](crate::cluster::Network::send). Call it from a thread that
    /// user code cannot block.
    pub fn receive(&self, from: usize, message: &[u8]) {
        self.check_presence();
        if self.failure().is_none()
            && let Err(error) = codec::decode(message).and_then(|message| self.take(from, message))
        {
            let cause = format!("a message of {} makes no sense: {error}", self.layout.name_of(from));
            self.fail(JobError::new(ErrorKind::Failed, cause));
        }
        if let Some(waker) = self.runner.get() {
            waker.wake_by_ref();
        }
    }

    /// Fails the job in all processes, from any thread. Only the first failure is kept, since a lost process has many
    /// consequences.
    pub fn fail(&self, error: JobError) {
        // A process that wakes from a pause also finds its connections lost, but the pause is the cause.
        let error = self.network.require_presence().err().unwrap_or(error);
        let mut received = lock(&self.received);
        match self.execution.get() {
            Some(execution) if !execution.has_failed() => execution.fail(error),
            None if received.early_failure.is_none() => {
                self.peers.send_to_all(ControlMessage::Peer(PeerMessage::Failed(error.kind(), error.to_string())));
                received.early_failure = Some(error);
            }
            _ => {}
        }
        if let Some(waker) = self.runner.get() {
            waker.wake_by_ref();
        }
    }

    pub(super) fn failure(&self) -> Option<JobError> {
        let received = lock(&self.received);
        self.execution.get().map_or_else(|| received.early_failure.clone(), |execution| execution.failure())
    }

    pub(super) fn install(&self, execution: Execution) -> Result<Arc<Execution>, JobError> {
        let mut received = lock(&self.received);
        received.early_failure.clone().map_or(Ok(()), Err)?;
        let execution = self.execution.get_or_init(|| Arc::new(execution));
        let acted = received.early.drain(..).try_for_each(|(from, message)| self.act(execution, from, message));
        acted.map(|()| Arc::clone(execution)).map_err(|error| JobError::new(ErrorKind::Failed, error))
    }

    fn take(&self, from: usize, message: ControlMessage) -> Result {
        let mut received = lock(&self.received);
        match (message, self.execution.get()) {
            (ControlMessage::Start(start_info), _) => received.start = Some(start_info),
            (ControlMessage::End { stats, savepoint }, _) => received.end = Some((stats, savepoint)),
            (ControlMessage::Peer(PeerMessage::Failed(kind, text)), execution) => {
                let error = JobError::new(kind, format!("{}: {text}", self.layout.name_of(from)));
                match execution {
                    Some(execution) => execution.fail_here(error),
                    None => drop(received.early_failure.get_or_insert(error)),
                }
            }
            (message, Some(execution)) => self.act(execution, from, message)?,
            (message, None) => received.early.push((from, message)),
        }
        Ok(())
    }

    fn act(&self, execution: &Arc<Execution>, from: usize, message: ControlMessage) -> Result {
        match message {
            ControlMessage::Peer(PeerMessage::Mail(mail)) => {
                execution.post_here(Priority::Normal, mail);
                if matches!(mail, Mail::Completed(_) | Mail::Aborted(_)) {
                    self.peers.send_to_leader(ControlMessage::OutcomePosted);
                }
            }
            ControlMessage::Report(report) => execution.job.reports.send(report),
            ControlMessage::KeyFile(report) => {
                execution.key_file_reports.push(report);
                execution.job.reports.wake_coordinator();
            }
            ControlMessage::Peer(PeerMessage::Topic(message)) => {
                execution.job.deliver(from, message, &(execution.clone() as _))?
            }
            ControlMessage::Peer(PeerMessage::Stopping) => execution.note_stopping(),
            ControlMessage::CheckpointWanted => execution.job.reports.request_checkpoint(),
            ControlMessage::SavepointWanted(number) => {
                let peers = self.peers.clone();
                self.control.ask_for_savepoint(Reply::to(move |result: Result<String>| {
                    peers.send_to(from, ControlMessage::Savepoint(number, result.map_err(|error| error.to_string())));
                }));
            }
            ControlMessage::Savepoint(number, result) => {
                if let Some(reply) = lock(&execution.savepoint_requests).waiting.remove(&number) {
                    reply.send(result.map_err(Into::into));
                }
            }
            ControlMessage::Request(request) => self.control.ask(request),
            ControlMessage::OutcomePosted => execution.note_outcome_posted(),
            ControlMessage::Metrics(metrics) => self.settings.metrics.set_remote(from, *metrics),
            ControlMessage::Closed(stats) => {
                (0..).map(StageId).zip(stats).for_each(|(stage, stats)| execution.add_final_stats(stage, stats));
                execution.note_arrival_of(from, Milestone::Closed);
            }
            ControlMessage::Peer(PeerMessage::Reached(milestone)) => execution.note_arrival_of(from, milestone),
            ControlMessage::Start(_) | ControlMessage::End { .. } | ControlMessage::Peer(PeerMessage::Failed(..)) => {
                return Err("it came out of turn".into());
            }
        }
        Ok(())
    }
}
