//! Sources: what a connector implements, and the task head that reads it.

#[macro_use]
mod forward;

mod alignment;
mod assigner;
mod assignment;
mod backfill;
mod boxed;
mod dead_letters;
mod discovery;
mod downstream;
mod first_load;
mod group;
mod history;
mod input;
mod known;
mod list_context;
mod open_splits;
mod ranking;
mod relocation;
mod restored_time;
mod sequence;
mod split;
mod splits;
mod throttle;
mod timing;
mod watermarks;

pub use backfill::{Backfill, backfill};
pub use boxed::BoxedSource;
pub use dead_letters::DeadLetters;
pub use input::{add_source_task, properties_in_plan};
pub use list_context::ListContext;
pub use restored_time::{latest_restored_time, note_restored_watermarks};
pub use split::SavedSplit;
pub use timing::{NoTiming, Timed, Timing};
pub use watermarks::{OutOfOrder, WatermarkGenerator, WatermarkPolicy, Watermarks, monotonous, out_of_order};

use millstream_core::checkpoint::CheckpointId;
use millstream_core::plan::SourceProperties;
use millstream_core::time::{EventTime, TimeKind, Untimed};
use millstream_core::{Data, Result, Timestamp};
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use timing::ByEventTime;

/// Names a part of a source that is read in order, such as a file or a partition.
/// Checkpoints store positions under these names, so a name must mean the same in every run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SplitId(pub String);

impl SplitId {
    /// A name of which people see only the `label`. The `tag` tells it from others with that label, such as an earlier
    /// file at the same path, and must hold no NUL.
    pub fn tagged(tag: &str, label: &str) -> SplitId {
        SplitId(format!("{tag}\0{label}"))
    }

    /// The tag of a name that has one.
    pub fn tag(&self) -> Option<&str> {
        self.0.split_once('\0').map(|(tag, _)| tag)
    }

    /// The name without any tag.
    pub fn label(&self) -> &str {
        self.0.split_once('\0').map_or(&self.0, |(_, label)| label)
    }

    /// A hash of the name that is the same in every process and release.
    pub fn stable_hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.0.as_bytes())
    }
}

impl std::fmt::Display for SplitId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.label())
    }
}

/// A factory of readers, one for each split and attempt.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "wrap a collection or an iterator in `iter(..)`, or use a connector such as `files::jsonl(..)`",
    note = "async code, such as that of a tokio channel, sends records through `millstream::embed::channel(..)`"
)]
pub trait Source: Send + Sync + 'static {
    /// The type of the records.
    type Record: 'static;
    /// The reader of one split.
    type Reader: SplitReader<Record = Self::Record>;

    /// Describes the source.
    fn properties(&self) -> SourceProperties;

    /// Runs in each subtask before the splits are listed. It may wait for a service, but not once the job
    /// [is failing](StageContext::is_failing).
    ///
    /// If the source `is_new`, with no saved state, it may give the positions at which splits start. Checkpoints hold
    /// those even before the splits are opened, so a start such as "the present end" is determined only once. Call
    /// [`StageContext::checkpoint_before_reading`] for such a start.
    fn begin(
        &self,
        _is_new: bool,
        _context: &StageContext,
    ) -> Result<Vec<(SplitId, <Self::Reader as SplitReader>::Position)>> {
        Ok(Vec::new())
    }

    /// Lists the splits, once for each attempt. They are assigned to the subtasks in turn. In a cluster, process 0 lists
    /// them for all, unless the source has a [`Placement`](millstream_core::plan::Placement).
    ///
    /// If the source [discovers](SourceProperties::discovers_every) splits, it is called again at that interval on
    /// another thread, and each new split goes to the subtask that [`home_of`](Source::home_of) gives it. The other
    /// processes call it before they open new splits, and ignore the result. A split that has left the list is still
    /// opened and read, so its reader decides whether that is an error.
    fn splits(&self) -> Result<Vec<SplitId>>;

    /// Lists the splits in place of [`splits`](Source::splits), for a source that can cut or name its input in several
    /// ways. Whatever the [known](ListContext::known) names cover must keep its name, or it would be read again.
    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        // A wrapper may have been put around a source that tagged its names.
        let tagged = context.known().iter().filter(|id| id.tag().is_some());
        let tagged = HashMap::<_, _>::from_iter(tagged.map(|id| (id.label(), id)));
        Ok(self.splits()?.into_iter().map(|id| tagged.get(&*id.0).map_or(id, |&known| known.clone())).collect())
    }

    /// Compares the splits of a checkpoint with the input as it is now, and gives others in their place if it has moved.
    /// A [`Permanent`](millstream_core::Permanent) error refuses the restore.
    ///
    /// It runs once for each attempt, before [`begin`](Source::begin) and in the process that lists the splits. It must
    /// change nothing outside, since `--check-restore` calls it too.
    fn relocate(
        &self,
        _saved: &[SavedSplit<<Self::Reader as SplitReader>::Position>],
        _context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<<Self::Reader as SplitReader>::Position>>>> {
        Ok(None)
    }

    /// The name of the *sequence* that `split` is a part of, such as the file of a block. The splits of a sequence end,
    /// and are listed next to each other, in the order of their records.
    ///
    /// They are started in that order, each by whichever subtask of a process needs one. Each starts at the highest
    /// watermark of those before it, and until then it keeps the source's watermark from passing that.
    fn sequence_of<'a>(&self, _split: &'a SplitId) -> Option<&'a str> {
        None
    }

    /// For a source that has a history: whether `split` is a part of it.
    #[doc(hidden)]
    fn is_history(&self, _split: &SplitId) -> bool {
        false
    }

    /// For a source that discovers splits: this number, modulo the parallelism, is the subtask that reads `split`.
    /// It must be the same in every process. Numbers that are consecutive spread more evenly than the default hash.
    fn home_of(&self, split: &SplitId) -> u64 {
        split.stable_hash()
    }

    /// The bytes of a split that ends, for the progress bar; 0 if they are not known.
    fn size_of(&self, _split: &SplitId) -> u64 {
        0
    }

    /// A subtask is saving the positions of its readers in a checkpoint, which may yet be given up.
    fn checkpoint_taken(&self, _id: CheckpointId, _context: &StageContext) {}

    /// Tells each subtask that a checkpoint is durable, so that it can acknowledge what it had read by then. A crash may
    /// come first, so nothing may depend on this call. It must not wait.
    fn checkpoint_completed(&self, _id: CheckpointId, _context: &StageContext) {}

    /// A run of the job is over, with all its attempts, even if it failed before any split was opened.
    fn run_ended(&self) {}

    /// Opens a split at its start, or at a position that a reader of it reported.
    ///
    /// A subtask with very many replayable splits that end drops readers and opens them again.
    fn open(
        &self,
        split: &SplitId,
        position: Option<<Self::Reader as SplitReader>::Position>,
        context: &StageContext,
    ) -> Result<Self::Reader>;

    /// Gives the records an event time, and each split a watermark. `time_of` returns an
    /// [`IntoTimestamp`](millstream_core::IntoTimestamp), such as milliseconds since the epoch as an `i64`.
    fn watermarks<F, Time, G>(
        self,
        time_of: F,
        watermarks: Watermarks<G>,
    ) -> Watermarked<Self, <Timed<F, G> as ByEventTime<Time>>::Passed>
    where
        Self: Sized,
        F: Fn(&Self::Record) -> Time + Clone + Send + 'static,
        Timed<F, G>: ByEventTime<Time>,
        G: WatermarkGenerator<Self::Record>,
    {
        Watermarked { source: self, timing: Timed::new(time_of, watermarks).pass() }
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
    source: S,
    timing: T,
}

/// What `source(..)` takes: a [`Source`], with or without [`watermarks`](Source::watermarks). Only millstream
/// implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "wrap a collection or an iterator in `iter(..)`, or use a connector such as `files::jsonl(..)`",
    note = "async code, such as that of a tokio channel, sends records through `millstream::embed::channel(..)`"
)]
pub trait IntoSource {
    /// The type of the records.
    type Record: 'static;
    /// The source itself.
    #[doc(hidden)]
    type Source: Source<Record = Self::Record>;
    /// How its records get timestamps.
    #[doc(hidden)]
    type Timing: Timing<Self::Record>;
    /// Whether its stream has event time.
    type Time: TimeKind;

    /// Takes the two apart.
    #[doc(hidden)]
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

    /// Takes the next record. For an unreadable one, move past it and return a
    /// [`BadRecord`](millstream_core::BadRecord) as the error.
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

    /// After [`Read::End`], turns to the start of a later split of the same [sequence](Source::sequence_of), and returns
    /// true. If it returns false, the reader is dropped and the split is opened.
    fn continue_with(&mut self, _split: &SplitId) -> Result<bool> {
        Ok(false)
    }

    /// Whether a checkpoint may be taken here. A reader says no in the middle of records that belong together, and
    /// is then read on. To start checkpoints itself, it calls [`StageContext::request_checkpoint`].
    fn can_checkpoint(&self) -> bool {
        true
    }

    /// For a source that cannot replay, when the job is stopped or drained. The reader accepts no more input, and returns
    /// whether it still has records that it has accepted. It is read, and asked again, until it has none.
    fn stop_accepting(&mut self) -> bool {
        false
    }

    /// Whether older records remain to be fetched, although `read` has just said [`Read::Pending`]. Such a split does
    /// not count as quiet, so it does not turn idle, and `load_first` waits for it.
    fn is_behind(&self) -> bool {
        false
    }

    /// Whether its next records are on their way, after `read` has said [`Read::Pending`]. The subtask then reads no
    /// other split until they have come. Splits keep the order that they would have on a local disk, and few are open.
    fn is_fetching(&self) -> bool {
        false
    }

    /// Whether what the split names is gone, although it may come back, after `read` has said [`Read::Pending`]. Such a
    /// split does not delay the watermark. Once the source no longer lists it, it is forgotten, with its position.
    fn is_absent(&self) -> bool {
        false
    }

    /// The processing time before which it will have nothing, after `read` has said [`Read::Pending`]. It then need not
    /// be asked in each step, which matters among thousands of quiet splits.
    fn quiet_until(&self) -> Option<Timestamp> {
        None
    }

    /// Whether the reader may be dropped to make room for others, and opened again at its position.
    fn reopens_cheaply(&self) -> bool {
        true
    }

    /// How many records of the split are yet to be read, if the reader knows. It is cheap, and may be a little stale.
    fn lag(&self) -> Option<u64> {
        None
    }

    /// How many of the bytes of [`Source::size_of`] have been read.
    fn size_read(&self) -> u64 {
        0
    }
}
