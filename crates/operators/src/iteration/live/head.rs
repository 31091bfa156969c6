//! The start of a live loop: takes its input, runs each moment that all workers have agreed on, and emits the results.
//!
//! It takes no input while a period is being worked out, unless a checkpoint holds the loop. Its barrier may then be behind
//! that input.

use super::super::hold::Holder;
use super::Periods;
use super::keys::{LoopKeys, Shared};
use super::moment::{self, Moment};
use super::progress::{Intake, LiveMessage};
use crate::Either;
use crate::bounded::end_stream;
use crate::late::{LatePolicy, late_stats};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{Gauge, Measurement, StageStats};
use millstream_core::{Permanent, Result, Signal, Stamp, Status, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chain, Chains, Flow, Flush, Lifecycle, Operator, Port, Void};
use millstream_runtime::snapshot::{Saved, Saving, Snapshot};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Poll;

/// The offers, the results, and any late records.
type Out<T, L, Late> = Port<T, Port<T, <Late as LatePolicy>::Ports<Either<T, L>>>>;

/// What a worker saves beside its keys. The names of these fields are part of the stored format.
#[derive(Serialize, Deserialize)]
struct SavedHead {
    moment: Option<Moment>,
    work: u64,
    closed: i64,
    waiting: BTreeSet<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    NotYet,
    OfInput,
    OfResults,
    OfOffers,
}

pub(super) struct Head<T, L, K: LoopKeys<T, L>, Late> {
    shared: Rc<Shared<T, L, K>>,
    periods: Periods,
    closed: i64,
    /// The periods for which its keys hold input.
    waiting: BTreeSet<i64>,
    told: Option<Intake>,
    /// The last moment that it has taken up, and whether timers of that are still to fire.
    taken_up: Option<Moment>,
    is_firing: bool,
    /// The last period whose end has gone out as a watermark.
    passed: i64,
    input_status: Status,
    status: Status,
    end: End,
    holder: Holder,
    dropped: u64,
    round_gauge: Gauge,
    workset_gauge: Gauge,
    context: StageContext,
    late: PhantomData<Late>,
}

impl<T: 'static, L: 'static, K: LoopKeys<T, L>, Late: LatePolicy> Head<T, L, K, Late> {
    pub fn new(shared: Rc<Shared<T, L, K>>, periods: Periods, context: &StageContext) -> Self {
        Head {
            shared,
            periods,
            closed: i64::MIN,
            waiting: BTreeSet::new(),
            told: None,
            taken_up: None,
            is_firing: false,
            passed: i64::MIN,
            input_status: Status::Active,
            status: Status::Active,
            end: End::NotYet,
            holder: Holder::default(),
            dropped: 0,
            round_gauge: context.gauge("loop_round"),
            workset_gauge: context.gauge("loop_workset"),
            context: context.clone(),
            late: PhantomData,
        }
    }

    fn last_millisecond_of(&self, period: i64) -> Timestamp {
        let length = self.periods.length.as_millis();
        period.saturating_mul(length).saturating_add(length - 1).min(Timestamp::MAX - 1)
    }

    fn tell_intake(&mut self) -> Result {
        let intake =
            Intake { closed: self.closed, next: self.waiting.first().copied().filter(|&next| next <= self.closed) };
        if self.told.replace(intake) == Some(intake) {
            return Ok(());
        }
        self.shared.progress.submit(LiveMessage::Intake { worker: self.context.subtask().index, intake })
    }

    fn take_up(&mut self, now: Moment) -> Result<Flow> {
        if now != moment::end_of(now) {
            if moment::round_of(now) > self.periods.most_rounds.into() {
                let (last, rounds) = (self.last_millisecond_of(moment::period_of(now)), self.periods.most_rounds);
                let cause = format!(
                    "the period that ends at {} ms has not settled after {rounds} rounds; see that `replaces` cannot \
                     hold for ever, or raise `within_rounds`",
                    last + 1
                );
                return Err(Permanent(cause.into()).into());
            }
            self.round_gauge.set(moment::round_of(now) as f64);
        }
        (self.taken_up, self.is_firing) = (Some(now), true);
        self.shared.keys.borrow_mut().signal(Signal::Watermark(now), &mut Void)
    }

    /// Emits what the keys have made, and ends the moment if all its timers have fired.
    fn pass_on(&mut self, now: Moment, is_through: bool, out: &mut impl Chains<Out<T, L, Late>>) -> Result {
        let result_stamp = Stamp::at(self.last_millisecond_of(moment::period_of(now)));
        {
            let made = &mut *self.shared.made.borrow_mut();
            made.offers.drain(..).for_each(|offer| out.emit(offer, Stamp::at(now + 1)));
            made.results.drain(..).for_each(|result| out.rest().emit(result, result_stamp));
        }
        if !is_through {
            return Ok(());
        }
        self.is_firing = false;
        if now == moment::end_of(now) {
            self.waiting.remove(&moment::period_of(now));
            self.tell_intake()?;
            return self.shared.progress.submit(LiveMessage::Report { work: 0 });
        }
        out.first().signal(Signal::Watermark(now));
        out.first().flush(Flush::Idle);
        self.context.waker().wake_by_ref();
        Ok(())
    }

    /// Lets event time follow the periods that have settled. The loop is idle only once it owes no result.
    fn follow(&mut self, settled: i64, out: &mut impl Chains<Out<T, L, Late>>) {
        let is_behind = self.passed < self.closed && settled < self.closed;
        if self.end < End::OfResults {
            self.set_status(if is_behind || settled > self.passed { Status::Active } else { self.status }, out.rest());
        }
        if settled > self.passed && settled < i64::MAX {
            self.passed = settled;
            out.rest().signal(Signal::Watermark(self.last_millisecond_of(settled)));
        }
        if self.end == End::NotYet && !is_behind {
            self.set_status(self.input_status, out.rest());
        }
        if settled == i64::MAX && self.end == End::OfInput {
            self.end = End::OfResults;
            end_stream(out.rest());
        }
        // The job may finish once the tail has ended, so the stages after the loop must be through first.
        if self.end == End::OfResults && out.has_room() {
            self.end = End::OfOffers;
            end_stream(out.first());
        }
    }

    fn set_status(&mut self, status: Status, out: &mut impl Chain) {
        if std::mem::replace(&mut self.status, status) != status {
            out.signal(Signal::Status(status));
        }
    }

    fn hear_outcome(&mut self) -> Result {
        self.shared.progress.submit(LiveMessage::Release { outcomes: self.holder.hear_outcome() })
    }
}

impl<T: 'static, L: 'static, K: LoopKeys<T, L>, Late: LatePolicy> Lifecycle for Head<T, L, K, Late> {
    fn restore(&mut self, saved: &Saved) -> Result {
        let all = saved.all::<SavedHead>()?;
        if let Some(first) = all.first() {
            self.taken_up = first.moment;
            self.shared.progress.lock().restore(first.moment, first.work);
        }
        self.closed = all.iter().map(|head| head.closed).min().unwrap_or(i64::MIN);
        self.waiting = all.into_iter().flat_map(|head| head.waiting).collect();
        self.shared.keys.borrow_mut().restore(saved)
    }

    fn open(&mut self) -> Result {
        self.shared.keys.borrow_mut().open()
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        let progress = self.shared.progress.lock();
        let own = SavedHead {
            moment: progress.moment,
            work: progress.work,
            closed: self.closed,
            waiting: self.waiting.clone(),
        };
        drop(progress);
        snapshot.save_as::<SavedHead>(&own)?;
        self.shared.keys.borrow_mut().snapshot(snapshot)
    }

    fn continue_snapshot(&mut self) -> Result<Saving> {
        self.shared.keys.borrow_mut().continue_snapshot()
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.shared.keys.borrow_mut().checkpoint_completed(id)?;
        self.hear_outcome()
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.shared.keys.borrow_mut().checkpoint_aborted(id)?;
        self.hear_outcome()
    }

    fn stats(&self) -> StageStats {
        let mut stats = late_stats(self.dropped);
        stats.keys = self.shared.keys.borrow().stats().keys;
        stats
    }

    /// The keys' timers are in the loop's own time, and would be taken for event time.
    fn measure(&self) -> Measurement {
        let mut reading = self.shared.keys.borrow().measure();
        (reading.stats.late_records, reading.stats.event_timers) = (self.dropped, 0);
        reading.next_timer = self.waiting.first().map(|&period| (self.last_millisecond_of(period), 1));
        self.workset_gauge.set(self.shared.made.borrow().work.iter().sum::<u64>() as f64);
        reading
    }
}

impl<T: 'static, L: 'static, K: LoopKeys<T, L>, Late: LatePolicy> Operator<Either<T, L>, Out<T, L, Late>>
    for Head<T, L, K, Late>
{
    #[inline]
    fn record(&mut self, record: Either<T, L>, stamp: Stamp, out: &mut impl Chains<Out<T, L, Late>>) -> Result<Flow> {
        let time = stamp.required()?;
        let period = time.div_euclid(self.periods.length.as_millis());
        if period <= self.closed {
            self.dropped += Late::divert(record, stamp, out.rest().rest());
            return Ok(Flow::Ready);
        }
        if self.waiting.last() != Some(&period) {
            if period.unsigned_abs() >= moment::MOST_PERIODS {
                return Err(
                    Permanent(format!("the timestamp {time} is too many periods from the year 1970").into()).into()
                );
            }
            self.waiting.insert(period);
        }
        self.shared.keys.borrow_mut().record(record, Stamp::at(moment::start_of(period)), &mut Void)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out<T, L, Late>>) -> Result<Flow> {
        match signal {
            Signal::Watermark(Timestamp::MAX) => self.closed = i64::MAX,
            Signal::Watermark(time) => {
                self.closed = self.closed.max((time + 1).div_euclid(self.periods.length.as_millis()).saturating_sub(1));
            }
            Signal::EndOfData => (self.closed, self.end) = (i64::MAX, End::OfInput),
            Signal::Status(status) => self.input_status = status,
            Signal::Ending => {}
            _ => out.rest().signal(signal),
        }
        self.resume(out)
    }

    fn resume(&mut self, out: &mut impl Chains<Out<T, L, Late>>) -> Result<Flow> {
        self.tell_intake()?;
        let mut flow = self.shared.keys.borrow_mut().resume(&mut Void)?;
        let next = self.shared.progress.lock().moment.filter(|&now| Some(now) != self.taken_up);
        if let Some(now) = next.filter(|_| flow != Flow::Paused && !self.is_firing) {
            self.set_status(Status::Active, out.rest());
            flow = self.take_up(now)?;
        }
        if let Some(now) = self.taken_up.filter(|_| self.is_firing) {
            self.pass_on(now, flow != Flow::Paused, out)?;
        }
        if flow == Flow::Paused {
            return Ok(Flow::Paused);
        }
        let progress = self.shared.progress.lock();
        let (settled, is_at_work) = (progress.settled, progress.moment.is_some() && !progress.hold.is_set);
        drop(progress);
        self.follow(settled.unwrap_or(i64::MIN), out);
        // After the end of the input only barriers come.
        Ok(if is_at_work && self.closed < i64::MAX { Flow::Full } else { flow })
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<Out<T, L, Late>>) -> Result<Poll<()>> {
        if let Some(outcomes) = self.holder.ask() {
            self.shared.progress.submit(LiveMessage::Hold { outcomes })?;
        }
        let progress = self.shared.progress.lock();
        let is_held = progress.is_at_rest() && progress.hold.has_heeded(self.holder.outcomes);
        drop(progress);
        if is_held { self.shared.keys.borrow_mut().prepare_barrier(&mut Void) } else { Ok(Poll::Pending) }
    }
}
