//! Lets a source compare its saved splits with its input, once for all subtasks and before anything is opened.
//!
//! This is part of restoring, so a rehearsal does it too.

use super::dealing::Dealing;
use super::splits::Position;
use super::{SavedSplit, Source, SourceNote};
use crate::checkpoint::codec;
use crate::peers::Note;
use crate::{Data, Permanent, Result, StageContext, lock};
use std::sync::{Mutex, OnceLock};

#[derive(Default)]
pub(super) struct Relocation {
    has_begun: Mutex<bool>,
    /// The encoded splits, if the source has changed them.
    splits: OnceLock<Vec<u8>>,
}

impl Relocation {
    pub fn hear(&self, splits: Vec<u8>) {
        self.splits.get_or_init(|| splits);
    }

    /// The first subtask of the process that lists the splits does the work. None opens before it has.
    pub fn run<S: Source>(
        &self,
        source: &S,
        saved: &[SavedSplit<Position<S>>],
        dealing: &Dealing,
        context: &StageContext,
    ) -> Result {
        if !dealing.lists_here() || std::mem::replace(&mut *lock(&self.has_begun), true) {
            return Ok(());
        }
        match source.relocate(saved, context) {
            Ok(None) => {}
            Ok(Some(splits)) => {
                let mut bytes = Vec::new();
                codec::encode_into(&splits, &mut bytes)?;
                if dealing.has_one_listing() {
                    let note = || Note::Source(context.stage(), SourceNote::Relocated(bytes.clone().into()));
                    context.execution().peers.tell_all(note);
                }
                self.hear(bytes);
            }
            Err(error) if error.is::<Permanent>() => return Err(error),
            // A restore that returns an error refuses the job, but another attempt may get past this one.
            Err(error) => context.fail(error),
        }
        Ok(())
    }

    /// The splits that take the place of the saved ones, if any do.
    pub fn result<P: Data>(&self) -> Result<Option<Vec<SavedSplit<P>>>> {
        self.splits.get().map(|bytes| codec::decode(bytes)).transpose()
    }
}
