//! A source that reads one source to its end, and then goes on with another.
//!
//! It lists the splits of both, and marks those of the first as history. The source's task holds the others back.

use super::boxed::BoxedReader;
use super::{BoxedSource, ListContext, SavedSplit, Source, SplitId};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::codec::Encoded;
use millstream_core::plan::{Placement, SourceProperties};
use millstream_core::{Permanent, Result, lock};
use millstream_runtime::StageContext;
use std::sync::Mutex;

/// Starts the name of each split of the history. Checkpoints depend on it.
const HISTORY: &str = "history: ";

/// See [`backfill`].
pub struct Backfill<T> {
    history: BoxedSource<T>,
    live: BoxedSource<T>,
    /// The history is listed once in each attempt, however often the live source is.
    listed: Mutex<Vec<SplitId>>,
}

/// Reads all of `history`, which must end, and then goes on with `live`. Call `.watermarks(..)` on the result, which
/// gives the two one event time.
///
/// Where `live` starts is determined when the job first starts, so nothing that arrives during the backfill is missed.
pub fn backfill<T: 'static>(history: impl Source<Record = T>, live: impl Source<Record = T>) -> Backfill<T> {
    Backfill { history: history.boxed(), live: live.boxed(), listed: Mutex::default() }
}

fn marked(split: &SplitId) -> SplitId {
    SplitId(format!("{HISTORY}{}", split.0))
}

/// The name that the history knows a split by, if it is one of its own.
fn unmarked(split: &SplitId) -> Option<SplitId> {
    split.0.strip_prefix(HISTORY).map(|name| SplitId(name.into()))
}

fn renamed(split: &SavedSplit<Encoded>, id: SplitId) -> SavedSplit<Encoded> {
    SavedSplit { id, ..split.clone() }
}

impl<T: 'static> Backfill<T> {
    /// The processes that can read both, if any can.
    fn placement(&self) -> Option<Placement> {
        match (self.history.properties().placement, self.live.properties().placement) {
            (history, live) if history == live => Some(live),
            (Placement::EachProcess, _) | (_, Placement::EachProcess) => None,
            _ => Some(Placement::FirstProcess),
        }
    }

    fn check(&self, context: &StageContext) -> Result {
        let (history, live) = (self.history.properties(), self.live.properties());
        let cause = if !history.bounded {
            format!("its history, {}, may never end", history.description)
        } else if live.has_history {
            "its live source has a history too; nest a `backfill` as the first argument".into()
        } else if self.placement().is_none() && context.process().count > 1 {
            "only one of its two sources has input of its own in each process, so it cannot run in a cluster".into()
        } else {
            return Ok(());
        };
        Err(Permanent(cause.into()).into())
    }
}

impl<T: 'static> Source for Backfill<T> {
    type Record = T;
    type Reader = BoxedReader<T>;

    fn properties(&self) -> SourceProperties {
        let (history, mut both) = (self.history.properties(), self.live.properties());
        both.description = format!("{}, then {}", history.description, both.description);
        both.replayable &= history.replayable;
        both.placement = self.placement().unwrap_or(both.placement);
        both.has_history = true;
        both
    }

    fn is_history(&self, split: &SplitId) -> bool {
        split.0.starts_with(HISTORY)
    }

    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Encoded)>> {
        self.check(context)?;
        let of_history = self.history.begin(is_new, context)?.into_iter().map(|(id, start)| (marked(&id), start));
        Ok(of_history.chain(self.live.begin(is_new, context)?).collect())
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(self.history.splits()?.iter().map(marked).chain(self.live.splits()?).collect())
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        let mut listed = lock(&self.listed);
        if context.is_first() {
            let known = Vec::from_iter(context.known().iter().filter_map(unmarked));
            *listed = self.history.list_splits(context.with_known(&known))?.iter().map(marked).collect();
        }
        let known = Vec::from_iter(context.known().iter().filter(|id| !self.is_history(id)).cloned());
        Ok(listed.iter().cloned().chain(self.live.list_splits(context.with_known(&known))?).collect())
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<Encoded>],
        context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<Encoded>>>> {
        // Such a checkpoint is of a job that read the history alone, and ended with a savepoint.
        let is_all_history = saved.iter().all(|split| split.has_ended && !self.is_history(&split.id));
        let (mut history, mut live) = (Vec::new(), Vec::new());
        for split in saved {
            match unmarked(&split.id).or_else(|| is_all_history.then(|| split.id.clone())) {
                Some(id) => history.push(renamed(split, id)),
                None => live.push(split.clone()),
            }
        }
        let history = self.history.relocate(&history, context)?.unwrap_or(history);
        let live = if live.is_empty() { live } else { self.live.relocate(&live, context)?.unwrap_or(live) };
        Ok(Some(history.iter().map(|split| renamed(split, marked(&split.id))).chain(live).collect()))
    }

    fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        let Some(own_name) = unmarked(split) else { return self.live.sequence_of(split) };
        // The answer must borrow from `split`, which has the same text.
        let sequence = self.history.sequence_of(&own_name)?;
        split.0.rfind(sequence).map(|start| &split.0[start..][..sequence.len()])
    }

    fn home_of(&self, split: &SplitId) -> u64 {
        unmarked(split).map_or_else(|| self.live.home_of(split), |own_name| self.history.home_of(&own_name))
    }

    fn size_of(&self, split: &SplitId) -> u64 {
        unmarked(split).map_or_else(|| self.live.size_of(split), |own_name| self.history.size_of(&own_name))
    }

    fn checkpoint_taken(&self, id: CheckpointId, context: &StageContext) {
        self.history.checkpoint_taken(id, context);
        self.live.checkpoint_taken(id, context);
    }

    fn checkpoint_completed(&self, id: CheckpointId, context: &StageContext) {
        self.history.checkpoint_completed(id, context);
        self.live.checkpoint_completed(id, context);
    }

    fn run_ended(&self) {
        self.history.run_ended();
        self.live.run_ended();
    }

    fn open(&self, split: &SplitId, position: Option<Encoded>, context: &StageContext) -> Result<BoxedReader<T>> {
        match unmarked(split) {
            Some(own_name) => Ok(self.history.open(&own_name, position, context)?.without_prefix(HISTORY)),
            None => self.live.open(split, position, context),
        }
    }
}
