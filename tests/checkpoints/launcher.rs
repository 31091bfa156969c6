//! Checkpoints through `Job::run` and `JobHandle`, on real threads and in a real folder.

use crate::jobs::{counter, counts};
use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::checkpoint::{LocalStorage, Storage};
use millstream::runtime::{Event, Observer, Permanent};
use millstream::simulator::Output;
use millstream::{ErrorKind, OnSignal};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

fn options(folder: &Path) -> (Options, mpsc::Receiver<Event>) {
    let (mut options, (sender, events)) =
        (Options::default().with_parallelism(2).with_checkpoint_dir(folder), mpsc::channel());
    options.checkpoints.checkpoint_interval = Some(millis(2));
    options.checkpoints.restart_delay = Some(millis(1));
    options.on_signal = Some(OnSignal::Unhandled);
    options.observer = Some(Observer::new(move |event| drop(sender.send(event.clone()))));
    (options, events)
}

fn restarts(events: &mpsc::Receiver<Event>) -> Vec<Span> {
    events
        .try_iter()
        .filter_map(|event| if let Event::Restarting { delay, .. } = event { Some(delay) } else { None })
        .collect()
}

#[test]
fn a_failed_job_restarts_and_a_finished_one_touches_nothing() {
    let (folder, output, tries) = (tempfile::tempdir().unwrap(), Output::default(), Arc::new(AtomicU32::new(0)));
    let (options, events) = options(folder.path());
    let job = stream!({
        source(iter(0..3000u32))
            .inspect(move |&n| assert!(n != 2000 || tries.fetch_add(1, Relaxed) >= 2, "a passing fault"))
            .rebalance()
            .sink(output.sink());
    });
    job.run(&options).unwrap();
    assert_eq!(restarts(&events), [millis(1), millis(2)]);

    let files = || sorted(LocalStorage::new(folder.path()).list().unwrap());
    let before = files();
    job.run(&options).unwrap();
    assert!(matches!(Vec::from_iter(events.try_iter())[..], [Event::AlreadyFinished { .. }]));
    assert_eq!((files(), sorted(output.committed())), (before, Vec::from_iter(0..3000)));
}

#[test]
fn restarts_have_a_limit_and_are_not_tried_for_a_permanent_error() {
    let folder = tempfile::tempdir().unwrap();
    let (options, events) = options(folder.path());
    let job = stream!({
        source(iter(0..1u32)).inspect(|_| panic!("always")).sink(stdout()).uid("out");
    });
    assert_eq!((job.run(&options).unwrap_err().kind(), restarts(&events).len()), (ErrorKind::Panicked, 3));

    let job = crate::jobs::failing(|| Permanent("unreadable".into()).into());
    assert_has(job.run(&options.with_checkpoint_dir(folder.path().join("other"))).unwrap_err(), "unreadable");
    assert_eq!(restarts(&events), []);
}

#[test]
fn a_savepoint_outlives_clean_up_and_its_folder_and_restores_once() {
    let (folder, tape, output) = (tempfile::tempdir().unwrap(), Tape::new(0..50), Output::default());
    let (first, moved, job) = (folder.path().join("first"), folder.path().join("moved"), counter(&tape, &output));
    let stop_after_checkpoints = |options: &Options, events: &mpsc::Receiver<Event>| {
        let handle = job.spawn(options);
        events.try_iter().for_each(drop);
        events.iter().filter(|event| event.is_routine() && output.committed().len() >= 50).take(5).for_each(drop);
        handle.stop();
        handle.wait().unwrap().savepoint.unwrap()
    };
    let (mut options, events) = options(&first);
    let savepoint = stop_after_checkpoints(&options, &events);
    assert_ne!(stop_after_checkpoints(&options, &events), savepoint);
    std::fs::rename(&savepoint, &moved).and_then(|()| std::fs::remove_dir_all(&first)).unwrap();
    assert_has(job.run(&options.clone().with_checkpoint_dir(&moved)).unwrap_err(), "is a savepoint");

    options.checkpoints.restore = Some(moved);
    tape.append(0..50);
    stop_after_checkpoints(&options, &events);
    tape.append(0..50);
    tape.end();
    job.run(&options).unwrap();
    assert_eq!(sorted(output.committed()), counts((0..150).map(|n| n % 50)));
}

#[test]
fn flags_that_cannot_work_are_refused_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    let job = counter(&Tape::new([]), &Output::default());
    let refused = |change: fn(&mut millstream::CheckpointOptions), words: &str| {
        let mut options = options(folder.path()).0;
        change(&mut options.checkpoints);
        let error = job.run(&options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
        assert_has(error, words);
    };
    refused(|flags| flags.checkpoint_dir = None, "--checkpoint-interval needs --checkpoint-dir");
    refused(|flags| flags.checkpoint_dir = Some("ftp://host/state".into()), "`ftp://`");
    #[cfg(not(feature = "s3"))]
    refused(|flags| flags.checkpoint_dir = Some("s3://jobs/state".into()), "feature `s3`");
    refused(|flags| flags.checkpoint_dir = Some("Cargo.toml".into()), "cannot list Cargo.toml");
    refused(|flags| flags.checkpoint_interval = Some(Span::ZERO), "interval must be positive");
    refused(|flags| flags.retained_checkpoints = Some(0), "at least 1");
    refused(|flags| (flags.at_least_once, flags.unaligned_after) = (true, Some(Span::ZERO)), "--unaligned-after");
    refused(|flags| flags.restore = Some("no/such".into()), "no checkpoint or savepoint at no/such");
    refused(|flags| flags.inspect = Some("Cargo.toml".into()), "Cargo.toml is damaged");
    refused(|flags| flags.check_restore = true, "there is no checkpoint in");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
