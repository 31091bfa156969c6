//! `key_by`, and the selectors that it makes.

use crate::Stream;
use millstream_core::time::TimeKind;
use millstream_core::{Key, KeySelector};
use millstream_runtime::exchange::ByKey;

/// A selector made from a closure that lends the key, from the record or from a slot that is reused.
#[derive(Clone)]
pub struct Selector<F, K> {
    lend: F,
    slot: Option<K>,
}

impl<T, K: Key, F> KeySelector<T> for Selector<F, K>
where
    F: for<'a> Fn(&'a T, &'a mut Option<K>) -> &'a K + Clone + Send + 'static,
{
    type Key = K;

    #[inline(always)]
    fn select<'a>(&'a mut self, record: &'a T) -> &'a K {
        (self.lend)(record, &mut self.slot)
    }
}

/// Gives every record the same key.
#[derive(Clone, Copy, Debug)]
pub struct NoKey;

impl<T> KeySelector<T> for NoKey {
    type Key = ();

    #[inline]
    fn select<'a>(&'a mut self, _: &'a T) -> &'a () {
        &()
    }
}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Sends records with equal keys to the same subtask of the next stage, which can then keep state by key.
    ///
    /// Inside `stream!`, write a plain selector: `|e| e.id`, `|e| &e.user`, a tuple of such, or a function's path.
    /// The macro turns it into `lend`, and checks that `K` is a [`Key`].
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([("ann", 1), ("bo", 5), ("ann", 2)]))
    ///         .map(|(user, cents)| (user.to_owned(), cents))
    ///         .key_by(|(user, _)| user)
    ///         .fold_group(0, |total, (_, cents)| *total += cents)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [("ann".to_owned(), 3), ("bo".to_owned(), 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "group_by")]
    pub fn key_by<K, F>(self, lend: F) -> Stream<T, Time, ByKey<Selector<F, K>>>
    where
        F: for<'a> Fn(&'a T, &'a mut Option<K>) -> &'a K + Clone + Send + 'static,
    {
        self.partitioned(ByKey(Selector { lend, slot: None }))
    }
}
