//! The flags for looking into a running job.

use millstream_core::metrics::BackPressure;
use millstream_core::time::{millis, seconds};
use millstream_core::{Result, Span};
use millstream_engine::metrics::Metrics;
use std::fmt;
use std::sync::Arc;

/// How a job is watched.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Monitoring options", about = None, long_about = None))]
#[cfg_attr(feature = "cli", group(id = "millstream-monitor"))]
#[non_exhaustive]
pub struct MonitorOptions {
    /// Serve the dashboard at /, Prometheus metrics at /metrics, /healthz and /readyz. A bare port binds loopback
    #[cfg_attr(feature = "cli", arg(long, value_name = "ADDR", env = "MILLSTREAM_UI"))]
    pub ui: Option<String>,

    /// Send a latency marker from each source subtask this often [default: never]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_LATENCY_INTERVAL"))]
    pub latency_interval: Option<Span>,

    /// Samples of each task in one round of the back-pressure monitor [default: 100]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_BACKPRESSURE_SAMPLES"))]
    pub backpressure_samples: Option<u32>,

    /// The time between two samples [default: 50ms]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_BACKPRESSURE_DELAY"))]
    pub backpressure_delay: Option<Span>,

    /// The least time from the start of one round to the start of the next [default: 5s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_BACKPRESSURE_REFRESH"))]
    pub backpressure_refresh: Option<Span>,

    /// Say why, once windows or timers have waited this long on a watermark that does not move [default: 30s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_STALLED_AFTER"))]
    pub stalled_after: Option<Span>,

    /// The job is stuck once a call has not returned, or a sink has taken nothing, for this long [default: 1m, or half
    /// of --checkpoint-timeout if that is less]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_STUCK_AFTER"))]
    pub stuck_after: Option<Span>,

    /// Where the run keeps its metrics, for a program that reads them while [`Job::run`](crate::Job::run) blocks.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub metrics: Option<Metrics>,

    #[cfg_attr(feature = "cli", arg(skip))]
    pub(crate) alert: Option<Alert>,
}

#[derive(Clone)]
pub(crate) struct Alert(pub Arc<dyn Fn(&BackPressure) + Send + Sync>);

impl fmt::Debug for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Alert")
    }
}

/// The options with their defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Rhythm {
    pub samples: u32,
    pub delay: Span,
    pub refresh: Span,
    pub stalled_after: Span,
}

impl MonitorOptions {
    /// Calls `alert` with the verdict of each round of the back-pressure monitor, on a thread that runs no stage.
    pub fn on_back_pressure(&mut self, alert: impl Fn(&BackPressure) + Send + Sync + 'static) {
        self.alert = Some(Alert(Arc::new(alert)));
    }

    pub(crate) fn rhythm(&self) -> Result<Rhythm> {
        let rhythm = Rhythm {
            samples: self.backpressure_samples.unwrap_or(100),
            delay: self.backpressure_delay.unwrap_or(millis(50)),
            refresh: self.backpressure_refresh.unwrap_or(seconds(5)),
            stalled_after: self.stalled_after.unwrap_or(seconds(30)),
        };
        if rhythm.samples == 0 {
            return Err("--backpressure-samples must be at least 1".into());
        }
        rhythm.delay.require_positive("--backpressure-delay")?;
        rhythm.refresh.require_not_negative("--backpressure-refresh")?;
        rhythm.stalled_after.require_positive("--stalled-after")?;
        self.stuck_after.map(|span| span.require_positive("--stuck-after")).transpose()?;
        Ok(rhythm)
    }
}
