//! Runs jobs step by step on a storage in memory, with a clock that moves only when told to.

use millstream::prelude::*;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream::{JobError, Result};
use millstream_core::ManualClock;
use millstream_engine::checkpoint::{Checkpointing, Stored};
use millstream_engine::host::{Outcome, SteppedJob};
use millstream_engine::{Event, Observer, Settings};
use millstream_io::storage::{MemoryStorage, Storage};
use millstream_runtime::StageContext;
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// One checkpoint folder, and the settings of the next run on it.
pub struct Rig {
    pub storage: MemoryStorage,
    pub clock: ManualClock,
    pub settings: Settings,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Rig {
    pub fn new() -> Rig {
        let (storage, clock, events) = <(MemoryStorage, ManualClock, Arc<Mutex<Vec<Event>>>)>::default();
        let (mut settings, mut checkpoints) = (Settings::default(), Checkpointing::new(Arc::new(storage.clone())));
        let log = Arc::clone(&events);
        checkpoints.interval = days(1000);
        settings.checkpoints = Some(checkpoints);
        settings.clock = clock.clone().into();
        settings.observer = Observer::new(move |event| log.lock().unwrap().push(event.clone()));
        Rig { storage, clock, settings, events }
    }

    pub fn config(&mut self) -> &mut Checkpointing {
        self.settings.checkpoints.as_mut().unwrap()
    }

    pub fn use_storage(&mut self, storage: impl Storage) {
        self.config().storage = Arc::new(storage);
    }

    /// Starts an attempt, and runs none of it.
    pub fn launch(&mut self, job: &Job, parallelism: usize) -> Result<SteppedJob, JobError> {
        self.settings.parallelism = parallelism;
        SteppedJob::new(job.pipeline()?, &self.settings)
    }

    /// Starts an attempt, and runs it until it is idle.
    pub fn start(&mut self, job: &Job, parallelism: usize) -> Result<SteppedJob, JobError> {
        let mut run = self.launch(job, parallelism)?;
        run.settle().map(|()| run)
    }

    #[track_caller]
    pub fn refusal(&mut self, job: &Job) -> String {
        let error = self.start(job, 2).err().expect("the job should be refused");
        assert_eq!(error.kind(), millstream::ErrorKind::Refused, "{error}");
        error.to_string()
    }

    /// Takes a checkpoint, and returns the bytes that it wrote.
    #[track_caller]
    pub fn checkpoint(&self, run: &mut SteppedJob) -> u64 {
        run.settle().unwrap();
        self.take_events();
        run.request_checkpoint();
        run.settle().unwrap();
        match self.take_events()[..] {
            [Event::CheckpointCompleted { bytes, .. }] => bytes,
            ref events => panic!("no checkpoint, but {events:?}"),
        }
    }

    /// Stops as soon as the checkpoint that was asked for is complete, which no sink has then heard.
    pub fn step_until_checkpoint(&self, run: &mut SteppedJob) {
        self.take_events();
        step_until(run, || self.take_events().iter().any(|event| matches!(event, Event::CheckpointCompleted { .. })));
    }

    /// Stops the job, and returns a copy of its savepoint.
    pub fn savepoint(&self, mut run: SteppedJob) -> Stored {
        run.settle().unwrap();
        run.control().stop();
        let location = end(run).savepoint.unwrap();
        let (prefix, copy) = (location.strip_prefix("memory:/").unwrap(), MemoryStorage::default());
        for (path, bytes) in self.storage.files() {
            path.strip_prefix(prefix).into_iter().for_each(|name| copy.overwrite(name, bytes.clone()));
        }
        Stored::latest(Arc::new(copy)).unwrap()
    }

    pub fn latest(&self) -> Stored {
        Stored::latest(Arc::new(self.storage.clone())).unwrap()
    }

    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut self.events.lock().unwrap())
    }

    pub fn take_log(&self) -> String {
        self.take_events().iter().map(|event| format!("{event}\n")).collect()
    }
}

/// Gives each actor a step in turn, and stops at once when `is_done`.
pub fn step_until(run: &mut SteppedJob, mut is_done: impl FnMut() -> bool) {
    loop {
        let actors = run.awake_actors();
        assert!(!actors.is_empty(), "the job came to rest too early");
        for actor in actors {
            run.step_actor(actor);
            if is_done() {
                return;
            }
        }
    }
}

#[track_caller]
pub fn end(mut run: SteppedJob) -> Outcome {
    run.settle().unwrap();
    run.outcome().expect("the job should have ended")
}

pub fn sorted<T: Ord>(mut records: Vec<T>) -> Vec<T> {
    records.sort();
    records
}

#[track_caller]
pub fn assert_has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "`{words}` is not in: {text}");
}

/// A log that a test appends to, and that a job can replay.
pub struct Tape<T>(Arc<Mutex<Reel<T>>>);

struct Reel<T> {
    records: Vec<T>,
    has_ended: bool,
    readers: Vec<Waker>,
}

impl<T> Clone for Tape<T> {
    fn clone(&self) -> Self {
        Tape(Arc::clone(&self.0))
    }
}

impl<T> Tape<T> {
    pub fn new(records: impl IntoIterator<Item = T>) -> Tape<T> {
        Tape(Arc::new(Mutex::new(Reel { records: Vec::from_iter(records), has_ended: false, readers: Vec::new() })))
    }

    pub fn append(&self, records: impl IntoIterator<Item = T>) {
        let mut reel = self.0.lock().unwrap();
        reel.records.extend(records);
        reel.readers.iter().for_each(Waker::wake_by_ref);
    }

    pub fn end(&self) {
        self.0.lock().unwrap().has_ended = true;
        self.append([]);
    }
}

impl<T: Clone + Send + 'static> Source for Tape<T> {
    type Record = T;
    type Reader = Head<T>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("tape").replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("tape".into())])
    }

    fn open(&self, _: &SplitId, position: Option<usize>, context: &StageContext) -> Result<Head<T>> {
        self.0.lock().unwrap().readers.push(context.waker().clone());
        Ok(Head(self.clone(), position.unwrap_or(0)))
    }
}

pub struct Head<T>(Tape<T>, usize);

impl<T: Clone + 'static> SplitReader for Head<T> {
    type Record = T;
    type Position = usize;

    fn read(&mut self) -> Result<Read<T>> {
        let reel = self.0.0.lock().unwrap();
        let record = reel.records.get(self.1).cloned().inspect(|_| self.1 += 1);
        Ok(record.map_or(if reel.has_ended { Read::End } else { Read::Pending }, Read::Record))
    }

    fn position(&self) -> usize {
        self.1
    }
}

/// A sink that takes as many records as the test has allowed, and counts them.
#[derive(Clone, Default)]
pub struct Turnstile(Arc<Mutex<Counts>>, Option<usize>);

#[derive(Default)]
struct Counts {
    allowed: u64,
    passed: u64,
    closed: usize,
    writers: Vec<Waker>,
}

impl Turnstile {
    /// The same sink, with room for anything on every other subtask.
    pub fn stalling_only(&self, subtask: usize) -> Turnstile {
        Turnstile(Arc::clone(&self.0), Some(subtask))
    }

    pub fn allow(&self, records: u64) {
        let mut counts = self.0.lock().unwrap();
        counts.allowed = counts.passed.saturating_add(records);
        counts.writers.iter().for_each(Waker::wake_by_ref);
    }

    pub fn passed(&self) -> u64 {
        self.0.lock().unwrap().passed
    }

    pub fn closed(&self) -> usize {
        self.0.lock().unwrap().closed
    }
}

impl<T> Sink<T> for Turnstile {
    type Writer = Turnstile;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("turnstile", Guarantee::AtLeastOnce)
    }

    fn open(&self, context: &StageContext) -> Result<Turnstile> {
        self.0.lock().unwrap().writers.push(context.waker().clone());
        if self.1.is_none_or(|only| only == context.subtask().index) {
            return Ok(self.clone());
        }
        let open = Turnstile::default();
        open.allow(u64::MAX);
        Ok(open)
    }
}

impl<T> SinkWriter<T> for Turnstile {
    type Prepared = ();

    fn write(&mut self, _: T, _: Option<Timestamp>) -> Result {
        self.0.lock().unwrap().passed += 1;
        Ok(())
    }

    fn has_room(&self) -> bool {
        let counts = self.0.lock().unwrap();
        counts.passed < counts.allowed
    }

    fn close(&mut self) -> Result {
        self.0.lock().unwrap().closed += 1;
        Ok(())
    }
}
