//! The file sink through kills and restores.

use crate::support::*;
use millstream::prelude::*;
use std::path::Path;

/// The numbers in the visible parts of `folder`, sorted.
pub fn rows(folder: &Path) -> Vec<u32> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let parts = paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("part-"));
    let text: String = parts.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    sorted(text.lines().map(|line| line.parse().unwrap()).collect())
}

fn copy(tape: &Tape<u32>, sink: files::PartFiles) -> Job {
    stream!({
        source(tape.clone()).rebalance().sink(sink);
    })
}

#[test]
fn a_kill_at_each_step_of_a_checkpoint_and_two_restores_commit_each_record_once() {
    for moment in 0.. {
        let (mut rig, tape, folder) = (Rig::new(), Tape::new(0..10), tempfile::tempdir().unwrap());
        let job = copy(&tape, files::jsonl_dir(folder.path()).roll_at_bytes(6));
        let mut run = rig.start(&job, 2).unwrap();
        run.request_checkpoint();
        let is_past_the_end =
            !(0..moment).all(|_| run.awake_actors().first().is_some_and(|&actor| run.step_actor(actor)));
        run.kill();
        tape.append(10..20);
        rig.start(&job, 3).unwrap().kill();
        tape.end();
        end(rig.start(&job, 1).unwrap());
        assert_eq!(rows(folder.path()), Vec::from_iter(0..20), "at step {moment}");
        if is_past_the_end {
            break;
        }
    }
}

#[test]
fn a_part_that_is_open_through_a_hundred_checkpoints_restores_from_the_only_one_kept() {
    let (mut rig, tape, folder) = (Rig::new(), Tape::new([]), tempfile::tempdir().unwrap());
    let job = copy(&tape, files::jsonl_dir(folder.path()).roll_after(hours(1)));
    rig.config().retained = 1;
    let mut run = rig.start(&job, 1).unwrap();
    for record in 0..100 {
        tape.append([record]);
        rig.checkpoint(&mut run);
    }
    tape.append(100..50_000);
    run.settle().unwrap();
    run.kill();
    assert_eq!(rows(folder.path()), [0; 0]);
    tape.end();
    end(rig.start(&job, 2).unwrap());
    assert_eq!(rows(folder.path()), Vec::from_iter(0..50_000));
}

#[test]
fn an_older_savepoint_in_a_new_checkpoint_folder_is_refused_unless_forced_and_overwrites_nothing() {
    let (mut rig, tape, folder) = (Rig::new(), Tape::new([1]), tempfile::tempdir().unwrap());
    let job = copy(&tape, files::jsonl_dir(folder.path()));
    let run = rig.start(&job, 2).unwrap();
    let savepoint = rig.savepoint(run);
    tape.append([2]);
    tape.end();
    end(rig.start(&job, 2).unwrap());

    let mut elsewhere = Rig::new();
    elsewhere.config().restore = Some(savepoint);
    let error = elsewhere.start(&job, 2).err().unwrap();
    assert_has(&error, "--allow-repeated-output");
    assert!(!error.is_transient());
    assert_eq!(rows(folder.path()), [1, 2]);
    elsewhere.config().allow_repeated_output = true;
    end(elsewhere.start(&job, 2).unwrap());
    assert_eq!(rows(folder.path()), [1, 2, 2]);
}
