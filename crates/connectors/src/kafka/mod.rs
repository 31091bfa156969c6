//! Reads and writes Kafka topics, with librdkafka.
//!
//! ```
//! # use millstream_connectors::formats::{Json, ToJson};
//! # use millstream_connectors::kafka::{self, Start};
//! let cluster = kafka::cluster("kafka-1:9092,kafka-2:9092").setting("security.protocol", "ssl");
//! let source = cluster.read("readings", Json::<f64>::default()).start_at(Start::Latest);
//! let sink = cluster.write("averages", ToJson).exactly_once();
//! ```

mod client;
mod consumer;
mod message;
#[cfg(test)]
mod model;
mod offsets;
mod producer;
mod protocol;
#[cfg(test)]
mod protocol_tests;
mod reader;
mod sink;
mod source;
#[cfg(test)]
mod stored_tests;

pub use message::{Message, Messages, Origin, Values};
pub use offsets::{End, Start};
pub use sink::TopicSink;
pub use source::Topics;

use crate::Secret;
use crate::formats::Format;
use std::collections::BTreeMap;

/// The cluster that has these brokers, as `host:port` with commas between.
pub fn cluster(brokers: &str) -> Cluster {
    Cluster { brokers: brokers.into(), settings: BTreeMap::new() }
}

/// How to reach a cluster; see [`cluster`].
#[derive(Clone, Debug)]
pub struct Cluster {
    brokers: Secret,
    settings: BTreeMap<String, Secret>,
}

impl Cluster {
    /// Passes a setting to librdkafka, such as `security.protocol` or `sasl.password`.
    ///
    /// Those on which the guarantees rest, such as `auto.offset.reset`, are refused when the job starts.
    pub fn setting(mut self, name: &str, value: impl Into<Secret>) -> Cluster {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// A source of the values of a topic's messages.
    pub fn read<F: Format>(&self, topic: &str, format: F) -> Topics<F> {
        Topics::new(self.clone(), topic, format)
    }

    /// A sink that writes each record as the value of a message, at least once. The topic must exist.
    pub fn write<E>(&self, topic: &str, encoder: E) -> TopicSink<E> {
        TopicSink::new(self.clone(), topic, encoder)
    }
}
