//! librdkafka's mock cluster, which speaks the protocol on loopback, and a plain client to fill and read it.

use millstream::connectors::kafka;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use std::time::Duration;

pub const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Kafka {
    producer: BaseProducer,
    pub mock: MockCluster<'static, DefaultProducerContext>,
}

impl Kafka {
    /// One broker, with these topics and their numbers of partitions.
    pub fn with(topics: &[(&str, i32)]) -> Kafka {
        let mock = MockCluster::new(1).unwrap();
        topics.iter().for_each(|&(topic, partitions)| mock.create_topic(topic, partitions, 1).unwrap());
        Kafka { producer: config(&mock.bootstrap_servers()).create().unwrap(), mock }
    }

    pub fn address(&self) -> String {
        self.mock.bootstrap_servers()
    }

    pub fn cluster(&self) -> kafka::Cluster {
        cluster_at(&self.address())
    }

    pub fn fill(&self, topic: &str, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        send(&self.producer, topic, partition, values);
    }

    /// The partition and value of every message.
    pub fn drain(&self, topic: &str) -> Vec<(i32, String)> {
        let consumer: BaseConsumer = config(&self.address()).create().unwrap();
        let mut unfinished = consumer.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions().len();
        let (mut all, mut found) = (TopicPartitionList::new(), Vec::new());
        (0..unfinished).for_each(|number| all.add_partition_offset(topic, number as i32, Offset::Beginning).unwrap());
        consumer.assign(&all).unwrap();
        while unfinished > 0 {
            match consumer.poll(TIMEOUT).unwrap() {
                Ok(message) => found
                    .push((message.partition(), String::from_utf8_lossy(message.payload().unwrap_or_default()).into())),
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                Err(error) => panic!("{error}"),
            }
        }
        found
    }
}

/// The mock gives the markers of transactions no checksum.
pub fn cluster_at(brokers: &str) -> kafka::Cluster {
    kafka::cluster(brokers).setting("check.crcs", "false")
}

pub fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", "tests").set("enable.partition.eof", "true");
    config.set("fetch.wait.max.ms", "10");
    config
}

pub fn send(producer: &BaseProducer, topic: &str, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
    for value in values {
        let value = value.to_string();
        producer
            .send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&value))
            .map_err(|(error, _)| error)
            .unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}
