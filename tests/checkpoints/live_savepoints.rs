//! Savepoints that are taken while the job goes on.

use crate::files::rows;
use crate::jobs::{counter, counts};
use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::checkpoint::{Fault, Storage};
use millstream::simulator::Output;
use millstream_engine::checkpoint::Stored;
use millstream_engine::host::SteppedJob;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

fn take(rig: &Rig, run: &mut SteppedJob) -> Stored {
    let answer = run.control().savepoint();
    run.settle().unwrap();
    assert!(answer.is_ready());
    open(rig, answer.wait().unwrap().trim_start_matches("memory:/").trim_end_matches('/')).unwrap()
}

fn open(rig: &Rig, folder: &str) -> Result<Stored> {
    Stored::latest(rig.storage.folder(folder))
}

fn folders(rig: &Rig) -> BTreeSet<String> {
    rig.storage.files().keys().filter_map(|name| Some(name.split_once('/')?.0.to_owned())).collect()
}

fn sums(tape: &Tape<u32>, output: &Path) -> Job {
    stream!({
        source(tape.clone())
            .key_by(|_| ())
            .fold(0, |sum: &mut u32, n| *sum += n)
            .map(|(_, sum)| sum)
            .sink(files::jsonl_dir(output).roll_after(days(1)));
    })
}

#[test]
fn a_second_job_starts_from_a_savepoint_while_the_first_goes_on() {
    let (mut rig, tape, [first, second]) =
        (Rig::new(), Tape::new([1, 2]), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let mut run = rig.start(&sums(&tape, first.path()), 2).unwrap();
    let savepoint = take(&rig, &mut run);
    assert_eq!(rows(first.path()), [1, 3], "the savepoint leaves out output that is not committed");

    let mut other = Rig::new();
    (other.config().restore, other.config().is_fork, other.config().process_id) =
        (Some(savepoint.clone()), true, Some(7));
    tape.append([3]);
    let mut forked = other.start(&sums(&tape, second.path()), 3).unwrap();
    other.checkpoint(&mut forked);
    forked.kill();
    assert_has(other.latest(), "job 0000000000000007");
    tape.append([4]);
    tape.end();
    end(other.start(&sums(&tape, second.path()), 1).unwrap());
    assert_has(other.latest(), "job 0000000000000007");
    end(run);
    assert_eq!([rows(first.path()), rows(second.path())], [vec![1, 3, 6, 10], vec![6, 10]]);

    let config = rig.config();
    (config.restore, config.is_fork, config.allow_repeated_output) = (Some(savepoint), true, true);
    assert_has(rig.refusal(&sums(&tape, second.path())), "a checkpoint folder of its own");
}

#[test]
fn a_kill_at_any_step_harms_neither_the_job_nor_an_older_savepoint() {
    for state_memory in [None, Some(1)] {
        let mut unfinished = 0;
        for operations in 0.. {
            let (mut rig, tape, output) = (Rig::new(), Tape::new(0..40), Output::default());
            let (job, left) = (counter(&tape, &output), Arc::new(AtomicUsize::new(usize::MAX)));
            let countdown = Arc::clone(&left);
            // Once the process is dead, none of its operations has an effect, and so neither has its clean-up.
            let is_dead =
                move || countdown.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1)).is_err();
            rig.use_storage(rig.storage.with_faults(move |_, _| is_dead().then_some(Fault::Refused)));
            rig.settings.state_memory = state_memory;
            let mut run = rig.start(&job, 2).unwrap();
            let older = take(&rig, &mut run);
            tape.append(20..60);
            run.settle().unwrap();
            left.store(operations, Ordering::Relaxed);
            let answer = run.control().savepoint();
            while left.load(Ordering::Relaxed) > 0 && run.step() {}
            run.kill();
            unfinished += folders(&rig).iter().filter(|folder| open(&rig, folder).is_err()).count();

            rig.use_storage(rig.storage.clone());
            tape.end();
            end(rig.start(&job, 3).unwrap());
            assert_eq!(sorted(output.committed()), counts((0..40).chain(20..60)), "after {operations} operations");
            older.verify().unwrap();
            for folder in folders(&rig) {
                open(&rig, &folder).and_then(|savepoint| savepoint.verify()).unwrap();
            }
            if answer.wait().is_ok() && left.load(Ordering::Relaxed) > 0 {
                break;
            }
        }
        assert!(unfinished > 0);
    }
}

#[test]
fn a_schedule_keeps_its_latest_savepoints_over_restarts_and_all_that_were_asked_for() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(0..10), Output::default());
    (rig.config().savepoint_interval, rig.config().retained_savepoints) = (Some(hours(1)), 2);
    let mut taken = Vec::new();
    for round in 0..4 {
        let mut run = rig.start(&counter(&tape, &output), 2).unwrap();
        if round == 0 {
            take(&rig, &mut run);
        }
        for _ in 0..2 {
            rig.clock.advance(minutes(30));
            run.settle().unwrap();
        }
        taken.extend(
            rig.take_log().lines().filter_map(|line| line.strip_prefix("took a savepoint at ")).map(String::from),
        );
        run.kill();
    }
    assert_eq!(taken.len(), 5);
    let names = [0, 3, 4].map(|place| taken[place].trim_start_matches("memory:/").trim_end_matches('/').to_owned());
    assert_eq!(folders(&rig), BTreeSet::from(names));
}

#[test]
fn a_savepoint_that_cannot_be_taken_is_an_error_and_the_job_goes_on() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(0..10), Output::default());
    let is_savepoint = |name: &str| name == "manifest-0000000001";
    rig.start(&counter(&tape, &output), 2).unwrap().kill();
    let publish = millstream::runtime::checkpoint::Operation::Publish;
    rig.use_storage(
        rig.storage
            .with_faults(move |operation, name| (operation == publish && is_savepoint(name)).then_some(Fault::Refused)),
    );
    let mut run = rig.start(&counter(&tape, &output), 2).unwrap();
    let answer = run.control().savepoint();
    run.settle().unwrap();
    assert_has(answer.wait().unwrap_err(), "cannot write");
    assert!(folders(&rig).is_empty());
    tape.end();
    end(run);
    assert_eq!(output.committed().len(), 10);

    let handle = counter(&Tape::new([]), &output).spawn(&Options::default());
    assert_has(handle.savepoint().wait().unwrap_err(), "needs --checkpoint-dir");
    handle.drain();
    while !handle.has_ended() {
        std::thread::yield_now();
    }
    assert_has(handle.savepoint().wait().unwrap_err(), "has ended");
}
