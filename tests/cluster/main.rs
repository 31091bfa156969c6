//! Jobs in several real processes.

#[cfg(feature = "dashboard")]
mod dashboard;
mod failures;
mod jobs;
mod joining;
#[cfg(target_os = "linux")]
mod namespaces;
mod results;
mod savepoints;
#[path = "../services/mod.rs"]
mod services;

use millstream_engine::checkpoint::Stored;
use services::process::{JobProcess, serve_if_child};
use services::{loopback_hosts, plain, until};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// The folder that the processes of one job share.
struct Site {
    job: &'static str,
    folder: TempDir,
}

impl Site {
    /// In a child, this runs the job and does not return.
    fn new(job: &'static str) -> Site {
        serve_if_child(|target| target.split_once(' ').map(|(job, at)| jobs::named(job, Path::new(at))).unwrap());
        Site { job, folder: TempDir::new().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn target(&self) -> String {
        format!("{} {}", self.job, self.folder.path().display())
    }

    fn member(&self, hosts: &[String], index: usize, flags: &str) -> JobProcess {
        JobProcess::start(&self.target(), &format!("--hosts {} --host-index {index} {flags}", hosts.join(",")), &[])
    }

    /// Starts a process for each number of workers, at new addresses.
    fn start(&self, workers: &[usize], flags: &str) -> Vec<JobProcess> {
        let hosts = loopback_hosts(workers.len());
        let start = |(index, workers)| self.member(&hosts, index, &format!("--parallelism {workers} {flags}"));
        workers.iter().enumerate().map(start).collect()
    }

    fn alone(&self, flags: &str) -> JobProcess {
        JobProcess::start(&self.target(), flags, &[])
    }

    fn checkpointing(&self) -> String {
        format!("--checkpoint-dir {} --checkpoint-interval 20ms", self.path("checkpoints").display())
    }

    /// Flags with which the job takes checkpoints, and does not get to its end.
    fn slowly(&self) -> String {
        format!("{} --max-rate 200", self.checkpointing())
    }

    fn await_checkpoints(&self, process: &mut JobProcess, count: usize) {
        let mut latest = 0;
        for _ in 0..count {
            process.advance(|| {
                // Clean-up may delete a manifest between the listing and the reading.
                latest = Stored::at_path(&self.path("checkpoints")).map_or(latest, |stored| stored.id().0 as usize);
                latest
            });
        }
    }

    /// The committed output, sorted.
    fn rows(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.path("output")).into_iter().flatten().map(|entry| entry.unwrap().path());
        let text: String = files.filter(|path| path.is_file()).map(|at| std::fs::read_to_string(at).unwrap()).collect();
        let mut rows = Vec::from_iter(text.lines().map(String::from));
        rows.sort();
        rows
    }

    /// Compares the output with that of one undisturbed process.
    #[track_caller]
    fn assert_exact(&self) {
        let reference = Site { job: self.job, folder: TempDir::new().unwrap() };
        jobs::named(self.job, reference.folder.path()).run(&plain()).unwrap();
        let (rows, expected) = (self.rows(), reference.rows());
        assert!(expected.len() >= 100);
        assert!(rows == expected, "{} rows differ from the {} expected", rows.len(), expected.len());
    }

    /// Lets the job go on where it waits for [`jobs::Gate`].
    fn open_gate(&self) {
        std::fs::write(self.path("gate"), "").unwrap();
    }
}

#[track_caller]
fn all_end(processes: impl IntoIterator<Item = JobProcess>, code: i32, words: &str) -> Vec<String> {
    let logs = Vec::from_iter(processes.into_iter().map(|process| process.ends(code, words)));
    assert!(!logs.iter().any(|log| log.contains("timely")), "Timely has panicked: {logs:?}");
    logs
}

#[track_caller]
fn await_words(process: &JobProcess, words: &str) {
    until(words, || process.log().contains(words));
}
