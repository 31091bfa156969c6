//! A job in a process of its own. The test starts its own binary again, and finds out there that it is the child.

use super::{assert_says, until};
use millstream::prelude::*;
use std::process::{Child, Command, Stdio};
use tempfile::NamedTempFile;

const TARGET: &str = "SERVICE_TEST_TARGET";

/// In a child, runs the job for the target that the parent gave, and exits.
pub fn serve_if_child(job: impl FnOnce(String) -> Job) {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    if let Ok(target) = std::env::var(TARGET) {
        let flags = std::env::var("FLAGS").unwrap_or_default();
        let Flags { options } = clap::Parser::parse_from(std::iter::once("job").chain(flags.split_whitespace()));
        std::process::exit(i32::from(job(target).main_with(&options) != ExitCode::SUCCESS));
    }
}

/// Dropping it sends SIGKILL.
pub struct JobProcess(Child, NamedTempFile);

impl JobProcess {
    /// The child has no environment but `variables`.
    pub fn start(target: &str, flags: &str, variables: &[(&str, String)]) -> JobProcess {
        JobProcess::start_as(Command::new(std::env::current_exe().unwrap()), target, flags, variables)
    }

    /// `command` must end by running the test's binary, or a copy of it.
    pub fn start_as(mut command: Command, target: &str, flags: &str, variables: &[(&str, String)]) -> JobProcess {
        let log = NamedTempFile::new().unwrap();
        let output = || Stdio::from(log.as_file().try_clone().unwrap());
        command
            .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
            .stdout(output())
            .stderr(output());
        command.env_clear().env(TARGET, target).env("FLAGS", flags).envs(variables.iter().cloned());
        JobProcess(command.spawn().unwrap(), log)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.1.path()).unwrap()
    }

    /// Waits until `count` has risen.
    #[track_caller]
    pub fn advance(&mut self, mut count: impl FnMut() -> usize) {
        let before = count();
        until("the job's progress", || {
            assert!(self.0.try_wait().unwrap().is_none(), "it has ended:\n{}", self.log());
            count() > before
        });
        assert_says(self.log(), "");
    }

    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", "kill -$0 $1", name, &self.0.id().to_string()]).status();
        assert!(kill.unwrap().success());
    }

    /// Waits for the end, and returns the log.
    #[track_caller]
    pub fn ends(mut self, code: i32, words: &str) -> String {
        until("the job's end", || self.0.try_wait().unwrap().is_some());
        assert_eq!(self.0.wait().unwrap().code(), Some(code), "{}", self.log());
        assert_says(self.log(), words);
        self.log()
    }
}

impl Drop for JobProcess {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Flags that differ from one round of kills to the next. The rate leaves most of the input for the last run.
pub fn flags_of_round(round: usize) -> String {
    let (parallelism, unaligned_after) = (round % 3 + 1, ["0s", "1h"][round % 2]);
    format!("--parallelism {parallelism} --unaligned-after {unaligned_after} --checkpoint-interval 20ms --max-rate 500")
}

/// The flags of each process of a cluster, at new addresses.
pub fn places(count: usize) -> impl Iterator<Item = String> {
    let hosts = super::loopback_hosts(count).join(",");
    (0..count).map(move |index| format!("--hosts {hosts} --host-index {index}"))
}
