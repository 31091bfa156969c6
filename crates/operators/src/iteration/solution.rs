//! What one worker carries from round to round.

use crate::Either;
use crate::bounded::{Lookups, Table, owns};
use crate::inputs::NoRecord;
use crate::join::SameKey;
use millstream_core::{Data, KeySelector, Subtask};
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
    fn add(&mut self, record: Self::Input);

    /// Ends a round. Gives the next workset, and whether that calls for another round.
    fn seal(&mut self) -> (Vec<Self::Work>, bool);

    /// The loop's result, given the workset that no round took.
    fn finish(&mut self, workset: Vec<Self::Work>) -> Vec<Self::Result>;

    /// All that it holds, with the workset that was sealed and that no round has taken.
    fn contents<'a>(&'a mut self, workset: &'a [Self::Work]) -> impl Serialize;

    /// Takes the share of `subtask` from the contents of the subtask `saver`, as if no workset had been sealed.
    fn restore(&mut self, contents: Self::Contents, saver: usize, subtask: Subtask);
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
    fn add(&mut self, Either::Left(record): Self::Input) {
        self.next.push(record);
    }

    fn seal(&mut self) -> (Vec<T>, bool) {
        let has_work = !self.next.iter().all(&self.is_settled);
        (std::mem::take(&mut self.next), has_work)
    }

    fn finish(&mut self, workset: Vec<T>) -> Vec<T> {
        workset
    }

    fn contents<'a>(&'a mut self, workset: &'a [T]) -> impl Serialize {
        Vec::from_iter(self.next.iter().chain(workset))
    }

    fn restore(&mut self, records: Vec<T>, saver: usize, subtask: Subtask) {
        if saver % subtask.count == subtask.index {
            self.next.extend(records);
        }
    }
}

/// One record for each key, changed in place. A round touches only the entries that it proposes changes for.
pub(super) struct Delta<T, S: KeySelector<T>, R> {
    selector: S,
    replaces: R,
    /// Invariant: an entry's flag is set exactly if its place is in `changed`.
    entries: Table<S::Key, (T, bool)>,
    changed: Vec<usize>,
    waiting: Lookups<T>,
}

impl<T, S: KeySelector<T>, R> Delta<T, S, R> {
    pub fn new(selector: S, replaces: R) -> Self {
        Delta { selector, replaces, entries: Table::default(), changed: Vec::new(), waiting: Lookups::default() }
    }

    #[inline(never)]
    fn apply_waiting(&mut self)
    where
        R: Fn(&T, &T) -> bool,
    {
        for (change, place) in self.waiting.drain(|change| self.entries.get_index_of(self.selector.select(change))) {
            match place.or_else(|| self.entries.get_index_of(self.selector.select(&change))) {
                Some(place) if (self.replaces)(&change, &self.entries[place].0) => {
                    let (_, was_changed) = std::mem::replace(&mut self.entries[place], (change, true));
                    self.changed.extend((!was_changed).then_some(place));
                }
                Some(_) => {}
                None => {
                    let key = self.selector.select(&change).clone();
                    self.changed.push(self.entries.insert_full(key, (change, true)).0);
                }
            }
        }
    }
}

impl<T: Data + Clone, S: KeySelector<T>, R: Fn(&T, &T) -> bool + 'static> Solution for Delta<T, S, R> {
    type Input = Either<T, NoRecord>;
    type Work = T;
    type Result = T;
    /// All entries, and again those of the workset.
    type Contents = (Vec<T>, Vec<T>);

    #[inline]
    fn add(&mut self, Either::Left(change): Self::Input) {
        if self.waiting.push(change) {
            self.apply_waiting();
        }
    }

    /// The workset is a copy, because a faster worker's next round may change entries before this one's has begun.
    fn seal(&mut self) -> (Vec<T>, bool) {
        self.apply_waiting();
        // In the order of the table, this and the next round read memory in one sweep.
        self.changed.sort_unstable();
        let has_work = !self.changed.is_empty();
        let workset = self.changed.drain(..).map(|place| {
            let (record, is_changed) = &mut self.entries[place];
            *is_changed = false;
            record.clone()
        });
        (workset.collect(), has_work)
    }

    fn finish(&mut self, _: Vec<T>) -> Vec<T> {
        std::mem::take(&mut self.entries).into_values().map(|(record, _)| record).collect()
    }

    fn contents<'a>(&'a mut self, workset: &'a [T]) -> impl Serialize {
        self.apply_waiting();
        let changed = self.changed.iter().map(|&place| &self.entries[place].0);
        (Vec::from_iter(self.entries.values().map(|entry| &entry.0)), Vec::from_iter(changed.chain(workset)))
    }

    fn restore(&mut self, (entries, workset): Self::Contents, _: usize, subtask: Subtask) {
        for record in entries {
            let key = self.selector.select(&record);
            if owns(subtask, key) {
                self.entries.insert(key.clone(), (record, false));
            }
        }
        for record in &workset {
            if let Some((place, _, (_, is_changed @ false))) = self.entries.get_full_mut(self.selector.select(record)) {
                *is_changed = true;
                self.changed.push(place);
            }
        }
    }
}

/// One record for each key, and a workset that the step chooses.
pub(super) struct Worked<T, W, S: KeySelector<T>, SW> {
    selectors: (S, SW),
    entries: Table<S::Key, T>,
    next: Vec<W>,
}

impl<T, W, S: KeySelector<T>, SW> Worked<T, W, S, SW> {
    pub fn new(selectors: (S, SW)) -> Self {
        Worked { selectors, entries: Table::default(), next: Vec::new() }
    }

    #[inline]
    fn put(&mut self, entry: T) {
        let key = self.selectors.0.select(&entry);
        match self.entries.get_mut(key) {
            Some(current) => *current = entry,
            None => drop(self.entries.insert(key.clone(), entry)),
        }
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
    fn add(&mut self, record: Self::Input) {
        match record {
            Either::Left(entry) => self.put(entry),
            Either::Right(Either::Left(work)) => self.next.push(work),
        }
    }

    /// Entries are looked up now, because a faster worker's next round may change them before this one's has begun.
    fn seal(&mut self) -> (Vec<Self::Work>, bool) {
        let has_work = !self.next.is_empty();
        let workset = std::mem::take(&mut self.next).into_iter().map(|work| {
            let entry = self.entries.get(self.selectors.1.select(&work).as_key()).cloned();
            (work, entry)
        });
        (workset.collect(), has_work)
    }

    fn finish(&mut self, _: Vec<Self::Work>) -> Vec<T> {
        std::mem::take(&mut self.entries).into_values().collect()
    }

    fn contents<'a>(&'a mut self, workset: &'a [Self::Work]) -> impl Serialize {
        let work = self.next.iter().chain(workset.iter().map(|(work, _)| work));
        (Vec::from_iter(self.entries.values()), Vec::from_iter(work))
    }

    fn restore(&mut self, (mut entries, mut workset): Self::Contents, _: usize, subtask: Subtask) {
        entries.retain(|entry| owns(subtask, self.selectors.0.select(entry)));
        for entry in entries {
            self.put(entry);
        }
        workset.retain(|work| owns(subtask, self.selectors.1.select(work)));
        self.next.extend(workset);
    }
}
