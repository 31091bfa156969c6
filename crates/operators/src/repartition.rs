//! The methods of a stream that choose how its records are spread over the subtasks of the next stage.

use crate::Stream;
use crate::partitioning::Single;
use millstream_core::time::TimeKind;
use millstream_runtime::exchange::{Broadcast, Global, Rebalance};

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Sends the records to the subtasks of the next stage in turn.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let workers = Collected::new();
    /// let job = stream!({
    ///     source(iter(0..10_000)).rebalance().map(|_| std::thread::current().id()).sink(collect(&workers));
    /// });
    /// job.run(&Options::default().with_parallelism(3))?;
    /// assert_eq!(std::collections::HashSet::<_>::from_iter(workers.take()).len(), 3);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "shuffle", alias = "rescale")]
    pub fn rebalance(self) -> Stream<T, Time, Rebalance> {
        self.partitioned(Rebalance::default())
    }

    /// Gives every record to every subtask of the next stage.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter(['a'])).broadcast().sink(collect(&output));
    /// });
    /// job.run(&Options::default().with_parallelism(3))?;
    /// assert_eq!(output.take(), ['a', 'a', 'a']);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn broadcast(self) -> Stream<T, Time, Broadcast> {
        self.partitioned(Broadcast)
    }

    /// Gives every record to the first subtask of the next stage.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let workers = Collected::new();
    /// let job = stream!({
    ///     let numbers = source(iter_splits([0..9, 0..9, 0..9]));
    ///     numbers.global().map(|_| std::thread::current().id()).sink(collect(&workers));
    /// });
    /// job.run(&Options::default().with_parallelism(3))?;
    /// assert_eq!(std::collections::HashSet::<_>::from_iter(workers.take()).len(), 1);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn global(self) -> Stream<T, Time, Global> {
        self.partitioned(Global)
    }

    /// Runs the next stage at parallelism 1: it is opened once, and sees every record. Its output stays on that
    /// worker until the next shuffle.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let workers = Collected::new();
    /// let job = stream!({
    ///     let numbers = source(iter_splits([0..9, 0..9, 0..9]));
    ///     numbers.single().map(|_| std::thread::current().id()).sink(collect(&workers));
    /// });
    /// job.run(&Options::default().with_parallelism(3))?;
    /// assert_eq!(std::collections::HashSet::<_>::from_iter(workers.take()).len(), 1);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "set_parallelism")]
    pub fn single(self) -> Stream<T, Time, Single> {
        self.partitioned(Single)
    }

    /// Makes the stage to which this stream is connected read it before its other inputs: to its end, or until its
    /// source has caught up. It does not delay that stage's watermark.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let banned = source(iter([2]));
    ///     source(iter([1, 2, 3]))
    ///         .connect(banned.broadcast().load_first())
    ///         .enrich(Vec::new(), |banned, id| banned.push(id), |banned, id| (id, banned.contains(&id)))
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [(1, false), (2, true), (3, false)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn load_first(mut self) -> Self {
        self.pending_options.load_first = true;
        self
    }
}
