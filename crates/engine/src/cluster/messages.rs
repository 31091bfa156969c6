//! What the processes of a job send each other apart from records.

use super::start_info::Briefing;
use crate::checkpoint::key_files::KeyFileReport;
use crate::control::Request;
use crate::execution::{PeerMessage, Peers};
use millstream_core::metrics::{JobMetrics, StageStats};
use millstream_core::{JobError, Layout, codec};
use millstream_runtime::report::Report;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// How a host lets the processes of a job talk. It is called from any thread.
pub trait Network: Send + Sync + 'static {
    /// Queues `message` for [`Member::hear`](super::Member::hear) in another process, and does not wait. All messages
    /// from one process to another arrive in order.
    fn tell(&self, process: usize, message: Vec<u8>);

    /// Fails if this process has stood still for so long that the others may have given it up.
    fn require_presence(&self) -> Result<(), JobError>;
}

/// A process sends a few for each task and checkpoint, round of a loop, or rise of a shared watermark, and its
/// metrics a few times a second.
#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    // From the leader.
    /// Holds none if the job has finished and committed everything.
    Start(Option<Briefing>),
    End {
        stats: Vec<StageStats>,
        savepoint: Option<String>,
    },

    // To the leader.
    Report(Report),
    KeyFile(KeyFileReport),
    CheckpointWanted,
    Request(Request),
    /// The outcome of a checkpoint is in every mailbox.
    OutcomePosted,
    Metrics(Box<JobMetrics>),
    Closed(Vec<StageStats>),

    // Between any two.
    Peer(PeerMessage),
}

/// Encodes messages for the other processes.
#[derive(Clone)]
pub(super) struct Sender {
    pub network: Arc<dyn Network>,
    pub layout: Layout,
}

impl Sender {
    pub fn send_to_all(&self, message: Note) {
        let bytes = encode(&message);
        self.layout.others().for_each(|process| self.network.tell(process, bytes.clone()));
    }

    pub fn send_to_leader(&self, message: Note) {
        self.network.tell(0, encode(&message));
    }
}

impl Peers for Sender {
    fn send(&self, process: usize, message: PeerMessage) {
        self.network.tell(process, encode(&Note::Peer(message)));
    }
}

fn encode(message: &Note) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec::encode_into(message, &mut bytes).expect("a message holds only plain values, and users' values as bytes");
    bytes
}
