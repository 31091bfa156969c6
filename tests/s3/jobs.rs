//! Jobs in real processes, with `s3://` in their flags.

use crate::server::{Seaweed, folder_at, variables};
use crate::services::process::{JobProcess, flags_of_round, serve_if_child};
use crate::services::{PASSWORD, free_port, until};
use millstream::prelude::*;
use std::time::Duration;
use tempfile::TempDir;

const RECORDS: u32 = 100_000;

/// Writes each number below [`RECORDS`], but only if the count of its key is right.
fn counting(output: String) -> Job {
    stream!({
        source(iter(0..RECORDS))
            .key_by(|n| n % 100)
            .map_with_state(0u32, |count, n| {
                *count += 1;
                (*count - 1) * 100 + n % 100
            })
            .sink(files::jsonl_dir(output));
    })
}

struct Setup {
    server: Seaweed,
    output: TempDir,
}

impl Setup {
    fn new() -> Setup {
        serve_if_child(counting);
        Setup { server: Seaweed::new(), output: TempDir::new().unwrap() }
    }

    fn start(&self, flags: &str) -> JobProcess {
        JobProcess::start(self.output.path().to_str().unwrap(), flags, &variables(self.server.port()))
    }

    fn under_way(&self, round: usize) -> JobProcess {
        let mut job = self.start(&format!("--checkpoint-dir s3://jobs/state {}", flags_of_round(round)));
        job.advance(|| self.rows().len());
        job
    }

    fn rows(&self) -> Vec<u32> {
        let files = std::fs::read_dir(&self.output).unwrap().map(|entry| entry.unwrap().path());
        let parts = files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        let text = String::from_iter(parts.map(|path| std::fs::read_to_string(path).unwrap()));
        let mut rows = Vec::from_iter(text.lines().map(|line| line.parse().unwrap()));
        rows.sort_unstable();
        rows
    }

    #[track_caller]
    fn assert_each_once(&self) {
        assert!(self.rows().into_iter().eq(0..RECORDS));
    }
}

#[test]
fn twenty_sigkills_and_a_crash_of_the_server_lose_and_repeat_no_row() {
    let mut setup = Setup::new();
    for round in 0..20 {
        let mut job = setup.under_way(round);
        if round == 10 {
            setup.server.kill();
            until("a warning", || job.log().contains("gave up after trying"));
            setup.server.start();
            job.advance(|| setup.rows().len());
        }
        std::thread::sleep(Duration::from_millis(round as u64 * 3));
    }
    setup.start("--checkpoint-dir s3://jobs/state").ends(0, "resuming from checkpoint");
    setup.start("--checkpoint-dir s3://jobs/state").ends(0, "the job in s3://jobs/state has finished");
    setup.assert_each_once();
    let names = folder_at(setup.server.port(), "s3://jobs/state").open().unwrap().list().unwrap();
    assert_eq!(names.iter().filter(|name| name.starts_with("manifest")).count(), 2, "{names:?}");
}

#[test]
fn a_paused_process_is_fenced_and_a_savepoint_moves_the_job() {
    let setup = Setup::new();
    let stale = setup.under_way(0);
    stale.signal("STOP");
    let mut newer = setup.under_way(1);
    // By then, clean-up has freed the name of the manifest that the stale process will write.
    (0..5).for_each(|_| newer.advance(|| setup.rows().len()));
    stale.signal("CONT");
    stale.ends(1, "a newer run");
    newer.advance(|| setup.rows().len());

    newer.signal("TERM");
    let log = newer.ends(0, "stopped with a savepoint at s3://jobs/state/savepoint-");
    let savepoint = log.lines().find_map(|line| line.strip_prefix("stopped with a savepoint at ")).unwrap();
    for place in [savepoint, &format!("{savepoint}/manifest-0000000001"), "s3://jobs/state/"] {
        setup.start(&format!("--inspect {place}")).ends(0, "by key u32");
    }
    setup.start("--inspect s3://jobs/nothing").ends(1, "there is no checkpoint or savepoint at s3://jobs/nothing");
    setup.start(&format!("--restore {savepoint} --check-restore")).ends(0, "kept");
    setup.start(&format!("--restore {savepoint} --checkpoint-dir s3://jobs/moved")).ends(0, savepoint);
    setup.assert_each_once();
}

#[test]
fn keys_in_the_wrong_place_are_never_shown() {
    serve_if_child(counting);
    let start = |flags, name, value| {
        let mut variables = variables(free_port());
        variables.push((name, value));
        JobProcess::start("unused", flags, &variables)
    };
    let address = || format!("s3://tester:{PASSWORD}@jobs/state");
    start("", "MILLSTREAM_CHECKPOINT_DIR", address()).ends(1, "give keys in AWS_ACCESS_KEY_ID");
    for name in ["MILLSTREAM_CHECKPOINT_DIR", "MILLSTREAM_RESTORE", "MILLSTREAM_INSPECT"] {
        start("--help", name, address()).ends(0, name);
    }
    let endpoint = format!("http://tester:{PASSWORD}@127.0.0.1:{}", free_port());
    start("--checkpoint-dir s3://jobs/state", "AWS_ENDPOINT_URL", endpoint).ends(1, "with no keys in it");
}

#[test]
#[cfg(feature = "cluster")]
fn every_process_of_a_cluster_saves_and_restores_its_own_keys() {
    let setup = Setup::new();
    for round in 0..4 {
        let flags = crate::services::process::places(2 + round % 2)
            .map(|at| format!("{at} --checkpoint-dir s3://jobs/state {}", flags_of_round(round)));
        let mut processes = Vec::from_iter(flags.map(|flags| setup.start(&flags)));
        (0..3).for_each(|_| processes[0].advance(|| setup.rows().len()));
    }
    setup.start("--checkpoint-dir s3://jobs/state").ends(0, "resuming from checkpoint");
    setup.assert_each_once();
}
