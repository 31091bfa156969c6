//! The flags of every job.

pub(crate) mod checkpoints;
pub(crate) mod cluster;
pub(crate) mod monitor;

pub use checkpoints::CheckpointOptions;
pub use cluster::ClusterOptions;
pub use monitor::MonitorOptions;

use millstream_core::{Clock, Result};
use millstream_engine::{Observer, Settings};

/// How to run a job. Flatten it into your own clap parser, or set its fields.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Job options", about = None, long_about = None))]
#[cfg_attr(feature = "cli", group(id = "millstream"))]
#[non_exhaustive]
pub struct Options {
    /// Workers in this process [default: the cores available]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_PARALLELISM"))]
    pub parallelism: Option<usize>,

    /// Read at most N records a second, over all sources of this process
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_MAX_RATE"))]
    pub max_rate: Option<u64>,

    /// Print the tasks, fused chains, shuffles, state and uids, and run nothing
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORMAT", env = "MILLSTREAM_EXPLAIN", num_args = 0..=1, default_missing_value = "text"))]
    pub explain: Option<Explain>,

    /// Bytes that may queue for one subtask on one input [default: 1048576]
    #[cfg_attr(feature = "cli", arg(long, value_name = "BYTES", env = "MILLSTREAM_BUFFER_BYTES"))]
    pub buffer_bytes: Option<usize>,

    /// Sort the input of each keyed stage by key and time, and hold one key at a time
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_BATCH"))]
    pub batch: bool,

    /// Bytes that the sorts of --batch may hold before they spill to disk [default: 268435456]
    #[cfg_attr(feature = "cli", arg(long, value_name = "BYTES", env = "MILLSTREAM_BATCH_MEMORY"))]
    pub batch_memory: Option<usize>,

    /// Keep keyed state within SIZE of memory, such as 256MiB, and the rest on disk [default: no limit]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", env = "MILLSTREAM_STATE_MEMORY", value_parser = parse_size))]
    pub state_memory: Option<usize>,

    /// Where --state-memory keeps the rest [default: the temporary folder]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DIR", env = "MILLSTREAM_STATE_DIR"))]
    pub state_dir: Option<std::path::PathBuf>,

    /// Only warn if state, or a record that is sorted or sent to another process, reads back changed
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_ALLOW_LOSSY_SERDE"))]
    pub allow_lossy_serde: bool,

    /// Show no progress bar, which a job with bounded input does on a terminal
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_NO_PROGRESS"))]
    pub no_progress: bool,

    /// The source of processing time, if it is not the machine's clock.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub clock: Option<Clock>,

    /// Receives the events of checkpoints, restarts and warnings. Without it or a `tracing` subscriber, they go to
    /// standard error.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub observer: Option<Observer>,

    /// What SIGTERM and Ctrl-C do [default: savepoint with a checkpoint folder, or else unhandled]
    #[cfg_attr(feature = "cli", arg(long, value_name = "ACTION", env = "MILLSTREAM_ON_SIGNAL"))]
    pub on_signal: Option<OnSignal>,

    /// Checkpoints, recovery and upgrades.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub checkpoints: CheckpointOptions,

    /// The dashboard, metrics, the back-pressure monitor and diagnoses.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub monitor: MonitorOptions,

    /// Several machines.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub cluster: ClusterOptions,
}

/// A form in which to describe a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Explain {
    /// Indented text
    Text,
    /// A Mermaid flowchart
    Mermaid,
    /// JSON, for tools
    Json,
}

/// What the first SIGTERM or Ctrl-C does to a job under [`Job::run`](crate::Job::run). A second one cancels it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum OnSignal {
    /// Stop with a savepoint, and fire no window early
    Savepoint,
    /// End the input, fire every window, and finish for good
    Drain,
    /// Leave signals to the program, or to the system
    Unhandled,
}

#[cfg(feature = "cli")]
fn parse_size(text: &str) -> Result<usize, &'static str> {
    let size = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    size.ok_or("give a number of bytes, or a size such as 256MiB or 2GB")
}

impl Options {
    /// Parses the command line into flags of your own and the standard ones. A wrong one ends the process with a message.
    ///
    /// ```no_run
    /// use millstream::{Options, clap};
    ///
    /// #[derive(clap::Args)]
    /// struct Flags {
    ///     /// The file to read
    ///     #[arg(long)]
    ///     input: std::path::PathBuf,
    /// }
    ///
    /// let (flags, options) = Options::with_own_flags::<Flags>();
    /// ```
    #[cfg(feature = "cli")]
    pub fn with_own_flags<F: clap::Args>() -> (F, Options) {
        use clap::{Args, FromArgMatches};
        let mut command = Options::augment_args(F::augment_args(clap::Command::new("job")));
        let matches = command.get_matches_mut();
        let both = F::from_arg_matches(&matches).and_then(|own| Ok((own, Options::from_arg_matches(&matches)?)));
        both.unwrap_or_else(|error| error.format(&mut command).exit())
    }

    /// The same options with this many workers.
    pub fn with_parallelism(self, parallelism: usize) -> Options {
        Options { parallelism: Some(parallelism), ..self }
    }

    /// The same options with checkpoints in this folder.
    pub fn with_checkpoint_dir(mut self, folder: impl Into<std::path::PathBuf>) -> Options {
        self.checkpoints.checkpoint_dir = Some(folder.into());
        self
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        settings.parallelism = self.parallelism.unwrap_or_else(cores);
        settings.max_rate = self.max_rate;
        settings.buffer_bytes = self.buffer_bytes.unwrap_or(settings.buffer_bytes);
        if self.batch_memory.is_some() && !self.batch {
            return Err("--batch-memory needs --batch".into());
        }
        settings.batch_memory = self.batch.then(|| self.batch_memory.unwrap_or(256 << 20));
        if self.state_dir.is_some() && self.state_memory.is_none() {
            return Err("--state-dir needs --state-memory".into());
        }
        (settings.state_memory, settings.state_dir) = (self.state_memory, self.state_dir.clone());
        settings.allows_lossy_serde = self.allow_lossy_serde;
        settings.clock = self.clock.clone().unwrap_or(settings.clock);
        settings.checkpoints = self.checkpoints.checkpointing()?;
        if self.on_signal == Some(OnSignal::Savepoint) && settings.checkpoints.is_none() {
            return Err("--on-signal savepoint needs --checkpoint-dir".into());
        }
        if !self.cluster.hosts.is_empty() && self.checkpoints.max_restarts.is_some_and(|restarts| restarts > 0) {
            return Err(
                "--max-restarts has no effect with --hosts: all processes exit, for a supervisor to restart".into()
            );
        }
        settings.latency_interval = self.monitor.latency_interval;
        let timeout = settings.checkpoints.as_ref().map_or(i64::MAX, |config| config.timeout.as_millis());
        let stuck_after = millstream_core::time::millis((timeout / 2).max(1000)).min(settings.stuck_after);
        settings.stuck_after = self.monitor.stuck_after.unwrap_or(stuck_after);
        settings.metrics = self.monitor.metrics.clone().unwrap_or_default();
        settings.observer = crate::log::observer(settings.metrics.clone(), self.observer.clone());
        Ok(settings)
    }
}
