//! Keeps a loop over records fair to the rest of its worker.
//!
//! A [`Budget`] limits the items that one step handles, so that mail, timers and other tasks get their turn. A
//! [`RoomWatch`] tells the loop cheaply when the chain is full. Both stay on the worker's thread.

use super::{Chain, Push, Run, Slice, push_timed};
use crate::StageContext;
use crate::context::WorkerContext;
use millstream_core::Stamp;
use std::rc::Rc;

/// A number of items that a loop may handle. It runs out early once the job has failed or been cancelled.
pub struct Budget {
    slice: usize,
    reserve: usize,
    worker: Rc<WorkerContext>,
}

impl StageContext {
    /// How many items a loop may handle before it lets the rest of the worker run.
    pub fn budget(&self) -> Budget {
        Budget::new(self.worker())
    }
}

impl Budget {
    /// Items between two looks at the job's failure flag.
    const SLICE: usize = 1024;

    fn new(worker: &Rc<WorkerContext>) -> Budget {
        Budget { slice: 0, reserve: worker.budget.get(), worker: Rc::clone(worker) }
    }

    /// Pushes `records` for as long as the budget and the room in `chain` last, and returns whether they have run out.
    #[inline]
    #[doc(hidden)]
    pub fn push_all<T>(&mut self, records: &mut impl Iterator<Item = (T, Stamp)>, chain: &mut impl Push<T>) -> bool {
        let mut has_ended = false;
        while !has_ended
            && chain.has_room()
            && let mut limit @ 1.. = self.take(usize::MAX)
        {
            self.push_run(Slice { records, limit: &mut limit, has_ended: &mut has_ended }, chain);
            self.give_back(limit);
        }
        has_ended
    }

    /// Starts a run down `chain`, which must have room.
    #[inline(always)]
    #[doc(hidden)]
    pub fn push_run<T>(&self, run: impl Run<T>, chain: &mut impl Push<T>) {
        if self.worker.stopwatch.is_running() {
            return push_timed(run, &mut |record, stamp| {
                chain.push(record, stamp);
                chain.has_room()
            });
        }
        let room = self.watch_room(chain);
        chain.push_run(run, room);
    }

    /// Takes one item, if any is left.
    #[inline]
    pub fn spend(&mut self) -> bool {
        self.take(1) == 1
    }

    /// Takes up to `wanted` items, for a loop that counts by itself. It gives 0 only when none is left.
    #[inline]
    #[doc(hidden)]
    pub fn take(&mut self, wanted: usize) -> usize {
        if self.is_spent() {
            return 0;
        }
        let taken = wanted.min(self.slice);
        self.slice -= taken;
        taken
    }

    /// Watches the room in `chain` while a loop pushes into it.
    #[inline]
    #[doc(hidden)]
    pub fn watch_room(&self, chain: &impl Chain) -> RoomWatch {
        let stalls = self.worker.stalls.get();
        RoomWatch {
            worker: Rc::clone(&self.worker),
            seen: if chain.has_room() { stalls } else { stalls.wrapping_sub(1) },
        }
    }

    /// Returns items that were taken and not used.
    #[inline]
    #[doc(hidden)]
    pub fn give_back(&mut self, unused: usize) {
        self.slice += unused;
    }

    #[inline]
    #[doc(hidden)]
    pub fn is_spent(&mut self) -> bool {
        if self.slice == 0 && !self.worker.job.has_failed() {
            self.slice = self.reserve.min(Self::SLICE);
            self.reserve -= self.slice;
        }
        self.slice == 0
    }
}

/// Answers [`Chain::has_room`] with one load however long the chain is, by asking it only after some operator stalled.
pub struct RoomWatch {
    worker: Rc<WorkerContext>,
    seen: u32,
}

impl RoomWatch {
    /// Whether `chain`, or the part of it that the loop pushes into, still has room.
    #[inline(always)]
    pub fn is_left(&mut self, chain: &impl Chain) -> bool {
        if self.worker.stalls.get() == self.seen {
            return true;
        }
        std::hint::cold_path();
        let has_room = chain.has_room();
        if has_room {
            self.seen = self.worker.stalls.get();
        }
        has_room
    }
}
