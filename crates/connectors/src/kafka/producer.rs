//! The sink's calls to a real cluster. They block, and run on an I/O thread's thread.

use super::Cluster;
use super::client::{self, Consumer, Listener, failure_of, partitions_of, require_topic};
use super::message::Packed;
use super::offsets::{Lookup, Partition, list_of};
use super::protocol::{Broker, Isolation, Topic};
use crate::service::retry::{Failure, Outcome, duration};
use crate::service::writer::{Batch, Destination};
use millstream_core::Span;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use rdkafka::{Message as _, Offset};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(1);
const PAUSE: Duration = Duration::from_millis(50);
const FENCED_AT_ONCE: usize = 16;

pub struct Producer {
    client: BaseProducer<Listener>,
    sent: u64,
    is_in_transaction: bool,
    /// How long it may go without progress.
    timeout: Duration,
}

impl Producer {
    fn new(cluster: &Cluster, settings: &[(&str, &str)], retry_timeout: Span) -> Outcome<Producer> {
        // It is long, since the client's own retries repeat no message, and ours may.
        let timeout = duration(retry_timeout).clamp(client::timeout(retry_timeout), Duration::from_secs(30));
        Ok(Producer { client: cluster.client(settings)?, sent: 0, is_in_transaction: false, timeout })
    }

    fn check(&self, result: KafkaResult<()>) -> Outcome {
        result.map_err(|error| {
            self.client.poll(PAUSE);
            self.client.context().judge(&error)
        })
    }

    /// Returns once the brokers have acknowledged every message.
    fn send(&mut self, topic: &str, partition: Option<i32>, messages: &[Packed]) -> Outcome {
        for message in messages {
            let add = |headers: OwnedHeaders, (key, value): &(String, Option<serde_bytes::ByteBuf>)| {
                headers.insert(Header { key, value: value.as_deref() })
            };
            let mut record = BaseRecord {
                topic,
                partition,
                payload: message.value.as_deref(),
                key: message.key.as_deref(),
                timestamp: message.timestamp,
                headers: (!message.headers.is_empty()).then(|| message.headers.iter().fold(OwnedHeaders::new(), add)),
                delivery_opaque: (),
            };
            while let Err((error, returned)) = self.client.send(record) {
                let is_full = error.rdkafka_error_code() == Some(Code::QueueFull) && self.client.in_flight_count() > 0;
                if is_full {
                    self.await_deliveries()?
                } else {
                    self.check(Err(error))?
                }
                record = returned;
            }
            self.sent += 1;
        }
        self.await_deliveries()
    }

    fn await_deliveries(&self) -> Outcome {
        let (mut seen, mut since) = (0, Instant::now());
        loop {
            self.client.poll(POLL);
            match self.client.context().deliveries() {
                Ok(delivered) if delivered == self.sent => break,
                Ok(delivered) if delivered > seen => (seen, since) = (delivered, Instant::now()),
                Ok(_) if since.elapsed() < self.timeout => {}
                Ok(_) => return self.check(Err(KafkaError::MessageProduction(Code::MessageTimedOut))),
                Err(error) => return self.check(Err(error)),
            }
        }
        self.client.context().forget_complaint();
        Ok(())
    }
}

/// A topic of a cluster.
#[derive(Clone, Debug)]
pub struct Output {
    pub cluster: Cluster,
    pub topic: String,
    pub retry_timeout: Span,
}

/// At-least-once output.
pub struct Plain(Output, Option<Producer>);

impl Plain {
    pub fn new(output: Output) -> Plain {
        Plain(output, None)
    }
}

impl Destination for Plain {
    type Item = Packed;

    fn take_over(&mut self, _: &[Batch<Packed>]) -> Outcome {
        require_topic(&self.0.cluster.client(&[])?, &self.0.topic, client::timeout(self.0.retry_timeout)).map(drop)
    }

    fn deliver(&mut self, batch: &Batch<Packed>) -> Outcome {
        let mut producer =
            self.1.take().map_or_else(|| Producer::new(&self.0.cluster, &[], self.0.retry_timeout), Ok)?;
        producer.send(&self.0.topic, None, &batch.items).map(|()| self.1 = Some(producer))
    }

    fn retire(&mut self) -> Outcome {
        Ok(())
    }
}

pub struct RealBroker {
    output: Output,
    progress: [Partition; 1],
    timeout: Duration,
    /// By isolation. Each is dropped once it has read the topic.
    readers: [Option<Consumer>; 2],
}

impl RealBroker {
    pub fn new(output: Output, progress_topic: String) -> RealBroker {
        let (progress, timeout) =
            ([Partition { topic: progress_topic, number: 0 }], client::timeout(output.retry_timeout));
        RealBroker { output, progress, timeout, readers: [None, None] }
    }

    fn take_reader(&mut self, isolation: Isolation) -> Outcome<Consumer> {
        let level = if isolation == Isolation::Committed { "read_committed" } else { "read_uncommitted" };
        // With a rack it could read from a follower that lags, and a topic that the broker makes is not compacted.
        let settings = [
            ("isolation.level", level),
            ("client.rack", ""),
            ("allow.auto.create.topics", "false"),
            ("fetch.wait.max.ms", "10"),
        ];
        self.readers[isolation as usize].take().map_or_else(|| self.output.cluster.client(&settings), Ok)
    }

    fn create_progress_topic(&self) -> Outcome {
        let (admin, name): (AdminClient<Listener>, _) = (self.output.cluster.client(&[])?, &self.progress[0].topic);
        let topic = NewTopic::new(name, 1, TopicReplication::Fixed(-1)).set("cleanup.policy", "compact");
        let options = AdminOptions::new().request_timeout(Some(self.timeout)).operation_timeout(Some(self.timeout));
        let mut request = std::pin::pin!(admin.create_topics([&topic], &options));
        let answer = loop {
            match request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(answer) => break answer,
                Poll::Pending => std::thread::sleep(PAUSE),
            }
        };
        let cause = match answer.map(|mut results| results.pop()) {
            Ok(None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists)))) => return Ok(()),
            Ok(Some(Err((_, code)))) => code.to_string(),
            Err(error) => error.to_string(),
        };
        Err(Failure::Transient(format!(
            "cannot create the progress topic `{name}`, which needs one partition and cleanup.policy=compact: {cause}"
        )))
    }
}

fn init(output: &Output, id: &str) -> Outcome<Producer> {
    let producer = Producer::new(&output.cluster, &[("transactional.id", id)], output.retry_timeout)?;
    producer.check(producer.client.init_transactions(producer.timeout)).map(|()| producer)
}

impl Broker for RealBroker {
    type Producer = Producer;

    fn prepare_topics(&mut self) -> Outcome {
        let (reader, timeout) = (self.take_reader(Isolation::Uncommitted)?, self.timeout);
        require_topic(&reader, &self.output.topic, timeout)?;
        if partitions_of(&reader, &self.progress[0].topic, timeout)?.is_none() {
            self.create_progress_topic()?;
        }
        Ok(())
    }

    fn init(&mut self, id: &str) -> Outcome<Producer> {
        init(&self.output, id)
    }

    fn fence(&mut self, ids: &[String]) -> Outcome {
        let output = &self.output;
        ids.chunks(FENCED_AT_ONCE).try_for_each(|ids| {
            std::thread::scope(|scope| {
                let threads = Vec::from_iter(ids.iter().map(|id| scope.spawn(move || init(output, id).map(drop))));
                threads
                    .into_iter()
                    .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }

    fn send(&mut self, producer: &mut Producer, topic: Topic, messages: &[Packed]) -> Outcome {
        if !std::mem::replace(&mut producer.is_in_transaction, true) {
            producer.check(producer.client.begin_transaction())?;
        }
        match topic {
            Topic::Output => producer.send(&self.output.topic, None, messages),
            Topic::Progress => producer.send(&self.progress[0].topic, Some(0), messages),
        }
    }

    fn commit(&mut self, producer: &mut Producer) -> Outcome {
        producer.is_in_transaction = false;
        producer.check(producer.client.commit_transaction(producer.timeout))
    }

    fn end_of_progress(&mut self, isolation: Isolation) -> Outcome<i64> {
        let consumer = self.take_reader(isolation)?;
        let end = Lookup { consumer: &consumer, partitions: &self.progress, timeout: self.timeout }.ends()?[0];
        self.readers[isolation as usize] = Some(consumer).filter(|_| isolation == Isolation::Committed);
        Ok(end)
    }

    fn read_progress(&mut self, isolation: Isolation, each: &mut dyn FnMut(&[u8], Option<&[u8]>)) -> Outcome {
        let reader = self.take_reader(isolation)?;
        let list = list_of([(&self.progress[0], Offset::Beginning)]);
        let mut reported = Instant::now();
        let mut result = list.and_then(|list| reader.assign(&list));
        while result.is_ok() {
            match reader.poll(PAUSE) {
                Some(Ok(message)) => {
                    each(message.key().unwrap_or_default(), message.payload());
                    reported = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                // These concern other brokers, or a group that it does not join.
                None
                | Some(Err(KafkaError::MessageConsumption(
                    Code::BrokerTransportFailure | Code::Resolve | Code::GroupAuthorizationFailed,
                ))) if reported.elapsed() < self.timeout => {}
                None => result = Err(KafkaError::NoMessageReceived),
                Some(Err(error)) => result = Err(error),
            }
        }
        result.map_err(|error| failure_of(&reader, &error))
    }

    fn pause(&mut self) {
        std::thread::sleep(PAUSE);
    }
}
