//! `map_async`: a call to another service for each record, with many calls under way at once.

mod cache;
mod calls;
mod operator;
mod queue;

pub use cache::{Cache, CacheBy, NoCache};

use crate::Stream;
use crate::partitioning::Partitioning;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::TimeKind;
use millstream_core::{Data, Result, Span};
use operator::AsyncMap;
use serde::{Deserialize, Serialize};
use std::fmt;
use tokio::runtime::Handle;

/// How [`map_async`](Stream::map_async) makes its calls. Make one with [`requests`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Requests<C = NoCache> {
    policy: Policy,
    cache: C,
}

#[derive(Clone, Debug)]
struct Policy {
    capacity: usize,
    timeout: Span,
    is_ordered: bool,
    retries: u32,
    first_delay: Span,
    runtime: Option<Handle>,
}

/// Each subtask holds up to `capacity` records, and gives up a call after `timeout` of processing time.
/// Results keep the order of their records, and no call is repeated.
pub fn requests(capacity: usize, timeout: Span) -> Requests {
    let policy = Policy { capacity, timeout, is_ordered: true, retries: 0, first_delay: Span::ZERO, runtime: None };
    Requests { policy, cache: NoCache }
}

impl<C> Requests<C> {
    /// Emits each result when it comes, but never ahead of a watermark that came before its record.
    pub fn unordered(mut self) -> Self {
        self.policy.is_ordered = false;
        self
    }

    /// Repeats a call that fails or times out up to `retries` times, unless its error is
    /// [`Permanent`](millstream_core::Permanent). The delay doubles each time, up to 64 times the first.
    pub fn retry(mut self, retries: u32, first_delay: Span) -> Self {
        (self.policy.retries, self.policy.first_delay) = (retries, first_delay);
        self
    }

    /// Runs the calls on your runtime of tokio 1. Otherwise the stage starts one of its own.
    pub fn on_runtime(mut self, runtime: Handle) -> Self {
        self.policy.runtime = Some(runtime);
        self
    }

    /// Gives a record the result of an earlier one with the same key, for `lifetime` after that result came.
    /// Each subtask keeps the `entries` that it used last. Failures are not kept, and the cache is not checkpointed.
    pub fn cache_by<F>(self, key_of: F, entries: usize, lifetime: Span) -> Requests<CacheBy<F>> {
        Requests { policy: self.policy, cache: CacheBy { key_of, entries, lifetime } }
    }
}

impl Policy {
    fn check(&self) -> Result<(), String> {
        if self.capacity == 0 {
            return Err("its capacity must be at least 1".into());
        }
        self.timeout.require_positive("its timeout")?;
        self.first_delay.require_not_negative("the delay before a retry")
    }

    /// The wait in milliseconds after call number `calls` has failed, if there is to be another.
    fn delay_after(&self, calls: u32) -> Option<i64> {
        (calls <= self.retries)
            .then(|| self.first_delay.as_millis().saturating_mul(1 << calls.saturating_sub(1).min(6)))
    }
}

/// A record for which no call succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failed<T> {
    /// The record.
    pub record: T,
    /// How many calls were made since the job last started.
    pub calls: u32,
    /// How the last one ended.
    pub cause: Cause,
}

impl<T> Failed<T> {
    /// A failure as the stage emits it, for a test to feed or compare with.
    pub fn new(record: T, calls: u32, cause: Cause) -> Self {
        Failed { record, calls, cause }
    }
}

/// How a call failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// It did not end in time, and was dropped.
    TimedOut,
    /// It returned an error, with this message.
    Error(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Cause::Error(message) = self { message } else { "the call timed out" })
    }
}

impl std::error::Error for Cause {}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Awaits `call` for each record, and gives two streams: the results, and the records that got none.
    ///
    /// Both keep their record's timestamp, and no watermark passes a record. A checkpoint saves the records that are
    /// under way, and a restore calls for them again, so a call must be safe to repeat.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// async fn name_of(id: u32) -> Result<String> {
    ///     if id == 2 { Err("no such user".into()) } else { Ok(format!("user {id}")) }
    /// }
    ///
    /// let (names, unknown) = (Collected::new(), Collected::new());
    /// let job = stream!({
    ///     let (found, failed) = source(iter(1..=3)).map_async(requests(100, minutes(1)), name_of);
    ///     found.sink(collect(&names));
    ///     failed.map(|failed| failed.record).sink(collect(&unknown));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(names.take(), ["user 1", "user 3"]);
    /// assert_eq!(unknown.take(), [2]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn map_async<U: Send + 'static, F, Call, C>(
        self,
        requests: Requests<C>,
        call: F,
    ) -> (node!([T] => [U, Failed<T>]), (Stream<U, Time>, Stream<Failed<T>, Time>))
    where
        T: Data + Clone,
        P: Partitioning<T>,
        F: Fn(T) -> Call + Clone + Send + 'static,
        Call: Future<Output = Result<U>> + Send + 'static,
        C: Cache<T, U>,
    {
        let Requests { policy, cache } = requests;
        let order = if policy.is_ordered { "in order" } else { "in any order" };
        let declaration = Declaration::new("map_async")
            .state(StateSpec::of_subtask("records under way"))
            .note(format!("{} calls at once, {order}", policy.capacity))
            .require(policy.check().and(cache.check()));
        self.then(declaration, move |context| AsyncMap::new(call.clone(), policy.clone(), cache.clone(), context))
    }
}
