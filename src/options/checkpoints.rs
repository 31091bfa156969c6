//! The flags for checkpoints, recovery and upgrades.

use millstream_core::{Result, Span};
use millstream_engine::checkpoint::{Alignment, Checkpointing, Stored};
use millstream_io::storage::{LocalStorage, MemoryStorage, Storage};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How a job takes checkpoints, and what it starts from.
#[derive(Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Checkpoint options", about = None, long_about = None))]
#[cfg_attr(feature = "cli", group(id = "millstream-checkpoints"))]
#[non_exhaustive]
pub struct CheckpointOptions {
    /// Take checkpoints in this folder or at this s3:// address, and resume from the latest one found there
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "DIR", env = "MILLSTREAM_CHECKPOINT_DIR", hide_env_values = true)
    )]
    pub checkpoint_dir: Option<PathBuf>,

    /// The time from the end of one checkpoint to the start of the next [default: 10s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_CHECKPOINT_INTERVAL"))]
    pub checkpoint_interval: Option<Span>,

    /// Give up a checkpoint that takes longer [default: 10m]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_CHECKPOINT_TIMEOUT"))]
    pub checkpoint_timeout: Option<Span>,

    /// Let the barriers of a checkpoint this old overtake queued records [default: never]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_UNALIGNED_AFTER"))]
    pub unaligned_after: Option<Span>,

    /// Never hold a channel back for a barrier; after a crash, some records may count twice
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_AT_LEAST_ONCE"))]
    pub at_least_once: bool,

    /// Checkpoints to keep [default: 2]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_RETAINED_CHECKPOINTS"))]
    pub retained_checkpoints: Option<usize>,

    /// Checkpoints that may fail in a row before the job does [default: 10]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_TOLERATED_CHECKPOINT_FAILURES"))]
    pub tolerated_checkpoint_failures: Option<u32>,

    /// Restart a failed job in this process at most N times [default: 3]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_MAX_RESTARTS"))]
    pub max_restarts: Option<u32>,

    /// The wait before the first restart, which doubles each time [default: 1s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_RESTART_DELAY"))]
    pub restart_delay: Option<Span>,

    /// Start from this savepoint, checkpoint folder or manifest file
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH", env = "MILLSTREAM_RESTORE", hide_env_values = true))]
    pub restore: Option<PathBuf>,

    /// Start a second job from --restore, with other outputs, and leave the first one running
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_RESTORE_AS_NEW_JOB"))]
    pub restore_as_new_job: bool,

    /// Take a savepoint, and go on, whenever the clock passes a multiple of this [default: never]
    #[cfg_attr(feature = "cli", arg(long, value_name = "DURATION", env = "MILLSTREAM_SAVEPOINT_INTERVAL"))]
    pub savepoint_interval: Option<Span>,

    /// Scheduled savepoints to keep [default: 3]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", env = "MILLSTREAM_RETAINED_SAVEPOINTS"))]
    pub retained_savepoints: Option<usize>,

    /// Stop with a savepoint at the end of the input or of a backfill's history, and leave the last windows open
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_END_WITH_SAVEPOINT"))]
    pub end_with_savepoint: bool,

    /// Restore although later output has been committed, and write that again
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_ALLOW_REPEATED_OUTPUT"))]
    pub allow_repeated_output: bool,

    /// Leave the saved state with this uid behind
    #[cfg_attr(feature = "cli", arg(long, value_name = "UID", env = "MILLSTREAM_DROP_STATE", value_delimiter = ','))]
    pub drop_state: Vec<String>,

    /// Report what would be restored, and run nothing
    #[cfg_attr(feature = "cli", arg(long, env = "MILLSTREAM_CHECK_RESTORE"))]
    pub check_restore: bool,

    /// List and verify a savepoint, checkpoint folder or manifest file, and run nothing
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH", env = "MILLSTREAM_INSPECT", hide_env_values = true))]
    pub inspect: Option<PathBuf>,

    /// With --inspect, print the state of the stage with this uid as JSON Lines
    #[cfg_attr(feature = "cli", arg(long, value_name = "UID", env = "MILLSTREAM_INSPECT_STAGE"))]
    pub inspect_stage: Option<String>,

    /// With --inspect-stage, print only this key: a string, or any other key as JSON
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "KEY", env = "MILLSTREAM_INSPECT_KEY", allow_negative_numbers = true)
    )]
    pub inspect_key: Option<String>,

    /// A storage of your own, in place of `checkpoint_dir`.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub storage: Option<Arc<dyn Storage>>,
}

impl fmt::Debug for CheckpointOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckpointOptions")
            .field("checkpoint_dir", &self.checkpoint_dir.as_deref().map(without_credentials))
            .field("checkpoint_interval", &self.checkpoint_interval)
            .field("checkpoint_timeout", &self.checkpoint_timeout)
            .field("unaligned_after", &self.unaligned_after)
            .field("at_least_once", &self.at_least_once)
            .field("retained_checkpoints", &self.retained_checkpoints)
            .field("tolerated_checkpoint_failures", &self.tolerated_checkpoint_failures)
            .field("max_restarts", &self.max_restarts)
            .field("restart_delay", &self.restart_delay)
            .field("restore", &self.restore.as_deref().map(without_credentials))
            .field("restore_as_new_job", &self.restore_as_new_job)
            .field("savepoint_interval", &self.savepoint_interval)
            .field("retained_savepoints", &self.retained_savepoints)
            .field("end_with_savepoint", &self.end_with_savepoint)
            .field("allow_repeated_output", &self.allow_repeated_output)
            .field("drop_state", &self.drop_state)
            .field("check_restore", &self.check_restore)
            .field("inspect", &self.inspect.as_deref().map(without_credentials))
            .field("inspect_stage", &self.inspect_stage)
            .field("inspect_key", &self.inspect_key)
            .field("storage", &self.storage)
            .finish()
    }
}

/// An address with keys in it is refused when the job starts, but a program may print its options before that.
fn without_credentials(path: &Path) -> PathBuf {
    let text = path.to_string_lossy();
    let parts = text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| path.into(), |(scheme, place)| format!("{scheme}://***@{place}").into())
}

impl CheckpointOptions {
    pub(crate) fn checkpointing(&self) -> Result<Option<Checkpointing>> {
        let storage: Arc<dyn Storage> = match (&self.storage, &self.checkpoint_dir) {
            (Some(_), Some(_)) => return Err("give either a storage or --checkpoint-dir, and not both".into()),
            (Some(storage), None) => Arc::clone(storage),
            (None, Some(folder)) => storage_at(folder)?,
            (None, None) if self.check_restore && self.restore.is_some() => Arc::new(MemoryStorage::default()),
            (None, None) => {
                return self.given_flag().map_or(Ok(None), |flag| Err(format!("{flag} needs --checkpoint-dir").into()));
            }
        };
        let mut config = Checkpointing::new(storage);
        config.alignment = match (self.unaligned_after, self.at_least_once) {
            (Some(_), true) => return Err("--at-least-once aligns nothing, so it cannot have --unaligned-after".into()),
            (Some(wait), false) => Alignment::UnalignedAfter(wait),
            (None, true) => Alignment::AtLeastOnce,
            (None, false) => Alignment::Aligned,
        };
        config.interval = self.checkpoint_interval.unwrap_or(config.interval);
        config.timeout = self.checkpoint_timeout.unwrap_or(config.timeout);
        config.retained = self.retained_checkpoints.unwrap_or(config.retained);
        config.tolerated_failures = self.tolerated_checkpoint_failures.unwrap_or(config.tolerated_failures);
        config.max_restarts = self.max_restarts.unwrap_or(config.max_restarts);
        config.restart_delay = self.restart_delay.unwrap_or(config.restart_delay);
        config.restore = self.restore.as_deref().map(open).transpose()?;
        if self.restore_as_new_job && self.restore.is_none() {
            return Err("--restore-as-new-job needs --restore".into());
        }
        if self.retained_savepoints.is_some() && self.savepoint_interval.is_none() {
            return Err("--retained-savepoints needs --savepoint-interval".into());
        }
        config.is_fork = self.restore_as_new_job;
        config.savepoint_interval = self.savepoint_interval;
        config.retained_savepoints = self.retained_savepoints.unwrap_or(config.retained_savepoints);
        config.ends_with_savepoint = self.end_with_savepoint;
        config.allow_repeated_output = self.allow_repeated_output;
        config.drop_state = self.drop_state.clone();
        Ok(Some(config))
    }

    /// A flag that shows that the user expects checkpoints.
    fn given_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--checkpoint-interval", self.checkpoint_interval.is_some()),
            ("--checkpoint-timeout", self.checkpoint_timeout.is_some()),
            ("--unaligned-after", self.unaligned_after.is_some()),
            ("--at-least-once", self.at_least_once),
            ("--retained-checkpoints", self.retained_checkpoints.is_some()),
            ("--tolerated-checkpoint-failures", self.tolerated_checkpoint_failures.is_some()),
            ("--max-restarts", self.max_restarts.is_some()),
            ("--restart-delay", self.restart_delay.is_some()),
            ("--restore", self.restore.is_some()),
            ("--restore-as-new-job", self.restore_as_new_job),
            ("--savepoint-interval", self.savepoint_interval.is_some()),
            ("--retained-savepoints", self.retained_savepoints.is_some()),
            ("--end-with-savepoint", self.end_with_savepoint),
            ("--allow-repeated-output", self.allow_repeated_output),
            ("--drop-state", !self.drop_state.is_empty()),
            ("--check-restore", self.check_restore),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }
}

pub(crate) fn storage_at(folder: &Path) -> Result<Arc<dyn Storage>> {
    match Location::of(folder)? {
        Location::Local(folder) => Ok(Arc::new(LocalStorage::new(folder))),
        Location::S3(address) => s3(address),
    }
}

pub(crate) fn open(path: &Path) -> Result<Stored> {
    match Location::of(path)? {
        Location::Local(path) => Stored::at_path(path),
        Location::S3(address) => match address.rsplit_once('/') {
            Some((folder, name)) if folder.len() > S3.len() && Stored::is_manifest(name) => {
                Stored::named(s3(folder)?, name)
            }
            _ => Stored::latest(s3(address)?),
        },
    }
}

const S3: &str = "s3://";

enum Location<'a> {
    Local(&'a Path),
    S3(&'a str),
}

impl Location<'_> {
    fn of(path: &Path) -> Result<Location<'_>> {
        let text = path.to_str().unwrap_or_default();
        match text.split_once("://") {
            Some(_) if text.starts_with(S3) => Ok(Location::S3(text)),
            // It would otherwise quietly become a local folder with an odd name.
            Some((scheme, _)) => {
                Err(format!("checkpoints cannot be kept at a `{scheme}://` address; give a folder or `{S3}`").into())
            }
            None if path.as_os_str().is_empty() => Err("the path of the checkpoints is empty".into()),
            None => Ok(Location::Local(path)),
        }
    }
}

#[cfg(feature = "s3")]
fn s3(address: &str) -> Result<Arc<dyn Storage>> {
    millstream_connectors::s3::folder(address).open()
}

#[cfg(not(feature = "s3"))]
fn s3(_: &str) -> Result<Arc<dyn Storage>> {
    Err(format!("checkpoints cannot be kept at an `{S3}` address unless millstream's feature `s3` is enabled").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_options_hide_the_keys_in_an_address() {
        let address = Some(PathBuf::from("s3://key:se/cret@bucket/job"));
        let options = CheckpointOptions {
            checkpoint_dir: address.clone(),
            restore: address.clone(),
            inspect: address,
            ..Default::default()
        };
        assert_eq!(format!("{options:?}").matches("\"s3://***@bucket/job\"").count(), 3);
    }
}
