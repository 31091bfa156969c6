//! Where the reading of each partition starts and ends, and how the brokers are asked for that.

use super::client::{Consumer, authenticate, failure_of};
use crate::service::retry::{Failure, Outcome};
use millstream_core::Timestamp;
use millstream_io::source::SplitId;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Where a job starts to read. A checkpoint overrides it, and a partition that is added later is read whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest message that is kept.
    #[default]
    Earliest,
    /// After the newest message.
    Latest,
    /// At the first message whose timestamp is this or later.
    Time(Timestamp),
    /// At these offsets, by the number of the partition. Others start at their oldest message.
    Offsets(BTreeMap<i32, i64>),
    /// Where this consumer group has committed, or else at the oldest message.
    Group(String),
}

/// Where a bounded job stops reading. The offsets are determined at the first start, and kept in checkpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// After the newest message. A transaction that is open before that is waited for.
    Latest,
    /// Before the first message whose timestamp is this or later, or else after the newest.
    Time(Timestamp),
    /// Before these offsets, by the number of the partition. The source waits until they exist. Other partitions end
    /// after their newest message.
    Offsets(BTreeMap<i32, i64>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl Partition {
    pub fn of(split: &SplitId) -> Result<Partition, String> {
        let parts = split.0.rsplit_once('/');
        let partition =
            parts.and_then(|(topic, number)| Some(Partition { topic: topic.into(), number: number.parse().ok()? }));
        partition.ok_or_else(|| format!("the checkpoint has `{split}`, which is not a Kafka partition"))
    }

    pub fn split(&self) -> SplitId {
        SplitId(self.to_string())
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

/// Tells a topic from an earlier one with its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicId {
    /// A hash of the cluster's id.
    pub cluster: u64,
    pub topic: (i64, i64),
}

/// How far a partition has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The offset to read next; none for the oldest that there is.
    pub next: Option<i64>,
    pub stop: Option<Stop>,
    #[serde(default)]
    pub topic_id: Option<TopicId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub before: i64,
    /// All before `before` could be read then, so a reader at the end of the log is done, whatever it last saw a message at.
    pub was_reached: bool,
}

pub fn list_of<'a>(entries: impl IntoIterator<Item = (&'a Partition, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        list.add_partition_offset(&partition.topic, partition.number, offset)?;
    }
    Ok(list)
}

/// Asks about several partitions at once. Each answer is in their order.
pub struct Lookup<'a> {
    pub consumer: &'a Consumer,
    pub partitions: &'a [Partition],
    pub timeout: Duration,
}

impl Lookup<'_> {
    pub fn starts(&self, start: &Start) -> Outcome<Vec<i64>> {
        match start {
            Start::Earliest => self.oldest(),
            Start::Latest => self.ends(),
            Start::Time(time) => self.at_time(*time),
            Start::Offsets(given) => Ok(fill(self.given(given)?, self.oldest()?)),
            Start::Group(_) => {
                let committed =
                    self.ask(Offset::Invalid, |list| self.consumer.committed_offsets(list, self.timeout))?;
                Ok(fill(committed, self.oldest()?))
            }
        }
    }

    /// `uncommitted` sees past open transactions, behind which there may be committed messages.
    pub fn stops(&self, end: &End, uncommitted: &Consumer) -> Outcome<Vec<Stop>> {
        let whole = Lookup { consumer: uncommitted, ..*self };
        let offsets = match end {
            End::Latest => whole.ends()?,
            End::Time(time) => whole.at_time(*time)?,
            End::Offsets(given) => fill(
                self.partitions.iter().map(|partition| given.get(&partition.number).copied()).collect(),
                whole.ends()?,
            ),
        };
        let stop = |(before, readable)| Stop { before, was_reached: before <= readable };
        Ok(offsets.into_iter().zip(self.ends()?).map(stop).collect())
    }

    pub fn oldest(&self) -> Outcome<Vec<i64>> {
        self.edge(Offset::Beginning)
    }

    /// The offsets after the last messages that the consumer's isolation level lets it read.
    pub fn ends(&self) -> Outcome<Vec<i64>> {
        self.edge(Offset::End)
    }

    fn edge(&self, edge: Offset) -> Outcome<Vec<i64>> {
        let offsets = self.ask(edge, |list| self.consumer.offsets_for_times(list, self.timeout))?;
        Option::from_iter(offsets).ok_or_else(|| Failure::Transient("a broker gave no offset for a partition".into()))
    }

    fn at_time(&self, time: Timestamp) -> Outcome<Vec<i64>> {
        // The ends come first, so that nothing that arrives between the two questions is skipped.
        let ends = self.ends()?;
        Ok(fill(
            self.ask(Offset::Offset(time.max(0)), |list| self.consumer.offsets_for_times(list, self.timeout))?,
            ends,
        ))
    }

    /// Refuses a partition that is not among those looked up.
    pub fn given(&self, offsets: &BTreeMap<i32, i64>) -> Outcome<Vec<Option<i64>>> {
        let exists = |number: i32| self.partitions.iter().any(|partition| partition.number == number);
        match offsets.iter().find(|&(&number, &offset)| offset < 0 || !exists(number)) {
            Some((number, offset)) => {
                Err(Failure::Permanent(format!("there is no partition {number} with an offset {offset}")))
            }
            None => Ok(self.partitions.iter().map(|partition| offsets.get(&partition.number).copied()).collect()),
        }
    }

    fn ask(
        &self,
        question: Offset,
        request: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Outcome<Vec<Option<i64>>> {
        if self.partitions.is_empty() {
            return Ok(Vec::new());
        }
        authenticate(self.consumer);
        let answers = list_of(self.partitions.iter().map(|partition| (partition, question))).and_then(request);
        let read = |answers: TopicPartitionList| {
            let offset_of = |partition: &Partition| {
                let Some(answer) = answers.find_partition(&partition.topic, partition.number) else { return Ok(None) };
                answer.error().map(|()| answer.offset().to_raw().filter(|&offset| offset >= 0))
            };
            self.partitions.iter().map(offset_of).collect()
        };
        answers.and_then(read).map_err(|error| failure_of(self.consumer, &error))
    }
}

fn fill(wanted: Vec<Option<i64>>, otherwise: Vec<i64>) -> Vec<i64> {
    wanted.into_iter().zip(otherwise).map(|(wanted, otherwise)| wanted.unwrap_or(otherwise)).collect()
}
