//! Times queries of a job whose queues are full and whose records take 20 µs each:
//! `cargo bench --manifest-path bench/Cargo.toml --bench query`.

use millstream::prelude::*;
use std::time::{Duration, Instant};

const KEYS: u64 = 100_000;
const QUERIES: usize = 5000;

fn measure(parallelism: usize, state_memory: Option<usize>) -> Result {
    let job = stream!({
        source(iter_splits((0..parallelism as u64).map(|first| first..u64::MAX)).endless())
            .key_by(|number| number % KEYS)
            .map_with_state(0u64, |count, _| {
                let started = Instant::now();
                while started.elapsed() < Duration::from_micros(20) {}
                *count += 1;
            })
            .uid("counts")
            .sink(for_each(drop));
    });
    let mut options = Options::default().with_parallelism(parallelism);
    options.state_memory = state_memory;
    let (handle, mut random) = (job.spawn(&options), fastrand::Rng::with_seed(20));
    let counts = handle.state::<u64, u64>("counts")?;
    while counts.get(&(KEYS - 1)).wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(100));
    }
    let mut waits = Vec::new();
    for _ in 0..QUERIES {
        // A query that followed an answer at once would always come at the start of a step.
        std::thread::sleep(Duration::from_micros(random.u64(..2000)));
        let started = Instant::now();
        counts.get(&random.u64(..KEYS)).wait()?;
        waits.push(started.elapsed());
    }
    waits.sort();
    let [median, p99] = [50, 99].map(|percent| waits[QUERIES * percent / 100]);
    let place = if state_memory.is_some() { "on disk" } else { "in memory" };
    println!("| {parallelism} | {place} | {median:.2?} | {p99:.2?} |");
    Ok(())
}

fn main() -> Result {
    println!("| Workers | State | Median | p99 |\n|---|---|--:|--:|");
    [(1, None), (2, None), (2, Some(1 << 20))].into_iter().try_for_each(|(workers, memory)| measure(workers, memory))
}
