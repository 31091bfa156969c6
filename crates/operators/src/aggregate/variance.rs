//! The variance and the standard deviation.

use super::{Aggregate, Number};
use millstream_core::Result;
use serde::{Deserialize, Serialize};

/// Sums of squares would cancel for values that are far from zero, so this keeps the distances from the mean.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Moments {
    count: u64,
    mean: f64,
    squared_distances: f64,
}

#[derive(Clone)]
struct Variance<F> {
    value: F,
    convert: fn(f64) -> f64,
}

/// The sample variance of a value, which divides by one less than the count; none for fewer than two records.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::aggregate;
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([2, 4, 6]))
///         .key_by(|_| ())
///         .aggregate(aggregate::variance(|price| *price))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [None, Some(2.0), Some(4.0)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn variance<T, N: Number, F>(value: F) -> impl Aggregate<T, Output = Option<f64>>
where
    F: Fn(&T) -> N + Clone + Send + 'static,
{
    Variance { value, convert: std::convert::identity }
}

/// The square root of the [`variance`].
#[doc(alias = "stddev")]
pub fn std_dev<T, N: Number, F>(value: F) -> impl Aggregate<T, Output = Option<f64>>
where
    F: Fn(&T) -> N + Clone + Send + 'static,
{
    Variance { value, convert: f64::sqrt }
}

impl<T, N: Number, F: Fn(&T) -> N + Clone + Send + 'static> Aggregate<T> for Variance<F> {
    const IS_ORDER_INSENSITIVE: bool = true;
    type Accumulator = Moments;
    type Output = Option<f64>;

    fn describe(&self) -> String {
        "variance".into()
    }

    #[inline]
    fn create(&self) -> Moments {
        Moments::default()
    }

    #[inline]
    fn add(&self, moments: &mut Moments, record: &T) {
        let mean = N::total_to_f64((self.value)(record).widen());
        self.merge(moments, &Moments { count: 1, mean, squared_distances: 0.0 });
    }

    /// The pairwise update of Chan, Golub and LeVeque.
    #[inline]
    fn merge(&self, moments: &mut Moments, other: &Moments) {
        if moments.count == 0 {
            *moments = *other;
        } else if other.count > 0 {
            let (count, distance) = (moments.count + other.count, other.mean - moments.mean);
            let shift = distance * (other.count as f64 / count as f64);
            moments.squared_distances += other.squared_distances + distance * shift * moments.count as f64;
            (moments.count, moments.mean) = (count, moments.mean + shift);
        }
    }

    fn finish(&self, moments: &Moments) -> Result<Option<f64>> {
        Ok((moments.count > 1).then(|| (self.convert)(moments.squared_distances / (moments.count - 1) as f64)))
    }
}
