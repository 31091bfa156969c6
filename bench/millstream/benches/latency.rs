//! The latency of a shuffle by key and a running count. `bench/all.py` runs it beside the same job on Timely.
//!
//! It takes the flags of a job, such as `--checkpoint-dir`.

#[path = "../../shared/latency.rs"]
mod latency;

use clap::Parser;
use latency::{EVENTS, Schedule, WORKERS, key_of};
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream_core::lock;
use std::sync::{Arc, Mutex};
use std::task::Waker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    job: Options,
}

struct Scheduled(Schedule);

/// Polls the clock, as the Timely program does.
struct Poller {
    schedule: Schedule,
    next: u64,
    waker: Waker,
}

impl Source for Scheduled {
    type Record = u64;
    type Reader = Poller;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("schedule").bounded(true).replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok((0..WORKERS).map(|worker| SplitId(worker.to_string())).collect())
    }

    fn open(&self, split: &SplitId, next: Option<u64>, context: &StageContext) -> Result<Poller> {
        Ok(Poller { schedule: self.0, next: next.unwrap_or(split.0.parse()?), waker: context.waker().clone() })
    }
}

impl SplitReader for Poller {
    type Record = u64;
    type Position = u64;

    fn read(&mut self) -> Result<Read<u64>> {
        if self.next >= EVENTS {
            return Ok(Read::End);
        }
        if !self.schedule.is_due(self.next) {
            self.waker.wake_by_ref();
            return Ok(Read::Pending);
        }
        self.next += WORKERS as u64;
        Ok(Read::Record(self.next - WORKERS as u64))
    }

    fn position(&self) -> u64 {
        self.next
    }
}

fn main() -> Result {
    // There is a list for each half of the keys, which one worker owns.
    let lists = Arc::new([(); WORKERS].map(|()| Box::new(Mutex::new(latency::room_for_latencies()))));
    let (schedule, noted) = (Schedule::starting_soon(), Arc::clone(&lists));
    let owner = |event| millstream_core::key_groups::KeyGroup::of(&key_of(event)).owner(WORKERS);
    let job = stream!({
        source(Scheduled(schedule))
            .key_by(|event| key_of(*event))
            .map_with_state(0u64, |count, event| {
                *count += 1;
                event
            })
            .sink(for_each(move |event| schedule.arrive(event, &mut lock(&noted[owner(event)]))));
    });
    job.run(&Args::parse().job.with_parallelism(WORKERS))?;
    latency::report(lists.iter().flat_map(|list| std::mem::take(&mut *lock(list))).collect());
    Ok(())
}
