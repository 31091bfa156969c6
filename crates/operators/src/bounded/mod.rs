//! Reductions and joins that wait for all of their input: to the end of the data, or inside a loop, of the round.

mod group;
mod join;
mod sorted;
mod staged;
mod table;

pub(crate) use staged::{emit_all, end_stream};
pub(crate) use table::{Lookups, Table, owns};

use crate::Stream;
use crate::inputs::join_inputs;
use crate::join::Pair;
use crate::key::NoKey;
use crate::partitioning::{Keyed, Partitioning};
use crate::same_key::SameKey;
use group::Grouping;
use join::{HashJoin, Spread};
use millstream_core::plan::{Declaration, LoopRole, StateSpec};
use millstream_core::time::TimeKind;
use millstream_core::{Data, Key, KeySelector};
use millstream_runtime::input::WatermarkMode;
use sorted::Sorted;
use staged::Staged;

#[track_caller]
fn declare<K: Key>(kind: &'static str) -> Declaration {
    Declaration::new(kind).state(StateSpec::keyed::<K>(kind)).needs_bounded_input()
}

fn reducing<T>(combine: impl Fn(T, T) -> T + Clone) -> impl Fn(Option<T>, T) -> T + Clone {
    move |so_far, record| match so_far {
        Some(so_far) => combine(so_far, record),
        None => record,
    }
}

impl<T: Data, Time: TimeKind, P> Stream<T, Time, P> {
    /// Folds all records of each key, and emits the key and the accumulator once.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)]))
    ///         .key_by(|sale| sale.0)
    ///         .fold_group(0, |total, sale| *total += sale.1)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', 3), ('b', 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn fold_group<A, F>(self, initial: A, add: F) -> (node!([T] => [(P::Key, A)]), Stream<(P::Key, A)>)
    where
        P: Keyed<T>,
        A: Data + Clone,
        F: Fn(&mut A, T) + Clone + Send + 'static,
    {
        let selector = self.partitioning.selector();
        let step = move |so_far: Option<A>, record| {
            let mut accumulator = so_far.unwrap_or_else(|| initial.clone());
            add(&mut accumulator, record);
            accumulator
        };
        self.then(declare::<P::Key>("fold_group"), move |context| {
            let grouping = Grouping::new(selector.clone(), step.clone(), |key, folded| (key, folded));
            Staged::new(Sorted::new(grouping, context), context)
        })
    }

    /// Combines all records of each key into one.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([('a', 1), ('b', 5), ('a', 2)]))
    ///         .key_by(|sale| sale.0)
    ///         .reduce_group(|a, b| (a.0, a.1 + b.1))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', 3), ('b', 5)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn reduce_group<F>(self, combine: F) -> (node!([T] => [T]), Stream<T>)
    where
        P: Keyed<T>,
        F: Fn(T, T) -> T + Clone + Send + 'static,
    {
        let (selector, step) = (self.partitioning.selector(), reducing(combine));
        self.then(declare::<P::Key>("reduce_group"), move |context| {
            let grouping = Grouping::new(selector.clone(), step.clone(), |_, reduced: T| reduced);
            Staged::new(Sorted::new(grouping, context), context)
        })
    }

    /// Combines all records into one, on one worker. It emits nothing if there are none.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter(1..=4)).reduce_all(|a, b| a + b).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [10]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn reduce_all<F>(self, combine: F) -> (node!([T] => [T]), Stream<T>)
    where
        F: Fn(T, T) -> T + Clone + Send + 'static,
    {
        let step = reducing(combine);
        self.single().then(declare::<()>("reduce_all"), move |context| {
            Staged::new(Grouping::new(NoKey, step.clone(), |(), reduced: T| reduced), context)
        })
    }

    /// Calls `join` with each pair of records that have equal keys.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let prices = source(iter([('a', 25)])).key_by(|price| price.0);
    ///     source(iter(['a', 'b']))
    ///         .key_by(|item| *item)
    ///         .hash_join(prices, |item, price| (*item, price.1))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [('a', 25)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn hash_join<B: Data, TimeB: TimeKind, PB, U: 'static, F>(
        self,
        other: Stream<B, TimeB, PB>,
        join: F,
    ) -> (node!([T, B] => [U]), Stream<U>)
    where
        P: Keyed<T>,
        PB: Keyed<B, Key: SameKey<P::Key>>,
        F: Fn(&T, &B) -> U + Clone + Send + 'static,
    {
        let keys = (self.partitioning.selector(), other.partitioning.selector());
        self.joined("hash_join", other, keys, Spread::ByKey, move |left, right| Some(join(left, right?)))
    }

    /// Like [`hash_join`](Stream::hash_join), and a record of this stream that has no match is joined with `None`.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let prices = source(iter([('a', 25)])).key_by(|price| price.0);
    ///     source(iter(['a', 'b']))
    ///         .key_by(|item| *item)
    ///         .left_hash_join(prices, |item, price| (*item, price.map(|price| price.1)))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [('a', Some(25)), ('b', None)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn left_hash_join<B: Data, TimeB: TimeKind, PB, U: 'static, F>(
        self,
        other: Stream<B, TimeB, PB>,
        join: F,
    ) -> (node!([T, B] => [U]), Stream<U>)
    where
        P: Keyed<T>,
        PB: Keyed<B, Key: SameKey<P::Key>>,
        F: Fn(&T, Option<&B>) -> U + Clone + Send + 'static,
    {
        let keys = (self.partitioning.selector(), other.partitioning.selector());
        self.joined("left_hash_join", other, keys, Spread::ByKey, move |left, right| Some(join(left, right)))
    }

    #[track_caller]
    fn joined<B: Data, TimeB: TimeKind, PB, L, R, U: 'static, F>(
        self,
        kind: &'static str,
        other: Stream<B, TimeB, PB>,
        keys: (L, R),
        spread: Spread,
        join: F,
    ) -> (node!([T, B] => [U]), Stream<U>)
    where
        P: Partitioning<T>,
        PB: Partitioning<B>,
        L: KeySelector<T>,
        R: KeySelector<B, Key: SameKey<L::Key>>,
        F: Fn(&T, Option<&B>) -> Option<U> + Clone + Send + 'static,
    {
        let declaration = declare::<L::Key>(kind).loop_role(LoopRole::KeepsSecondInput);
        join_inputs(Pair::new(self, other), WatermarkMode::OwnValve, declaration, move |context| {
            Staged::new(Sorted::new(HashJoin::new(keys.clone(), spread, join.clone(), context), context), context)
        })
    }
}

impl<T: Data, Time: TimeKind> Stream<T, Time> {
    /// Calls `join` with each record of this stream and each of `small`, of which every worker gets a copy.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let shares = source(iter([1u32, 3]));
    ///     shares
    ///         .cross(shares.reduce_all(|a, b| a + b), |share, total| 100 * share / total)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [25, 75]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn cross<B: Data + Clone, TimeB: TimeKind, U: 'static, F>(
        self,
        small: Stream<B, TimeB>,
        join: F,
    ) -> (node!([T, B] => [U]), Stream<U>)
    where
        F: Fn(&T, &B) -> U + Clone + Send + 'static,
    {
        let inner = move |left: &T, right: Option<&B>| Some(join(left, right?));
        self.joined("cross", small.broadcast(), (NoKey, NoKey), Spread::Broadcast, inner)
    }
}
