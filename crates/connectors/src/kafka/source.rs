//! The source: a split for each partition, with its offset in the checkpoint.

use super::Cluster;
use super::client::{self, Consumer};
use super::consumer::SharedConsumer;
use super::group::GroupOffsets;
use super::message::{Messages, Timestamps, Unpack, Values};
use super::offsets::{End, Lookup, Partition, Position, Start, Stop};
use super::reader::{Cursor, PartitionReader};
use super::subscription::{Listing, Subscription};
use crate::formats::{Format, MAX_RECORD_BYTES, Warning};
use crate::service::io_thread::{IoThread, error_of, into_error};
use crate::service::retry::{Failure, Outcome, duration};
use crate::{lock, permanent};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::plan::SourceProperties;
use millstream_core::time::{minutes, seconds};
use millstream_core::{BoxError, Permanent, Result, Span};
use millstream_io::source::{Source, SplitId};
use millstream_runtime::StageContext;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

/// Reads every partition of some topics; see [`Cluster::read`]. Its offsets are kept in checkpoints.
pub struct Topics<F, Shape = Values> {
    read_options: ReadOptions,
    format: F,
    /// The partitions that have been seen, and when the brokers were last asked.
    known: Mutex<(Listing, Option<Instant>)>,
    shape: PhantomData<Shape>,
}

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub cluster: Cluster,
    pub subscription: Subscription,
    /// The consumer group that is told of the offsets.
    group: Option<String>,
    start: Start,
    end: Option<End>,
    discover_every: Span,
    retry_timeout: Span,
    pub skips_expired: bool,
    pub max_record_bytes: usize,
}

impl<F> Topics<F> {
    pub(super) fn new(cluster: Cluster, subscription: Subscription, format: F) -> Topics<F> {
        let read_options = ReadOptions {
            cluster,
            subscription,
            group: None,
            start: Start::Earliest,
            end: None,
            discover_every: seconds(30),
            retry_timeout: minutes(2),
            skips_expired: false,
            max_record_bytes: MAX_RECORD_BYTES,
        };
        Topics { read_options, format, known: Mutex::default(), shape: PhantomData }
    }

    /// Gives each value as a [`Message`](super::Message), with its key, headers, timestamp and offset.
    pub fn messages(self) -> Topics<F, Messages> {
        Topics { read_options: self.read_options, format: self.format, known: self.known, shape: PhantomData }
    }

    /// Gives each value as [`Timestamped`](super::Timestamped), so that its message's timestamp can be its event time.
    /// A message with no timestamp is a bad record.
    pub fn timestamped(self) -> Topics<F, Timestamps> {
        Topics { read_options: self.read_options, format: self.format, known: self.known, shape: PhantomData }
    }
}

impl<F, Shape> Topics<F, Shape> {
    /// Reads this topic too.
    pub fn and_topic(mut self, topic: &str) -> Self {
        self.read_options.subscription.topics.push(topic.into());
        self
    }

    /// Reads this topic too, from whenever it exists.
    pub fn and_future_topic(mut self, topic: &str) -> Self {
        self.read_options.subscription.awaited.push(topic.into());
        self.and_topic(topic)
    }

    /// Commits the offsets of each completed checkpoint to this consumer group, so that tools can show its lag.
    /// A restart still goes by the checkpoint. The source does not join the group, which must have no members.
    pub fn commit_to_group(mut self, group: &str) -> Self {
        self.read_options.group = Some(group.into());
        self
    }

    /// Says where a job with no checkpoint starts. The default is the oldest message.
    pub fn start_at(mut self, start: Start) -> Self {
        self.read_options.start = start;
        self
    }

    /// Makes the source bounded. It then looks for no new partitions.
    pub fn end_at(mut self, end: End) -> Self {
        self.read_options.end = Some(end);
        self
    }

    /// How often to look for new partitions. The default is 30 seconds.
    pub fn discover_every(mut self, interval: Span) -> Self {
        self.read_options.discover_every = interval;
        self
    }

    /// How long the source retries while the cluster is unreachable, before the job fails. The default is two minutes.
    pub fn retry_for(mut self, retry_timeout: Span) -> Self {
        self.read_options.retry_timeout = retry_timeout;
        self
    }

    /// Goes on with a warning if messages were deleted before they were read. By default that stops the job.
    pub fn skip_expired(mut self) -> Self {
        self.read_options.skips_expired = true;
        self
    }

    /// A larger value is a bad record. The default is 16 MiB.
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.read_options.max_record_bytes = bytes;
        self
    }

    /// Lists the partitions, and gives their first positions if the source `is_new`.
    fn survey(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Position)>> {
        if self.read_options.group.is_some() && !context.attempt().checkpointing {
            context.warn(format_args!("{}: no offsets are committed without --checkpoint-dir", self.read_options));
        }
        let (listing, positions) = self.read_options.ask(context, move |read_options, consumer| {
            let mut listing = Listing::default();
            read_options.list(consumer, &mut listing)?;
            let positions = if is_new { read_options.first_positions(consumer, &listing)? } else { Vec::new() };
            Ok((listing, positions))
        })?;
        *lock(&self.known) = (listing, Some(Instant::now()));
        if is_new && self.read_options.start == Start::Latest {
            // Until a checkpoint has the offsets, a restart would skip to a later end.
            context.checkpoint_before_reading();
        }
        Ok(positions)
    }

    /// Where to read a partition, given that its topic may have been deleted and made anew since `saved`.
    fn in_present_topic(&self, partition: &Partition, saved: Position, context: &StageContext) -> Result<Position> {
        let topic_id = lock(&self.known).0.ids.get(&partition.topic).copied().flatten().or(saved.topic_id);
        let Some((earlier, present)) = saved.topic_id.zip(topic_id).filter(|(earlier, present)| earlier != present)
        else {
            return Ok(Position { topic_id, ..saved });
        };
        if earlier.cluster != present.cluster {
            // A replica of a cluster may have the same offsets.
            let cause = "the checkpoint's offsets are from another cluster, and are taken to hold in this one too";
            Warning::new("cluster", cause).give(&self.read_options, context);
            return Ok(Position { topic_id, ..saved });
        }
        let cause =
            format!("the offset in {partition} is from an earlier topic of that name, which has been made anew");
        if self.read_options.subscription.names(&partition.topic) && !self.read_options.skips_expired {
            let help = "to read the new topic from its start, give the source `.skip_expired()`";
            return Err(self.read_options.error(Failure::Permanent(cause).with_help(Some(help))));
        }
        context.warn(format_args!("{}: {cause}; it is read from its start", self.read_options));
        Ok(Position { topic_id, ..Position::default() })
    }
}

impl<F, Shape> fmt::Debug for Topics<F, Shape> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.read_options, f)
    }
}

impl fmt::Display for ReadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kafka topic {} at {}", self.subscription, self.cluster.address())
    }
}

/// The consumer of each subtask, while it has readers.
#[derive(Default)]
struct Consumers(Mutex<HashMap<usize, Weak<SharedConsumer>>>);

/// What the first subtask of an attempt found out for all.
#[derive(Default)]
struct Beginning(OnceLock<Outcome<Vec<(SplitId, Position)>>>);

impl ReadOptions {
    pub fn error(&self, failure: Failure) -> BoxError {
        error_of(&self.to_string(), failure)
    }

    pub fn consumer(&self, context: &StageContext) -> Result<Arc<SharedConsumer>> {
        let consumers = context.shared::<Consumers>();
        let mut consumers = lock(&consumers.0);
        let slot = consumers.entry(context.subtask().index).or_default();
        let group = self.group.as_deref().unwrap_or(self.cluster.group());
        let start = || SharedConsumer::start(&self.cluster, group, self.retry_timeout, context.waker()).map(Arc::new);
        let consumer = slot.upgrade().map_or_else(start, Ok).map_err(|why| self.error(why))?;
        *slot = Arc::downgrade(&consumer);
        Ok(consumer)
    }

    /// The oldest offset of a partition, and its end.
    pub fn extent(&self, partition: &Partition, context: &StageContext) -> Result<(i64, i64)> {
        let partitions = [partition.clone()];
        self.ask(context, move |read_options, consumer| {
            let lookup = read_options.lookup(consumer, &partitions);
            Ok((lookup.oldest()?[0], lookup.ends()?[0]))
        })
    }

    /// Makes the worker wait for the answer, so it is only for the start and for rare turns.
    fn ask<T: Send + 'static>(
        &self,
        context: &StageContext,
        question: impl Fn(&ReadOptions, &Consumer) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let group = if let Start::Group(group) = &self.start { Some(("group.id", group.as_str())) } else { None };
        let consumer: Consumer = self.cluster.client(group.as_slice()).map_err(|why| self.error(why))?;
        let read_options = self.clone();
        let io_thread = IoThread::start(consumer, &self.to_string(), self.retry_timeout, context)?;
        io_thread.wait_for(move |consumer| question(&read_options, consumer))
    }

    fn lookup<'a>(&self, consumer: &'a Consumer, partitions: &'a [Partition]) -> Lookup<'a> {
        Lookup { consumer, partitions, timeout: client::timeout(self.retry_timeout) }
    }

    fn list(&self, consumer: &Consumer, listing: &mut Listing) -> Outcome {
        self.subscription.list(consumer, client::timeout(self.retry_timeout), listing)
    }

    fn stops(&self, consumer: &Consumer, partitions: &[Partition], end: &End) -> Outcome<Vec<Stop>> {
        self.lookup(consumer, partitions).stops(end, &self.cluster.client(&[client::UNCOMMITTED])?)
    }

    fn first_positions(&self, consumer: &Consumer, listing: &Listing) -> Outcome<Vec<(SplitId, Position)>> {
        let partitions = Vec::from_iter(listing.partitions.iter().cloned());
        let lookup = self.lookup(consumer, &partitions);
        if let Some(End::Offsets(given)) = &self.end {
            lookup.given(given)?;
        }
        let starts = lookup.starts(&self.start)?;
        let stops = self.end.as_ref().map(|end| self.stops(consumer, &partitions, end)).transpose()?;
        let position = |index: usize| Position {
            next: Some(starts[index]),
            stop: stops.as_ref().map(|stops| stops[index]),
            topic_id: listing.ids.get(&partitions[index].topic).copied().flatten(),
        };
        Ok(partitions.iter().enumerate().map(|(index, partition)| (partition.split(), position(index))).collect())
    }
}

impl<F: Format, Shape: Unpack<F>> Source for Topics<F, Shape> {
    type Record = Shape::Record;
    type Reader = PartitionReader<F, Shape>;

    fn properties(&self) -> SourceProperties {
        let properties = SourceProperties::new(self.read_options.to_string()).replayable(true);
        match self.read_options.end {
            Some(_) => properties.bounded(true),
            None => properties.discovers_every(self.read_options.discover_every),
        }
    }

    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Position)>> {
        self.read_options.discover_every.require_positive("`discover_every`").map_err(permanent)?;
        let beginning = context.shared::<Beginning>();
        let found = beginning.0.get_or_init(|| {
            self.survey(is_new, context).map_err(|error| match error.is::<Permanent>() {
                true => Failure::Permanent(error.to_string()),
                false => Failure::Transient(error.to_string()),
            })
        });
        found.clone().map_err(into_error)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        // A worker takes the lock to open a partition, so it is not held while the brokers are asked.
        let (mut listing, asked) = lock(&self.known).clone();
        let is_stale = asked.is_some_and(|asked| asked.elapsed() > duration(self.read_options.discover_every) / 2);
        if is_stale && self.read_options.end.is_none() {
            // The readers report a cluster that is away.
            let _ = self
                .read_options
                .cluster
                .client(&[])
                .and_then(|consumer| self.read_options.list(&consumer, &mut listing));
            *lock(&self.known) = (listing.clone(), Some(Instant::now()));
        }
        Ok(listing.partitions.iter().map(Partition::split).collect())
    }

    fn checkpoint_taken(&self, id: CheckpointId, context: &StageContext) {
        if self.read_options.group.is_some() {
            context.shared::<GroupOffsets>().checkpoint_taken(context.subtask().index, id);
        }
    }

    fn checkpoint_completed(&self, id: CheckpointId, context: &StageContext) {
        let ReadOptions { cluster, group: Some(group), .. } = &self.read_options else { return };
        if let Err(Failure::Transient(cause) | Failure::Permanent(cause)) =
            context.shared::<GroupOffsets>().checkpoint_completed(context.subtask().index, id, cluster, group)
        {
            context.warn(format_args!("{}: cannot commit offsets to the group `{group}`: {cause}", self.read_options));
        }
    }

    fn home_of(&self, split: &SplitId) -> u64 {
        let home = |Partition { topic, number }| (xxh3_64(topic.as_bytes()) >> 32) + u64::from(number.cast_unsigned());
        Partition::of(split).map_or(0, home)
    }

    fn open(&self, split: &SplitId, position: Option<Position>, context: &StageContext) -> Result<Self::Reader> {
        let (partition, subscription) = (Partition::of(split).map_err(permanent)?, &self.read_options.subscription);
        if !subscription.names(&partition.topic) && !subscription.matches(&partition.topic) {
            return Err(permanent(format!(
                "the checkpoint has an offset in {partition}, whose topic the source no longer reads; to start the \
                 source afresh, pass --drop-state {}",
                context.uid()
            )));
        }
        let mut position = self.in_present_topic(&partition, position.unwrap_or_default(), context)?;
        position.stop = match (self.read_options.end.clone(), position.stop) {
            (None, _) => None,
            (Some(_), Some(stop)) => Some(stop),
            (Some(end), None) => {
                let one = [partition.clone()];
                self.read_options
                    .ask(context, move |read_options, consumer| read_options.stops(consumer, &one, &end))?
                    .pop()
            }
        };
        Ok(PartitionReader::new(self.format.clone(), Cursor::open(&self.read_options, partition, position, context)?))
    }
}
