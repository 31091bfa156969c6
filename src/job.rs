//! A compiled job, and the ways to run it.

use crate::monitoring::Monitoring;
use crate::progress::ProgressBar;
use crate::signals::Signals;
use crate::{Explain, OnSignal, Options, command_line, explain, inspect, log};
use millstream_core::metrics::{JobMetrics, JobState, StageStats};
use millstream_core::plan::StageLabel;
use millstream_core::{BoxError, ErrorKind, JobError};
use millstream_engine::checkpoint::RestoreReport;
use millstream_engine::control::Control;
use millstream_engine::host;
use millstream_engine::host::Pipeline;
use millstream_engine::queries::Queries;
use millstream_runtime::assembly::Stage;
use std::fmt::{self, Display};
use std::io::Write;
use std::process::ExitCode;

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
        self.run_under(options, &control, &Queries::default())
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

    pub(crate) fn run_under(
        &self,
        options: &Options,
        control: &Control,
        queries: &Queries,
    ) -> Result<Summary, JobError> {
        let outcome = self.run_or_report(options, control, queries);
        if let Some(metrics) = &options.monitor.metrics {
            metrics.end_run(outcome.as_ref().err());
        }
        control.close();
        queries.close();
        outcome
    }

    fn run_or_report(&self, options: &Options, control: &Control, queries: &Queries) -> Result<Summary, JobError> {
        if inspect::run_if_asked(&options.checkpoints).map_err(refusal)? {
            return Ok(Summary::default());
        }
        if options.checkpoints.check_restore {
            let report = self.check_restore(options)?;
            return print(&report).and_then(|summary| report.short_verdict().map(|()| summary));
        }
        let pipeline = self.pipeline()?;
        let mut settings = options.settings().map_err(refusal).inspect_err(|_| pipeline.end_run())?;
        settings.queries = queries.clone();
        if let Some(format) = options.explain {
            return print(self.explain(settings.parallelism * options.cluster.hosts.len().max(1), format)?);
        }
        let host = options.cluster.host().map_err(refusal).inspect_err(|_| pipeline.end_run())?;
        let workers = settings.parallelism * options.cluster.hosts.len().max(1);
        settings.metrics.begin_run(pipeline.plan(), workers, &settings.clock, settings.checkpoints.is_some());
        let watch =
            Monitoring::start(&options.monitor, &settings).map_err(refusal).inspect_err(|_| pipeline.end_run())?;
        let bar = (!options.no_progress).then(|| ProgressBar::start(pipeline.plan(), settings.progress.clone()));
        let outcome = host.run(pipeline, &settings, control);
        match (&outcome.result, &outcome.savepoint) {
            (Ok(()), None) => settings.enter(JobState::Finished, None),
            (Ok(()), Some(at)) => settings.enter(JobState::Stopped, Some(format!("its savepoint is at {at}"))),
            (Err(error), _) if error.kind() == ErrorKind::Cancelled => settings.enter(JobState::Cancelled, None),
            (Err(error), _) => {
                settings.metrics.record_failure(error);
                settings.enter(JobState::Failed, Some(error.to_string()));
            }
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
