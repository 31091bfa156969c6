//! What a new run does about the parts that its checkpoint holds.

use super::ledger::{Ledger, Part, owner_of};
use super::staging;
use super::writer::PreparedParts;
use crate::permanent;
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::collections::BTreeMap;
use std::path::Path;

/// The parts that a restored checkpoint has yet to commit.
struct Uncommitted {
    ledger: Ledger,
    checkpoint: u64,
    parts: Vec<Part>,
}

impl Uncommitted {
    fn of(output: &Path, context: &StageContext, prepared: &[PreparedParts]) -> Option<Uncommitted> {
        let &PreparedParts { owner, checkpoint, .. } = prepared.iter().max_by_key(|batch| batch.checkpoint)?;
        let ledger = Ledger::new(output, owner, context.attempt());
        // A savepoint of release 0.1.0 still names the parts that its stop then committed.
        if context.attempt().follows_stop && !ledger.exists() {
            context.warn(format_args!(
                "{} is not the folder that the stopped job wrote to; the output up to the stop is in that one",
                output.display()
            ));
            return None;
        }
        // A part that stayed open is named once for each checkpoint, and the last says how long it is.
        let parts = BTreeMap::from_iter(prepared.iter().flat_map(|batch| &batch.parts).map(|part| (&part.name, part)));
        Some(Uncommitted { ledger, checkpoint, parts: parts.into_values().cloned().collect() })
    }

    fn check(&self, context: &StageContext) -> Result {
        self.ledger.check_take_over(context.attempt())?;
        self.ledger.unpublished(self.checkpoint, &self.parts).map(drop)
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
    Ledger::new(output, owner_of(context), context.attempt()).check_take_over(context.attempt())
}

pub fn recover(output: &Path, context: &StageContext, prepared: &[PreparedParts]) -> Result {
    let Some(uncommitted) = Uncommitted::of(output, context, prepared) else {
        return staging::discard_abandoned(output);
    };
    // In a folder that the job has never written to, a refusal leaves nothing behind.
    if !uncommitted.ledger.exists() {
        uncommitted.check(context)?;
    }
    uncommitted.ledger.take_over(context.attempt())?;
    uncommitted.ledger.commit(uncommitted.checkpoint, &uncommitted.parts)
}
