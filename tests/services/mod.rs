//! What the tests against real servers share. Every server is a child of the test, and listens only on loopback.

#![allow(dead_code, reason = "each test target uses a part")]

#[cfg(feature = "kafka")]
pub mod kafka;
pub mod postgres;
pub mod process;
pub mod proxy;

use millstream::prelude::*;
use millstream::runtime::{Event, Observer};
use std::net::TcpListener;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// No output may have this in it.
pub const PASSWORD: &str = "open-sesame-1234";

/// It is below the range of outgoing connections, so that none takes it while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (12_000 + (std::process::id() % 200 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn loopback_hosts(count: usize) -> Vec<String> {
    (0..count).map(|_| format!("127.0.0.1:{}", free_port())).collect()
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !holds() {
        assert!(Instant::now() < deadline, "this never came about: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected {words:?} in:\n{text}");
    assert!(!text.contains(PASSWORD), "the password is in:\n{text}");
}

#[track_caller]
pub fn assert_no_password_under(folder: &Path) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            assert_no_password_under(&path);
        } else {
            assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(PASSWORD), "{path:?}");
        }
    }
}

/// What a job in this process has reported.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<String>>);

impl Events {
    /// Options for two workers that report here.
    pub fn options(&self) -> Options {
        let (mut options, events) = (Options::default().with_parallelism(2), self.clone());
        options.observer = Some(Observer::new(move |event: &Event| *events.0.lock().unwrap() += &format!("{event}\n")));
        options
    }

    /// The same with frequent checkpoints, and no restarts.
    pub fn checkpointing(&self, folder: impl AsRef<Path>) -> Options {
        let mut options = self.options().with_checkpoint_dir(folder.as_ref());
        (options.checkpoints.checkpoint_interval, options.checkpoints.max_restarts) = (Some(millis(30)), Some(0));
        options
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        until(words, || self.text().contains(words));
        assert_says(self.text(), words);
    }
}

pub fn plain() -> Options {
    Events::default().options()
}

pub fn checkpointing(folder: impl AsRef<Path>) -> Options {
    Events::default().checkpointing(folder)
}

/// Waits until the job is stuck in a stage whose name starts so.
#[track_caller]
pub fn await_stuck(job: &millstream::JobHandle, stage: &str) {
    until("the job's being stuck", || job.status().to_string().starts_with("stuck: "));
    assert_says(job.status(), &format!(" of {stage} ("));
}

/// Waits until the job runs, and checks that it says what it has restored.
#[track_caller]
pub fn await_resumed(job: &millstream::JobHandle) {
    until("the restore", || job.status().to_string() == "running");
    assert!(job.metrics().resumed_from.is_some());
}
