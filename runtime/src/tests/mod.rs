//! Tests of one link, one input processor and one task, with no engine and no thread.

mod input_processor;
mod link;
mod task;

use crate::StageContext;
use crate::chain::{Both, Chains, Flow, Lifecycle, Link, Operator, Port, Push, Void};
use crate::context::{JobContext, JobServices, TaskSettings, TopicMessage, WorkerContext};
use crate::instruments::Side;
use crate::snapshot::Snapshot;
use millstream_core::checkpoint::{Barrier, CheckpointId, Handling};
use millstream_core::plan::{Declaration, Naming, Planner, StageId};
use millstream_core::{JobError, ManualClock, Result, Signal, Span, Stamp, lock};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// Stands in for the engine.
struct Services {
    job: Arc<JobContext>,
    failures: Mutex<Vec<String>>,
}

impl JobServices for Services {
    fn fail(&self, error: JobError) {
        self.job.mark_failed();
        lock(&self.failures).push(error.to_string());
    }

    fn warn(&self, _: String) {}

    fn note_snapshot(&self, _: CheckpointId, _: Span, _: Span) {}

    fn send(&self, _: usize, _: TopicMessage) {}
}

/// One worker of a job whose only stage is called "scripted".
struct Harness {
    services: Arc<Services>,
    worker: Rc<WorkerContext>,
    script: Rc<Script>,
}

/// What a test tells its operators, and what they have seen.
#[derive(Default)]
struct Script {
    /// The last operator reports that it is full.
    is_full: Cell<bool>,
    seen: RefCell<Vec<String>>,
}

impl Harness {
    /// A step handles at most `budget` items.
    fn new(budget: usize) -> Harness {
        let plan = Planner::plan(|planner| planner.add(&Declaration::new("scripted"), &Naming::default())).unwrap();
        let settings = TaskSettings {
            clock: ManualClock::default().into(),
            buffer_bytes: 1 << 20,
            batch_records: budget,
            max_rate: None,
            latency_interval: None,
            batch_memory: None,
            ends_with_savepoint: false,
            state_memory: None,
            state_dir: None,
            allows_lossy_serde: false,
            is_simulated: true,
            progress: Default::default(),
            instruments: Default::default(),
        };
        let mut job = JobContext::new(Arc::new(plan), settings, vec![Waker::noop().clone()], Waker::noop().clone());
        job.mode.is_stepped = true;
        let services = Arc::new(Services { job: Arc::new(job), failures: Mutex::default() });
        let worker = WorkerContext::new(Arc::clone(&services.job), services.clone(), 0);
        worker.budget.set(budget);
        Harness { services, worker, script: Rc::default() }
    }

    fn context(&self) -> StageContext {
        StageContext::new(Rc::clone(&self.worker), StageId(0), Side::Main)
    }

    /// A chain that ends in a [`Recorder`], and is ready.
    fn recorder(&self) -> impl Push<u32> + use<> {
        ready(Link::<u32, (), _, _>::new(self.context(), Recorder(Rc::clone(&self.script)), Void))
    }

    /// The same with a [`Repeat`] in front.
    fn repeater(&self) -> impl Push<u32> + use<> {
        ready(Link::<u32, Port<u32>, _, _>::new(self.context(), Repeat::default(), Both(self.recorder(), Void)))
    }

    /// What has been seen since the last call.
    fn seen(&self) -> String {
        self.script.seen.take().join(", ")
    }

    fn failures(&self) -> String {
        lock(&self.services.failures).join("\n")
    }
}

fn ready<C: Push<u32>>(mut chain: C) -> C {
    chain.resume();
    chain
}

fn barrier(id: u64) -> Barrier {
    Barrier::new(CheckpointId(id), Handling::Aligned, false, 0)
}

/// It fails at the record 13, and panics at 666.
struct Recorder(Rc<Script>);

impl Recorder {
    fn note(&self, event: impl ToString) -> Result {
        self.0.seen.borrow_mut().push(event.to_string());
        Ok(())
    }

    fn flow(&self) -> Flow {
        if self.0.is_full.get() { Flow::Full } else { Flow::Ready }
    }
}

impl Lifecycle for Recorder {
    fn open(&mut self) -> Result {
        self.note("open")
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.note(format_args!("snapshot {}", snapshot.barrier().id))
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.note(format_args!("completed {id}"))
    }

    fn close(&mut self) -> Result {
        self.note("close")
    }
}

impl Operator<u32, ()> for Recorder {
    fn record(&mut self, record: u32, _: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        assert!(record != 666, "a bad number");
        if record == 13 { Err("an unlucky number".into()) } else { self.note(record).map(|()| self.flow()) }
    }

    fn signal(&mut self, signal: Signal, _: &mut impl Chains<()>) -> Result<Flow> {
        self.note(format_args!("{signal:?}")).map(|()| self.flow())
    }

    fn resume(&mut self, _: &mut impl Chains<()>) -> Result<Flow> {
        Ok(self.flow())
    }
}

/// Emits each record `n` that many times, and pauses when the chain after it has no room.
#[derive(Default)]
struct Repeat {
    record: u32,
    left: u32,
}

impl Lifecycle for Repeat {}

impl Operator<u32, Port<u32>> for Repeat {
    fn record(&mut self, record: u32, _: Stamp, out: &mut impl Chains<Port<u32>>) -> Result<Flow> {
        (self.record, self.left) = (record, record);
        self.resume(out)
    }

    fn resume(&mut self, out: &mut impl Chains<Port<u32>>) -> Result<Flow> {
        while self.left > 0 && out.has_room() {
            self.left -= 1;
            out.emit(self.record, Stamp::NONE);
        }
        Ok(if self.left > 0 { Flow::Paused } else { Flow::Ready })
    }
}
