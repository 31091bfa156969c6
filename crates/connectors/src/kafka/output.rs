//! The topics that a sink writes, and the checks that they pass before it starts. The calls block.

use super::Cluster;
use super::admin::{Admin, TopicConfig};
use super::client::{self, Consumer};
use super::metadata::{TopicInfo, find_topic, require_topic};
use super::refusal::Rules;
use crate::service::retry::{Failure, Outcome};
use millstream_core::Span;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[derive(Clone, Debug)]
pub struct Output {
    pub cluster: Cluster,
    pub topic: String,
    /// Only an exactly-once sink has one.
    pub progress_topic: Option<String>,
    pub dead_letter_topic: Option<String>,
    pub retry_timeout: Span,
    pub is_stopping: Arc<AtomicBool>,
}

/// What the brokers say of the topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    pub rules: Rules,
    /// Their topic, and its rules.
    pub dead_letters: Option<(String, Rules)>,
    /// The topics whose configuration cannot be read.
    pub unchecked: Vec<String>,
}

impl Output {
    pub fn survey(&self) -> Outcome<Survey> {
        let refuse = |cause: String| Err(Failure::Permanent(cause));
        if self.progress_topic.as_ref() == Some(&self.topic) {
            return refuse("the progress topic must be another topic".into());
        }
        if let Some(name) = &self.dead_letter_topic
            && (*name == self.topic || Some(name) == self.progress_topic.as_ref())
        {
            return refuse("dead letters need a topic of their own".into());
        }
        let (consumer, timeout): (Consumer, _) = (self.cluster.client(&[])?, client::timeout(self.retry_timeout));
        let output = require_topic(&consumer, &self.topic, timeout)?;
        let (admin, mut unchecked) = (Admin::new(&self.cluster, timeout)?, Vec::new());
        let mut config_of = |topic: TopicInfo| -> Outcome<TopicConfig> {
            let config = admin.config_of(&topic)?;
            unchecked.extend(config.is_none().then_some(topic.name));
            Ok(config.unwrap_or_default())
        };
        let rules = Rules::new(&self.cluster, &config_of(output)?);
        if let Some(name) = &self.progress_topic
            && let Some(topic) = find_topic(&consumer, name, timeout)?
            && let Some(policy) = config_of(topic)?.get("cleanup.policy").filter(|&policy| policy != "compact")
        {
            return refuse(format!(
                "the progress topic `{name}` has cleanup.policy={policy}, so its markers would expire; set \
                 cleanup.policy=compact"
            ));
        }
        let mut dead_letters = None;
        if let Some(name) = &self.dead_letter_topic {
            let rules = Rules::new(&self.cluster, &config_of(require_topic(&consumer, name, timeout)?)?);
            if rules.needs_key {
                return refuse(format!("the topic `{name}` is compacted, so it would lose or refuse dead letters"));
            }
            dead_letters = Some((name.clone(), rules));
        }
        Ok(Survey { rules, dead_letters, unchecked })
    }
}
