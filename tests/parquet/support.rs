//! Python with DuckDB and PyArrow, and jobs that read or write all of something.

use crate::services::Events;
use millstream::JobError;
use millstream::prelude::*;
use millstream::runtime::source::BadRecord;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Runs `script` in `folder`, and gives what it prints.
#[track_caller]
pub fn python(folder: impl AsRef<Path>, script: &str) -> String {
    let program = std::env::var("PARQUET_TEST_PYTHON").unwrap_or("python3".into());
    let imports = "import datetime as dt, decimal, duckdb, pyarrow as pa, pyarrow.parquet as pq, uuid\n";
    let output =
        Command::new(program).args(["-c", &format!("{imports}{script}")]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}\nsee .ci/install", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn written_by(script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    python(&folder, script);
    folder
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tick {
    pub id: u32,
    pub name: String,
}

impl Tick {
    pub fn new(id: u32) -> Tick {
        Tick { id, name: format!("n{}", id % 7) }
    }
}

pub struct Outcome {
    pub records: Vec<String>,
    pub bad: Vec<BadRecord>,
    pub log: String,
}

#[track_caller]
pub fn try_read<S: Source<Record: std::fmt::Debug>>(input: S) -> Result<Outcome, JobError> {
    let (good, bad, events) = (Collected::new(), Collected::new(), Events::default());
    let job = stream!({
        let (records, dead_letters) = try_source(input);
        records.map(|record| format!("{record:?}")).sink(collect(&good));
        dead_letters.sink(collect(&bad));
    });
    job.run(&events.options().with_parallelism(1))?;
    Ok(Outcome { records: good.take(), bad: bad.take(), log: events.text() })
}

#[track_caller]
pub fn read<T: std::fmt::Debug + serde::de::DeserializeOwned + 'static>(path: impl AsRef<Path>) -> Vec<String> {
    let Outcome { records, bad, .. } = try_read(files::parquet::<T>(path.as_ref())).unwrap();
    assert_eq!(bad, []);
    records
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug + serde::de::DeserializeOwned + 'static>(path: impl AsRef<Path>) -> String {
    try_read(files::parquet::<T>(path.as_ref())).err().expect("it was read").to_string()
}

pub fn debugged<T: std::fmt::Debug>(records: impl IntoIterator<Item = T>) -> Vec<String> {
    records.into_iter().map(|record| format!("{record:?}")).collect()
}

/// The published files, in order.
pub fn parts(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| !path.file_name().unwrap().to_str().unwrap().starts_with('.'));
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { parts(path) } else { vec![path] }).collect()
}
