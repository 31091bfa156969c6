//! The solution set of a delta iteration, once it has outgrown its share of `--state-memory`.
//!
//! Until then it is a plain table, which a checkpoint saves as one value. From then on it is a [`Table`] of keyed state.

use crate::bounded;
use millstream_core::key_groups::hash_of;
use millstream_core::walk::allocated;
use millstream_core::{Data, Key, Result};
use millstream_runtime::StageContext;
use millstream_runtime::chain::Push;
use millstream_state::Table;
use std::vec::IntoIter;

/// The plain table may take this part of the worker's budget, since the workset may be a copy of it.
const SHARE_OF_MEMORY: usize = 4;
const SAMPLED_ENTRIES: usize = 16;
/// What an entry takes in the plain table's index, and in its room to grow.
const INDEX_BYTES: usize = 24;

/// Each record with the round that last changed it, unless that was before the table was made.
pub(super) type SpilledSet<K, T> = Table<K, (T, Option<u64>)>;

pub(super) fn new<K: Key, T: Data>(context: &StageContext) -> SpilledSet<K, T> {
    Table::new(hash_of, context)
}

/// The bytes that a solution set may take as a plain table, if the job has a budget.
pub(super) fn memory_limit(context: &StageContext) -> Option<usize> {
    Some(context.settings().state_memory? / context.layout().own_workers().len() / SHARE_OF_MEMORY)
}

/// An estimate of what `entries` takes.
pub(super) fn weight<K: Key, V: Data>(entries: &bounded::Table<K, V>) -> usize {
    let sample = entries.entries().iter().step_by(entries.len().div_ceil(SAMPLED_ENTRIES) | 1);
    let (count, bytes) =
        sample.fold((0, 0), |(count, sum), (key, value)| (count + 1, sum + allocated(key) + allocated(value)));
    entries.len() * (size_of::<(K, V)>() + INDEX_BYTES + bytes / count.max(1))
}

/// A workset or a loop's result.
pub(super) enum Records<T> {
    InMemory(IntoIter<T>),
    OnDisk(Box<dyn FnMut() -> Result<Option<T>>>),
}

impl<T> Default for Records<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Records<T> {
    fn from(records: Vec<T>) -> Self {
        Records::InMemory(records.into_iter())
    }
}

impl<T> Records<T> {
    /// Those that are in memory. The others are in a [`SpilledSet`], and are saved with that.
    pub fn in_memory(&self) -> &[T] {
        match self {
            Records::InMemory(records) => records.as_slice(),
            Records::OnDisk(_) => &[],
        }
    }

    /// Emits as many as there is room for, and returns whether all are out.
    pub fn emit(&mut self, out: &mut impl Push<T>, context: &StageContext) -> Result<bool> {
        let mut failure = None;
        let mut records = std::iter::from_fn(|| match self {
            Records::InMemory(records) => records.next(),
            Records::OnDisk(next) => next().map_err(|error| failure = Some(error)).ok()?,
        });
        let are_out = bounded::emit_all(&mut records, out, context);
        failure.map_or(Ok(are_out), Err)
    }
}

impl<T: Data> Records<T> {
    /// The records of `set` as they are now: all, or those that the given round changed. Says too if there are any.
    pub fn of<K: Key>(set: &mut SpilledSet<K, T>, round: Option<u64>) -> Result<(Records<T>, bool)> {
        let mut frozen = set.freeze()?;
        let mut next = move || {
            while let Some((record, changed_in)) = frozen.next_value()? {
                if round.is_none() || changed_in == round {
                    return Ok(Some(record));
                }
            }
            Ok(None)
        };
        let mut first = next()?;
        let has_any = first.is_some();
        Ok((Records::OnDisk(Box::new(move || if first.is_some() { Ok(first.take()) } else { next() })), has_any))
    }

    /// Takes all records out of `set`.
    pub fn drained<K: Key>(set: &mut SpilledSet<K, T>) -> Result<Records<T>> {
        let (records, _) = Records::of(set, None)?;
        drop(set.clear());
        Ok(records)
    }
}
