//! The progress bar of a bounded job.

use millstream_connectors::status_line;
use millstream_core::plan::{Plan, Role};
use millstream_core::progress::Progress;
use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// It is first drawn after this long too, so a short job shows none.
const REDRAW_EVERY: Duration = Duration::from_millis(250);
const CELLS: usize = 24;

/// Dropping it takes the bar away.
pub(crate) struct ProgressBar(Option<(Sender<()>, JoinHandle<()>)>);

impl ProgressBar {
    /// Starts to draw, if standard error is a terminal and all input ends.
    pub fn start(plan: &Plan, progress: Progress) -> ProgressBar {
        let is_endless =
            plan.stages().iter().any(|stage| matches!(&stage.role, Role::Source(source) if !source.bounded));
        if is_endless || !std::io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb")
        {
            return ProgressBar(None);
        }
        let (stop, stopped) = channel();
        let draw = move || {
            // A restored job starts part of the way, so the pace is measured from the first look.
            let mut first = None;
            while stopped.recv_timeout(REDRAW_EVERY) == Err(RecvTimeoutError::Timeout) {
                if let (read, total @ 1..) = progress.get() {
                    let (since, before) = *first.get_or_insert((Instant::now(), read));
                    let pace = read.saturating_sub(before) as f64 / since.elapsed().as_secs_f64().max(0.001);
                    status_line::show(&render(read.min(total), total, pace));
                }
            }
            status_line::show("");
        };
        ProgressBar(
            std::thread::Builder::new()
                .name("millstream-progress".into())
                .spawn(draw)
                .ok()
                .map(|thread| (stop, thread)),
        )
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn render(read: u64, total: u64, bytes_a_second: f64) -> String {
    let share = read as f64 / total as f64;
    let filled = "#".repeat((share * CELLS as f64) as usize);
    let left = match ((total - read) as f64 / bytes_a_second).ceil() {
        _ if read == total => ", finishing".into(),
        seconds if seconds < 100.0 => format!(", {seconds} s left"),
        seconds if seconds < 1e6 => format!(", {} min left", (seconds / 60.0).round()),
        _ => String::new(),
    };
    format!("[{filled:-<CELLS$}] {:3}% of {:.1} MB{left}", (share * 100.0) as u8, total as f64 / 1e6)
}

#[test]
fn the_bar_shows_the_share_read_and_the_time_left() {
    assert_eq!(render(0, 4_000_000, 0.0), "[------------------------]   0% of 4.0 MB");
    assert_eq!(render(1_000_000, 4_000_000, 1e6), "[######------------------]  25% of 4.0 MB, 3 s left");
    assert_eq!(render(4_000_000, 4_000_000, 1e6), "[########################] 100% of 4.0 MB, finishing");
}
