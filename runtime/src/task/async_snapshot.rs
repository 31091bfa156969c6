//! Gives a task time to save the keyed state that a snapshot has left for later.
//!
//! Saving has a budget of its own, because a key is quick to save however slow its records are. Where the worker's other
//! work keeps it waiting, it also gets as much time as that work had.

use super::Task;
use super::adaptive_budget::AdaptiveBudget;
use crate::chain::Order;
use crate::snapshot::Saving;
use millstream_core::Timestamp;

/// After a shorter wait, one budget is enough.
const SHORTEST_WAIT_MILLIS: i64 = 3;
const LONGEST_TURN_MILLIS: i64 = 20;

pub(super) struct AsyncSnapshot {
    is_under_way: bool,
    adaptive_budget: AdaptiveBudget,
    /// The end of its last turn, if it could have gone on then.
    waits_since: Option<Timestamp>,
}

impl AsyncSnapshot {
    pub fn new(largest_budget: usize) -> AsyncSnapshot {
        AsyncSnapshot { is_under_way: false, adaptive_budget: AdaptiveBudget::new(largest_budget), waits_since: None }
    }

    pub fn begin(&mut self) {
        (self.is_under_way, self.waits_since) = (true, None);
    }
}

impl Task {
    /// Returns whether more is left to save at once. It keeps `now` up to date.
    #[inline]
    pub(super) fn continue_snapshot(&mut self, now: &mut Timestamp) -> bool {
        self.async_snapshot.is_under_way && self.save_for_a_turn(now) == Saving::Moved
    }

    fn save_for_a_turn(&mut self, now: &mut Timestamp) -> Saving {
        // The simulator's clock stands still during a step, so the turn would not end.
        let waited = self.async_snapshot.waits_since.filter(|_| !self.context.is_simulated()).map(|since| *now - since);
        let length = waited.filter(|&waited| waited >= SHORTEST_WAIT_MILLIS).unwrap_or(0).min(LONGEST_TURN_MILLIS);
        let end = now.saturating_add(length);
        loop {
            let (mut saving, started) = (Saving::Done, *now);
            self.worker.budget.set(self.async_snapshot.adaptive_budget.budget());
            self.call_each(Order::HeadFirst, |_, operator| {
                saving = saving.max(operator.continue_snapshot()?);
                Ok(())
            });
            *now = self.context.now();
            if saving == Saving::Moved {
                self.async_snapshot.adaptive_budget.adjust(*now - started);
            }
            if saving != Saving::Moved || length == 0 || *now >= end {
                self.async_snapshot.is_under_way = saving != Saving::Done;
                self.async_snapshot.waits_since = (saving == Saving::Moved).then_some(*now);
                return saving;
            }
        }
    }
}
