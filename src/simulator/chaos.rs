//! Decides what goes wrong when one simulated process reaches outside, to storage or to a sink.

use fastrand::Rng;
use millstream_io::storage::Fault;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

/// Words that the error of every injected fault holds.
pub(super) const INJECTED: &str = "an injected fault";

/// Each chance is one in so many, and never if that is 0.
pub(super) struct Chaos {
    rng: Rng,
    pub fault_odds: u32,
    pub death_odds: u32,
    pub stall_odds: u32,
    /// It died in the middle of a step. The rest of the step has no effect outside.
    pub is_dead: bool,
    pub faults: u64,
    pub stalled_sinks: Vec<(Arc<AtomicBool>, Waker)>,
}

pub(super) fn one_in(rng: &mut Rng, odds: u32) -> bool {
    odds > 0 && rng.u32(..odds) == 0
}

impl Chaos {
    pub fn none(seed: u64) -> Chaos {
        let rng = Rng::with_seed(seed);
        Chaos { rng, fault_odds: 0, death_odds: 0, stall_odds: 0, is_dead: false, faults: 0, stalled_sinks: Vec::new() }
    }

    /// The fate of one operation.
    pub fn fault(&mut self) -> Option<Fault> {
        self.is_dead |= one_in(&mut self.rng, self.death_odds);
        if self.is_dead {
            return Some(Fault::Refused);
        }
        one_in(&mut self.rng, self.fault_odds).then(|| {
            self.faults += 1;
            if self.rng.bool() { Fault::Refused } else { Fault::Unconfirmed }
        })
    }

    pub fn maybe_stall(&mut self, is_stalled: &Arc<AtomicBool>, waker: &Waker) {
        if one_in(&mut self.rng, self.stall_odds) && !is_stalled.swap(true, Ordering::AcqRel) {
            self.stalled_sinks.push((Arc::clone(is_stalled), waker.clone()));
        }
    }

    pub fn release_a_sink(&mut self) {
        let (is_stalled, waker) =
            self.stalled_sinks.swap_remove(self.rng.u32(..self.stalled_sinks.len() as u32) as usize);
        is_stalled.store(false, Ordering::Release);
        waker.wake();
    }
}
