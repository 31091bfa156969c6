//! Asks the brokers which topics and partitions there are. The calls block.

use super::client::{Consumer, authenticate, failure_of};
use crate::service::retry::{Failure, Outcome};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataTopic};
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct TopicInfo {
    pub name: String,
    pub partitions: Vec<i32>,
    /// The most that any partition has.
    pub replicas: usize,
    /// A broker to put further questions to.
    pub broker: i32,
}

impl TopicInfo {
    fn new(topic: &MetadataTopic, metadata: &Metadata) -> TopicInfo {
        let answering = Some(metadata.orig_broker_id()).filter(|&id| id >= 0);
        TopicInfo {
            name: topic.name().into(),
            partitions: topic.partitions().iter().map(|partition| partition.id()).collect(),
            replicas: topic.partitions().iter().map(|partition| partition.replicas().len()).max().unwrap_or(1),
            broker: answering.or(metadata.brokers().first().map(|broker| broker.id())).unwrap_or(0),
        }
    }
}

fn fetch(consumer: &Consumer, topic: Option<&str>, timeout: Duration) -> Outcome<Metadata> {
    authenticate(consumer);
    consumer.fetch_metadata(topic, timeout).map_err(|error| failure_of(consumer, &error))
}

pub fn find_topic(consumer: &Consumer, topic: &str, timeout: Duration) -> Outcome<Option<TopicInfo>> {
    let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if topic.is_empty() || !topic.chars().all(is_legal) {
        return Err(Failure::Permanent(format!("{topic:?} is not the name of a topic")));
    }
    let metadata = fetch(consumer, Some(topic), timeout)?;
    let Some(found) = metadata.topics().first() else { return Ok(None) };
    match found.error().map(Code::from) {
        Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => Ok(None),
        Some(code) => Err(failure_of(consumer, &KafkaError::MetadataFetch(code))),
        None => Ok(Some(TopicInfo::new(found, &metadata))),
    }
}

pub fn require_topic(consumer: &Consumer, topic: &str, timeout: Duration) -> Outcome<TopicInfo> {
    find_topic(consumer, topic, timeout)?.ok_or_else(|| Failure::Permanent(format!("there is no topic `{topic}`")))
}

/// Those that the client may describe.
pub fn all_topics(consumer: &Consumer, timeout: Duration) -> Outcome<Vec<TopicInfo>> {
    let metadata = fetch(consumer, None, timeout)?;
    Ok(metadata.topics().iter().map(|topic| TopicInfo::new(topic, &metadata)).collect())
}
