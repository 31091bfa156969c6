//! Runs a keyed stage: finds each record's slot, and fires timers in steps that can be suspended.

use super::store::Store;
use super::{KeyedLogic, Visit};
use crate::chain::{Chains, Flow, Lifecycle, Operator, Ports, StageStats};
use crate::checkpoint::{CheckpointId, Saved, Saving, Snapshot};
use crate::timers::Timer;
use crate::{Budget, Result, Signal, StageContext, Stamp, TimeDomain, Timestamp};
use std::task::Poll;

/// Work that must be done before the next input.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    None,
    /// Fires the timers that a restored checkpoint had left due, then those of key groups that were further ahead.
    Restored,
    Overdue {
        next: u32,
    },
    /// Fires the timers up to `limit`, and only then passes `cause` on.
    Firing {
        domain: TimeDomain,
        limit: Timestamp,
        cause: Signal,
    },
    Visiting {
        next: u32,
        cause: Option<Signal>,
    },
}

/// One subtask of a keyed stage.
pub struct KeyedOperator<In, Out: Ports, L: KeyedLogic<In, Out>> {
    logic: L,
    store: Store<L::Key, L::State, L::Tag>,
    work: Work,
    context: StageContext,
}

impl<In, Out: Ports, L: KeyedLogic<In, Out>> KeyedOperator<In, Out, L> {
    /// An operator with no keys yet.
    pub fn new(logic: L, context: &StageContext) -> Self {
        KeyedOperator { logic, store: Store::new(context.clone()), work: Work::None, context: context.clone() }
    }

    fn start(&mut self, work: Work, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.work = work;
        self.go_on(out)
    }

    #[inline(never)]
    fn go_on(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        let mut budget = self.context.budget();
        self.store.drop_stale_entries();
        loop {
            self.work = match self.work {
                Work::None => return Ok(self.flow()),
                Work::Restored => {
                    let watermark = self.store.floors.lowest();
                    if !self.fire(TimeDomain::Event, watermark, &mut budget, out)? {
                        return Ok(Flow::Paused);
                    }
                    // The barrier may have overtaken this watermark on its way to the next stage.
                    if watermark > Timestamp::MIN {
                        out.signal(Signal::Watermark(watermark));
                    }
                    Work::Overdue { next: 0 }
                }
                Work::Firing { domain, limit, cause } => {
                    if !self.fire(domain, limit, &mut budget, out)? {
                        return Ok(Flow::Paused);
                    }
                    out.signal(cause);
                    Work::None
                }
                Work::Overdue { next } if next >= self.store.end() => Work::None,
                Work::Visiting { next, cause } if next >= self.store.end() => {
                    cause.into_iter().for_each(|cause| out.signal(cause));
                    Work::None
                }
                _ if !out.has_room() || !budget.spend() => return Ok(Flow::Paused),
                Work::Overdue { next } if self.store.is_overdue(next) => {
                    self.fire_earliest(next, TimeDomain::Event, out)?;
                    Work::Overdue { next }
                }
                Work::Overdue { next } => Work::Overdue { next: next + 1 },
                Work::Visiting { next, cause } => {
                    self.store.update(next, L::is_empty, |entry| self.logic.visit(entry, out))?;
                    Work::Visiting { next: next + 1, cause }
                }
            };
        }
    }

    /// Returns whether every timer up to `limit` has fired.
    fn fire(
        &mut self,
        domain: TimeDomain,
        limit: Timestamp,
        budget: &mut Budget,
        out: &mut impl Chains<Out>,
    ) -> Result<bool> {
        while out.has_room() && budget.spend() {
            match self.store.next_due(domain, limit) {
                Some(Some(slot)) => self.fire_earliest(slot, domain, out)?,
                Some(None) => {}
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    #[inline]
    fn fire_earliest(&mut self, slot: u32, domain: TimeDomain, out: &mut impl Chains<Out>) -> Result {
        self.store.update(slot, L::is_empty, |entry| match entry.timers.of(domain).pop_earliest() {
            Some((time, tag)) => self.logic.timer(Timer { time, domain, tag }, entry, out),
            None => Ok(()),
        })
    }

    fn flow(&mut self) -> Flow {
        self.store.is_congested = self.store.is_congested && self.context.execution().reports.is_congested();
        if self.store.is_congested { Flow::Full } else { Flow::Ready }
    }
}

impl<In, Out: Ports, L: KeyedLogic<In, Out>> Lifecycle for KeyedOperator<In, Out, L> {
    fn restore(&mut self, saved: &Saved) -> Result {
        self.work = Work::Restored;
        self.store.restore(saved)?;
        self.logic.restore(saved)
    }

    fn open(&mut self) -> Result {
        self.logic.open()
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.store.snapshot(snapshot);
        self.logic.snapshot(snapshot)
    }

    fn continue_snapshot(&mut self) -> Result<Saving> {
        self.store.continue_snapshot()
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.store.changes.completed(id);
        self.logic.checkpoint_completed(id)
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.store.changes.aborted(id);
        self.logic.checkpoint_aborted(id)
    }

    fn job_finished(&mut self) -> Result {
        self.logic.job_finished()
    }

    fn close(&mut self) -> Result {
        self.logic.close()
    }

    fn stats(&self) -> StageStats {
        let mut stats = self.store.stats();
        stats += self.logic.stats();
        stats
    }
}

impl<In: 'static, Out: Ports, L: KeyedLogic<In, Out>> Operator<In, Out> for KeyedOperator<In, Out, L> {
    #[inline(always)]
    fn record(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        let Some(key) = self.logic.key(&record) else {
            return match self.logic.unkeyed(record, stamp, self.store.floors.lowest(), out)? {
                Visit::Nothing => Ok(Flow::Ready),
                Visit::AllKeys => self.start(Work::Visiting { next: 0, cause: None }, out),
            };
        };
        let slot = self.store.find_or_insert(key)?;
        self.store.update(
            slot,
            L::is_empty,
            #[inline(always)]
            |entry| self.logic.record(record, stamp, entry, out),
        )?;
        Ok(if self.store.is_congested { Flow::Full } else { Flow::Ready })
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out>) -> Result<Flow> {
        let work = match signal {
            Signal::Watermark(watermark) if watermark <= self.store.floors.lowest() => Work::None,
            Signal::Watermark(watermark) => {
                self.store.floors.raise(watermark);
                Work::Firing { domain: TimeDomain::Event, limit: watermark, cause: signal }
            }
            Signal::Alarm(now) => {
                Work::Firing { domain: TimeDomain::Processing, limit: now.saturating_sub(1), cause: signal }
            }
            Signal::EndOfData if self.logic.end_of_data() == Visit::AllKeys => {
                Work::Visiting { next: 0, cause: Some(signal) }
            }
            _ => {
                out.signal(signal);
                Work::None
            }
        };
        self.start(work, out)
    }

    fn resume(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.go_on(out)
    }

    /// Timers that are still to fire are in the snapshot, and so is the watermark that fires them.
    fn prepare_barrier(&mut self, out: &mut impl Chains<Out>) -> Result<Poll<()>> {
        if matches!(self.work, Work::Visiting { .. }) {
            return Ok(Poll::Pending);
        }
        self.logic.prepare_barrier(self.store.floors.lowest(), out).map(Poll::Ready)
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        self.store.earliest(TimeDomain::Processing)
    }
}
