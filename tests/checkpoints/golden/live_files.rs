//! Positions in compressed files, in watched folders and in rotated logs, as release 0.1 saved them: by path.
//!
//! `live-files/savepoint` was taken by that release, from [`job`] with a quota of 12 records for each source and one
//! worker. `read.txt` has the lines that it had read by then.

use super::connectors::{FOLDER, renamed, with_replaced};
use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{ListContext, Read, SavedSplit, SourceProperties, SplitId, SplitReader};
use millstream_engine::checkpoint::Stored;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

/// Oldest first. Each has eight lines.
const FILES: [&str; 12] = [
    "packed/a.gz",
    "packed/b.gz",
    "packed/c.gz",
    "watched/a",
    "watched/b",
    "watched/c.gz",
    "rotated/app.log.2.gz",
    "rotated/app.log.1.gz",
    "rotated/app.log",
    "named/app.log.2.gz",
    "named/app.log.1",
    "named/app.log",
];

fn lines_of(file: &str) -> impl Iterator<Item = String> {
    (0..8).map(move |line| format!("{file} {line}"))
}

fn write_files(folder: &Path) {
    for (age, name) in (1..).zip(FILES) {
        let (path, text) = (folder.join(name), String::from_iter(lines_of(name).map(|line| line + "\n")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = File::create(path).unwrap();
        match name.ends_with(".gz") {
            true => flate2::write::GzEncoder::new(&file, flate2::Compression::none()).write_all(text.as_bytes()),
            false => (&file).write_all(text.as_bytes()),
        }
        .unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(age)).unwrap();
    }
}

/// A source or a reader whose splits are named without `folder`, and which gives only so many records.
struct Rationed<Inner> {
    inner: Inner,
    folder: String,
    quota: Arc<AtomicUsize>,
}

type Position<S> = <<S as Source>::Reader as SplitReader>::Position;

impl<S: Source> Source for Rationed<S> {
    type Record = S::Record;
    type Reader = Rationed<S::Reader>;

    fn properties(&self) -> SourceProperties {
        self.inner.properties()
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(renamed(&self.inner.splits()?, &self.folder, FOLDER))
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        let known = renamed(context.known(), FOLDER, &self.folder);
        Ok(renamed(&self.inner.list_splits(context.with_known(&known))?, &self.folder, FOLDER))
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<Position<S>>],
        context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<Position<S>>>>> {
        let here = Vec::from_iter(saved.iter().map(|split| with_replaced(split, FOLDER, &self.folder)));
        Ok(self.inner.relocate(&here, context)?.map(|found| with_replaced(&found, &self.folder, FOLDER)))
    }

    fn open(&self, split: &SplitId, position: Option<Position<S>>, context: &StageContext) -> Result<Self::Reader> {
        let position = position.map(|position| with_replaced(&position, FOLDER, &self.folder));
        let inner = self.inner.open(&SplitId(split.0.replace(FOLDER, &self.folder)), position, context)?;
        Ok(Rationed { inner, folder: self.folder.clone(), quota: Arc::clone(&self.quota) })
    }
}

impl<R: SplitReader> SplitReader for Rationed<R> {
    type Record = R::Record;
    type Position = R::Position;

    fn read(&mut self) -> Result<Read<R::Record>> {
        let read = if self.quota.load(Relaxed) == 0 { Read::Pending } else { self.inner.read()? };
        self.quota.fetch_sub(usize::from(matches!(read, Read::Record(_))), Relaxed);
        Ok(read)
    }

    fn position(&self) -> R::Position {
        with_replaced(&self.inner.position(), &self.folder, FOLDER)
    }
}

/// Reads the files in the folder `input` of `top`.
fn job(top: &Path, input: &str, quota: usize, out: &Collected<String>) -> Job {
    fn rationed<S>(inner: S, top: &Path, quota: usize) -> Rationed<S> {
        Rationed { inner, folder: top.join("").display().to_string(), quota: Arc::new(quota.into()) }
    }
    let lines = |path| files::lines(top.join(input).join(path));
    let packed = rationed(lines("packed"), top, quota);
    let watched = rationed(lines("watched").in_blocks_of(60).watch(), top, quota);
    let rotated = rationed(lines("rotated").follow(), top, quota);
    let named = rationed(lines("named/app.log").follow(), top, quota / 3);
    stream!({
        source(packed).uid("packed").sink(collect(out));
        source(watched).uid("watched").sink(collect(out));
        source(rotated).uid("rotated").sink(collect(out));
        source(named).uid("named").sink(collect(out));
    })
}

#[test]
fn positions_by_path_restore_and_then_follow_their_files_to_another_folder() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/golden/live-files");
    let read = fs::read_to_string(golden.join("read.txt")).unwrap();
    let wanted = FILES.into_iter().filter(|file| !file.starts_with("named/app.log."));
    let wanted = sorted(wanted.flat_map(lines_of).collect());
    for (parallelism, quota) in [(1, 0), (2, 3), (3, 1000)] {
        let (mut rig, folder, out) = (Rig::new(), tempfile::tempdir().unwrap(), Collected::new());
        let top = folder.path().canonicalize().unwrap();
        write_files(&top.join("in"));
        rig.config().restore = Some(Stored::at_path(&golden.join("savepoint")).unwrap());
        let run = rig.start(&job(&top, "in", quota, &out), parallelism).unwrap();
        rig.config().restore = Some(rig.savepoint(run));
        fs::rename(top.join("in"), top.join("moved")).unwrap();
        rig.start(&job(&top, "moved", 1000, &out), 2).unwrap();
        assert_eq!(sorted(read.lines().map(String::from).chain(out.take()).collect()), wanted);
        assert!(!rig.take_log().contains("warning"));
    }
}
