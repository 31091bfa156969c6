//! The markers by which the runs of one sink of one job keep each other from writing anything twice.
//!
//! They are empty files of two kinds, of which only the highest number counts: `generation-N`, the newest run, and
//! `committed-N`, the newest checkpoint of which any output may be visible. A commit writes its marker and then looks for
//! a newer run; a new run writes its generation and then looks at the marker. So of a stale process and its successor,
//! at least one sees the other. A kill may come between any two steps.

use crate::permanent;
use millstream_core::checkpoint::Attempt;
use millstream_core::{BoxError, Result};
use millstream_runtime::StageContext;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const GENERATION: &str = "generation-";
const COMMITTED: &str = "committed-";

/// Stands for the job's lineage and the sink's uid, which keeps two sinks of one job apart if they share a folder.
pub fn owner_of(context: &StageContext) -> u64 {
    xxh3_64_with_seed(context.uid().as_bytes(), context.attempt().lineage)
}

/// The name of the hidden folder that `owner` has in its output.
pub fn folder_of(owner: u64) -> String {
    format!(".millstream-{owner:016x}")
}

/// Where the markers are kept.
pub trait MarkerFolder: Send + Sync {
    /// Whether a run of the job has written to the output.
    fn exists(&self) -> Result<bool>;

    /// It may miss a name that is added or removed meanwhile.
    fn names_starting(&self, prefix: &str) -> Result<Vec<String>>;

    /// The marker is durable once this returns.
    fn add(&self, name: &str) -> Result;

    fn remove(&self, name: &str) -> Result;
}

pub struct Markers {
    pub folder: Box<dyn MarkerFolder>,
    /// The output folder, for messages.
    pub output: String,
    pub generation: u64,
}

impl Markers {
    /// Fails if `take_over` would, and changes nothing.
    pub fn check_take_over(&self, attempt: &Attempt) -> Result {
        if attempt.allow_repeated_output {
            return Ok(());
        }
        self.check_fence()?;
        self.check_nothing_is_newer(attempt.restored_from.map(|id| id.0))
    }

    /// Makes this run the only one that can commit. A run that is refused changes nothing.
    pub fn take_over(&self, attempt: &Attempt) -> Result {
        let restored = attempt.restored_from.map(|id| id.0);
        if attempt.allow_repeated_output {
            if let Some(restored) =
                restored.filter(|&restored| self.highest(COMMITTED).is_ok_and(|at| at > Some(restored)))
            {
                self.mark(COMMITTED, restored)?;
            }
            self.unmark(COMMITTED, |checkpoint| Some(checkpoint) > restored)?;
            self.unmark(GENERATION, |generation| generation > self.generation)?;
        }
        self.check_fence()?;
        self.check_nothing_is_newer(restored)?;
        self.mark(GENERATION, self.generation)?;
        self.check_nothing_is_newer(restored)
    }

    fn check_nothing_is_newer(&self, restored: Option<u64>) -> Result {
        let Some(committed) = self.highest(COMMITTED)?.filter(|&committed| Some(committed) > restored) else {
            return Ok(());
        };
        let start = restored.map_or("the beginning".into(), |checkpoint| format!("checkpoint {checkpoint}"));
        Err(permanent(format!(
            "{} holds output of checkpoint {committed}, so a run from {start} would write some of it again; restore \
             the latest checkpoint, write to another folder, or pass --allow-repeated-output",
            self.output
        )))
    }

    pub fn check_fence(&self) -> Result {
        match self.highest(GENERATION)? {
            Some(newest) if newest > self.generation => Err(permanent(format!(
                "a newer run of this job (generation {newest}; this is {}) has taken over {}",
                self.generation, self.output
            ))),
            _ => Ok(()),
        }
    }

    /// For the name of a hidden file, which starts with the generation that wrote it and a dot.
    pub fn is_of_older_run(&self, name: &str) -> bool {
        let generation = name.split_once('.').and_then(|(number, _)| number.parse::<u64>().ok());
        generation.is_some_and(|generation| generation < self.generation)
    }

    /// Whether a run has begun to commit `checkpoint`, or a later one.
    pub fn has_committed(&self, checkpoint: u64) -> Result<bool> {
        Ok(self.highest(COMMITTED)? >= Some(checkpoint))
    }

    /// Must succeed before any part of `checkpoint` is published.
    pub fn begin_commit(&self, checkpoint: u64) -> Result {
        self.mark(COMMITTED, checkpoint)?;
        self.check_fence()
    }

    /// The error for a part that is neither published nor whole at `hidden`.
    pub fn lost(&self, checkpoint: u64, hidden: impl std::fmt::Display) -> BoxError {
        permanent(match self.folder.exists() {
            Err(error) => return error,
            Ok(true) => format!("{hidden} has been cut or deleted before its commit"),
            Ok(false) => format!(
                "checkpoint {checkpoint} holds output that may not be committed, and {} does not have it; go on with the \
                 folder that the job wrote to, or give that output up with --drop-state",
                self.output
            ),
        })
    }

    fn numbers(&self, kind: &str) -> Result<Vec<u64>> {
        Ok(self.folder.names_starting(kind)?.iter().filter_map(|name| name.strip_prefix(kind)?.parse().ok()).collect())
    }

    fn highest(&self, kind: &str) -> Result<Option<u64>> {
        Ok(self.numbers(kind)?.into_iter().max())
    }

    fn mark(&self, kind: &str, number: u64) -> Result {
        self.folder.add(&format!("{kind}{number}"))?;
        // A listing may miss a file that is made or removed meanwhile, so the marker before this one stays.
        let mut older = Vec::from_iter(self.numbers(kind)?.into_iter().filter(|&other| other < number));
        older.sort_unstable();
        older.iter().rev().skip(1).try_for_each(|other| self.folder.remove(&format!("{kind}{other}")))
    }

    fn unmark(&self, kind: &str, is_obsolete: impl Fn(u64) -> bool) -> Result {
        let mut obsolete = self.numbers(kind)?.into_iter().filter(|&number| is_obsolete(number));
        obsolete.try_for_each(|number| self.folder.remove(&format!("{kind}{number}")))
    }
}
