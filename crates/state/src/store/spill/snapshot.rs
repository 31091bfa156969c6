//! The snapshot of a store that has keys on disk: its runs, once the changed slots have been written back.
//!
//! The write-back runs beside processing, and saves a slot ahead of its first write after the barrier. Until it ends, the
//! disk gets nothing but keys as they were at the barrier: newer slots are not evicted, removals wait, and so do merges.

use super::cache::Cache;
use super::{Contents, Spill};
use millstream_core::Result;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::{KeyFile, KeyFileName, SavedRun, SavedRuns, TableId, TableKind};
use millstream_disk::RunFile;
use millstream_runtime::Budget;
use millstream_runtime::report::{EntriesKind, GroupWatermarks, KeyedSnapshot, LocalRuns, Report};
use millstream_runtime::snapshot::{Saving, Snapshot};
use std::sync::{Arc, Weak};

/// The slots that the write-back passes for one item of the budget. It must outrun the records, which it keeps in memory.
const SLOTS_PER_ITEM: u32 = 4;

struct WriteBack {
    id: CheckpointId,
    next: u32,
    /// How far the timers of each run had been taken at the barrier.
    timers_taken: Vec<[u64; 2]>,
}

/// Runs, each with its name in the checkpoint folder.
type StoredRuns = Vec<(Weak<RunFile>, KeyFile)>;

pub(super) struct Checkpoints {
    table: TableKind,
    writer: String,
    under_way: Option<WriteBack>,
    /// Those of the last snapshot, until it is known to be complete.
    offered: Option<(CheckpointId, StoredRuns)>,
    /// Those of a complete checkpoint. Each later snapshot has named those that were still in use, so they are still there.
    pub stored: StoredRuns,
}

impl Checkpoints {
    pub fn new(contents: &Contents) -> Checkpoints {
        Checkpoints {
            table: contents.table,
            writer: contents.writer(),
            under_way: None,
            offered: None,
            stored: Vec::new(),
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }
}

impl Spill {
    pub fn begin_snapshot(&mut self, snapshot: &mut Snapshot, watermarks: GroupWatermarks) {
        drop(snapshot.save_keyed(KeyedSnapshot { table: self.checkpoints.table, kind: EntriesKind::Full, watermarks }));
        let (barrier, timers_taken) = (snapshot.barrier(), self.disk.runs().map(|(_, _, taken)| taken).collect());
        self.round_trip.begin_checkpoint(barrier.is_last);
        self.checkpoints.under_way = Some(WriteBack { id: barrier.id, next: 0, timers_taken });
        self.checkpoints.offered = None;
    }

    pub fn checkpoint_completed(&mut self, id: CheckpointId) {
        if let Some((_, runs)) = self.checkpoints.offered.take_if(|(offered, _)| *offered == id) {
            self.checkpoints.stored = runs;
        }
    }

    fn report_runs(&mut self) -> Result {
        let Some(WriteBack { id, timers_taken, .. }) = self.checkpoints.under_way.take() else { return Ok(()) };
        self.disk.flush()?;
        let (generation, kind) = (self.context.attempt().generation, self.checkpoints.table);
        let table = TableId { stage: self.context.stage(), subtask: self.context.subtask().index, kind };
        let (mut runs, mut new_files, mut offered) = (Vec::new(), Vec::new(), StoredRuns::new());
        for (place, (run, groups, _)) in self.disk.runs().enumerate() {
            let known =
                self.checkpoints.stored.iter().chain(&offered).find(|(known, _)| known.as_ptr() == Arc::as_ptr(run));
            let file = known.map(|(_, file)| *file).unwrap_or_else(|| {
                let name = KeyFileName::new(generation, id, table, Some(place));
                let file = KeyFile { name, digest: run.digest() };
                new_files.push((file, Arc::clone(run.local())));
                file
            });
            offered.push((Arc::downgrade(run), file));
            runs.push(SavedRun { file, groups, timers_taken: timers_taken.get(place).copied().unwrap_or_default() });
        }
        self.checkpoints.offered = Some((id, offered));
        let saved =
            SavedRuns { writer: self.checkpoints.writer.clone(), keys: self.disk.keys_by_group().to_vec(), runs };
        self.context.reports().send(Report::Runs { id, table, runs: LocalRuns { saved, new_files } });
        Ok(())
    }
}

impl dyn Cache + '_ {
    /// Writes back what the budget allows, and reports the runs at the end.
    pub(in crate::store) fn write_back(&mut self, mut budget: Budget) -> Result<Saving> {
        self.write_back_slots((budget.take(usize::MAX) as u32).saturating_mul(SLOTS_PER_ITEM))
    }

    pub(super) fn finish_write_back(&mut self) -> Result {
        self.write_back_slots(u32::MAX).map(drop)
    }

    fn write_back_slots(&mut self, most: u32) -> Result<Saving> {
        let (end, epoch) = (self.end(), self.epoch());
        let Some(write_back) = self.spill().and_then(|spill| spill.checkpoints.under_way.as_mut()) else {
            return Ok(Saving::Done);
        };
        let numbers = write_back.next..end.min(write_back.next.saturating_add(most));
        write_back.next = numbers.end;
        for number in numbers.clone() {
            if self.stamp(number).is_some_and(|stamp| *stamp != epoch) {
                self.save_if_dirty(number)?;
            }
        }
        if numbers.end < end {
            return Ok(Saving::Moved);
        }
        self.spill().map_or(Ok(()), Spill::report_runs)?;
        self.remove_emptied().map(|()| Saving::Done)
    }

    /// The slots that were not reached stay dirty, so the next snapshot has them.
    pub(in crate::store) fn abandon_write_back(&mut self) -> Result {
        match self.spill().and_then(|spill| spill.checkpoints.under_way.take()) {
            Some(_) => self.remove_emptied(),
            None => Ok(()),
        }
    }

    fn remove_emptied(&mut self) -> Result {
        let marks = self.spill().into_iter().flat_map(|spill| &mut spill.marks).zip(0..);
        let emptied = Vec::from_iter(
            marks.filter_map(|(marks, number)| std::mem::take(&mut marks.awaits_removal).then_some(number)),
        );
        emptied.into_iter().try_for_each(|number| self.touch(number))
    }
}
