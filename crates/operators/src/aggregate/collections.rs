//! Aggregates that keep a value of every record, or every different one.

use super::{Aggregate, folding};
use millstream_core::{Data, Result};
use std::collections::BTreeSet;

/// A value of each record, in order of arrival. After sessions have merged, those of the earlier one come first.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate::to_vec;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(to_vec(|sale| sale.0))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [vec!['a'], vec!['a', 'b'], vec!['a', 'b', 'c']]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "collect", alias = "list")]
pub fn to_vec<T, V: Data + Clone, F>(value: F) -> impl Aggregate<T, Output = Vec<V>>
where
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    let add = move |all: &mut Vec<V>, record: &T| all.push(value(record));
    folding(Vec::new(), add, |all, other| all.extend_from_slice(other)).described_as("values")
}

#[derive(Clone)]
struct CountDistinct<F>(F);

/// The exact number of different values, all of which it keeps.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(count_distinct(|sale| sale.1))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [1, 2, 2]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn count_distinct<T, V: Data + Clone + Ord, F>(value: F) -> impl Aggregate<T, Output = u64>
where
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    CountDistinct(value)
}

impl<T, V: Data + Clone + Ord, F: Fn(&T) -> V + Clone + Send + 'static> Aggregate<T> for CountDistinct<F> {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = BTreeSet<V>;
    type Output = u64;

    fn describe(&self) -> String {
        "distinct values".into()
    }

    fn create(&self) -> BTreeSet<V> {
        BTreeSet::new()
    }

    fn add(&self, seen: &mut BTreeSet<V>, record: &T) {
        seen.insert(self.0(record));
    }

    fn merge(&self, seen: &mut BTreeSet<V>, other: &BTreeSet<V>) {
        seen.extend(other.iter().cloned());
    }

    fn finish(&self, seen: &BTreeSet<V>) -> Result<u64> {
        Ok(seen.len() as u64)
    }
}
