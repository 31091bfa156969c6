//! What the page says of a job that is in trouble, or over.

use crate::browser::Browser;
use crate::support::{eventually, serve, watched};
use crate::troubles::{Gate, SlowStorage, impatient, into_gate, through_gate};
use millstream::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn a_stuck_sink_is_named_and_a_stop_is_shown() {
    let gate = Gate::default();
    let (running, address) = serve(&into_gate(&gate), impatient(2));
    let mut page = Browser::open(address);
    page.find("#state", "Stuck");
    page.find(".finding.bad", "of report (");
    page.find(".stage.bad", "report");
    page.find(".finding.limit", "report (");
    page.photograph("stuck");
    gate.set_open(true);
    page.find("#state", "Running");
    running.stop();
    page.find("#state", "Stopped");
    page.find(".finding", "Its savepoint is at ");
    page.photograph("stopped");
}

#[test]
fn a_closure_that_never_returns_is_named_and_so_is_the_error_that_follows() {
    let mut options = impatient(2);
    (options.checkpoints.checkpoint_timeout, options.checkpoints.tolerated_checkpoint_failures) =
        (Some(seconds(3)), Some(3));
    let (_running, address) = serve(&through_gate(&Gate::default()), options);
    let mut page = Browser::open(address);
    page.find(".stage.bad", "lookup");
    page.find("#state", "Failed");
    page.find(".finding.bad", "has been in one call");
    page.photograph("failed");
}

#[test]
fn a_page_that_stays_open_sees_a_restart_a_restore_and_the_recovery() {
    let (reading, fails) = (Gate::default(), Arc::new(AtomicBool::new(false)));
    let (mut options, own) = (impatient(2), Arc::clone(&fails));
    options.checkpoints.storage = Some(Arc::new(SlowStorage(Arc::default(), reading.clone())));
    options.checkpoints.restart_delay = Some(seconds(8));
    let job = stream!({
        source(iter(0..i64::MAX).watermarks(|n| *n * 1000, monotonous()))
            .sink(for_each(move |_| assert!(!own.swap(false, Ordering::Relaxed), "the database is away")));
    });
    reading.set_open(true);
    let (running, address) = serve(&job, options.clone());
    let mut page = Browser::open(address);
    page.find("#checkpoints td", "completed");
    page.find("#splits", "flowing");
    fails.store(true, Ordering::Relaxed);
    page.find("#state", "Restarting in ");
    page.find(".finding.warning", "the database is away");
    assert!(page.texts(".task .badge, #splits").is_empty());
    page.photograph("restarting");
    page.find(".finding.past", "Recovered");
    assert!(page.texts(".finding.bad, .finding.warning").is_empty());

    drop(running);
    reading.set_open(false);
    (options.monitor.ui, options.checkpoints.checkpoint_interval) = (Some(address.to_string()), Some(hours(1)));
    let _again = job.spawn(&options);
    page.find("#state", "Restoring");
    page.find(".tile", "–0 in all");
    page.photograph("restoring");
    reading.set_open(true);
    page.find(".finding.past", "Totals count from there");
    page.find(".tile", " since checkpoint ");
    page.find("#checkpoints", "None since it resumed from checkpoint ");
    page.photograph("resumed");
}

#[test]
fn failing_checkpoints_are_on_the_first_screen_with_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let (mut options, path) = (watched(2), folder.path().join("checkpoints"));
    options = options.with_checkpoint_dir(&path);
    (options.max_rate, options.checkpoints.checkpoint_interval) = (Some(100), Some(millis(100)));
    options.checkpoints.tolerated_checkpoint_failures = Some(1000);
    let job = stream!({
        source(iter(0..u64::MAX)).sink(for_each(drop));
    });
    let (_running, address) = serve(&job, options);
    let mut page = Browser::open(address);
    page.find("#checkpoints td", "completed");
    eventually(|| {
        let _ = std::fs::remove_dir_all(&path);
        std::fs::write(&path, "").ok()
    });
    assert!(page.find(".finding.bad", "Checkpoints fail").contains(path.to_str().unwrap()));
    page.find(".tile", " in a row");
    page.resize(360, 640);
    assert_eq!(page.evaluate("document.querySelector('.finding').getBoundingClientRect().bottom < innerHeight"), true);
    page.photograph("checkpoints-fail");
}

#[test]
fn a_finished_job_shows_its_totals_and_no_more_late_records_than_it_read() {
    let (sender, input) = channel::<Timestamp>(1000);
    let job = stream!({
        let times = source(input.watermarks(|time| *time, monotonous()));
        times.key_by(|time| time % 3).window(tumbling(seconds(1))).aggregate(count()).name("a").sink(for_each(drop));
        times.key_by(|time| time % 2).window(tumbling(seconds(2))).aggregate(count()).name("b").sink(for_each(drop));
    });
    let (running, address) = serve(&job, watched(2));
    let mut page = Browser::open(address);
    sender.send(60_000).unwrap();
    eventually(|| running.metrics().subtasks.iter().skip(2).all(|one| one.watermark.is_some()).then_some(()));
    (0..100).for_each(|time| sender.send(time).unwrap());
    page.find("#state", "Running");
    page.evaluate("document.querySelector('.task[data-task=\"1\"]').click()");
    page.find("#subtasks", "Partial aggregates received");
    page.find("#skew", "a, in partial aggregates");
    drop(sender);
    running.wait().unwrap();
    page.find("#state", "Finished");
    page.find(".tile", "Read101in all");
    page.find(".tile", "Late records100most at ");
    page.resize(1280, 400);
    let script = "scrollTo(0, 500); scrollY > 0 && document.getElementById('state').getBoundingClientRect().top > 0";
    assert_eq!(page.evaluate(script), true);
    page.photograph("finished");
}

#[test]
fn a_watermark_that_falls_behind_is_a_finding() {
    let start = Span::from(std::time::UNIX_EPOCH.elapsed().unwrap()).as_millis();
    let job = stream!({
        source(iter(start..i64::MAX).watermarks(|time| *time, monotonous())).name("orders").sink(for_each(drop));
    });
    let mut options = watched(1);
    (options.max_rate, options.monitor.stalled_after) = (Some(300), Some(seconds(3)));
    let (_running, address) = serve(&job, options);
    let mut page = Browser::open(address);
    assert!(page.find(".finding.warning", "Falling behind").contains("orders (tests/dashboard/states.rs:"));
    page.photograph("falling-behind");
}
