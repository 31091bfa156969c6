//! The sources and sinks, in jobs on real workers.

#[cfg(feature = "async")]
mod asynchronous;
mod bad_records;
mod block_sequences;
mod channel;
mod console;
mod counting;
mod discovery;
#[cfg(feature = "async")]
mod embed;
mod file_blocks;
mod file_following;
mod file_forms;
mod file_identity;
mod file_round_trips;
mod file_sink;
mod file_sources;
mod file_values;
mod live_folders;
mod load_first;
mod many_splits;
mod support;

use millstream::prelude::*;
use std::time::{Duration, Instant};

fn workers(count: usize) -> Options {
    Options::default().with_parallelism(count)
}

/// Waits for something that a running job is about to do.
#[track_caller]
fn eventually(has_happened: impl Fn() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
