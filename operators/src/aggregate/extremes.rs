//! The smallest and the largest.

use super::{Aggregate, folding};
use millstream_runtime::Data;
use std::cmp::Ordering;

/// A value that cannot be compared with itself, such as NaN, is left out: otherwise order would matter.
fn extreme<T, V, F>(wanted: Ordering, value: F) -> impl Aggregate<T, Output = Option<V>>
where
    V: Data + Clone + PartialOrd,
    F: Fn(&T) -> Option<V> + Clone + Send + 'static,
{
    let offer = move |best: &mut Option<V>, value: Option<V>| {
        let beats = |value: &V| match best {
            Some(best) => value.partial_cmp(best) == Some(wanted),
            None => value.partial_cmp(value).is_some(),
        };
        if value.as_ref().is_some_and(beats) {
            *best = value;
        }
    };
    folding(None, move |best, record: &T| offer(best, value(record)), move |best, other| offer(best, other.clone()))
        .in_any_order()
}

macro_rules! extremes {
    ($($all:ident, $known:ident: $wanted:ident, $word:literal;)*) => {$(
        #[doc = concat!("The ", $word, " of a value. NaN is left out.")]
        pub fn $all<T, V, F>(value: F) -> impl Aggregate<T, Output = Option<V>>
        where
            V: Data + Clone + PartialOrd,
            F: Fn(&T) -> V + Clone + Send + 'static,
        {
            extreme(Ordering::$wanted, move |record| Some(value(record)))
        }

        #[doc = concat!("The ", $word, " of a value over the records that have it; none if no record does.")]
        pub fn $known<T, V, F>(value: F) -> impl Aggregate<T, Output = Option<V>>
        where
            V: Data + Clone + PartialOrd,
            F: Fn(&T) -> Option<V> + Clone + Send + 'static,
        {
            extreme(Ordering::$wanted, value)
        }
    )*};
}

extremes! {
    min, min_known: Less, "smallest";
    max, max_known: Greater, "largest";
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
pub fn top_n<T, V, F>(n: usize, value: F) -> impl Aggregate<T, Output = Vec<V>>
where
    V: Data + Clone + Ord,
    F: Fn(&T) -> V + Clone + Send + 'static,
{
    let add = move |top: &mut Vec<V>, record: &T| offer_to_top(top, n, &value(record), V::cmp);
    folding(Vec::new(), add, move |top, other| other.iter().for_each(|value| offer_to_top(top, n, value, V::cmp)))
        .in_any_order()
}

/// The `n` greatest records by `compare`, greatest first. Among equals, those that came first are kept.
pub fn top_n_by<T, F>(n: usize, compare: F) -> impl Aggregate<T, Output = Vec<T>>
where
    T: Data + Clone,
    F: Fn(&T, &T) -> Ordering + Clone + Send + 'static,
{
    let add = move |top: &mut Vec<T>, record: &T| offer_to_top(top, n, record, &compare);
    folding(Vec::new(), add.clone(), move |top, other| other.iter().for_each(|record| add(top, record)))
}

/// Every record that has the highest `rank`, in no particular order.
pub fn all_max_by<T, R: Ord, F>(rank: F) -> impl Aggregate<T, Output = Vec<T>>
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
}
