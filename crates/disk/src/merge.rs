//! Chooses runs to merge, and merges them on any thread.
//!
//! A run is merged with the newer ones once they are together as large as it is. So the number of runs, and the number
//! of times that an entry is written, both grow with the logarithm of the state.

use crate::run::{Filter, RunWriter, Timer, TimerCursor};
use crate::{Folder, RunFile, Scan};
use millstream_core::Result;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Fewer runs are merged only to drop replaced entries. Each run of a merge needs a buffer.
const RUNS_IN_MERGE: RangeInclusive<usize> = 4..=64;

/// Of runs with these sizes, oldest first, the places of those that are worth merging.
pub(crate) fn choose(sizes: &[u64]) -> Option<Range<usize>> {
    (1..=sizes.len()).rev().find_map(|end| {
        let (mut start, mut total) = (end - 1, sizes[end - 1]);
        // The margin lets runs of nearly the same size count as equal.
        while start > 0 && end - start < *RUNS_IN_MERGE.end() && sizes[start - 1] <= total + total / 4 {
            start -= 1;
            total += sizes[start];
        }
        (end - start >= *RUNS_IN_MERGE.start()).then_some(start..end)
    })
}

/// The places of the newest runs that one merge can take.
pub(crate) fn newest(runs: usize, wanted: usize) -> Range<usize> {
    runs.saturating_sub(wanted.min(*RUNS_IN_MERGE.end()))..runs
}

pub(crate) struct Input {
    pub file: Arc<RunFile>,
    pub groups: Range<usize>,
    pub timers: [TimerCursor; 2],
}

/// Neighbouring runs that are to become one.
pub struct Merge {
    pub(crate) inputs: Vec<Input>,
    /// No run is older, so marks of removal have nothing left to hide.
    pub(crate) has_oldest: bool,
    pub(crate) expected_entries: u64,
    pub(crate) groups: Range<usize>,
    pub(crate) folder: Arc<Folder>,
    /// Set once the store is gone.
    pub(crate) is_abandoned: Arc<AtomicBool>,
}

/// The result of a [`Merge`], for [`DiskStore::install`](crate::DiskStore::install).
pub struct Merged {
    pub(crate) first_input: Arc<RunFile>,
    pub(crate) inputs: usize,
    pub(crate) output: RunFile,
}

/// A timer as a key of a filter. Its high half stays, so that inserts in the order of the hashes are one sweep.
fn filter_key(domain: usize, timer: Timer) -> u64 {
    timer.hash
        ^ ((timer.time as u64).wrapping_mul(2).wrapping_add(domain as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32)
}

impl Merge {
    /// Writes the new run.
    pub fn run(mut self) -> Result<Merged> {
        let mut writer = RunWriter::create(&self.folder, self.groups.clone(), self.expected_entries)?;
        // The timers of replaced entries are dropped, except for the few that pass this filter and do no harm.
        let timers = self.inputs.iter().flat_map(|input| input.file.footer.timers).sum::<u64>();
        let mut current_timers = Filter::new(&self.groups, timers.min(2 * self.expected_entries));
        let mut scan = Scan::new(self.inputs.iter().map(|input| (Arc::clone(&input.file), input.groups.clone())))?;
        while let Some(entry) = scan.next_entry()? {
            self.require_wanted()?;
            if !(entry.is_removed && self.has_oldest) {
                writer.add(entry)?;
            }
            for (domain, time) in entry.timers.into_iter().enumerate() {
                if let Some(time) = time {
                    current_timers.insert(filter_key(domain, Timer { time, hash: entry.hash }));
                }
            }
        }
        for domain in 0..2 {
            let mut last = None;
            while let Some(timer) = self.take_timer(domain)? {
                if last.replace(timer) != Some(timer) && current_timers.may_have(filter_key(domain, timer)) {
                    writer.add_timer(domain, timer)?;
                }
            }
        }
        Ok(Merged { inputs: self.inputs.len(), first_input: self.inputs.remove(0).file, output: writer.finish()? })
    }

    fn take_timer(&mut self, domain: usize) -> Result<Option<Timer>> {
        self.require_wanted()?;
        let with_timers = self.inputs.iter_mut().filter_map(|input| Some((input.timers[domain].next()?, input)));
        let Some((timer, input)) = with_timers.min_by_key(|(timer, _)| *timer) else { return Ok(None) };
        input.timers[domain].advance(&input.file).map(|()| Some(timer))
    }

    #[inline]
    fn require_wanted(&self) -> Result {
        if self.is_abandoned.load(Ordering::Relaxed) { Err("the merge was abandoned".into()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_runs_stay_few_and_are_rewritten_few_times() {
        let (mut sizes, mut written, mut most) = (Vec::new(), 0, 0);
        for _ in 0..1000 {
            sizes.push(100);
            most = most.max(sizes.len());
            while let Some(places) = choose(&sizes) {
                let total = sizes[places.clone()].iter().sum();
                sizes.splice(places, [total]);
                written += total;
            }
        }
        assert!(most <= 12 && written <= 6 * 100 * 1000, "{most} runs, {written} bytes");
    }
}
