//! How much of `--state-memory` one subtask of a keyed stage may use.
//!
//! The budget is divided equally among the workers, since keys are. On a worker, a stage may take what the others leave,
//! and is always allowed an equal share. So only the stages that are above their share give way.

use millstream_runtime::StageContext;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Weighing a sample is put off by one more call for each of these that the last one weighed.
const BYTES_PER_SKIPPED_CALL: usize = 64 << 10;
const FEWEST_SKIPPED_CALLS: usize = 3;
/// A new sample makes up at least this part of the estimate.
const SMALLEST_WEIGHT: f64 = 1.0 / 8.0;

/// Only that worker's thread uses it.
#[derive(Default)]
struct WorkerUse {
    stages: AtomicUsize,
    bytes: AtomicUsize,
}

pub(crate) struct Allowance {
    workers: Arc<Vec<WorkerUse>>,
    worker: usize,
    of_worker: usize,
    used: usize,
    /// What a key and its state take from the allocator, on average.
    allocated_per_key: f64,
    calls_to_skip: usize,
    samples: u32,
}

impl Allowance {
    /// Gives none if the job has no budget.
    pub fn new(context: &StageContext) -> Option<Allowance> {
        let (budget, own_workers) = (context.settings().state_memory?, context.layout().own_workers());
        let workers = context.shared_in_job(|| Vec::from_iter(own_workers.clone().map(|_| WorkerUse::default())));
        let worker = context.subtask().index.saturating_sub(own_workers.start);
        workers[worker].stages.fetch_add(1, Relaxed);
        let of_worker = budget / own_workers.len();
        let (used, allocated_per_key, calls_to_skip, samples) = Default::default();
        Some(Allowance { workers, worker, of_worker, used, allocated_per_key, calls_to_skip, samples })
    }

    /// The bytes that the subtask may use now.
    pub fn limit(&self) -> usize {
        let worker = &self.workers[self.worker];
        let of_others = worker.bytes.load(Relaxed) - self.used;
        self.of_worker.saturating_sub(of_others).max(self.of_worker / worker.stages.load(Relaxed))
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn note_use(&mut self, bytes: usize) {
        let total = &self.workers[self.worker].bytes;
        total.store(total.load(Relaxed) - std::mem::replace(&mut self.used, bytes) + bytes, Relaxed);
    }

    pub fn allocated_per_key(&self) -> usize {
        self.allocated_per_key as usize
    }

    /// If it is time to weigh some keys, gives a number that differs from one sample to the next.
    pub fn next_sample(&mut self) -> Option<u32> {
        if self.calls_to_skip > 0 {
            self.calls_to_skip -= 1;
            return None;
        }
        self.samples = self.samples.wrapping_add(0x9E37_79B9);
        Some(self.samples)
    }

    /// Takes in that `weighed` of the subtask's `keys` take `bytes`.
    pub fn add_sample(&mut self, weighed: usize, bytes: usize, keys: usize) {
        if weighed > 0 {
            let weight = (weighed as f64 / keys as f64).max(SMALLEST_WEIGHT);
            self.allocated_per_key += weight * (bytes as f64 / weighed as f64 - self.allocated_per_key);
            self.calls_to_skip = FEWEST_SKIPPED_CALLS + bytes / BYTES_PER_SKIPPED_CALL;
        }
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.note_use(0);
        self.workers[self.worker].stages.fetch_sub(1, Relaxed);
    }
}
