//! Real processes and real signals. Each test starts this binary again, and in there it runs the job.

use crate::files::rows;
use crate::support::assert_has;
use clap::Parser;
use millstream::prelude::*;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

const OUTPUT_VARIABLE: &str = "CHECKPOINT_TEST_OUTPUT";
const RECORDS: u32 = 20_000;
const KEYS: u32 = 500;

/// In a child, runs a job that writes each multiple of 10 below [`RECORDS`], and exits.
fn run_job_if_child() {
    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        options: Options,
    }
    let Ok(output) = std::env::var(OUTPUT_VARIABLE) else { return };
    let mark = format!("{output}.stuck");
    let is_stuck = std::env::var("CHECKPOINT_TEST_STUCK").is_ok();
    let counted = std::env::var("MILLSTREAM_STATE_MEMORY").is_ok().then(|| format!("{output}.counted"));
    let job = stream!({
        let numbers = source(iter(0..RECORDS).watermarks(|n| i64::from(*n), monotonous()));
        numbers
            .key_by(|n| n / 10 % 7)
            .window(tumbling(millis(10)))
            .aggregate(count())
            .map(|result| (result.window.start + 10 - result.value as i64) as u32)
            .sink(files::jsonl_dir(output));
        if let Some(counted) = counted {
            // Each number comes out once, as the count of its key so far gives it.
            numbers
                .key_by(|n| n % KEYS)
                .fold(0, |count: &mut u32, _| *count += 1)
                .map(|(key, count)| key + (count - 1) * KEYS)
                .sink(files::jsonl_dir(counted));
        }
        if is_stuck {
            numbers
                .filter(|n| *n == 0)
                .inspect(move |_| std::fs::write(&mark, "").unwrap())
                .rebalance()
                .sink(crate::support::Turnstile::default());
        }
    });
    let code = job.main_with(&Arguments::parse_from(["job"]).options);
    std::process::exit(i32::from(code != ExitCode::SUCCESS));
}

struct Process {
    child: Child,
    log: BufReader<ChildStderr>,
}

impl Process {
    fn start(folder: &Path, variables: &[(&str, &str)]) -> Process {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env(OUTPUT_VARIABLE, folder.join("out"));
        command.env("MILLSTREAM_CHECKPOINT_DIR", folder.join("state")).env("MILLSTREAM_CHECKPOINT_INTERVAL", "5ms");
        let mut child =
            command.envs(variables.iter().copied()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Process { log: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Waits until `condition` holds, while the process runs.
    fn until(&mut self, condition: impl Fn() -> bool) {
        let started = Instant::now();
        while !condition() {
            assert!(self.child.try_wait().unwrap().is_none(), "it ended early: {}", self.wait().1);
            assert!(started.elapsed() < Duration::from_secs(60), "it makes no progress");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Sends a signal, and returns the line with which the process answers.
    fn signal(&mut self, name: &str) -> String {
        assert!(
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.child.id())).status().unwrap().success()
        );
        (&mut self.log).lines().map(Result::unwrap).find(|line| !line.starts_with("resuming")).unwrap()
    }

    /// The exit code, and the rest of what it printed.
    fn wait(&mut self) -> (Option<i32>, String) {
        let mut text = String::new();
        (&mut self.log).chain(self.child.stdout.take().unwrap()).read_to_string(&mut text).unwrap();
        (self.child.wait().unwrap().code(), text)
    }

    #[track_caller]
    fn expect(mut self, code: i32, words: &str) -> String {
        let (found, text) = self.wait();
        assert_eq!(found, Some(code), "{text}");
        assert_has(&text, words);
        text
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

const SLOW: (&str, &str) = ("MILLSTREAM_MAX_RATE", "1000");

/// Starts a slow run, and waits until it has committed something.
fn under_way(folder: &Path, variables: &[(&str, &str)]) -> Process {
    let (before, mut process) =
        (rows(&folder.join("out")).len(), Process::start(folder, &[variables, &[SLOW]].concat()));
    process.until(|| rows(&folder.join("out")).len() > before);
    process
}

#[test]
fn sigkill_and_sigterm_lose_and_repeat_nothing() {
    run_job_if_child();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    let mut stopped = under_way(path, &[]);
    assert_has(stopped.signal("USR1"), "took a savepoint at ");
    assert_has(stopped.signal("TERM"), "stopping with a savepoint");
    let log = stopped.expect(0, "stopped with a savepoint at ");
    let savepoint = log.lines().find_map(|line| line.strip_prefix("stopped with a savepoint at ")).unwrap();
    Process::start(path, &[("MILLSTREAM_INSPECT", savepoint)]).expect(0, "by key u32");
    Process::start(path, &[("MILLSTREAM_CHECK_RESTORE", "true")]).expect(0, "kept");

    for round in 0..10 {
        let (parallelism, unaligned_after) = ((round % 4 + 1).to_string(), ["0s", "1ms", "1h"][round % 3]);
        let process = under_way(
            path,
            &[("MILLSTREAM_PARALLELISM", &parallelism), ("MILLSTREAM_UNALIGNED_AFTER", unaligned_after)],
        );
        std::thread::sleep(Duration::from_millis(round as u64 * 3));
        drop(process);
    }
    Process::start(path, &[]).expect(0, "resuming from checkpoint");
    Process::start(path, &[]).expect(0, "has finished");
    assert_eq!(rows(&path.join("out")), Vec::from_iter((0..RECORDS).step_by(10)));
}

/// `DISK_KILLS` sets the number of kills.
#[test]
fn kills_and_rescaling_with_state_on_disk_lose_and_repeat_nothing() {
    run_job_if_child();
    const KILLS_PER_JOB: usize = 10;
    let kills = std::env::var("DISK_KILLS").map_or(KILLS_PER_JOB, |kills| kills.parse().unwrap());
    for first in (0..kills).step_by(KILLS_PER_JOB) {
        let folder = tempfile::tempdir().unwrap();
        let (path, cache) = (folder.path(), folder.path().join("cache"));
        let on_disk = |budget| [("MILLSTREAM_STATE_MEMORY", budget), ("MILLSTREAM_STATE_DIR", cache.to_str().unwrap())];
        for round in first..first + KILLS_PER_JOB {
            let (parallelism, unaligned_after) = ((round % 4 + 1).to_string(), ["0s", "1ms", "1h"][round % 3]);
            let shape = [("MILLSTREAM_PARALLELISM", &*parallelism), ("MILLSTREAM_UNALIGNED_AFTER", unaligned_after)];
            let process = under_way(path, &[shape, on_disk(["1", "8KiB", "1", "2KiB", "1GB"][round % 5])].concat());
            std::thread::sleep(Duration::from_millis(round as u64 % 23 * 3));
            drop(process);
        }
        Process::start(path, &on_disk("4KiB")).expect(0, "resuming from checkpoint");
        assert_eq!(rows(&path.join("out")), Vec::from_iter((0..RECORDS).step_by(10)));
        assert_eq!(rows(&path.join("out.counted")), Vec::from_iter(0..RECORDS));
        assert_eq!(std::fs::read_dir(&cache).unwrap().count(), 0, "the folders of the killed runs are left");
    }
}

#[test]
fn a_signal_can_drain_and_a_second_one_cancels() {
    run_job_if_child();
    let folder = tempfile::tempdir().unwrap();
    let mut drained = under_way(folder.path(), &[("MILLSTREAM_ON_SIGNAL", "drain")]);
    assert_has(drained.signal("INT"), "draining");
    drained.expect(0, "");
    Process::start(folder.path(), &[]).expect(0, "has finished");

    // The stalled sink keeps the barrier of the savepoint from getting through its shuffle.
    let folder = tempfile::tempdir().unwrap();
    let mut stuck = Process::start(folder.path(), &[("CHECKPOINT_TEST_STUCK", "1"), ("MILLSTREAM_PARALLELISM", "2")]);
    stuck.until(|| folder.path().join("out.stuck").exists());
    assert_has(stuck.signal("TERM"), "stopping");
    assert_has(stuck.signal("TERM"), "cancelling");
    stuck.expect(1, "error: the job was cancelled");
}

#[test]
fn an_older_process_stops_when_a_newer_one_takes_over() {
    run_job_if_child();
    let folder = tempfile::tempdir().unwrap();
    let older = under_way(folder.path(), &[("MILLSTREAM_RESTART_DELAY", "1ms")]);
    let newer = Process::start(folder.path(), &[]);
    // Either the checkpoint folder or the sink may be the first to fence it.
    older.expect(1, "has taken over");
    newer.expect(0, "resuming from checkpoint");
    assert_eq!(rows(&folder.path().join("out")), Vec::from_iter((0..RECORDS).step_by(10)));
}
