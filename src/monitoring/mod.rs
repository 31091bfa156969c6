//! The thread beside every job that samples back-pressure and looks for stuck tasks, and for trouble with event time and
//! with memory.

mod diagnostics;
mod formatting;
mod lag;
mod memory;
mod stall;

use crate::options::monitor::{Alert, Rhythm};
use crate::{MonitorOptions, log};
use diagnostics::Diagnostics;
use memory::{MemoryUse, MemoryWatch};
use millstream_core::metrics::JobMetrics;
use millstream_core::{Result, Span};
use millstream_engine::metrics::{Metrics, Sampler};
use millstream_engine::{Event, Observer, Settings};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const LONGEST_BETWEEN_CHECKS: Duration = Duration::from_secs(1);

/// Dropping it ends the watch, after a last look at the job.
pub(crate) struct Monitoring {
    thread: Option<(Sender<()>, JoinHandle<()>)>,
    #[cfg(feature = "dashboard")]
    _server: Option<millstream_monitor::Server>,
}

impl Monitoring {
    pub fn start(options: &MonitorOptions, settings: &Settings) -> Result<Monitoring> {
        let rhythm = options.rhythm()?;
        #[cfg(not(feature = "dashboard"))]
        if options.ui.is_some() {
            return Err("--ui needs the cargo feature `dashboard` of millstream".into());
        }
        #[cfg(feature = "dashboard")]
        let _server = options.ui.as_ref().map(|address| serve(address, settings)).transpose()?;
        let mut watcher = Watcher {
            metrics: settings.metrics.clone(),
            observer: settings.observer.clone(),
            alert: options.alert.clone(),
            diagnostics: Diagnostics::new(rhythm.stalled_after),
            memory: MemoryWatch::new(settings.state_memory.is_some()),
            stuck_after: settings.stuck_after,
            rhythm,
            round: None,
        };
        let (stop, stopped) = channel();
        let watch = log::inheriting(move || {
            let between_checks = duration(rhythm.stalled_after.min(watcher.stuck_after)) / 4;
            let between_checks = between_checks.clamp(Duration::from_millis(1), LONGEST_BETWEEN_CHECKS);
            let mut checked_at = Instant::now();
            let (mut sample_at, mut check_at) = (Instant::now(), Instant::now() + between_checks);
            let wait = |until: Instant| stopped.recv_timeout(until.saturating_duration_since(Instant::now()));
            while wait(sample_at.min(check_at)) == Err(RecvTimeoutError::Timeout) {
                if sample_at <= Instant::now() {
                    sample_at = watcher.sample();
                }
                if check_at <= Instant::now() {
                    // A process that was suspended has not been stuck meanwhile.
                    let since_last = std::mem::replace(&mut checked_at, Instant::now()).elapsed();
                    watcher.metrics.look_for_holdups(since_last.min(2 * LONGEST_BETWEEN_CHECKS).into());
                    watcher.check(&watcher.metrics.whole_job());
                    check_at = Instant::now() + between_checks;
                }
            }
            watcher.check(&watcher.metrics.whole_job());
        });
        let thread = std::thread::Builder::new().name("millstream-watch".into()).spawn(watch);
        Ok(Monitoring {
            thread: Some((stop, thread.map_err(|error| format!("cannot start the monitor's thread: {error}"))?)),
            #[cfg(feature = "dashboard")]
            _server,
        })
    }
}

#[cfg(feature = "dashboard")]
fn serve(address: &str, settings: &Settings) -> Result<millstream_monitor::Server> {
    let server = millstream_monitor::Server::start(address, settings.metrics.clone());
    let server = server.map_err(|error| format!("cannot serve --ui {address}: {error}"))?;
    if let Some(port) = address.strip_prefix(':').filter(|port| port.parse::<u16>().is_ok()) {
        let advice =
            format!("--ui {address} binds only loopback; write {port} for that, or 0.0.0.0:{port} for every interface");
        settings.observer.tell(Event::Warning(advice));
    }
    settings.observer.tell(Event::serving(server.address()));
    Ok(server)
}

impl Drop for Monitoring {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Capped, so that adding it to an instant cannot overflow.
fn duration(span: Span) -> Duration {
    Duration::from_millis(span.as_millis().unsigned_abs().min(1 << 40))
}

struct Watcher {
    metrics: Metrics,
    observer: Observer,
    alert: Option<Alert>,
    diagnostics: Diagnostics,
    memory: MemoryWatch,
    stuck_after: Span,
    rhythm: Rhythm,
    /// The sampler, when it began, and the samples that it has taken.
    round: Option<(Sampler, Instant, u32)>,
}

impl Watcher {
    /// Returns when the next sample is due.
    fn sample(&mut self) -> Instant {
        let now = Instant::now();
        let next = now + duration(self.rhythm.delay);
        let round = self.round.take().or_else(|| Some((self.metrics.sampler()?, now, 0)));
        let Some((mut sampler, began, taken)) = round else { return next };
        sampler.sample();
        if taken + 1 < self.rhythm.samples {
            self.round = Some((sampler, began, taken + 1));
            return next;
        }
        sampler.finish();
        if let Some(Alert(alert)) = &self.alert {
            let verdict = self.metrics.whole_job().back_pressure();
            if !verdict.tasks.is_empty() && catch_unwind(AssertUnwindSafe(|| alert(&verdict))).is_err() {
                self.observer.tell(Event::Warning("the back-pressure callback panicked".into()));
            }
        }
        next.max(began + duration(self.rhythm.refresh))
    }

    fn check(&mut self, job: &JobMetrics) {
        if let Some(change) = self.metrics.set_stuck(job.explain_holdup(self.stuck_after)) {
            self.observer.tell(change);
        }
        if let Some(warning) = MemoryUse::of_process().and_then(|used| self.memory.examine(used, job)) {
            self.observer.tell(Event::Warning(warning));
        }
        // In a cluster, only the process with subtask 0 sees enough of the job to name a cause.
        if !job.subtasks.is_empty() && job.subtasks.iter().all(|subtask| subtask.subtask > 0) {
            return;
        }
        let (diagnoses, news) = self.diagnostics.examine(job);
        self.metrics.set_diagnoses(diagnoses);
        for diagnosis in news {
            self.observer.tell(Event::Diagnosed(diagnosis));
        }
    }
}
