//! What a new run does about the parts that its checkpoint holds.

use super::markers::owner_of;
use super::output::Output;
use super::store::{Part, Recoverable};
use super::writer::PreparedParts;
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::collections::BTreeMap;

/// The parts that a restored checkpoint has yet to commit.
struct Uncommitted {
    store: Box<dyn Recoverable>,
    checkpoint: u64,
    parts: Vec<Part>,
}

impl Uncommitted {
    fn of(output: &Output, context: &StageContext, prepared: &[PreparedParts]) -> Result<Option<Uncommitted>> {
        let Some(&PreparedParts { owner, checkpoint, .. }) = prepared.iter().max_by_key(|batch| batch.checkpoint)
        else {
            return Ok(None);
        };
        let store = output.recoverable(owner, context)?;
        // A savepoint of release 0.1.0 still names the parts that its stop then committed.
        if context.attempt().follows_stop && !store.markers().folder.exists()? {
            context.warn(format_args!(
                "{output} is not the folder that the stopped job wrote to; the output up to the stop is in that one"
            ));
            return Ok(None);
        }
        // A part that stayed open is named once for each checkpoint, and the last says how long it is.
        let parts = BTreeMap::from_iter(prepared.iter().flat_map(|batch| &batch.parts).map(|part| (&part.name, part)));
        Ok(Some(Uncommitted { store, checkpoint, parts: parts.into_values().cloned().collect() }))
    }

    fn check(&self, context: &StageContext) -> Result {
        self.store.markers().check_take_over(context.attempt())?;
        self.store.check_parts(self.checkpoint, &self.parts)
    }
}

/// Fails if `recover`, or the opening of a writer, would.
pub fn check(output: &Output, context: &StageContext, prepared: &[PreparedParts]) -> Result {
    let own = output.recoverable(owner_of(context), context)?;
    Uncommitted::of(output, context, prepared)?.map_or(Ok(()), |uncommitted| uncommitted.check(context))?;
    own.markers().check_take_over(context.attempt())
}

pub fn recover(output: &Output, context: &StageContext, prepared: &[PreparedParts]) -> Result {
    if let Some(uncommitted) = Uncommitted::of(output, context, prepared)? {
        let Uncommitted { store, checkpoint, parts } = &uncommitted;
        // In a folder that the job has never written to, a refusal leaves nothing behind.
        if !store.markers().folder.exists()? {
            uncommitted.check(context)?;
        }
        store.markers().take_over(context.attempt())?;
        store.commit_restored(*checkpoint, parts)?;
    }
    output.take_over(context)
}
