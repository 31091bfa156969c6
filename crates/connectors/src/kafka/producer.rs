//! A producer, with or without transactions. Its calls block, and run on an I/O thread.

use super::client::{self, Listener};
use super::message::Packed;
use super::output::{Output, Survey};
use crate::service::io_thread::STOP_GRACE;
use crate::service::retry::{Failure, Outcome, duration};
use crate::service::writer::{Batch, Destination};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(1);
const PAUSE: Duration = Duration::from_millis(50);
/// A long call is made in parts of this length, between which it looks whether the job is stopping.
const SLICE: Duration = Duration::from_secs(1);
/// A whole batch must be sent in this time. Brokers allow at most 15 minutes by default.
const TRANSACTION_MILLIS: u64 = 600_000;
/// The client repeats no request sooner than four fifths of its backoff, so a quicker commit was sent only once.
const BACKOFF: [(&str, &str); 2] = [("retry.backoff.ms", "250"), ("retry.backoff.max.ms", "1000")];
const QUICK_COMMIT: Duration = Duration::from_millis(200);

pub struct Producer {
    client: BaseProducer<Listener>,
    sent: u64,
    /// When the open transaction began.
    began: Option<Instant>,
    transaction_timeout: Duration,
    /// How long it may go without progress.
    timeout: Duration,
    is_stopping: Arc<AtomicBool>,
}

impl Producer {
    fn new(output: &Output, survey: &Survey, settings: &[(&str, &str)]) -> Outcome<Producer> {
        let limits = std::iter::once(&survey.rules).chain(survey.dead_letters.iter().map(|(_, rules)| rules));
        let batch_bytes = limits.map(|rules| rules.client_batch_bytes(&output.cluster)).fold(usize::MAX, usize::min);
        let client: BaseProducer<Listener> =
            output.cluster.client(&[settings, &[("batch.size", &batch_bytes.to_string())]].concat())?;
        // This serves the request for a first token.
        client.poll(Duration::ZERO);
        Ok(Producer {
            client,
            sent: 0,
            began: None,
            transaction_timeout: Duration::MAX,
            // It is long, since the client's own retries repeat no message, and ours may.
            timeout: duration(output.retry_timeout)
                .clamp(client::timeout(output.retry_timeout), Duration::from_secs(30)),
            is_stopping: Arc::clone(&output.is_stopping),
        })
    }

    /// Fences every earlier producer with this id.
    pub fn transactional(output: &Output, survey: &Survey, id: &str) -> Outcome<Producer> {
        let millis = output.cluster.number("transaction.timeout.ms").unwrap_or(TRANSACTION_MILLIS);
        let settings = [("transactional.id", id), ("transaction.timeout.ms", &millis.to_string())];
        let mut producer = Producer::new(output, survey, &[settings, BACKOFF].concat())?;
        producer.transaction_timeout = Duration::from_millis(millis);
        match producer.resume(|client| client.init_transactions(SLICE)) {
            Ok(()) => Ok(producer),
            Err(error) => Err(producer.failure(&error).with_help(match error.rdkafka_error_code() {
                Some(Code::InvalidTransactionTimeout) => Some(format!(
                    "`transaction.timeout.ms` is {millis}; set it to at most the brokers' `transaction.max.timeout.ms`"
                )),
                Some(Code::OperationTimedOut | Code::CoordinatorNotAvailable) => Some(
                    "transactions need as many brokers as their `transaction.state.log.replication.factor`, which is 3 \
                     by default"
                        .into(),
                ),
                _ => None,
            })),
        }
    }

    fn patience(&self) -> Duration {
        if self.is_stopping.load(Ordering::Relaxed) { self.timeout.min(STOP_GRACE) } else { self.timeout }
    }

    /// Repeats a transactional call that has run out of time, which the client takes as waiting on.
    fn resume(&self, call: impl Fn(&BaseProducer<Listener>) -> KafkaResult<()>) -> KafkaResult<()> {
        let started = Instant::now();
        loop {
            match call(&self.client) {
                Err(KafkaError::Transaction(error)) if error.is_retriable() && started.elapsed() < self.patience() => {
                    self.client.poll(PAUSE);
                }
                settled => return settled,
            }
        }
    }

    fn failure(&self, error: &KafkaError) -> Failure {
        self.client.poll(PAUSE);
        // After a refusal every later call fails too, with an error that does not name the cause.
        let undelivered = self.client.context().deliveries().err();
        let is_overdue = self.began.is_some_and(|began| began.elapsed() >= self.transaction_timeout);
        self.client.context().judge(undelivered.as_ref().unwrap_or(error)).with_help(is_overdue.then(|| {
            format!(
                "the transaction has outlasted `transaction.timeout.ms`, which is {}",
                self.transaction_timeout.as_millis()
            )
        }))
    }

    pub fn begin(&mut self) -> Outcome {
        if self.began.is_none() {
            self.client.begin_transaction().map_err(|error| self.failure(&error))?;
            self.began = Some(Instant::now());
        }
        Ok(())
    }

    /// Returns whether the request was surely sent only once.
    pub fn commit(&mut self) -> Outcome<bool> {
        let started = Instant::now();
        self.resume(|client| client.commit_transaction(SLICE)).map_err(|error| self.failure(&error))?;
        self.began = None;
        Ok(started.elapsed() < QUICK_COMMIT)
    }

    /// Returns once the brokers have acknowledged every message.
    pub fn send(&mut self, topic: &str, partition: i32, messages: &[Packed]) -> Outcome {
        for message in messages {
            self.enqueue(topic, Some(partition), message)?;
        }
        self.await_deliveries()
    }

    /// The same for the sink's records, of which those that the topic would refuse go to dead letters.
    pub fn send_output(&mut self, output: &Output, survey: &mut Survey, messages: &[Packed]) -> Outcome {
        let route = |message| {
            if let Some((topic, rules)) = &survey.dead_letters
                && let Some(cause) = survey.rules.refusal(message)
            {
                return self.enqueue(topic, None, &rules.dead_letter(message, &output.topic, &cause));
            }
            self.enqueue(&output.topic, None, message)
        };
        match messages.iter().try_for_each(route).and_then(|()| self.await_deliveries()) {
            Err(Failure::Permanent(cause)) if self.client.context().has_refusal() => {
                // The topic's configuration may have changed since it was read.
                let earlier = std::mem::replace(survey, output.survey()?);
                let is_explained = messages.iter().any(|message| survey.rules.refusal(message).is_some());
                Err(match survey.dead_letters {
                    None if is_explained => Failure::Permanent(cause).with_help(Some(DEAD_LETTER_HELP)),
                    _ if earlier != *survey => Failure::Transient(cause),
                    _ => Failure::Permanent(cause),
                })
            }
            outcome => outcome,
        }
    }

    fn enqueue(&mut self, topic: &str, partition: Option<i32>, message: &Packed) -> Outcome {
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
            if error.rdkafka_error_code() != Some(Code::QueueFull) || self.client.in_flight_count() == 0 {
                return Err(self.failure(&error));
            }
            self.await_deliveries()?;
            record = returned;
        }
        self.sent += 1;
        Ok(())
    }

    fn await_deliveries(&self) -> Outcome {
        let (mut seen, mut since) = (0, Instant::now());
        loop {
            self.client.poll(POLL);
            match self.client.context().deliveries() {
                Ok(delivered) if delivered == self.sent => break,
                Ok(delivered) if delivered > seen => (seen, since) = (delivered, Instant::now()),
                Ok(_) if since.elapsed() < self.patience() => {}
                Ok(_) => return Err(self.failure(&KafkaError::MessageProduction(Code::MessageTimedOut))),
                Err(error) => return Err(self.failure(&error)),
            }
        }
        self.client.context().forget_complaint();
        Ok(())
    }
}

pub const DEAD_LETTER_HELP: &str = "to put such messages aside and go on, give the sink `.dead_letters(topic)`";

/// At-least-once output.
pub struct Plain {
    output: Output,
    survey: Survey,
    producer: Option<Producer>,
}

impl Plain {
    pub fn new(output: Output, survey: Survey) -> Plain {
        Plain { output, survey, producer: None }
    }
}

impl Destination for Plain {
    type Item = Packed;

    fn take_over(&mut self, _: &[Batch<Packed>]) -> Outcome {
        Ok(())
    }

    fn deliver(&mut self, batch: &Batch<Packed>) -> Outcome {
        let mut producer = self.producer.take().map_or_else(|| Producer::new(&self.output, &self.survey, &[]), Ok)?;
        producer.send_output(&self.output, &mut self.survey, &batch.items)?;
        self.producer = Some(producer);
        Ok(())
    }

    fn retire(&mut self) -> Outcome {
        Ok(())
    }
}
