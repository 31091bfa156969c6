//! The latency benchmark's schedule and figures, the same for every engine.
//!
//! Event `n` is due `n` times 10 µs after the start, and worker `n % WORKERS` emits it once it sees that. Its latency counts
//! from when it was due, so an engine that falls behind is charged for the wait.

use std::time::{Duration, Instant};

pub const WORKERS: usize = 2;
pub const EVENTS: u64 = 1_100_000;
/// The first second is left out.
const WARM_UP_EVENTS: u64 = 100_000;
const NANOS_APART: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Schedule(Instant);

impl Schedule {
    pub fn starting_soon() -> Schedule {
        Schedule(Instant::now() + Duration::from_millis(100))
    }

    fn due(self, event: u64) -> Instant {
        self.0 + Duration::from_nanos(event * NANOS_APART)
    }

    pub fn is_due(self, event: u64) -> bool {
        self.due(event) <= Instant::now()
    }

    /// Notes that `event` has come through.
    pub fn arrive(self, event: u64, latencies: &mut Vec<Duration>) {
        if event >= WARM_UP_EVENTS {
            latencies.push(self.due(event).elapsed());
        }
    }
}

/// One of 1,000, in no pattern that follows the workers.
pub fn key_of(event: u64) -> u32 {
    (event.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32 % 1000
}

/// An empty list that will neither grow nor touch a new page.
pub fn room_for_latencies() -> Vec<Duration> {
    let mut latencies = vec![Duration::MAX; EVENTS as usize];
    latencies.clear();
    latencies
}

/// Prints p50, p99 and p99.99 in microseconds, as a JSON list.
pub fn report(mut latencies: Vec<Duration>) {
    assert_eq!(latencies.len() as u64, EVENTS - WARM_UP_EVENTS, "every event comes through once");
    latencies.sort_unstable();
    let at = |share: f64| latencies[(share * latencies.len() as f64) as usize].as_secs_f64() * 1e6;
    println!("{:.1?}", [0.5, 0.99, 0.9999].map(at));
}
