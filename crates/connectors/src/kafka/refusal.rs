//! Which messages a topic would refuse, and the dead letters that stand for them.

use super::Cluster;
use super::admin::TopicConfig;
use super::message::Packed;
use crate::service::writer::Item;
use millstream_core::Timestamp;
use serde_bytes::ByteBuf;
use std::time::SystemTime;

/// librdkafka's default for `message.max.bytes`, and for `batch.size`.
const CLIENT_BYTES: usize = 1_000_000;
/// What the client counts for a message, and for each of its headers, beside their content.
const CLIENT_FRAMING_BYTES: (usize, usize) = (36, 10);
/// The header of a record batch.
const BATCH_FRAMING_BYTES: usize = 61;
/// What a dead letter that is too large keeps of its key, and of its value.
const KEPT_BYTES: usize = 256;

/// What the client and a topic ask of each message. A limit is none if the topic's configuration cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    client_bytes: usize,
    /// It applies to a record batch as it is sent, so it is none if the client compresses.
    pub batch_bytes: Option<usize>,
    pub needs_key: bool,
    most_ahead: Option<i64>,
    most_behind: Option<i64>,
}

impl Rules {
    pub fn new(cluster: &Cluster, config: &TopicConfig) -> Rules {
        let is_on = |name: &str| cluster.settings.get(name).is_some_and(|codec| codec.reveal() != "none");
        let compresses = is_on("compression.type") || is_on("compression.codec");
        let keeps_times = config.get("message.timestamp.type").is_some_and(|kind| kind == "CreateTime");
        let time_limit = |name: &str| config.get(name).filter(|_| keeps_times)?.parse().ok();
        Rules {
            client_bytes: cluster.number("message.max.bytes").unwrap_or(CLIENT_BYTES),
            batch_bytes: config.get("max.message.bytes").filter(|_| !compresses).and_then(|bytes| bytes.parse().ok()),
            needs_key: config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            most_ahead: time_limit("message.timestamp.after.max.ms"),
            most_behind: time_limit("message.timestamp.before.max.ms"),
        }
    }

    /// The client's `batch.size`, which must not let small messages add up to more than the topic takes.
    pub fn client_batch_bytes(&self, cluster: &Cluster) -> usize {
        cluster.number("batch.size").unwrap_or(CLIENT_BYTES).min(self.batch_bytes.unwrap_or(usize::MAX))
    }

    /// Why the message would be refused now, if it would.
    pub fn refusal(&self, message: &Packed) -> Option<String> {
        if self.needs_key && message.key.is_none() {
            return Some("a message has no key, and the topic is compacted".into());
        }
        self.refusal_of_size(message).or_else(|| self.refusal_of_time(message.timestamp?))
    }

    fn refusal_of_size(&self, message: &Packed) -> Option<String> {
        let size = message.size() + CLIENT_FRAMING_BYTES.0 + CLIENT_FRAMING_BYTES.1 * message.headers.len();
        if size > self.client_bytes {
            return Some(format!("a message has {size} bytes, and `message.max.bytes` is {}", self.client_bytes));
        }
        let limit = self.batch_bytes.filter(|&limit| size + BATCH_FRAMING_BYTES > limit)?;
        let size = size_as_batch(message);
        (size > limit).then(|| format!("a message has {size} bytes, and the topic's `max.message.bytes` is {limit}"))
    }

    fn refusal_of_time(&self, time: Timestamp) -> Option<String> {
        // To the client, 0 means the present, and a broker refuses what is below.
        if time <= 0 {
            return Some(format!("the timestamp of a Kafka message must be above 0, but is {time}"));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let (limit, side) = if time > now { (self.most_ahead?, "after") } else { (self.most_behind?, "before") };
        let distance = (time - now).abs();
        (distance > limit).then(|| {
            format!(
                "a message's timestamp {time} is {distance} ms {side} the present, and the topic's \
                 `message.timestamp.{side}.max.ms` is {limit}"
            )
        })
    }

    /// A message for a topic with these rules, which says why `topic` did not get `refused`.
    pub fn dead_letter(&self, refused: &Packed, topic: &str, cause: &str) -> Packed {
        let note = |name: &str, text: &str| (format!("millstream-{name}"), Some(ByteBuf::from(text)));
        let mut notes = vec![note("topic", topic), note("cause", cause)];
        notes.extend(refused.timestamp.map(|time| note("timestamp", &time.to_string())));
        let mut whole = Packed { timestamp: None, ..refused.clone() };
        whole.headers.extend_from_slice(&notes);
        if self.refusal_of_size(&whole).is_none() {
            return whole;
        }
        let start = |bytes: ByteBuf| ByteBuf::from(&bytes[..bytes.len().min(KEPT_BYTES)]);
        notes.push(note("cut", "true"));
        Packed { key: whole.key.map(start), value: whole.value.map(start), headers: notes, timestamp: None }
    }
}

/// The size of a record batch that holds only this message.
fn size_as_batch(message: &Packed) -> usize {
    let varint = |number: usize| (2 * number + 1).ilog2() as usize / 7 + 1;
    let prefixed = |length: usize| varint(length) + length;
    let field = |bytes: &Option<ByteBuf>| prefixed(bytes.as_ref().map_or(0, |bytes| bytes.len()));
    let headers: usize = message.headers.iter().map(|(name, value)| prefixed(name.len()) + field(value)).sum();
    // The attributes and the deltas of time and offset take a byte each.
    let record = 3 + field(&message.key) + field(&message.value) + varint(message.headers.len()) + headers;
    BATCH_FRAMING_BYTES + prefixed(record)
}
