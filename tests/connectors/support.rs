//! Scratch files, and jobs that are stepped by hand through checkpoints and kills.

use crate::workers;
use millstream::JobError;
use millstream::prelude::*;
use millstream::runtime::source::BadRecord;
use millstream_core::ManualClock;
use millstream_engine::checkpoint::Checkpointing;
use millstream_engine::host::SteppedJob;
use millstream_engine::{Event, Observer, Settings};
use millstream_io::storage::MemoryStorage;
use std::fs;
use std::io::Write;
use std::sync::{Arc, Mutex};
use tempfile::TempDir;

pub fn folder_of(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The records in the order in which they came.
pub fn read_in_order<S: Source<Record: Send>>(input: S, parallelism: usize) -> Result<Vec<S::Record>, JobError> {
    let out = Collected::new();
    let job = stream!({
        source(input).sink(collect(&out));
    });
    job.run(&workers(parallelism)).map(|_| out.take())
}

pub fn read<S: Source<Record: Send + Ord>>(input: S, parallelism: usize) -> Result<Vec<S::Record>, JobError> {
    let mut records = read_in_order(input, parallelism)?;
    records.sort();
    Ok(records)
}

pub fn job_with_dead_letters<S: Source<Record: Send>>(input: S) -> (Job, Collected<S::Record>, Collected<BadRecord>) {
    let (good, bad) = (Collected::new(), Collected::new());
    let job = stream!({
        let (records, dead_letters) = try_source(input);
        records.sink(collect(&good));
        dead_letters.rebalance().sink(collect(&bad));
    });
    (job, good, bad)
}

/// The records and the dead letters, both sorted.
pub fn try_read<S: Source<Record: Send + Ord>>(
    input: S,
    parallelism: usize,
) -> Result<(Vec<S::Record>, Vec<BadRecord>), JobError> {
    let (job, good, bad) = job_with_dead_letters(input);
    job.run(&workers(parallelism)).map(|_| (good.take_sorted(), bad.take_sorted()))
}

pub struct Rig {
    pub settings: Settings,
    pub clock: ManualClock,
    pub events: Arc<Mutex<Vec<Event>>>,
}

/// Runs of jobs that read `batch_records` in a step, and share their checkpoints.
pub fn stepped(batch_records: usize) -> Rig {
    let (mut settings, clock, events) = (Settings::default(), ManualClock::default(), Arc::<Mutex<Vec<_>>>::default());
    let mut checkpoints = Checkpointing::new(Arc::new(MemoryStorage::default()));
    checkpoints.interval = days(1000);
    let log = Arc::clone(&events);
    settings.observer = Observer::new(move |event| log.lock().unwrap().push(event.clone()));
    (settings.batch_records, settings.clock, settings.checkpoints) =
        (batch_records, clock.clone().into(), Some(checkpoints));
    Rig { settings, clock, events }
}

impl Rig {
    pub fn start(&mut self, job: &Job, parallelism: usize) -> SteppedJob {
        self.try_start(job, parallelism).unwrap()
    }

    pub fn try_start(&mut self, job: &Job, parallelism: usize) -> Result<SteppedJob, JobError> {
        self.settings.parallelism = parallelism;
        SteppedJob::new(job.pipeline()?, &self.settings)
    }

    /// Stops the job with a savepoint after some steps, unless it has ended by then.
    pub fn interrupt(&mut self, job: &Job, parallelism: usize, steps: usize) {
        let mut run = self.start(job, parallelism);
        (0..steps).for_each(|_| _ = run.step());
        stop(run);
    }

    pub fn finish(&mut self, job: &Job, parallelism: usize) {
        self.settings.parallelism = parallelism;
        if let Some(mut run) = SteppedJob::unless_finished(job.pipeline().unwrap(), &self.settings).unwrap() {
            run.settle().unwrap();
            assert!(run.has_ended());
        }
    }

    /// Lets every poll and listing happen, and the job act on it.
    pub fn tick(&self, run: &mut SteppedJob) -> Result<(), JobError> {
        run.settle()?;
        self.clock.advance(seconds(1));
        run.settle()
    }

    pub fn said(&self) -> String {
        self.events.lock().unwrap().iter().map(|event| format!("{event}\n")).collect()
    }
}

pub fn stop(mut run: SteppedJob) {
    run.control().stop();
    run.settle().unwrap();
    assert!(run.has_ended());
}
