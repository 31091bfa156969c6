//! Tracks which input channels have delivered the barrier of the checkpoint under way.

use millstream_core::checkpoint::{Barrier, CheckpointId, Handling};

pub(super) struct BarrierTracker {
    current: Option<Barrier>,
    // Invariant: a channel that has arrived has delivered the current barrier. Whatever is queued behind that barrier
    // belongs to the next checkpoint.
    arrived: Vec<bool>,
    arrivals: usize,
    /// Barriers up to this one were snapshotted or aborted, and are skipped when they turn up.
    settled: Option<CheckpointId>,
}

impl BarrierTracker {
    pub fn new(channels: usize) -> BarrierTracker {
        BarrierTracker { current: None, arrived: vec![false; channels], arrivals: 0, settled: None }
    }

    pub fn current(&self) -> Option<Barrier> {
        self.current
    }

    /// A barrier was seen, though records may still be queued before it. A newer one ends the wait for an older one.
    pub fn announce(&mut self, barrier: Barrier) {
        if Some(barrier.id) > self.settled.max(self.current.map(|current| current.id)) {
            self.current = Some(barrier);
            self.forget_arrivals();
        }
    }

    pub fn arrive(&mut self, channel: usize, barrier: Barrier) {
        self.announce(barrier);
        if self.current == Some(barrier) && !std::mem::replace(&mut self.arrived[channel], true) {
            self.arrivals += 1;
        }
    }

    fn forget_arrivals(&mut self) {
        self.arrived.fill(false);
        self.arrivals = 0;
    }

    pub fn has_arrived(&self, channel: usize) -> bool {
        self.arrived[channel]
    }

    pub fn is_blocked(&self, channel: usize) -> bool {
        self.arrived[channel] && self.current.is_some_and(|barrier| barrier.handling != Handling::AtLeastOnce)
    }

    pub fn is_aligned(&self) -> bool {
        self.current.is_some() && self.arrivals == self.arrived.len()
    }

    pub fn settle(&mut self, id: CheckpointId) {
        self.settled = self.settled.max(Some(id));
        if self.current.take_if(|barrier| barrier.id <= id).is_some() {
            self.forget_arrivals();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn barrier(id: u64, handling: Handling) -> Barrier {
        Barrier::new(CheckpointId(id), handling, false, 0)
    }

    #[test]
    fn a_channel_is_blocked_from_its_barrier_until_the_checkpoint_is_settled() {
        let mut tracker = BarrierTracker::new(2);
        tracker.arrive(0, barrier(1, Handling::Aligned));
        assert!(tracker.is_blocked(0) && !tracker.is_blocked(1) && !tracker.is_aligned());
        tracker.arrive(1, barrier(1, Handling::Aligned));
        assert!(tracker.is_aligned());
        tracker.settle(CheckpointId(1));
        assert!(!tracker.is_blocked(0) && !tracker.is_aligned());
    }

    #[test]
    fn at_least_once_blocks_nothing() {
        let mut tracker = BarrierTracker::new(2);
        tracker.arrive(0, barrier(1, Handling::AtLeastOnce));
        assert!(tracker.has_arrived(0) && !tracker.is_blocked(0));
    }

    #[test]
    fn barriers_of_aborted_and_superseded_checkpoints_are_skipped() {
        let mut tracker = BarrierTracker::new(2);
        tracker.settle(CheckpointId(1));
        tracker.arrive(0, barrier(1, Handling::Aligned));
        assert_eq!(tracker.current(), None);

        tracker.arrive(0, barrier(2, Handling::Aligned));
        tracker.announce(barrier(3, Handling::Aligned));
        tracker.arrive(1, barrier(2, Handling::Aligned));
        assert!(!tracker.is_blocked(0) && !tracker.is_blocked(1));
    }
}
