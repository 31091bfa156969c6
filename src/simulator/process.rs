//! One simulated process: its settings, drawn from the seed, and the order in which its actors run.

use super::chaos::{Chaos, one_in};
use fastrand::Rng;
use millstream_core::lock;
use millstream_core::time::{Span, days, millis};
use millstream_engine::Settings;
use millstream_engine::checkpoint::{Alignment, Checkpointing};
use millstream_engine::host::SteppedJob;
use std::sync::{Arc, Mutex};

/// Stands for "never". A process that waits this long is hung.
pub(super) const FOR_EVER: Span = days(365_000);
/// The batch size of the undisturbed run, whose length in steps is the measure of the job.
pub(super) const REFERENCE_BATCH: usize = 8;

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}

/// A number from 1 to about `highest`, with each order of magnitude as likely as the others.
pub(super) fn any_magnitude(rng: &mut Rng, highest: u64) -> u64 {
    let bits = rng.u32(..=highest.max(1).ilog2());
    rng.u64(1 << bits..2 << bits)
}

/// Small batches and buffers fill channels and split work over many steps, which is where the races are.
pub(super) fn draw_settings(rng: &mut Rng, max_parallelism: usize, mut checkpoints: Checkpointing) -> Settings {
    let mut settings = Settings::default();
    settings.is_simulated = true;
    settings.parallelism = rng.u64(1..=max_parallelism as u64) as usize;
    settings.batch_records = pick(rng, &[1, 2, 3, 7, 16, 64, 4096]);
    settings.buffer_bytes = pick(rng, &[1, 200, 1000, 5000, 1 << 20]);
    settings.flush_after = millis(pick(rng, &[0, 2, 50]));
    let unaligned_after = pick(rng, &[None, None, Some(0), Some(0), Some(3)]);
    checkpoints.alignment = unaligned_after.map_or(Alignment::Aligned, |wait| Alignment::UnalignedAfter(millis(wait)));
    checkpoints.retained = pick(rng, &[1, 1, 3]);
    // Most checkpoints come on request. A short interval would also wake every worker, and hide a lost wake-up.
    checkpoints.interval = pick(rng, &[FOR_EVER, FOR_EVER, FOR_EVER, millis(20)]);
    checkpoints.timeout = FOR_EVER;
    checkpoints.process_id = Some(rng.u64(..));
    // With one byte, every key goes to disk. With the other budget, a dozen or so stay in memory.
    settings.state_memory = pick(rng, &[None, None, None, None, None, None, Some(1), Some(20_000)]);
    settings.checkpoints = Some(checkpoints);
    settings
}

pub(super) struct Process {
    pub job: SteppedJob,
    pub chaos: Arc<Mutex<Chaos>>,
    /// How often each actor is chosen. The last stands for the destinations of stalled sinks.
    speeds: Vec<u32>,
    checkpoint_odds: u32,
}

impl Process {
    pub fn new(job: SteppedJob, chaos: Arc<Mutex<Chaos>>, workers: usize, checkpoint_odds: u32) -> Process {
        Process { job, chaos, speeds: vec![1; workers + 2], checkpoint_odds }
    }

    /// Runs one actor, and returns whether any had something to do.
    pub fn step(&mut self, rng: &mut Rng) -> bool {
        if one_in(rng, 64) {
            for speed in &mut self.speeds {
                *speed = pick(rng, &[1, 8, 8, 64]);
            }
        }
        let (mut awake, destinations) = (self.job.awake_actors(), self.speeds.len() - 1);
        awake.extend((!lock(&self.chaos).stalled_sinks.is_empty()).then_some(destinations));
        let mut ticket = rng.u32(..awake.iter().map(|&actor| self.speeds[actor]).sum::<u32>().max(1));
        let chosen =
            awake.into_iter().find(|&actor| ticket.checked_sub(self.speeds[actor]).map(|left| ticket = left).is_none());
        match chosen {
            None => return false,
            Some(actor) if actor == destinations => lock(&self.chaos).release_a_sink(),
            Some(actor) => drop(self.job.step_actor(actor)),
        }
        // Only a worker's step brings a request, or checkpoints could keep each other going in a job that is hung.
        if chosen != Some(0) && one_in(rng, self.checkpoint_odds) {
            self.job.request_checkpoint();
        }
        true
    }
}
