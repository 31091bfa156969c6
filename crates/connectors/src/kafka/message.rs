//! A message with its key and headers, and the shapes that records take.

use crate::formats::{Encoder, Format};
use crate::service::writer::Item;
use millstream_core::change::Change;
use millstream_core::{Result, Timestamp};
use millstream_runtime::StageContext;
use rdkafka::message::{Headers, Message as Fetched};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A Kafka message: a value with its key, headers, timestamp and origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message<T> {
    /// The key. It chooses the partition, as it does in Kafka's Java client.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// The value. It is `None` in a tombstone, which deletes its key from a compacted topic.
    pub value: Option<T>,
    /// The headers, in order. A name may repeat, and may have no value.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Milliseconds since the epoch. A message that is written without them gets the time at which it is sent.
    pub timestamp: Option<Timestamp>,
    /// Where it was read. A sink ignores this.
    pub origin: Option<Origin>,
}

/// The place of a message in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are Kafka's terms")]
#[non_exhaustive]
pub struct Origin {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

impl Origin {
    /// A place, for a test that makes its own messages.
    pub fn new(topic: impl Into<String>, partition: i32, offset: i64) -> Origin {
        Origin { topic: topic.into(), partition, offset }
    }
}

impl<T> Message<T> {
    /// A message with no key.
    pub fn new(value: T) -> Message<T> {
        Message { key: None, value: Some(value), headers: Vec::new(), timestamp: None, origin: None }
    }

    /// A message with a key.
    pub fn keyed(key: impl Into<Vec<u8>>, value: T) -> Message<T> {
        Message { key: Some(key.into()), ..Message::new(value) }
    }

    /// A key with no value.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Message<T> {
        Message { key: Some(key.into()), value: None, headers: Vec::new(), timestamp: None, origin: None }
    }

    /// The new row of a change under its key, or a tombstone if the row was deleted.
    pub fn of_change<K, B: Into<Vec<u8>>>(change: Change<K, T>, encode_key: impl FnOnce(K) -> B) -> Message<T> {
        match change.into_parts() {
            (key, _, Some(new)) => Message::keyed(encode_key(key), new),
            (key, _, None) => Message::tombstone(encode_key(key)),
        }
    }

    /// Adds a header.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Message<T> {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    /// Sets the timestamp.
    pub fn with_timestamp(self, timestamp: Timestamp) -> Message<T> {
        Message { timestamp: Some(timestamp), ..self }
    }

    /// The value of the last header that has this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(found, _)| found == name)?.1.as_deref()
    }
}

/// The records of a source or sink are the values of the messages.
#[derive(Clone, Copy, Debug)]
pub struct Values;

/// The records of a source or sink are [`Message`]s.
#[derive(Clone, Copy, Debug)]
pub struct Messages;

/// The records of a source are [`Timestamped`] values.
#[derive(Clone, Copy, Debug)]
pub struct Timestamps;

/// A value with the timestamp of its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamped<T> {
    /// In milliseconds since the epoch. The producer or the broker set it, as the topic's `message.timestamp.type` says.
    pub timestamp: Timestamp,
    /// The decoded value.
    pub value: T,
}

/// The header in which newer clients of a schema registry name the schema of the value.
pub fn schema_header(message: &impl Fetched) -> Option<&[u8]> {
    let headers = message.headers()?;
    // The client panics at a name that is not UTF-8.
    let last = || headers.iter().filter(|header| header.key == "__value_schema_id").last()?.value;
    catch_unwind(AssertUnwindSafe(last)).ok()?
}

pub trait Unpack<F>: Send + Sync + 'static {
    type Record: 'static;

    fn unpack(format: &mut F, message: &impl Fetched) -> Result<Self::Record, String>;
}

impl<F: Format> Unpack<F> for Values {
    type Record = F::Record;

    fn unpack(format: &mut F, message: &impl Fetched) -> Result<F::Record, String> {
        format.decode_message(message.payload().ok_or("it is a tombstone, with no value; `.messages()` reads those")?)
    }
}

impl<F: Format> Unpack<F> for Timestamps {
    type Record = Timestamped<F::Record>;

    fn unpack(format: &mut F, message: &impl Fetched) -> Result<Self::Record, String> {
        let timestamp = message.timestamp().to_millis().ok_or("it has no timestamp")?;
        Ok(Timestamped { timestamp, value: Values::unpack(format, message)? })
    }
}

impl<F: Format> Unpack<F> for Messages {
    type Record = Message<F::Record>;

    fn unpack(format: &mut F, message: &impl Fetched) -> Result<Self::Record, String> {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        let headers = headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from)));
        // The client panics at such a name.
        let headers =
            catch_unwind(AssertUnwindSafe(|| headers.collect())).map_err(|_| "a header's name is not UTF-8")?;
        Ok(Message {
            key: message.key().map(Vec::from),
            value: message.payload().map(|bytes| format.decode_message(bytes)).transpose()?,
            headers,
            timestamp: message.timestamp().to_millis(),
            origin: Some(Origin {
                topic: message.topic().into(),
                partition: message.partition(),
                offset: message.offset(),
            }),
        })
    }
}

/// A message as it waits to be sent, perhaps in a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packed {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, Option<ByteBuf>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Timestamp>,
}

impl Item for Packed {
    fn size(&self) -> usize {
        let length = |bytes: &Option<ByteBuf>| bytes.as_ref().map_or(0, |bytes| bytes.len());
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + length(value)).sum();
        length(&self.key) + length(&self.value) + headers
    }
}

#[diagnostic::on_unimplemented(
    message = "this Kafka sink cannot write records of type `{T}` with `{E}`",
    note = "after `.messages()` the records must be `Message`s; `ToJson` needs `Serialize`"
)]
pub trait Pack<T, E>: Send + Sync + 'static {
    fn register(encoder: &mut E, topic: &str, context: &StageContext) -> Result;

    fn pack(encoder: &mut E, record: T) -> Result<Packed>;

    fn take_warning(encoder: &mut E) -> Option<crate::formats::Warning>;
}

impl<T, E: Encoder<T>> Pack<T, E> for Values {
    fn register(encoder: &mut E, topic: &str, context: &StageContext) -> Result {
        encoder.register(topic, context)
    }

    fn pack(encoder: &mut E, record: T) -> Result<Packed> {
        Messages::pack(encoder, Message::new(record))
    }

    fn take_warning(encoder: &mut E) -> Option<crate::formats::Warning> {
        encoder.take_warning()
    }
}

impl<T, E: Encoder<T>> Pack<Message<T>, E> for Messages {
    fn register(encoder: &mut E, topic: &str, context: &StageContext) -> Result {
        encoder.register(topic, context)
    }

    fn pack(encoder: &mut E, message: Message<T>) -> Result<Packed> {
        let encode = |value| {
            let mut bytes = Vec::new();
            encoder.encode(&value, &mut bytes).map(|()| ByteBuf::from(bytes))
        };
        Ok(Packed {
            key: message.key.map(ByteBuf::from),
            value: message.value.map(encode).transpose()?,
            headers: message.headers.into_iter().map(|(name, value)| (name, value.map(ByteBuf::from))).collect(),
            timestamp: message.timestamp,
        })
    }

    fn take_warning(encoder: &mut E) -> Option<crate::formats::Warning> {
        encoder.take_warning()
    }
}
