//! A test driver: runs a fragment or a whole job on the calling thread, with both clocks in your hands.
//!
//! It runs the same tasks as production. Each call returns when all that it causes has happened, so a test needs no
//! sleep and gives the same result every time.
//!
//! ```
//! use millstream::prelude::*;
//! use millstream::testing::Driver;
//!
//! let counts = stream!(|words: Stream<char, EventTime>| {
//!     words.key_by(|word| *word).window(tumbling(seconds(1))).aggregate(count()).map(|w| (w.key, w.value))
//! });
//! let (driver, input, output) = Driver::start(counts)?;
//! input.push('a', 10);
//! input.push('a', 20);
//! assert_eq!(output.records()?, []);
//! assert_eq!(driver.stats().keys, 1);
//!
//! input.watermark(999);
//! assert_eq!(output.records()?, [('a', 2)]);
//! # Ok::<(), millstream::JobError>(())
//! ```

mod harness;
mod input;
mod output;
mod shapes;

pub use input::Input;
pub use output::{Emitted, Output};
#[doc(hidden)]
pub use shapes::{DrivenInputs, DrivenOutputs};

use crate::{ErrorKind, Job, JobError};
use harness::{Harness, Inlets};
use millstream_core::metrics::StageStats;
use millstream_core::time::{TimeKind, days};
use millstream_core::{ManualClock, Span, Timestamp};
use millstream_engine::Settings;
use millstream_engine::checkpoint::Checkpointing;
use millstream_engine::host::{Pipeline, SteppedJob};
use millstream_io::storage::MemoryStorage;
use millstream_operators::fragment::Fragment;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

/// How a [`Driver`] is set up.
#[derive(Clone, Debug)]
#[must_use]
pub struct Setup {
    parallelism: usize,
    channels: Vec<usize>,
    has_checkpoints: bool,
    state_memory: Option<usize>,
}

impl Setup {
    /// Runs this many subtasks of each stage. Channel `c` of an input feeds subtask `c % parallelism`.
    pub fn with_parallelism(self, parallelism: usize) -> Setup {
        Setup { parallelism, ..self }
    }

    /// Gives each input this many channels, instead of one for each subtask. They are merged by a valve.
    pub fn with_channels(self, for_each_input: impl IntoIterator<Item = usize>) -> Setup {
        Setup { channels: for_each_input.into_iter().collect(), ..self }
    }

    /// Keeps checkpoints in memory, for [`Driver::crash_and_restore`].
    pub fn with_checkpoints(self) -> Setup {
        Setup { has_checkpoints: true, ..self }
    }

    /// Keeps keyed state within this many bytes, as `--state-memory` does. With 1, every key goes to disk.
    pub fn with_state_memory(self, bytes: usize) -> Setup {
        Setup { state_memory: Some(bytes), ..self }
    }

    /// Starts a fragment. It gives an [`Input`] for each input and an [`Output`] for each output, as tuples if several.
    pub fn start<In, Out, Time, F>(self, fragment: F) -> Result<(Driver, In::Inputs, Out::Outputs), JobError>
    where
        In: DrivenInputs + ?Sized,
        Out: DrivenOutputs + ?Sized,
        Time: TimeKind,
        F: Fragment<In, Out, Time>,
    {
        if let Some(too_few) = self.channels.iter().find(|&&channels| channels < self.parallelism) {
            let cause = format!("an input has {too_few} channels, but each of {} subtasks needs one", self.parallelism);
            return Err(JobError::new(ErrorKind::Refused, cause));
        }
        let inlets = In::Ports::declare(&self.channels, self.parallelism);
        let (stages, _) = fragment.declare(In::handles(&inlets));
        let logs = Default::default();
        let driver =
            self.start_pipeline(Pipeline::new(Harness::<In::Ports, Out::Ports, _>::new(&inlets, stages, &logs))?)?;
        let (inputs, outputs) = (In::inputs(&inlets, &driver), Out::outputs(&logs, &driver));
        Ok((driver, inputs, outputs))
    }

    /// Starts a whole job, with its own sources and sinks, and runs it until it needs input or a later clock.
    pub fn start_job(self, job: &Job) -> Result<Driver, JobError> {
        self.start_pipeline(job.pipeline.clone()?)
    }

    fn start_pipeline(self, pipeline: Pipeline) -> Result<Driver, JobError> {
        let (mut settings, clock) = (Settings::default(), ManualClock::default());
        settings.parallelism = self.parallelism;
        settings.state_memory = self.state_memory;
        settings.clock = clock.clone().into();
        settings.checkpoints = self.has_checkpoints.then(|| {
            let mut on_request = Checkpointing::new(Arc::new(MemoryStorage::default()));
            on_request.interval = days(i64::MAX);
            on_request
        });
        let mut job = SteppedJob::new(&pipeline, &settings)?;
        job.settle()?;
        Ok(Driver(Rc::new(Running { job: RefCell::new(job), pipeline, settings, clock })))
    }
}

struct Running {
    job: RefCell<SteppedJob>,
    pipeline: Pipeline,
    settings: Settings,
    clock: ManualClock,
}

/// A job under test. If it fails, whatever next returns a `Result` gives the failure.
#[derive(Clone)]
pub struct Driver(Rc<Running>);

impl Driver {
    /// One subtask of each stage, one channel for each input, and no checkpoints, until told otherwise.
    pub fn setup() -> Setup {
        Setup { parallelism: 1, channels: Vec::new(), has_checkpoints: false, state_memory: None }
    }

    /// [`Setup::start`] with the usual setup.
    pub fn start<In, Out, Time, F>(fragment: F) -> Result<(Driver, In::Inputs, Out::Outputs), JobError>
    where
        In: DrivenInputs + ?Sized,
        Out: DrivenOutputs + ?Sized,
        Time: TimeKind,
        F: Fragment<In, Out, Time>,
    {
        Driver::setup().start(fragment)
    }

    /// Runs until nothing more can happen. Call it after sending to a job's own source.
    pub fn settle(&self) -> Result<(), JobError> {
        self.0.job.borrow_mut().settle()
    }

    /// Moves the processing-time clock, which starts at 0. Timers fire once it is past their time.
    pub fn set_clock(&self, now: Timestamp) {
        self.0.clock.set(now);
        self.run();
    }

    /// Moves the processing-time clock forward by `span`.
    pub fn advance_clock(&self, span: Span) {
        self.0.clock.advance(span);
        self.run();
    }

    /// Ends the sources of a whole job, as if their input had ended.
    pub fn drain(&self) -> Result<(), JobError> {
        self.0.job.borrow().control().drain();
        self.settle()
    }

    /// Takes a checkpoint, kills the job, and starts it again from there. Each channel of an [`Input`] then repeats its
    /// last watermark and status, as a source would.
    pub fn crash_and_restore(&self) -> Result<(), JobError> {
        if self.0.settings.checkpoints.is_none() {
            return Err(JobError::new(ErrorKind::Refused, "set the driver up `with_checkpoints`"));
        }
        self.0.job.borrow().request_checkpoint();
        self.settle()?;
        self.0.job.replace(SteppedJob::new(&self.0.pipeline, &self.0.settings)?).kill();
        self.settle()
    }

    /// Whether the job has finished, failed or been stopped.
    pub fn has_ended(&self) -> bool {
        self.0.job.borrow().has_ended()
    }

    /// The keys, timers and late records of all stages together.
    pub fn stats(&self) -> StageStats {
        self.0.job.borrow_mut().stats().into_iter().fold(StageStats::default(), |mut total, stats| {
            total += stats;
            total
        })
    }

    /// Those of the first stage with this `name`, `uid` or kind.
    pub fn stats_of(&self, name: &str) -> Option<StageStats> {
        let mut stages = self.0.pipeline.plan().stages().iter().zip(self.0.job.borrow_mut().stats());
        stages.find(|(stage, _)| [&*stage.label.name, &stage.uid, stage.kind].contains(&name)).map(|(_, stats)| stats)
    }

    /// The job keeps its failure, so the next `settle` reports it.
    fn run(&self) {
        let _ = self.settle();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("now", &self.0.clock.now()).finish_non_exhaustive()
    }
}
