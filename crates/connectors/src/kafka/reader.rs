//! Reads one partition from the queue that librdkafka fills for it.

use super::client::Listener;
use super::consumer::{Gauges, SharedConsumer};
use super::group::GroupOffsets;
use super::message::{Unpack, schema_header};
use super::offsets::{Partition, Position};
use super::source::ReadOptions;
use crate::formats::Format;
use crate::service::io_thread::error_of;
use crate::service::retry::Failure;
use millstream_core::{BadRecord, BoxError, RecordPlace, Result};
use millstream_io::source::{Read, SplitReader};
use millstream_runtime::StageContext;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Message as Fetched, OwnedMessage};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

pub struct PartitionReader<F, Shape> {
    format: F,
    cursor: Cursor,
    shape: PhantomData<Shape>,
}

/// The part of a reader that does not depend on the type of its records.
pub struct Cursor {
    // Dropped before the consumer that it belongs to.
    queue: PartitionQueue<Listener>,
    consumer: Arc<SharedConsumer>,
    gauges: Arc<Gauges>,
    read_options: ReadOptions,
    partition: Partition,
    position: Position,
    /// The last thing in the queue was the end of the log.
    is_at_end: bool,
    /// It has left the queue, and waits for its schema.
    held: Option<OwnedMessage>,
    /// The next offset, for the commits to a consumer group.
    published: Arc<AtomicI64>,
    context: StageContext,
}

impl Cursor {
    pub fn open(
        read_options: &ReadOptions,
        partition: Partition,
        position: Position,
        context: &StageContext,
    ) -> Result<Cursor> {
        let consumer = read_options.consumer(context)?;
        let may_vanish = !read_options.subscription.names(&partition.topic);
        let (queue, gauges) =
            consumer.attach(&partition, position.next, may_vanish).map_err(|why| read_options.error(why))?;
        let published = context.shared::<GroupOffsets>().register(context.subtask().index, &partition, position.next);
        let (read_options, context) = (read_options.clone(), context.clone());
        Ok(Cursor {
            queue,
            consumer,
            gauges,
            read_options,
            partition,
            position,
            is_at_end: false,
            held: None,
            published,
            context,
        })
    }

    fn next(&self) -> Option<i64> {
        if let Some(message) = &self.held {
            return Some(message.offset());
        }
        let passed = self.gauges.passed.load(Ordering::Relaxed);
        // The client's position passes the message at which a bounded reader stops.
        let passed = self.position.stop.map_or(passed, |stop| passed.min(stop.before));
        self.position.next.max(Some(passed).filter(|&passed| passed >= 0))
    }

    fn publish(&self) {
        self.published.store(self.next().unwrap_or(-1), Ordering::Relaxed);
    }

    /// Gives `Pending` if the format has yet to fetch the message's schema.
    fn unpack<F: Format, Shape: Unpack<F>>(
        &self,
        format: &mut F,
        message: &impl Fetched,
    ) -> Result<Read<Shape::Record>> {
        let (bytes, limit) = (message.payload().unwrap_or_default(), self.read_options.max_record_bytes);
        if F::NAMES_SCHEMAS && format.poll_schema(bytes, schema_header(message), &self.context)?.is_pending() {
            return Ok(Read::Pending);
        }
        let record = match bytes.len() {
            size if size > limit => Err(format!("it has {size} bytes, and `max_record_bytes` is {limit}")),
            _ => Shape::unpack(format, message),
        };
        while let Some(warning) = format.take_warning() {
            warning
                .give(format_args!("Kafka partition {}, offset {}", self.partition, message.offset()), &self.context);
        }
        record.map(Read::Record).map_err(|cause| {
            let (partition, offset) = (self.partition.to_string(), message.offset().cast_unsigned());
            let kept = &bytes[..bytes.len().min(limit)];
            let mut bad = BadRecord::new(RecordPlace::Offset { partition, offset }, kept, cause);
            bad.is_cut = kept.len() < bytes.len();
            bad.into()
        })
    }

    fn read<F: Format, Shape: Unpack<F>>(&mut self, format: &mut F) -> Result<Read<Shape::Record>> {
        if F::NAMES_SCHEMAS
            && let Some(message) = &self.held
        {
            let read = self.unpack::<F, Shape>(format, message);
            self.held.take_if(|_| !matches!(read, Ok(Read::Pending)));
            return read;
        }
        while !self.has_ended() {
            let error = match self.queue.poll(Duration::ZERO) {
                None => return self.hear_news().map(|()| Read::Pending),
                Some(Err(error)) => error,
                Some(Ok(message)) if self.position.stop.is_some_and(|stop| message.offset() >= stop.before) => break,
                Some(Ok(message)) => {
                    (self.position.next, self.is_at_end) = (Some(message.offset() + 1), false);
                    let read = self.unpack::<F, Shape>(format, &message);
                    if matches!(read, Ok(Read::Pending)) {
                        self.held = Some(message.detach());
                    }
                    return read;
                }
            };
            self.handle(&error)?;
        }
        // Only messages that readers never see are left before the stop.
        self.position.next = self.position.next.max(self.position.stop.map(|stop| stop.before));
        Ok(Read::End)
    }

    fn has_ended(&self) -> bool {
        self.position.stop.is_some_and(|stop| {
            self.next() >= Some(stop.before)
                || (stop.was_reached && self.is_at_end)
                || self.gauges.is_absent.load(Ordering::Relaxed)
        })
    }

    fn hear_news(&self) -> Result {
        if let Some(warning) = self.consumer.news().map_err(|why| self.read_options.error(why))? {
            self.context.warn(format_args!("{}: {warning}", self.read_options));
        }
        Ok(())
    }

    #[cold]
    fn handle(&mut self, error: &KafkaError) -> Result {
        match error {
            KafkaError::PartitionEOF(_) => self.is_at_end = true,
            KafkaError::MessageConsumption(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                self.cross_gap(error)?;
            }
            // The client gets over these by itself, and the watcher notices if it does not.
            KafkaError::MessageConsumption(
                Code::BrokerTransportFailure
                | Code::UnknownPartition
                | Code::UnknownTopic
                | Code::UnknownTopicId
                | Code::UnknownTopicOrPartition
                | Code::AllBrokersDown
                | Code::NotLeaderForPartition
                | Code::RequestTimedOut,
            ) => {}
            // It would skip a batch that it cannot decode, so no other error is passed over.
            _ => return Err(self.error(self.consumer.judge(error))),
        }
        Ok(())
    }

    fn cross_gap(&mut self, error: &KafkaError) -> Result {
        let cause = self.consumer.judge(error);
        let (oldest, end) = self.read_options.extent(&self.partition, &self.context)?;
        match self.next() {
            Some(next) if next < oldest => {
                let last = self.position.stop.map_or(oldest, |stop| stop.before.min(oldest)) - 1;
                let gap = format!("offsets {next} to {last} were deleted before they were read");
                if !self.read_options.skips_expired {
                    let help = "to go on from the oldest message that is left, give the source `.skip_expired()`";
                    return Err(self.error(Failure::Permanent(format!("{gap}\nhelp: {help}"))));
                }
                self.context.warn(format_args!("Kafka partition {}: {gap}", self.partition));
                self.position.next = Some(oldest);
                self.consumer.seek(&self.partition, oldest).map_err(|why| self.error(why))
            }
            Some(next) if next > end || error.rdkafka_error_code() == Some(Code::LogTruncation) => {
                Err(self.error(Failure::Permanent(format!(
                    "offset {next} is to be read next, but the log ends at {end}; it has been cut, or made anew"
                ))))
            }
            _ => Err(self.error(cause)),
        }
    }

    fn error(&self, failure: Failure) -> BoxError {
        error_of(&format!("Kafka partition {} at {}", self.partition, self.read_options.cluster.address()), failure)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.consumer.detach(&self.partition);
    }
}

impl<F, Shape> PartitionReader<F, Shape> {
    pub(super) fn new(format: F, cursor: Cursor) -> Self {
        PartitionReader { format, cursor, shape: PhantomData }
    }
}

impl<F: Format, Shape: Unpack<F>> SplitReader for PartitionReader<F, Shape> {
    type Record = Shape::Record;
    type Position = Position;

    fn read(&mut self) -> Result<Read<Shape::Record>> {
        let read = self.cursor.read::<F, Shape>(&mut self.format);
        self.cursor.publish();
        read
    }

    fn position(&self) -> Position {
        Position { next: self.cursor.next(), ..self.cursor.position }
    }

    fn is_behind(&self) -> bool {
        // A partition that cannot be reached, or that a transaction blocks, is not idle: its messages would come late.
        let cursor = &self.cursor;
        let is_blocked = cursor.next().unwrap_or(0) <= cursor.gauges.blocked_at.load(Ordering::Relaxed);
        !self.is_absent() && (!cursor.is_at_end || is_blocked || cursor.consumer.is_away())
    }

    fn is_absent(&self) -> bool {
        self.cursor.gauges.is_absent.load(Ordering::Relaxed) && self.cursor.held.is_none()
    }

    fn reopens_cheaply(&self) -> bool {
        false
    }

    fn lag(&self) -> Option<u64> {
        let end = Some(self.cursor.gauges.end.load(Ordering::Relaxed)).filter(|&end| end >= 0)?;
        let end = self.cursor.position.stop.map_or(end, |stop| stop.before.min(end));
        Some((end - self.cursor.next().or(self.cursor.is_at_end.then_some(end))?).max(0).cast_unsigned())
    }
}
