//! Sliding windows on shared panes give exactly what the general path gives, with lateness and with many panes too.

use millstream::Explain;
use millstream::prelude::*;
use millstream::testing::Driver;
use millstream::window::assigners::Regular;
use millstream::window::triggers::on_event_time;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A key and a value.
type Row = (u8, i32);
/// A window's count, sum and maximum, or a late record.
type Outcome = Either<WindowResult<u8, (u64, i32, Option<i32>)>, Row>;

#[derive(Clone, Copy, Debug)]
enum Step {
    Record(Row, i64),
    Watermark(i64),
    Crash,
}

fn totals(is_general: bool, windows: Regular, lateness: Span) -> impl Fragment<Row, Outcome, EventTime> {
    let all = (count(), sum(|row: &Row| row.1), max(|row: &Row| row.1));
    stream!(|rows: Stream<Row>| {
        let keyed = rows.key_by(|row| row.0);
        // Naming the trigger, even the usual one, takes the general path.
        if is_general {
            let (results, late) =
                keyed.window(windows).allowed_lateness(lateness).trigger(on_event_time()).late_output().aggregate(all);
            results.map(Either::Left).union(late.map(Either::Right))
        } else {
            let (results, late) = keyed.window(windows).allowed_lateness(lateness).late_output().aggregate(all);
            results.map(Either::Left).union(late.map(Either::Right))
        }
    })
}

/// What each step emits, and the keys that are left after it. Times are relative to `origin`, and rise with each step.
fn run(
    fragment: impl Fragment<Row, Outcome, EventTime>,
    origin: i64,
    steps: &[Step],
) -> Vec<(Vec<(Outcome, Option<Timestamp>)>, u64)> {
    let (driver, input, output) = Driver::setup().with_checkpoints().start(fragment).unwrap();
    let observe = || {
        let mut emitted = output.stamped_records().unwrap();
        // The order among keys is open, and that of one key's results is not.
        emitted.sort_by_key(|(outcome, _)| outcome.as_ref().left().map(|result| result.key));
        (emitted, driver.stats().keys)
    };
    let mut observed = Vec::new();
    for (now, &step) in (origin..).zip(steps) {
        match step {
            Step::Record(row, ahead) => input.push(row, now + ahead),
            Step::Watermark(ahead) => input.watermark(now + ahead),
            Step::Crash => driver.crash_and_restore().unwrap(),
        }
        observed.push(observe());
    }
    input.end();
    observed.push(observe());
    observed
}

fn steps(keys: u8, disorder: i64, count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        30 => ((0..keys, -99..99i32), -disorder..10).prop_map(|(row, ahead)| Step::Record(row, ahead)),
        10 => (-20..0i64).prop_map(Step::Watermark),
        1 => Just(Step::Crash),
    ];
    prop::collection::vec(step, count)
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config(120))]

    #[test]
    fn both_paths_agree_at_every_step(
        (slide, overlap, offset) in (1..9i64, prop_oneof![3 => 1..20i64, 1 => Just(0), 1 => -8..0i64], -30..30i64),
        lateness in prop_oneof![8 => 1..30i64, 1 => Just(i64::MAX)],
        origin in prop_oneof![-60..0i64, Just(1 << 60), Just(-1 << 60)],
        steps in steps(4, 60, 0..80),
    ) {
        let (windows, lateness) = (sliding(millis((slide + overlap).max(1)), millis(slide)).offset(millis(offset)), millis(lateness));
        let run = |is_general| run(totals(is_general, windows, lateness), origin, &steps);
        prop_assert_eq!(run(false), run(true));
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn both_paths_agree_on_windows_of_many_panes(
        (slide, size) in (1..4i64, 90..200i64),
        lateness in prop_oneof![Just(0), 1..50i64],
        origin in -300..0i64,
        steps in steps(1, 90, 300..400),
    ) {
        let run = |is_general| run(totals(is_general, sliding(millis(size), millis(slide)), millis(lateness)), origin, &steps);
        prop_assert_eq!(run(false), run(true));
    }
}

#[test]
fn the_two_paths_are_really_two() {
    let shares_panes = [true, false].map(|is_general| {
        let job = stream!({
            source(iter([(0, 0)]).watermarks(|_| 0, monotonous()))
                .apply(totals(is_general, sliding(seconds(2), seconds(1)), seconds(1)))
                .sink(for_each(drop));
        });
        job.explain(2, Explain::Text).unwrap().contains("shared panes")
    });
    assert_eq!(shares_panes, [false, true]);
}
