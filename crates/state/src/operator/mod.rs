//! Runs a keyed stage: finds each record's slot, and fires timers in steps that can be suspended.

mod handover;
mod lookup;
mod replay;

use crate::allowance::Allowance;
use crate::batch::{RecordCodec, SortedInput, holds_one_key, must_sort};
use crate::store::Store;
use crate::store::index::KeyHash;
use crate::store::spill::{Contents, Residency};
use crate::{KeyedLogic, SharedTable, Visit};
use lookup::Lookup;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::TableKind;
use millstream_core::key_groups::hash_of;
use millstream_core::metrics::{Measurement, StageStats};
use millstream_core::time::earliest;
use millstream_core::{Result, Signal, Stamp, TimeDomain, Timestamp};
use millstream_runtime::chain::{Chains, Flow, Flush, Lifecycle, Operator, Ports, Run, each_record};
use millstream_runtime::snapshot::{Saved, Saving, Snapshot};
use millstream_runtime::timers::Timer;
use millstream_runtime::{Budget, RoomWatch, StageContext};
use std::task::Poll;

/// The timers whose keys are read from disk at one time.
const LOADED_TOGETHER: usize = 256;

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
    /// Works through the sorted input of batch mode.
    Replaying,
    Visiting {
        next: u32,
        cause: Option<Signal>,
    },
}

/// One subtask of a keyed stage.
pub struct KeyedOperator<In, Out: Ports, L: KeyedLogic<In, Out>> {
    logic: L,
    store: Store<L::Key, L::State, L::Tag>,
    pages: Option<SharedTable>,
    work: Work,
    /// Records that have keys and have not been handled. They go before anything else.
    gathered: Vec<(In, Stamp)>,
    hashes: Vec<KeyHash>,
    guesses: Vec<u32>,
    lookup: Lookup,
    /// In batch mode, keyed records go here until the input ends.
    sorted: Option<Box<SortedInput<In>>>,
    context: StageContext,
}

impl<In, Out: Ports, L: KeyedLogic<In, Out>> KeyedOperator<In, Out, L> {
    /// An operator with no keys yet.
    pub fn new(logic: L, context: &StageContext) -> Self {
        let allowance = if holds_one_key(context) { None } else { Allowance::new(context) };
        let contents = Contents {
            table: TableKind::Keys,
            types: std::any::type_name::<(L::Key, L::State, L::Tag)>(),
            has_timers: logic.has_timers(),
            time_to_live: logic.time_to_live(),
        };
        KeyedOperator {
            store: Store::new(Residency::new(context, allowance, contents), L::is_empty, hash_of),
            pages: logic.pages(),
            logic,
            work: Work::None,
            gathered: Vec::new(),
            hashes: Vec::new(),
            guesses: Vec::new(),
            lookup: Lookup::Careful,
            sorted: None,
            context: context.clone(),
        }
    }

    /// Lets the stage run in batch mode, which fails without this.
    pub fn sortable(mut self, codec: RecordCodec<In>) -> Self {
        self.sorted = SortedInput::new(codec, &self.context);
        self
    }

    fn start(&mut self, work: Work, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.work = work;
        self.go_on(out)
    }

    #[inline(never)]
    fn go_on(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        let mut budget = self.context.budget();
        self.store.timer_service.drop_stale_entries();
        loop {
            self.work = match self.work {
                Work::None => return Ok(self.flow()),
                Work::Restored => {
                    let watermark = self.store.group_watermarks.lowest();
                    if !self.fire(TimeDomain::Event, watermark, &mut budget, out)? {
                        return Ok(Flow::Paused);
                    }
                    // The barrier may have overtaken this watermark on its way to the next stage.
                    if watermark == Timestamp::MAX {
                        out.signal(Signal::Ending);
                    }
                    if watermark > Timestamp::MIN {
                        out.signal(Signal::Watermark(watermark));
                    }
                    if self.store.residency.has_spilled() && self.store.group_watermarks.are_level() {
                        Work::None
                    } else {
                        Work::Overdue { next: self.store.cache().first_of_walk()? }
                    }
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
                    if let Some(cause) = cause {
                        out.signal(cause);
                    }
                    Work::None
                }
                _ if !out.has_room() || !budget.spend() => return Ok(Flow::Paused),
                Work::Replaying => self.replay(&mut budget, out)?,
                Work::Overdue { next } if self.store.is_overdue(next) => {
                    self.fire_earliest_out_of_line(next, TimeDomain::Event, out)?;
                    Work::Overdue { next }
                }
                Work::Overdue { next } => Work::Overdue { next: self.store.cache().next_of_walk(next)? },
                Work::Visiting { next, cause } => {
                    self.visit(next, out)?;
                    Work::Visiting { next: self.store.cache().next_of_walk(next)?, cause }
                }
            };
        }
    }

    #[inline(never)]
    fn visit(&mut self, slot: u32, out: &mut impl Chains<Out>) -> Result {
        self.store.update::<false>(slot, L::is_empty, |entry| self.logic.visit(entry, out))
    }

    /// Returns whether every timer up to `limit` has fired.
    fn fire(
        &mut self,
        domain: TimeDomain,
        limit: Timestamp,
        budget: &mut Budget,
        out: &mut impl Chains<Out>,
    ) -> Result<bool> {
        loop {
            // Timers fire in order, so those in memory wait for the earlier ones on disk.
            let on_disk = self.store.residency.earliest_on_disk(domain).filter(|&time| time <= limit);
            let has_all_fired = self.fire_in_memory(domain, on_disk.unwrap_or(limit), budget, out)?;
            if !has_all_fired || on_disk.is_none() {
                return Ok(has_all_fired);
            }
            self.store.cache().load_due(domain, limit, budget.take(LOADED_TOGETHER).max(1))?;
        }
    }

    fn fire_in_memory(
        &mut self,
        domain: TimeDomain,
        limit: Timestamp,
        budget: &mut Budget,
        out: &mut impl Chains<Out>,
    ) -> Result<bool> {
        match domain {
            TimeDomain::Event => self.fire_event_timers(limit, budget, out),
            TimeDomain::Processing => self.fire_with(domain, limit, budget, out, Self::fire_earliest_out_of_line),
        }
    }

    /// Only this loop has a copy of the chain after the stage inlined, because it is the hot one.
    #[inline(never)]
    fn fire_event_timers(&mut self, limit: Timestamp, budget: &mut Budget, out: &mut impl Chains<Out>) -> Result<bool> {
        self.fire_with(
            TimeDomain::Event,
            limit,
            budget,
            out,
            #[inline(always)]
            |this, slot, domain, out| this.fire_earliest(slot, domain, out),
        )
    }

    #[inline(never)]
    fn fire_earliest_out_of_line(&mut self, slot: u32, domain: TimeDomain, out: &mut impl Chains<Out>) -> Result {
        self.fire_earliest(slot, domain, out)
    }

    #[inline(always)]
    fn fire_with<C: Chains<Out>>(
        &mut self,
        domain: TimeDomain,
        limit: Timestamp,
        budget: &mut Budget,
        out: &mut C,
        fire: impl Fn(&mut Self, u32, TimeDomain, &mut C) -> Result,
    ) -> Result<bool> {
        let mut room = budget.watch_room(out);
        while room.is_left(out) && budget.spend() {
            match self.store.timer_service.next_due(domain, limit) {
                Some(Some(slot)) => fire(self, slot, domain, out)?,
                Some(None) => {}
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn fire_earliest(&mut self, slot: u32, domain: TimeDomain, out: &mut impl Chains<Out>) -> Result {
        self.store.update::<false>(
            slot,
            L::is_empty,
            #[inline(always)]
            |entry| match entry.timers.of(domain).pop_earliest() {
                Some((time, tag)) => self.logic.timer(Timer::new(time, domain, tag), entry, out),
                None => Ok(()),
            },
        )
    }

    fn with_pages(&self, call: impl FnOnce(&mut dyn Lifecycle) -> Result) -> Result {
        self.pages.as_ref().map_or(Ok(()), |pages| call(&mut *pages.borrow_mut()))
    }

    fn flow(&mut self) -> Flow {
        self.store.is_congested = self.store.is_congested && self.context.reports().is_congested();
        if self.store.is_congested { Flow::Full } else { Flow::Ready }
    }
}

impl<In, Out: Ports, L: KeyedLogic<In, Out>> Lifecycle for KeyedOperator<In, Out, L> {
    fn restore(&mut self, saved: &Saved) -> Result {
        self.work = Work::Restored;
        self.store.restore(saved, self.logic.conversion(saved)?, |entry| self.logic.restored(entry))?;
        self.with_pages(|pages| pages.restore(saved))?;
        self.logic.restore(saved)
    }

    fn open(&mut self) -> Result {
        if self.sorted.is_none() && must_sort(&self.context) {
            return Err(
                millstream_core::Permanent("it cannot sort its input, so it cannot run in batch mode".into()).into()
            );
        }
        self.store.residency.check_folder()?;
        self.logic.open()
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.store.snapshot(snapshot);
        self.with_pages(|pages| pages.snapshot(snapshot))?;
        self.logic.snapshot(snapshot)
    }

    fn continue_snapshot(&mut self) -> Result<Saving> {
        let of_pages = self.pages.as_ref().map_or(Ok(Saving::Done), |pages| pages.borrow_mut().continue_snapshot())?;
        Ok(self.store.continue_snapshot()?.max(of_pages))
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.store.checkpoint_completed(id);
        self.with_pages(|pages| pages.checkpoint_completed(id))?;
        self.logic.checkpoint_completed(id)
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.store.checkpoint_aborted(id)?;
        self.with_pages(|pages| pages.checkpoint_aborted(id))?;
        self.logic.checkpoint_aborted(id)
    }

    fn job_finished(&mut self) -> Result {
        self.logic.job_finished()
    }

    fn close(&mut self) -> Result {
        self.logic.close()
    }

    fn query(&mut self, key: &[u8]) -> Option<Result<Option<Vec<u8>>>> {
        Some(millstream_core::codec::decode(key).and_then(|key| self.store.peek(&key)))
    }

    fn stats(&self) -> StageStats {
        let mut stats = self.store.stats();
        stats += self.logic.stats();
        stats
    }

    fn measure(&self) -> Measurement {
        let mut reading = self.store.measure();
        reading.stats += self.logic.stats();
        if let Some(of_pages) = self.pages.as_ref().map(|pages| pages.borrow().measure()) {
            reading.state_bytes += of_pages.state_bytes;
            reading.disk_bytes += of_pages.disk_bytes;
            reading.disk_reads += of_pages.disk_reads;
        }
        reading
    }
}

impl<In: 'static, Out: Ports, L: KeyedLogic<In, Out>> Operator<In, Out> for KeyedOperator<In, Out, L> {
    /// Not inlined, or each stage before this one would hold several copies of all that follows.
    #[inline(never)]
    fn record(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        match self.lookup {
            Lookup::Quick => self.take_quickly(record, stamp, out),
            Lookup::Careful | Lookup::Gathered => self.take_slowly(record, stamp, out),
        }
    }

    #[inline(never)]
    fn records(
        &mut self,
        run: impl Run<In>,
        room: RoomWatch,
        context: &StageContext,
        out: &mut impl Chains<Out>,
    ) -> Result<Flow> {
        match self.lookup {
            Lookup::Quick => each_record(
                run,
                room,
                context,
                out,
                #[inline(always)]
                |record, stamp, out| self.take_quickly(record, stamp, out),
            ),
            _ => each_record(
                run,
                room,
                context,
                out,
                #[inline(always)]
                |record, stamp, out| self.take_slowly(record, stamp, out),
            ),
        }
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.handle_gathered(out)?;
        self.logic.signalled(signal);
        let work = match signal {
            Signal::Watermark(_) | Signal::Status(_) | Signal::Ending | Signal::EndOfData if self.sorted.is_some() => {
                self.signal_while_sorting(signal)?
            }
            Signal::Watermark(watermark) if watermark <= self.store.group_watermarks.lowest() => Work::None,
            Signal::Watermark(watermark) => {
                self.store.group_watermarks.raise(watermark);
                self.store.warm_due(TimeDomain::Event, watermark);
                Work::Firing { domain: TimeDomain::Event, limit: watermark, cause: signal }
            }
            Signal::Alarm(now) => {
                Work::Firing { domain: TimeDomain::Processing, limit: now.saturating_sub(1), cause: signal }
            }
            Signal::EndOfData if self.logic.end_of_data() == Visit::AllKeys => {
                Work::Visiting { next: self.store.cache().first_of_walk()?, cause: Some(signal) }
            }
            _ => {
                out.signal(signal);
                Work::None
            }
        };
        self.start(work, out)
    }

    fn resume(&mut self, out: &mut impl Chains<Out>) -> Result<Flow> {
        self.handle_gathered(out)?;
        if self.store.residency.has_budget() && self.work == Work::None {
            self.store.cache().tend()?;
        }
        if let Some(pages) = &self.pages {
            self.store.is_congested |= pages.borrow_mut().tend()?;
        }
        self.choose_lookup();
        self.go_on(out)
    }

    fn flush(&mut self, _: Flush, out: &mut impl Chains<Out>) -> Result {
        self.handle_gathered(out)
    }

    /// Timers that are still to fire are in the snapshot, and so is the watermark that fires them.
    fn prepare_barrier(&mut self, out: &mut impl Chains<Out>) -> Result<Poll<()>> {
        self.handle_gathered(out)?;
        if self.sorted.is_some() {
            self.replay_before_barrier()?;
        }
        if matches!(self.work, Work::Visiting { .. } | Work::Replaying) {
            return Ok(Poll::Pending);
        }
        self.logic.prepare_barrier(self.store.group_watermarks.lowest(), out).map(Poll::Ready)
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        earliest(
            self.store.timer_service.earliest(TimeDomain::Processing),
            self.store.residency.earliest_on_disk(TimeDomain::Processing),
        )
    }
}
