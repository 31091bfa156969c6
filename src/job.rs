//! A compiled job, and the ways to run it.

use crate::monitoring::Monitoring;
use crate::options::checkpoints;
use crate::progress::ProgressBar;
use crate::signals::Signals;
use crate::{Explain, OnSignal, Options, command_line, explain, log};
use millstream_core::metrics::{JobMetrics, StageStats};
use millstream_core::plan::StageLabel;
use millstream_core::{BoxError, ErrorKind, JobError};
use millstream_engine::checkpoint::RestoreReport;
use millstream_engine::control::Control;
use millstream_engine::host;
use millstream_engine::host::Pipeline;
use millstream_engine::metrics::Metrics;
use millstream_runtime::assembly::Stage;
use std::fmt::{self, Display};
use std::io::Write;
use std::process::ExitCode;
use std::thread::JoinHandle;

/// What `stream!` makes of a pipeline with its sources and sinks. It can be run any number of times.
#[derive(Clone)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    pub(crate) pipeline: Result<Pipeline, JobError>,
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages = self.pipeline.as_ref().map(|pipeline| pipeline.plan().stages());
        let labels = stages.map(|stages| Vec::from_iter(stages.iter().map(|stage| stage.label.to_string())));
        f.debug_struct("Job").field("stages", &labels).finish()
    }
}

impl Job {
    #[doc(hidden)]
    pub fn new(stages: impl Stage<(), ()>) -> Job {
        Job { pipeline: Pipeline::new(stages) }
    }

    /// Runs the job with the flags of the command line, and prints its error if it has one. Return this from `main`.
    ///
    /// Without the feature `cli` it runs with the default options, and refuses any flag or `MILLSTREAM_*` variable.
    pub fn main(self) -> ExitCode {
        match command_line::options() {
            Ok(options) => self.main_with(&options),
            Err(error) => {
                log::to_stderr(format_args!("error: {error}"));
                ExitCode::from(command_line::WRONG_USAGE)
            }
        }
    }

    /// Like [`Job::main`], for a program that parses its own command line.
    pub fn main_with(self, options: &Options) -> ExitCode {
        match self.run(options) {
            Ok(_) => ExitCode::SUCCESS,
            Err(error) => {
                log::to_stderr(format_args!("error: {error}"));
                ExitCode::FAILURE
            }
        }
    }

    /// Runs the job to its end.
    pub fn run(&self, options: &Options) -> Result<Summary, JobError> {
        let (control, checkpoints) = (Control::default(), &options.checkpoints);
        let has_folder = checkpoints.checkpoint_dir.is_some() || checkpoints.storage.is_some();
        let runs = options.explain.is_none() && checkpoints.inspect.is_none() && !checkpoints.check_restore;
        let action = options.on_signal.or((has_folder && cfg!(feature = "signals")).then_some(OnSignal::Savepoint));
        let action = action.filter(|&action| runs && action != OnSignal::Unhandled);
        let signals = action.map(|action| Signals::listen(&control, action == OnSignal::Drain)).transpose();
        let _signals = signals.map_err(|error| refusal(format!("cannot handle signals: {error}").into()))?;
        self.run_under(options, &control)
    }

    /// Starts the job in the background. Signals are left to the program, which has the handle.
    pub fn spawn(&self, options: &Options) -> JobHandle {
        let (job, mut options, control) = (self.clone(), options.clone(), Control::default());
        let own_control = control.clone();
        let metrics = options.monitor.metrics.get_or_insert_default().clone();
        let run = log::inheriting(move || job.run_under(&options, &own_control));
        JobHandle { thread: Some(std::thread::spawn(run)), control, metrics }
    }

    /// Describes the job as `--explain` does.
    pub fn explain(&self, parallelism: usize, format: Explain) -> Result<String, JobError> {
        Ok(explain::render(self.pipeline()?.plan(), parallelism, format))
    }

    /// The job as the runtime's hosts take it, or why it is refused.
    #[doc(hidden)]
    pub fn pipeline(&self) -> Result<&Pipeline, JobError> {
        self.pipeline.as_ref().map_err(JobError::clone)
    }

    /// Finds out what `--check-restore` prints.
    pub fn check_restore(&self, options: &Options) -> Result<RestoreReport, JobError> {
        let mut options = options.clone();
        options.checkpoints.check_restore = true;
        let mut settings = options.settings().map_err(refusal)?;
        settings.parallelism *= options.cluster.hosts.len().max(1);
        host::check_restore(self.pipeline()?, &settings)
    }

    fn run_under(&self, options: &Options, control: &Control) -> Result<Summary, JobError> {
        if let Some(path) = &options.checkpoints.inspect {
            let stored = checkpoints::open(path).map_err(refusal)?;
            return print(&stored).and_then(|summary| stored.verify().map(|()| summary).map_err(refusal));
        }
        if options.checkpoints.check_restore {
            let report = self.check_restore(options)?;
            return print(&report).and_then(|summary| report.short_verdict().map(|()| summary));
        }
        let pipeline = self.pipeline()?;
        let settings = options.settings().map_err(refusal).inspect_err(|_| pipeline.end_run())?;
        if let Some(format) = options.explain {
            return print(self.explain(settings.parallelism * options.cluster.hosts.len().max(1), format)?);
        }
        let host = options.cluster.host().map_err(refusal).inspect_err(|_| pipeline.end_run())?;
        let watch =
            Monitoring::start(&options.monitor, &settings).map_err(refusal).inspect_err(|_| pipeline.end_run())?;
        let bar = (!options.no_progress).then(|| ProgressBar::start(pipeline.plan(), settings.progress.clone()));
        let outcome = host.run(pipeline, &settings, control);
        if let Some(error) = outcome.result.as_ref().err().filter(|error| error.kind() != ErrorKind::Cancelled) {
            settings.metrics.record_failure(error);
        }
        drop((bar, watch));
        pipeline.end_run();
        let labels = pipeline.plan().stages().iter().map(|stage| stage.label.clone());
        let summary = Summary {
            stages: labels.zip(outcome.stats).collect(),
            savepoint: outcome.savepoint,
            metrics: settings.metrics.whole_job(),
        };
        summary.warnings().for_each(log::warning);
        outcome.result.map(|()| summary)
    }
}

fn refusal(cause: BoxError) -> JobError {
    JobError::new(ErrorKind::Refused, cause)
}

/// The whole work of a flag that runs nothing.
fn print(text: impl Display) -> Result<Summary, JobError> {
    let printed = std::io::stdout().write_all(text.to_string().as_bytes());
    printed.map(|()| Summary::default()).map_err(|error| JobError::new(ErrorKind::Failed, error))
}

/// What a job that has ended says about itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// What each stage held and had dropped at the end.
    pub stages: Vec<(StageLabel, StageStats)>,
    /// Where the savepoint is, if the job was stopped with one.
    pub savepoint: Option<String>,
    /// The metrics of its last attempt, at the end.
    pub metrics: JobMetrics,
}

impl Summary {
    /// The records that all stages together dropped as late.
    pub fn late_records(&self) -> u64 {
        self.stages.iter().map(|(_, stats)| stats.late_records).sum()
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let counted = |count: u64, kind: &str| format!("{count} {kind} record{}", if count == 1 { "" } else { "s" });
        self.stages.iter().flat_map(move |(stage, stats)| {
            let late =
                (stats.late_records > 0).then(|| format!("{stage} dropped {}", counted(stats.late_records, "late")));
            let future = (stats.future_records > 0).then(|| {
                format!("{stage} kept {} from moving the watermark", counted(stats.future_records, "far-future"))
            });
            late.into_iter().chain(future)
        })
    }
}

/// A job that runs in the background. Dropping the handle cancels the job and waits for it.
#[derive(Debug)]
#[must_use = "dropping the handle cancels the job"]
pub struct JobHandle {
    thread: Option<JoinHandle<Result<Summary, JobError>>>,
    control: Control,
    metrics: Metrics,
}

impl JobHandle {
    /// Stops the job with a savepoint. No window fires early. A job that has no checkpoint folder is cancelled.
    pub fn stop(&self) {
        self.control.stop();
    }

    /// Ends the sources now, as if their input had ended: every window fires, and the job finishes.
    pub fn drain(&self) {
        self.control.drain();
    }

    /// Stops the job at once. No window fires, and output that is not committed is given up.
    pub fn cancel(&self) {
        self.control.cancel();
    }

    /// The metrics of the whole job, as the dashboard shows them.
    pub fn metrics(&self) -> JobMetrics {
        self.metrics.whole_job()
    }

    /// Whether [`JobHandle::wait`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the job to end.
    pub fn wait(mut self) -> Result<Summary, JobError> {
        let joined = self.thread.take().and_then(|thread| thread.join().ok());
        joined.unwrap_or_else(|| Err(JobError::new(ErrorKind::Panicked, "the job's coordinator panicked")))
    }
}

impl Drop for JobHandle {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.control.cancel();
            let _ = thread.join();
        }
    }
}
