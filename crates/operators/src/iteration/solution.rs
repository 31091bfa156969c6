//! What one worker carries from round to round.

use super::spilled::Records;
use crate::Either;
use crate::inputs::NoRecord;
use millstream_core::{Data, Result, Subtask};
use millstream_state::AnyTable;
use serde::Serialize;

pub(super) trait Solution: 'static {
    /// A record of the streams that go round.
    type Input: 'static;
    /// What the step gets.
    type Work: 'static;
    /// What the loop emits.
    type Result: 'static;
    /// What [`Solution::contents`] is read back as.
    type Contents: Data;

    /// Takes a record of the loop's input, or of the step's result.
    fn add(&mut self, record: Self::Input) -> Result;

    /// Ends a round. Gives the next workset, and whether that calls for another round.
    fn seal(&mut self) -> Result<(Records<Self::Work>, bool)>;

    /// The loop's result, given the workset that no round took.
    fn finish(&mut self, workset: Records<Self::Work>) -> Result<Records<Self::Result>>;

    /// All that it holds outside its table, with the workset that was sealed and that no round has taken.
    fn contents<'a>(&'a mut self, workset: &'a [Self::Work]) -> Result<impl Serialize>;

    /// Takes the share of `subtask` from the contents of all that saved any, as if `round` had not been sealed. The table
    /// has been restored.
    fn restore(&mut self, contents: Vec<Self::Contents>, round: u64, subtask: Subtask) -> Result;

    /// The table of keyed state that it may move to.
    fn table(&mut self) -> Option<&mut dyn AnyTable> {
        None
    }

    /// Moves to its table if it has outgrown its memory. Called in each step.
    fn spill_if_large(&mut self) -> Result {
        Ok(())
    }
}

/// Each round replaces all records.
pub(super) struct Bulk<T, F> {
    next: Vec<T>,
    is_settled: F,
}

impl<T, F> Bulk<T, F> {
    pub fn new(is_settled: F) -> Self {
        Bulk { next: Vec::new(), is_settled }
    }
}

impl<T: Data, F: Fn(&T) -> bool + 'static> Solution for Bulk<T, F> {
    type Input = Either<T, NoRecord>;
    type Work = T;
    type Result = T;
    type Contents = Vec<T>;

    #[inline]
    fn add(&mut self, Either::Left(record): Self::Input) -> Result {
        self.next.push(record);
        Ok(())
    }

    fn seal(&mut self) -> Result<(Records<T>, bool)> {
        let has_work = !self.next.iter().all(&self.is_settled);
        Ok((std::mem::take(&mut self.next).into(), has_work))
    }

    fn finish(&mut self, workset: Records<T>) -> Result<Records<T>> {
        Ok(workset)
    }

    fn contents<'a>(&'a mut self, workset: &'a [T]) -> Result<impl Serialize> {
        Ok(Vec::from_iter(self.next.iter().chain(workset)))
    }

    fn restore(&mut self, contents: Vec<Vec<T>>, _: u64, subtask: Subtask) -> Result {
        self.next.extend(contents.into_iter().skip(subtask.index).step_by(subtask.count).flatten());
        Ok(())
    }
}
