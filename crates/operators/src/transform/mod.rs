//! Stages that keep no state.

mod expand;
mod one_to_one;

pub use expand::Emitter;
pub(crate) use expand::{Emitting, FlatMap};
pub(crate) use one_to_one::{FilterMap, Fork, Map};

use crate::partitioning::Partitioning;
use crate::{Either, Provides, Stream};
use millstream_core::Timestamp;
use millstream_core::plan::Declaration;
use millstream_core::time::{EventTime, TimeKind};
use one_to_one::WithTimestamp;

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Turns each record into another, which keeps its timestamp.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1, 2, 3])).map(|n| n * 10).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [10, 20, 30]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn map<U: 'static, F>(self, map: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Partitioning<T>,
        F: Fn(T) -> U + Clone + Send + 'static,
    {
        self.then(Declaration::new("map"), move |_| Map(map.clone()))
    }

    /// Keeps the records for which `keep` says yes.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter(1..=5)).filter(|n| n % 2 == 1).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [1, 3, 5]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn filter<F>(self, keep: F) -> (node!([T] => [T]), Stream<T, Time>)
    where
        P: Partitioning<T>,
        F: Fn(&T) -> bool + Clone + Send + 'static,
    {
        let filter = move |record| keep(&record).then_some(record);
        self.then(Declaration::new("filter"), move |_| FilterMap(filter.clone()))
    }

    /// Turns each record into another, or drops it.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter(["1", "two", "3"])).filter_map(|text| text.parse::<u32>().ok()).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [1, 3]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: 'static, F>(self, map: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Partitioning<T>,
        F: Fn(T) -> Option<U> + Clone + Send + 'static,
    {
        self.then(Declaration::new("filter_map"), move |_| FilterMap(map.clone()))
    }

    /// Turns each record into any number. The iterator is advanced only while there is room downstream, so it may be
    /// very long; a checkpoint waits for its end.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([2, 0, 3])).flat_map(|n| 0..n).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [0, 1, 0, 1, 2]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn flat_map<I, F>(self, map: F) -> (node!([T] => [I::Item]), Stream<I::Item, Time>)
    where
        P: Partitioning<T>,
        I: IntoIterator<Item: 'static, IntoIter: 'static> + 'static,
        F: Fn(T) -> I + Clone + Send + 'static,
    {
        self.then(Declaration::new("flat_map"), move |context| FlatMap::new(map.clone(), context))
    }

    /// Turns each record that is a collection, an `Option` or a `Result` into its items.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([vec![1, 2], vec![], vec![3]])).flatten().sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [1, 2, 3]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn flatten(self) -> (node!([T] => [T::Item]), Stream<T::Item, Time>)
    where
        P: Partitioning<T>,
        T: IntoIterator<Item: 'static, IntoIter: 'static>,
    {
        self.then(Declaration::new("flatten"), |context| FlatMap::new(|record: T| record, context))
    }

    /// Like [`flat_map`](Stream::flat_map), for output that borrows from the record while it is made. All that one
    /// call emits is held in memory.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([String::from("to be or")]))
    ///         .flat_map_with(|line, words| words.extend(line.split(' ').map(str::to_owned)))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), ["to", "be", "or"]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn flat_map_with<U: 'static, F>(self, emit: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Partitioning<T>,
        F: Fn(T, &mut Emitter<U>) + Clone + Send + 'static,
    {
        self.then(Declaration::new("flat_map_with"), move |context| Emitting::new(emit.clone(), context))
    }

    /// Shows each record to `look`, and passes it on.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let (log, seen) = std::sync::mpsc::channel();
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1, 2])).inspect(|n| log.send(*n).unwrap()).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [1, 2]);
    /// assert_eq!(Vec::from_iter(seen.try_iter()), [1, 2]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn inspect<F>(self, look: F) -> (node!([T] => [T]), Stream<T, Time>)
    where
        P: Partitioning<T>,
        F: Fn(&T) + Clone + Send + 'static,
    {
        let map = move |record| {
            look(&record);
            record
        };
        self.then(Declaration::new("inspect"), move |_| Map(map.clone()))
    }

    /// Pairs each record with its timestamp. A record that has none, as from a processing timer, stops the job.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|letters: Stream<char, EventTime>| {
    ///     letters.with_timestamp()
    /// });
    /// let (_, input, output) = Driver::start(fragment)?;
    /// input.push('a', 250);
    /// assert_eq!(output.records()?, [('a', 250)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn with_timestamp(self) -> (node!([T] => [(T, Timestamp)]), Stream<(T, Timestamp), Time>)
    where
        P: Partitioning<T>,
        Time: Provides<EventTime>,
    {
        self.then(Declaration::new("with_timestamp"), |_| WithTimestamp)
    }

    /// Gives two streams: the values and the errors of `map`.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let (numbers, errors) = (Collected::new(), Collected::new());
    /// let job = stream!({
    ///     let (first, second) = source(iter(["1", "two"])).try_map(|text| text.parse::<u32>().map_err(|_| text));
    ///     first.sink(collect(&numbers));
    ///     second.sink(collect(&errors));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!((numbers.take(), errors.take()), (vec![1], vec!["two"]));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn try_map<U: 'static, E: 'static, F>(
        self,
        map: F,
    ) -> (node!([T] => [U, E]), (Stream<U, Time>, Stream<E, Time>))
    where
        P: Partitioning<T>,
        F: Fn(T) -> Result<U, E> + Clone + Send + 'static,
    {
        let fork = move |record| map(record).map_or_else(Either::Right, Either::Left);
        self.then(Declaration::new("try_map"), move |_| Fork(fork.clone()))
    }

    /// Gives two streams: the records for which `test` says yes, and the others.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let (even, odd) = (Collected::new(), Collected::new());
    /// let job = stream!({
    ///     let (first, second) = source(iter(1..=4)).split(|n| n % 2 == 0);
    ///     first.sink(collect(&even));
    ///     second.sink(collect(&odd));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!((even.take(), odd.take()), (vec![2, 4], vec![1, 3]));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "partition")]
    #[track_caller]
    pub fn split<F>(self, test: F) -> (node!([T] => [T, T]), (Stream<T, Time>, Stream<T, Time>))
    where
        P: Partitioning<T>,
        F: Fn(&T) -> bool + Clone + Send + 'static,
    {
        let fork = move |record| if test(&record) { Either::Left(record) } else { Either::Right(record) };
        self.then(Declaration::new("split"), move |_| Fork(fork.clone()))
    }

    /// Gives two streams of their own types. A process function gets a side output by emitting [`Either`] into this.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let (digits, letters) = (Collected::new(), Collected::new());
    /// let job = stream!({
    ///     let (first, second) =
    ///         source(iter("a1".chars())).split_map(|c| c.to_digit(10).map_or(Either::Right(c), Either::Left));
    ///     first.sink(collect(&digits));
    ///     second.sink(collect(&letters));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!((digits.take(), letters.take()), (vec![1], vec!['a']));
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "side_output")]
    #[track_caller]
    pub fn split_map<A: 'static, B: 'static, F>(
        self,
        map: F,
    ) -> (node!([T] => [A, B]), (Stream<A, Time>, Stream<B, Time>))
    where
        P: Partitioning<T>,
        F: Fn(T) -> Either<A, B> + Clone + Send + 'static,
    {
        self.then(Declaration::new("split_map"), move |_| Fork(map.clone()))
    }
}
