//! What a new run does about the parts that its checkpoint holds.

use super::commit_log::{CommitLog, Part, owner_of};
use super::staging;
use super::writer::PreparedParts;
use crate::permanent;
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::collections::BTreeMap;
use std::path::Path;

/// The parts that a restored checkpoint has yet to commit.
struct Uncommitted {
    commit_log: CommitLog,
    checkpoint: u64,
    parts: Vec<Part>,
}

impl Uncommitted {
    fn of(output: &Path, context: &StageContext, prepared: &[PreparedParts]) -> Option<Uncommitted> {
        let &PreparedParts { owner, checkpoint, .. } = prepared.iter().max_by_key(|batch| batch.checkpoint)?;
        let commit_log = CommitLog::new(output, owner, context.attempt());
        // A savepoint of release 0.1.0 still names the parts that its stop then committed.
        if context.attempt().follows_stop && !commit_log.exists() {
            context.warn(format_args!(
                "{} is not the folder that the stopped job wrote to; the output up to the stop is in that one",
                output.display()
            ));
            return None;
        }
        // A part that stayed open is named once for each checkpoint, and the last says how long it is.
        let parts = BTreeMap::from_iter(prepared.iter().flat_map(|batch| &batch.parts).map(|part| (&part.name, part)));
        Some(Uncommitted { commit_log, checkpoint, parts: parts.into_values().cloned().collect() })
    }

    fn check(&self, context: &StageContext) -> Result {
        self.commit_log.check_take_over(context.attempt())?;
        self.commit_log.unpublished(self.checkpoint, &self.parts).map(drop)
    }
}

pub fn require_folder(output: &Path) -> Result {
    match output.ancestors().find(|path| path.is_file()) {
        Some(file) => Err(permanent(format!("{} is a file, but the output needs a folder", file.display()))),
        None => Ok(()),
    }
}

/// Fails if `recover`, or the opening of a writer, would.
pub fn check(output: &Path, context: &StageContext, prepared: &[PreparedParts]) -> Result {
    require_folder(output)?;
    Uncommitted::of(output, context, prepared).map_or(Ok(()), |uncommitted| uncommitted.check(context))?;
    CommitLog::new(output, owner_of(context), context.attempt()).check_take_over(context.attempt())
}

pub fn recover(output: &Path, context: &StageContext, prepared: &[PreparedParts]) -> Result {
    let Some(uncommitted) = Uncommitted::of(output, context, prepared) else {
        return staging::discard_abandoned(output);
    };
    // In a folder that the job has never written to, a refusal leaves nothing behind.
    if !uncommitted.commit_log.exists() {
        uncommitted.check(context)?;
    }
    uncommitted.commit_log.take_over(context.attempt())?;
    uncommitted.commit_log.commit(uncommitted.checkpoint, &uncommitted.parts)
}
