//! The calls of the marker protocol, on a real cluster. They block, and run on an I/O thread.

use super::admin::Admin;
use super::client::{self, Consumer, failure_of};
use super::message::Packed;
use super::metadata::{find_topic, require_topic};
use super::offsets::{Lookup, Partition, list_of};
use super::output::{Output, Survey};
use super::producer::Producer;
use super::protocol::{Broker, Isolation, Topic};
use crate::service::retry::Outcome;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(20);
const FENCED_AT_ONCE: usize = 16;

pub struct RealBroker {
    output: Output,
    survey: Survey,
    progress: [Partition; 1],
    timeout: Duration,
    /// It is kept from asking for the last stable offset until it has read the topic.
    committed_reader: Option<Consumer>,
}

impl RealBroker {
    pub fn new(output: Output, survey: Survey, progress_topic: String) -> RealBroker {
        let (progress, timeout) =
            ([Partition { topic: progress_topic, number: 0 }], client::timeout(output.retry_timeout));
        RealBroker { output, survey, progress, timeout, committed_reader: None }
    }

    pub fn has_progress_topic(&self) -> Outcome<bool> {
        Ok(find_topic(&self.output.cluster.client(&[])?, &self.progress[0].topic, self.timeout)?.is_some())
    }

    fn take_reader(&mut self, isolation: Isolation) -> Outcome<Consumer> {
        if let Some(reader) = self.committed_reader.take_if(|_| isolation == Isolation::Committed) {
            return Ok(reader);
        }
        let level = if isolation == Isolation::Committed { "read_committed" } else { "read_uncommitted" };
        // With a rack it could read from a follower that lags, and a topic that the broker makes is not compacted.
        self.output.cluster.client(&[
            ("group.id", self.output.cluster.group()),
            ("isolation.level", level),
            ("client.rack", ""),
            ("allow.auto.create.topics", "false"),
            ("fetch.wait.max.ms", "10"),
        ])
    }

    fn lookup<'a>(&'a self, consumer: &'a Consumer) -> Lookup<'a> {
        Lookup { consumer, partitions: &self.progress, timeout: self.timeout }
    }

    fn read_between(
        &self,
        reader: &Consumer,
        (start, end): (i64, i64),
        each: &mut dyn FnMut(&[u8], Option<&[u8]>),
    ) -> KafkaResult<i64> {
        reader.assign(&list_of([(&self.progress[0], Offset::Offset(start))])?)?;
        let (mut next, mut moved) = (start, Instant::now());
        while next < end {
            let position = match reader.poll(PAUSE) {
                Some(Ok(message)) => {
                    each(message.key().unwrap_or_default(), message.payload());
                    Some(message.offset() + 1)
                }
                // A new leader reports the end too early. The errors concern other brokers, or a group that the reader
                // does not join. The control records of transactions move the position, and give no message.
                None
                | Some(Err(
                    KafkaError::PartitionEOF(_)
                    | KafkaError::MessageConsumption(
                        Code::BrokerTransportFailure | Code::Resolve | Code::GroupAuthorizationFailed,
                    ),
                )) => reader.position()?.elements().first().and_then(|element| element.offset().to_raw()),
                Some(Err(error)) => return Err(error),
            };
            match position.filter(|&position| position > next) {
                Some(position) => (next, moved) = (position, Instant::now()),
                None if moved.elapsed() > self.timeout => return Err(KafkaError::NoMessageReceived),
                None => {}
            }
        }
        Ok(next)
    }
}

impl Broker for RealBroker {
    type Producer = Producer;

    fn prepare_topics(&mut self) -> Outcome {
        let (consumer, name) = (self.output.cluster.client(&[])?, &self.progress[0].topic);
        if find_topic(&consumer, name, self.timeout)?.is_some() {
            return Ok(());
        }
        let output = require_topic(&consumer, &self.output.topic, self.timeout)?;
        Admin::new(&self.output.cluster, self.timeout)?.create_progress_topic(name, &output)?;
        // The brokers hear of a topic a moment after it is made, which is no reason for a warning.
        let created = Instant::now();
        while self.end_of_progress(Isolation::Uncommitted).is_err() && created.elapsed() < self.timeout {
            self.pause();
        }
        Ok(())
    }

    fn init(&mut self, id: &str) -> Outcome<Producer> {
        Producer::transactional(&self.output, &self.survey, id)
    }

    fn fence(&mut self, ids: &[String]) -> Outcome {
        let fence = |id| Producer::transactional(&self.output, &self.survey, id).map(drop);
        ids.chunks(FENCED_AT_ONCE).try_for_each(|ids| {
            std::thread::scope(|scope| {
                let threads = Vec::from_iter(ids.iter().map(|id| scope.spawn(move || fence(id))));
                threads
                    .into_iter()
                    .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }

    fn send(&mut self, producer: &mut Producer, topic: Topic, messages: &[Packed]) -> Outcome {
        producer.begin()?;
        match topic {
            Topic::Output => producer.send_output(&self.output, &mut self.survey, messages),
            Topic::Progress => producer.send(&self.progress[0].topic, 0, messages),
        }
    }

    fn commit(&mut self, mut producer: Producer) -> Outcome<Option<Producer>> {
        Ok(producer.commit()?.then_some(producer))
    }

    fn end_of_progress(&mut self, isolation: Isolation) -> Outcome<i64> {
        if isolation == Isolation::Uncommitted {
            return Ok(self.lookup(&self.output.cluster.client(&[client::UNCOMMITTED])?).ends()?[0]);
        }
        let reader = self.take_reader(isolation)?;
        let end = self.lookup(&reader).ends()?[0];
        self.committed_reader = Some(reader);
        Ok(end)
    }

    fn read_progress(
        &mut self,
        isolation: Isolation,
        end: i64,
        each: &mut dyn FnMut(&[u8], Option<&[u8]>),
    ) -> Outcome<i64> {
        let reader = self.take_reader(isolation)?;
        let start = self.lookup(&reader).oldest()?[0];
        self.read_between(&reader, (start, end), each).map_err(|error| failure_of(&reader, &error))
    }

    fn pause(&mut self) {
        std::thread::sleep(PAUSE);
    }
}
