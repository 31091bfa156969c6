//! Reads the configuration of topics, and creates the progress topic. The calls block.

use super::Cluster;
use super::client::Listener;
use super::metadata::TopicInfo;
use super::native;
use crate::service::retry::{Failure, Outcome};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use std::collections::HashMap;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// The segment that is being written is never compacted, and each new producer reads the whole topic.
const PROGRESS_SEGMENT_BYTES: &str = "2097152";

pub type TopicConfig = HashMap<String, String>;

pub struct Admin {
    client: AdminClient<Listener>,
    timeout: Duration,
}

impl Admin {
    pub fn new(cluster: &Cluster, timeout: Duration) -> Outcome<Admin> {
        let client = cluster.client(&[])?;
        if let Some(tokens) = &cluster.tokens {
            tokens.fetch().and_then(|token| native::set_token(&client, token)).map_err(Failure::Transient)?;
        }
        Ok(Admin { client, timeout })
    }

    fn options(&self) -> AdminOptions {
        AdminOptions::new().request_timeout(Some(self.timeout))
    }

    /// Gives none if the broker does not allow the question, or does not know it.
    pub fn config_of(&self, topic: &TopicInfo) -> Outcome<Option<TopicConfig>> {
        let (resource, options) = (ResourceSpecifier::Topic(&topic.name), self.options().broker_id(topic.broker));
        let entries = match block_on(self.client.describe_configs([&resource], &options)) {
            Ok(answers) => answers.into_iter().flatten().flat_map(|answer| answer.entries),
            Err(KafkaError::AdminOp(Code::UnsupportedFeature)) => return Ok(None),
            Err(error) => {
                return Err(Failure::Transient(format!("cannot read the configuration of `{}`: {error}", topic.name)));
            }
        };
        // The client reports a denial as an answer with no entries.
        let config = TopicConfig::from_iter(entries.filter_map(|entry| Some((entry.name, entry.value?))));
        Ok((!config.is_empty()).then_some(config))
    }

    /// The markers must survive whatever the output survives, so they get its replicas.
    pub fn create_progress_topic(&self, name: &str, output: &TopicInfo) -> Outcome {
        let output_config = self.config_of(output)?.unwrap_or_default();
        let mut topic = NewTopic::new(name, 1, TopicReplication::Fixed(output.replicas as i32))
            .set("cleanup.policy", "compact")
            .set("segment.bytes", PROGRESS_SEGMENT_BYTES);
        if let Some(count) = output_config.get("min.insync.replicas") {
            topic = topic.set("min.insync.replicas", count);
        }
        let answer =
            block_on(self.client.create_topics([&topic], &self.options().operation_timeout(Some(self.timeout))));
        let describe = |cause: &dyn std::fmt::Display| {
            format!(
                "cannot create the progress topic `{name}`, which needs one partition and cleanup.policy=compact: {cause}"
            )
        };
        match answer.map(|mut results| results.pop()) {
            Ok(None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists)))) => Ok(()),
            Ok(Some(Err((
                _,
                code @ (Code::TopicAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::PolicyViolation
                | Code::InvalidConfig
                | Code::InvalidTopic),
            )))) => Err(Failure::Permanent(describe(&code))),
            Ok(Some(Err((_, code)))) => Err(Failure::Transient(describe(&code))),
            Err(error) => Err(Failure::Transient(describe(&error))),
        }
    }
}

/// Every request has a timeout, so this ends.
fn block_on<T>(request: impl Future<Output = T>) -> T {
    let mut request = std::pin::pin!(request);
    loop {
        match request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => return answer,
            Poll::Pending => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}
