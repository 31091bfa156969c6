//! Exact quantiles, and the ranks that they share with the approximate ones.

use super::Aggregate;
use millstream_core::{Data, Result};
use std::cmp::Ordering;

/// One rank from 0 to 1, which gives one result, or an array of them, which gives an array.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a rank or an array of ranks",
    note = "write `0.99` for the 99th percentile, or `[0.5, 0.99]` for several"
)]
pub trait Ranks: Copy + Send + 'static {
    /// A `V` for each rank.
    type Each<V: 'static>: 'static;

    /// The ranks.
    fn as_slice(&self) -> &[f64];

    /// The result of `find` for each rank.
    fn each<V: 'static>(self, find: impl FnMut(f64) -> V) -> Self::Each<V>;
}

impl Ranks for f64 {
    type Each<V: 'static> = V;

    fn as_slice(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    fn each<V: 'static>(self, mut find: impl FnMut(f64) -> V) -> V {
        find(self)
    }
}

impl<const N: usize> Ranks for [f64; N] {
    type Each<V: 'static> = [V; N];

    fn as_slice(&self) -> &[f64] {
        self
    }

    fn each<V: 'static>(self, find: impl FnMut(f64) -> V) -> [V; N] {
        self.map(find)
    }
}

pub(super) fn check_ranks(ranks: impl Ranks) -> Result<(), String> {
    match ranks.as_slice().iter().find(|rank| !(0.0..=1.0).contains(*rank)) {
        Some(rank) => {
            Err(format!("the rank of a quantile must be from 0 to 1, but is {rank}; the 99th percentile is 0.99"))
        }
        None => Ok(()),
    }
}

/// The place from 0 of the quantile among `count` sorted values, by the nearest-rank method.
pub(super) fn place_of(rank: f64, count: u64) -> u64 {
    // In floats, 0.07 times 100 is slightly above 7, and must not be rounded up to 8.
    let at_or_below = (rank * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64;
    at_or_below.min(count).saturating_sub(1)
}

#[derive(Clone)]
struct Quantile<R, F>(R, F);

/// The exact quantile of a value, or one for each of an array of `ranks`; none if there are no values. It keeps every
/// value.
///
/// The quantile is the smallest value such that at least the share `rank` of all values are at or below it. NaN is left
/// out.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter(1..=200))
///         .key_by(|_| ())
///         .count_window(200)
///         .aggregate(aggregate::quantile([0.5, 0.99], |millis| *millis))
///         .map(|result| result.value)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [Some([100, 198])]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[doc(alias = "percentile", alias = "median", alias = "p99")]
pub fn quantile<T, V, R: Ranks, F>(ranks: R, value: F) -> impl Aggregate<T, Output = Option<R::Each<V>>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    Quantile(ranks, value)
}

impl<T, V: Data + Clone + PartialOrd, R: Ranks, F: Fn(&T) -> V + Clone + Send + 'static> Aggregate<T>
    for Quantile<R, F>
{
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = Vec<V>;
    type Output = Option<R::Each<V>>;

    /// The values serve any ranks, so those may change across a restore.
    fn describe(&self) -> String {
        "values for quantiles".into()
    }

    fn check_settings(&self) -> Result<(), String> {
        check_ranks(self.0)
    }

    fn create(&self) -> Vec<V> {
        Vec::new()
    }

    #[inline]
    fn add(&self, values: &mut Vec<V>, record: &T) {
        let value = self.1(record);
        if value.partial_cmp(&value).is_some() {
            values.push(value);
        }
    }

    fn merge(&self, values: &mut Vec<V>, other: &Vec<V>) {
        values.extend_from_slice(other);
    }

    fn finish(&self, values: &Vec<V>) -> Result<Self::Output> {
        let mut shuffled = Vec::from_iter(values);
        let select = |rank| {
            let place = place_of(rank, values.len() as u64) as usize;
            V::clone(shuffled.select_nth_unstable_by(place, |a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal)).1)
        };
        Ok((!values.is_empty()).then(|| self.0.each(select)))
    }
}
