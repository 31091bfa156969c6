//! Counts, sums and means.

use super::{Aggregate, folding};
use millstream_core::{Data, Permanent, Result};
use std::ops::AddAssign;

/// A number that can be summed: a primitive one of at most 64 bits, or a type of yours such as an amount of money.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number that can be summed",
    note = "return an integer of at most 64 bits or a float; for an `Option`, use `mean_known` or `unwrap_or(0)`"
)]
pub trait Number: Copy + Send + 'static {
    /// A type in which a sum cannot overflow on its way, so that its order does not matter.
    type Total: Data + Copy + Default + AddAssign;

    /// The number as a total.
    fn widen(self) -> Self::Total;

    /// The total in this type, if it fits.
    fn from_total(total: Self::Total) -> Result<Self>;

    /// The total as a float.
    fn total_to_f64(total: Self::Total) -> f64;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            type Total = i128;

            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }

            #[inline]
            fn from_total(total: i128) -> Result<Self> {
                let too_large = |_| Permanent(format!("the sum {total} does not fit in {}", stringify!($type)).into());
                Ok(total.try_into().map_err(too_large)?)
            }

            fn total_to_f64(total: i128) -> f64 {
                total as f64
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Number for $type {
            type Total = f64;

            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }

            fn from_total(total: f64) -> Result<Self> {
                Ok(total as $type)
            }

            fn total_to_f64(total: f64) -> f64 {
                total
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
floats!(f32, f64);

/// Made by [`count`].
#[derive(Clone, Copy, Debug)]
pub struct Count;

/// The number of records.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(count())
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [1, 2, 3]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn count() -> Count {
    Count
}

impl<T> Aggregate<T> for Count {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = u64;
    type Output = u64;

    fn describe(&self) -> String {
        "count".into()
    }

    #[inline]
    fn create(&self) -> u64 {
        0
    }

    #[inline]
    fn add(&self, count: &mut u64, _: &T) {
        *count += 1;
    }

    #[inline]
    fn merge(&self, count: &mut u64, other: &u64) {
        *count += other;
    }

    #[inline]
    fn finish(&self, count: &u64) -> Result<u64> {
        Ok(*count)
    }
}

/// The number of records for which `test` says yes.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(count_if(|sale| sale.1 > 3))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [0, 1, 1]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn count_if<T, F>(test: F) -> impl Aggregate<T, Output = u64>
where
    F: Fn(&T) -> bool + Clone + Send + 'static,
{
    let add = move |count: &mut u64, record: &T| *count += u64::from(test(record));
    folding(0, add, |count, other| *count += other).in_any_order().described_as("count")
}

#[derive(Clone)]
struct Sum<F>(F);

/// The sum of a value. An integer sum that does not fit its type stops the job. The rounding of a float sum depends on
/// the order of the records.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(sum(|sale| sale.1))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [2, 7, 9]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn sum<T, N: Number, F>(value: F) -> impl Aggregate<T, Output = N>
where
    F: Fn(&T) -> N + Clone + Send + 'static,
{
    Sum(value)
}

impl<T, N: Number, F: Fn(&T) -> N + Clone + Send + 'static> Aggregate<T> for Sum<F> {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = N::Total;
    type Output = N;

    fn describe(&self) -> String {
        "sum".into()
    }

    #[inline]
    fn create(&self) -> N::Total {
        N::Total::default()
    }

    #[inline]
    fn add(&self, total: &mut N::Total, record: &T) {
        *total += self.0(record).widen();
    }

    #[inline]
    fn merge(&self, total: &mut N::Total, other: &N::Total) {
        *total += *other;
    }

    #[inline]
    fn finish(&self, total: &N::Total) -> Result<N> {
        N::from_total(*total)
    }
}

#[derive(Clone)]
struct Mean<F>(F);

/// The mean of a value; none for a window that an evictor has emptied.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([('a', 2), ('b', 5), ('c', 2)]))
///         .key_by(|_| ())
///         .aggregate(mean(|sale| sale.1))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [Some(2.0), Some(3.5), Some(3.0)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn mean<T, N: Number, F>(value: F) -> impl Aggregate<T, Output = Option<f64>>
where
    F: Fn(&T) -> N + Clone + Send + 'static,
{
    Mean(move |record: &T| Some(value(record)))
}

/// The mean of a value over the records that have it; none if no record does.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate::mean_known;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([None, Some(5), Some(2)]))
///         .key_by(|_| ())
///         .aggregate(mean_known(|price| *price))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [None, Some(5.0), Some(3.5)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn mean_known<T, N: Number, F>(value: F) -> impl Aggregate<T, Output = Option<f64>>
where
    F: Fn(&T) -> Option<N> + Clone + Send + 'static,
{
    Mean(value)
}

impl<T, N: Number, F: Fn(&T) -> Option<N> + Clone + Send + 'static> Aggregate<T> for Mean<F> {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = (N::Total, u64);
    type Output = Option<f64>;

    fn describe(&self) -> String {
        "mean".into()
    }

    #[inline]
    fn create(&self) -> Self::Accumulator {
        Default::default()
    }

    #[inline]
    fn add(&self, accumulator: &mut Self::Accumulator, record: &T) {
        if let Some(value) = self.0(record) {
            self.merge(accumulator, &(value.widen(), 1));
        }
    }

    #[inline]
    fn merge(&self, (total, count): &mut Self::Accumulator, other: &Self::Accumulator) {
        *total += other.0;
        *count += other.1;
    }

    fn finish(&self, &(total, count): &Self::Accumulator) -> Result<Option<f64>> {
        Ok((count > 0).then(|| N::total_to_f64(total) / count as f64))
    }
}
