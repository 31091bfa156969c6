//! The one client through which a subtask reads all its partitions, and the thread that watches over it.
//!
//! librdkafka reconnects by itself and for ever. The watcher asks for the ends of the partitions every second, which
//! gives the lag, and shows when the cluster has been away for too long.

use super::Cluster;
use super::client::{self, Consumer, Listener, listen};
use super::metadata::find_topic;
use super::native;
use super::offsets::{Lookup, Partition, list_of};
use crate::lock;
use crate::service::io_thread::JoinOnDrop;
use crate::service::retry::{Failure, Outcome, retry};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use millstream_core::Span;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::KafkaError;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

const WATCH_EVERY: Duration = Duration::from_secs(1);

/// What the watcher has found out about one partition. An offset is negative until it is known.
pub struct Gauges {
    /// The end of the log.
    pub end: AtomicI64,
    /// All before this was polled, or is something that readers never see, such as a transaction's marker.
    pub passed: AtomicI64,
    /// The last stable offset, before which a reader of committed messages can read.
    stable: AtomicI64,
    /// Where a transaction that has stayed open for a while hides later messages.
    pub blocked_at: AtomicI64,
    /// Only a pattern names the topic, so it may be deleted.
    may_vanish: bool,
    pub is_absent: AtomicBool,
}

#[derive(Default)]
struct Board {
    partitions: BTreeMap<Partition, Arc<Gauges>>,
    is_away: bool,
    warning: Option<String>,
    failure: Option<Failure>,
}

pub struct SharedConsumer {
    // Dropped in this order, so that it is the watcher that waits for the client to shut down.
    consumer: Arc<Consumer>,
    board: Arc<Mutex<Board>>,
    waker: Waker,
    _presence: Sender<Infallible>,
    _thread: JoinOnDrop,
}

impl SharedConsumer {
    pub fn start(cluster: &Cluster, group: &str, retry_timeout: Span, waker: &Waker) -> Outcome<SharedConsumer> {
        let (consumer, board, (_presence, owner)) =
            (Arc::new(cluster.client(&[("group.id", group)])?), Arc::default(), bounded(0));
        let watcher =
            Watcher { consumer: Arc::clone(&consumer), board: Arc::clone(&board), waker: waker.clone(), owner };
        let thread = JoinOnDrop::spawn("kafka-watcher", move || watcher.watch(retry_timeout));
        let _thread = thread.map_err(|error| Failure::Transient(format!("cannot start a thread: {error}")))?;
        Ok(SharedConsumer { consumer, board, waker: waker.clone(), _presence, _thread })
    }

    /// Starts to fetch a partition into a queue of its own.
    pub fn attach(
        &self,
        partition: &Partition,
        next: Option<i64>,
        may_vanish: bool,
    ) -> Outcome<(PartitionQueue<Listener>, Arc<Gauges>)> {
        // Splitting first keeps every message out of the main queue.
        let queue = self.consumer.split_partition_queue(&partition.topic, partition.number);
        let mut queue = queue.ok_or_else(|| Failure::Permanent(format!("the client has no queue for {partition}")))?;
        let waker = self.waker.clone();
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        self.assign(partition, next.map_or(Offset::Beginning, Offset::Offset))?;
        let [end, passed, stable, blocked_at] = [-1; 4].map(AtomicI64::new);
        let gauges = Arc::new(Gauges { end, passed, stable, blocked_at, may_vanish, is_absent: false.into() });
        lock(&self.board).partitions.insert(partition.clone(), Arc::clone(&gauges));
        Ok((queue, gauges))
    }

    pub fn detach(&self, partition: &Partition) {
        lock(&self.board).partitions.remove(partition);
        // If this fails, the fetches stop when the queue is full.
        let _ = self.unassign(partition);
    }

    pub fn seek(&self, partition: &Partition, offset: i64) -> Outcome {
        self.unassign(partition).and_then(|()| self.assign(partition, Offset::Offset(offset)))
    }

    fn assign(&self, partition: &Partition, from: Offset) -> Outcome {
        let list = list_of([(partition, from)]);
        list.and_then(|list| self.consumer.incremental_assign(&list)).map_err(|error| self.judge(&error))
    }

    fn unassign(&self, partition: &Partition) -> Outcome {
        let list = list_of([(partition, Offset::Invalid)]);
        list.and_then(|list| self.consumer.incremental_unassign(&list)).map_err(|error| self.judge(&error))
    }

    /// A warning that has not been given yet, or why reading cannot go on.
    pub fn news(&self) -> Outcome<Option<String>> {
        let mut board = lock(&self.board);
        board.failure.clone().map_or_else(|| Ok(board.warning.take()), Err)
    }

    /// Whether the last question to the brokers went unanswered.
    pub fn is_away(&self) -> bool {
        lock(&self.board).is_away
    }

    pub fn judge(&self, error: &KafkaError) -> Failure {
        self.consumer.context().judge(error)
    }
}

struct Watcher {
    consumer: Arc<Consumer>,
    board: Arc<Mutex<Board>>,
    waker: Waker,
    /// It disconnects when the last reader is gone.
    owner: Receiver<Infallible>,
}

impl Watcher {
    fn watch(self, retry_timeout: Span) {
        let is_wanted_after = |pause| self.owner.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        let mut pause = WATCH_EVERY / 10;
        while is_wanted_after(std::mem::replace(&mut pause, WATCH_EVERY)) {
            let mut is_reported = false;
            let wait = |pause, cause: &str| {
                if !std::mem::replace(&mut is_reported, true) {
                    lock(&self.board).warning = Some(format!("{cause}; retrying for up to {retry_timeout}"));
                    self.waker.wake_by_ref();
                }
                is_wanted_after(pause)
            };
            let look = || {
                let outcome = self.look(client::timeout(retry_timeout));
                if std::mem::replace(&mut lock(&self.board).is_away, outcome.is_err()) {
                    self.waker.wake_by_ref();
                }
                outcome
            };
            if let Err(failure) = retry(retry_timeout, wait, look) {
                lock(&self.board).failure = Some(failure);
                return self.waker.wake();
            }
        }
    }

    fn look(&self, timeout: Duration) -> Outcome {
        let watched = lock(&self.board).partitions.clone();
        self.refresh_topics(&watched, timeout)?;
        let (partitions, gauges): (Vec<Partition>, Vec<Arc<Gauges>>) =
            watched.into_iter().filter(|(_, gauges)| !gauges.is_absent.load(Ordering::Relaxed)).unzip();
        // These come first, so that only an open transaction can put one above its last stable offset.
        let highs =
            Vec::from_iter(partitions.iter().map(|partition| native::high_watermark(&self.consumer, partition)));
        let stables = Lookup { consumer: &self.consumer, partitions: &partitions, timeout }.ends()?;
        listen(&self.consumer);
        self.consumer.context().forget_complaint();
        let positions = self.consumer.position().map_err(|error| self.consumer.context().judge(&error))?;
        let mut has_moved = false;
        for (((partition, gauges), stable), high) in partitions.iter().zip(gauges).zip(stables).zip(highs) {
            let position = positions.find_partition(&partition.topic, partition.number);
            let passed = position.and_then(|position| position.offset().to_raw()).unwrap_or(-1);
            let end = high.unwrap_or(stable).max(stable);
            let is_blocked = gauges.stable.swap(stable, Ordering::Relaxed) == stable && end > stable;
            let blocked_at = if is_blocked { stable } else { -1 };
            has_moved |= gauges.passed.fetch_max(passed, Ordering::Relaxed) < passed;
            has_moved |= gauges.end.swap(end, Ordering::Relaxed) != end;
            has_moved |= gauges.blocked_at.swap(blocked_at, Ordering::Relaxed) != blocked_at;
        }
        if has_moved {
            self.waker.wake_by_ref();
        }
        Ok(())
    }

    /// Asks for the topics that have new partitions, which the client does not know until then, or that may be gone.
    fn refresh_topics(&self, watched: &BTreeMap<Partition, Arc<Gauges>>, timeout: Duration) -> Outcome {
        let is_away = lock(&self.board).is_away;
        let is_doubtful = |gauges: &Gauges| {
            gauges.end.load(Ordering::Relaxed) < 0
                || gauges.is_absent.load(Ordering::Relaxed)
                || (is_away && gauges.may_vanish)
        };
        let doubtful = watched.iter().filter(|(_, gauges)| is_doubtful(gauges));
        for topic in BTreeSet::from_iter(doubtful.map(|(partition, _)| &partition.topic)) {
            let is_absent = find_topic(&self.consumer, topic, timeout)?.is_none();
            for (_, gauges) in
                watched.iter().filter(|(partition, gauges)| partition.topic == *topic && gauges.may_vanish)
            {
                let was_absent = gauges.is_absent.fetch_or(is_absent, Ordering::Relaxed);
                if was_absent && !is_absent {
                    // A restart compares the topic's id with that in the checkpoint.
                    let cause = format!("the topic `{topic}` was deleted, and is there again");
                    lock(&self.board).failure = Some(Failure::Transient(cause));
                } else if is_absent && !was_absent {
                    lock(&self.board).warning = Some(format!("the topic `{topic}` has been deleted"));
                }
                self.waker.wake_by_ref();
            }
        }
        Ok(())
    }
}
