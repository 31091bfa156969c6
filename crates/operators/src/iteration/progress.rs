//! Decides for all workers when a loop's next round begins and when the loop ends. Each speaks a few times a round.
//!
//! Reading the inputs counts as a round too.

use super::hold::Hold;
use millstream_runtime::Replica;
use serde::{Deserialize, Serialize};
use std::task::Waker;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Loading,
    /// Rounds count from 1.
    Round(u64),
    Finished,
}

/// What a worker says. Every process hears all of these, in the same order.
#[derive(Serialize, Deserialize)]
pub(super) enum LoopMessage {
    /// It is through the stage.
    Report { has_work: bool },
    /// It has heard so many outcomes, and stands at a barrier.
    Hold { outcomes: u64 },
    /// It has heard its outcome of this number.
    Release { outcomes: u64 },
}

#[derive(Default)]
pub(super) struct RoundProgress {
    pub stage: Stage,
    /// The number of the latest round that has begun, in this attempt or before its checkpoint.
    pub round: u64,
    pub most_rounds: u64,
    pub workers: usize,
    /// One for each worker of this process. All are there before any record is read.
    pub wakers: Vec<Waker>,
    /// Workers that are through the stage, and whether any of them needs another round.
    reports: usize,
    has_work: bool,
    pub hold: Hold,
}

impl Replica for RoundProgress {
    type Change = LoopMessage;

    fn apply(&mut self, message: LoopMessage) {
        match message {
            LoopMessage::Report { has_work } => self.report(has_work),
            LoopMessage::Hold { outcomes } => self.hold(outcomes),
            LoopMessage::Release { outcomes } => self.release(outcomes),
        }
    }
}

impl RoundProgress {
    fn report(&mut self, has_work: bool) {
        self.reports += 1;
        self.has_work |= has_work;
        self.advance();
    }

    fn hold(&mut self, outcomes: u64) {
        if self.hold.ask(outcomes) {
            for waker in &self.wakers {
                waker.wake_by_ref();
            }
        }
    }

    fn release(&mut self, outcomes: u64) {
        if self.hold.release(outcomes) {
            self.advance();
        }
    }

    pub fn is_between_rounds(&self) -> bool {
        self.reports == self.workers
    }

    fn advance(&mut self) {
        if !self.is_between_rounds() {
            return;
        }
        if !self.hold.is_set {
            let goes_on = self.has_work && self.round < self.most_rounds;
            self.round += u64::from(goes_on);
            self.stage = if goes_on { Stage::Round(self.round) } else { Stage::Finished };
            (self.reports, self.has_work) = (0, false);
        }
        for waker in &self.wakers {
            waker.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_workers() -> RoundProgress {
        RoundProgress { most_rounds: 9, workers: 2, ..RoundProgress::default() }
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
