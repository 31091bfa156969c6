//! Fills the slots of one keyed subtask from the files of a checkpoint, which may have had other subtasks.

use super::Store;
use super::delta::SavedEntry;
use super::spill::Residency;
use crate::{Conversion, Entry};
use millstream_core::codec::raw::KeyEntry;
use millstream_core::codec::{self, shape_of};
use millstream_core::key_groups::KeyGroup;
use millstream_core::{Data, Key, Result};
use millstream_disk::{entries_of_frame, group_of};
use millstream_runtime::restored::{EntryFile, SavedKeys};
use millstream_runtime::snapshot::{Saved, read_entries_unparsed};
use millstream_runtime::timers::{TimerTag, Timers};
use std::ops::Range;

fn overlap(first: &Range<usize>, second: &Range<usize>) -> bool {
    first.start < second.end && second.start < first.end
}

/// Which entries of a file one reading applies. A key that went and came back is in one delta twice, in either order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// All, of a run, which has each key once.
    Unique,
    /// All, and a key's stamp tells whether this file has brought it back.
    Mixed,
    /// Eviction takes stamps away, so under a budget a delta is read twice: first for these.
    Removals,
    Values,
}

impl Pass {
    fn applies(self, has_value: bool) -> bool {
        self != if has_value { Pass::Removals } else { Pass::Values }
    }
}

/// One reading of one file.
struct Reading<'a> {
    file: &'a dyn EntryFile,
    /// The key groups of the subtask that saved it.
    theirs: Range<usize>,
    /// For a run, the groups that count in it and are wanted.
    of_run: Option<Range<usize>>,
    pass: Pass,
    is_first_of_subtask: bool,
}

impl Reading<'_> {
    /// What the subtask with the groups `mine` must read, in order.
    fn all<'a>(
        saved: &'a [SavedKeys],
        mine: &Range<usize>,
        reads_all: bool,
        residency: &Residency,
        may_adopt: bool,
    ) -> Vec<Reading<'a>> {
        let mut readings = Vec::new();
        for keys in
            saved.iter().filter(|keys| keys.runs.as_ref().is_none_or(|runs| !(may_adopt && residency.can_adopt(runs))))
        {
            let (theirs, first) = (KeyGroup::owned_by(keys.subtask), readings.len());
            for (place, file) in keys.files.iter().enumerate().filter(|_| reads_all || overlap(mine, &theirs)) {
                let groups = keys.runs.as_ref().map(|saved| &saved.runs[place].groups);
                let of_run = groups.map(|groups| groups.start.max(mine.start)..groups.end.min(mine.end));
                let passes: &[Pass] = match &of_run {
                    Some(groups) if groups.is_empty() => &[],
                    Some(_) => &[Pass::Unique],
                    None if !residency.has_budget() => &[Pass::Mixed],
                    None if place == 0 => &[Pass::Values],
                    None => &[Pass::Removals, Pass::Values],
                };
                for &pass in passes {
                    let (theirs, of_run, is_first_of_subtask) =
                        (theirs.clone(), of_run.clone(), readings.len() == first);
                    readings.push(Reading { file: &**file, theirs, of_run, pass, is_first_of_subtask });
                }
            }
        }
        readings
    }

    /// Shows the bytes of each entry.
    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        self.file.read(&mut |frame| match &self.of_run {
            None => read_entries_unparsed(frame, &mut *each),
            Some(groups) => {
                entries_of_frame(
                    frame,
                    |entry| if groups.contains(&group_of(entry.hash)) { each(entry.bytes) } else { Ok(()) },
                )
            }
        })
    }
}

fn has_floats(shape: &str) -> bool {
    shape.contains("f32") || shape.contains("f64")
}

impl<K: Key, S: Data + Default, Tag: TimerTag> Store<K, S, Tag> {
    /// Shows `show` each key that it reads, once its state and timers are in place. A dry run only decodes them.
    pub fn restore(
        &mut self,
        saved: &Saved,
        conversion: Option<Conversion>,
        mut show: impl FnMut(Entry<'_, K, S, Tag>),
    ) -> Result {
        let (mine, is_dry_run) = (KeyGroup::owned_by(self.context.subtask()), self.context.run_mode().is_dry_run);
        let saved = saved.table(self.residency.contents.table);
        // A key with a NaN may be in the files of any subtask; see `KeyGroup::former`.
        let reads_all = has_floats(&shape_of::<K>());
        self.group_watermarks.restore(&mut saved.iter().map(|keys| (keys.subtask, &keys.watermarks)));
        if !is_dry_run && conversion.is_none() {
            self.cache().adopt(saved)?;
        }
        let mut epoch_before = 0;
        for reading in Reading::all(saved, &mine, reads_all, &self.residency, conversion.is_none()) {
            if reading.is_first_of_subtask {
                epoch_before = self.delta.epoch();
            }
            self.delta.next_epoch();
            self.slots.forget_recent();
            reading.read(&mut |bytes| {
                let converted = conversion.as_ref().map(|conversion| self.convert(bytes, conversion)).transpose()?;
                let entry: SavedEntry<K, S, Tag> = codec::decode(converted.as_deref().unwrap_or(bytes))?;
                let group = group_of((self.hash)(&entry.0));
                if !reading.theirs.contains(&group) {
                    self.require_owner_finds(&entry.0, &reading.theirs, reads_all)?;
                }
                if is_dry_run || !mine.contains(&group) || !reading.pass.applies(entry.1.is_some()) {
                    return Ok(());
                }
                self.restore_entry(entry, reading.pass, epoch_before, &mut show)
            })?;
        }
        Ok(())
    }

    #[cold]
    fn convert(&self, bytes: &[u8], conversion: &Conversion) -> Result<Vec<u8>> {
        let Some(entry) = KeyEntry::parse(bytes)? else { return Ok(bytes.to_vec()) };
        conversion(entry, self.group_watermarks.of(&entry.key.decode::<K>()?))
    }

    /// For a key that was saved by the subtask with the groups `theirs`, and is now in another group.
    #[cold]
    fn require_owner_finds(&self, key: &K, theirs: &Range<usize>, reads_all: bool) -> Result {
        if !theirs.contains(&KeyGroup::former(key).index()) {
            return Err("a key no longer serializes as it did".into());
        }
        let mut owner = self.context.subtask();
        owner.index = KeyGroup::with_hash((self.hash)(key)).owner(owner.count);
        if reads_all || overlap(&KeyGroup::owned_by(owner), theirs) {
            return Ok(());
        }
        Err("a key with a NaN was saved by another subtask than now has it; restore once with --parallelism 1".into())
    }

    /// The keys that were made up to `epoch_before` came from the files of other subtasks.
    fn restore_entry(
        &mut self,
        (key, value): SavedEntry<K, S, Tag>,
        pass: Pass,
        epoch_before: u32,
        show: &mut impl FnMut(Entry<'_, K, S, Tag>),
    ) -> Result {
        let keys_before = self.slots.len();
        let number = self.find_or_insert(&key)?;
        let (is_new, epoch) = (self.slots.len() > keys_before, self.delta.epoch());
        let Some((born, written)) = self.slots.get(number).map(|(_, slot)| (slot.born, slot.written)) else {
            return Ok(());
        };
        if born <= epoch_before {
            if value.is_some() {
                self.context.warn(
                    "two subtasks saved state for keys that are equal but serialize differently; only that of the first \
                     is restored",
                );
            }
            return Ok(());
        }
        let Some((state, event, processing)) = value else {
            return if pass != Pass::Mixed || is_new || written != epoch { self.remove(number) } else { Ok(()) };
        };
        let has_timers = self.timer_service.has_timers();
        let overwrite = |entry: Entry<'_, K, S, Tag>| {
            *entry.state = state;
            *entry.timers = if has_timers { Timers { event, processing } } else { Timers::default() };
            show(entry);
            Ok(())
        };
        self.update::<false>(number, |_| false, overwrite)
    }
}
