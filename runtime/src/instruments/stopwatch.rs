//! Finds out which stage of a fused chain takes the time, by timing some steps stage by stage.
//!
//! Each reading of the clock must be earned by a pause 500 times as long. So every step of a slow task is timed, and
//! hardly any of a fast one. This is real time, whatever the job's clock is.

use super::Probe;
use millstream_core::plan::StageId;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const PAUSE_PER_READING: u32 = 500;

struct Lap {
    probe: Arc<Probe>,
    /// The stages whose calls are under way, innermost last.
    calls: Vec<StageId>,
    marked_at: Instant,
    readings: u32,
}

impl Lap {
    fn mark(&mut self, change: impl FnOnce(&mut Vec<StageId>)) {
        let now = Instant::now();
        let spent = (now - std::mem::replace(&mut self.marked_at, now)).saturating_sub(cost_of_reading());
        if let Some(&stage) = self.calls.last() {
            self.probe.charge(stage, spent.as_nanos() as u64);
        }
        change(&mut self.calls);
        self.probe.point_at(self.calls.last().copied());
        self.readings = self.readings.saturating_add(1);
    }
}

fn cost_of_reading() -> Duration {
    static COST: OnceLock<Duration> = OnceLock::new();
    *COST.get_or_init(|| (0..32).map(|_| Instant::now().elapsed()).min().unwrap_or_default())
}

/// One worker's stopwatch.
#[derive(Default)]
pub(crate) struct Stopwatch {
    is_running: Cell<bool>,
    lap: RefCell<Option<Lap>>,
}

impl Stopwatch {
    /// A timed step handles at most this many items.
    pub const BUDGET: usize = 256;

    /// Time that no other stage claims goes to `head`.
    pub fn start(&self, probe: &Arc<Probe>, head: StageId) {
        probe.point_at(Some(head));
        self.lap.replace(Some(Lap {
            probe: Arc::clone(probe),
            calls: vec![head],
            marked_at: Instant::now(),
            readings: 0,
        }));
        self.is_running.set(true);
    }

    /// Returns how long the task must go untimed to pay for this.
    pub fn stop(&self) -> Duration {
        self.is_running.set(false);
        self.lap.take().map_or(Duration::ZERO, |mut lap| {
            lap.mark(Vec::clear);
            cost_of_reading().max(Duration::from_nanos(20)) * PAUSE_PER_READING * lap.readings
        })
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.is_running.get()
    }

    pub fn enter(&self, stage: StageId) {
        for lap in self.lap.borrow_mut().iter_mut() {
            lap.mark(|calls| calls.push(stage));
        }
    }

    pub fn leave(&self) {
        self.lap
            .borrow_mut()
            .iter_mut()
            .for_each(|lap| lap.mark(|calls| calls.truncate(calls.len().saturating_sub(1))));
    }
}
