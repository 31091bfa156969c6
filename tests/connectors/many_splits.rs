//! The work of a source grows with its splits, and no faster.

use crate::counting::Tally;
use crate::support::{folder_of, stepped, stop};
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{BoxedSource, Read, SourceProperties, SplitId, SplitReader};
use std::path::Path;
use tempfile::TempDir;

fn numbered_files(count: usize) -> TempDir {
    let names = Vec::from_iter((0..count).map(|n| format!("{n}.log")));
    folder_of(&Vec::from_iter(names.iter().zip(10..).map(|(name, n)| (&**name, format!("{n}\n{}\n", n + 1)))))
}

fn job_of(input: BoxedSource<i64>, has_time: bool, out: &Collected<i64>) -> Job {
    match has_time {
        true => stream!({
            source(input.watermarks(|time| *time, monotonous())).sink(collect(out));
        }),
        false => stream!({
            source(input).sink(collect(out));
        }),
    }
}

#[test]
fn ten_times_the_files_cost_ten_times_the_calls() {
    let kinds: [fn(&Path) -> BoxedSource<i64>; 5] = [
        |folder| files::jsonl(folder).boxed(),
        |folder| files::jsonl(folder).in_blocks_of(3).boxed(),
        |folder| files::jsonl(folder).watch().boxed(),
        |folder| files::jsonl(folder).in_blocks_of(3).watch().boxed(),
        |folder| files::jsonl(folder).follow().boxed(),
    ];
    let folders = [20, 200].map(|count| (count, numbered_files(count)));
    for (kind, has_time) in (0..kinds.len()).flat_map(|kind| [(kind, false), (kind, true)]) {
        let [few, many] = folders.each_ref().map(|(count, folder)| {
            let (tally, out, mut rig) = (Tally::default(), Collected::new(), stepped(4));
            let mut run = rig.start(&job_of(tally.of(kinds[kind](folder.path())).boxed(), has_time, &out), 1);
            rig.tick(&mut run).unwrap();
            assert_eq!(out.len(), 2 * count);
            tally.take().calls
        });
        assert!(many <= 15 * few, "kind {kind}, with time {has_time}: {few} calls, and then {many}");
    }
}

#[test]
fn a_quiet_log_is_asked_once_for_each_poll_however_busy_another_is() {
    let (folder, tally, out, mut rig) = (numbered_files(200), Tally::default(), Collected::new(), stepped(1));
    let mut run = rig.start(&job_of(tally.of(files::jsonl(folder.path()).follow()).boxed(), true, &out), 1);
    rig.tick(&mut run).unwrap();
    tally.take();
    crate::file_following::append(&folder.path().join("7.log"), &"1\n".repeat(300));
    rig.tick(&mut run).unwrap();
    assert_eq!((out.len(), tally.take().reads), (400 + 300, 200 + 300));
}

/// So many endless splits, of which the last has as many records, which all belong together.
struct OneTransaction(i64);

struct Remaining {
    records: i64,
    has_begun: bool,
}

impl Source for OneTransaction {
    type Record = i64;
    type Reader = Remaining;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("one transaction").replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok((1..=self.0).map(|n| SplitId(n.to_string())).collect())
    }

    fn open(&self, split: &SplitId, _: Option<()>, _: &StageContext) -> Result<Remaining> {
        Ok(Remaining { records: if split.0 == self.0.to_string() { self.0 } else { 0 }, has_begun: false })
    }
}

impl SplitReader for Remaining {
    type Record = i64;
    type Position = ();

    fn read(&mut self) -> Result<Read<i64>> {
        (self.records, self.has_begun) = (self.records - 1, true);
        Ok(if self.records < 0 { Read::Pending } else { Read::Record(self.records) })
    }

    fn position(&self) {}

    fn can_checkpoint(&self) -> bool {
        !self.has_begun || self.records <= 0
    }
}

#[test]
fn a_barrier_that_waits_for_one_reader_does_not_ask_all_others_at_each_record() {
    let [few, many] = [50, 500].map(|count| {
        let (tally, out, mut rig) = (Tally::default(), Collected::new(), stepped(1));
        let mut run = rig.start(&job_of(tally.of(OneTransaction(count)).boxed(), false, &out), 1);
        while out.is_empty() && run.step() {}
        stop(run);
        assert_eq!(out.len() as i64, count);
        tally.take().calls
    });
    assert!(many <= 15 * few, "{few} calls, and then {many}");
}
