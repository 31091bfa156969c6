//! Reads and writes Kafka topics, with librdkafka.
//!
//! ```
//! # use millstream_connectors::formats::{Json, ToJson};
//! # use millstream_connectors::kafka::{self, Start};
//! let cluster = kafka::cluster("kafka-1:9092,kafka-2:9092").setting("security.protocol", "ssl");
//! let source = cluster.read("readings", Json::<f64>::default()).start_at(Start::Latest);
//! let sink = cluster.write("averages", ToJson).exactly_once();
//! ```

mod admin;
mod broker;
mod client;
mod consumer;
mod group;
mod message;
mod metadata;
#[cfg(test)]
mod model;
mod native;
mod oauth;
mod offsets;
mod output;
mod producer;
mod protocol;
#[cfg(test)]
mod protocol_tests;
mod reader;
mod refusal;
mod sink;
mod source;
#[cfg(test)]
mod stored_tests;
mod subscription;

pub use message::{Message, Messages, Origin, Timestamped, Timestamps, Values};
pub use oauth::Token;
pub use offsets::{End, Start};
pub use sink::TopicSink;
pub use source::Topics;

use crate::Secret;
use crate::formats::Format;
use millstream_core::Result;
use oauth::TokenSource;
use std::collections::BTreeMap;
use std::sync::Arc;
use subscription::Subscription;

/// The cluster that has these brokers, as `host:port` with commas between.
pub fn cluster(brokers: &str) -> Cluster {
    Cluster { brokers: brokers.into(), settings: BTreeMap::new(), tokens: None }
}

/// How to reach a cluster; see [`cluster`].
#[derive(Clone, Debug)]
pub struct Cluster {
    brokers: Secret,
    settings: BTreeMap<String, Secret>,
    tokens: Option<TokenSource>,
}

impl Cluster {
    /// Passes a setting to librdkafka, such as `security.protocol` or `sasl.password`.
    ///
    /// Those on which the guarantees rest, such as `auto.offset.reset`, are refused when the job starts.
    pub fn setting(mut self, name: &str, value: impl Into<Secret>) -> Cluster {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Logs in with SASL/OAUTHBEARER, over TLS unless `security.protocol` says otherwise.
    ///
    /// Each client calls `fetch` when it starts and before its token expires, never on a worker's thread. A sink makes
    /// several clients at a start, so keep the token if it is costly to get. An error is retried like an outage.
    pub fn oauth(mut self, fetch: impl Fn() -> Result<Token> + Send + Sync + 'static) -> Cluster {
        self.tokens = Some(TokenSource(Arc::new(fetch)));
        self.settings.entry("security.protocol".into()).or_insert_with(|| "sasl_ssl".into());
        self.setting("sasl.mechanism", "OAUTHBEARER")
    }

    /// A source of the values of a topic's messages.
    pub fn read<F: Format>(&self, topic: &str, format: F) -> Topics<F> {
        Topics::new(self.clone(), Subscription::named(topic), format)
    }

    /// A source of all the topics whose whole names match a regular expression, now or later.
    pub fn read_matching<F: Format>(&self, pattern: &str, format: F) -> Topics<F> {
        Topics::new(self.clone(), Subscription::matching(pattern), format)
    }

    /// A sink that writes each record as the value of a message, at least once. The topic must exist.
    pub fn write<E>(&self, topic: &str, encoder: E) -> TopicSink<E> {
        TopicSink::new(self.clone(), topic, encoder)
    }
}
