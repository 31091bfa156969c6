//! The records that a key's partial matches have taken. Flink calls this the shared buffer.
//!
//! Each record is kept once. A partial match is the number of its last *entry*, which names a record, the part that
//! took it and the entry before. Partial matches with a common start share those entries.

use millstream_core::{Timestamp, prefetch};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::iter::successors;
use std::ops::Range;

/// The place of a record in a history. Places rise in the order in which the key saw the records.
pub(crate) type RecordNumber = u32;
/// The place of an entry in a history.
pub(crate) type EntryNumber = u32;
/// What comes before a first entry.
pub(crate) const NO_ENTRY: EntryNumber = EntryNumber::MAX;
/// A history with fewer entries is not worth compacting.
const FEW_ENTRIES: usize = 8;

/// Which part takes a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Taker {
    pub part: u8,
    /// The depth of the part or group that the record repeats, from 1 for the outermost, or 0 if it repeats none.
    pub repeated_depth: u8,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "SavedEntry", into = "SavedEntry")]
struct Entry {
    record: RecordNumber,
    previous: EntryNumber,
    taker: Taker,
    /// The first of the entries up to this one that the same part took in a row, and how many those are. With them,
    /// a condition finds any part's first or last record without walking through a long repeat.
    run_start: EntryNumber,
    run_length: u32,
}

/// An entry is saved without the names of its fields, which would take most of the space.
type SavedEntry = (RecordNumber, EntryNumber, u8, u8, EntryNumber, u32);

impl From<SavedEntry> for Entry {
    fn from((record, previous, part, repeated_depth, run_start, run_length): SavedEntry) -> Entry {
        Entry { record, previous, taker: Taker { part, repeated_depth }, run_start, run_length }
    }
}

impl From<Entry> for SavedEntry {
    fn from(Entry { record, previous, taker, run_start, run_length }: Entry) -> SavedEntry {
        (record, previous, taker.part, taker.repeated_depth, run_start, run_length)
    }
}

// Invariant: an entry comes after the entries that it names.
#[derive(Serialize, Deserialize)]
pub(crate) struct History<T> {
    records: SmallVec<[(Timestamp, T); 2]>,
    entries: SmallVec<[Entry; 2]>,
    /// The number of entries after the last compaction.
    compacted: u32,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        History { records: SmallVec::new(), entries: SmallVec::new(), compacted: 0 }
    }
}

impl<T> History<T> {
    #[inline]
    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_start_of(&self.records);
        prefetch_start_of(&self.entries);
    }

    /// The number that the next record will have.
    #[inline]
    pub fn next_record(&self) -> RecordNumber {
        self.records.len() as RecordNumber
    }

    #[inline]
    pub fn push_record(&mut self, time: Timestamp, record: T) {
        self.records.push((time, record));
    }

    /// Adds an entry for the record that will be pushed next.
    #[inline]
    pub fn push_entry(&mut self, previous: EntryNumber, taker: Taker) -> EntryNumber {
        let number = self.entries.len() as EntryNumber;
        let run = self.entries.get(previous as usize).filter(|before| before.taker.part == taker.part);
        let (run_start, run_length) = run.map_or((number, 1), |run| (run.run_start, run.run_length + 1));
        self.entries.push(Entry { record: self.next_record(), previous, taker, run_start, run_length });
        number
    }

    #[inline]
    pub fn record_of(&self, entry: EntryNumber) -> RecordNumber {
        self.entries[entry as usize].record
    }

    #[inline]
    pub fn time_of(&self, record: RecordNumber) -> Timestamp {
        self.records[record as usize].0
    }

    /// The records up to `last`.
    #[inline]
    pub fn trace(&self, last: EntryNumber) -> Trace<'_, T> {
        Trace { records: &self.records, entries: &self.entries, last }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.records.clear();
        self.entries.clear();
        self.compacted = 0;
    }

    /// Whether it has doubled since the last compaction, so that another costs constant time for each new entry.
    #[inline]
    pub fn has_doubled(&self) -> bool {
        self.entries.len() >= (2 * self.compacted as usize).max(FEW_ENTRIES)
    }

    /// Drops what no entry of `live` leads back to, and notes in `moves` where the rest has gone.
    pub fn compact(&mut self, live: impl Iterator<Item = EntryNumber>, moves: &mut Moves) {
        const DROPPED: u32 = u32::MAX;
        const KEPT: u32 = 0;
        for (places, count) in [(&mut moves.entries, self.entries.len()), (&mut moves.records, self.records.len())] {
            places.clear();
            places.resize(count, DROPPED);
        }
        for mut number in live {
            while moves.entries.get(number as usize) == Some(&DROPPED) {
                let entry = &self.entries[number as usize];
                (moves.entries[number as usize], moves.records[entry.record as usize]) = (KEPT, KEPT);
                number = entry.previous;
            }
        }
        for places in [&mut moves.entries, &mut moves.records] {
            places.iter_mut().filter(|place| **place == KEPT).zip(0..).for_each(|(place, new)| *place = new);
        }
        let (mut of_records, mut of_entries) = (moves.records.iter(), moves.entries.iter());
        self.records.retain(|_| of_records.next() != Some(&DROPPED));
        self.entries.retain(|entry| {
            entry.record = moves.record(entry.record);
            (entry.previous, entry.run_start) = (moves.entry(entry.previous), moves.entry(entry.run_start));
            of_entries.next() != Some(&DROPPED)
        });
        self.compacted = self.entries.len() as u32;
        if self.entries.capacity() > 4 * self.entries.len().max(FEW_ENTRIES) {
            self.entries.shrink_to_fit();
            self.records.shrink_to_fit();
        }
    }
}

/// Asks for the first two cache lines of a list, which hold most lists whole.
#[inline(always)]
pub(crate) fn prefetch_start_of<Item>(list: &[Item]) {
    [0, 64].into_iter().for_each(|offset| prefetch::claim(list.as_ptr().addr().wrapping_add(offset)));
}

/// The new numbers after a compaction.
#[derive(Default)]
pub(crate) struct Moves {
    entries: Vec<EntryNumber>,
    records: Vec<RecordNumber>,
}

impl Moves {
    pub fn entry(&self, old: EntryNumber) -> EntryNumber {
        self.entries.get(old as usize).copied().unwrap_or(NO_ENTRY)
    }

    pub fn record(&self, old: RecordNumber) -> RecordNumber {
        self.records[old as usize]
    }
}

/// The records of one partial match.
pub struct Trace<'a, T> {
    records: &'a [(Timestamp, T)],
    entries: &'a [Entry],
    last: EntryNumber,
}

impl<T> Clone for Trace<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Trace<'_, T> {}

impl<'a, T> Trace<'a, T> {
    /// The records of the parts with these numbers.
    #[inline]
    pub(crate) fn of_parts(self, parts: Range<usize>) -> Records<'a, T> {
        Records { trace: self, first_part: parts.start, end_part: parts.end }
    }

    pub(crate) fn len(self) -> usize {
        self.of_parts(0..usize::MAX).len()
    }

    /// Puts its records in order, to be read as a result.
    #[inline]
    pub(crate) fn cursor(self) -> Cursor<'a, T> {
        let entries = successors(self.entry(self.last), |entry| self.entry(entry.previous));
        Cursor(entries.map(|entry| (entry.taker, self.record(entry.record))).collect())
    }

    #[inline]
    fn entry(self, number: EntryNumber) -> Option<&'a Entry> {
        self.entries.get(number as usize)
    }

    #[inline]
    fn record(self, number: RecordNumber) -> &'a T {
        &self.records[number as usize].1
    }
}

/// The records that a part or a group has taken so far, as a condition sees them.
///
/// `first`, `last` and `len` do not walk through the repeats of a single part.
pub struct Records<'a, T> {
    trace: Trace<'a, T>,
    first_part: usize,
    end_part: usize,
}

impl<T> Clone for Records<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Records<'_, T> {}

impl<'a, T> Records<'a, T> {
    /// The earliest.
    #[inline]
    pub fn first(self) -> Option<&'a T> {
        self.first_number().map(|number| self.trace.record(number))
    }

    /// The latest.
    #[inline]
    pub fn last(self) -> Option<&'a T> {
        self.last_number().map(|number| self.trace.record(number))
    }

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        self.run_ends().map(|end| end.run_length as usize).sum()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.last_number().is_none()
    }

    /// All of them, from the latest to the earliest.
    #[doc(alias = "iter")]
    #[inline]
    pub fn newest_first(self) -> impl Iterator<Item = &'a T> {
        let trace = self.trace;
        let run = move |end: &'a Entry| {
            successors(Some(end), move |entry| trace.entry(entry.previous)).take(end.run_length as usize)
        };
        self.run_ends().flat_map(run).map(move |entry| trace.record(entry.record))
    }

    #[inline]
    pub(crate) fn first_number(self) -> Option<RecordNumber> {
        Some(self.trace.entry(self.run_ends().last()?.run_start)?.record)
    }

    #[inline]
    pub(crate) fn last_number(self) -> Option<RecordNumber> {
        self.run_ends().next().map(|end| end.record)
    }

    /// The last entry of each run of these parts, from the latest.
    #[inline]
    fn run_ends(self) -> impl Iterator<Item = &'a Entry> {
        let trace = self.trace;
        successors(trace.entry(trace.last), move |end| trace.entry(trace.entry(end.run_start)?.previous))
            .filter(move |end| (self.first_part..self.end_part).contains(&usize::from(end.taker.part)))
    }
}

/// The records of a result that have not been read yet, with the earliest at the end.
pub struct Cursor<'a, T>(SmallVec<[(Taker, &'a T); 8]>);

impl<'a, T> Cursor<'a, T> {
    #[inline]
    pub(crate) fn peek(&self) -> Option<Taker> {
        self.0.last().map(|(taker, _)| *taker)
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<(Taker, &'a T)> {
        self.0.pop()
    }
}
