//! A savepoint and checkpoints of each format, which every release must open. Once released, their files are never
//! written again, and the stages of their jobs stay as they are: a new kind of state gets a new case.

use crate::support::*;
use millstream::prelude::*;
use millstream_engine::checkpoint::{FORMAT_VERSION, Stored};
use millstream_io::storage::LocalStorage;
use std::path::Path;

mod bounded;
mod case;
mod connectors;
mod job;
mod joins;
mod keyed;
mod lateness;
mod live_files;
mod live_loops;
mod log;
mod pages;
mod patterns;
mod records;
mod statistics;
mod tables;
mod windows;

fn write_savepoint(folder: &Path) {
    let (mut rig, scratch) = (Rig::new(), tempfile::tempdir_in(folder.parent().unwrap()).unwrap());
    rig.use_storage(LocalStorage::new(scratch.path()));
    rig.settings.state_memory = Some(1);
    let run = rig.start(&job::job(Tape::new(job::BEFORE), collect(&Collected::new())), 2).unwrap();
    run.control().stop();
    std::fs::rename(end(run).savepoint.unwrap(), folder).unwrap();
}

#[test]
fn the_savepoint_of_every_format_restores() {
    for format in 1..=FORMAT_VERSION {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/checkpoints/golden/format-{format}"));
        if format == FORMAT_VERSION && !folder.exists() {
            write_savepoint(&folder);
            panic!("format {format} had no golden savepoint; commit the new one at {}", folder.display());
        }
        let (mut rig, output, savepoint) = (Rig::new(), Collected::new(), Stored::at_path(&folder).unwrap());
        savepoint.verify().unwrap();
        rig.config().restore = Some(savepoint);
        // The first new record is late for the windows.
        let tape = Tape::new(job::BEFORE.into_iter().chain([(1, 5), (2, 90)]));
        tape.end();
        end(rig.start(&job::job(tape, collect(&output)), 3).unwrap());
        let expected = [
            "1 in 60..120: 1",
            "1 in 65..95: 1",
            "2 in 60..120: 2",
            "2 in 75..120: 2",
            "3 in 60..120: 1",
            "3 in 70..100: 1",
            "user 1: Profile { last: Some(Some(5)), sightings: {(0, 5): Again { after: -60 }, (0, 10): First, \
             (0, 65): Again { after: 55 }}, wide: 55340232221128654848, share: 0.30000000000000004 }",
            "user 2: Profile { last: Some(Some(90)), sightings: {(0, 20): First, (0, 75): Again { after: 55 }, \
             (0, 90): Again { after: 15 }}, wide: 55340232221128654848, share: 0.30000000000000004 }",
        ];
        assert_eq!(output.take_sorted(), expected);
    }
}
