//! In batch mode, sorts the input of a reduction or a join, which then holds one key at a time.

use super::staged::Gather;
use millstream_core::{Data, Key, Result, Stamp, Subtask};
use millstream_runtime::StageContext;
use millstream_runtime::chain::Push;
use millstream_state::{Next, RecordCodec, SortedInput};
use serde::Serialize;

/// Gathers each key apart from all others.
pub(super) trait ByKey: Gather<In: Data> {
    type Key: Key;

    /// Where a record comes in the sorted input.
    fn place<'a>(&'a mut self, record: &'a Self::In, stamp: Stamp) -> (&'a Self::Key, Stamp);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    None,
    OfRecord,
    OfKey,
}

pub(super) struct Sorted<G: Gather> {
    gather: G,
    /// Missing unless the job runs in batch mode.
    input: Option<Box<SortedInput<G::In>>>,
    /// What `gather` must emit before it gets more.
    output: Output,
}

impl<G: ByKey> Sorted<G> {
    pub fn new(gather: G, context: &StageContext) -> Self {
        Sorted { gather, input: SortedInput::new(RecordCodec::default(), context), output: Output::None }
    }
}

impl<G: ByKey> Gather for Sorted<G> {
    type In = G::In;
    type Out = G::Out;
    type Contents = G::Contents;

    #[inline]
    fn add(&mut self, record: G::In, stamp: Stamp) -> Result<bool> {
        let Some(input) = &mut self.input else { return self.gather.add(record, stamp) };
        let (key, stamp) = self.gather.place(&record, stamp);
        input.push(key, &record, stamp).map(|()| false)
    }

    fn seal(&mut self) -> Result {
        if let Some(input) = &mut self.input {
            input.seal()?;
        }
        self.gather.seal()
    }

    fn emit(&mut self, out: &mut impl Push<G::Out>, context: &StageContext) -> Result<bool> {
        let Some(input) = &mut self.input else { return self.gather.emit(out, context) };
        let mut budget = context.budget();
        while budget.spend() && (self.output == Output::None || self.gather.emit(out, context)?) {
            if std::mem::replace(&mut self.output, Output::None) == Output::OfKey {
                self.gather.reset(true);
            }
            match input.peek() {
                Next::Record(_) => {
                    if let Some((record, stamp)) = input.take()?
                        && self.gather.add(record, stamp)?
                    {
                        self.output = Output::OfRecord;
                    }
                }
                Next::EndOfKey => {
                    input.end_key();
                    self.gather.seal()?;
                    self.output = Output::OfKey;
                }
                Next::EndOfInput => return Ok(true),
            }
        }
        Ok(false)
    }

    fn reset(&mut self, is_last: bool) {
        self.input = None;
        self.gather.reset(is_last);
    }

    fn contents(&mut self) -> impl Serialize {
        self.gather.contents()
    }

    fn restore(&mut self, contents: G::Contents, saver: usize, subtask: Subtask) {
        self.gather.restore(contents, saver, subtask);
    }
}
