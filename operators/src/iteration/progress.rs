//! Decides for all workers when a loop's next round begins and when the loop ends. It is locked a few times a round.
//!
//! Reading the inputs counts as a round too. A checkpoint holds the loop at the end of the round that is under way,
//! from the first worker's barrier until its outcome is known, so that every worker saves the same round.

use millstream_runtime::lock;
use std::sync::{Mutex, MutexGuard};
use std::task::Waker;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Loading,
    /// Rounds count from 1.
    Round(u64),
    Finished,
}

#[derive(Default)]
pub(super) struct SharedProgress(Mutex<Progress>);

impl SharedProgress {
    pub fn lock(&self) -> MutexGuard<'_, Progress> {
        lock(&self.0)
    }
}

#[derive(Default)]
pub(super) struct Progress {
    pub stage: Stage,
    /// The number of the latest round that has begun, in this attempt or before its checkpoint.
    pub round: u64,
    pub most_rounds: u64,
    /// One for each worker. All are there before any record is read.
    pub wakers: Vec<Waker>,
    /// Workers that are through the stage, and whether any of them needs another round.
    reports: usize,
    has_work: bool,
    is_held: bool,
    /// Checkpoints whose outcome some worker has heard. Every worker hears of each, in order.
    outcomes: u64,
}

impl Progress {
    pub fn report(&mut self, has_work: bool) {
        self.reports += 1;
        self.has_work |= has_work;
        self.advance();
    }

    /// A worker that has heard `outcomes` stands at a barrier.
    pub fn hold(&mut self, outcomes: u64) {
        self.is_held |= outcomes == self.outcomes;
    }

    /// A worker has heard its outcome number `outcomes`. The first lets the loop go on, so that checkpoints which
    /// follow each other closely cannot starve it.
    pub fn release(&mut self, outcomes: u64) {
        if outcomes > self.outcomes {
            (self.outcomes, self.is_held) = (outcomes, false);
            self.advance();
        }
    }

    pub fn is_between_rounds(&self) -> bool {
        self.reports == self.wakers.len()
    }

    fn advance(&mut self) {
        if !self.is_between_rounds() {
            return;
        }
        if !self.is_held {
            let goes_on = self.has_work && self.round < self.most_rounds;
            self.round += u64::from(goes_on);
            self.stage = if goes_on { Stage::Round(self.round) } else { Stage::Finished };
            (self.reports, self.has_work) = (0, false);
        }
        self.wakers.iter().for_each(Waker::wake_by_ref);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_workers() -> Progress {
        Progress { most_rounds: 9, wakers: vec![Waker::noop().clone(); 2], ..Progress::default() }
    }

    #[test]
    fn a_round_begins_when_all_have_reported_and_one_has_work() {
        let mut progress = two_workers();
        let stages = [true, false, false, false].map(|has_work| {
            progress.report(has_work);
            progress.stage
        });
        assert_eq!(stages, [Stage::Loading, Stage::Round(1), Stage::Round(1), Stage::Finished]);
    }

    #[test]
    fn a_worker_that_hears_an_outcome_late_does_not_release_the_next_checkpoint() {
        let mut progress = two_workers();
        progress.release(1);
        progress.hold(1);
        progress.report(true);
        progress.report(true);
        progress.release(1);
        assert_eq!(progress.stage, Stage::Loading);
        progress.release(2);
        assert_eq!(progress.stage, Stage::Round(1));
    }
}
