//! Reads several runs as one: each key once, in order, with its latest entry.

use crate::file::Frames;
use crate::{Entry, RunFile, group_of};
use millstream_core::Result;
use millstream_core::key_groups::first_hash_of;
use std::ops::Range;
use std::sync::Arc;

const READ_TOGETHER: u64 = 128 << 10;

/// Stands at one entry of a run, until the run has ended.
struct Cursor {
    run: Arc<RunFile>,
    groups: Range<usize>,
    frames: Frames,
    next_block: usize,
    /// The rest of the block in `frames`, from the current entry on.
    rest: Range<usize>,
    /// The hash of the current entry, and where the next one starts.
    current: Option<(u64, usize)>,
}

impl Cursor {
    fn new(run: Arc<RunFile>, groups: Range<usize>) -> Result<Cursor> {
        let next_block = run.block_for(first_hash_of(groups.start)).unwrap_or(0);
        let mut cursor = Cursor { run, groups, frames: Frames::default(), next_block, rest: 0..0, current: None };
        cursor.advance().map(|()| cursor)
    }

    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        Entry::take(&mut &self.frames.bytes()[self.rest.clone()])
    }

    #[inline]
    fn advance(&mut self) -> Result {
        if let Some((_, next)) = self.current.take() {
            self.rest.start = next;
        }
        while !self.rest.is_empty() || self.read_block()? {
            let mut rest = &self.frames.bytes()[self.rest.clone()];
            let hash = Entry::take(&mut rest).ok_or_else(|| self.run.file.damaged("an entry is cut short"))?.hash;
            let next = self.rest.end - rest.len();
            if group_of(hash) >= self.groups.start {
                self.current = (group_of(hash) < self.groups.end).then_some((hash, next));
                break;
            }
            self.rest.start = next;
        }
        Ok(())
    }

    /// Returns whether there was another block.
    fn read_block(&mut self) -> Result<bool> {
        let (block, run) = (self.next_block, &self.run);
        if block == run.block_count() {
            return Ok(false);
        }
        let range = run.range_of(block);
        if !self.frames.hold(&range) {
            let ends = (block..run.block_count()).map(|later| run.range_of(later).end);
            let end = ends.take_while(|&end| end <= range.start + READ_TOGETHER).last().unwrap_or(range.end);
            run.file.read(range.start..end, &mut self.frames)?;
        }
        (self.rest, self.next_block) = (run.entries_in(&self.frames, block)?, block + 1);
        Ok(true)
    }
}

/// It keeps its runs open, so it shows them as they were when it began.
pub struct Scan {
    /// Oldest first.
    cursors: Vec<Cursor>,
    /// The cursors at the key that was given last, oldest first.
    at_key: Vec<usize>,
}

impl Scan {
    /// Each run comes with the key groups that count, oldest first.
    pub(crate) fn new(runs: impl Iterator<Item = (Arc<RunFile>, Range<usize>)>) -> Result<Scan> {
        let cursors = runs.map(|(run, groups)| Cursor::new(run, groups)).collect::<Result<_>>()?;
        Ok(Scan { cursors, at_key: Vec::new() })
    }

    /// The next key's latest entry, which may say that it was removed.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        for place in self.at_key.drain(..) {
            self.cursors[place].advance()?;
        }
        let mut lowest = u64::MAX;
        for (place, cursor) in self.cursors.iter().enumerate() {
            let Some((hash, _)) = cursor.current.filter(|&(hash, _)| hash <= lowest) else { continue };
            if std::mem::replace(&mut lowest, hash) > hash {
                self.at_key.clear();
            }
            self.at_key.push(place);
        }
        if self.at_key.len() > 1 {
            let key_at = |place: &usize| self.cursors[*place].entry().map(|entry| entry.key());
            let first = self.at_key.iter().filter_map(key_at).min();
            self.at_key.retain(|place| key_at(place) == first);
        }
        Ok(self.at_key.last().and_then(|&newest| self.cursors[newest].entry()))
    }
}
