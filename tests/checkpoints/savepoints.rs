//! A savepoint needs no other file, and one that cannot be written leaves nothing behind.

use crate::files::rows;
use crate::jobs::{Reading, counter};
use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::checkpoint::{Fault, Operation};
use millstream::simulator::Output;
use millstream_engine::checkpoint::Stored;
use millstream_engine::host::check_restore;
use std::path::Path;

fn copying(tape: &Tape<u32>, output: &Path) -> Job {
    stream!({
        source(tape.clone()).uid("in").rebalance().sink(files::jsonl_dir(output)).uid("out");
    })
}

/// Release 0.1 took the golden savepoint after the first ten numbers. It names parts that its stop then committed.
#[test]
fn a_savepoint_restores_into_a_new_output_folder() {
    let (mut rig, tape, old) = (Rig::new(), Tape::new(0..10), tempfile::tempdir().unwrap());
    let run = rig.start(&copying(&tape, old.path()), 2).unwrap();
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/golden/committed-parts");
    let savepoints = [rig.savepoint(run), Stored::at_path(&released).unwrap()];
    assert_eq!(rows(old.path()), Vec::from_iter(0..10));
    tape.append(10..20);
    tape.end();
    for savepoint in savepoints {
        let (mut rig, new) = (Rig::new(), tempfile::tempdir().unwrap());
        rig.config().restore = Some(savepoint);
        let job = copying(&tape, new.path());
        check_restore(job.pipeline().unwrap(), &rig.settings).unwrap().verdict().unwrap();
        end(rig.start(&job, 3).unwrap());
        assert_eq!(rows(new.path()), Vec::from_iter(10..20));
    }
}

#[test]
fn the_check_refuses_a_checkpoint_whose_uncommitted_parts_are_elsewhere_and_changes_nothing() {
    let (mut rig, tape, [old, new]) = (Rig::new(), Tape::new(0..10), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let mut run = rig.start(&copying(&tape, old.path()), 2).unwrap();
    rig.checkpoint(&mut run);
    run.kill();
    let job = copying(&tape, new.path());
    let refusal = check_restore(job.pipeline().unwrap(), &rig.settings).unwrap().verdict().unwrap_err().to_string();
    assert_has(&refusal, "holds output that may not be committed");
    assert_has(rig.start(&job, 2).err().unwrap(), "holds output that may not be committed");
    assert_eq!(std::fs::read_dir(new.path()).unwrap().count(), 0);
}

#[test]
fn a_savepoint_that_fills_the_disk_is_deleted_and_the_job_can_resume() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(0..100), Output::default());
    // Only a savepoint's manifest has the number 1, once the run has claimed the folder.
    let job = counter(&tape, &output);
    rig.start(&job, 2).unwrap().kill();
    let is_savepoint = |operation, name: &str| operation == Operation::Publish && name == "manifest-0000000001";
    rig.use_storage(
        rig.storage.with_faults(move |operation, name| is_savepoint(operation, name).then_some(Fault::Refused)),
    );
    let mut run = rig.start(&job, 2).unwrap();
    run.control().stop();
    assert_has(run.settle().unwrap_err(), "can resume, but has no savepoint");
    assert!(!rig.storage.files().keys().any(|name| name.contains("savepoint")));
    tape.end();
    end(rig.start(&job, 1).unwrap());
    assert_eq!(output.committed().len(), 100);
}

#[test]
fn damage_to_a_file_comes_with_the_way_out() {
    for (is_shared, advice) in [(true, "since they share such files"), (false, "is sound; to go back to it")] {
        let (mut rig, tape, output) = (Rig::new(), Tape::new(0..100), Output::default());
        let job = counter(&tape, &output);
        let mut run = rig.start(&job, 1).unwrap();
        rig.checkpoint(&mut run);
        tape.append([1]);
        rig.checkpoint(&mut run);
        run.kill();
        let files = Vec::from_iter(rig.storage.files().into_keys().filter(|name| name.starts_with("keys")));
        rig.storage.overwrite(&files[usize::from(!is_shared)], b"damaged".to_vec());
        assert_has(rig.refusal(&job), advice);
    }
}

#[test]
fn a_time_to_live_that_an_upgrade_adds_expires_the_keys_that_were_restored() {
    for follows_clock in [false, true] {
        let (mut rig, tape) = (Rig::new(), Tape::<Reading>::new((0..50).map(|key| (key, 100))));
        let job = |has_ttl: bool| {
            stream!({
                let keys = source(tape.clone().watermarks(|r| r.1, monotonous())).uid("in").key_by(|r| r.0);
                let keys = if !has_ttl {
                    keys
                } else if follows_clock {
                    keys.expire_after_processing_time(minutes(1))
                } else {
                    keys.expire_after(minutes(1))
                };
                keys.dedup().uid("seen").sink(for_each(drop));
            })
        };
        let run = rig.start(&job(false), 2).unwrap();
        rig.savepoint(run);
        let mut run = rig.start(&job(true), 3).unwrap();
        let mut keys_at = |time: Span| {
            tape.append([(0, time.as_millis())]);
            rig.clock.set(time.as_millis());
            run.settle().unwrap();
            run.stats().iter().map(|stats| stats.keys).sum::<u64>()
        };
        assert_eq!([keys_at(seconds(50)), keys_at(seconds(70))], [50, 1]);
    }
}

#[test]
fn two_windows_that_fire_one_timer_in_a_step_commit_each_result_once_at_the_end() {
    for steps in (0..400).step_by(13) {
        let (mut rig, folder) = (Rig::new(), tempfile::tempdir().unwrap());
        rig.settings.batch_records = 1;
        let job = stream!({
            source(iter(0..60i64).watermarks(|time| *time, out_of_order(hours(1))))
                .key_by(|time| time % 3)
                .window(tumbling(millis(6)))
                .aggregate(count())
                .key_by(|_| 0u8)
                .window(tumbling(millis(12)))
                .aggregate(sum(|first| first.value))
                .map(|second| second.window.start * 100 + second.value as i64)
                .sink(files::jsonl_dir(folder.path()));
        });
        let mut run = rig.launch(&job, 2).unwrap();
        for step in 0..steps {
            run.step();
            if step % 40 == 20 {
                run.request_checkpoint();
            }
        }
        if run.outcome().is_none() {
            run.kill();
            end(rig.start(&job, 3).unwrap());
        }
        assert_eq!(rows(folder.path()), [12, 1212, 2412, 3612, 4812], "after {steps} steps");
    }
}

#[test]
fn slow_records_do_not_slow_the_saving_of_keys() {
    let (mut rig, tape) = (Rig::new(), Tape::new(0..20_000u32));
    let (clock, slow_records) = (rig.clock.clone(), Collected::new());
    let job = stream!({
        source(tape.clone())
            .key_by(|key| key % 20_000)
            .map_with_state(0u8, move |_, key| (key >= 20_000).then(|| clock.advance(millis(1))))
            .filter(Option::is_some)
            .sink(collect(&slow_records));
    });
    let mut run = rig.start(&job, 1).unwrap();
    tape.append(20_000..100_000);
    while slow_records.len() < 5000 {
        run.step();
    }
    let started = slow_records.len();
    run.request_checkpoint();
    while !rig.take_events().iter().any(|event| event.is_routine()) {
        run.step();
    }
    assert!(slow_records.len() - started < 1000, "{} records came first", slow_records.len() - started);
}
