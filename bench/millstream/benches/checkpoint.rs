//! Measures checkpoints of 100 MB to 1 GB of keyed state, on one worker: `cargo bench --manifest-path bench/Cargo.toml --bench checkpoint`.
//!
//! Each measurement runs in a process of its own, so that none inherits another's heap. Memory is read from `/proc`.

mod support;

use millstream::Result;
use millstream::prelude::*;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream::runtime::{Event, Observer, StageContext};
use millstream_core::codec;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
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

#[derive(Clone, Copy)]
enum Order {
    /// Writes to this many different keys.
    Touch(u64),
    /// Takes a checkpoint, and meanwhile writes to keys at full speed or to none.
    Checkpoint { under_load: bool },
}

/// A source that follows orders, and reports the longest wait between two of its reads during each.
#[derive(Clone)]
struct Script {
    keys: u64,
    orders: Vec<Order>,
    /// The bytes of each completed checkpoint.
    completed: Arc<Mutex<Vec<u64>>>,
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
fn perform(keys: u64, orders: &[Order], folder: &Path) -> (Vec<Report>, Vec<u64>) {
    let ((reports, received), completed) = (mpsc::channel(), Arc::new(Mutex::new(Vec::new())));
    let script = Script { keys, orders: orders.to_vec(), completed: Arc::clone(&completed), reports };
    let (mut options, sizes) =
        (Options::default().with_parallelism(1).with_checkpoint_dir(folder), Arc::clone(&completed));
    options.checkpoints.checkpoint_interval = Some(days(1));
    options.observer = Some(Observer::new(move |event| match event {
        Event::CheckpointCompleted { bytes, .. } => sizes.lock().unwrap().push(*bytes),
        Event::Restoring { .. } => {}
        trouble => panic!("{trouble}"),
    }));
    let job = stream!({
        source(script)
            .key_by(|key| *key)
            .map_with_state(new_profile(), |profile, _| profile.visits += 1)
            .sink(for_each(drop));
    });
    let handle = job.spawn(&options);
    let mut reports = Vec::new();
    while reports.len() < orders.len() {
        assert!(!handle.has_ended(), "{:?}", handle.wait());
        reports.extend(received.recv_timeout(Duration::from_secs(1)));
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
    let started = Instant::now();
    match part {
        "baseline" => println!("  stop and serialize: {:.2?}", stop_and_serialize(keys, folder)?),
        "full" => {
            let (reports, bytes) = perform(keys, &[Order::Touch(keys), Order::Checkpoint { under_load: true }], folder);
            let (filled, saved) = (&reports[0], &reports[1]);
            println!("  full checkpoint under load: {} bytes in {:.2?}", bytes[0], saved.ended - filled.ended);
            println!("  longest pause: {:.1?}", saved.longest_pause);
            println!(
                "  memory: {:.0} MB before, peak {:.0} MB above that",
                filled.resident_mb,
                saved.peak_mb - filled.resident_mb
            );
        }
        _ => {
            let idle = Order::Checkpoint { under_load: false };
            let (reports, bytes) = perform(keys, &[Order::Touch(0), idle, Order::Touch(keys / 100), idle], folder);
            println!("  restore: {:.2?}", reports[0].ended - started);
            println!(
                "  after 1% of the keys changed: {:.2}% of a full checkpoint",
                100.0 * bytes[1] as f64 / bytes[0] as f64
            );
        }
    }
    Ok(())
}

fn main() -> Result {
    if let [_, part, keys, folder] = &Vec::from_iter(std::env::args())[..] {
        return measure(part, keys.parse()?, folder.as_ref());
    }
    for megabytes in [100, 250, 500, 1000] {
        let (keys, folder) =
            (megabytes * 1_000_000 / BYTES_PER_KEY, tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?);
        println!("{megabytes} MB, {keys} keys");
        for part in ["baseline", "full", "restore"] {
            let mut child = std::process::Command::new(std::env::current_exe()?);
            if !child.args([part, &keys.to_string()]).arg(folder.path()).status()?.success() {
                return Err(format!("measuring `{part}` failed").into());
            }
        }
    }
    Ok(())
}
