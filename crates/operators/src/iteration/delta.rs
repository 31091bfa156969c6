//! The solution set of `iterate_delta`: one record for each key, changed in place.
//!
//! A round touches only the entries that it proposes changes for.

use super::solution::Solution;
use super::spilled::{self, Records, SpilledSet};
use crate::Either;
use crate::bounded::{Lookups, Table, owns};
use crate::inputs::NoRecord;
use millstream_core::{Data, KeySelector, Result, Subtask};
use millstream_runtime::StageContext;
use millstream_state::AnyTable;
use serde::Serialize;

/// While it is spilled, the keys that a round changes are listed if the memory has this many bytes for each.
const BYTES_PER_LISTED_CHANGE: usize = 512;

pub(super) struct Delta<T, S: KeySelector<T>, R> {
    selector: S,
    replaces: R,
    /// Invariant: an entry's flag is set exactly if its place is in `changed`.
    entries: Table<S::Key, (T, bool)>,
    changed: Vec<usize>,
    waiting: Lookups<T>,
    /// Once this has an entry, it has all.
    spilled: SpilledSet<S::Key, T>,
    /// The keys that this round has changed there, or none if only a pass over all can find them.
    changed_keys: Option<Vec<S::Key>>,
    /// The round under way, in which reading the inputs has the number of the round before.
    round: u64,
    memory_limit: Option<usize>,
}

impl<T: Data + Clone, S: KeySelector<T>, R: Fn(&T, &T) -> bool> Delta<T, S, R> {
    pub fn new(selector: S, replaces: R, context: &StageContext) -> Self {
        let (entries, changed, waiting, changed_keys) = Default::default();
        let (spilled, memory_limit) = (spilled::new(context), spilled::memory_limit(context));
        Delta { selector, replaces, entries, changed, waiting, spilled, changed_keys, round: 0, memory_limit }
    }

    #[inline(never)]
    fn apply_waiting(&mut self) -> Result {
        if !self.spilled.is_empty() {
            return self.waiting.take().into_iter().try_for_each(|change| self.apply_to_spilled(change));
        }
        for (change, place) in self.waiting.drain(&mut self.entries, &mut self.selector) {
            match place.or_else(|| self.entries.find(self.selector.select(&change))) {
                Some(place) if (self.replaces)(&change, &self.entries.at(place).0) => {
                    let (_, was_changed) = std::mem::replace(self.entries.at(place), (change, true));
                    self.changed.extend((!was_changed).then_some(place));
                }
                Some(_) => {}
                None => {
                    let key = self.selector.select(&change).clone();
                    self.changed.push(self.entries.insert(&key, (change, true)));
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn apply_to_spilled(&mut self, change: T) -> Result {
        if self.spilled.get(self.selector.select(&change))?.is_some_and(|(own, _)| !(self.replaces)(&change, own)) {
            return Ok(());
        }
        let (key, round) = (self.selector.select(&change).clone(), Some(self.round));
        if self.spilled.replace(&key, Some((change, round)))?.is_none_or(|(_, changed_in)| changed_in != round) {
            let most_listed = self.memory_limit.unwrap_or(0) / BYTES_PER_LISTED_CHANGE;
            self.changed_keys.take_if(|keys| keys.len() >= most_listed);
            if let Some(keys) = &mut self.changed_keys {
                keys.push(key);
            }
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result {
        (self.changed, self.changed_keys) = (Vec::new(), None);
        for (key, (record, is_changed)) in std::mem::take(&mut self.entries).into_entries() {
            self.spilled.replace(&key, Some((record, is_changed.then_some(self.round))))?;
        }
        Ok(())
    }

    #[cold]
    fn seal_spilled(&mut self) -> Result<(Records<T>, bool)> {
        let Some(keys) = self.changed_keys.replace(Vec::new()) else {
            return Records::of(&mut self.spilled, Some(self.round));
        };
        let mut workset = Vec::new();
        for key in &keys {
            workset.extend(self.spilled.get(key)?.map(|(record, _)| record.clone()));
        }
        Ok((workset.into(), !keys.is_empty()))
    }

    fn seal_in_memory(&mut self) -> (Records<T>, bool) {
        // In the order of the table, this and the next round read memory in one sweep.
        self.changed.sort_unstable();
        let has_work = !self.changed.is_empty();
        let workset = self.changed.drain(..).map(|place| {
            let (record, is_changed) = self.entries.at(place);
            *is_changed = false;
            record.clone()
        });
        (Vec::from_iter(workset).into(), has_work)
    }
}

impl<T: Data + Clone, S: KeySelector<T>, R: Fn(&T, &T) -> bool + 'static> Solution for Delta<T, S, R> {
    type Input = Either<T, NoRecord>;
    type Work = T;
    type Result = T;
    /// All entries that are not spilled, and the records of the workset that are in memory.
    type Contents = (Vec<T>, Vec<T>);

    #[inline]
    fn add(&mut self, Either::Left(change): Self::Input) -> Result {
        if self.waiting.push(change) { self.apply_waiting() } else { Ok(()) }
    }

    /// The workset is a copy, because a faster worker's next round may change entries before this one's has begun.
    fn seal(&mut self) -> Result<(Records<T>, bool)> {
        self.apply_waiting()?;
        let sealed = if self.spilled.is_empty() { self.seal_in_memory() } else { self.seal_spilled()? };
        self.round += 1;
        Ok(sealed)
    }

    fn finish(&mut self, _: Records<T>) -> Result<Records<T>> {
        if self.spilled.is_empty() {
            let entries = std::mem::take(&mut self.entries).into_entries();
            return Ok(Vec::from_iter(entries.into_iter().map(|(_, (record, _))| record)).into());
        }
        Records::drained(&mut self.spilled)
    }

    fn contents<'a>(&'a mut self, workset: &'a [T]) -> Result<impl Serialize> {
        self.apply_waiting()?;
        let entries = self.entries.entries();
        let changed = self.changed.iter().map(|&place| &entries[place].1.0);
        Ok((Vec::from_iter(entries.iter().map(|(_, (record, _))| record)), Vec::from_iter(changed.chain(workset))))
    }

    fn restore(&mut self, contents: Vec<Self::Contents>, round: u64, subtask: Subtask) -> Result {
        self.round = round;
        if self.memory_limit.is_none() {
            for (key, (record, changed_in)) in self.spilled.clear() {
                self.entries.insert(&key, (record, changed_in == Some(round)));
            }
        }
        for (entries, workset) in contents {
            // A record of the workset is a copy of its entry, which may be a spilled one.
            let entries = entries.into_iter().map(|record| (record, false));
            for (record, is_changed) in entries.chain(workset.into_iter().map(|record| (record, true))) {
                let key = self.selector.select(&record);
                if owns(subtask, key) {
                    self.entries.insert(&key.clone(), (record, is_changed));
                }
            }
        }
        self.changed = (0..self.entries.len()).filter(|&place| self.entries.at(place).1).collect();
        if self.spilled.is_empty() { Ok(()) } else { self.spill() }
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
