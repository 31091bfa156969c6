//! A transactional destination in memory, which outlives the processes that write to it.
//!
//! It does not turn away a run that has been taken over, so the runtime's own fencing is what is tested.

use super::chaos::{Chaos, INJECTED};
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_core::{Permanent, Result, Timestamp, lock};
use millstream_io::sink::{Boundary, Sink, SinkWriter};
use millstream_io::storage::Fault;
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// Names the records that one writer has prepared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Transaction {
    sink: usize,
    generation: u64,
    number: u64,
}

struct Destination<T> {
    transactions: u64,
    staged: BTreeMap<Transaction, Vec<T>>,
    done: BTreeSet<Transaction>,
    committed: Vec<T>,
    /// Commits that have timed out for their senders, and are still on their way.
    late: Vec<Transaction>,
}

impl<T> Destination<T> {
    fn commit(&mut self, transaction: Transaction) -> Result {
        match self.staged.remove(&transaction) {
            Some(records) => self.committed.extend(records),
            None if self.done.contains(&transaction) => {}
            None => {
                return Err(Permanent(format!("{transaction:?} is to be committed, but was discarded").into()).into());
            }
        }
        self.done.insert(transaction);
        Ok(())
    }
}

/// Collects what a job commits, exactly once. It also serves tests that run a job on real threads.
pub struct Output<T> {
    destination: Arc<Mutex<Destination<T>>>,
    chaos: Arc<Mutex<Chaos>>,
    sinks: AtomicUsize,
}

impl<T> Default for Output<T> {
    fn default() -> Output<T> {
        let (transactions, staged, done, committed, late) = Default::default();
        let destination = Arc::new(Mutex::new(Destination { transactions, staged, done, committed, late }));
        Output { destination, chaos: Arc::new(Mutex::new(Chaos::none(0))), sinks: AtomicUsize::new(0) }
    }
}

impl<T> Output<T> {
    /// A sink into this output. A job may have several.
    pub fn sink(&self) -> OutputSink<T> {
        let number = self.sinks.fetch_add(1, Ordering::Relaxed);
        OutputSink { destination: Arc::clone(&self.destination), chaos: Arc::clone(&self.chaos), number }
    }

    /// The records committed so far, in the order of their commits.
    pub fn committed(&self) -> Vec<T>
    where
        T: Clone,
    {
        lock(&self.destination).committed.clone()
    }

    pub(super) fn seen_through(&self, chaos: &Arc<Mutex<Chaos>>) -> Output<T> {
        Output { destination: Arc::clone(&self.destination), chaos: Arc::clone(chaos), sinks: AtomicUsize::new(0) }
    }

    /// Lets the commits that are on their way arrive, and returns how many there were.
    pub(super) fn deliver_late_commits(&self) -> Result<u64> {
        let mut destination = lock(&self.destination);
        let late = std::mem::take(&mut destination.late);
        late.iter().try_for_each(|&transaction| destination.commit(transaction)).map(|()| late.len() as u64)
    }
}

/// An exactly-once sink into an [`Output`].
pub struct OutputSink<T> {
    destination: Arc<Mutex<Destination<T>>>,
    chaos: Arc<Mutex<Chaos>>,
    number: usize,
}

impl<T> OutputSink<T> {
    fn commit(&self, transaction: Transaction) -> Result {
        let mut destination = lock(&self.destination);
        match lock(&self.chaos).fault() {
            None => return destination.commit(transaction),
            Some(Fault::Unconfirmed) => destination.late.push(transaction),
            Some(_) => {}
        }
        Err(format!("a commit met {INJECTED}").into())
    }
}

impl<T: Send + 'static> Sink<T> for OutputSink<T> {
    type Writer = OutputWriter<T>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("simulated output", Guarantee::ExactlyOnce)
    }

    fn recover(&self, context: &StageContext, prepared: Vec<Transaction>) -> Result {
        let attempt = context.attempt();
        for transaction in prepared {
            self.commit(transaction)?;
        }
        if lock(&self.chaos).fault().is_some() {
            return Err(format!("discarding met {INJECTED}").into());
        }
        let is_left_over = |staged: &Transaction| staged.sink == self.number && staged.generation < attempt.generation;
        lock(&self.destination).staged.retain(|staged, _| !is_left_over(staged));
        Ok(())
    }

    fn open(&self, context: &StageContext) -> Result<OutputWriter<T>> {
        Ok(OutputWriter {
            sink: OutputSink { destination: Arc::clone(&self.destination), chaos: Arc::clone(&self.chaos), ..*self },
            generation: context.attempt().generation,
            records: Vec::new(),
            is_stalled: Arc::default(),
            waker: context.waker().clone(),
        })
    }
}

pub struct OutputWriter<T> {
    sink: OutputSink<T>,
    generation: u64,
    records: Vec<T>,
    is_stalled: Arc<AtomicBool>,
    waker: Waker,
}

impl<T: 'static> SinkWriter<T> for OutputWriter<T> {
    type Prepared = Transaction;

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        self.records.push(record);
        lock(&self.sink.chaos).maybe_stall(&self.is_stalled, &self.waker);
        Ok(())
    }

    fn has_room(&self) -> bool {
        !self.is_stalled.load(Ordering::Acquire)
    }

    fn prepare(&mut self, _: Boundary) -> Result<Option<Transaction>> {
        if self.records.is_empty() {
            return Ok(None);
        }
        let (mut destination, fault) = (lock(&self.sink.destination), lock(&self.sink.chaos).fault());
        destination.transactions += 1;
        let transaction =
            Transaction { sink: self.sink.number, generation: self.generation, number: destination.transactions };
        if fault != Some(Fault::Refused) {
            destination.staged.insert(transaction, std::mem::take(&mut self.records));
        }
        fault.map_or(Ok(Some(transaction)), |_| Err(format!("preparing met {INJECTED}").into()))
    }

    fn commit(&mut self, transaction: Transaction) -> Result {
        self.sink.commit(transaction)
    }
}

impl<T> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for OutputSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputSink").finish_non_exhaustive()
    }
}
