//! A task runs one chain of operators on one input, and takes mail from the coordinator.
//!
//! Only its worker's thread calls it. That thread runs mail, timers and records in turn, so operators need no
//! locks. A step does a bounded amount of work and never blocks, which lets one thread run a subtask of every task
//! in the job. Mail comes first in each step; records are read when no mail waits.

mod adaptive_budget;
mod async_snapshot;
mod body;
mod mailbox;
mod metrics;

pub(crate) use body::Body;
pub use body::{InputControl, TaskInput};
pub use mailbox::{Address, Mailbox, Priority};

use crate::StageContext;
use crate::chain::{Flush, Lifecycle, Order};
use crate::context::WorkerContext;
use crate::instruments::Stopwatch;
use crate::report::Report;
use crate::snapshot::Saved;
use crate::snapshot::Snapshot;
use adaptive_budget::AdaptiveBudget;
use async_snapshot::AsyncSnapshot;
use body::AnyBody;
use metrics::TaskMeter;
use millstream_core::checkpoint::{Barrier, CheckpointId, Unavailable};
use millstream_core::metrics::StageStats;
use millstream_core::plan::StageId;
use millstream_core::time::{earliest, millis};
use millstream_core::{ErrorKind, Result, Signal, Timestamp};
use std::rc::Rc;

/// What a task is told from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Mail {
    /// Sources emit this barrier.
    Checkpoint(Barrier),
    /// The checkpoint is durable.
    Completed(CheckpointId),
    /// The checkpoint was given up.
    Aborted(CheckpointId),
    /// Sources end now, as if their input had.
    Drain,
    /// Every task has reached the end of its data.
    Finish,
    /// The job stops with its state in a checkpoint.
    Stop,
    /// The job stops at once, with no clean finish.
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    /// The data has ended and timers are quiesced, but checkpoints are still answered.
    Ended,
    /// The job is over, but for commits that run in the background.
    Committing,
    /// The task takes no more mail, and waits to be closed.
    Done,
}

/// One subtask of a chain of stages. Its worker restores, opens, steps and closes it.
pub struct Task {
    worker: Rc<WorkerContext>,
    /// That of the input.
    context: StageContext,
    body: Box<dyn AnyBody>,
    mailbox: Mailbox<Mail>,
    phase: Phase,
    /// The task has passed the barrier of the job's last checkpoint, and does nothing more unless that is aborted.
    suspended_by: Option<CheckpointId>,
    /// A barrier, or the end of the job, waits for one of the operators.
    awaits_stage: bool,
    async_snapshot: AsyncSnapshot,
    has_moved_since_flush: bool,
    /// An alarm has had its turn and input has not, so that timers which are always due cannot starve input.
    owes_input_a_turn: bool,
    /// Operators on which `open` was called, counted from the tail.
    opened: usize,
    adaptive_budget: AdaptiveBudget,
    /// The start of the last step, if that ended with no room in the chain.
    blocked_since: Option<Timestamp>,
    blocked_millis: i64,
    /// See [`StageContext::wake_after`].
    wake_up: Option<Timestamp>,
    meter: TaskMeter,
}

impl Task {
    pub(crate) fn new(context: StageContext, body: impl AnyBody + 'static) -> Task {
        let worker = &Rc::clone(context.worker());
        let mailbox = Mailbox::new(worker.waker().clone());
        Task {
            worker: Rc::clone(worker),
            meter: TaskMeter::new(&context),
            context,
            body: Box::new(body),
            mailbox,
            phase: Phase::Running,
            suspended_by: None,
            awaits_stage: false,
            async_snapshot: AsyncSnapshot::new(worker.job.settings.batch_records),
            has_moved_since_flush: false,
            owes_input_a_turn: false,
            opened: 0,
            blocked_since: None,
            blocked_millis: 0,
            wake_up: None,
            adaptive_budget: AdaptiveBudget::new(worker.job.settings.batch_records),
        }
    }

    /// Where other threads post mail to it.
    pub fn address(&self) -> Address<Mail> {
        self.mailbox.address()
    }

    /// Whether it only waits to be closed.
    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    /// State that cannot be read refuses the job: another attempt would fare no better, unless the storage was away.
    pub fn restore(&mut self) {
        self.call_each(Order::HeadFirst, |context, operator| {
            let saved = Saved::of(context);
            if let Some(Err(error)) = saved.map(|saved| operator.restore(&saved)) {
                let kind = if error.is::<Unavailable>() { ErrorKind::Failed } else { ErrorKind::Refused };
                context
                    .fail_as(kind, format!("its saved state `{}` cannot be restored: {error}", context.uid()).into());
            }
            Ok(())
        });
    }

    /// In a dry run, asks the chosen stages whether they would open.
    pub fn check_open(&mut self, is_chosen: &dyn Fn(StageId) -> bool) {
        self.call_each(
            Order::TailFirst,
            |context, operator| {
                if is_chosen(context.stage()) { operator.check_open() } else { Ok(()) }
            },
        );
    }

    /// Opens the operators, from the last to the first.
    pub fn open(&mut self) {
        let mut opened = 0;
        self.call_each(Order::TailFirst, |_, operator| {
            opened += 1;
            operator.open()
        });
        self.opened = opened;
    }

    /// Does a bounded amount of work, and returns whether anything moved. If so, it brings `now` up to date: an idle
    /// step takes less time than reading the clock.
    pub fn step(&mut self, now: &mut Timestamp) -> bool {
        // The coordinator posts the outcome of one checkpoint before it starts the next. Receiving before reading
        // mail therefore means that no barrier is seen ahead of that outcome.
        self.body.input().receive();
        let mut moved = false;
        while let Some(mail) = self.mailbox.take() {
            self.work(now, true, |task| task.read(mail));
            moved = true;
        }
        if self.phase == Phase::Committing {
            self.work(now, false, |task| moved |= task.await_commits());
        }
        if self.is_over() {
            return moved;
        }
        let started = *now;
        self.begin_step(started);
        self.blocked_millis += self.blocked_since.map_or(0, |since| started - since);
        self.worker.back_pressured.set(millis(self.blocked_millis));
        moved |= self.continue_snapshot(now);
        let after_saving = *now;
        let most = if self.worker.stopwatch.is_running() { Stopwatch::BUDGET } else { usize::MAX };
        self.worker.budget.set(self.adaptive_budget.budget().min(most));
        moved |= self.suspended_by.is_none() && self.process(after_saving);
        self.wake_up = self.worker.wake_up.take();
        self.blocked_since = (!self.body.chain().has_room()).then_some(started);
        if moved {
            (*now, self.has_moved_since_flush) = (self.context.now(), true);
            self.adaptive_budget.adjust(*now - after_saving);
        }
        self.end_work(started, *now);
        moved
    }

    /// Sends on what waits in buffers only for efficiency.
    pub fn flush(&mut self, cause: Flush, now: &mut Timestamp) {
        if !self.is_over() && self.suspended_by.is_none() {
            let takes_time = std::mem::take(&mut self.has_moved_since_flush);
            self.work(now, takes_time, |task| task.body.chain().flush(cause));
            self.wake_up = earliest(self.wake_up, self.worker.wake_up.take());
        }
    }

    fn work(&mut self, now: &mut Timestamp, takes_time: bool, work: impl FnOnce(&mut Task)) {
        let started = *now;
        self.begin_work(started);
        work(self);
        if takes_time {
            *now = self.context.now();
        }
        self.end_work(started, *now);
    }

    /// The task has something to do once the clock is past this time.
    pub fn next_alarm(&mut self) -> Option<Timestamp> {
        if self.is_over() || self.suspended_by.is_some() {
            return None;
        }
        let takes_input = self.body.chain().has_room() && self.body.input().barrier_due().is_none();
        let runs_timers = takes_input && !self.body.input().has_ended();
        let timer = runs_timers.then(|| self.body.chain().next_alarm()).flatten();
        earliest(earliest(timer, self.wake_up), self.body.input().next_alarm(takes_input))
    }

    /// Shows what each operator holds and has dropped.
    pub fn stats(&mut self, mut each: impl FnMut(StageId, StageStats)) {
        self.visit(Order::HeadFirst, |context, operator| each(context.stage(), operator.stats()));
    }

    /// Reads the state of a key, if this task holds the keys of `stage`.
    pub fn query(&mut self, stage: StageId, key: &[u8]) -> Option<Result<Option<Vec<u8>>>> {
        let mut answer = None;
        self.visit(Order::HeadFirst, |context, operator| {
            if context.stage() == stage && answer.is_none() {
                answer = operator.query(key);
            }
        });
        answer
    }

    /// From now on a step aims to take a millisecond, because something waits for the worker between steps.
    pub fn shorten_steps(&mut self) {
        self.adaptive_budget.keep_short();
    }

    /// Closes every operator that was opened, whatever the others do.
    pub fn close(&mut self) {
        self.mailbox.close();
        let mut unopened = 0;
        self.visit(Order::HeadFirst, |_, _| unopened += 1);
        unopened -= std::mem::take(&mut self.opened);
        self.visit(Order::HeadFirst, |context, operator| match unopened {
            0 => drop(context.guard(|| operator.close())),
            _ => unopened -= 1,
        });
    }

    fn read(&mut self, mail: Mail) {
        match mail {
            Mail::Checkpoint(barrier) => self.body.input().trigger(barrier),
            Mail::Completed(id) => self.call_each(Order::HeadFirst, |_, operator| operator.checkpoint_completed(id)),
            Mail::Aborted(id) => {
                self.suspended_by.take_if(|last| *last == id);
                self.settle(id);
                self.call_each(Order::HeadFirst, |_, operator| operator.checkpoint_aborted(id));
            }
            Mail::Drain => self.body.input().drain(),
            Mail::Finish | Mail::Stop => {
                self.mailbox.quiesce();
                if mail == Mail::Finish {
                    self.call_each(Order::HeadFirst, |_, operator| operator.job_finished());
                }
                self.phase = Phase::Committing;
            }
            Mail::Cancel => {
                self.mailbox.close();
                self.phase = Phase::Done;
            }
        }
    }

    fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Committing | Phase::Done)
    }

    fn await_commits(&mut self) -> bool {
        let mut are_through = true;
        self.call_each(Order::HeadFirst, |_, operator| {
            are_through &= operator.poll_commits()?.is_ready();
            Ok(())
        });
        self.awaits_stage = !are_through;
        if are_through {
            self.phase = Phase::Done;
        }
        are_through
    }

    fn process(&mut self, now: Timestamp) -> bool {
        if let Some(barrier) = self.body.input().barrier_due() {
            self.awaits_stage = !self.body.chain().prepare_barrier();
            if self.awaits_stage {
                return self.body.chain().resume();
            }
            self.snapshot(barrier);
            return true;
        }
        let mut moved = self.body.chain().resume();
        if self.body.chain().has_room() && !std::mem::take(&mut self.owes_input_a_turn) {
            moved |= self.fire_alarm(now);
        }
        let blame = self.context.blame_for_panics();
        let pumped = self.body.pump();
        blame.release();
        match pumped {
            Ok(pumped) => moved |= pumped,
            Err(error) => self.context.fail(error),
        }
        if self.phase == Phase::Running && self.body.input().has_ended() && self.body.chain().has_room() {
            self.phase = Phase::Ended;
            self.worker.job.reports.send(Report::TaskEnded);
        }
        moved
    }

    fn fire_alarm(&mut self, now: Timestamp) -> bool {
        let is_due = !self.body.input().has_ended() && self.body.chain().next_alarm().is_some_and(|alarm| alarm < now);
        if is_due {
            self.body.chain().signal(Signal::Alarm(now));
            self.owes_input_a_turn = !self.body.chain().has_room();
        }
        is_due
    }

    fn snapshot(&mut self, barrier: Barrier) {
        self.note_snapshot(barrier);
        let mut parts = Vec::new();
        self.call_each(Order::HeadFirst, |context, operator| {
            let mut snapshot = Snapshot::new(barrier, context);
            operator.snapshot(&mut snapshot)?;
            parts.extend(snapshot.into_part());
            Ok(())
        });
        self.settle(barrier.id);
        self.async_snapshot.begin();
        self.suspended_by = barrier.is_last.then_some(barrier.id);
        // After a failure some operator may have been skipped, or have lost a record.
        if !self.worker.job.has_failed() {
            self.worker.job.reports.send(Report::Snapshotted { id: barrier.id, parts });
        }
    }

    fn settle(&mut self, id: CheckpointId) {
        self.body.input().settle(id);
        self.awaits_stage = false;
        self.visit(Order::HeadFirst, |context, _| {
            context.set_awaits_snapshot(false);
            context.meter().set_awaited(false);
        });
    }

    /// Calls each operator until the job has failed.
    fn call_each(&mut self, order: Order, mut call: impl FnMut(&StageContext, &mut dyn Lifecycle) -> Result) {
        self.visit(order, |context, operator| {
            if !context.is_failing() {
                context.guard(|| context.timing(|| call(context, operator)));
            }
        });
    }

    fn visit(&mut self, order: Order, mut visitor: impl FnMut(&StageContext, &mut dyn Lifecycle)) {
        if order == Order::HeadFirst {
            visitor(&self.context, self.body.input());
        }
        self.body.chain().visit(order, &mut visitor);
        if order == Order::TailFirst {
            visitor(&self.context, self.body.input());
        }
    }
}
