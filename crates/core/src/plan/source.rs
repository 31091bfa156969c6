//! What a source says about itself.

use super::run_end::RunEnd;
use crate::Span;

/// Which processes of a cluster read a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Any process can read any split, and they share them out.
    Shared,
    /// Process 0 reads all splits.
    FirstProcess,
    /// Every process has splits of its own, whatever their names, and reads them all.
    EachProcess,
}

/// What the runtime and `--explain` need to know about a source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceProperties {
    /// A few words for people. It must hold no secret.
    #[doc(hidden)]
    pub description: String,
    /// Every split ends, and no more appear.
    #[doc(hidden)]
    pub bounded: bool,
    /// A split can be opened again at any position that its reader has reported.
    #[doc(hidden)]
    pub replayable: bool,
    /// How often the splits are listed again, if more may appear.
    #[doc(hidden)]
    pub discovery: Option<Span>,
    /// Which processes of a cluster read it.
    #[doc(hidden)]
    pub placement: Placement,
    #[doc(hidden)]
    pub splits_end: bool,
    #[doc(hidden)]
    pub reopens_splits: bool,
    #[doc(hidden)]
    pub reports_backlog: bool,
    /// Some of its splits are history, which is read before the others.
    #[doc(hidden)]
    pub has_history: bool,
    run_end: RunEnd,
}

impl SourceProperties {
    /// A source that may never end and cannot replay.
    pub fn new(description: impl Into<String>) -> Self {
        let (description, run_end) = (description.into(), RunEnd::default());
        SourceProperties {
            description,
            bounded: false,
            replayable: false,
            discovery: None,
            placement: Placement::Shared,
            splits_end: false,
            reopens_splits: false,
            reports_backlog: false,
            has_history: false,
            run_end,
        }
    }

    /// Gives a host the way to tell the source that a run has ended.
    #[doc(hidden)]
    pub fn with_run_end(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        SourceProperties { run_end: RunEnd::new(hook), ..self }
    }

    /// Says whether every split ends.
    pub fn bounded(self, splits_end: bool) -> Self {
        SourceProperties { bounded: splits_end && self.discovery.is_none(), splits_end, ..self }
    }

    /// Says whether a split can be opened again at a position.
    pub fn replayable(self, replayable: bool) -> Self {
        SourceProperties { replayable, ..self }
    }

    /// Says that splits may appear while the job runs, and how often to look for them; see `Source::splits`. Such a
    /// source never ends. Its subtasks share one watermark, which a split holds back from the moment it is listed.
    pub fn discovers_every(self, interval: Span) -> Self {
        SourceProperties { discovery: Some(interval), bounded: false, ..self }
    }

    /// Lets a subtask with very many splits drop their readers and open them again, as it does where splits end.
    pub fn reopens_splits(self) -> Self {
        SourceProperties { reopens_splits: true, ..self }
    }

    /// Says that a reader which has nothing to give has caught up, unless it says that it
    /// `is_behind`. `load_first` otherwise waits up to 10 seconds for a reader that has
    /// never said so, while it has given no record or has work in the background.
    #[doc(hidden)]
    pub fn reports_backlog(self) -> Self {
        SourceProperties { reports_backlog: true, ..self }
    }

    /// Says which processes of a cluster read the source.
    pub fn placed(self, placement: Placement) -> Self {
        SourceProperties { placement, ..self }
    }

    #[doc(hidden)]
    pub fn end_run(&self) {
        self.run_end.tell();
    }
}
