//! What one worker carries from round to round.

use crate::bounded::{Table, owns};
use millstream_runtime::{KeySelector, Subtask};

pub(super) trait Solution<T>: 'static {
    /// Takes a record of the loop's input, or of the step's result.
    fn add(&mut self, record: T);

    /// Ends a round. Gives the next workset, and whether that calls for another round.
    fn seal(&mut self) -> (Vec<T>, bool);

    /// The loop's result, given the workset that no round took.
    fn finish(&mut self, workset: Vec<T>) -> Vec<T>;

    /// What is kept for good, and what the next `seal` would give.
    fn contents(&self) -> (Vec<&T>, Vec<&T>);

    /// Takes the share of `subtask` from what the subtask `saver` kept and had in its workset.
    fn restore(&mut self, kept: Vec<T>, workset: Vec<T>, saver: usize, subtask: Subtask);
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

impl<T: 'static, F: Fn(&T) -> bool + 'static> Solution<T> for Bulk<T, F> {
    #[inline]
    fn add(&mut self, record: T) {
        self.next.push(record);
    }

    fn seal(&mut self) -> (Vec<T>, bool) {
        let has_work = !self.next.iter().all(&self.is_settled);
        (std::mem::take(&mut self.next), has_work)
    }

    fn finish(&mut self, workset: Vec<T>) -> Vec<T> {
        workset
    }

    fn contents(&self) -> (Vec<&T>, Vec<&T>) {
        (Vec::new(), self.next.iter().collect())
    }

    fn restore(&mut self, _: Vec<T>, workset: Vec<T>, saver: usize, subtask: Subtask) {
        if saver % subtask.count == subtask.index {
            self.next.extend(workset);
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
}

impl<T, S: KeySelector<T>, R> Delta<T, S, R> {
    pub fn new(selector: S, replaces: R) -> Self {
        Delta { selector, replaces, entries: Table::default(), changed: Vec::new() }
    }

    #[inline]
    fn mark(&mut self, place: usize) {
        if !std::mem::replace(&mut self.entries.values[place].1, true) {
            self.changed.push(place);
        }
    }
}

impl<T: Clone + 'static, S: KeySelector<T>, R: Fn(&T, &T) -> bool + 'static> Solution<T> for Delta<T, S, R> {
    #[inline]
    fn add(&mut self, change: T) {
        let key = self.selector.select(&change);
        let place = match self.entries.find(key) {
            Some(place) if (self.replaces)(&change, &self.entries.values[place].0) => {
                self.entries.values[place].0 = change;
                place
            }
            Some(_) => return,
            None => self.entries.insert(key.clone(), (change, false)),
        };
        self.mark(place);
    }

    /// The workset is a copy, because a faster worker's next round may change entries before this one's has begun.
    fn seal(&mut self) -> (Vec<T>, bool) {
        let has_work = !self.changed.is_empty();
        let workset = self.changed.drain(..).map(|place| {
            let (record, is_changed) = &mut self.entries.values[place];
            *is_changed = false;
            record.clone()
        });
        (workset.collect(), has_work)
    }

    fn finish(&mut self, _: Vec<T>) -> Vec<T> {
        std::mem::take(&mut self.entries).values.into_iter().map(|(record, _)| record).collect()
    }

    fn contents(&self) -> (Vec<&T>, Vec<&T>) {
        let entries = &self.entries.values;
        (entries.iter().map(|entry| &entry.0).collect(), self.changed.iter().map(|&place| &entries[place].0).collect())
    }

    fn restore(&mut self, kept: Vec<T>, workset: Vec<T>, _: usize, subtask: Subtask) {
        for record in kept {
            let key = self.selector.select(&record);
            if owns(subtask, key) {
                self.entries.insert(key.clone(), (record, false));
            }
        }
        for record in &workset {
            if let Some(place) = self.entries.find(self.selector.select(record)) {
                self.mark(place);
            }
        }
    }
}
