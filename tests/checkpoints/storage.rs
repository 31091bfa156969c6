//! Kills, faults and damage at every operation of the storage, and rival runs on one folder.

use crate::jobs::{counter, counts};
use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::checkpoint::{Fault, MemoryStorage, Operation, Storage};
use millstream::simulator::Output;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const KEYS: u32 = 200;

/// Every key once, and then a few again, so that the second checkpoint is a delta.
fn input(records: u32) -> impl Iterator<Item = u32> + Clone {
    (0..records).map(|n| n % KEYS)
}

/// A rig with two checkpoints of the first 210 records.
fn prepared() -> (Rig, Tape<u32>, Output<(u32, u64)>, Job) {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(input(KEYS)), Output::default());
    let job = counter(&tape, &output);
    let mut run = rig.start(&job, 2).unwrap();
    rig.checkpoint(&mut run);
    tape.append(0..10);
    rig.checkpoint(&mut run);
    run.kill();
    (rig, tape, output, job)
}

/// The storage, with `fault` at its operations whose numbers are in `range`, and the count of operations.
fn faulty(rig: &Rig, range: std::ops::Range<usize>, fault: Fault) -> (MemoryStorage, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let own = Arc::clone(&count);
    (rig.storage.with_faults(move |_, _| range.contains(&own.fetch_add(1, Relaxed)).then_some(fault)), count)
}

#[test]
fn a_kill_or_a_fault_at_any_operation_loses_and_repeats_nothing() {
    for (fault, lasts) in [(Fault::Refused, usize::MAX), (Fault::Refused, 1), (Fault::Unconfirmed, 1)] {
        for (first, cuts_power) in (0..).flat_map(|first| [(first, false), (first, true)]) {
            let (mut rig, tape, output, job) = prepared();
            let (storage, count) = faulty(&rig, first..lasts.saturating_add(first), fault);
            rig.use_storage(storage);
            rig.config().retained = 1;
            tape.append(10..20);
            if let Ok(mut run) = rig.start(&job, 3) {
                run.request_checkpoint();
                run.settle().unwrap();
                run.kill();
            }
            if cuts_power {
                rig.storage.cut_power();
            }
            rig.use_storage(rig.storage.clone());
            tape.end();
            end(rig.start(&job, 1).unwrap());
            assert_eq!(sorted(output.committed()), counts(input(220)), "{fault:?} at operation {first}");
            if count.load(Relaxed) <= first {
                assert!(first > 20, "only {first} operations");
                break;
            }
        }
    }
}

#[test]
fn a_flipped_bit_a_cut_or_a_missing_file_is_reported_by_name() {
    let (mut rig, _, output, job) = prepared();
    let files = rig.storage.files();
    let latest = files.keys().rfind(|name| name.starts_with("manifest")).unwrap();
    let needed: Vec<_> = files.iter().filter(|(name, _)| name.starts_with("keys") || *name == latest).collect();
    assert_eq!(needed.len(), 5, "a manifest, and a full set and a delta for each subtask");
    for (name, intact) in needed {
        let flipped =
            |at: usize| Vec::from_iter((0..).zip(intact).map(|(i, byte)| byte ^ (u8::from(i == at) << (at % 8))));
        let places = (0..24).chain((24..intact.len()).step_by(37)).chain([intact.len() - 1]);
        let damaged = places.flat_map(|at| [flipped(at), intact[..at].to_vec()]).chain([[&intact[..], &[0]].concat()]);
        for bytes in damaged.map(Some).chain(name.starts_with("keys").then_some(None)) {
            let copy = MemoryStorage::default();
            files.iter().for_each(|(name, bytes)| copy.overwrite(name, bytes.clone()));
            bytes.map_or_else(|| copy.delete(name).unwrap(), |bytes| copy.overwrite(name, bytes));
            rig.use_storage(copy);
            assert_has(rig.refusal(&job), name);
        }
    }
    assert_eq!(output.committed().len(), 210);
}

#[test]
fn a_newer_format_is_refused_and_lost_manifests_are_no_fresh_start() {
    let (mut rig, _, _, job) = prepared();
    let mut bytes = rig.storage.files()["manifest-0000000003"].clone();
    bytes[8] = 99;
    rig.storage.overwrite("manifest-0000000003", bytes);
    assert_has(rig.refusal(&job), "manifest-0000000003 has format 99");
    rig.storage
        .files()
        .keys()
        .filter(|name| name.starts_with("manifest"))
        .for_each(|name| rig.storage.delete(name).unwrap());
    assert_has(rig.refusal(&job), "no manifest");
}

#[test]
fn the_checkpoint_before_a_damaged_one_can_be_restored_on_purpose() {
    let (mut rig, tape, output, job) = prepared();
    rig.storage.overwrite("manifest-0000000003", b"junk".into());
    let older = millstream_engine::checkpoint::Stored::named(Arc::new(rig.storage.clone()), "manifest-0000000002");
    rig.config().restore = Some(older.unwrap());
    assert_has(rig.refusal(&job), "--allow-repeated-output");
    rig.config().allow_repeated_output = true;
    tape.end();
    end(rig.start(&job, 2).unwrap());
    assert_eq!(sorted(output.committed().split_off(210)), Vec::from_iter((0..10).map(|key| (key, 2))));
}

#[test]
fn a_full_disk_fails_checkpoints_and_the_first_that_succeeds_holds_everything() {
    let (mut rig, tape, output, job) = prepared();
    let is_full = Arc::new(AtomicBool::new(false));
    let own = Arc::clone(&is_full);
    let refuse =
        move |operation, _: &str| (own.load(Relaxed) && operation == Operation::Write).then_some(Fault::Refused);
    rig.use_storage(rig.storage.with_faults(refuse));
    let mut run = rig.start(&job, 2).unwrap();
    let before = rig.storage.files();
    is_full.store(true, Relaxed);
    tape.append(10..20);
    run.settle().unwrap();
    run.request_checkpoint();
    run.settle().unwrap();
    assert_has(rig.take_log(), "checkpoint 3 failed: cannot write memory:/keys-2-3-");
    assert_eq!((rig.storage.files(), output.committed().len()), (before, 210));

    is_full.store(false, Relaxed);
    rig.clock.advance(seconds(1));
    rig.checkpoint(&mut run);
    assert_eq!(sorted(output.committed()), counts(input(220)));

    is_full.store(true, Relaxed);
    tape.end();
    let error = (0..20).find_map(|_| {
        rig.clock.advance(minutes(1));
        run.settle().err()
    });
    assert_has(error.unwrap(), "11 checkpoints have failed in a row");
}

#[test]
fn with_one_checkpoint_kept_of_a_hundred_clean_up_spares_what_it_refers_to() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(0..20_000), Output::default());
    rig.config().retained = 1;
    let job = counter(&tape, &output);
    let mut run = rig.start(&job, 2).unwrap();
    let full = rig.checkpoint(&mut run);
    for key in 0..100 {
        tape.append([key]);
        assert!(rig.checkpoint(&mut run) < full / 500);
    }
    run.kill();
    let files = rig.storage.files().into_keys().partition::<Vec<_>, _>(|name| name.starts_with("manifest"));
    assert_eq!((files.0.len(), files.1.len()), (1, 102));

    tape.append([99, 19_999]);
    tape.end();
    end(rig.start(&job, 3).unwrap());
    assert_eq!(sorted(output.committed().split_off(20_100)), [(99, 3), (19_999, 2)]);
    assert!(rig.storage.files().len() <= 4);
}

#[test]
fn a_run_that_was_taken_over_commits_nothing_more_even_once_its_number_is_free() {
    for checkpoints_since in [0, 5] {
        let (mut rig, tape, output, job) = prepared();
        rig.config().retained = 1;
        let mut old = rig.start(&job, 2).unwrap();
        let mut new = rig.start(&job, 3).unwrap();
        (0..checkpoints_since).for_each(|_| assert!(rig.checkpoint(&mut new) > 0));
        tape.append(10..20);
        old.settle().unwrap();
        old.request_checkpoint();
        let error = old.settle().unwrap_err();
        assert_has(&error, "a newer run has taken over");
        assert!(!error.is_transient());
        assert_eq!(output.committed().len(), 210);

        new.kill();
        tape.end();
        end(rig.start(&job, 1).unwrap());
        assert_eq!(sorted(output.committed()), counts(input(220)));
    }
}

#[test]
fn a_takeover_between_any_two_operations_of_another_run_loses_and_repeats_nothing() {
    for moment in 0.. {
        let (mut rig, tape, output, job) = prepared();
        rig.config().retained = 1;
        tape.append(10..20);
        let (count, rival) =
            (Arc::new(AtomicUsize::new(0)), std::sync::Mutex::new((job.clone(), rig.settings.clone())));
        let own = Arc::clone(&count);
        rig.use_storage(rig.storage.with_faults(move |_, _| {
            if own.fetch_add(1, Relaxed) == moment {
                let (job, settings) = &*rival.lock().unwrap();
                let mut rival = millstream_engine::host::SteppedJob::new(job.pipeline().unwrap(), settings).unwrap();
                for _ in 0..moment % 3 {
                    rival.settle().unwrap();
                    rival.request_checkpoint();
                }
                rival.settle().unwrap();
                rival.kill();
            }
            None
        }));
        if let Ok(mut run) = rig.start(&job, 3) {
            run.request_checkpoint();
            run.settle().err().into_iter().for_each(|error| assert_has(error, "taken over"));
            run.kill();
        }
        rig.use_storage(rig.storage.clone());
        tape.end();
        end(rig.start(&job, 1).unwrap());
        assert_eq!(sorted(output.committed()), counts(input(220)), "at operation {moment}");
        if count.load(Relaxed) <= moment {
            break;
        }
    }
}

#[test]
fn a_stalled_storage_stops_records_only_once_its_queue_is_full() {
    let (mut rig, tape, sink) = (Rig::new(), Tape::new(0..150u32), Turnstile::default());
    let job = stream!({
        source(tape.clone()).key_by(|key| *key).map_with_state("x".repeat(1 << 20), |_, _| ()).sink(sink.clone());
    });
    sink.allow(u64::MAX);
    let mut run = rig.start(&job, 1).unwrap();
    run.request_checkpoint();
    // The coordinator starts the checkpoint, and then writes nothing until the end.
    run.step_actor(0);
    while run.step_actor(1) {}
    tape.append((0..150).rev());
    while run.step_actor(1) {}
    assert!((150 + 80..150 + 100).contains(&sink.passed()), "{}", sink.passed());
    run.settle().unwrap();
    assert_eq!(sink.passed(), 300);
    assert!(rig.latest().bytes() > 150 << 20);
}
