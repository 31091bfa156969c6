//! Incremental aggregates for windows and keyed streams. A tuple of aggregates is an aggregate.

#[cfg(feature = "sketches")]
mod approx_distinct;
#[cfg(feature = "sketches")]
mod approx_quantiles;
mod collections;
mod extremes;
mod folding;
pub(crate) mod members;
mod numbers;
mod quantiles;
mod variance;

#[cfg(feature = "sketches")]
pub use approx_distinct::approx_count_distinct;
#[cfg(feature = "sketches")]
pub use approx_quantiles::approx_quantile;
pub use collections::{count_distinct, to_vec};
pub use extremes::{
    all_max_by_key, max, max_by_key, max_known, min, min_by_key, min_known, top_n, top_n_by, top_n_by_key,
};
pub use folding::{Folding, folding};
pub use numbers::{Count, Number, count, count_if, mean, mean_known, sum};
pub use quantiles::{Ranks, quantile};
pub use variance::{std_dev, variance};

use millstream_core::{Data, Result};

/// The description of an aggregate that has been given none.
const UNNAMED: &str = "custom";

/// Aggregates the records of a window as they come, so that the window need not keep them.
///
/// ```
/// # use millstream::prelude::*;
/// /// The distance between the smallest and the largest record.
/// #[derive(Clone)]
/// struct Spread;
///
/// impl Aggregate<u32> for Spread {
///     const IS_ORDER_INSENSITIVE: bool = true;
///     type Accumulator = (u32, u32);
///     type Output = u32;
///
///     fn create(&self) -> (u32, u32) {
///         (u32::MAX, 0)
///     }
///
///     fn add(&self, range: &mut (u32, u32), number: &u32) {
///         self.merge(range, &(*number, *number));
///     }
///
///     fn merge(&self, range: &mut (u32, u32), other: &(u32, u32)) {
///         *range = (range.0.min(other.0), range.1.max(other.1));
///     }
///
///     fn finish(&self, range: &(u32, u32)) -> Result<u32> {
///         Ok(range.1.saturating_sub(range.0))
///     }
/// }
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([2, 5, 1]))
///         .key_by(|_| ())
///         .aggregate(Spread)
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [0, 3, 4]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an aggregate of records of type `{T}`",
    note = "use `count()`, `sum(..)`, `min(..)`, `max(..)`, `mean(..)`, `top_n(..)`, a tuple of them, or `folding(..)`",
    note = "a tuple holds at most 16 aggregates; for more, put tuples inside it"
)]
pub trait Aggregate<T>: Clone + Send + 'static {
    /// A promise that the result does not depend on the order in which records are added and accumulators merged.
    /// Windows may then share panes, and aggregate before the shuffle.
    const IS_ORDER_INSENSITIVE: bool = false;
    /// What is kept for a window.
    type Accumulator: Data;
    /// The result.
    type Output: 'static;

    /// Names what the accumulator means. A checkpoint taken under another description is refused, so an aggregate that
    /// takes over the state of another must repeat its description.
    fn describe(&self) -> String {
        UNNAMED.into()
    }

    /// Says what is wrong with the settings, if anything.
    fn check_settings(&self) -> Result<(), String> {
        Ok(())
    }

    /// The accumulator of no records.
    fn create(&self) -> Self::Accumulator;

    /// Adds a record.
    fn add(&self, accumulator: &mut Self::Accumulator, record: &T);

    /// Adds all that `other` has seen.
    fn merge(&self, accumulator: &mut Self::Accumulator, other: &Self::Accumulator);

    /// The result so far. An error stops the job.
    fn finish(&self, accumulator: &Self::Accumulator) -> Result<Self::Output>;
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),+))+) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, $($name: Aggregate<T>),+> Aggregate<T> for ($($name,)+) {
            const IS_ORDER_INSENSITIVE: bool = $($name::IS_ORDER_INSENSITIVE)&&+;
            type Accumulator = ($($name::Accumulator,)+);
            type Output = ($($name::Output,)+);

            fn describe(&self) -> String {
                [$(self.$index.describe()),+].join(", ")
            }

            fn check_settings(&self) -> Result<(), String> {
                Ok(())$(.and(self.$index.check_settings()))+
            }

            #[inline]
            fn create(&self) -> Self::Accumulator {
                ($(self.$index.create(),)+)
            }

            #[inline]
            fn add(&self, accumulator: &mut Self::Accumulator, record: &T) {
                $(self.$index.add(&mut accumulator.$index, record);)+
            }

            #[inline]
            fn merge(&self, accumulator: &mut Self::Accumulator, other: &Self::Accumulator) {
                $(self.$index.merge(&mut accumulator.$index, &other.$index);)+
            }

            #[inline]
            fn finish(&self, accumulator: &Self::Accumulator) -> Result<Self::Output> {
                Ok(($(self.$index.finish(&accumulator.$index)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11, M 12)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11, M 12, N 13)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11, M 12, N 13, O 14)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11, M 12, N 13, O 14, P 15)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cmp::Reverse;

    /// The result over `records`, after checking that merging at every split point gives it too.
    #[track_caller]
    fn of<T, A: Aggregate<T, Output: PartialEq + std::fmt::Debug>>(aggregate: A, records: &[T]) -> A::Output {
        let over = |records: &[T]| {
            let mut accumulator = aggregate.create();
            records.iter().for_each(|record| aggregate.add(&mut accumulator, record));
            accumulator
        };
        let whole = aggregate.finish(&over(records)).unwrap();
        for split in 0..=records.len() {
            let mut merged = over(&records[..split]);
            aggregate.merge(&mut merged, &over(&records[split..]));
            assert_eq!(aggregate.finish(&merged).unwrap(), whole, "split at {split}");
        }
        whole
    }

    #[test]
    fn the_usual_aggregates_agree_with_arithmetic() {
        let own = |n: &i32| *n;
        let all = (count(), count_if(|n: &i32| *n > 0), sum(own), min(own), max(own), mean(own), top_n(2, own));
        assert_eq!(of(all.clone(), &[3, -1, 7, 3]), (4, 3, 12, Some(-1), Some(7), Some(3.0), vec![7, 3]));
        assert_eq!(of(all, &[]), (0, 0, 0, None, None, None, vec![]));
    }

    #[test]
    fn unknown_values_and_nans_are_left_out() {
        let own = |n: &Option<f64>| *n;
        assert_eq!(
            of((min_known(own), max_known(own)), &[Some(f64::NAN), None, Some(2.0), Some(1.0)]),
            (Some(1.0), Some(2.0))
        );
        assert_eq!(of(mean_known(own), &[None, Some(2.0), Some(1.0)]), Some(1.5));
    }

    #[test]
    fn a_sum_may_pass_the_limit_on_its_way_but_not_end_beyond_it() {
        let total = sum(|n: &i64| *n);
        assert_eq!(of(total.clone(), &[i64::MAX, 1, -2]), i64::MAX - 1);
        let mut accumulator = total.create();
        [i64::MAX, 1].iter().for_each(|n| total.add(&mut accumulator, n));
        assert_eq!(
            total.finish(&accumulator).unwrap_err().to_string(),
            "the sum 9223372036854775808 does not fit in i64"
        );
    }

    #[test]
    fn records_are_ranked_by_floats_without_nan_and_the_first_of_equals_wins() {
        let records =
            [('n', None), ('a', Some(2.0)), ('b', Some(5.0)), ('c', Some(2.0)), ('d', Some(5.0)), ('m', None)];
        let rank = |record: &(char, Option<f64>)| record.1.unwrap_or(f64::NAN);
        let (least, most, top) = of((min_by_key(rank), max_by_key(rank), top_n_by_key(3, rank)), &records);
        assert_eq!((least, most), (Some(records[1]), Some(records[2])));
        assert_eq!(top, [records[2], records[4], records[1]]);
        assert_eq!(of((max_by_key(rank), top_n_by_key(0, rank)), &records[..1]), (None, vec![]));
    }

    #[test]
    fn values_are_listed_in_order_and_counted_once() {
        assert_eq!(of((to_vec(|n: &u8| *n), count_distinct(|n: &u8| *n)), &[3, 1, 3, 2]), (vec![3, 1, 3, 2], 3));
    }

    #[test]
    fn ties_are_kept_whole_or_in_order_of_arrival() {
        let records = [('a', 2), ('b', 5), ('c', 2), ('d', 5)];
        assert_eq!(of(all_max_by_key(|r: &(char, u8)| r.1), &records), [('b', 5), ('d', 5)]);
        assert_eq!(of(top_n_by(3, |a: &(char, u8), b| a.1.cmp(&b.1)), &records), [('b', 5), ('d', 5), ('a', 2)]);
        assert_eq!(of(top_n(1, |r: &(char, u8)| (r.1, Reverse(r.0))), &records), [(5, Reverse('b'))]);
    }
}
