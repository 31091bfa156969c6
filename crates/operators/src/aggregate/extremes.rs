//! The smallest and the largest.

use super::{Aggregate, folding};
use millstream_core::Data;
use std::cmp::Ordering;

/// A value that cannot be compared with itself, such as NaN, is left out: otherwise order would matter.
fn extreme<T, V, F>(wanted: Ordering, value: F) -> impl Aggregate<T, Output = Option<V>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> Option<V> + Clone + Send + 'static,
{
    let offer = move |best: &mut Option<V>, value: Option<V>| {
        if value.as_ref().is_some_and(|value| beats(value, best.as_ref(), wanted)) {
            *best = value;
        }
    };
    folding(None, move |best, record: &T| offer(best, value(record)), move |best, other| offer(best, other.clone()))
        .in_any_order()
        .described_as(name_of(wanted))
}

fn name_of(wanted: Ordering) -> &'static str {
    if wanted.is_lt() { "min" } else { "max" }
}

/// Whether `rank` is to replace the best so far. One that cannot be compared with itself never is.
#[inline(always)]
fn beats<R: PartialOrd>(rank: &R, best: Option<&R>, wanted: Ordering) -> bool {
    match best {
        Some(best) => rank.partial_cmp(best) == Some(wanted),
        None => rank.partial_cmp(rank).is_some(),
    }
}

fn extreme_record<T: Data + Clone, R: PartialOrd, F>(wanted: Ordering, rank: F) -> impl Aggregate<T, Output = Option<T>>
where
    F: Fn(&T) -> R + Clone + Send + 'static,
{
    let add = move |best: &mut Option<T>, record: &T| {
        if beats(&rank(record), best.as_ref().map(&rank).as_ref(), wanted) {
            *best = Some(record.clone());
        }
    };
    folding(None, add.clone(), move |best, other| other.iter().for_each(|record| add(best, record)))
        .described_as(format!("record of the {}", name_of(wanted)))
}

/// The smallest of a value. NaN is left out.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([5, 2, 3]))
///         .key_by(|_| ())
///         .aggregate(min(|n| *n))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [Some(5), Some(2), Some(2)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn min<T, V, F>(value: F) -> impl Aggregate<T, Output = Option<V>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    min_known(move |record| Some(value(record)))
}

/// The smallest of a value over the records that have it; none if no record does.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate::min_known;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([None, Some(5), Some(2)]))
///         .key_by(|_| ())
///         .aggregate(min_known(|price| *price))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [None, Some(5), Some(2)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn min_known<T, V, F>(value: F) -> impl Aggregate<T, Output = Option<V>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> Option<V> + Clone + Send + 'static,
{
    extreme(Ordering::Less, value)
}

/// The record with the smallest `rank`, and among equals the first. NaN is left out.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(min_by_key(|sale| sale.1))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [Some(('a', 2)); 3]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "min_by")]
pub fn min_by_key<T: Data + Clone, R: PartialOrd, F>(rank: F) -> impl Aggregate<T, Output = Option<T>>
where
    F: Fn(&T) -> R + Clone + Send + 'static,
{
    extreme_record(Ordering::Less, rank)
}

/// The largest of a value. NaN is left out.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([2, 5, 3]))
///         .key_by(|_| ())
///         .aggregate(max(|n| *n))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [Some(2), Some(5), Some(5)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn max<T, V, F>(value: F) -> impl Aggregate<T, Output = Option<V>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    max_known(move |record| Some(value(record)))
}

/// The largest of a value over the records that have it; none if no record does.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate::max_known;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([None, Some(5), Some(2)]))
///         .key_by(|_| ())
///         .aggregate(max_known(|price| *price))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [None, Some(5), Some(5)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn max_known<T, V, F>(value: F) -> impl Aggregate<T, Output = Option<V>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> Option<V> + Clone + Send + 'static,
{
    extreme(Ordering::Greater, value)
}

/// The record with the largest `rank`, and among equals the first. NaN is left out.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(max_by_key(|sale| sale.1))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [Some(('a', 2)), Some(('b', 5)), Some(('b', 5))]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "max_by")]
pub fn max_by_key<T: Data + Clone, R: PartialOrd, F>(rank: F) -> impl Aggregate<T, Output = Option<T>>
where
    F: Fn(&T) -> R + Clone + Send + 'static,
{
    extreme_record(Ordering::Greater, rank)
}

/// Keeps the `n` greatest, greatest first. Among equals the earlier stays ahead.
fn offer_to_top<V: Clone>(top: &mut Vec<V>, n: usize, value: &V, compare: impl Fn(&V, &V) -> Ordering) {
    let place = top.partition_point(|kept| compare(kept, value).is_ge());
    if place < n {
        top.truncate(n - 1);
        top.insert(place, value.clone());
    }
}

/// The `n` greatest of a value, greatest first. Return a tuple to rank by one part and keep others.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([2, 5, 3]))
///         .key_by(|_| ())
///         .aggregate(top_n(2, |n| *n))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [vec![2], vec![5, 2], vec![5, 3]]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn top_n<T, V, F>(n: usize, value: F) -> impl Aggregate<T, Output = Vec<V>>
where
    V: Data + Clone + Ord,
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    let add = move |top: &mut Vec<V>, record: &T| offer_to_top(top, n, &value(record), V::cmp);
    folding(Vec::new(), add, move |top, other| other.iter().for_each(|value| offer_to_top(top, n, value, V::cmp)))
        .in_any_order()
        .described_as(format!("top {n} values"))
}

/// The `n` greatest records by `compare`, greatest first. Among equals, those that came first are kept.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate::top_n_by;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([0.2, 0.5, 0.3]))
///         .key_by(|_| ())
///         .aggregate(top_n_by(2, f64::total_cmp))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [vec![0.2], vec![0.5, 0.2], vec![0.5, 0.3]]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn top_n_by<T, F>(n: usize, compare: F) -> impl Aggregate<T, Output = Vec<T>>
where
    T: Data + Clone,
    F: Fn(&T, &T) -> Ordering + Clone + Send + 'static,
{
    let add = move |top: &mut Vec<T>, record: &T| offer_to_top(top, n, record, &compare);
    top_records(n, add)
}

/// The `n` records with the highest `rank`, highest first. Among equals, those that came first are kept. NaN is left out.
/// For a result that does not depend on the order of arrival, return a tuple that breaks ties.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([92, 15, 43]))
///         .key_by(|_| ())
///         .aggregate(top_n_by_key(2, |n| n % 10))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [vec![92], vec![15, 92], vec![15, 43]]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn top_n_by_key<T, R: PartialOrd, F>(n: usize, rank: F) -> impl Aggregate<T, Output = Vec<T>>
where
    T: Data + Clone,
    F: Fn(&T) -> R + Clone + Send + 'static,
{
    top_records(n, move |top: &mut Vec<T>, record: &T| {
        let own = rank(record);
        if own.partial_cmp(&own).is_some() {
            offer_to_top(top, n, record, |kept, _| rank(kept).partial_cmp(&own).unwrap_or(Ordering::Equal));
        }
    })
}

fn top_records<T: Data + Clone, F>(n: usize, add: F) -> impl Aggregate<T, Output = Vec<T>>
where
    F: Fn(&mut Vec<T>, &T) + Clone + Send + 'static,
{
    folding(Vec::new(), add.clone(), move |top, other| other.iter().for_each(|record| add(top, record)))
        .described_as(format!("top {n} records"))
}

/// Every record that has the highest `rank`, in no particular order.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate::all_max_by_key;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([92, 15, 45]))
///         .key_by(|_| ())
///         .aggregate(all_max_by_key(|n| n % 10))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [vec![92], vec![15], vec![15, 45]]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn all_max_by_key<T, R: Ord, F>(rank: F) -> impl Aggregate<T, Output = Vec<T>>
where
    T: Data + Clone,
    F: Fn(&T) -> R + Clone + Send + 'static,
{
    let add = move |best: &mut Vec<T>, record: &T| {
        if best.first().is_none_or(|first| rank(record) >= rank(first)) {
            std::hint::cold_path();
            if best.first().is_some_and(|first| rank(record) > rank(first)) {
                best.clear();
            }
            best.push(record.clone());
        }
    };
    folding(Vec::new(), add.clone(), move |best, other| other.iter().for_each(|record| add(best, record)))
        .in_any_order()
        .described_as("records of the max")
}
