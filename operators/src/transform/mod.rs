//! Stages that keep no state.

mod expand;
mod one_to_one;

pub use expand::Emitter;
pub(crate) use expand::{Emitting, FlatMap};
pub(crate) use one_to_one::{FilterMap, Fork, Map};

use crate::partitioning::Partitioning;
use crate::{Either, Provides, Stream};
use millstream_runtime::Timestamp;
use millstream_runtime::plan::Declaration;
use millstream_runtime::time::{EventTime, TimeKind};
use one_to_one::WithTimestamp;

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Turns each record into another, which keeps its timestamp.
    #[track_caller]
    pub fn map<U: 'static, F>(self, map: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Partitioning<T>,
        F: Fn(T) -> U + Clone + Send + 'static,
    {
        self.then(Declaration::new("map"), move |_| Map(map.clone()))
    }

    /// Keeps the records for which `keep` says yes.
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
    #[track_caller]
    pub fn flat_map_with<U: 'static, F>(self, emit: F) -> (node!([T] => [U]), Stream<U, Time>)
    where
        P: Partitioning<T>,
        F: Fn(T, &mut Emitter<U>) + Clone + Send + 'static,
    {
        self.then(Declaration::new("flat_map_with"), move |context| Emitting::new(emit.clone(), context))
    }

    /// Shows each record to `look`, and passes it on.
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
    #[track_caller]
    pub fn with_timestamp(self) -> (node!([T] => [(T, Timestamp)]), Stream<(T, Timestamp), Time>)
    where
        P: Partitioning<T>,
        Time: Provides<EventTime>,
    {
        self.then(Declaration::new("with_timestamp"), |_| WithTimestamp)
    }

    /// Gives two streams: the values and the errors of `map`.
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
