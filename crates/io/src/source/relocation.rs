//! Lets a source compare its saved splits with its input, once for all subtasks and before anything is opened.
//!
//! This is part of restoring, so a dry run does it too.

use super::assigner::SplitAssigner;
use super::splits::Position;
use super::{SavedSplit, Source};
use millstream_core::{Data, Permanent, Result, codec, lock};
use millstream_runtime::StageContext;
use millstream_runtime::context::{Publisher, Subscriber};
use serde_bytes::ByteBuf;
use std::sync::{Mutex, OnceLock};

#[derive(Default)]
pub(super) struct Relocation {
    has_begun: Mutex<bool>,
    /// The encoded splits, if the source has changed them.
    splits: OnceLock<ByteBuf>,
}

impl Subscriber for Relocation {
    const TOPIC: &'static str = "relocation";
    type Message = ByteBuf;

    fn receive(&self, _: usize, splits: ByteBuf, _: &Publisher<ByteBuf>) {
        self.splits.get_or_init(|| splits);
    }
}

impl Relocation {
    /// The first subtask of the process that lists the splits does the work. None opens before it has.
    pub fn run<S: Source>(
        source: &S,
        saved: &[SavedSplit<Position<S>>],
        assigner: &SplitAssigner,
        context: &StageContext,
    ) -> Result {
        let shared = context.subscribe::<Relocation>();
        if !assigner.lists_here() || std::mem::replace(&mut *lock(&shared.has_begun), true) {
            return Ok(());
        }
        match source.relocate(saved, context) {
            Ok(None) => {}
            Ok(Some(splits)) => {
                let mut bytes = ByteBuf::new();
                codec::encode_into(&splits, &mut bytes)?;
                if assigner.has_one_listing() {
                    shared.publisher.send_to_all(&bytes);
                }
                shared.splits.get_or_init(|| bytes);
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
