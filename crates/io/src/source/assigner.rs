//! Decides which subtasks share a source's splits, and gives them all one list to take their shares from.
//!
//! The first subtask of the leading process to open makes the list. If each listed for itself, a file that appeared
//! in between could be read twice or not at all.

use super::{ListContext, Source, SplitId};
use millstream_core::plan::Placement;
use millstream_core::{Permanent, Result, Subtask, lock};
use millstream_runtime::StageContext;
use millstream_runtime::context::{Publisher, Subscriber};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

/// The splits of this attempt, listed once so that all subtasks agree.
#[derive(Default)]
struct Listing(Mutex<Option<Arc<Vec<SplitId>>>>);

impl Subscriber for Listing {
    const TOPIC: &'static str = "splits";
    type Message = Vec<SplitId>;

    fn receive(&self, _: usize, splits: Vec<SplitId>, _: &Publisher<Vec<SplitId>>) {
        *lock(&self.0) = Some(Arc::new(splits));
    }
}

const PROCESS_MARK: &str = "of process ";

pub(super) struct SplitAssigner {
    placement: Placement,
    process: usize,
    /// This subtask among those that get splits, if it is one.
    pub share: Option<Subtask>,
    /// This process among those that share the splits.
    pub process_share: Subtask,
}

impl SplitAssigner {
    pub fn new(placement: Placement, context: &StageContext) -> SplitAssigner {
        let (subtask, process, here) = (context.subtask(), context.process(), context.layout().own_workers());
        let share = match placement {
            _ if subtask.count == 1 => Some(subtask),
            Placement::Shared => Some(subtask),
            Placement::FirstProcess if process.index > 0 => None,
            _ => Some(Subtask { index: subtask.index - here.start, count: here.len() }),
        };
        let is_shared = placement == Placement::Shared && subtask.count > 1;
        let process_share = if is_shared { process } else { Subtask { index: 0, count: 1 } };
        SplitAssigner { placement, process: process.index, share, process_share }
    }

    /// Whether process 0 lists the splits for all processes.
    pub fn has_one_listing(&self) -> bool {
        self.placement == Placement::Shared
    }

    pub fn lists_here(&self) -> bool {
        self.process == 0 || self.placement == Placement::EachProcess
    }

    pub fn list<'a>(
        &self,
        source: &impl Source,
        saved: impl Iterator<Item = &'a SplitId>,
        context: &StageContext,
    ) -> Result<Arc<Vec<SplitId>>> {
        let shared = context.subscribe::<Listing>();
        let mut listing = lock(&shared.0);
        if let Some(splits) = &*listing {
            return Ok(Arc::clone(splits));
        }
        if !self.lists_here() {
            return Err("process 0 has listed no splits".into());
        }
        let splits = source.list_splits(ListContext {
            known: &Vec::from_iter(saved.cloned()),
            is_first: true,
            is_remembered: context.attempt().checkpointing,
            warn: &|text| context.warn(text),
        })?;
        let mut seen = HashSet::new();
        if let Some(twice) = splits.iter().find(|&id| !seen.insert(id)) {
            return Err(Permanent(format!("`{twice}` is among the inputs twice").into()).into());
        }
        if self.has_one_listing() && self.process == 0 {
            shared.publisher.send_to_all(&splits);
        }
        Ok(Arc::clone(listing.insert(Arc::new(splits))))
    }

    /// The name of a split in checkpoints, which tells it from its namesakes in other processes.
    pub fn saved_name(&self, split: &SplitId) -> SplitId {
        match self.placement {
            Placement::EachProcess if self.process > 0 => {
                SplitId(format!("{PROCESS_MARK}{}: {}", self.process, split.0))
            }
            _ => split.clone(),
        }
    }

    /// Undoes [`SplitAssigner::saved_name`]; none for a split of another process.
    pub fn own_name(&self, saved: SplitId) -> Option<SplitId> {
        if self.placement != Placement::EachProcess {
            return Some(saved);
        }
        let marked = saved.0.strip_prefix(PROCESS_MARK).and_then(|rest| rest.split_once(": "));
        let (process, name) = marked.unwrap_or(("0", &saved.0));
        (process.parse() == Ok(self.process)).then(|| SplitId(name.into()))
    }
}
