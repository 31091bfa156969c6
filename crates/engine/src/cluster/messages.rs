//! What the processes of a job send each other apart from records.

use super::start_info::StartInfo;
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
    /// Queues `message` for [`ClusterNode::receive`](super::ClusterNode::receive) in another process, and does not wait. All messages
    /// from one process to another arrive in order.
    fn send(&self, process: usize, message: Vec<u8>);

    /// Fails if this process has stood still for so long that the others may have given it up.
    fn require_presence(&self) -> Result<(), JobError>;
}

/// A process sends a few for each task and checkpoint, round of a loop, or rise of a shared watermark, and its
/// metrics a few times a second.
#[derive(Serialize, Deserialize)]
pub(super) enum ControlMessage {
    // From the leader.
    /// Holds none if the job has finished and committed everything.
    Start(Option<StartInfo>),
    End {
        stats: Vec<StageStats>,
        savepoint: Option<String>,
    },

    /// Where the savepoint is that a request with this number asked for, or why there is none.
    Savepoint(u64, Result<String, String>),

    // To the leader.
    SavepointWanted(u64),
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
    pub fn send_to_all(&self, message: ControlMessage) {
        let bytes = encode(&message);
        self.layout.others().for_each(|process| self.network.send(process, bytes.clone()));
    }

    pub fn send_to_leader(&self, message: ControlMessage) {
        self.send_to(0, message);
    }

    pub fn send_to(&self, process: usize, message: ControlMessage) {
        self.network.send(process, encode(&message));
    }
}

impl Peers for Sender {
    fn send(&self, process: usize, message: PeerMessage) {
        self.network.send(process, encode(&ControlMessage::Peer(message)));
    }
}

fn encode(message: &ControlMessage) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec::encode_into(message, &mut bytes).expect("a message holds only plain values, and users' values as bytes");
    bytes
}
