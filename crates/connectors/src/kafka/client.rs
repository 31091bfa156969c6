//! Makes librdkafka's clients, and words their errors with no secret in them.

use super::Cluster;
use crate::service::retry::{Failure, Outcome, duration};
use crate::{Secret, lock};
use millstream_core::Span;
use rdkafka::ClientContext;
use rdkafka::config::{ClientConfig, FromClientConfigAndContext};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use std::sync::Mutex;
use std::time::Duration;

pub type Consumer = BaseConsumer<Listener>;

/// Settings that the user may not change.
const FIXED: [(&str, &str); 7] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("delivery.report.only.error", "false"),
];

const DEFAULTS: [(&str, &str); 8] = [
    ("client.id", "millstream"),
    // The client wants one even though it joins no group.
    ("group.id", "millstream"),
    ("partitioner", "murmur2_random"),
    ("allow.auto.create.topics", "false"),
    ("check.crcs", "true"),
    ("socket.keepalive.enable", "true"),
    // For each partition. A full queue would otherwise stop its fetches for a second.
    ("queued.max.messages.kbytes", "4096"),
    ("fetch.queue.backoff.ms", "10"),
];

/// How long one request may take, for a connector that retries for `retry_timeout`.
pub fn timeout(retry_timeout: Span) -> Duration {
    duration(retry_timeout).clamp(Duration::from_secs(2), Duration::from_secs(10))
}

impl Cluster {
    /// The brokers, for messages.
    pub(super) fn address(&self) -> &str {
        if self.brokers.reveal().contains('@') { "a wrong address" } else { self.brokers.reveal() }
    }

    /// A client with the user's settings, and then `overrides`.
    pub(super) fn client<C: FromClientConfigAndContext<Listener>>(&self, overrides: &[(&str, &str)]) -> Outcome<C> {
        if self.brokers.reveal().trim().is_empty() || self.brokers.reveal().contains('@') {
            let form = "give the brokers as `host:port,host:port`, and a password as the setting `sasl.password`";
            return Err(Failure::Permanent(form.into()));
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.brokers.reveal());
        for (name, value) in DEFAULTS.into_iter().chain(FIXED) {
            config.set(name, value);
        }
        for (name, value) in &self.settings {
            let is_changed = FIXED.iter().any(|&(fixed, wanted)| fixed == name && wanted != value.reveal());
            if is_changed || name == "transactional.id" {
                return Err(Failure::Permanent(format!(
                    "the connector's guarantees rest on `{name}`, so it cannot be set"
                )));
            }
            config.set(name, value.reveal());
        }
        for &(name, value) in overrides {
            config.set(name, value);
        }
        let is_secret = |name: &str| {
            ["password", "secret", "key.pem", "config", "passphrase"].iter().any(|word| name.contains(word))
        };
        let secrets =
            Vec::from_iter(self.settings.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()));
        let listener = Listener { secrets: secrets.clone(), reported: Mutex::default() };
        config.create_with_context(listener).map_err(|error| {
            let cause = match error {
                KafkaError::ClientConfig(_, cause, name, _) => format!("the setting `{name}` is refused: {cause}"),
                other => other.to_string(),
            };
            Failure::Permanent(hide(&secrets, cause))
        })
    }
}

fn hide(secrets: &[Secret], text: String) -> String {
    secrets.iter().fold(text, |text, secret| secret.hide_in(&text))
}

#[derive(Default)]
struct Reported {
    /// A request only times out. Why it did is told apart from it.
    complaint: Option<(Option<Code>, String)>,
    delivered: u64,
    undelivered: Option<KafkaError>,
}

/// Keeps what a client reports while it is polled.
pub struct Listener {
    secrets: Vec<Secret>,
    reported: Mutex<Reported>,
}

impl Listener {
    /// How many messages have been delivered, unless one could not be.
    pub fn deliveries(&self) -> Result<u64, KafkaError> {
        let reported = lock(&self.reported);
        reported.undelivered.clone().map_or(Ok(reported.delivered), Err)
    }

    pub fn forget_complaint(&self) {
        lock(&self.reported).complaint = None;
    }

    pub fn judge(&self, error: &KafkaError) -> Failure {
        let (code, complaint) = lock(&self.reported).complaint.clone().unzip();
        let text =
            hide(&self.secrets, complaint.map_or(error.to_string(), |complaint| format!("{error}: {complaint}")));
        let is_lasting = [error.rdkafka_error_code(), code.flatten()].into_iter().flatten().any(is_lasting);
        if is_lasting { Failure::Permanent(text) } else { Failure::Transient(text) }
    }
}

fn is_lasting(code: Code) -> bool {
    matches!(
        code,
        Code::Authentication
            | Code::SaslAuthenticationFailed
            | Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::InvalidTopic
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::InvalidTransactionTimeout
            | Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::PolicyViolation
            | Code::BadCompression
            | Code::NotImplemented
    )
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if !matches!(code, Some(Code::AllBrokersDown | Code::PartitionEOF | Code::GroupAuthorizationFailed)) {
            lock(&self.reported).complaint = Some((code, reason.into()));
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, _: ()) {
        let mut reported = lock(&self.reported);
        match result {
            Ok(_) => reported.delivered += 1,
            Err((error, _)) => drop(reported.undelivered.get_or_insert_with(|| error.clone())),
        }
    }
}

/// Empties the main queue of a consumer that gets no messages there, so that its listener hears the complaints.
pub fn listen(consumer: &Consumer) {
    // A poll also gives nothing after a line for the log.
    (0..256).for_each(|_| drop(consumer.poll(Duration::ZERO)));
}

pub fn failure_of(consumer: &Consumer, error: &KafkaError) -> Failure {
    listen(consumer);
    consumer.context().judge(error)
}

/// The numbers of a topic's partitions, or none if there is no such topic.
pub fn partitions_of(consumer: &Consumer, topic: &str, timeout: Duration) -> Outcome<Option<Vec<i32>>> {
    let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if topic.is_empty() || !topic.chars().all(is_legal) {
        return Err(Failure::Permanent(format!("{topic:?} is not the name of a topic")));
    }
    let metadata = consumer.fetch_metadata(Some(topic), timeout).map_err(|error| failure_of(consumer, &error))?;
    let Some(found) = metadata.topics().first() else { return Ok(None) };
    match found.error().map(Code::from) {
        Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => Ok(None),
        Some(code) => Err(failure_of(consumer, &KafkaError::MetadataFetch(code))),
        None => Ok(Some(found.partitions().iter().map(|partition| partition.id()).collect())),
    }
}

pub fn require_topic(consumer: &Consumer, topic: &str, timeout: Duration) -> Outcome<Vec<i32>> {
    partitions_of(consumer, topic, timeout)?.ok_or_else(|| Failure::Permanent(format!("there is no topic `{topic}`")))
}
