//! Aggregates from which a row can be taken out again. A tuple of them is one too.

use crate::{Row, TableKey};
use millstream_core::{Data, Permanent, Result};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Aggregates the rows of a group as they are added and removed. The result must not depend on their order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take a row of type `{V}` out again, so it cannot aggregate a table",
    note = "use `table::count()`, `table::sum(..)`, `mean`, `min`, `max`, `count_distinct` or `top_n` of that module, \
            or a tuple of them"
)]
pub trait Retractable<V>: Clone + Send + 'static {
    /// What is kept for a group. The changes of one timestamp are first added to an accumulator of their own, from
    /// which more rows may be removed than were added.
    type Accumulator: Data + Default;
    /// The result.
    type Output: Row;

    /// Names what the accumulator means. A checkpoint taken under another description is refused.
    fn describe(&self) -> String;

    /// Adds a row if `weight` is 1, and takes it out if that is -1.
    fn add(&self, accumulator: &mut Self::Accumulator, row: &V, weight: i64);

    /// Adds all that `other` has seen.
    fn merge(&self, accumulator: &mut Self::Accumulator, other: Self::Accumulator);

    /// The result for a group that has this many rows, which is at least one. An error stops the job.
    fn finish(&self, accumulator: &Self::Accumulator, rows: u64) -> Result<Self::Output>;
}

/// The number of rows.
pub fn count() -> Count {
    Count
}

/// See [`count`].
#[derive(Clone, Copy, Debug)]
pub struct Count;

#[diagnostic::do_not_recommend]
impl<V> Retractable<V> for Count {
    type Accumulator = ();
    type Output = u64;

    fn describe(&self) -> String {
        "count".into()
    }

    fn add(&self, (): &mut (), _: &V, _: i64) {}

    fn merge(&self, (): &mut (), (): ()) {}

    fn finish(&self, (): &(), rows: u64) -> Result<u64> {
        Ok(rows)
    }
}

/// An integer of at most 64 bits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer, so taking a row out of the sum would not be exact",
    note = "sum a smaller unit, such as cents, as an `i64`"
)]
pub trait Integer: Row + Into<i128> + TryFrom<i128> {}

macro_rules! integers {
    ($($type:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl Integer for $type {}
    )+};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);

#[derive(Clone)]
struct Total<F, Finish>(&'static str, F, Finish);

#[diagnostic::do_not_recommend]
impl<V, N: Integer, U: Row, F, Finish> Retractable<V> for Total<F, Finish>
where
    F: Fn(&V) -> N + Clone + Send + 'static,
    Finish: Fn(i128, u64) -> Result<U> + Clone + Send + 'static,
{
    type Accumulator = i128;
    type Output = U;

    fn describe(&self) -> String {
        self.0.into()
    }

    #[inline]
    fn add(&self, total: &mut i128, row: &V, weight: i64) {
        *total += self.1(row).into() * i128::from(weight);
    }

    fn merge(&self, total: &mut i128, other: i128) {
        *total += other;
    }

    fn finish(&self, total: &i128, rows: u64) -> Result<U> {
        self.2(*total, rows)
    }
}

/// The sum. One that does not fit in its type stops the job.
pub fn sum<V, N: Integer, F>(value: F) -> impl Retractable<V, Output = N>
where
    F: Fn(&V) -> N + Clone + Send + 'static,
{
    Total("sum", value, |total: i128, _| -> Result<N> {
        let too_large = |_| Permanent(format!("the sum {total} does not fit in {}", std::any::type_name::<N>()).into());
        Ok(total.try_into().map_err(too_large)?)
    })
}

/// The mean.
pub fn mean<V, N: Integer, F>(value: F) -> impl Retractable<V, Output = f64>
where
    F: Fn(&V) -> N + Clone + Send + 'static,
{
    Total("mean", value, |total: i128, rows: u64| Ok(total as f64 / rows as f64))
}

/// How often each value occurs.
type Counts<T> = BTreeMap<T, i64>;

#[derive(Clone)]
struct Values<F, Finish>(&'static str, F, Finish);

fn count_in<T: Ord>(counts: &mut Counts<T>, value: T, weight: i64) {
    match counts.entry(value) {
        Entry::Vacant(absent) => _ = absent.insert(weight),
        Entry::Occupied(present) if *present.get() == -weight => _ = present.remove(),
        Entry::Occupied(mut present) => *present.get_mut() += weight,
    }
}

#[diagnostic::do_not_recommend]
impl<V, T: TableKey, U: Row, F, Finish> Retractable<V> for Values<F, Finish>
where
    F: Fn(&V) -> T + Clone + Send + 'static,
    Finish: Fn(&Counts<T>) -> Option<U> + Clone + Send + 'static,
{
    type Accumulator = Counts<T>;
    type Output = U;

    fn describe(&self) -> String {
        self.0.into()
    }

    #[inline]
    fn add(&self, counts: &mut Counts<T>, row: &V, weight: i64) {
        count_in(counts, self.1(row), weight);
    }

    fn merge(&self, counts: &mut Counts<T>, other: Counts<T>) {
        other.into_iter().for_each(|(value, weight)| count_in(counts, value, weight));
    }

    fn finish(&self, counts: &Counts<T>, _: u64) -> Result<U> {
        Ok(self.2(counts).ok_or("a group has rows but no values, so a closure has given two results for one row")?)
    }
}

/// The smallest value.
pub fn min<V, T: TableKey, F>(value: F) -> impl Retractable<V, Output = T>
where
    F: Fn(&V) -> T + Clone + Send + 'static,
{
    Values("min", value, |counts: &Counts<T>| counts.keys().next().cloned())
}

/// The largest value.
pub fn max<V, T: TableKey, F>(value: F) -> impl Retractable<V, Output = T>
where
    F: Fn(&V) -> T + Clone + Send + 'static,
{
    Values("max", value, |counts: &Counts<T>| counts.keys().next_back().cloned())
}

/// The number of different values.
pub fn count_distinct<V, T: TableKey, F>(value: F) -> impl Retractable<V, Output = u64>
where
    F: Fn(&V) -> T + Clone + Send + 'static,
{
    Values("distinct count", value, |counts: &Counts<T>| Some(counts.len() as u64))
}

/// The `n` largest values, largest first. A value is there as often as rows have it.
pub fn top_n<V, T: TableKey, F>(n: usize, value: F) -> impl Retractable<V, Output = Vec<T>>
where
    F: Fn(&V) -> T + Clone + Send + 'static,
{
    Values("top values", value, move |counts: &Counts<T>| {
        let values = counts.iter().rev().flat_map(|(value, &count)| (0..count).map(move |_| value));
        Some(Vec::from_iter(values.take(n).cloned()))
    })
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),+))+) => {$(
        #[diagnostic::do_not_recommend]
        impl<V, $($name: Retractable<V>),+> Retractable<V> for ($($name,)+) {
            type Accumulator = ($($name::Accumulator,)+);
            type Output = ($($name::Output,)+);

            fn describe(&self) -> String {
                [$(self.$index.describe()),+].join(", ")
            }

            #[inline]
            fn add(&self, accumulator: &mut Self::Accumulator, row: &V, weight: i64) {
                $(self.$index.add(&mut accumulator.$index, row, weight);)+
            }

            fn merge(&self, accumulator: &mut Self::Accumulator, other: Self::Accumulator) {
                $(self.$index.merge(&mut accumulator.$index, other.$index);)+
            }

            fn finish(&self, accumulator: &Self::Accumulator, rows: u64) -> Result<Self::Output> {
                Ok(($(self.$index.finish(&accumulator.$index, rows)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
}
