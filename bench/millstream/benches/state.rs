//! Runs jobs with large state in memory and with `--state-memory 256MiB`, side by side, and compares their answers:
//! `cargo bench --manifest-path bench/Cargo.toml --bench state -- MILLIONS VALUE_BYTES [JOB..]`.
//!
//! Keys are strings. Half of the records have a new key, four in ten one of the last 100,000, and one in ten any earlier
//! one. No timer fires before the input ends. Each run is a process of its own, which takes the `MILLSTREAM_*` variables.

mod support;

use foldhash::quality::FixedState;
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, Hash};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

const JOBS: [&str; 5] = ["dedup", "process", "sessions", "tumbling", "join"];
const RECENT_KEYS: u64 = 100_000;
const JOB_VARIABLE: &str = "STATE_BENCH_JOB";

/// The sum of the hashes of all results, which does not depend on their order.
static ANSWER: AtomicU64 = AtomicU64::new(0);

/// Adds to [`ANSWER`] when it is closed.
#[derive(Clone, Default)]
struct Checksum(u64);

impl<T: Hash> Sink<T> for Checksum {
    type Writer = Checksum;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("checksum", Guarantee::AtLeastOnce)
    }

    fn open(&self, _: &StageContext) -> Result<Checksum> {
        Ok(Checksum::default())
    }
}

impl<T: Hash> SinkWriter<T> for Checksum {
    type Prepared = ();

    fn write(&mut self, result: T, _: Option<Timestamp>) -> Result {
        self.0 = self.0.wrapping_add(FixedState::default().hash_one(result));
        Ok(())
    }

    fn close(&mut self) -> Result {
        ANSWER.fetch_add(self.0, Ordering::Relaxed);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    user: String,
    time: i64,
    note: String,
}

/// The finalizer of SplitMix64, which Flink's job has too.
fn mix(number: u64) -> u64 {
    let number = (number ^ (number >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let number = (number ^ (number >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    number ^ (number >> 31)
}

fn visit(number: u64, value_bytes: usize) -> Visit {
    let (newest, random) = (number / 2, mix(number));
    let back = match (number % 2, random % 5) {
        (0, _) => 0,
        (_, 0) => (random >> 8) % (newest + 1),
        _ => (random >> 8) % RECENT_KEYS.min(newest + 1),
    };
    // A thousand million records take less than a day.
    Visit { user: format!("user-{:012}", newest - back), time: (number / 16) as i64, note: "x".repeat(value_bytes) }
}

/// Keeps a count and a note, and emits them a day after the key's last record.
#[derive(Clone)]
struct Forget;

type Keyed<'a> = KeyedContext<'a, String, (u64, usize)>;

impl KeyedProcess for Forget {
    type Key = String;
    type In = Visit;
    type Out = (u64, usize);
    type State = (u64, String);

    fn on_record(&self, visit: Visit, state: &mut Option<Self::State>, context: &mut Keyed) -> Result {
        state.get_or_insert((0, visit.note)).0 += 1;
        context.event_timers().postpone_to(visit.time + days(1));
        Ok(())
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Self::State>, context: &mut Keyed) -> Result {
        if let Some((count, note)) = state.take() {
            context.emit((count + xxh3_64(context.key().as_bytes()) / 2, note.len()));
        }
        Ok(())
    }
}

fn job(name: &str, records: u64, value_bytes: usize) -> Job {
    let numbers = iter(0..records).watermarks(|number| (number / 16) as i64, monotonous());
    stream!({
        let visits = source(numbers).map(move |number| visit(number, value_bytes));
        if name == "dedup" {
            visits.key_by(|visit| &visit.user).dedup().map(|visit| visit.user).sink(Checksum::default());
        }
        if name == "process" {
            visits.key_by(|visit| &visit.user).process(Forget).sink(Checksum::default());
        }
        if name == "sessions" {
            visits
                .key_by(|visit| &visit.user)
                .window(session(days(1)))
                .aggregate((count(), max(|visit: &Visit| visit.note.clone())))
                .map(|result| (result.key, result.window.end, result.value))
                .sink(Checksum::default());
        }
        if name == "tumbling" {
            visits
                .key_by(|visit| &visit.user)
                .window(tumbling(days(1)))
                .aggregate((count(), max(|visit: &Visit| visit.note.clone())))
                .map(|result| (result.key, result.value))
                .sink(Checksum::default());
        }
        if name == "join" {
            let (left, right) = visits.split(|visit| visit.time % 2 == 0);
            left.key_by(|visit| &visit.user)
                .interval_join(right.key_by(|visit| &visit.user), days(-1)..=days(1))
                .inner(|left, right| (left.time, right.time))
                .sink(Checksum::default());
        }
    })
}

/// Files may vanish while they are counted.
fn bytes_below(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| {
            entry.metadata().map_or(0, |own| if own.is_dir() { bytes_below(&entry.path()) } else { own.len() })
        })
        .sum()
}

/// Prints the answer, the seconds, and the peaks of memory and of the disk in MB.
fn run_here(name: &str, records: u64, value_bytes: usize) -> Result {
    #[derive(clap::Parser)]
    struct Arguments {
        #[command(flatten)]
        options: Options,
    }
    let (options, start) = (<Arguments as clap::Parser>::parse_from(["state"]).options, Instant::now());
    let (handle, mut disk_bytes) = (job(name, records, value_bytes).spawn(&options), 0);
    while !handle.has_ended() {
        disk_bytes = options.state_dir.as_deref().map_or(0, bytes_below).max(disk_bytes);
        std::thread::sleep(Duration::from_millis(20));
    }
    handle.wait()?;
    let (seconds, peak) = (start.elapsed().as_secs_f64(), support::memory_mb("VmHWM:")?);
    println!("{}", serde_json::json!([ANSWER.load(Ordering::Relaxed), seconds, peak, disk_bytes as f64 / 1e6]));
    Ok(())
}

fn run_in_child(name: &str, budget: Option<&str>) -> Result<(u64, f64, f64, f64)> {
    let mut child = Command::new(std::env::current_exe()?);
    child.args(std::env::args().skip(1)).env(JOB_VARIABLE, name).stderr(std::process::Stdio::inherit());
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    child.envs(budget.map(|_| ("MILLSTREAM_STATE_DIR", folder.path())));
    let output = child.envs(budget.map(|budget| ("MILLSTREAM_STATE_MEMORY", budget))).output()?;
    Ok(serde_json::from_slice(&output.stdout).map_err(|_| format!("{name} failed"))?)
}

fn main() -> Result {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let [millions, value_bytes, chosen @ ..] = &arguments[..] else {
        return Err("give the millions of records, the bytes of a value, and any jobs".into());
    };
    if let Ok(name) = std::env::var(JOB_VARIABLE) {
        return run_here(&name, (millions.parse::<f64>()? * 1e6) as u64, value_bytes.parse()?);
    }
    println!("| Job | In memory | With 256 MiB | Time against memory | Peak on disk |\n|---|--:|--:|--:|--:|");
    for name in JOBS.into_iter().filter(|name| chosen.is_empty() || chosen.iter().any(|own| own == name)) {
        let (memory, disk) = (run_in_child(name, None)?, run_in_child(name, Some("256MiB"))?);
        if memory.0 != disk.0 {
            return Err(format!("{name} gives another answer on disk").into());
        }
        let [in_memory, on_disk] = [memory, disk].map(|(_, seconds, peak, _)| format!("{seconds:.1} s, {peak:.0} MB"));
        println!("| {name} | {in_memory} | {on_disk} | {:.1}× | {:.0} MB |", disk.1 / memory.1, disk.3);
    }
    Ok(())
}
