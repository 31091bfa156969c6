//! How the rows of a table change. Tables and their connectors share these types.

use crate::{Result, Timestamp};
use serde::{Deserialize, Serialize};

/// What has happened to the row of one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum Change<K, V> {
    /// The key had no row, and now has `new`.
    Insert { key: K, new: V },
    /// Its row was `old`, and is now `new`.
    Update { key: K, old: V, new: V },
    /// Its row was `old`, and it now has none.
    Delete { key: K, old: V },
}

impl<K, V> Change<K, V> {
    /// The change from `old` to `new`, unless both are absent.
    #[inline]
    pub fn between(key: K, old: Option<V>, new: Option<V>) -> Option<Self> {
        match (old, new) {
            (None, Some(new)) => Some(Change::Insert { key, new }),
            (Some(old), Some(new)) => Some(Change::Update { key, old, new }),
            (Some(old), None) => Some(Change::Delete { key, old }),
            (None, None) => None,
        }
    }

    /// The key.
    #[inline]
    pub fn key(&self) -> &K {
        let (Change::Insert { key, .. } | Change::Update { key, .. } | Change::Delete { key, .. }) = self;
        key
    }

    /// The row after the change.
    pub fn row(&self) -> Option<&V> {
        match self {
            Change::Insert { new, .. } | Change::Update { new, .. } => Some(new),
            Change::Delete { .. } => None,
        }
    }

    /// The key, the old row and the new one.
    #[inline]
    pub fn into_parts(self) -> (K, Option<V>, Option<V>) {
        match self {
            Change::Insert { key, new } => (key, None, Some(new)),
            Change::Update { key, old, new } => (key, Some(old), Some(new)),
            Change::Delete { key, old } => (key, Some(old), None),
        }
    }
}

/// All changes of a table at one timestamp.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transaction<K, V> {
    /// The timestamp.
    pub time: Timestamp,
    /// The changes: at most one for each key, in the order of the keys.
    pub changes: Vec<Change<K, V>>,
    /// The table has had no row before, so these changes give all of it.
    pub is_first: bool,
}

impl<K, V> Transaction<K, V> {
    /// A transaction for a test to feed or compare with.
    pub fn new(time: Timestamp, changes: Vec<Change<K, V>>, is_first: bool) -> Self {
        Transaction { time, changes, is_first }
    }
}

/// What a record does to a table. Unlike a [`Change`], it does not know the old row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Edit<K, V> {
    /// Sets the row of a key, or deletes it if the row is `None`.
    Upsert(K, Option<V>),
    /// Deletes all rows. The records before it must come from the same split, and it must not be late.
    Clear,
}

/// Finds the edits of one table among records of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot read a table from records of type `{T}`",
    note = "give it what `Replica::table` returns; for a closure, use `.to_table(|record| (key, Some(row)))`"
)]
pub trait TableReader<T>: Clone + Send + 'static {
    /// The table's key.
    type Key;
    /// Its row.
    type Row;

    /// Says what the record does to the table, if anything. An error stops the job.
    fn read(&self, record: T) -> Result<Option<Edit<Self::Key, Self::Row>>>;
}
