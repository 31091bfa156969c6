//! Stands in for the coordinator in a process that does not lead. It writes the process's keyed state to the shared
//! storage, and passes everything else on to the leader.

use super::messages::{ControlMessage, Sender};
use crate::checkpoint::key_files::{KeyFileReport, KeyFiles, KeysPart};
use crate::control::{Control, Request, Step};
use crate::execution::{Execution, Milestone};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::TableId;
use millstream_core::time::millis;
use millstream_core::{ErrorKind, JobError, Span, Timestamp, lock};
use millstream_io::storage::Storage;
use millstream_runtime::context::JobServices;
use millstream_runtime::report::Report;
use std::sync::Arc;

const METRICS_EVERY: Span = millis(250);

pub(crate) struct Follower {
    execution: Arc<Execution>,
    control: Control,
    peers: Sender,
    passed_on: Option<Request>,
    /// Those of the latest checkpoint.
    files: KeyFiles,
    is_given_up: bool,
    metrics_due: Timestamp,
}

impl Follower {
    pub fn new(execution: Arc<Execution>, control: Control, peers: Sender) -> Follower {
        let files = KeyFiles::new(execution.job.attempt.generation, CheckpointId(0));
        Follower { execution, control, peers, passed_on: None, files, is_given_up: false, metrics_due: Timestamp::MIN }
    }

    /// It is done once the workers of this process have closed.
    pub fn step(&mut self) -> Step {
        let execution = &*Arc::clone(&self.execution);
        if execution.has_reached_here(Milestone::Closed) {
            // A failure must be known to the leader before it takes the job for finished.
            if !execution.has_failed() {
                self.send_metrics();
                self.peers.send_to_leader(ControlMessage::Closed(execution.final_stats()));
            }
            return Step::Done;
        }
        match self.control.request().filter(|&request| self.passed_on.replace(request) != Some(request)) {
            Some(Request::Cancel) => execution.fail(JobError::new(ErrorKind::Cancelled, "the job was cancelled")),
            Some(request) => self.peers.send_to_leader(ControlMessage::Request(request)),
            None => {}
        }
        for reply in self.control.take_savepoint_requests() {
            self.peers.send_to_leader(ControlMessage::SavepointWanted(lock(&execution.savepoint_requests).add(reply)));
        }
        if execution.job.reports.take_checkpoint_request() {
            self.peers.send_to_leader(ControlMessage::CheckpointWanted);
        }
        let now = execution.settings.clock.now();
        if now > self.metrics_due {
            self.metrics_due = now.saturating_add(METRICS_EVERY.as_millis());
            self.send_metrics();
        }
        let Some(report) = execution.job.reports.receive() else { return Step::Idle { until: Some(self.metrics_due) } };
        let report = match (report, &execution.settings.checkpoints) {
            _ if execution.has_failed() => None,
            (Report::Entries { id, table, chunk, is_last }, Some(config)) => {
                let part = KeysPart::Entries { chunk, is_last };
                self.write(&*config.storage, id, table, part).map(ControlMessage::KeyFile)
            }
            (Report::Runs { id, table, runs }, Some(config)) => {
                self.write(&*config.storage, id, table, KeysPart::Runs(runs)).map(ControlMessage::KeyFile)
            }
            (other, _) => Some(ControlMessage::Report(other)),
        };
        if let Some(report) = report {
            self.peers.send_to_leader(report);
        }
        Step::Moved
    }

    /// It does not wait for the workers, and so sends their answers to the request before.
    fn send_metrics(&self) {
        let metrics = &self.execution.settings.metrics;
        self.peers.send_to_leader(ControlMessage::Metrics(Box::new(metrics.latest())));
        metrics.request();
    }

    fn write(
        &mut self,
        storage: &dyn Storage,
        id: CheckpointId,
        from: TableId,
        part: KeysPart,
    ) -> Option<KeyFileReport> {
        if id > self.files.id {
            self.discard(storage);
            (self.files.id, self.is_given_up) = (id, false);
        }
        if id < self.files.id || self.is_given_up {
            return None;
        }
        match self.files.add(storage, from, part) {
            Ok(keys) => keys.map(|keys| KeyFileReport { id, written: Ok(keys) }),
            Err(error) => {
                self.discard(storage);
                let layout = &self.execution.job.layout;
                Some(KeyFileReport { id, written: Err(format!("{}: {error}", layout.name_of(layout.process().index))) })
            }
        }
    }

    fn discard(&mut self, storage: &dyn Storage) {
        self.is_given_up = true;
        // The leader's clean-up deletes whatever this leaves.
        for name in self.files.abandon().iter() {
            drop(storage.delete(name));
        }
    }
}
