//! The job's state, as the handle, the routes, the metrics and the log give it.

use crate::support::{eventually, request, serve, watched};
use crate::troubles::{Gate, SlowStorage, impatient, into_gate, through_gate};
use millstream::JobHandle;
use millstream::metrics::{JobState, JobStatus};
use millstream::prelude::*;
use millstream::runtime::Observer;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[track_caller]
fn comes_to(state: JobState, running: &JobHandle) -> JobStatus {
    eventually(|| Some(running.status()).filter(|status| status.state == state))
}

/// The codes of `/healthz` and `/readyz`, and the state in `/metrics`.
fn routes(address: SocketAddr) -> (u16, u16, String) {
    let metrics = request(address, "GET /metrics").1;
    let state = |line: &str| Some(line.strip_prefix("millstream_job_state{state=\"")?.strip_suffix("\"} 1")?.into());
    (request(address, "GET /healthz").0, request(address, "GET /readyz").0, metrics.lines().find_map(state).unwrap())
}

#[test]
fn a_sink_that_holds_a_barrier_up_is_named_until_it_goes_on() {
    for parallelism in [1, 3] {
        let gate = Gate::default();
        let (running, address) = serve(&into_gate(&gate), impatient(parallelism));
        let cause = comes_to(JobState::Stuck, &running).detail.unwrap();
        assert!(cause.contains(" of report (tests/monitor/troubles.rs:"), "{cause}");
        assert_eq!(routes(address), (503, 503, "stuck".into()));
        eventually(|| running.metrics().back_pressure().bottleneck.filter(|found| found.info.name == "report"));
        gate.set_open(true);
        comes_to(JobState::Running, &running);
        assert_eq!(routes(address), (200, 200, "running".into()));
        running.stop();
        assert!(comes_to(JobState::Stopped, &running).detail.unwrap().starts_with("its savepoint is at "));
    }
}

#[test]
fn a_closure_that_never_returns_is_named_and_ends_the_run_without_a_restart() {
    let (mut options, log) = (impatient(2), Arc::new(Mutex::new(String::new())));
    (options.checkpoints.checkpoint_timeout, options.checkpoints.tolerated_checkpoint_failures) =
        (Some(seconds(1)), Some(1));
    let own = Arc::clone(&log);
    options.observer = Some(Observer::new(move |event| *own.lock().unwrap() += &format!("{event}\n")));
    let running = through_gate(&Gate::default()).spawn(&options);
    let error = comes_to(JobState::Failed, &running).detail.unwrap();
    let (log, culprit) = (log.lock().unwrap(), "subtask 0 of lookup (tests/monitor/troubles.rs:");
    assert!(error.contains("2 checkpoints have failed in a row") && error.contains(culprit), "{error}");
    assert!(log.contains(&format!("warning: the job is stuck: {culprit}")), "{log}");
    assert!(
        log.lines().filter(|line| line.contains(" failed: its barrier")).all(|line| line.contains(culprit)),
        "{log}"
    );
    assert_eq!(running.metrics().restarts, 0);
}

#[test]
fn cancelling_ends_a_run_whose_closure_never_returns() {
    let running = through_gate(&Gate::default()).spawn(&watched(2));
    eventually(|| running.metrics().tasks.iter().find_map(|task| task.holdup));
    running.cancel();
    comes_to(JobState::Cancelled, &running);
    let error = running.wait().unwrap_err().to_string();
    assert!(error.contains("lookup (") && error.contains("so the run ends without it"), "{error}");
}

#[test]
fn a_job_that_is_idle_or_back_pressured_is_not_stuck() {
    let (_sender, silent) = channel::<u64>(1);
    let job = stream!({
        source(silent).sink(for_each(drop));
        source(iter(0..u64::MAX)).rebalance().sink(for_each(|_| std::thread::sleep(Duration::from_millis(1))));
    });
    let mut options = impatient(2);
    (options.max_rate, options.monitor.stuck_after) = (None, Some(seconds(3)));
    let running = job.spawn(&options);
    comes_to(JobState::Running, &running);
    let last = eventually(|| Some(running.metrics()).filter(|job| job.taken_at - job.started_at > 4000));
    assert!(last.status.state == JobState::Running && last.status.since - last.started_at < 3000, "{:?}", last.status);
    assert!(last.tasks.iter().any(|task| task.back_pressured > seconds(1)));
}

#[test]
fn a_job_that_restores_or_waits_to_restart_is_healthy_but_not_ready() {
    let (storage, reading) = (Arc::default(), Gate::default());
    let mut options = impatient(2);
    options.checkpoints.storage = Some(Arc::new(SlowStorage(storage, reading.clone())));
    options.checkpoints.restart_delay = Some(seconds(50));
    let job = stream!({
        source(iter(0..u64::MAX)).inspect(|n| assert!(*n < 1000, "too far")).sink(for_each(drop));
    });
    reading.set_open(true);
    let (first, address) = serve(&job, options.clone());
    let waiting = comes_to(JobState::Restarting, &first);
    assert!((45_000..=50_000).contains(&(waiting.restarts_at.unwrap() - waiting.since)), "{waiting:?}");
    assert_eq!(routes(address), (200, 503, "restarting".into()));
    drop(first);

    reading.set_open(false);
    let (second, address) = serve(&job, options);
    comes_to(JobState::Restoring, &second);
    assert_eq!(routes(address), (200, 503, "restoring".into()));
    reading.set_open(true);
    comes_to(JobState::Restarting, &second);
    assert!(second.metrics().resumed_from.is_some());
}

#[test]
fn a_job_that_is_refused_has_failed() {
    let running = into_gate(&Gate::default()).spawn(&watched(0));
    assert!(comes_to(JobState::Failed, &running).detail.unwrap().contains("parallelism"));
}
