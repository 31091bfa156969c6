//! Exactly-once output by markers, since librdkafka cannot resume a transaction after a crash.
//!
//! A batch is sent once its checkpoint is complete, in one transaction with a marker on a compacted progress topic.
//! Whoever is unsure of a batch first fences its producer, which settles the transaction, and then reads the markers.
//!
//! Fencing goes both ways, since a stale process can make a new producer too. So a run first commits a claim with its
//! generation, and then fences the earlier writers; and each new producer reads the claim before it sends anything.

use super::message::Packed;
use crate::service::progress::{History, OwnMarker, SinkAttempt};
use crate::service::retry::{Failure, Outcome};
use crate::service::writer::{Batch, Destination};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Pauses for which an open transaction on the progress topic is waited for, in one try.
const MOST_PAUSES: usize = 500;
/// In place of a writer's number, in the key of the claim and in the id of its producer.
const CLAIM: &str = "run";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Output,
    /// Only its first partition is used.
    Progress,
}

/// What the protocol needs of a cluster. After any failure, a call may or may not have taken effect.
pub trait Broker: Send + 'static {
    type Producer: Send;

    /// Makes the progress topic if it is missing.
    fn prepare_topics(&mut self) -> Outcome;

    /// Fences every earlier producer with this id, and settles its transaction.
    fn init(&mut self, id: &str) -> Outcome<Self::Producer>;

    fn fence(&mut self, ids: &[String]) -> Outcome {
        ids.iter().try_for_each(|id| self.init(id).map(drop))
    }

    /// Adds messages to the producer's transaction, which it starts if there is none.
    fn send(&mut self, producer: &mut Self::Producer, topic: Topic, messages: &[Packed]) -> Outcome;

    /// Gives the producer back, unless a copy of the request may still be on its way. librdkafka keeps one epoch for all
    /// of a producer's transactions, so that copy would commit a part of the next.
    fn commit(&mut self, producer: Self::Producer) -> Outcome<Option<Self::Producer>>;

    /// How far the progress topic can be read.
    fn end_of_progress(&mut self, isolation: Isolation) -> Outcome<i64>;

    /// Shows the key and value of each message there before `end`, and perhaps more. Returns the offset that it reached.
    fn read_progress(
        &mut self,
        isolation: Isolation,
        end: i64,
        each: &mut dyn FnMut(&[u8], Option<&[u8]>),
    ) -> Outcome<i64>;

    fn pause(&mut self);
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Claim {
    generation: u64,
    /// The most that any run has had.
    writers: u32,
}

#[derive(Default)]
struct Markers {
    claim: Option<Claim>,
    /// The most writers of any claim that was read.
    writers: u32,
    markers: BTreeMap<u32, u64>,
}

impl Markers {
    fn history(&self) -> Option<History> {
        let committed = self.markers.values().copied().max().unwrap_or(0);
        self.claim.map(|claim| History { generation: claim.generation, committed })
    }

    fn marker(&self, writer: u32) -> u64 {
        self.markers.get(&writer).copied().unwrap_or(0)
    }

    /// Gives none if the message cannot be read.
    fn apply(&mut self, name: &[u8], value: Option<&[u8]>) -> Option<()> {
        match (str::from_utf8(name).ok()?, value) {
            (CLAIM, value) => {
                self.claim = value.map(serde_json::from_slice).transpose().ok()?;
                self.writers = self.writers.max(self.claim.map_or(0, |claim| claim.writers));
            }
            (writer, Some(value)) => {
                self.markers.insert(writer.parse().ok()?, serde_json::from_slice(value).ok()?);
            }
            (writer, None) => {
                self.markers.remove(&writer.parse().ok()?);
            }
        }
        Some(())
    }
}

pub struct Transactions<B: Broker> {
    broker: B,
    run: SinkAttempt,
    /// It starts each transactional id, and each key in the progress topic.
    prefix: String,
    /// It is kept only while every call has succeeded, so its marker is known.
    producer: Option<B::Producer>,
    /// The writer's number, once it has delivered a batch.
    writer: Option<u32>,
    marker: OwnMarker,
}

impl<B: Broker> Transactions<B> {
    pub fn new(broker: B, run: SinkAttempt, id_prefix: &str) -> Self {
        let prefix = format!("{id_prefix}-{:016x}-", run.owner);
        Transactions { broker, run, prefix, producer: None, writer: None, marker: OwnMarker::default() }
    }

    fn id(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.prefix)
    }

    fn entry(&self, name: impl std::fmt::Display, value: Option<impl Serialize>) -> Packed {
        let value = value.map(|value| serde_json::json!(value).to_string().into_bytes().into());
        Packed { key: Some(self.id(name).into_bytes().into()), value, ..Packed::default() }
    }

    fn fence_writers(&mut self, count: u32) -> Outcome {
        self.broker.fence(&Vec::from_iter((0..count).map(|writer| self.id(writer))))
    }

    fn read(&mut self, isolation: Isolation, end: i64) -> Outcome<Markers> {
        let (mut progress, mut is_readable) = (Markers::default(), true);
        let reached = self.broker.read_progress(isolation, end, &mut |key, value| {
            if let Some(name) = key.strip_prefix(self.prefix.as_bytes()) {
                is_readable &= progress.apply(name, value).is_some();
            }
        })?;
        // A marker that is missed here would have its batch written twice.
        if reached < end {
            return Err(Failure::Transient(format!(
                "the progress topic was read to offset {reached}, and ends at {end}"
            )));
        }
        let damage = || Failure::Permanent(format!("the progress topic has a damaged message under `{}`", self.prefix));
        is_readable.then_some(progress).ok_or_else(damage)
    }

    /// Anyone's open transaction hides the markers after it, so this waits for all that are open now.
    fn read_settled(&mut self) -> Outcome<Markers> {
        let end = self.broker.end_of_progress(Isolation::Uncommitted)?;
        for _ in 0..MOST_PAUSES {
            if self.broker.end_of_progress(Isolation::Committed)? >= end {
                return self.read(Isolation::Committed, end);
            }
            self.broker.pause();
        }
        Err(Failure::Transient("another producer has a transaction open on the progress topic".into()))
    }

    /// Open transactions are not waited for, so this may show markers that never come to count.
    fn read_unsettled(&mut self) -> Outcome<Markers> {
        let end = self.broker.end_of_progress(Isolation::Uncommitted)?;
        self.read(Isolation::Uncommitted, end)
    }

    /// Whether any run of this sink has left a claim. It changes nothing.
    pub fn has_history(&mut self) -> Outcome<bool> {
        Ok(self.read_unsettled()?.claim.is_some())
    }

    /// A producer that may send, since no newer run had made a claim when it was made.
    fn new_producer(&mut self, name: impl std::fmt::Display) -> Outcome<(B::Producer, Markers)> {
        let producer = self.broker.init(&self.id(name))?;
        let progress = self.read_settled()?;
        self.run.check_fence(progress.claim.map_or(0, |claim| claim.generation))?;
        Ok((producer, progress))
    }

    fn kept_or_new(&mut self, kept: Option<B::Producer>, name: impl std::fmt::Display) -> Outcome<B::Producer> {
        kept.map_or_else(|| Ok(self.new_producer(name)?.0), Ok)
    }

    fn commit(&mut self, mut producer: B::Producer, entries: &[Packed]) -> Outcome<Option<B::Producer>> {
        self.broker.send(&mut producer, Topic::Progress, entries)?;
        self.broker.commit(producer)
    }

    /// The marker goes last, so that the progress topic is held up only briefly.
    fn write(
        &mut self,
        mut producer: B::Producer,
        name: impl std::fmt::Display,
        batch: &Batch<Packed>,
    ) -> Outcome<Option<B::Producer>> {
        let sent = self.broker.send(&mut producer, Topic::Output, &batch.items);
        if let Err(Failure::Permanent(_)) = sent {
            // No retry will abort the transaction, which would hold up the topic's readers until it timed out.
            let _ = self.broker.init(&self.id(name));
        }
        sent?;
        self.commit(producer, &[self.entry(batch.writer, Some(batch.number))])
    }
}

impl<B: Broker> Destination for Transactions<B> {
    type Item = Packed;

    fn take_over(&mut self, restored: &[Batch<Packed>]) -> Outcome {
        self.broker.prepare_topics()?;
        if !self.run.attempt.checkpointing {
            return Ok(());
        }
        // The transactions of dead writers would hide the markers until they timed out.
        let suspects = self.read_unsettled()?.writers;
        self.fence_writers(suspects)?;
        let producer = self.broker.init(&self.id(CLAIM))?;
        let before = self.read_settled()?;
        self.run.check_start(before.history(), !restored.is_empty(), "the progress topic")?;
        let claim = Claim { generation: self.run.attempt.generation, writers: before.writers.max(self.run.writers) };
        let mut kept = self.commit(producer, &[self.entry(CLAIM, Some(claim))])?;

        // A writer that is still alive may have made a new producer before the claim.
        self.fence_writers(before.writers)?;
        let progress = self.read_settled()?;
        self.run.check_start(progress.history(), false, "the progress topic")?;
        // A marker is above the checkpoint only if the user has allowed output to be repeated.
        let ahead = progress.markers.iter().filter(|&(_, &marker)| marker > self.run.restored());
        let resets = Vec::from_iter(ahead.map(|(writer, _)| self.entry(writer, Some(self.run.restored()))));
        if !resets.is_empty() {
            let producer = self.kept_or_new(kept, CLAIM)?;
            kept = self.commit(producer, &resets)?;
        }
        for batch in restored.iter().filter(|batch| progress.marker(batch.writer) < batch.number) {
            let producer = self.kept_or_new(kept, CLAIM)?;
            kept = self.write(producer, CLAIM, batch)?;
        }
        Ok(())
    }

    fn deliver(&mut self, batch: &Batch<Packed>) -> Outcome {
        let (producer, is_needed) = match self.producer.take() {
            Some(producer) => (producer, true),
            None => {
                let (producer, progress) = self.new_producer(batch.writer)?;
                (producer, self.marker.needs(batch.number, progress.marker(batch.writer))?)
            }
        };
        self.producer = if is_needed {
            self.marker.committing(batch.number);
            self.write(producer, batch.writer, batch)?
        } else {
            Some(producer)
        };
        self.marker.confirm(batch.number);
        self.writer = Some(batch.writer);
        Ok(())
    }

    fn retire(&mut self) -> Outcome {
        let (Some(writer), kept) = (self.writer.take(), self.producer.take()) else { return Ok(()) };
        let producer = self.kept_or_new(kept, writer)?;
        self.commit(producer, &[self.entry(writer, None::<u64>)]).map(drop)
    }
}
