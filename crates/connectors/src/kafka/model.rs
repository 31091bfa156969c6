//! A strict model of a broker's transactions, with faults on demand.
//!
//! It has what librdkafka's mock cluster lacks: epochs that fence, aborted messages that stay hidden, a last stable
//! offset, commit markers that are written some time after the answer, and compaction.

use super::message::Packed;
use super::protocol::{Broker, Isolation, Topic};
use crate::lock;
use crate::service::retry::{Failure, Outcome};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    /// The commit is decided, and its markers are not yet in the logs.
    Committing,
    Committed,
    Aborted,
}

#[derive(Default)]
pub struct Cluster {
    /// The epoch and the latest transaction of each transactional id.
    ids: HashMap<String, (u32, Option<usize>)>,
    transactions: Vec<State>,
    /// By topic. An entry that compaction has removed is none.
    logs: [Vec<Option<(usize, Packed)>>; 2],
    /// Commits whose senders have given up on them, and which are still on their way.
    delayed: Vec<Producer>,
    /// Copies of commits that have succeeded. Each arrives after the next message of its transactional id.
    copies: Vec<Producer>,
}

#[derive(Clone)]
pub struct Producer {
    id: String,
    epoch: u32,
}

impl Cluster {
    pub fn init(&mut self, id: &str) -> Producer {
        let (epoch, transaction) = self.ids.entry(id.into()).or_default();
        if let Some(state) = transaction.take().map(|index| &mut self.transactions[index]) {
            *state = if *state == State::Open { State::Aborted } else { State::Committed };
        }
        *epoch += 1;
        Producer { id: id.into(), epoch: *epoch }
    }

    pub fn send(&mut self, producer: &Producer, topic: Topic, messages: &[Packed]) -> Outcome {
        let index = match self.latest(producer)? {
            Some(index) if self.transactions[index] == State::Open => index,
            earlier => {
                earlier.into_iter().for_each(|index| self.transactions[index] = State::Committed);
                self.transactions.push(State::Open);
                self.transactions.len() - 1
            }
        };
        self.ids.insert(producer.id.clone(), (producer.epoch, Some(index)));
        self.logs[topic as usize].extend(messages.iter().map(|message| Some((index, message.clone()))));
        for copy in Vec::from_iter(self.copies.extract_if(.., |copy| copy.id == producer.id)) {
            let _ = self.commit(&copy);
        }
        Ok(())
    }

    fn commit(&mut self, producer: &Producer) -> Outcome {
        let index = self.latest(producer)?.expect("a commit with no transaction");
        assert_eq!(self.transactions[index], State::Open, "a transaction was committed twice");
        self.transactions[index] = State::Committing;
        Ok(())
    }

    fn latest(&self, producer: &Producer) -> Outcome<Option<usize>> {
        let (epoch, transaction) = self.ids[&producer.id];
        if epoch == producer.epoch { Ok(transaction) } else { Err(Failure::Transient("fenced".into())) }
    }

    /// Delayed commits arrive, and the markers of decided ones are written.
    pub fn let_time_pass(&mut self) {
        std::mem::take(&mut self.delayed).iter().for_each(|producer| drop(self.commit(producer)));
        self.transactions
            .iter_mut()
            .filter(|state| **state == State::Committing)
            .for_each(|state| *state = State::Committed);
    }

    /// Aborts the open transaction of an id, as its timeout does.
    pub fn time_out(&mut self, id: &str) {
        self.init(id);
    }

    /// Keeps only the last committed message of each key, in the stable part of the progress topic.
    pub fn compact(&mut self) {
        let (stable, mut seen) = (self.end(Topic::Progress, Isolation::Committed), Vec::new());
        for entry in self.logs[Topic::Progress as usize][..stable].iter_mut().rev() {
            entry
                .take_if(|(index, message)| self.transactions[*index] == State::Aborted || seen.contains(&message.key));
            seen.extend(entry.iter().map(|(_, message)| message.key.clone()));
        }
    }

    pub fn erase_progress(&mut self) {
        self.logs[Topic::Progress as usize].fill(None);
    }

    fn end(&self, topic: Topic, isolation: Isolation) -> usize {
        let log = &self.logs[topic as usize];
        let is_unsettled = |entry: &Option<(usize, Packed)>| {
            entry
                .as_ref()
                .is_some_and(|(index, _)| matches!(self.transactions[*index], State::Open | State::Committing))
        };
        log.iter().position(is_unsettled).filter(|_| isolation == Isolation::Committed).unwrap_or(log.len())
    }

    pub fn read(&self, topic: Topic, isolation: Isolation) -> Vec<Packed> {
        let readable = self.logs[topic as usize][..self.end(topic, isolation)].iter().flatten();
        let is_shown =
            |index: usize| isolation == Isolation::Uncommitted || self.transactions[index] == State::Committed;
        readable.filter(|(index, _)| is_shown(*index)).map(|(_, message)| message.clone()).collect()
    }
}

/// What becomes of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Done,
    /// It fails, and has no effect.
    Refused,
    /// It takes effect, and its answer is lost.
    Unanswered,
    /// It fails. If it is a commit, it arrives when time next passes.
    Delayed,
    /// It succeeds, but badly: a commit is sent twice, and a read ends before the last message.
    Flawed,
}

/// One process's connection. `fate` is asked before each call, and may itself act on the cluster.
pub struct Connection {
    pub cluster: Arc<Mutex<Cluster>>,
    pub fate: Box<dyn FnMut() -> Fate + Send>,
}

impl Connection {
    fn call<T>(&mut self, effect: impl FnOnce(&mut Cluster) -> Outcome<T>) -> Outcome<T> {
        let fate = (self.fate)();
        self.perform(fate, effect)
    }

    fn perform<T>(&self, fate: Fate, effect: impl FnOnce(&mut Cluster) -> Outcome<T>) -> Outcome<T> {
        let fate = if fate == Fate::Flawed { Fate::Done } else { fate };
        let answer = matches!(fate, Fate::Done | Fate::Unanswered).then(|| effect(&mut lock(&self.cluster)));
        answer.filter(|_| fate == Fate::Done).unwrap_or_else(|| Err(Failure::Transient("no answer".into())))
    }
}

impl Broker for Connection {
    type Producer = Producer;

    fn prepare_topics(&mut self) -> Outcome {
        self.call(|_| Ok(()))
    }

    fn init(&mut self, id: &str) -> Outcome<Producer> {
        self.call(|cluster| Ok(cluster.init(id)))
    }

    fn send(&mut self, producer: &mut Producer, topic: Topic, messages: &[Packed]) -> Outcome {
        messages.chunks(1).try_for_each(|message| self.call(|cluster| cluster.send(producer, topic, message)))
    }

    fn commit(&mut self, producer: Producer) -> Outcome<Option<Producer>> {
        let fate = (self.fate)();
        lock(&self.cluster).delayed.extend((fate == Fate::Delayed).then(|| producer.clone()));
        self.perform(fate, |cluster| cluster.commit(&producer))?;
        if fate == Fate::Flawed {
            lock(&self.cluster).copies.push(producer);
            return Ok(None);
        }
        Ok(Some(producer))
    }

    fn end_of_progress(&mut self, isolation: Isolation) -> Outcome<i64> {
        self.call(|cluster| Ok(cluster.end(Topic::Progress, isolation) as i64))
    }

    fn read_progress(
        &mut self,
        isolation: Isolation,
        _: i64,
        each: &mut dyn FnMut(&[u8], Option<&[u8]>),
    ) -> Outcome<i64> {
        let fate = (self.fate)();
        let (mut messages, mut reached) = self.perform(fate, |cluster| {
            Ok((cluster.read(Topic::Progress, isolation), cluster.end(Topic::Progress, isolation)))
        })?;
        if fate == Fate::Flawed && messages.pop().is_some() {
            reached = messages.len();
        }
        for message in messages {
            each(&message.key.unwrap_or_default(), message.value.as_ref().map(|value| value.as_slice()));
        }
        Ok(reached as i64)
    }

    fn pause(&mut self) {
        lock(&self.cluster).let_time_pass();
    }
}
