//! Measures checkpoints of large keyed state, on one worker:
//! `cargo bench --manifest-path bench/Cargo.toml --bench checkpoint -- [memory] [savepoint] [disk] [entries]`.
//!
//! `memory` has 100 MB to 1 GB of state, and `savepoint` takes one of 1 GB while the job goes on. `disk` has 10 GB under
//! a budget of 256 MiB, which it also reads as a source. `entries` has one key with a map
//! of 2 million entries, and one with a list of 10 million items. Each measurement runs in a process of its own, so that
//! none inherits another's heap. Memory is read from `/proc`.

mod support;

use millstream::Result;
use millstream::prelude::*;
use millstream::process::{ListState, MapState};
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream::runtime::{Event, Observer, StageContext};
use millstream::savepoint::Savepoint;
use millstream_core::codec;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use support::memory_mb;

/// A key with its profile serializes to about this much.
const BYTES_PER_KEY: u64 = 250;

#[derive(Clone, Serialize, Deserialize)]
struct Profile {
    visits: u64,
    scores: [u64; 8],
    note: String,
}

fn new_profile() -> Profile {
    Profile { visits: 0, scores: [u64::MAX; 8], note: "x".repeat(138) }
}

/// What the job does with each number that it reads.
#[derive(Clone, Copy, PartialEq)]
enum Keeping {
    Profiles,
    ProfilesOnDisk,
    /// In the state of one key.
    HashMap,
    MapState,
    Vec,
    ListState,
}

const MAP: MapState<u64, u64> = MapState::new("map");
const LIST: ListState<u64> = ListState::new("list");

/// Changes the entry of each number, in a collection of so many.
#[derive(Clone)]
struct OneKey(Keeping, u64);

impl KeyedProcess for OneKey {
    type Key = ();
    type In = u64;
    type Out = ();
    type State = (HashMap<u64, u64>, Vec<u64>);

    fn on_record(&self, number: u64, state: &mut Option<Self::State>, context: &mut KeyedContext<(), ()>) -> Result {
        let ((map, list), value) = (state.get_or_insert_default(), u64::MAX - number);
        match self.0 {
            Keeping::HashMap => drop(map.insert(number, value)),
            Keeping::MapState => drop(MAP.insert(context, &number, &value)?),
            Keeping::Vec if list.len() as u64 == self.1 => list[number as usize] = value,
            Keeping::Vec => list.push(value),
            _ if LIST.len(context)? == self.1 => LIST.set(context, number, &value)?,
            _ => LIST.push(context, &value)?,
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Order {
    /// Writes to this many different keys.
    Touch(u64),
    /// Takes a checkpoint, and meanwhile writes to keys at full speed or to none.
    Checkpoint { under_load: bool },
    /// Writes to keys at full speed until a savepoint is complete. It must be the second order.
    Savepoint,
}

/// A source that follows orders, and reports the longest wait between two of its reads during each.
#[derive(Clone)]
struct Script {
    keys: u64,
    orders: Vec<Order>,
    /// The bytes of each completed checkpoint.
    completed: Arc<Mutex<Vec<u64>>>,
    has_savepoint: Arc<AtomicBool>,
    reports: mpsc::Sender<Report>,
}

struct Report {
    ended: Instant,
    longest_pause: Duration,
    resident_mb: f64,
    peak_mb: f64,
}

struct Actor {
    script: Script,
    context: StageContext,
    order: usize,
    /// Reads under the current order, and in all.
    reads: (u64, u64),
    checkpoints: usize,
    last_read: Instant,
    longest_pause: Duration,
}

impl Source for Script {
    type Record = u64;
    type Reader = Actor;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("script").replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("script".into())])
    }

    fn open(&self, _: &SplitId, _: Option<()>, context: &StageContext) -> Result<Actor> {
        let (script, context, last_read) = (self.clone(), context.clone(), Instant::now());
        Ok(Actor { script, context, order: 0, reads: (0, 0), checkpoints: 0, last_read, longest_pause: Duration::ZERO })
    }
}

impl SplitReader for Actor {
    type Record = u64;
    type Position = ();

    fn read(&mut self) -> Result<Read<u64>> {
        let Some(&order) = self.script.orders.get(self.order) else { return Ok(Read::Pending) };
        let now = Instant::now();
        self.longest_pause = self.longest_pause.max(now - std::mem::replace(&mut self.last_read, now));
        let (is_done, writes) = match order {
            Order::Touch(count) => (self.reads.0 == count, true),
            Order::Savepoint => (self.script.has_savepoint.load(Ordering::Relaxed), true),
            Order::Checkpoint { under_load } => {
                if self.reads.0 == 0 {
                    self.checkpoints += 1;
                    self.context.request_checkpoint();
                }
                (self.script.completed.lock().unwrap().len() == self.checkpoints, under_load)
            }
        };
        self.reads.0 += 1;
        if is_done {
            let (resident_mb, peak_mb) = (memory_mb("VmRSS:")?, memory_mb("VmHWM:")?);
            let longest_pause = std::mem::take(&mut self.longest_pause);
            self.script.reports.send(Report { ended: now, longest_pause, resident_mb, peak_mb })?;
            (self.order, self.reads.0, self.last_read) = (self.order + 1, 0, Instant::now());
        } else if writes {
            // A prime stride visits every key once, and the second time round in an order unlike the sweep's.
            self.reads.1 += 1;
            let stride = if self.reads.1 > self.script.keys { 15_485_863 } else { 7_919 };
            return Ok(Read::Record(self.reads.1 * stride % self.script.keys));
        }
        self.context.waker().wake_by_ref();
        Ok(Read::Pending)
    }

    fn position(&self) {}
}

/// Returns a report for each order, and the bytes of each checkpoint.
fn perform(keeping: Keeping, keys: u64, orders: &[Order], folder: &Path) -> (Vec<Report>, Vec<u64>) {
    let ((reports, received), completed) = (mpsc::channel(), Arc::new(Mutex::new(Vec::new())));
    let has_savepoint = Arc::<AtomicBool>::default();
    let script = Script {
        keys,
        orders: orders.to_vec(),
        completed: completed.clone(),
        has_savepoint: has_savepoint.clone(),
        reports,
    };
    let (mut options, sizes) = (
        Options::default().with_parallelism(1).with_checkpoint_dir(folder.join("checkpoints")),
        Arc::clone(&completed),
    );
    options.checkpoints.checkpoint_interval = Some(days(1));
    options.observer = Some(Observer::new(move |event| match event {
        Event::CheckpointCompleted { bytes, .. } => sizes.lock().unwrap().push(*bytes),
        Event::SavepointTaken { .. } => has_savepoint.store(true, Ordering::Relaxed),
        Event::Restoring { .. } => {}
        trouble => panic!("{trouble}"),
    }));
    if keeping == Keeping::ProfilesOnDisk {
        (options.state_memory, options.state_dir) = (Some(256 << 20), Some(folder.join("state")));
    }
    let job = stream!({
        let numbers = source(script);
        if matches!(keeping, Keeping::Profiles | Keeping::ProfilesOnDisk) {
            numbers
                .key_by(|key| *key)
                .map_with_state(new_profile(), |profile, _| profile.visits += 1)
                .uid("profiles")
                .sink(for_each(drop));
        } else {
            numbers.key_by(|_| ()).process(OneKey(keeping, keys)).sink(for_each(drop));
        }
    });
    let handle = job.spawn(&options);
    let mut reports = Vec::new();
    while reports.len() < orders.len() {
        assert!(!handle.has_ended(), "{:?}", handle.wait());
        reports.extend(received.recv_timeout(Duration::from_secs(1)));
        if matches!(orders.get(reports.len()), Some(Order::Savepoint)) {
            handle.savepoint().wait().unwrap();
            reports.extend(received.recv());
        }
    }
    (reports, completed.lock().unwrap().clone())
}

/// The time that it takes to write a map of the same state with the same codec, without syncing it.
fn stop_and_serialize(keys: u64, folder: &Path) -> Result<Duration> {
    let state: HashMap<u64, Profile> = (0..keys).map(|key| (key, new_profile())).collect();
    let (mut file, mut chunk, started) = (tempfile::tempfile_in(folder)?, Vec::new(), Instant::now());
    for entry in &state {
        codec::encode_into(&entry, &mut chunk)?;
        if chunk.len() >= 256 << 10 {
            file.write_all(&chunk)?;
            chunk.clear();
        }
    }
    file.write_all(&chunk)?;
    Ok(started.elapsed())
}

fn measure(part: &str, keys: u64, folder: &Path) -> Result {
    let (started, idle) = (Instant::now(), Order::Checkpoint { under_load: false });
    match part {
        "baseline" => println!("  stop and serialize: {:.2?}", stop_and_serialize(keys, folder)?),
        "full" => {
            let (reports, bytes) =
                perform(Keeping::Profiles, keys, &[Order::Touch(keys), Order::Checkpoint { under_load: true }], folder);
            let (filled, saved) = (&reports[0], &reports[1]);
            println!("  full checkpoint under load: {} bytes in {:.2?}", bytes[0], saved.ended - filled.ended);
            println!("  longest pause: {:.1?}", saved.longest_pause);
            println!(
                "  memory: {:.0} MB before, peak {:.0} MB above that",
                filled.resident_mb,
                saved.peak_mb - filled.resident_mb
            );
        }
        "disk" => {
            let one_percent = Order::Touch(keys / 100);
            let orders = [Order::Touch(keys), idle, one_percent, idle, one_percent, idle, one_percent, idle];
            let (reports, bytes) = perform(Keeping::ProfilesOnDisk, keys, &orders, folder);
            println!("  first checkpoint: {} bytes in {:.2?}", bytes[0], reports[1].ended - reports[0].ended);
            let shares = Vec::from_iter(bytes[1..].iter().map(|&later| 100.0 * later as f64 / bytes[0] as f64));
            println!("  each time that 1% of the keys have changed: {shares:.2?}% of that");
            println!("  peak memory: {:.0} MB", reports[7].peak_mb);
        }
        "savepoint" => {
            let (reports, bytes) = perform(Keeping::Profiles, keys, &[Order::Touch(keys), Order::Savepoint], folder);
            println!("  savepoint under load: {} bytes in {:.2?}", bytes[0], reports[1].ended - reports[0].ended);
            println!("  longest pause: {:.1?}", reports[1].longest_pause);
        }
        "read" => {
            let profiles = Savepoint::open(folder.join("checkpoints"))?.values::<u64, Profile>("profiles")?;
            let found = Collected::new();
            let job = stream!({
                source(profiles).map(|_| 1u64).key_by(|_| ()).reduce_group(|a, b| a + b).sink(collect(&found));
            });
            job.run(&Options::default())?;
            assert_eq!(found.take(), [keys]);
            println!("  read as a source: {:.2?}, peak memory {:.0} MB", started.elapsed(), memory_mb("VmHWM:")?);
        }
        "disk restore" => {
            // The first run of records has passed the stage by the time that the next is read.
            let (reports, _) = perform(Keeping::ProfilesOnDisk, keys, &[Order::Touch(2048)], folder);
            println!("  first records after a restore: {:.2?}", reports[0].ended - started);
        }
        "HashMap" | "MapState" | "Vec" | "ListState" => {
            let kinds = [("HashMap", Keeping::HashMap), ("MapState", Keeping::MapState), ("Vec", Keeping::Vec)];
            let keeping = kinds.iter().find(|(name, _)| *name == part).map_or(Keeping::ListState, |kind| kind.1);
            let orders = [Order::Touch(keys), idle, Order::Touch(1), idle];
            let (reports, bytes) = perform(keeping, keys, &orders, &folder.join(part));
            let (filling, pause) = (reports[0].ended - started, reports[1].longest_pause.max(reports[3].longest_pause));
            println!(
                "  {part}: filled in {filling:.2?} to {:.0} MB, longest pause {pause:.1?}",
                reports[0].resident_mb
            );
            println!("    {} bytes in the first checkpoint, and {} after one change", bytes[0], bytes[1]);
        }
        _ => {
            let (reports, bytes) =
                perform(Keeping::Profiles, keys, &[Order::Touch(0), idle, Order::Touch(keys / 100), idle], folder);
            println!("  restore: {:.2?}", reports[0].ended - started);
            println!(
                "  after 1% of the keys changed: {:.2}% of a full checkpoint",
                100.0 * bytes[1] as f64 / bytes[0] as f64
            );
        }
    }
    Ok(())
}

fn measure_in_children(title: &str, keys: u64, parts: &[&str]) -> Result {
    println!("{title}");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    for part in parts {
        let mut child = std::process::Command::new(std::env::current_exe()?);
        if !child.args(["--part", part, &keys.to_string()]).arg(folder.path()).status()?.success() {
            return Err(format!("measuring `{part}` failed").into());
        }
    }
    Ok(())
}

fn main() -> Result {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    if let [flag, part, keys, folder] = &arguments[..]
        && flag == "--part"
    {
        return measure(part, keys.parse()?, folder.as_ref());
    }
    let is_chosen = |name: &str| arguments.is_empty() || arguments.iter().any(|chosen| chosen == name);
    for megabytes in [100, 250, 500, 1000].into_iter().filter(|_| is_chosen("memory")) {
        let keys = megabytes * 1_000_000 / BYTES_PER_KEY;
        measure_in_children(&format!("{megabytes} MB, {keys} keys"), keys, &["baseline", "full", "restore"])?;
    }
    for _ in (0..3).filter(|_| is_chosen("savepoint")) {
        measure_in_children("A savepoint of 1 GB", 1_000_000_000 / BYTES_PER_KEY, &["savepoint"])?;
    }
    if is_chosen("disk") {
        measure_in_children("10 GB on disk", 10_000_000_000 / BYTES_PER_KEY, &["disk", "disk restore", "read"])?;
    }
    if is_chosen("entries") {
        measure_in_children("A map of 2 million entries", 2_000_000, &["HashMap", "MapState"])?;
        measure_in_children("A list of 10 million items", 10_000_000, &["Vec", "ListState"])?;
    }
    Ok(())
}
