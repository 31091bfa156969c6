//! Writes a golden checkpoint if it is new, and restores it.
//!
//! A case's folder holds `checkpoint`, the `output` folder of its file sinks as it then was, and `expected.txt`. That is
//! what the run that took the checkpoint went on to emit, so it owes nothing to any restore. Most stages have no `uid`,
//! which pins the automatic ones too.

use super::log::Log;
use crate::support::*;
use millstream::prelude::*;
use millstream::savepoint::{NewSavepoint, Savepoint};
use millstream_engine::checkpoint::{Alignment, FORMAT_VERSION, Stored};
use millstream_engine::host::SteppedJob;
use millstream_io::source::IntoSource;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A key, a time and a value.
pub type Row = (u32, i64, i32);

pub const BEFORE: [Row; 9] =
    [(1, 10, 3), (2, 20, 8), (1, 30, 6), (3, 45, 7), (1, 65, 5), (3, 70, 2), (2, 75, 1), (1, 72, 4), (2, 78, 12)];
/// The first is behind the saved watermark, and the fourth has a new key.
const AFTER: [Row; 7] = [(1, 15, 9), (2, 80, 11), (1, 85, 10), (4, 88, 13), (3, 95, 15), (1, 130, 17), (2, 135, 14)];
/// How far the clock moves with each row.
const TICK: i64 = 10;

/// All that one run of a case touches.
pub struct Scene {
    pub rig: Rig,
    pub tape: Tape<Row>,
    pub log: Log,
    pub folder: TempDir,
}

impl Scene {
    fn new() -> Scene {
        let mut rig = Rig::new();
        // Only a case that moves the clock during its checkpoint gets an unaligned one.
        rig.config().alignment = Alignment::UnalignedAfter(millis(TICK));
        // Asynchronous calls are then waited for.
        rig.settings.is_simulated = true;
        Scene { rig, tape: Tape::new([]), log: Log::default(), folder: TempDir::new().unwrap() }
    }

    pub fn rows(&self) -> impl IntoSource<Record = Row, Time = EventTime> + use<> {
        self.tape.clone().watermarks(|row: &Row| row.1, out_of_order(millis(10)))
    }

    pub fn output(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    /// One row at a time, so that no result depends on a race.
    pub fn feed(&self, run: &mut SteppedJob, rows: &[Row]) {
        run.settle().unwrap();
        for &row in rows {
            self.tape.append([row]);
            run.settle().unwrap();
            self.rig.clock.advance(millis(TICK));
            run.settle().unwrap();
        }
    }

    /// Runs to the end, and returns what was logged and published.
    fn finish(&self, mut run: SteppedJob) -> Vec<String> {
        self.log.set_stalled(false);
        self.feed(&mut run, &AFTER);
        self.tape.end();
        run.settle().unwrap();
        run.control().drain();
        end(run);
        let mut lines = self.log.take();
        for (path, bytes) in files_below(&self.output()) {
            let (place, text) = (path.parent().unwrap().display().to_string(), String::from_utf8(bytes).unwrap());
            lines.extend(text.lines().map(|line| format!("{}: {line}", place.replace('\\', "/"))));
        }
        sorted(lines)
    }
}

/// Checks a case whose checkpoint is taken at rest, after the rows of `BEFORE`.
pub fn check(name: &str, job: fn(&Scene) -> Job) {
    check_after(name, job, |scene, run| {
        scene.feed(run, &BEFORE);
        run.request_checkpoint();
    });
}

/// Checks a case whose checkpoint overtakes the later rows of `BEFORE`, which wait behind a stalled log.
pub fn check_in_flight(name: &str, job: fn(&Scene) -> Job) {
    let unaligned = check_after(name, job, |scene, run| {
        scene.feed(run, &BEFORE[..3]);
        scene.log.set_stalled(true);
        scene.feed(run, &BEFORE[3..]);
        run.request_checkpoint();
        run.settle().unwrap();
        scene.rig.clock.advance(seconds(1));
    });
    unaligned.iter().for_each(|stored| assert_has(stored, "in flight"));
}

/// Checks a case whose checkpoint is the one that `lead_up` leaves under way, and returns those of all formats.
pub fn check_after(name: &str, job: fn(&Scene) -> Job, lead_up: fn(&Scene, &mut SteppedJob)) -> Vec<Stored> {
    let folder_of = |format| {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/checkpoints/golden/checkpoints-{format}/{name}"))
    };
    let newest = folder_of(FORMAT_VERSION);
    if !newest.exists() {
        write(&newest, job, lead_up);
        panic!("`{name}` had no golden checkpoint; read and commit the new one at {}", newest.display());
    }
    // A case may be younger than a format.
    (1..=FORMAT_VERSION).map(folder_of).filter(|folder| folder.exists()).map(|folder| restore(&folder, job)).collect()
}

fn write(folder: &Path, job: fn(&Scene) -> Job, lead_up: fn(&Scene, &mut SteppedJob)) {
    let mut scene = Scene::new();
    // Keys are then saved as runs. The cases of format 1 pin the files of entries.
    scene.rig.settings.state_memory = Some(1);
    let job = job(&scene);
    let mut run = scene.rig.launch(&job, 2).unwrap();
    lead_up(&scene, &mut run);
    scene.rig.step_until_checkpoint(&mut run);
    let (checkpoint, output) = (scene.rig.storage.files(), files_below(&scene.output()));
    scene.log.take();
    let expected = scene.finish(run).join("\n") + "\n";
    write_below(&folder.join("checkpoint"), checkpoint);
    write_below(&folder.join("output"), output);
    write_below(folder, [("expected.txt", expected.into_bytes())]);
}

fn restore(folder: &Path, job: fn(&Scene) -> Job) -> Stored {
    let stored = Stored::at_path(&folder.join("checkpoint")).unwrap();
    stored.verify().unwrap();
    let expected = fs::read_to_string(folder.join("expected.txt")).unwrap();
    let scratch = TempDir::new().unwrap();
    let copy =
        (!stored.to_string().contains("in flight:")).then(|| written_back(&folder.join("checkpoint"), scratch.path()));
    let ways = [(1, None), (2, None), (3, None), (2, Some(1))].map(|(workers, memory)| (workers, memory, &stored));
    for (parallelism, state_memory, stored) in ways.into_iter().chain(copy.iter().map(|copy| (4, None, copy))) {
        let mut scene = Scene::new();
        scene.rig.settings.state_memory = state_memory;
        if parallelism == 2 {
            // The same command again, on the same folder.
            for (name, bytes) in files_below(&folder.join("checkpoint")) {
                scene.rig.storage.overwrite(name.to_str().unwrap(), bytes);
            }
        } else {
            scene.rig.config().restore = Some(stored.clone());
        }
        write_below(&scene.output(), files_below(&folder.join("output")));
        scene.tape.append(BEFORE);
        scene.rig.clock.set(TICK * BEFORE.len() as i64);
        let job = job(&scene);
        let run = scene.rig.launch(&job, parallelism).unwrap_or_else(|error| panic!("{error}"));
        let (found, expected) = (scene.finish(run), Vec::from_iter(expected.lines().map(String::from)));
        let only_in = |a: &[String], b: &[String]| Vec::from_iter(a.iter().filter(|line| !b.contains(line)).cloned());
        let (missing, extra) = (only_in(&expected, &found), only_in(&found, &expected));
        let place = format!("{} at parallelism {parallelism}", folder.display());
        assert!(missing.is_empty() && extra.is_empty(), "{place} lacks {missing:#?} and adds {extra:#?}");
        assert_eq!(found, expected, "{place}");
    }
    stored
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Odd,
    Even(u8),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Account {
    pub id: (i64, char, bool),
    pub name: Option<String>,
    pub path: Vec<u16>,
    pub kind: Kind,
}

/// A savepoint in which the keys of every stage have been read from `original` and written again.
fn written_back(original: &Path, scratch: &Path) -> Stored {
    fn copy<K: millstream::runtime::Key>(from: &Path, uid: &str, to: &Path) -> Option<()> {
        let old = Savepoint::open(from).unwrap();
        let (keys, sink) = (old.keys::<K>(uid).ok()?, NewSavepoint::based_on(&old, to).unwrap().replace(uid).unwrap());
        let job = stream!({
            source(keys).rebalance().sink(sink);
        });
        job.run(&Options::default().with_parallelism(2)).map(|_| Some(())).unwrap()
    }
    let mut latest = original.to_owned();
    for (number, uid) in Savepoint::open(original).unwrap().keyed_stages().iter().enumerate() {
        let next = scratch.join(number.to_string());
        let copied = [copy::<u32>, copy::<()>, copy::<String>, copy::<Account>]
            .iter()
            .find_map(|copy| copy(&latest, uid, &next));
        assert!(copied.is_some(), "no type for the keys of {}", Stored::at_path(original).unwrap().stage(uid).unwrap());
        latest = next;
    }
    Stored::at_path(&latest).unwrap()
}

/// Their paths within `folder`, and their contents.
fn files_below(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap()) {
        let (name, path) = (PathBuf::from(entry.file_name()), entry.path());
        if path.is_dir() {
            files.extend(files_below(&path).into_iter().map(|(below, bytes)| (name.join(below), bytes)));
        } else {
            files.push((name, fs::read(path).unwrap()));
        }
    }
    files
}

pub fn write_below(folder: &Path, files: impl IntoIterator<Item = (impl AsRef<Path>, Vec<u8>)>) {
    for (name, bytes) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}
