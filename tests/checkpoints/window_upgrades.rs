//! Windows whose lateness, trigger or aggregates change between a savepoint and its restore.

use crate::support::*;
use millstream::prelude::*;
use millstream::window::triggers::{continuous_event_time, on_count, on_event_time};
use millstream_engine::host::SteppedJob;
use std::collections::BTreeMap;

/// A key, a time and a value.
type Row = (u32, i64, i32);
/// The count, the sum and, if the job has it, the maximum.
type Totals = (u64, i32, Option<i32>);
type Results = Collected<WindowResult<u32, Totals>>;

const DELAY: i64 = 5;

#[derive(Clone, Copy, Debug)]
struct Version {
    /// The size and the slide, or none for sessions.
    grid: Option<(i64, i64)>,
    lateness: i64,
    /// A trigger that fires as the default one does, on the general path.
    has_trigger: bool,
    has_max: bool,
}

macro_rules! versions {
    ($tape:ident, $output:ident, $version:ident, $assigner:expr $(, $trigger:expr)?) => {{
        let rows = $tape.clone().watermarks(|row: &Row| row.1, out_of_order(millis(DELAY)));
        let (assigner, lateness, output) = ($assigner, millis($version.lateness), collect($output));
        if $version.has_max {
            let all = (count(), max(|row: &Row| row.2), sum(|row: &Row| row.2));
            stream!({
                source(rows)
                    .uid("in")
                    .key_by(|row| row.0)
                    .window(assigner)
                    $(.trigger($trigger))?
                    .allowed_lateness(lateness)
                    .aggregate(all)
                    .uid("totals")
                    .map(|result| result.map(|(count, max, sum)| (count, sum, max)))
                    .sink(output);
            })
        } else {
            let all = (count(), sum(|row: &Row| row.2));
            stream!({
                source(rows)
                    .uid("in")
                    .key_by(|row| row.0)
                    .window(assigner)
                    $(.trigger($trigger))?
                    .allowed_lateness(lateness)
                    .aggregate(all)
                    .uid("totals")
                    .map(|result| result.map(|(count, sum)| (count, sum, None)))
                    .sink(output);
            })
        }
    }};
}

fn job(tape: &Tape<Row>, output: &Results, version: Version) -> Job {
    let grid = version.grid.map(|(size, slide)| sliding(millis(size), millis(slide)));
    match (grid, version.has_trigger) {
        (Some(grid), false) => versions!(tape, output, version, grid),
        (Some(grid), true) => versions!(tape, output, version, grid, on_event_time()),
        (None, false) => versions!(tape, output, version, session(millis(4))),
        (None, true) => versions!(tape, output, version, session(millis(4)), on_event_time()),
    }
}

/// One row at a time, so that each meets the watermark of those before it.
fn feed(tape: &Tape<Row>, run: &mut SteppedJob, rows: &[Row]) {
    for &row in rows {
        tape.append([row]);
        run.settle().unwrap();
    }
}

/// Runs each version on its rows, with a savepoint between them, and gives the results in the order of each window.
fn run(
    parts: &[(Version, &[Row])],
    random: &mut fastrand::Rng,
) -> Result<Vec<WindowResult<u32, Totals>>, millstream::JobError> {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([]), Results::new());
    for (place, &(version, rows)) in parts.iter().enumerate() {
        rig.settings.state_memory = random.bool().then_some(1);
        let mut run = rig.start(&job(&tape, &output, version), random.usize(1..4))?;
        feed(&tape, &mut run, rows);
        if place + 1 < parts.len() {
            run.control().stop()
        } else {
            tape.end()
        }
        end(run);
    }
    let mut results = output.take();
    results.sort_by_key(|result| (result.key, result.window));
    Ok(results)
}

/// What windows that never forget a record would give.
fn model(parts: &[(Version, &[Row])], (size, slide): (i64, i64)) -> Vec<(u32, Window, Totals)> {
    let (mut windows, mut results, mut watermark) = (BTreeMap::<(u32, Window), Totals>::new(), Vec::new(), i64::MIN);
    let rows = parts.iter().flat_map(|(version, rows)| rows.iter().map(|&row| (version.lateness, Some(row))));
    for (lateness, row) in rows.chain([(0, None)]) {
        for (key, time, value) in row.into_iter() {
            let starts = (time - size + 1..=time).filter(|start| start.rem_euclid(slide) == 0);
            for window in
                starts.map(|start| Window { start, end: start + size }).filter(|w| w.last() + lateness > watermark)
            {
                let totals = windows.entry((key, window)).or_default();
                *totals = (totals.0 + 1, totals.1 + value, totals.2.max(Some(value)));
                results.extend((window.last() <= watermark).then_some((key, window, *totals)));
            }
        }
        let before = watermark;
        watermark = watermark.max(row.map_or(i64::MAX, |row| row.1 - DELAY - 1));
        let ended = windows.iter().filter(|((_, window), _)| before < window.last() && window.last() <= watermark);
        results.extend(ended.map(|(&(key, window), &totals)| (key, window, totals)));
    }
    results.sort_by_key(|&(key, window, _)| (key, window));
    results
}

fn random_rows(random: &mut fastrand::Rng) -> Vec<Row> {
    let behind =
        |random: &mut fastrand::Rng| if random.u8(..4) == 0 { random.i64(0..40) } else { random.i64(0..=DELAY) };
    (0..120).map(|place| (random.u32(..3), 100 + place - behind(random), random.i32(0..1000))).collect()
}

#[test]
fn each_result_after_an_upgrade_is_right_or_is_marked_as_partial() {
    let (mut partial, mut refused) = (0, 0);
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (grid, rows) = ([(10, 10), (12, 4), (10, 4), (3, 5)][random.usize(..4)], random_rows(random));
        let parts = Vec::from_iter(rows.chunks(40).map(|rows| {
            let lateness = [0, 0, 6, 25][random.usize(..4)];
            (Version { grid: Some(grid), lateness, has_trigger: random.bool(), has_max: random.bool() }, rows)
        }));
        let found = match run(&parts, random) {
            Ok(found) => found,
            Err(refusal) => {
                assert_has(refusal, "cannot be cut into shared panes");
                assert!(grid.0 != grid.1 && parts.iter().any(|(version, _)| version.has_trigger));
                refused += 1;
                continue;
            }
        };
        let expected = model(&parts, grid);
        let case = format!("seed {seed}: {:?}", Vec::from_iter(parts.iter().map(|(version, _)| version)));
        let windows = Vec::from_iter(found.iter().map(|result| (result.key, result.window)));
        assert_eq!(windows, Vec::from_iter(expected.iter().map(|&(key, window, _)| (key, window))), "{case}");
        let loses = |pair: &[(Version, &[Row])]| {
            pair[0].0.lateness < pair[1].0.lateness || (!pair[0].0.has_max && pair[1].0.has_max)
        };
        for (result, (.., (count, sum, max))) in found.iter().zip(expected) {
            partial += u32::from(result.is_partial);
            assert!(
                !result.is_partial || (parts.windows(2).any(loses) && result.window.start < 180),
                "{result:?}, {case}"
            );
            assert!(result.is_partial || result.value == (count, sum, result.value.2.and(max)), "{result:?}, {case}");
        }
    }
    assert!(partial > 500 && refused < 100, "{partial} partial, {refused} refused");
}

#[test]
fn a_trigger_that_fires_alike_changes_no_result() {
    for seed in 0..80 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (grid, lateness) = ([None, None, Some((10, 10))][random.usize(..3)], [0, 9][random.usize(..2)]);
        let (version, rows) =
            (Version { grid, lateness, has_trigger: random.bool(), has_max: true }, random_rows(random));
        let other = Version { has_trigger: !version.has_trigger, ..version };
        let changed = run(&[(version, &rows[..40]), (other, &rows[40..80]), (version, &rows[80..])], random).unwrap();
        assert_eq!(changed, run(&[(version, &rows)], random).unwrap(), "seed {seed}: {version:?}");
    }
}

#[test]
fn a_shorter_lateness_fires_no_session_twice() {
    let version = |lateness, has_trigger| Version { grid: None, lateness, has_trigger, has_max: false };
    for (before, after) in [(false, false), (false, true), (true, false), (true, true)] {
        let parts: [(_, &[Row]); 2] =
            [(version(50, before), &[(1, 0, 1), (1, 20, 2)]), (version(0, after), &[(1, 1, 4), (1, 21, 8)])];
        let results = run(&parts, &mut fastrand::Rng::with_seed(1)).unwrap();
        assert_eq!(Vec::from_iter(results.iter().map(|result| result.value.1)), [1, 10]);
    }
}

const TUMBLING: Version = Version { grid: Some((100, 100)), lateness: 0, has_trigger: false, has_max: false };

#[test]
fn the_report_says_what_changes_and_a_refusal_names_the_way_out() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([(1, 10, 5)]), Results::new());
    let first = rig.start(&job(&tape, &output, TUMBLING), 2).unwrap();
    rig.savepoint(first);
    let refusal = rig.refusal(&job(&tape, &output, Version { grid: Some((200, 200)), ..TUMBLING }));
    assert_has(&refusal, "run the new window beside the old one");
    rig.start(&job(&tape, &output, Version { lateness: 1000, has_max: true, ..TUMBLING }), 2).unwrap();
    let log = rig.take_log();
    assert_has(&log, "aggregate 2, `max`, is new, and has missed every record before this checkpoint");
    assert_has(&log, "the allowed lateness goes from 0s to 1s");
}

#[test]
fn a_window_that_was_open_when_its_state_was_dropped_is_partial_through_later_restores() {
    // The watermark is still in the first window when the second gets a record.
    let (mut rig, tape, output) = (Rig::new(), Tape::new([(1, 10, 1), (1, 102, 2)]), Results::new());
    let job = job(&tape, &output, TUMBLING);
    for drops in [vec![], vec!["totals".to_owned()], vec![]] {
        rig.config().drop_state = drops;
        let run = rig.start(&job, 2).unwrap();
        rig.savepoint(run);
    }
    tape.append([(1, 99, 4), (1, 150, 8), (1, 200, 16)]);
    tape.end();
    end(rig.start(&job, 3).unwrap());
    let results = Vec::from_iter(output.take_sorted().into_iter().map(|result| (result.value.1, result.is_partial)));
    assert_eq!(results, [(4, true), (8, true), (16, false)]);
}

#[test]
fn a_trigger_with_state_of_its_own_can_come_and_go() {
    macro_rules! fired_by {
        ($tape:ident, $output:ident $(, $trigger:expr)?) => {
            stream!({
                source($tape.clone().watermarks(|time: &i64| *time, monotonous()))
                    .uid("in")
                    .window_all(tumbling(millis(100)))
                    $(.trigger($trigger))?
                    .process(|_, _, times| times.len())
                    .uid("lengths")
                    .map(|result| (result.value, result.is_update))
                    .sink(collect(&$output));
            })
        };
    }
    let (mut rig, tape, output) = (Rig::new(), Tape::new([]), Collected::new());
    let steps = [
        (fired_by!(tape, output), &[1][..], vec![]),
        (fired_by!(tape, output, on_count(2)), &[2, 3, 4], vec![(3, false)]),
        (fired_by!(tape, output, continuous_event_time(millis(10))), &[5, 11], vec![(6, true)]),
        // Windows that fire once keep no note of having fired.
        (fired_by!(tape, output), &[50, 100], vec![(7, false)]),
    ];
    for (job, times, expected) in steps {
        let mut run = rig.start(&job, 2).unwrap();
        for &time in times {
            tape.append([time]);
            run.settle().unwrap();
        }
        rig.savepoint(run);
        assert_eq!(output.take(), expected);
    }
}

#[test]
fn a_running_aggregate_and_a_count_window_gain_a_member() {
    macro_rules! with {
        ($tape:ident, $running:ident, $windows:ident, $aggregate:expr) => {
            stream!({
                let numbers = source($tape.clone()).uid("in").key_by(|_| ());
                numbers.aggregate($aggregate).uid("running").map(|all| format!("{:?}", all.1)).sink(collect(&$running));
                numbers
                    .count_window(2)
                    .aggregate($aggregate)
                    .uid("pairs")
                    .map(|result| format!("{:?} {}", result.value, result.is_partial))
                    .sink(collect(&$windows));
            })
        };
    }
    let (mut rig, tape, [running, windows]) = (Rig::new(), Tape::new([9]), [(); 2].map(|()| Collected::new()));
    let first = rig.start(&with!(tape, running, windows, count()), 2).unwrap();
    rig.savepoint(first);
    tape.append([1, 2, 3]);
    rig.start(&with!(tape, running, windows, (max(|n: &u32| *n), count())), 1).unwrap();
    assert_eq!(running.take(), ["1", "(Some(1), 2)", "(Some(2), 3)", "(Some(3), 4)"]);
    assert_eq!(windows.take(), ["(Some(1), 2) true", "(Some(3), 2) false"]);
}
