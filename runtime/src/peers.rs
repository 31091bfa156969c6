//! What the processes of a job tell each other apart from records.

use crate::chain::StageStats;
use crate::checkpoint::{Briefing, Report, codec};
use crate::execution::Milestone;
use crate::host::Request;
use crate::layout::Layout;
use crate::metrics::JobMetrics;
use crate::plan::StageId;
use crate::source::{SourceNote, SplitId};
use crate::task::Mail;
use crate::{ErrorKind, JobError, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::sync::Arc;

/// How a host lets the processes of a job talk. It is called from any thread.
pub trait Network: Send + Sync + 'static {
    /// Queues `note` for [`Member::hear`](crate::host::Member::hear) in another process, and does not wait. All notes
    /// from one process to another arrive in order.
    fn tell(&self, process: usize, note: Vec<u8>);

    /// Fails if this process has stood still for so long that the others may have given it up.
    fn require_presence(&self) -> Result<(), JobError>;
}

/// A process sends a few for each task and checkpoint, round of a loop, or rise of a shared watermark, and its
/// figures a few times a second.
#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    // From the leader.
    /// Holds none if the job has finished and committed everything.
    Start(Option<Briefing>),
    Listing(StageId, Vec<SplitId>),
    Mail(Mail),
    Change(StageId, ByteBuf),
    End {
        stats: Vec<StageStats>,
        savepoint: Option<String>,
    },

    // To the leader.
    Report(Report),
    CheckpointWanted,
    Request(Request),
    /// The outcome of a checkpoint is in every mailbox.
    OutcomePosted,
    Proposal(StageId, ByteBuf),
    Metrics(Box<JobMetrics>),
    Closed(Vec<StageStats>),

    // To all.
    Reached(Milestone),
    Slowest {
        group: String,
        watermark: Timestamp,
    },
    Source(StageId, SourceNote),
    Failed(ErrorKind, String),
}

/// The other processes. A job on one machine has none, and tells nobody.
#[derive(Clone, Default)]
pub(crate) struct Peers(Option<(Arc<dyn Network>, Layout)>);

impl Peers {
    pub fn new(network: Arc<dyn Network>, layout: Layout) -> Peers {
        Peers(Some((network, layout)))
    }

    pub fn tell_all(&self, note: impl FnOnce() -> Note) {
        if let Some((network, layout)) = &self.0 {
            let bytes = encode(&note());
            layout.others().for_each(|process| network.tell(process, bytes.clone()));
        }
    }

    pub fn tell_leader(&self, note: Note) {
        self.0.iter().for_each(|(network, _)| network.tell(0, encode(&note)));
    }
}

fn encode(note: &Note) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec::encode_into(note, &mut bytes).expect("a note holds only plain values, and users' values as bytes");
    bytes
}
