//! Commits the offsets of each completed checkpoint to a consumer group, for tools that watch its lag.
//!
//! One thread commits for all the subtasks of a process. The job never waits for it, and does not fail with it.

use super::Cluster;
use super::client::{Consumer, failure_of, listen};
use super::offsets::{Partition, list_of};
use crate::lock;
use crate::service::io_thread::JoinOnDrop;
use crate::service::retry::{Failure, Outcome};
use crossbeam_channel::{Sender, bounded};
use millstream_core::checkpoint::CheckpointId;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long the end of a job waits for its last commit.
const LAST_COMMIT: Duration = Duration::from_secs(3);

type Offsets = BTreeMap<Partition, i64>;

/// What the subtasks of a source share in one process and attempt.
#[derive(Default)]
pub struct GroupOffsets {
    subtasks: Mutex<HashMap<usize, SubtaskOffsets>>,
    committer: Mutex<Option<Committer>>,
}

#[derive(Default)]
struct SubtaskOffsets {
    /// An entry outlives its reader, so that the end of a bounded partition is committed too.
    next: BTreeMap<Partition, Arc<AtomicI64>>,
    /// Only one checkpoint is under way at a time.
    taken: Option<(CheckpointId, Offsets)>,
}

impl GroupOffsets {
    /// Where a reader keeps the offset that it reads next, which is negative until it is known.
    pub fn register(&self, subtask: usize, partition: &Partition, next: Option<i64>) -> Arc<AtomicI64> {
        let next = Arc::new(AtomicI64::new(next.unwrap_or(-1)));
        lock(&self.subtasks).entry(subtask).or_default().next.insert(partition.clone(), Arc::clone(&next));
        next
    }

    pub fn checkpoint_taken(&self, subtask: usize, id: CheckpointId) {
        if let Some(own) = lock(&self.subtasks).get_mut(&subtask) {
            let offsets = own.next.iter().map(|(partition, next)| (partition.clone(), next.load(Ordering::Relaxed)));
            own.taken = Some((id, offsets.filter(|&(_, next)| next >= 0).collect()));
        }
    }

    /// Starts a commit, and gives the failure of an earlier one unless the one before that had failed too.
    pub fn checkpoint_completed(&self, subtask: usize, id: CheckpointId, cluster: &Cluster, group: &str) -> Outcome {
        let taken = lock(&self.subtasks).get_mut(&subtask).and_then(|own| own.taken.take_if(|(taken, _)| *taken <= id));
        let Some((_, offsets)) = taken else { return Ok(()) };
        match &mut *lock(&self.committer) {
            Some(committer) => committer.commit(offsets),
            none => none.insert(Committer::start(cluster, group)?).commit(offsets),
        }
    }
}

#[derive(Default)]
struct Exchange {
    /// Later offsets replace those that are still waiting, which bounds it.
    waiting: Offsets,
    failure: Option<Failure>,
}

struct Committer {
    exchange: Arc<Mutex<Exchange>>,
    // Dropped before the thread is waited for, which ends once it has served the last notice.
    notices: Sender<()>,
    _thread: JoinOnDrop,
}

impl Committer {
    fn start(cluster: &Cluster, group: &str) -> Outcome<Committer> {
        let consumer: Consumer = cluster.client(&[("group.id", group)])?;
        let (exchange, (notices, inbox)) = (Arc::<Mutex<Exchange>>::default(), bounded(1));
        let shared = Arc::clone(&exchange);
        let work = move || {
            let mut was_failing = false;
            for () in inbox {
                let offsets = std::mem::take(&mut lock(&shared).waiting);
                if !offsets.is_empty() {
                    let failure = commit(&consumer, &offsets).err();
                    if !std::mem::replace(&mut was_failing, failure.is_some()) && was_failing {
                        lock(&shared).failure = failure;
                    }
                }
            }
        };
        let thread = JoinOnDrop::spawn("kafka-committer", work);
        let thread = thread.map_err(|error| Failure::Transient(format!("cannot start a thread: {error}")))?;
        Ok(Committer { exchange, notices, _thread: thread.waiting(LAST_COMMIT) })
    }

    fn commit(&self, offsets: Offsets) -> Outcome {
        let mut exchange = lock(&self.exchange);
        exchange.waiting.extend(offsets);
        // If a notice is waiting already, it serves for these too.
        let _ = self.notices.try_send(());
        exchange.failure.take().map_or(Ok(()), Err)
    }
}

fn commit(consumer: &Consumer, offsets: &Offsets) -> Outcome {
    listen(consumer);
    consumer.context().forget_complaint();
    list_of(offsets.iter().map(|(partition, &next)| (partition, Offset::Offset(next))))
        .and_then(|list| consumer.commit(&list, CommitMode::Sync))
        .map_err(|error| failure_of(consumer, &error))
}
