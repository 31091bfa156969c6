//! Results that spare later records their calls.

use crate::sealed::Sealed;
use lru::LruCache;
use millstream_core::{Span, Timestamp};
use std::hash::Hash;

/// A way to remember results of type `U` for records of type `T`: [`NoCache`] or [`CacheBy`].
#[diagnostic::on_unimplemented(
    message = "this cache does not fit records of type `{T}` and results of type `{U}`",
    note = "`cache_by` takes a closure `|record: &{T}| ..` whose key is `Hash + Eq`, and needs `{U}: Clone`"
)]
pub trait Cache<T, U>: Sealed + Clone + Send + 'static {
    /// What one subtask holds.
    #[doc(hidden)]
    type Entries: 'static;

    /// Refuses settings that make no sense.
    #[doc(hidden)]
    fn check(&self) -> Result<(), String>;

    /// No entries yet.
    #[doc(hidden)]
    fn empty(&self) -> Self::Entries;

    /// The result for `record`, if one is known and fresh.
    #[doc(hidden)]
    fn get(&self, entries: &mut Self::Entries, record: &T, now: Timestamp) -> Option<U>;

    /// Remembers the result for `record`.
    #[doc(hidden)]
    fn put(&self, entries: &mut Self::Entries, record: &T, result: &U, now: Timestamp);
}

/// Remembers nothing.
#[derive(Clone, Copy, Debug)]
pub struct NoCache;

impl Sealed for NoCache {}
impl<F> Sealed for CacheBy<F> {}

impl<T, U> Cache<T, U> for NoCache {
    type Entries = ();

    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn empty(&self) {}

    fn get(&self, (): &mut (), _: &T, _: Timestamp) -> Option<U> {
        None
    }

    fn put(&self, (): &mut (), _: &T, _: &U, _: Timestamp) {}
}

/// See [`Requests::cache_by`](super::Requests::cache_by).
#[derive(Clone, Debug)]
pub struct CacheBy<F> {
    pub(super) key_of: F,
    pub(super) entries: usize,
    pub(super) lifetime: Span,
}

#[diagnostic::do_not_recommend]
impl<T, U: Clone + 'static, K: Hash + Eq + 'static, F: Fn(&T) -> K + Clone + Send + 'static> Cache<T, U>
    for CacheBy<F>
{
    /// Each result, and when it expires.
    type Entries = LruCache<K, (U, Timestamp)>;

    fn check(&self) -> Result<(), String> {
        if self.entries == 0 {
            return Err("its cache must have at least 1 entry".into());
        }
        self.lifetime.require_positive("the lifetime of a cached result")
    }

    // A cache that is given its limit allocates for all of it at once.
    fn empty(&self) -> Self::Entries {
        LruCache::unbounded()
    }

    fn get(&self, entries: &mut Self::Entries, record: &T, now: Timestamp) -> Option<U> {
        entries.get(&(self.key_of)(record)).filter(|(_, expiry)| now < *expiry).map(|(result, _)| result.clone())
    }

    fn put(&self, entries: &mut Self::Entries, record: &T, result: &U, now: Timestamp) {
        entries.put((self.key_of)(record), (result.clone(), now.saturating_add(self.lifetime.as_millis())));
        if entries.len() > self.entries {
            entries.pop_lru();
        }
    }
}
