//! History and then live input, and batch runs that end with a savepoint.

use crate::support::*;
use millstream::connectors::backfill;
use millstream::prelude::*;
use millstream::runtime::source::BoxedSource;
use millstream::simulator::{Output, Simulator};
use std::path::Path;

/// A key and a time.
type Visit = (u32, i64);
/// The stage, the key, the start of a window, and a count.
type Line = (char, u32, i64, u64);

const DELAY: i64 = 20;

fn visits(times: std::ops::Range<i64>) -> Vec<Visit> {
    times.map(|time| ((time * time % 7) as u32, time - time * 13 % DELAY)).collect()
}

/// Three splits, of which one ends early.
fn history() -> Vec<Vec<Visit>> {
    let mut splits = vec![Vec::new(); 3];
    for (place, visit) in visits(0..600).into_iter().enumerate() {
        splits[place % if place < 200 { 3 } else { 2 }].push(visit);
    }
    splits
}

fn job(input: BoxedSource<Visit>, output: &Output<Line>) -> Job {
    stream!({
        let visits =
            source(input.watermarks(|visit| visit.1, out_of_order(millis(DELAY)))).uid("in").key_by(|visit| visit.0);
        let counts = visits.window(sliding(millis(50), millis(25))).aggregate(count()).uid("counts");
        counts.map(|result| ('w', result.key, result.window.start, result.value)).sink(output.sink()).uid("w");
        counts
            .window_all(tumbling(millis(200)))
            .aggregate(count())
            .uid("all")
            .map(|result| ('a', 0, result.window.start, result.value))
            .sink(output.sink())
            .uid("a");
        visits
            .window(session(millis(9)))
            .aggregate(count())
            .uid("sessions")
            .map(|result| ('s', result.key, result.window.start, result.value))
            .sink(output.sink())
            .uid("s");
        visits.fold(0, |n, _| *n += 1).uid("running").map(|(key, n)| ('r', key, 0, n)).sink(output.sink()).uid("r");
    })
}

fn one_run_over_both() -> Vec<Line> {
    let output = Output::default();
    let summary = job(iter(visits(0..1000)).boxed(), &output).run(&Options::default()).unwrap();
    assert_eq!(summary.late_records(), 0);
    sorted(output.committed())
}

#[test]
fn a_backfill_gives_the_output_of_one_run_whatever_the_simulator_does() {
    let expected = one_run_over_both();
    let both = |output: &Output<Line>| {
        let live = visits(600..1000);
        let live = iter_splits([0, 1].map(|first| Vec::from_iter(live.iter().copied().skip(first).step_by(2))));
        job(backfill(iter_splits(history()), live).boxed(), output)
    };
    let output = Output::default();
    both(&output).run(&Options::default().with_parallelism(4)).unwrap();
    assert_eq!(sorted(output.committed()), expected);
    Simulator::new(0..30).assert_same_output(both);
}

#[test]
fn windows_fire_during_the_history_and_a_kill_at_any_step_loses_nothing() {
    let expected = one_run_over_both();
    for steps in 0..40 {
        let (mut rig, live, output) = (Rig::new(), Tape::new(visits(600..800)), Output::default());
        rig.settings.batch_records = 32;
        let job = job(backfill(iter_splits(history()), live.clone()).boxed(), &output);
        let mut run = rig.launch(&job, 1 + steps % 4).unwrap();
        (0..steps).for_each(|_| _ = run.step());
        run.request_checkpoint();
        rig.step_until_checkpoint(&mut run);
        (0..steps % 5).for_each(|_| _ = run.step());
        run.kill();
        let run = rig.start(&job, 1 + steps % 3).unwrap();
        live.append(visits(800..1000));
        live.end();
        end(run);
        assert_eq!(sorted(output.committed()), expected, "after {steps} steps");
    }

    // The live source has nothing, and some workers have no history.
    let (mut rig, output) = (Rig::new(), Output::default());
    let mut run = rig.start(&job(backfill(iter_splits(history()), Tape::new([])).boxed(), &output), 5).unwrap();
    rig.checkpoint(&mut run);
    assert_eq!(output.committed().iter().filter(|line| line.0 == 'w').map(|line| line.2).max(), Some(525));
}

#[test]
fn a_run_that_ends_with_a_savepoint_leaves_its_last_windows_to_the_streaming_job() {
    let expected = one_run_over_both();
    for case in 0..12 {
        let (mut rig, live, output) = (Rig::new(), Tape::new(visits(600..1000)), Output::default());
        let (is_batch, names_live) = (case % 2 == 0, case % 4 < 2);
        let mut history = history();
        if is_batch {
            history.iter_mut().for_each(|split| split.reverse());
        }
        let both = job(backfill(iter_splits(history.clone()), live.clone()).boxed(), &output);
        let first = if names_live { both.clone() } else { job(iter_splits(history).boxed(), &output) };
        (rig.settings.batch_memory, rig.config().ends_with_savepoint) = (is_batch.then_some(2000), true);
        rig.settings.state_memory = (case >= 8).then_some(1);
        assert!(end(rig.launch(&first, 1 + case % 3).unwrap()).savepoint.is_some());
        let lines = output.committed();
        assert_eq!(lines.iter().filter(|line| line.0 == 'w').map(|line| line.2).max(), Some(525), "case {case}");
        assert_eq!(lines.iter().filter(|line| line.0 == 'r').count(), 600);
        if is_batch {
            assert_has(rig.refusal(&first), "leave out --batch");
        }

        (rig.settings.batch_memory, rig.config().ends_with_savepoint) = (None, false);
        live.end();
        end(rig.start(&both, 2).unwrap());
        assert_eq!(sorted(output.committed()), expected, "case {case}");
    }
}

#[test]
fn files_are_read_before_a_watched_folder_and_before_a_channel() {
    let (expected, folder) = (one_run_over_both(), tempfile::tempdir().unwrap());
    let write = |name: &str, visits: &[Visit]| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, String::from_iter(visits.iter().map(|(key, time)| format!("[{key},{time}]\n")))).unwrap();
    };
    history().iter().enumerate().for_each(|(number, split)| write(&format!("history/{number}.jsonl"), split));
    write("live/0.jsonl", &visits(600..800));
    let at = |name| files::jsonl::<Visit>(Path::join(folder.path(), name));

    let (mut rig, output) = (Rig::new(), Output::default());
    let watching = job(backfill(at("history"), at("live").watch_every(seconds(1))).boxed(), &output);
    let run = rig.start(&watching, 3).unwrap();
    rig.savepoint(run);
    let mut run = rig.start(&watching, 2).unwrap();
    write("live/1.jsonl", &visits(800..1000));
    for _ in 0..3 {
        rig.clock.advance(seconds(1));
        run.settle().unwrap();
    }
    run.control().drain();
    end(run);
    assert_eq!(sorted(output.committed()), expected);

    // A channel cannot replay, but that must not make the history be read again.
    let (mut rig, output) = (Rig::new(), Output::default());
    for times in [600..800, 800..1000] {
        let (sender, live) = channel(200);
        visits(times.clone()).into_iter().for_each(|visit| sender.send(visit).unwrap());
        let run = rig.start(&job(backfill(at("history"), live).boxed(), &output), 2).unwrap();
        if times.end < 1000 {
            run.control().stop()
        } else {
            drop(sender)
        }
        end(run);
    }
    assert_eq!(sorted(output.committed()), expected);
}

#[test]
fn input_with_no_end_of_its_history_is_refused() {
    let (mut rig, output) = (Rig::new(), Output::default());
    let endless = rig.start(&job(backfill(Tape::new([]), Tape::new([])).boxed(), &output), 1);
    assert_has(endless.err().unwrap(), "its history, tape, may never end");
    rig.config().ends_with_savepoint = true;
    assert_has(rig.refusal(&job(Tape::new([]).boxed(), &output)), "give it a history with `backfill`");
}
