//! Exactly once through kills, lost answers, stale processes and older checkpoints.

use crate::services::postgres::Postgres;
use crate::services::process::{JobProcess, flags_of_round, serve_if_child};
use crate::services::proxy::losing_answers;
use crate::services::{assert_no_password_under, assert_says, checkpointing, plain, until};
use crate::{NUMBERS, Number, assert_each_once, fed, numbers};
use millstream::connectors::postgres;
use millstream::prelude::*;
use millstream::runtime::checkpoint::{Fault, MemoryStorage, Operation};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

#[test]
fn twenty_sigkills_and_a_crash_of_the_server_lose_and_repeat_no_row() {
    const RECORDS: u32 = 100_000;
    serve_if_child(|url| {
        stream!({
            let numbers = source(iter(0..RECORDS)).key_by(|n| n % 7);
            numbers.map(|n| Number { n }).sink(postgres::table(&url, "numbers"));
            numbers
                .map_with_state(0u32, |count, n| {
                    *count += 1;
                    serde_json::json!({"key": n % 7, "count": *count})
                })
                .sink(postgres::table(&url, "counts").upsert(["key"]));
        })
    });
    let server = Postgres::with(&format!("{NUMBERS}; CREATE TABLE counts (key int PRIMARY KEY, count int)"));
    let state = tempfile::tempdir().unwrap();
    let folder = [("MILLSTREAM_CHECKPOINT_DIR", state.path().display().to_string())];
    for round in 0..20 {
        let mut job = JobProcess::start(&server.url(), &flags_of_round(round), &folder);
        job.advance(|| server.count("numbers"));
        if round == 10 {
            server.crash();
            until("a warning", || job.log().contains("retrying"));
            server.start();
            job.advance(|| server.count("numbers"));
        }
        std::thread::sleep(Duration::from_millis(round as u64 * 2));
    }
    assert_no_password_under(state.path());
    JobProcess::start(&server.url(), "", &folder).ends(0, "resuming from checkpoint");
    assert_each_once(&server, RECORDS);
    assert_eq!(server.sql("SELECT count(*), sum(count) FROM counts"), format!("7|{RECORDS}"));
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_repeated() {
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    for mut options in [plain(), checkpointing(&state)] {
        server.sql("TRUNCATE numbers");
        let (port, commits) = losing_answers(server.port, b"COMMIT\0");
        let (sender, job) = fed(postgres::table(Postgres::url_at(port), "numbers"));
        options.parallelism = Some(1);
        let job = job.spawn(&options);
        for n in 0..8 {
            sender.send(n).unwrap();
            until("the row", || server.count("numbers") > n as usize);
        }
        drop(sender);
        job.wait().unwrap();
        assert!(commits.load(Ordering::SeqCst) >= 12);
        assert_each_once(&server, 8);
    }
}

#[test]
fn the_table_itself_shuts_out_a_stale_run() {
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    // Each record brings on a checkpoint, and nothing else does.
    let start = |folder: &str, restore: Option<&str>| {
        let mut options = checkpointing(state.path().join(folder));
        options.checkpoints.checkpoint_interval = Some(hours(1));
        options.checkpoints.restore = restore.map(|folder| state.path().join(folder));
        let (sender, job) = fed(postgres::table(server.url(), "numbers").batch_bytes(1));
        (sender, job.spawn(&options))
    };
    let (to_stale, stale) = start("a", None);
    to_stale.send(0).unwrap();
    until("the first row", || server.count("numbers") == 1);
    let (to_newer, newer) = start("b", Some("a"));
    to_newer.send(1).unwrap();
    drop(to_newer);
    newer.wait().unwrap();
    to_stale.send(99).unwrap();
    assert_says(stale.wait().unwrap_err(), "a newer run of this job (generation 2; this is 1) has taken over");
    assert_each_once(&server, 2);
}

#[test]
fn a_session_that_is_stuck_within_a_statement_does_not_shut_its_successor_out() {
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    let write = |n: u32| {
        let (sender, job) = fed(postgres::table(server.url(), "numbers").retry_for(Span::ZERO));
        let running = job.spawn(&checkpointing(&state));
        sender.send(n).unwrap();
        until("the row", || server.count("numbers") > n as usize || running.has_ended());
        running.stop();
        running.wait().unwrap();
    };
    write(0);
    let holding = |key: &str| {
        let statements = format!("SELECT pg_advisory_xact_lock_shared({key}), pg_sleep(600) FROM millstream_progress");
        server.psql(&statements).stderr(std::process::Stdio::null()).spawn().unwrap()
    };
    let (mut stuck, mut bystander) = (holding("sink"), holding("sink # 1"));
    until("the locks", || server.count("pg_locks WHERE locktype = 'advisory'") == 2);
    write(1);
    assert_each_once(&server, 2);
    assert!(!stuck.wait().unwrap().success() && bystander.try_wait().unwrap().is_none());
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}

#[test]
fn the_server_is_told_to_notice_a_machine_that_has_vanished() {
    let server =
        Postgres::with("CREATE TABLE numbers (n int, idle text DEFAULT current_setting('tcp_keepalives_idle'))");
    numbers(1, postgres::table(server.url(), "numbers")).run(&plain()).unwrap();
    assert_eq!(server.sql("SELECT idle FROM numbers"), "15");
}

#[test]
fn an_older_savepoint_is_refused_unless_forced_and_so_is_a_lost_progress_table() {
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    let job = numbers(2000, postgres::table(server.url(), "numbers"));
    let mut slow = checkpointing(state.path().join("a"));
    slow.max_rate = Some(100);
    let running = job.spawn(&slow);
    until("a row", || server.count("numbers") > 0);
    running.stop();
    let savepoint = running.wait().unwrap().savepoint;
    let written = server.count("numbers");
    job.run(&checkpointing(state.path().join("a"))).unwrap();
    assert_each_once(&server, 2000);

    let mut back = checkpointing(state.path().join("b"));
    back.checkpoints.restore = savepoint.map(Into::into);
    assert_says(job.run(&back).unwrap_err(), "would write some of it again");
    assert_each_once(&server, 2000);
    back.checkpoints.allow_repeated_output = true;
    job.run(&back).unwrap();
    assert_eq!(server.count("numbers"), 4000 - written);

    server.sql("ALTER TABLE numbers ADD CHECK (n < 0) NOT VALID");
    assert_says(job.run(&checkpointing(state.path().join("c"))).unwrap_err(), "is refused");
    server.sql("DROP TABLE millstream_progress");
    assert_says(job.run(&checkpointing(state.path().join("c"))).unwrap_err(), "has lost this job's progress");
}

#[test]
fn output_cannot_pile_up_without_limit_while_checkpoints_fail() {
    let server = Postgres::with(NUMBERS);
    let full = |operation, name: &str| {
        (operation == Operation::Publish && name > "manifest-0000000001").then_some(Fault::Refused)
    };
    let mut options = plain();
    options.checkpoints.storage = Some(Arc::new(MemoryStorage::default().with_faults(full)));
    let table = postgres::table(server.url(), "numbers").batch_bytes(1000).max_uncommitted_bytes(100_000);
    assert_says(numbers(100_000, table).run(&options).unwrap_err(), "raise `max_uncommitted_bytes`");
    assert_eq!(server.count("numbers"), 0);
}

#[test]
#[cfg(feature = "cluster")]
fn the_processes_of_a_cluster_write_each_row_once_through_kills() {
    serve_if_child(|url| {
        stream!({
            source(iter(0..20_000)).rebalance().map(|n| Number { n }).sink(postgres::table(&url, "numbers"));
        })
    });
    let (server, state) = (Postgres::with(NUMBERS), tempfile::tempdir().unwrap());
    let folder = [("MILLSTREAM_CHECKPOINT_DIR", state.path().display().to_string())];
    let start = |count, flags: &str| {
        let places = crate::services::process::places(count);
        Vec::from_iter(places.map(|at| JobProcess::start(&server.url(), &format!("{at} {flags}"), &folder)))
    };
    for round in 0..4 {
        let mut processes = start(2 + round % 2, &flags_of_round(round));
        (0..3).for_each(|_| processes[0].advance(|| server.count("numbers")));
    }
    start(2, "").into_iter().for_each(|process| drop(process.ends(0, "resuming from checkpoint")));
    assert_each_once(&server, 20_000);
}
