//! The positions of file sources, and the uncommitted output of the file sink.

use super::case::*;
use crate::support::{Head, Tape};
use millstream::prelude::*;
use millstream::runtime::source::{ListContext, Read, SourceProperties, SplitId, SplitReader};
use millstream_runtime::StageContext;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A source of files whose splits are named without their folder, so that its checkpoint opens anywhere. Until the tape
/// ends, it reads once for each of its rows, which leaves it in the middle of a file.
struct Portable<S> {
    files: S,
    folder: String,
    pace: Tape<Row>,
    /// It passes on the methods that a source need not have.
    is_transparent: bool,
}

pub const FOLDER: &str = "<folder>/";

impl<S> Portable<S> {
    fn new(scene: &Scene, name: &str, text: String, open: impl FnOnce(std::path::PathBuf) -> S) -> Portable<S> {
        let folder = scene.folder.path().canonicalize().unwrap();
        write_below(&folder, [(name, text.into_bytes())]);
        Portable {
            files: open(folder.join(name)),
            folder: folder.join("").display().to_string(),
            pace: scene.tape.clone(),
            is_transparent: false,
        }
    }
}

impl<S: Source> Source for Portable<S> {
    type Record = S::Record;
    type Reader = Paced<S::Reader>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("files").replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(renamed(&self.files.splits()?, &self.folder, FOLDER))
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        if !self.is_transparent {
            return self.splits();
        }
        let known = renamed(context.known(), FOLDER, &self.folder);
        Ok(renamed(&self.files.list_splits(context.with_known(&known))?, &self.folder, FOLDER))
    }

    fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        self.files.sequence_of(split).filter(|_| self.is_transparent)
    }

    fn open(
        &self,
        split: &SplitId,
        position: Option<<S::Reader as SplitReader>::Position>,
        context: &StageContext,
    ) -> Result<Self::Reader> {
        let position = position.map(|position| with_replaced(&position, FOLDER, &self.folder));
        let reader = self.files.open(&SplitId(split.0.replace(FOLDER, &self.folder)), position, context)?;
        Ok(Paced { reader, folder: self.folder.clone(), pace: self.pace.open(split, None, context)? })
    }
}

pub fn renamed(splits: &[SplitId], from: &str, to: &str) -> Vec<SplitId> {
    splits.iter().map(|split| SplitId(split.0.replace(from, to))).collect()
}

/// The position of a followed file holds its path.
pub fn with_replaced<T: Serialize + DeserializeOwned>(position: &T, from: &str, to: &str) -> T {
    let [from, to] = [from, to].map(|text| serde_json::json!(text).to_string().trim_matches('"').to_owned());
    serde_json::from_str(&serde_json::to_string(position).unwrap().replace(&from, &to)).unwrap()
}

struct Paced<R> {
    reader: R,
    folder: String,
    pace: Head<Row>,
}

impl<R: SplitReader> SplitReader for Paced<R> {
    type Record = R::Record;
    type Position = R::Position;

    fn read(&mut self) -> Result<Read<R::Record>> {
        if matches!(self.pace.read()?, Read::Pending) { Ok(Read::Pending) } else { self.reader.read() }
    }

    fn position(&self) -> R::Position {
        with_replaced(&self.reader.position(), &self.folder, FOLDER)
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    number: u32,
    note: String,
}

type Table = files::Files<millstream::formats::Csv<Entry>>;

/// With `cut`, the tables are cut in that way, and not as they were when the checkpoint was taken.
fn file_sources(scene: &Scene, cut: Option<fn(Table) -> Table>) -> Job {
    let recut = |table: Portable<Table>| match cut {
        Some(cut) => Portable { files: cut(table.files), is_transparent: true, ..table },
        None => table,
    };
    // Long enough that a position lies beyond both parts of its fingerprint.
    let note = "x".repeat(200);
    let csv = |count| (0..count).fold("number;note\n".to_owned(), |text, n| text + &format!("{n};\"{note}\n\"\n"));
    let objects = Vec::from_iter((0..12).map(|n| format!(r#"{{"number":{n},"note":"{note}"}}"#)));
    let lines = objects.join("\n") + "\n";
    let table = Portable::new(scene, "a.csv", csv(12), files::csv::<Entry>);
    let finished = Portable::new(scene, "b.csv", csv(2), files::csv::<Entry>);
    let blocks = Portable::new(scene, "c.csv", csv(24), |path| files::csv::<Entry>(path).in_blocks_of(2600));
    let [table, finished, blocks] = [table, finished, blocks].map(recut);
    let jsonl = Portable::new(scene, "d.jsonl", lines.clone(), files::jsonl::<Entry>);
    let array = Portable::new(scene, "e.json", format!("[{}]", objects.join(",\n")), files::jsonl::<Entry>);
    let followed = Portable::new(scene, "f.log", lines, |path| files::jsonl::<Entry>(path).follow());
    let log = &scene.log;
    stream!({
        source(table).map(|entry| entry.number).sink(log.of("csv"));
        source(finished).map(|entry| entry.number).sink(log.of("finished"));
        source(blocks).map(|entry| entry.number).sink(log.of("blocks"));
        source(jsonl).map(|entry| entry.number).sink(log.of("jsonl"));
        source(array).map(|entry| entry.number).sink(log.of("array"));
        source(followed).map(|entry| entry.number).sink(log.of("followed"));
    })
}

#[test]
fn positions_in_files_restore() {
    check("file-sources", |scene| file_sources(scene, None));
}

#[test]
fn positions_in_files_restore_with_other_blocks() {
    check("file-sources", |scene| file_sources(scene, Some(Table::in_parallel)));
    check("file-sources", |scene| file_sources(scene, Some(|table| table.in_blocks_of(300))));
}

#[test]
fn uncommitted_parts_are_published() {
    check("file-sinks", |scene| {
        let (ended, open) = (scene.output().join("ended"), scene.output().join("open"));
        stream!({
            let rows = source(scene.rows());
            rows.rebalance().sink(files::jsonl_dir(ended).partition_by(|r: &Row| format!("key={}", r.0))).uid("ended");
            rows.rebalance().sink(files::jsonl_dir(open).roll_after(hours(1))).uid("open");
        })
    });
}
