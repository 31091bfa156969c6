//! The solution set of `iterate_workset`: one record for each key, and a workset that the step chooses.

use super::solution::Solution;
use super::spilled::{self, Records, SpilledSet};
use crate::Either;
use crate::bounded::{Table, owns};
use crate::inputs::NoRecord;
use crate::same_key::SameKey;
use millstream_core::{Data, KeySelector, Result, Subtask};
use millstream_runtime::StageContext;
use millstream_state::AnyTable;
use serde::Serialize;

pub(super) struct Worked<T, W, S: KeySelector<T>, SW> {
    selectors: (S, SW),
    entries: Table<S::Key, T>,
    /// It has all entries while `is_spilled` is set, and otherwise none.
    spilled: SpilledSet<S::Key, T>,
    is_spilled: bool,
    next: Vec<W>,
    memory_limit: Option<usize>,
}

impl<T: Data, W, S: KeySelector<T>, SW> Worked<T, W, S, SW> {
    pub fn new(selectors: (S, SW), context: &StageContext) -> Self {
        let (spilled, memory_limit) = (spilled::new(context), spilled::memory_limit(context));
        Worked { selectors, entries: Table::default(), spilled, is_spilled: false, next: Vec::new(), memory_limit }
    }

    #[inline]
    fn put(&mut self, entry: T) -> Result {
        let key = self.selectors.0.select(&entry);
        match self.entries.find(key) {
            Some(place) => *self.entries.at(place) = entry,
            None if self.is_spilled => drop(self.spilled.replace(&key.clone(), Some((entry, None)))?),
            None => _ = self.entries.insert(&key.clone(), entry),
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result {
        self.is_spilled = true;
        std::mem::take(&mut self.entries).into_entries().into_iter().try_for_each(|(_, entry)| self.put(entry))
    }
}

impl<T: Data + Clone, W: Data, S, SW> Solution for Worked<T, W, S, SW>
where
    S: KeySelector<T>,
    SW: KeySelector<W, Key: SameKey<S::Key>>,
{
    type Input = Either<T, Either<W, NoRecord>>;
    type Work = (W, Option<T>);
    type Result = T;
    type Contents = (Vec<T>, Vec<W>);

    #[inline]
    fn add(&mut self, record: Self::Input) -> Result {
        match record {
            Either::Left(entry) => return self.put(entry),
            Either::Right(Either::Left(work)) => self.next.push(work),
        }
        Ok(())
    }

    /// Entries are looked up now, because a faster worker's next round may change them before this one's has begun.
    fn seal(&mut self) -> Result<(Records<Self::Work>, bool)> {
        let mut workset = Vec::with_capacity(self.next.len());
        for work in std::mem::take(&mut self.next) {
            let key = self.selectors.1.select(&work).as_key();
            let entry = match self.is_spilled {
                true => self.spilled.get(key)?.map(|(entry, _)| entry.clone()),
                false => self.entries.find(key).map(|place| self.entries.at(place).clone()),
            };
            workset.push((work, entry));
        }
        let has_work = !workset.is_empty();
        Ok((workset.into(), has_work))
    }

    fn finish(&mut self, _: Records<Self::Work>) -> Result<Records<T>> {
        if !self.is_spilled {
            let entries = std::mem::take(&mut self.entries).into_entries();
            return Ok(Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)).into());
        }
        Records::drained(&mut self.spilled)
    }

    fn contents<'a>(&'a mut self, workset: &'a [Self::Work]) -> Result<impl Serialize> {
        let work = self.next.iter().chain(workset.iter().map(|(work, _)| work));
        Ok((Vec::from_iter(self.entries.entries().iter().map(|(_, entry)| entry)), Vec::from_iter(work)))
    }

    fn restore(&mut self, contents: Vec<Self::Contents>, _: u64, subtask: Subtask) -> Result {
        if self.memory_limit.is_none() {
            for (key, (entry, _)) in self.spilled.clear() {
                self.entries.insert(&key, entry);
            }
        }
        self.is_spilled = !self.spilled.is_empty();
        for (mut entries, mut workset) in contents {
            entries.retain(|entry| owns(subtask, self.selectors.0.select(entry)));
            entries.into_iter().try_for_each(|entry| self.put(entry))?;
            workset.retain(|work| owns(subtask, self.selectors.1.select(work)));
            self.next.extend(workset);
        }
        Ok(())
    }

    fn table(&mut self) -> Option<&mut dyn AnyTable> {
        Some(&mut self.spilled)
    }

    fn spill_if_large(&mut self) -> Result {
        if self.memory_limit.is_some_and(|limit| spilled::weight(&self.entries) > limit) {
            self.spill()
        } else {
            Ok(())
        }
    }
}
