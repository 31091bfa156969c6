//! Which topics a source reads, and the partitions that they have now.

use super::client::{Consumer, failure_of};
use super::metadata::{all_topics, find_topic, require_topic};
use super::native;
use super::offsets::{Partition, TopicId};
use crate::service::retry::{Failure, Outcome};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Debug, Default)]
pub struct Subscription {
    pub topics: Vec<String>,
    /// Those of `topics` that need not exist yet.
    pub awaited: Vec<String>,
    /// A mistake is kept until the job starts.
    pattern: Option<(String, Result<Regex, String>)>,
}

/// All that the brokers have named in one attempt.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub partitions: BTreeSet<Partition>,
    pub ids: BTreeMap<String, Option<TopicId>>,
}

impl Subscription {
    pub fn named(topic: &str) -> Subscription {
        Subscription { topics: vec![topic.into()], ..Subscription::default() }
    }

    pub fn matching(pattern: &str) -> Subscription {
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let whole = whole.map_err(|error| format!("`{pattern}` is not a regular expression: {error}"));
        Subscription { pattern: Some((pattern.into(), whole)), ..Subscription::default() }
    }

    pub fn names(&self, topic: &str) -> bool {
        self.topics.iter().any(|named| named == topic)
    }

    /// Kafka's own topics start with two underscores, and match no pattern.
    pub fn matches(&self, topic: &str) -> bool {
        matches!(&self.pattern, Some((_, Ok(pattern))) if !topic.starts_with("__") && pattern.is_match(topic))
    }

    /// Adds the partitions that there are now to `listing`.
    pub fn list(&self, consumer: &Consumer, timeout: Duration, listing: &mut Listing) -> Outcome {
        let mut topics = Vec::new();
        if let Some((_, pattern)) = &self.pattern {
            pattern.as_ref().map_err(|cause| Failure::Permanent(cause.clone()))?;
            topics.extend(all_topics(consumer, timeout)?.into_iter().filter(|topic| self.matches(&topic.name)));
        }
        for name in &self.topics {
            topics.extend(match self.awaited.contains(name) {
                true => find_topic(consumer, name, timeout)?,
                false => Some(require_topic(consumer, name, timeout)?),
            });
        }
        for topic in &topics {
            if !listing.ids.contains_key(&topic.name) {
                let id = native::topic_id(consumer, topic.broker, &topic.name, timeout);
                let id = id.map_err(|code| failure_of(consumer, &KafkaError::MetadataFetch(code)))?;
                let cluster = xxh3_64(consumer.client().fetch_cluster_id(timeout).unwrap_or_default().as_bytes());
                listing.ids.insert(topic.name.clone(), id.map(|topic| TopicId { cluster, topic }));
            }
        }
        // Partitions that appear together must be found together, so none is added before every question is answered.
        for topic in topics {
            listing
                .partitions
                .extend(topic.partitions.iter().map(|&number| Partition { topic: topic.name.clone(), number }));
        }
        Ok(())
    }
}

impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pattern = self.pattern.iter().map(|(pattern, _)| format!("/{pattern}/"));
        f.write_str(&Vec::from_iter(pattern.chain(self.topics.iter().cloned())).join(", "))
    }
}
