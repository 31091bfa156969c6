//! The source: a split for each partition, with its offset in the checkpoint.

use super::Cluster;
use super::client::{self, Consumer, partitions_of, require_topic};
use super::consumer::SharedConsumer;
use super::message::{Messages, Unpack, Values};
use super::offsets::{End, Lookup, Partition, Position, Start};
use super::reader::{Cursor, PartitionReader};
use crate::formats::{Format, MAX_RECORD_BYTES};
use crate::service::io_thread::{IoThread, error_of, into_error};
use crate::service::retry::{Failure, Outcome, duration};
use crate::{lock, permanent};
use millstream_core::plan::SourceProperties;
use millstream_core::time::{minutes, seconds};
use millstream_core::{BoxError, Permanent, Result, Span};
use millstream_io::source::{Source, SplitId};
use millstream_runtime::StageContext;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

/// Reads every partition of some topics; see [`Cluster::read`]. It joins no consumer group and commits no offsets.
pub struct Topics<F, Shape = Values> {
    read_options: ReadOptions,
    format: F,
    /// The partitions that have been seen, and when the brokers were last asked.
    known: Mutex<(BTreeSet<Partition>, Option<Instant>)>,
    shape: PhantomData<Shape>,
}

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub cluster: Cluster,
    topics: Vec<String>,
    /// Those of `topics` that need not exist yet.
    awaited: Vec<String>,
    start: Start,
    end: Option<End>,
    discover_every: Span,
    retry_timeout: Span,
    pub skips_expired: bool,
    pub max_record_bytes: usize,
}

impl<F> Topics<F> {
    pub(super) fn new(cluster: Cluster, topic: &str, format: F) -> Topics<F> {
        let read_options = ReadOptions {
            cluster,
            topics: vec![topic.into()],
            awaited: Vec::new(),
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
}

impl<F, Shape> Topics<F, Shape> {
    /// Reads this topic too.
    pub fn and_topic(mut self, topic: &str) -> Self {
        self.read_options.topics.push(topic.into());
        self
    }

    /// Reads this topic too, from whenever it exists.
    pub fn and_future_topic(mut self, topic: &str) -> Self {
        self.read_options.awaited.push(topic.into());
        self.and_topic(topic)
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

    /// How long the source retries while the cluster is away, before the job fails. The default is two minutes.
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
        let (partitions, positions) = self.read_options.ask(context, move |read_options, consumer| {
            let partitions = read_options.partitions(consumer)?;
            let list = Vec::from_iter(partitions.iter().cloned());
            Ok((partitions, if is_new { read_options.first_positions(consumer, &list)? } else { Vec::new() }))
        })?;
        *lock(&self.known) = (partitions, Some(Instant::now()));
        if is_new && self.read_options.start == Start::Latest {
            // Until a checkpoint has the offsets, a restart would skip to a later end.
            context.checkpoint_before_reading();
        }
        Ok(positions)
    }
}

impl<F, Shape> fmt::Debug for Topics<F, Shape> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.read_options, f)
    }
}

impl fmt::Display for ReadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kafka topic {} at {}", self.topics.join(", "), self.cluster.address())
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
        let start = || SharedConsumer::start(&self.cluster, self.retry_timeout, context.waker()).map(Arc::new);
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

    fn partitions(&self, consumer: &Consumer) -> Outcome<BTreeSet<Partition>> {
        let mut partitions = BTreeSet::new();
        for topic in &self.topics {
            let timeout = client::timeout(self.retry_timeout);
            let numbers = match self.awaited.contains(topic) {
                true => partitions_of(consumer, topic, timeout)?.unwrap_or_default(),
                false => require_topic(consumer, topic, timeout)?,
            };
            partitions.extend(numbers.into_iter().map(|number| Partition { topic: topic.clone(), number }));
        }
        Ok(partitions)
    }

    fn first_positions(&self, consumer: &Consumer, partitions: &[Partition]) -> Outcome<Vec<(SplitId, Position)>> {
        let lookup = self.lookup(consumer, partitions);
        if let Some(End::Offsets(given)) = &self.end {
            lookup.given(given)?;
        }
        let (starts, stops) =
            (lookup.starts(&self.start)?, self.end.as_ref().map(|end| lookup.stops(end)).transpose()?);
        let position =
            |index: usize| Position { next: Some(starts[index]), stop: stops.as_ref().map(|stops| stops[index]) };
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
        let (partitions, asked) = &mut *lock(&self.known);
        let is_stale = asked.is_some_and(|asked| asked.elapsed() > duration(self.read_options.discover_every) / 2);
        if is_stale && self.read_options.end.is_none() {
            // The readers report a cluster that is away.
            let found =
                self.read_options.cluster.client(&[]).and_then(|consumer| self.read_options.partitions(&consumer));
            partitions.extend(found.unwrap_or_default());
            *asked = Some(Instant::now());
        }
        Ok(partitions.iter().map(Partition::split).collect())
    }

    fn home_of(&self, split: &SplitId) -> u64 {
        let home = |Partition { topic, number }| (xxh3_64(topic.as_bytes()) >> 32) + u64::from(number.cast_unsigned());
        Partition::of(split).map_or(0, home)
    }

    fn open(&self, split: &SplitId, position: Option<Position>, context: &StageContext) -> Result<Self::Reader> {
        let (partition, mut position) = (Partition::of(split).map_err(permanent)?, position.unwrap_or_default());
        if !self.read_options.topics.contains(&partition.topic) {
            return Err(permanent(format!(
                "the checkpoint has an offset in {partition}, whose topic the source no longer reads; to start the \
                 source afresh, pass --drop-state {}",
                context.uid()
            )));
        }
        position.stop = match (self.read_options.end.clone(), position.stop) {
            (None, _) => None,
            (Some(_), Some(stop)) => Some(stop),
            (Some(end), None) => {
                let one = [partition.clone()];
                self.read_options
                    .ask(context, move |read_options, consumer| read_options.lookup(consumer, &one).stops(&end))?
                    .pop()
            }
        };
        Ok(PartitionReader::new(self.format.clone(), Cursor::open(&self.read_options, partition, position, context)?))
    }
}
