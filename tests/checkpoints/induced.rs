//! A source that says when checkpoints are taken.

use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream::simulator::Output;

/// Reads a tape in transactions of three records, and asks for a checkpoint at the first of each.
struct Transactions(Tape<u32>, fn(&StageContext));

struct Reader(Head<u32>, StageContext, fn(&StageContext));

impl Source for Transactions {
    type Record = u32;
    type Reader = Reader;

    fn properties(&self) -> SourceProperties {
        self.0.properties()
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.0.splits()
    }

    fn open(&self, split: &SplitId, position: Option<usize>, context: &StageContext) -> Result<Reader> {
        Ok(Reader(self.0.open(split, position, context)?, context.clone(), self.1))
    }
}

impl SplitReader for Reader {
    type Record = u32;
    type Position = usize;

    fn read(&mut self) -> Result<Read<u32>> {
        let read = self.0.read()?;
        if matches!(read, Read::Record(_)) && self.position() % 3 == 1 {
            (self.2)(&self.1);
        }
        Ok(read)
    }

    fn position(&self) -> usize {
        self.0.position()
    }

    fn can_checkpoint(&self) -> bool {
        self.position().is_multiple_of(3)
    }
}

#[test]
fn a_source_starts_checkpoints_and_holds_their_barriers_until_its_transaction_is_whole() {
    commits_whole_transactions(StageContext::request_checkpoint);
}

#[test]
fn a_source_that_waits_for_a_checkpoint_is_read_on_while_it_holds_the_barrier() {
    commits_whole_transactions(StageContext::checkpoint_before_reading);
}

fn commits_whole_transactions(ask: fn(&StageContext)) {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([0, 1]), Output::default());
    let job = stream!({
        source(Transactions(tape.clone(), ask)).rebalance().sink(output.sink());
    });
    let mut run = rig.start(&job, 2).unwrap();
    assert!(output.committed().is_empty());
    for (appended, committed) in [(2..4, 0..3), (4..6, 0..6)] {
        tape.append(appended);
        run.settle().unwrap();
        assert_eq!(sorted(output.committed()), Vec::from_iter(committed));
    }
}
