//! Sinks that hand records to the program that runs the job.

use crate::lock;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_core::{Result, Timestamp};
use millstream_io::sink::{Sink, SinkWriter};
use millstream_runtime::StageContext;
use std::sync::{Arc, Mutex};

/// See [`for_each`].
pub struct ForEach<F>(Arc<F>);

/// Calls `take` with each record, on the workers. While it waits, so does everything else on its worker.
pub fn for_each<T, F: Fn(T) + Send + Sync + 'static>(take: F) -> ForEach<F> {
    ForEach(Arc::new(take))
}

impl<T, F: Fn(T) + Send + Sync + 'static> Sink<T> for ForEach<F> {
    type Writer = Self;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("closure", Guarantee::AtLeastOnce)
    }

    fn open(&self, _: &StageContext) -> Result<Self> {
        Ok(ForEach(Arc::clone(&self.0)))
    }
}

impl<T, F: Fn(T) + 'static> SinkWriter<T> for ForEach<F> {
    type Prepared = ();

    #[inline]
    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        (self.0)(record);
        Ok(())
    }
}

/// Records in memory. Clones share them, so one can be read while the job runs.
#[derive(Debug)]
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

/// Adds each record to `records`. Those of one subtask keep their order.
pub fn collect<T: Send + 'static>(records: &Collected<T>) -> Collected<T> {
    records.clone()
}

impl<T> Collected<T> {
    /// An empty collection.
    pub fn new() -> Self {
        Collected(Arc::default())
    }

    /// Removes and returns the records so far.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut lock(&self.0))
    }

    /// Like [`Collected::take`], in an order that does not depend on the parallelism.
    pub fn take_sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut records = self.take();
        records.sort();
        records
    }

    /// The number of records that have not been taken.
    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Collected::new()
    }
}

impl<T> Clone for Collected<T> {
    fn clone(&self) -> Self {
        Collected(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Sink<T> for Collected<T> {
    type Writer = Self;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("memory", Guarantee::AtLeastOnce)
    }

    fn open(&self, _: &StageContext) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T: 'static> SinkWriter<T> for Collected<T> {
    type Prepared = ();

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        lock(&self.0).push(record);
        Ok(())
    }
}
