//! The order in which workers claim the blocks of files, and what that does to event time and to checkpoints.

use crate::counting::Tally;
use crate::support::{folder_of, read_in_order, stepped, stop};
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{BoxedSource, OutOfOrder, SourceProperties, SplitId, SplitReader, Watermarks};
use millstream_engine::host::SteppedJob;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

type Row = (i64, String);

/// Rows that are up to 7 ms out of order. Some have a quoted line that looks like a row.
fn rows(times: Range<i64>) -> String {
    let row = |n: i64| if n % 5 == 0 { format!("{},\"x\n0,y\"\n", n ^ 7) } else { format!("{},z\n", n ^ 7) };
    String::from_iter(["time,text\n".into()].into_iter().chain(times.map(row)))
}

fn csv(path: &Path) -> files::Files<millstream::formats::Csv<Row>> {
    files::csv(path)
}

/// Counts the rows of each 4 ms.
fn counts(input: BoxedSource<Row>, watermarks: Watermarks<OutOfOrder>, out: &Collected<(i64, u64)>) -> Job {
    stream!({
        source(input.watermarks(|row| row.0, watermarks))
            .key_by(|row| row.0 / 4 % 3)
            .window(tumbling(millis(4)))
            .aggregate(count())
            .map(|result| (result.window.start, result.value))
            .sink(collect(out));
    })
}

fn counts_of(files: &[Range<i64>]) -> BTreeSet<(i64, u64)> {
    let mut counts = BTreeMap::new();
    files.iter().flat_map(Range::clone).for_each(|time| *counts.entry(time / 4 * 4).or_default() += 1);
    counts.into_iter().collect()
}

fn below(random: &mut TestRng, bound: usize) -> usize {
    random.next_u32() as usize % bound
}

/// Steps the workers and the coordinator in bursts, so that some get far ahead of others.
fn step_unevenly(run: &mut SteppedJob, random: &mut TestRng, bursts: usize) {
    for _ in 0..bursts {
        let actors = run.awake_actors();
        let Some(&actor) = actors.get(below(random, actors.len().max(1))) else { return };
        (0..=below(random, 6)).take_while(|_| run.step_actor(actor)).for_each(drop);
    }
}

#[test]
fn no_row_is_late_lost_or_repeated_through_crashes_and_other_parallelisms_and_block_sizes() {
    let times = [0..400, 96..320, 392..600];
    let folder = folder_of(&[("a", rows(0..400)), ("b", rows(96..320)), ("c", rows(392..600))]);
    for seed in 0..18 {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let (out, mut rig) = (Collected::new(), stepped(8));
        let job = |random: &mut TestRng| {
            let input = match below(random, 5) {
                0 => csv(folder.path()),
                size => csv(folder.path()).in_blocks_of(23 * size as u64),
            };
            let watermarks = match seed % 3 {
                0 => out_of_order(millis(7)),
                1 => out_of_order(millis(7)).aligned("files", millis(20)),
                _ => out_of_order(millis(7)).idle_after(millis(1)),
            };
            counts(input.boxed(), watermarks, &out)
        };
        for _ in 0..3 {
            rig.settings.parallelism = 1 + below(&mut random, 4);
            let job = job(&mut random);
            let Some(mut run) = SteppedJob::unless_finished(job.pipeline().unwrap(), &rig.settings).unwrap() else {
                break;
            };
            let bursts = below(&mut random, 8);
            step_unevenly(&mut run, &mut random, bursts);
            rig.clock.advance(millis(5));
            run.request_checkpoint();
            step_unevenly(&mut run, &mut random, 25);
            run.kill();
        }
        rig.finish(&job(&mut random), 2);
        assert_eq!(BTreeSet::from_iter(out.take()), counts_of(&times), "seed {seed}");
    }
}

#[test]
fn one_worker_reads_the_blocks_in_order_with_one_reader() {
    let (folder, tally) = (folder_of(&[("a", rows(0..400))]), Tally::default());
    let in_blocks = read_in_order(tally.of(csv(folder.path()).in_blocks_of(100)).boxed(), 1).unwrap();
    assert_eq!(in_blocks, read_in_order(csv(folder.path()).boxed(), 1).unwrap());
    let counts = tally.take();
    assert_eq!((counts.opens, counts.started[0]), (1, rows(0..400).len().div_ceil(100)));
}

#[test]
fn a_quicker_worker_claims_more_blocks_and_time_keeps_up_with_the_reading() {
    let (folder, tally, out) = (folder_of(&[("a", rows(0..4000))]), Tally::default(), Collected::new());
    let job = counts(tally.of(csv(folder.path()).in_blocks_of(100)).boxed(), out_of_order(millis(7)), &out);
    let mut run = stepped(8).start(&job, 2);
    for _ in 0..60 {
        // Actor 0 is the coordinator.
        [0, 1, 1, 1, 2].into_iter().for_each(|actor| _ = run.step_actor(actor));
    }
    let counts = tally.take();
    let [quick, slow, ..] = counts.started;
    assert!(counts.opens == 2 && slow > 10 && quick > 2 * slow, "{counts:?}");
    let latest = out.take().into_iter().map(|(start, _)| start as usize).max().unwrap();
    assert!(latest > 500 && counts.reads < 2500, "the window at {latest} after {counts:?}");
}

#[test]
fn a_subtask_with_no_block_of_a_file_holds_time_back_only_as_far_as_its_readers_do() {
    let folder = folder_of(&[("early", rows(0..400)), ("late", rows(4000..4400))]);
    let (tally, out) = (Tally::default(), Collected::new());
    let job = counts(tally.of(csv(folder.path()).in_blocks_of(500)).boxed(), out_of_order(millis(7)), &out);
    let mut run = stepped(8).start(&job, 3);
    while out.len() < 30 && run.step() {}
    // Each subtask has a reader of the early file, and one has looked at where the late one starts.
    assert_eq!((out.len() >= 30, tally.take().opens), (true, 4));
}

#[test]
fn a_watched_file_keeps_its_blocks_through_a_restore_and_has_no_late_row() {
    for parallelism in 1..=3 {
        let (folder, out, mut rig) = (folder_of(&[(".keep", "")]), Collected::new(), stepped(8));
        let job = |size| counts(csv(folder.path()).in_blocks_of(size).watch().boxed(), out_of_order(millis(7)), &out);
        let mut run = rig.start(&job(50), 3);
        run.settle().unwrap();
        std::fs::write(folder.path().join("a"), rows(0..800)).unwrap();
        rig.clock.advance(seconds(1));
        // Each worker finds the file long after the one before it.
        (1..=3).flat_map(|worker| [worker; 30]).for_each(|worker| _ = run.step_actor(worker));
        stop(run);
        let mut run = rig.start(&job(70), parallelism);
        (0..2).for_each(|_| rig.tick(&mut run).unwrap());
        run.control().drain();
        run.settle().unwrap();
        assert_eq!(out.take_sorted(), Vec::from_iter(counts_of(std::slice::from_ref(&(0..800)))));
    }
}

/// A wrapper that has only the required methods.
struct Minimal<S>(S);

impl<S: Source> Source for Minimal<S> {
    type Record = S::Record;
    type Reader = S::Reader;

    fn properties(&self) -> SourceProperties {
        self.0.properties()
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.0.splits()
    }

    fn open(
        &self,
        split: &SplitId,
        position: Option<<S::Reader as SplitReader>::Position>,
        context: &StageContext,
    ) -> Result<S::Reader> {
        self.0.open(split, position, context)
    }
}

#[test]
fn a_wrapper_that_cannot_pass_on_saved_names_gets_blocks_of_16_mib_which_restore_without_it() {
    let (folder, out, mut rig) = (folder_of(&[("a", rows(0..400))]), Collected::new(), stepped(8));
    let wrapped = Minimal(csv(folder.path()).in_parallel());
    assert!(matches!(&wrapped.splits().unwrap()[..], [only] if only.0.ends_with("a#bytes=0-16777216")));
    rig.interrupt(&counts(wrapped.boxed(), out_of_order(millis(7)), &out), 2, 20);
    assert!((1..90).contains(&out.len()));
    rig.finish(&counts(csv(folder.path()).in_parallel().boxed(), out_of_order(millis(7)), &out), 3);
    assert_eq!(out.take_sorted(), Vec::from_iter(counts_of(std::slice::from_ref(&(0..400)))));
}

#[cfg(target_os = "linux")]
#[test]
fn two_workers_read_the_bytes_of_a_csv_file_hardly_more_than_once() {
    let bytes_read = || {
        let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse::<usize>().ok()).unwrap()
    };
    let text = String::from_iter((0..4000).map(|n| format!("{n},{}\n", "x".repeat(1000))));
    let (folder, out) = (folder_of(&[("a", &text)]), Collected::new());
    let job = counts(csv(folder.path()).no_header().in_blocks_of(100_000).boxed(), monotonous(), &out);
    let before = bytes_read();
    stepped(8).finish(&job, 2);
    let read = bytes_read() - before;
    assert!(out.len() == 1000 && read < text.len() * 5 / 4, "{read} bytes for {}", text.len());
}
