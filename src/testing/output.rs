//! The outputs of a fragment under test.

use super::Driver;
use crate::JobError;
use millstream_core::{Result, Signal, Stamp, Status, Timestamp, lock};
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

/// Something that came out of a fragment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emitted<T> {
    /// A record and its timestamp.
    Record(T, Option<Timestamp>),
    /// The watermark rose.
    Watermark(Timestamp),
    /// The stream went idle.
    Idle,
    /// The stream came back.
    Active,
    /// The data ended.
    End,
}

struct Entries<T> {
    untaken: Vec<Emitted<T>>,
    /// A restored job repeats its watermark, which is no news.
    watermark: Timestamp,
}

/// What has come out of one output.
pub struct Log<T>(Arc<Mutex<Entries<T>>>);

impl<T> Log<T> {
    fn entries(&self) -> MutexGuard<'_, Entries<T>> {
        lock(&self.0)
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Log(Arc::new(Mutex::new(Entries { untaken: Vec::new(), watermark: Timestamp::MIN })))
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Log(Arc::clone(&self.0))
    }
}

pub(super) struct Probe<T> {
    pub log: Log<T>,
    pub logs_signals: bool,
}

impl<T> Lifecycle for Probe<T> {}

impl<T: 'static> Operator<T, ()> for Probe<T> {
    fn record(&mut self, record: T, stamp: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        self.log.entries().untaken.push(Emitted::Record(record, stamp.get()));
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, _: &mut impl Chains<()>) -> Result<Flow> {
        let mut entries = self.log.entries();
        let emitted = match signal {
            _ if !self.logs_signals => None,
            Signal::Watermark(time) if time > entries.watermark => {
                entries.watermark = time;
                Some(Emitted::Watermark(time))
            }
            Signal::Status(Status::Idle) => Some(Emitted::Idle),
            Signal::Status(Status::Active) => Some(Emitted::Active),
            Signal::EndOfData => Some(Emitted::End),
            _ => None,
        };
        entries.untaken.extend(emitted);
        Ok(Flow::Ready)
    }
}

/// An output of a fragment under test. Each method takes what has come out since the last call.
pub struct Output<T> {
    log: Log<T>,
    driver: Driver,
}

impl<T> Output<T> {
    pub(super) fn new(log: &Log<T>, driver: &Driver) -> Self {
        Output { log: log.clone(), driver: driver.clone() }
    }

    /// The records of all subtasks, and the watermarks and status of the first, in order.
    pub fn elements(&self) -> Result<Vec<Emitted<T>>, JobError> {
        self.driver.settle()?;
        Ok(std::mem::take(&mut self.log.entries().untaken))
    }

    /// The records with their timestamps.
    pub fn stamped_records(&self) -> Result<Vec<(T, Option<Timestamp>)>, JobError> {
        let record = |emitted| if let Emitted::Record(record, time) = emitted { Some((record, time)) } else { None };
        Ok(self.elements()?.into_iter().filter_map(record).collect())
    }

    /// The records.
    pub fn records(&self) -> Result<Vec<T>, JobError> {
        Ok(self.stamped_records()?.into_iter().map(|(record, _)| record).collect())
    }

    /// The records, in an order that does not depend on how equal timers or subtasks took turns.
    pub fn sorted_records(&self) -> Result<Vec<T>, JobError>
    where
        T: Ord,
    {
        let mut records = self.records()?;
        records.sort();
        Ok(records)
    }
}

impl<T> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").finish_non_exhaustive()
    }
}
