//! A source that counts what the runtime asks of another.

use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{ListContext, Read, SourceProperties, SplitId, SplitReader};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// Calls of any method of a reader.
    pub calls: usize,
    pub reads: usize,
    pub opens: usize,
    /// The splits that each of four subtasks has started.
    pub started: [usize; 4],
}

#[derive(Clone, Default)]
pub struct Tally(Arc<Mutex<Counts>>);

impl Tally {
    pub fn of<S>(&self, source: S) -> Counting<S> {
        Counting { inner: source, tally: self.clone(), subtask: 0 }
    }

    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A source or its reader.
pub struct Counting<Inner> {
    inner: Inner,
    tally: Tally,
    subtask: usize,
}

impl<Inner> Counting<Inner> {
    fn count(&self, more: impl FnOnce(&mut Counts)) -> &Inner {
        let mut counts = self.tally.0.lock().unwrap();
        counts.calls += 1;
        more(&mut counts);
        &self.inner
    }
}

impl<S: Source> Source for Counting<S> {
    type Record = S::Record;
    type Reader = Counting<S::Reader>;

    fn properties(&self) -> SourceProperties {
        self.inner.properties()
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.inner.splits()
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        self.inner.list_splits(context)
    }

    fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        self.inner.sequence_of(split)
    }

    fn open(
        &self,
        split: &SplitId,
        position: Option<<S::Reader as SplitReader>::Position>,
        context: &StageContext,
    ) -> Result<Self::Reader> {
        let subtask = context.subtask().index;
        self.count(|counts| (counts.opens, counts.started[subtask]) = (counts.opens + 1, counts.started[subtask] + 1));
        Ok(Counting { inner: self.inner.open(split, position, context)?, tally: self.tally.clone(), subtask })
    }
}

macro_rules! counted {
    ($($method:ident -> $answer:ty),+) => {$(
        fn $method(&self) -> $answer {
            self.count(|_| ()).$method()
        }
    )+};
}

impl<R: SplitReader> SplitReader for Counting<R> {
    type Record = R::Record;
    type Position = R::Position;

    fn read(&mut self) -> Result<Read<R::Record>> {
        self.count(|counts| counts.reads += 1);
        self.inner.read()
    }

    fn continue_with(&mut self, split: &SplitId) -> Result<bool> {
        self.count(|counts| counts.started[self.subtask] += 1);
        self.inner.continue_with(split)
    }

    counted!(position -> R::Position, can_checkpoint -> bool, is_behind -> bool, is_absent -> bool);
    counted!(quiet_until -> Option<Timestamp>, reopens_cheaply -> bool, size_read -> u64);
}
