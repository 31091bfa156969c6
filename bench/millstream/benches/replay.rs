//! Runs q5 or `timers` over the benchmark's input again and again, with shifted times and ids. `bench/all.py` compares
//! runs with and without checkpoints.
//!
//! It takes the flags of the benchmark's contract, `--laps N`, and `--checkpoint-dir DIR` or `none`.

#![allow(dead_code, reason = "it runs two of the example's queries")]

#[path = "../src/bin/nexmark/functions.rs"]
mod functions;
#[path = "../src/bin/nexmark/queries.rs"]
mod queries;
#[path = "../src/bin/nexmark/tally.rs"]
mod tally;

use millstream::prelude::*;
use peers_contract::{Event, Query, Run, fail, required_flag};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The generator's rate, in event time.
const EVENTS_PER_MILLISECOND: u64 = 10;

fn shifted(mut event: Event, millis: i64, ids: u32) -> Event {
    let (Event::Person { id, time, .. } | Event::Auction { id, time, .. } | Event::Bid { auction: id, time, .. }) =
        &mut event;
    (*id, *time) = (id.wrapping_add(ids), *time + millis);
    event
}

fn main() -> Result {
    if std::env::args().any(|word| word == "--bench") {
        println!("run it through bench/all.py, which makes its input");
        return Ok(());
    }
    let mut run = Run::from_args();
    let (laps, events) = (required_flag("--laps").parse()?, run.manifest.events);
    let replayed = move |share: &'static [Event]| {
        (0..laps).flat_map(move |lap| {
            let (millis, ids) = ((lap * events / EVENTS_PER_MILLISECOND) as i64, (lap * events / 10) as u32);
            share.iter().map(move |&event| shifted(event, millis, ids))
        })
    };
    let input = iter_splits(run.load_events().into_iter().map(replayed)).watermarks(Event::time, queries::watermarks());
    let total = tally::TallySink::default();
    let rows = total.clone();
    let job = match run.query {
        Query::Q5 => stream!({
            source(input).apply(queries::q5()).sink(rows);
        }),
        Query::Timers => stream!({
            source(input).apply(queries::timers()).sink(rows);
        }),
        _ => fail("only q5 and timers are replayed"),
    };
    let mut options = Options::default().with_parallelism(run.parallelism);
    if let Some(folder) = Some(required_flag("--checkpoint-dir")).filter(|folder| folder != "none") {
        options = options.with_checkpoint_dir(folder);
        options.checkpoints.checkpoint_interval = Some(seconds(1));
    }
    run.manifest.events *= laps;
    run.measure("millstream", || job.run(&options).map_or_else(|error| fail(&error.to_string()), |_| total.tally()));
    Ok(())
}
