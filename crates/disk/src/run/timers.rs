//! Reads the timers of one domain of a run, earliest first.

use super::RunFile;
use crate::file::{FRAME_OVERHEAD, Frames};
use crate::group_of;
use millstream_core::{Result, Timestamp};
use std::ops::Range;

/// All blocks but the last are full, so a timer's place gives its block.
pub(super) const TIMERS_PER_BLOCK: u64 = 256;

/// Says that a key with this hash had its earliest timer at this time when its entry was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub time: Timestamp,
    pub hash: u64,
}

#[derive(Clone)]
pub(crate) struct TimerCursor {
    domain: usize,
    /// Timers of other key groups are passed over.
    groups: Range<usize>,
    /// The place of the next timer.
    taken: u64,
    /// The next timer and those after it in its block, last first.
    ahead: Vec<Timer>,
}

impl TimerCursor {
    pub fn at(run: &RunFile, domain: usize, groups: Range<usize>, taken: u64) -> Result<TimerCursor> {
        let taken = taken.min(run.footer.timers[domain]);
        let mut cursor = TimerCursor { domain, groups, taken, ahead: Vec::new() };
        cursor.settle(run).map(|()| cursor)
    }

    /// The cursor at the first timer that is not before `first`, or at the end if that is none.
    pub fn from(run: &RunFile, domain: usize, first: Option<Timer>) -> Result<TimerCursor> {
        let at = |place| TimerCursor::at(run, domain, run.footer.groups.clone(), place);
        let mut places = 0..run.footer.timers[domain];
        while first.is_some() && !places.is_empty() {
            let middle = places.start.midpoint(places.end);
            if at(middle)?.next() < first {
                places.start = middle + 1;
            } else {
                places.end = middle;
            }
        }
        at(places.end)
    }

    #[inline]
    pub fn next(&self) -> Option<Timer> {
        self.ahead.last().copied()
    }

    pub fn taken(&self) -> u64 {
        self.taken
    }

    #[inline]
    pub fn advance(&mut self, run: &RunFile) -> Result {
        self.taken += u64::from(self.ahead.pop().is_some());
        self.settle(run)
    }

    #[inline]
    fn settle(&mut self, run: &RunFile) -> Result {
        loop {
            match self.next() {
                Some(timer) if self.groups.contains(&group_of(timer.hash)) => return Ok(()),
                Some(_) => self.taken += u64::from(self.ahead.pop().is_some()),
                None if self.taken < run.footer.timers[self.domain] => self.read_block(run)?,
                None => return Ok(()),
            }
        }
    }

    fn read_block(&mut self, run: &RunFile) -> Result {
        let frame_bytes = |timers: u64| (FRAME_OVERHEAD + 1) as u64 + timers * size_of::<Timer>() as u64;
        let (block, done) = (self.taken / TIMERS_PER_BLOCK, self.taken % TIMERS_PER_BLOCK);
        let count = TIMERS_PER_BLOCK.min(run.footer.timers[self.domain] - block * TIMERS_PER_BLOCK);
        let start = run.footer.starts[self.domain] + block * frame_bytes(TIMERS_PER_BLOCK);
        let mut frames = Frames::default();
        let payload = run.file.read_one(start..start + frame_bytes(count), &mut frames)?;
        let timers = payload[1..].as_chunks().0.as_chunks().0[done as usize..].iter().rev();
        self.ahead.extend(
            timers.map(|&[time, hash]| Timer { time: Timestamp::from_le_bytes(time), hash: u64::from_le_bytes(hash) }),
        );
        Ok(())
    }
}
