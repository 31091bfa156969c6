//! Measures how the CPU time grows with ten times the input, in cases that could be quadratic, and the memory of many
//! workers: `cargo bench --manifest-path bench/Cargo.toml --bench growth`.

mod support;

use cpu_time::ProcessTime;
use millstream::prelude::*;
use std::sync::mpsc;
use std::time::Duration;
use support::memory_mb;
use tempfile::TempDir;

const REPEATS: usize = 3;
const WORKERS: usize = 4;

fn options(workers: usize) -> Options {
    Options::default().with_parallelism(workers)
}

/// The CPU seconds that the job takes.
fn run(job: Job, workers: usize) -> Result<f64> {
    let started = ProcessTime::now();
    job.run(&options(workers))?;
    Ok(started.elapsed().as_secs_f64())
}

/// A folder of sorted files, among which the times up to `records` are dealt in turn.
fn folder_of(files: usize, records: usize) -> Result<TempDir> {
    let folder = TempDir::new()?;
    for file in 0..files {
        let lines = String::from_iter((file..records).step_by(files).map(|time| format!("{time}\n")));
        std::fs::write(folder.path().join(format!("{file}.jsonl")), lines)?;
    }
    Ok(folder)
}

fn small_files(files: usize) -> Result<f64> {
    let folder = folder_of(files, 2 * files)?;
    let times = files::jsonl::<i64>(folder.path());
    run(
        stream!({
            source(times.watermarks(|time| *time, monotonous())).sink(for_each(drop));
        }),
        1,
    )
}

/// The CPU seconds until `follow` has read every file, and those of three more seconds in which nothing is written.
fn follow(files: usize) -> Result<(f64, f64)> {
    let (folder, (sender, records)) = (folder_of(files, files)?, mpsc::channel());
    let times = files::jsonl::<i64>(folder.path()).follow();
    let job = stream!({
        source(times).sink(for_each(move |time| sender.send(time).unwrap_or(())));
    });
    let started = ProcessTime::now();
    let handle = job.spawn(&options(1));
    (0..files).try_for_each(|_| records.recv().map(drop))?;
    let catching_up = started.elapsed();
    std::thread::sleep(Duration::from_secs(3));
    let idle = started.elapsed() - catching_up;
    handle.drain();
    handle.wait()?;
    Ok((catching_up.as_secs_f64(), idle.as_secs_f64()))
}

fn hot_key_in_time_order(records: usize) -> Result<f64> {
    let folder = folder_of(WORKERS, records)?;
    let times = files::jsonl::<i64>(folder.path()).watermarks(|time| *time, monotonous());
    run(
        stream!({
            source(times).key_by(|_| 0u8).in_time_order().sink(for_each(drop));
        }),
        WORKERS,
    )
}

fn hot_key_in_sessions(records: usize) -> Result<f64> {
    let folder = folder_of(WORKERS, records)?;
    // Each record is a session of its own.
    let times = files::jsonl::<i64>(folder.path()).watermarks(|time| 10 * time, monotonous());
    let job = stream!({
        source(times).key_by(|_| 0u8).window(session(millis(2))).aggregate(count()).sink(for_each(drop));
    });
    run(job, WORKERS)
}

fn hot_key_in_a_join(records: usize) -> Result<f64> {
    let folder = folder_of(WORKERS, records)?;
    let times = || files::jsonl::<i64>(folder.path()).watermarks(|time| *time, monotonous());
    let job = stream!({
        let right = source(times()).key_by(|_| 0u8);
        source(times())
            .key_by(|_| 0u8)
            .interval_join(right, Span::ZERO..=millis(1))
            .inner(|left, right| left + right)
            .sink(for_each(drop));
    });
    run(job, WORKERS)
}

#[derive(Clone)]
struct MoveTimer;

impl KeyedProcess<usize> for MoveTimer {
    type Key = u8;
    type In = usize;
    type Out = ();
    type State = ();

    fn on_record(&self, tag: usize, _: &mut Option<()>, context: &mut KeyedContext<u8, (), usize>) -> Result {
        context.tagged_event_timers(tag).move_to(2 * tag as i64);
        context.tagged_event_timers(tag).move_to(tag as i64);
        Ok(())
    }
}

fn tags_of_one_key(tags: usize) -> Result<f64> {
    let tags = iter(0..tags).watermarks(|_| 0, monotonous());
    run(
        stream!({
            source(tags).key_by(|_| 0u8).process(MoveTimer).sink(for_each(drop));
        }),
        1,
    )
}

fn sliding_with_lateness(records: usize) -> Result<f64> {
    let times = iter(0..records as i64).watermarks(|time| *time, monotonous());
    let job = stream!({
        source(times)
            .key_by(|_| 0u8)
            .window(sliding(seconds(1), millis(1)))
            .allowed_lateness(millis(5))
            .aggregate(count())
            .sink(for_each(drop));
    });
    run(job, 1)
}

fn median(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    let mut seconds = (0..REPEATS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[REPEATS / 2])
}

fn main() -> Result {
    // This comes first, since the peak is that of the whole process.
    run(
        stream!({
            source(iter(0..0u64)).key_by(|key| key).dedup().sink(for_each(drop));
        }),
        1_024,
    )?;
    println!("An empty job with a shuffle peaks at {:.0} MB on 1,024 workers.\n", memory_mb("VmHWM:")?);
    let cases: [(&str, usize, fn(usize) -> Result<f64>); 8] = [
        ("Small files", 2_500, small_files),
        ("`follow`, catching up with small files", 1_000, |files| Ok(follow(files)?.0)),
        ("`follow`, idle for three seconds", 1_000, |files| Ok(follow(files)?.1)),
        ("One key in `in_time_order`", 400_000, hot_key_in_time_order),
        ("One key in sessions", 400_000, hot_key_in_sessions),
        ("One key in an interval join", 400_000, hot_key_in_a_join),
        ("Tagged timers of one key", 30_000, tags_of_one_key),
        ("Sliding windows of 1,000 slides, with lateness", 200_000, sliding_with_lateness),
    ];
    println!("| Case | Files or records | CPU seconds | At ten times | Ratio |\n|---|--:|--:|--:|--:|");
    for (name, size, measure) in cases {
        let (few, many) = (median(|| measure(size))?, median(|| measure(10 * size))?);
        println!("| {name} | {size} | {few:.3} | {many:.3} | {:.1} |", many / few);
    }
    Ok(())
}
