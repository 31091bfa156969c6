//! Makes librdkafka's clients, and words their errors with no secret in them.

use super::Cluster;
use super::oauth::TokenSource;
use crate::service::retry::{Failure, Outcome, duration};
use crate::{Secret, lock};
use millstream_core::Span;
use rdkafka::ClientContext;
use rdkafka::client::OAuthToken;
use rdkafka::config::{ClientConfig, FromClientConfigAndContext};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use std::error::Error;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

pub type Consumer = BaseConsumer<Listener>;

pub const UNCOMMITTED: (&str, &str) = ("isolation.level", "read_uncommitted");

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
    ("partitioner", "murmur2_random"),
    ("allow.auto.create.topics", "false"),
    ("check.crcs", "true"),
    ("socket.keepalive.enable", "true"),
    // For each partition. A full queue would otherwise stop its fetches for a second.
    ("queued.max.messages.kbytes", "4096"),
    ("fetch.queue.backoff.ms", "10"),
    // A broker has one fetch at a time, and holds it this long if it is only for partitions that are at their ends.
    ("fetch.wait.max.ms", "50"),
];

/// The name under which `FIXED` would have a setting, which librdkafka takes under several.
fn canonical(name: &str) -> &str {
    match name.strip_prefix("topic.").unwrap_or(name) {
        "request.required.acks" => "acks",
        "auto.commit.enable" => "enable.auto.commit",
        name => name,
    }
}

/// How long one request may take, for a connector that retries for `retry_timeout`.
pub fn timeout(retry_timeout: Span) -> Duration {
    duration(retry_timeout).clamp(Duration::from_secs(2), Duration::from_secs(10))
}

impl Cluster {
    /// The brokers, for messages.
    pub(super) fn address(&self) -> &str {
        if self.brokers.reveal().contains('@') { "a wrong address" } else { self.brokers.reveal() }
    }

    /// The user's setting, if it is a number. The client refuses it if not.
    pub(super) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.settings.get(name)?.reveal().parse().ok()
    }

    /// The client wants a group before it fetches, even though it joins none. Clients that only ask questions get none.
    pub(super) fn group(&self) -> &str {
        self.settings.get("group.id").map_or("millstream", Secret::reveal)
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
            let is_changed = FIXED.iter().any(|&(fixed, wanted)| fixed == canonical(name) && wanted != value.reveal());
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
        let listener = Listener { secrets: secrets.clone(), tokens: self.tokens.clone(), reported: Mutex::default() };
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
    tokens: Option<TokenSource>,
    reported: Mutex<Reported>,
}

impl Listener {
    /// How many messages have been delivered, unless one could not be.
    pub fn deliveries(&self) -> Result<u64, KafkaError> {
        let reported = lock(&self.reported);
        reported.undelivered.clone().map_or(Ok(reported.delivered), Err)
    }

    /// Whether a broker has refused a message for what it holds.
    pub fn has_refusal(&self) -> bool {
        lock(&self.reported).undelivered.as_ref().is_some_and(is_refusal)
    }

    pub fn forget_complaint(&self) {
        lock(&self.reported).complaint = None;
    }

    pub fn judge(&self, error: &KafkaError) -> Failure {
        let (code, complaint) = lock(&self.reported).complaint.clone().unzip();
        let text = complaint.as_ref().map_or(error.to_string(), |complaint| format!("{error}: {complaint}"));
        let (text, complaint) = (hide(&self.secrets, text), complaint.unwrap_or_default());
        let mut codes = [error.rdkafka_error_code(), code.flatten()].into_iter().flatten();
        let is_permanent = is_refusal(error) || codes.any(|code| self.is_permanent(code, &complaint));
        if is_permanent { Failure::Permanent(text) } else { Failure::Transient(text) }
    }

    fn is_permanent(&self, code: Code, complaint: &str) -> bool {
        match code {
            // The next token may be accepted, and the client gives this code for a lost connection too.
            Code::Authentication | Code::SaslAuthenticationFailed => {
                self.tokens.is_none()
                    && !["Broker transport failure", "Timed out"].iter().any(|words| complaint.contains(words))
            }
            Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::InvalidTopic
            | Code::InvalidTransactionTimeout
            | Code::PolicyViolation
            | Code::BadCompression
            | Code::NotImplemented => true,
            _ => false,
        }
    }
}

fn is_refusal(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(Code::InvalidRecord | Code::InvalidTimestamp | Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
    )
}

impl ClientContext for Listener {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        Ok(self.tokens.as_ref().ok_or("give the cluster a token callback with `.oauth(..)`")?.fetch()?)
    }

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
            // The messages around a refused one fail too, and may be reported first.
            Err((error, _)) if is_refusal(error) || reported.undelivered.is_none() => {
                reported.undelivered = Some(error.clone());
            }
            Err(_) => {}
        }
    }
}

/// Empties the main queue of a consumer that gets no messages there, so that its listener hears the complaints.
pub fn listen(consumer: &Consumer) {
    // A poll also gives nothing after a line for the log.
    for _ in 0..256 {
        consumer.poll(Duration::ZERO);
    }
}

/// Lets such a consumer ask for a token, which it does only while it is polled.
pub fn authenticate(consumer: &Consumer) {
    if consumer.context().tokens.is_some() {
        listen(consumer);
    }
}

pub fn failure_of(consumer: &Consumer, error: &KafkaError) -> Failure {
    listen(consumer);
    consumer.context().judge(error)
}
