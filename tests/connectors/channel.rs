use crate::{eventually, workers};
use millstream::prelude::*;
use std::sync::mpsc::TrySendError;

#[test]
fn each_record_wakes_the_job_and_the_last_sender_ends_it() {
    let ((sender, input), out) = (channel(1), Collected::new());
    let job = stream!({
        source(input).sink(collect(&out));
    });
    let (running, second) = (job.spawn(&workers(2)), sender.clone());
    drop(sender);
    for number in 0..200 {
        second.send(number).unwrap();
        eventually(|| out.len() > number);
    }
    drop(second);
    running.wait().unwrap();
    assert_eq!(out.take(), Vec::from_iter(0..200));
    assert!(job.run(&workers(1)).unwrap_err().to_string().contains("cannot replay"));
}

#[test]
fn partitions_keep_their_own_order() {
    let ((senders, input), out) = (channels(3, 4), Collected::new());
    let job = stream!({
        source(input).sink(collect(&out));
    });
    std::thread::scope(|threads| {
        for (partition, sender) in senders.into_iter().enumerate() {
            threads.spawn(move || (0..2000).for_each(|number| sender.send((partition, number)).unwrap()));
        }
        job.run(&workers(2)).unwrap();
    });
    let mut records = out.take();
    records.sort_by_key(|(partition, _)| *partition);
    assert_eq!(records, Vec::from_iter((0..3).flat_map(|partition| (0..2000).map(move |n| (partition, n)))));
}

#[test]
fn the_queue_is_bounded_and_a_job_that_fails_releases_its_senders() {
    let (sender, input) = channel(2);
    let job = stream!({
        source(input).sink(for_each(|number: u8| assert!(number < 2)));
    });
    assert_eq!([1, 2, 3].map(|number| sender.try_send(number)), [Ok(()), Ok(()), Err(TrySendError::Full(3))]);
    let running = job.spawn(&workers(1));
    while sender.send(0).is_ok() {}
    assert!(running.wait().is_err());
}

#[test]
fn a_run_that_fails_releases_its_senders_even_if_it_never_read() {
    let ((sender, input), not_a_folder) = (channel::<u8>(1), tempfile::NamedTempFile::new().unwrap());
    let job = stream!({
        source(input).sink(files::jsonl_dir(&not_a_folder));
    });
    let running = job.spawn(&workers(1));
    while sender.send(0).is_ok() {}
    assert!(running.wait().unwrap_err().to_string().contains("needs a folder"));
}

#[test]
fn every_send_that_succeeded_counts_after_a_stop_or_a_drain() {
    for (parallelism, drains) in [(1, false), (3, false), (1, true), (3, true)] {
        let (folder, (sender, input), out) = (tempfile::tempdir().unwrap(), channel(20_000), Collected::new());
        let job = stream!({
            source(input).key_by(|n: &u32| n % 10).fold(0u32, |count, _| *count += 1).sink(collect(&out));
        });
        let running = job.spawn(&workers(parallelism).with_checkpoint_dir(folder.path()));
        (0..100_000).for_each(|n| sender.send(n).unwrap());
        let racing = std::thread::spawn(move || (0..).take_while(|&n| sender.send(n).is_ok()).count());
        if drains {
            running.drain()
        } else {
            running.stop()
        }
        running.wait().unwrap();
        assert_eq!(out.len(), 100_000 + racing.join().unwrap());
    }
}

#[test]
fn a_partition_whose_sender_was_dropped_is_read_again_in_the_next_run() {
    let (mut rig, out) = (crate::support::stepped(4), Collected::new());
    for number in [1, 2] {
        let (mut senders, input) = channels::<u32>(2, 4);
        let job = stream!({
            source(input).uid("numbers").sink(collect(&out));
        });
        senders.remove(0).send(number).unwrap();
        let mut run = rig.start(&job, 2);
        run.settle().unwrap();
        crate::support::stop(run);
    }
    assert_eq!(out.take(), [1, 2]);
}

#[test]
fn a_job_that_cannot_restart_reports_why_it_failed() {
    let (folder, (sender, input)) = (tempfile::tempdir().unwrap(), channel::<u8>(1));
    let job = stream!({
        source(input).sink(for_each(|_| panic!("the real cause")));
    });
    let mut options = workers(1).with_checkpoint_dir(folder.path());
    options.checkpoints.restart_delay = Some(millis(1));
    sender.send(0).unwrap();
    assert!(job.run(&options).unwrap_err().cause().to_string().contains("the real cause"));
}
