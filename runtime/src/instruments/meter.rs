//! What the worker notes about one operator, apart from the hot path, and how that adds up to a stage's metrics.

use millstream_core::metrics::{Buckets, Counter, Measurement, SubtaskMetrics, TimeOrigin};
use millstream_core::{Clock, Signal, Status, Timestamp};
use std::cell::{Cell, OnceCell, RefCell};

const LATENCY_BOUNDS: [f64; 14] = [0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0];

/// Where an operator stands in its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// It is the stage proper.
    Main,
    /// It runs before the stage's exchange, in the task that sends.
    Sender,
    /// It is an end of that exchange.
    Exchange,
}

/// What the worker notes about one operator.
#[derive(Default)]
pub struct Meter {
    // A link copies these four in whenever it is visited.
    pub(crate) records_in: Cell<u64>,
    pub(crate) records_out: Cell<u64>,
    pub(crate) is_full: Cell<bool>,
    pub(crate) is_immediate: Cell<bool>,
    is_awaited: Cell<bool>,
    pub(crate) saved_bytes: Cell<u64>,
    pub(crate) dead_letters: OnceCell<Counter>,
    watermark: Cell<Option<Timestamp>>,
    has_ended: Cell<bool>,
    is_idle: Cell<bool>,
    latency: RefCell<Option<Buckets>>,
    measurement: RefCell<Measurement>,
}

impl Meter {
    /// Takes a signal that the operator gets, or that a source emits.
    #[inline(never)]
    pub fn note(&self, signal: Signal, clock: &Clock) {
        match signal {
            Signal::Watermark(Timestamp::MAX) | Signal::EndOfData => self.has_ended.set(true),
            Signal::Watermark(time) => self.watermark.set(self.watermark.get().max(TimeOrigin::finite(time))),
            Signal::Status(status) => self.is_idle.set(status == Status::Idle),
            Signal::Latency(marker) => {
                let seconds = clock.now().saturating_sub(marker.emitted_at).max(0) as f64 / 1000.0;
                self.latency.borrow_mut().get_or_insert_with(|| Buckets::new(&LATENCY_BOUNDS)).observe(seconds);
            }
            _ => {}
        }
    }

    /// Says whether a barrier, or the end of the job, waits for the operator's output to be written.
    pub fn set_awaited(&self, is_awaited: bool) {
        self.is_awaited.set(is_awaited);
    }

    pub(crate) fn holds_task_up(&self) -> bool {
        self.is_full.get() || self.is_awaited.get()
    }

    pub(crate) fn keep(&self, measurement: Measurement) {
        self.measurement.replace(measurement);
    }

    /// Adds the operator to its stage. Operators come in the order of the records; `entered` is the last side seen
    /// whose input counts as the stage's.
    pub fn add_to(&self, stage: &mut SubtaskMetrics, side: Side, entered: &mut Option<Side>) {
        // An immediate sender only wraps records, so they are better counted where they arrive.
        if side == Side::Exchange || (side == Side::Sender && self.is_immediate.get()) {
            return;
        }
        if entered.is_none() {
            stage.records_in = self.records_in.get();
        }
        let measurement = self.measurement.borrow();
        if side == Side::Main {
            stage.records_out = self.records_out.get();
            if *entered != Some(Side::Main) {
                (stage.watermark, stage.latency) = (self.watermark.get(), self.latency.borrow().clone());
                (stage.is_idle, stage.has_ended) = (self.is_idle.get(), self.has_ended.get());
            }
        }
        *entered = Some(side);
        stage.late_records += measurement.stats.late_records;
        stage.future_records += measurement.stats.future_records;
        stage.dead_letters += self.dead_letters.get().map_or(0, Counter::get);
        stage.keys += measurement.stats.keys;
        stage.event_timers += measurement.stats.event_timers;
        stage.processing_timers += measurement.stats.processing_timers;
        stage.state_bytes += measurement.state_bytes + self.saved_bytes.get();
        stage.state_disk_bytes += measurement.disk_bytes;
        stage.state_disk_reads += measurement.disk_reads;
        stage.next_timer = stage.next_timer.into_iter().chain(measurement.next_timer).min();
        stage.records_behind = stage.records_behind.or(measurement.records_behind);
        stage.origin = stage.origin.take().or_else(|| measurement.origin.clone());
    }
}
