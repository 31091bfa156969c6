//! A run as one store uses it: for some of its key groups, and with the store's own place in its timers.

use crate::file::Frames;
use crate::run::TimerCursor;
use crate::{Entry, RunFile, group_of};
use millstream_core::Result;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A read from the page cache is much quicker than this, and one from a disk is slower.
const SLOW_READ: Duration = Duration::from_micros(20);
const READS_PER_TIMING: u64 = 16;

/// Notices whether reads reach the disk. Only then does announcing them repay its system call.
#[derive(Default)]
pub(super) struct ReadWatch {
    reads: u64,
    /// A bit for each of the last timed reads.
    were_slow: u64,
}

impl ReadWatch {
    /// Announced reads are quick, so announcing stops from time to time and starts again at the next slow read.
    pub fn are_slow(&self) -> bool {
        self.were_slow.count_ones() >= 3
    }

    #[inline]
    fn time(&mut self, read: impl FnOnce() -> Result) -> Result {
        self.reads += 1;
        let start = self.reads.is_multiple_of(READS_PER_TIMING).then(Instant::now);
        read()?;
        if let Some(start) = start {
            self.were_slow = self.were_slow << 1 | u64::from(start.elapsed() >= SLOW_READ);
        }
        Ok(())
    }
}

pub(super) struct Layer {
    pub file: Arc<RunFile>,
    pub groups: Range<usize>,
    pub timers: [TimerCursor; 2],
    pub is_merging: bool,
    /// The last block that was read stays, since the timers of one time come in the order of their keys.
    frames: Frames,
    block: Option<usize>,
    /// The entries of that block whose hashes are not below `from_hash`.
    entries: Range<usize>,
    from_hash: u64,
}

impl Layer {
    pub fn new(file: Arc<RunFile>, groups: Range<usize>, timers: [TimerCursor; 2]) -> Layer {
        let (frames, block, entries, from_hash) = Default::default();
        Layer { file, groups, timers, is_merging: false, frames, block, entries, from_hash }
    }

    /// The part of `total`, a count for the whole file, that falls to this store's groups.
    pub fn share_of(&self, total: u64) -> u64 {
        total * self.groups.len() as u64 / self.file.footer.groups.len() as u64
    }

    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        self.groups.contains(&group_of(hash)) && self.file.filter.may_have(hash)
    }

    pub fn announce(&self, hash: u64) {
        if let Some(block) = self.file.block_for(hash) {
            self.file.file.announce(self.file.range_of(block));
        }
    }

    /// The entries that have this hash.
    #[inline]
    pub fn with_hash(&mut self, hash: u64, watch: &mut ReadWatch) -> Result<impl Iterator<Item = Entry<'_>> + use<'_>> {
        let is_at_hand = self.from_hash <= hash && self.block.is_some_and(|block| !self.file.is_after(block, hash));
        if !is_at_hand {
            self.read_block_for(hash, watch)?;
        }
        let mut rest = &self.frames.bytes()[self.entries.clone()];
        while Entry::take(&mut rest).is_some_and(|entry| entry.hash < hash) {
            self.entries.start = self.entries.end - rest.len();
        }
        self.from_hash = hash;
        Ok(Entry::with_hash(&self.frames.bytes()[self.entries.clone()], hash))
    }

    fn read_block_for(&mut self, hash: u64, watch: &mut ReadWatch) -> Result {
        (self.block, self.entries) = (None, 0..0);
        let Some(block) = self.file.block_for(hash) else { return Ok(()) };
        watch.time(|| self.file.file.read(self.file.range_of(block), &mut self.frames))?;
        (self.entries, self.block) = (self.file.entries_in(&self.frames, block)?, Some(block));
        Ok(())
    }
}
