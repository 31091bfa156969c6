//! A checkpoint in the middle of a row group, with a part of staged rows that is still open. It is never written again.

use crate::services::plain;
use crate::support::{Tick, debugged, read};
use millstream::prelude::*;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

const ROWS: u32 = 300;

fn job(folder: &Path) -> Job {
    stream!({
        source(files::parquet::<Tick>(folder.join("input")))
            .uid("input")
            .sink(files::parquet_dir(folder.join("output")))
            .uid("output");
    })
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

#[test]
fn a_stored_checkpoint_resumes_its_row_group_and_publishes_its_staged_rows() {
    let folder = TempDir::new().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/parquet/golden-2"), folder.path());
    job(folder.path()).run(&plain().with_parallelism(1).with_checkpoint_dir(folder.path().join("checkpoint"))).unwrap();
    assert_eq!(crate::support::parts(folder.path().join("output")).len(), 2);
    assert_eq!(read::<Tick>(folder.path().join("output")), debugged((0..ROWS).map(Tick::new)));
}
