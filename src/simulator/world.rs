//! One seed's world: a storage, a destination and a clock, and a series of processes that meet with accidents.

use super::chaos::{Chaos, INJECTED, one_in};
use super::process::{FOR_EVER, Process, REFERENCE_BATCH, any_magnitude, draw_settings, pick};
use super::{Output, Simulator};
use crate::Job;
use fastrand::Rng;
use millstream_core::time::millis;
use millstream_core::{ErrorKind, JobError, ManualClock, lock};
use millstream_engine::checkpoint::{Checkpointing, Stored};
use millstream_engine::host::{Outcome, SteppedJob};
use millstream_engine::{Event, Observer, Settings};
use millstream_io::storage::{MemoryStorage, Storage};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

const MOST_ACCIDENTS: u32 = 8;
const HISTORY_LINES: usize = 40;

/// What the seeds of a simulation came across, which shows how much they tested.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Seeds that ran.
    pub seeds: u64,
    /// Steps of workers and coordinators.
    pub steps: u64,
    /// Checkpoints that were completed.
    pub checkpoints: u64,
    /// Processes that started from a checkpoint.
    pub restores: u64,
    /// Processes that were killed, between steps or in the middle of one.
    pub crashes: u64,
    /// Processes that were paused, and woke after their replacement had started.
    pub pauses: u64,
    /// Stops with a savepoint.
    pub savepoints: u64,
    /// Operations of storage or sinks that failed, with or without effect.
    pub faults: u64,
    /// Commits that arrived after they had timed out.
    pub late_commits: u64,
    /// Flipped bits that a restore reported.
    pub damage_found: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Accident {
    Kill,
    /// A kill that also loses unsynced writes.
    PowerCut,
    Pause,
    Stop,
}

/// Runs the job once with one worker and no checkpoints. Returns its output and its length in steps.
pub(super) fn undisturbed<T: Clone>(
    limits: &Simulator,
    job: &dyn Fn(&Output<T>) -> Job,
) -> Result<(Vec<T>, u64), String> {
    let (output, clock, mut settings) = (Output::default(), ManualClock::default(), Settings::default());
    (settings.batch_records, settings.clock) = (REFERENCE_BATCH, clock.clone().into());
    settings.is_simulated = true;
    let started = job(&output).pipeline().and_then(|pipeline| SteppedJob::new(pipeline, &settings));
    let mut job = started.map_err(|error| error.to_string())?;
    for steps in 0..limits.max_steps {
        if let Some(outcome) = job.outcome() {
            return outcome.result.map(|()| (output.committed(), steps)).map_err(|error| error.to_string());
        }
        if !job.step() {
            clock.set(job.next_alarm().ok_or("the job waits for something outside the simulation")?.saturating_add(1));
        }
    }
    Err(format!("the job has not ended after {} steps", limits.max_steps))
}

pub(super) struct World<'a, T> {
    limits: &'a Simulator,
    job: &'a dyn Fn(&Output<T>) -> Job,
    reference_steps: u64,
    totals: &'a mut Totals,
    rng: Rng,
    clock: ManualClock,
    storage: MemoryStorage,
    /// What the processes are given as `--restore`.
    savepoint: Option<Stored>,
    output: Output<T>,
    /// Processes that have been replaced, each with the step at which it wakes.
    paused: Vec<(u64, Process)>,
    steps: u64,
    events: Arc<Mutex<Vec<Event>>>,
    history: VecDeque<String>,
}

impl<'a, T: Clone> World<'a, T> {
    pub fn new(
        limits: &'a Simulator,
        job: &'a dyn Fn(&Output<T>) -> Job,
        seed: u64,
        reference_steps: u64,
        totals: &'a mut Totals,
    ) -> Self {
        let (clock, storage, savepoint, output, paused, steps, events, history) = Default::default();
        let rng = Rng::with_seed(seed);
        World {
            limits,
            job,
            reference_steps,
            totals,
            rng,
            clock,
            storage,
            savepoint,
            output,
            paused,
            steps,
            events,
            history,
        }
    }

    pub fn history(&self) -> Vec<String> {
        self.history.iter().cloned().collect()
    }

    /// Returns what has been committed once the job has finished and every process has ended.
    pub fn run(&mut self) -> Result<Vec<T>, String> {
        for _ in 0..self.rng.u32(1..=MOST_ACCIDENTS) {
            let damage = (self.paused.is_empty() && one_in(&mut self.rng, 8)).then(|| self.flip_a_bit()).flatten();
            let lived = self.live(true, damage.as_ref().map(|(name, _)| name.as_str()));
            if let Some((name, intact)) = damage {
                self.repair(&name, intact);
            }
            lived?;
        }
        self.live(false, None)?;
        while let Some((_, process)) = self.paused.pop() {
            // It has been taken over, so how it ends is of no account, as long as it does and commits nothing new.
            self.drive(process, None)?;
        }
        self.deliver_late_commits()?;
        // The same command again must add nothing.
        self.live(false, None)?;
        self.totals.seeds += 1;
        self.totals.steps += self.steps;
        Ok(self.output.committed())
    }

    /// Starts a process, and runs it to its end or to its accident.
    fn live(&mut self, is_unlucky: bool, damaged: Option<&str>) -> Result<(), String> {
        let (settings, chaos) = self.draw_process(is_unlucky);
        let job = (self.job)(&self.output.seen_through(&chaos));
        let result = match job.pipeline().and_then(|pipeline| SteppedJob::unless_finished(pipeline, &settings)) {
            Ok(Some(job)) => {
                let work = self.reference_steps * REFERENCE_BATCH as u64 / settings.batch_records.min(32) as u64;
                let length = work + 8 * settings.parallelism as u64;
                let odds = u32::try_from(length / any_magnitude(&mut self.rng, 32) + 16).unwrap_or(u32::MAX);
                let kind = pick(
                    &mut self.rng,
                    &[Accident::Kill, Accident::Kill, Accident::PowerCut, Accident::Pause, Accident::Stop],
                );
                let accident = is_unlucky.then(|| (self.steps + self.rng.u64(..length), kind));
                let outcome =
                    self.drive(Process::new(job, Arc::clone(&chaos), settings.parallelism, odds), accident)?;
                outcome.map_or(Ok(()), |outcome| outcome.result.and_then(|()| self.move_to(outcome.savepoint)))
            }
            other => other.map(drop),
        };
        self.totals.faults += lock(&chaos).faults;
        result.or_else(|error| self.excuse(&error, is_unlucky, damaged))
    }

    fn draw_process(&mut self, is_unlucky: bool) -> (Settings, Arc<Mutex<Chaos>>) {
        let rng = &mut self.rng;
        let mut chaos = Chaos::none(rng.u64(..));
        chaos.stall_odds = pick(rng, &[0, 2, 20]);
        if is_unlucky {
            (chaos.fault_odds, chaos.death_odds) = (pick(rng, &[0, 0, 15, 100]), pick(rng, &[0, 0, 30, 200]));
        }
        let (chaos, events) = (Arc::new(Mutex::new(chaos)), Arc::clone(&self.events));
        let own_chaos = Arc::clone(&chaos);
        let mut checkpoints =
            Checkpointing::new(Arc::new(self.storage.with_faults(move |_, _| lock(&own_chaos).fault())));
        checkpoints.restore = self.savepoint.clone();
        let mut settings = draw_settings(rng, self.limits.max_parallelism, checkpoints);
        settings.clock = self.clock.clone().into();
        settings.observer = Observer::new(move |event| lock(&events).push(event.clone()));
        if let Some(checkpoints) = &mut settings.checkpoints {
            if is_unlucky && one_in(rng, 4) {
                checkpoints.timeout = millis(pick(rng, &[2, 10, 40]));
            }
            let (workers, batch, buffer) = (settings.parallelism, settings.batch_records, settings.buffer_bytes);
            self.note(format!("start: {workers} workers, batch {batch}, buffer {buffer}, {:?}", checkpoints.alignment));
        }
        (settings, chaos)
    }

    /// Gives none if the process was killed or paused.
    fn drive(
        &mut self,
        mut process: Process,
        mut accident: Option<(u64, Accident)>,
    ) -> Result<Option<Outcome>, String> {
        loop {
            let due = accident.take_if(|(step, _)| *step <= self.steps).map(|(_, kind)| kind);
            let due = if lock(&process.chaos).is_dead {
                Some(pick(&mut self.rng, &[Accident::Kill, Accident::PowerCut]))
            } else {
                due
            };
            if let Some(kind) = due {
                self.note(format!("{kind:?}"));
            }
            match due {
                None => {}
                Some(Accident::Stop) => process.job.control().stop(),
                Some(Accident::Pause) => {
                    self.totals.pauses += 1;
                    self.paused.push((self.steps + any_magnitude(&mut self.rng, 8 * self.reference_steps), process));
                    return Ok(None);
                }
                Some(kind @ (Accident::Kill | Accident::PowerCut)) => {
                    self.totals.crashes += 1;
                    process.job.kill();
                    if kind == Accident::PowerCut {
                        self.paused.drain(..).for_each(|(_, process)| process.job.kill());
                        self.storage.cut_power();
                    }
                    return Ok(None);
                }
            }
            if let Some(outcome) = process.job.outcome() {
                return Ok(Some(outcome));
            }
            if let Err(cause) = self.step(&mut process) {
                // Dropping a job steps it to its end, which one that is hung may never reach.
                self.paused
                    .drain(..)
                    .map(|(_, process)| process)
                    .chain([process])
                    .for_each(|process| process.job.kill());
                return Err(cause);
            }
        }
    }

    fn step(&mut self, process: &mut Process) -> Result<(), String> {
        self.steps += 1;
        if self.steps > self.limits.max_steps {
            return Err(format!("the job hangs: it has not ended after {} steps", self.limits.max_steps));
        }
        if !process.step(&mut self.rng) {
            let alarm = process.job.next_alarm().filter(|&time| time < FOR_EVER.as_millis() / 2);
            self.clock.set(alarm.ok_or("the job hangs: every worker is idle, and nothing will wake one")? + 1);
        } else if one_in(&mut self.rng, 4) {
            self.clock.advance(millis(1));
        }
        for (_, woken) in self.paused.iter_mut().filter(|(wakes, _)| *wakes <= self.steps) {
            woken.step(&mut self.rng);
        }
        let is_over = |(_, old): &mut (u64, Process)| lock(&old.chaos).is_dead || old.job.outcome().is_some();
        self.paused.extract_if(.., is_over).for_each(|(_, old)| old.job.kill());
        self.note_events();
        if one_in(&mut self.rng, 50) { self.deliver_late_commits() } else { Ok(()) }
    }

    /// Accepts the failure of a process if the simulation caused it.
    fn excuse(&mut self, error: &JobError, is_unlucky: bool, damaged: Option<&str>) -> Result<(), String> {
        let text = error.to_string();
        let is_injected = error.is_transient() && (text.contains(INJECTED) || text.contains("have failed in a row"));
        let is_damage = error.kind() == ErrorKind::Refused && damaged.is_some_and(|name| text.contains(name));
        self.totals.damage_found += u64::from(is_damage);
        self.note(format!("failed: {}", text.lines().next().unwrap_or_default()));
        if is_unlucky && (is_injected || is_damage) { Ok(()) } else { Err(format!("the job failed: {text}")) }
    }

    /// After a stop, the next process may start from a copy of the savepoint, with a new checkpoint folder.
    fn move_to(&mut self, savepoint: Option<String>) -> Result<(), JobError> {
        let Some(location) = savepoint else { return Ok(()) };
        self.totals.savepoints += 1;
        if self.rng.bool() {
            let (prefix, copy) = (location.trim_start_matches(&self.storage.locate("")), MemoryStorage::default());
            for (path, bytes) in self.storage.files() {
                if let Some(name) = path.strip_prefix(prefix) {
                    copy.overwrite(name, bytes.clone());
                }
            }
            self.savepoint =
                Some(Stored::latest(Arc::new(copy)).map_err(|error| JobError::new(ErrorKind::Refused, error))?);
            self.storage = MemoryStorage::default();
            self.note("moved to the savepoint".into());
        }
        Ok(())
    }

    /// Returns the file's name and its contents before.
    fn flip_a_bit(&mut self) -> Option<(String, Vec<u8>)> {
        // A file that is not durable yet must not become so by being repaired.
        self.storage.cut_power();
        let files = self.storage.files().into_iter().filter(|(name, bytes)| !name.contains('/') && !bytes.is_empty());
        let mut files: Vec<_> = files.collect();
        let (name, intact) =
            (!files.is_empty()).then(|| files.swap_remove(self.rng.u64(..files.len() as u64) as usize))?;
        let mut flipped = intact.clone();
        flipped[self.rng.u64(..intact.len() as u64) as usize] ^= 1 << self.rng.u8(..8);
        self.storage.overwrite(&name, flipped);
        self.note(format!("flipped a bit of {name}"));
        Some((name, intact))
    }

    fn repair(&self, name: &str, intact: Vec<u8>) {
        if self.storage.open(name).is_ok() {
            self.storage.overwrite(name, intact);
        }
    }

    fn deliver_late_commits(&mut self) -> Result<(), String> {
        self.totals.late_commits += self.output.deliver_late_commits().map_err(|error| error.to_string())?;
        Ok(())
    }

    fn note_events(&mut self) {
        let events = std::mem::take(&mut *lock(&self.events));
        for event in events {
            self.totals.checkpoints += u64::from(matches!(event, Event::CheckpointCompleted { .. }));
            self.totals.restores += u64::from(matches!(event, Event::Restoring { .. }));
            // Of a row of completed checkpoints, only the last is of interest.
            self.history
                .pop_back_if(|line| event.is_routine() && line.contains(": checkpoint ") && line.contains(" wrote "));
            self.note(event.to_string());
        }
    }

    fn note(&mut self, line: String) {
        if self.history.len() == HISTORY_LINES {
            self.history.pop_front();
        }
        self.history.push_back(format!("step {}: {line}", self.steps));
    }
}
