//! Sources: what a connector implements, and the task head that reads it.

mod alignment;
mod boxed;
mod feed;
mod split;
mod splits;
mod throttle;
mod timing;
mod watermarks;

pub(crate) use alignment::AlignmentGroups;
pub use boxed::BoxedSource;
pub(crate) use feed::SourceFeed;
pub(crate) use throttle::Throttle;
pub use timing::{NoTiming, Timed, Timing};
pub use watermarks::{OutOfOrder, WatermarkGenerator, WatermarkPolicy, Watermarks, monotonous, out_of_order};

use crate::time::{EventTime, TimeKind, Untimed};
use crate::{Data, IntoTimestamp, Result, StageContext};
use serde::{Deserialize, Serialize};

/// Names a part of a source that is read in order, such as a file or a partition.
/// Checkpoints store positions under these names, so a name must mean the same in every run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SplitId(pub String);

impl std::fmt::Display for SplitId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// What the runtime and `--explain` need to know about a source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceProperties {
    /// A few words for people. It must hold no secret.
    pub description: String,
    /// Every split ends.
    pub bounded: bool,
    /// A split can be opened again at any position that its reader has reported.
    pub replayable: bool,
}

impl SourceProperties {
    /// A source that may never end and cannot replay.
    pub fn new(description: impl Into<String>) -> Self {
        SourceProperties { description: description.into(), bounded: false, replayable: false }
    }

    /// Says whether every split ends.
    pub fn bounded(self, bounded: bool) -> Self {
        SourceProperties { bounded, ..self }
    }

    /// Says whether a split can be opened again at a position.
    pub fn replayable(self, replayable: bool) -> Self {
        SourceProperties { replayable, ..self }
    }
}

/// A factory of readers, one for each split and attempt.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "wrap a collection or an iterator in `iter(..)`, or use a connector such as `files::jsonl(..)`"
)]
pub trait Source: Send + Sync + 'static {
    /// The type of the records.
    type Record: 'static;
    /// The reader of one split.
    type Reader: SplitReader<Record = Self::Record>;

    /// Describes the source.
    fn properties(&self) -> SourceProperties;

    /// Lists the splits, once for each attempt. They are dealt to the subtasks in turn.
    fn splits(&self) -> Result<Vec<SplitId>>;

    /// Opens a split at its start, or at a position that a reader of it reported.
    ///
    /// A subtask with very many bounded, replayable splits drops readers and opens them again.
    fn open(
        &self,
        split: &SplitId,
        position: Option<<Self::Reader as SplitReader>::Position>,
        context: &StageContext,
    ) -> Result<Self::Reader>;

    /// Gives the records an event time, and each split a watermark.
    fn watermarks<F, Time, G>(self, time_of: F, watermarks: Watermarks<G>) -> Watermarked<Self, Timed<F, G>>
    where
        Self: Sized,
        F: Fn(&Self::Record) -> Time + Clone + Send + 'static,
        Time: IntoTimestamp,
        G: WatermarkGenerator<Self::Record>,
    {
        Watermarked { source: self, timing: Timed::new(time_of, watermarks) }
    }

    /// Hides the source's type, so that a program can choose among sources when it runs.
    fn boxed(self) -> BoxedSource<Self::Record>
    where
        Self: Sized,
    {
        BoxedSource::new(self)
    }
}

/// A source with event time, made by [`Source::watermarks`].
pub struct Watermarked<S, T> {
    /// The source of the records.
    pub source: S,
    /// How they get their timestamps and watermarks.
    pub timing: T,
}

/// What `source(..)` takes: a [`Source`], with or without [`watermarks`](Source::watermarks).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "wrap a collection or an iterator in `iter(..)`, or use a connector such as `files::jsonl(..)`"
)]
pub trait IntoSource {
    /// The type of the records.
    type Record: 'static;
    /// The source itself.
    type Source: Source<Record = Self::Record>;
    /// How its records get timestamps.
    type Timing: Timing<Self::Record>;
    /// Whether its stream has event time.
    type Time: TimeKind;

    /// Takes the two apart.
    fn into_parts(self) -> (Self::Source, Self::Timing);
}

#[diagnostic::do_not_recommend]
impl<S: Source> IntoSource for S {
    type Record = S::Record;
    type Source = S;
    type Timing = NoTiming;
    type Time = Untimed;

    fn into_parts(self) -> (S, NoTiming) {
        (self, NoTiming)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Source, T: Timing<S::Record>> IntoSource for Watermarked<S, T> {
    type Record = S::Record;
    type Source = S;
    type Timing = T;
    type Time = EventTime;

    fn into_parts(self) -> (S, T) {
        (self.source, self.timing)
    }
}

/// The answer of a [`SplitReader`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read<T> {
    /// The next record.
    Record(T),
    /// Nothing for now. The reader calls the context's [`waker`](StageContext::waker) when that changes.
    Pending,
    /// The split has ended.
    End,
}

/// Reads one split on a worker's thread. It must not wait: a reader that would keeps a thread of its own.
pub trait SplitReader: 'static {
    /// The type of the records.
    type Record;
    /// Where reading goes on.
    type Position: Data;

    /// Takes the next record. Wrap the error of an unreadable one in [`Permanent`](crate::Permanent).
    fn read(&mut self) -> Result<Read<Self::Record>>;

    /// Gives records to `take` until that says no, `limit` are read, or `read` would give none. Returns how many it gave,
    /// and [`Read::Record`] if there may be more. Override it only if a loop of your own is faster.
    #[inline(always)]
    fn read_many(&mut self, limit: usize, mut take: impl FnMut(Self::Record) -> bool) -> Result<(usize, Read<()>)>
    where
        Self: Sized,
    {
        for count in 0..limit {
            match self.read()? {
                Read::Record(record) => {
                    if !take(record) {
                        return Ok((count + 1, Read::Record(())));
                    }
                }
                Read::Pending => return Ok((count, Read::Pending)),
                Read::End => return Ok((count, Read::End)),
            }
        }
        Ok((limit, Read::Record(())))
    }

    /// The position after the last record that `read` returned.
    fn position(&self) -> Self::Position;

    /// Whether a checkpoint may be taken here. A reader says no in the middle of records that belong together, and
    /// is then read on. To start checkpoints itself, it calls [`StageContext::request_checkpoint`].
    fn can_checkpoint(&self) -> bool {
        true
    }

    /// Whether older records remain to be fetched, although `read` has just said [`Read::Pending`].
    fn is_behind(&self) -> bool {
        false
    }
}
