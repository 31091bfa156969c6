//! Shared panes and aggregating before the shuffle give exactly what the general path gives.

use millstream::Explain;
use millstream::prelude::*;
use millstream::testing::Driver;
use millstream::window::assigners::Regular;
use millstream::window::triggers::on_event_time;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A key and a value.
type Row = (u8, i32);
/// A key, a window, and its count, sum and maximum.
type Totals = (u8, Window, (u64, i32, Option<i32>));

#[derive(Clone, Copy, Debug)]
enum Step {
    Record(Row, i64),
    Watermark(i64),
    Idle,
    Active,
    /// A checkpoint moves windows out of their tables, and a restore back in.
    Crash,
}

#[derive(Clone, Copy, Debug)]
enum Path {
    General,
    Panes,
    PreAggregated,
    /// Tumbling windows that keep their records are in tables too.
    Whole,
}

fn totals(path: Path, windows: Regular) -> impl Fragment<Row, Totals, EventTime> {
    let all = (count(), sum(|row: &Row| row.1), max(|row: &Row| row.1));
    stream!(|rows: Stream<Row>| {
        let keyed = rows.key_by(|row| row.0);
        // Naming the trigger, even the usual one, takes the general path.
        let results = if matches!(path, Path::General) {
            keyed.window(windows).trigger(on_event_time()).aggregate(all)
        } else if matches!(path, Path::Panes) {
            keyed.window(windows).without_pre_aggregation().aggregate(all)
        } else if matches!(path, Path::Whole) {
            keyed.window(windows).process(|_, _, rows| {
                let values = rows.iter().map(|row| row.1);
                (rows.len() as u64, values.clone().sum(), values.max())
            })
        } else {
            keyed.window(windows).aggregate(all)
        };
        results.map(|w| (w.key, w.window, w.value))
    })
}

/// What each step emits, and the number of late records in the end. Times are relative to `origin`.
fn run(path: Path, windows: Regular, origin: i64, senders: usize, steps: &[(usize, Step)]) -> (Vec<Vec<Totals>>, u64) {
    let (driver, input, output) =
        Driver::setup().with_parallelism(senders).with_checkpoints().start(totals(path, windows)).unwrap();
    let mut outputs = Vec::new();
    for (now, &(sender, step)) in (origin..).zip(steps) {
        let channel = input.channel(sender % senders);
        match step {
            Step::Record(row, ahead) => channel.push(row, now + ahead),
            Step::Watermark(ahead) => channel.watermark(now + ahead),
            Step::Idle => channel.idle(),
            Step::Active => channel.active(),
            Step::Crash => driver.crash_and_restore().unwrap(),
        }
        outputs.push(output.sorted_records().unwrap());
    }
    input.end();
    outputs.push(output.sorted_records().unwrap());
    assert_eq!(driver.stats().keys, 0);
    // A crash loses the count, which a path that held the record back may not have reached yet.
    let has_crashed = steps.iter().any(|(_, step)| matches!(step, Step::Crash));
    (outputs, if has_crashed { 0 } else { driver.stats().late_records })
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![
        8 => ((0..4u8, -99..99i32), -25..10i64).prop_map(|(row, ahead)| Step::Record(row, ahead)),
        5 => (-20..0i64).prop_map(Step::Watermark),
        1 => Just(Step::Crash),
        1 => Just(Step::Idle),
        2 => Just(Step::Active),
    ];
    prop::collection::vec((0..6usize, step), 0..90)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn all_paths_agree_at_every_step(
        (size, slide, offset) in (1..20i64, 1..20i64, prop_oneof![-30..30i64, any::<i64>()]),
        origin in prop_oneof![-60..0i64, Just(1 << 60), Just(-1 << 60)],
        senders in 1..4usize,
        mut steps in steps(),
        may_crash in any::<bool>(),
    ) {
        steps.retain(|(_, step)| may_crash || !matches!(step, Step::Crash));
        let windows = sliding(millis(size), millis(slide)).offset(millis(offset));
        let general = run(Path::General, windows, origin, senders, &steps);
        prop_assert_eq!(&run(Path::Panes, windows, origin, senders, &steps), &general);
        prop_assert_eq!(&run(Path::PreAggregated, windows, origin, senders, &steps), &general);

        let windows = tumbling(millis(size)).offset(millis(offset));
        let general = run(Path::General, windows, origin, senders, &steps);
        prop_assert_eq!(&run(Path::Panes, windows, origin, senders, &steps), &general);
        prop_assert_eq!(&run(Path::Whole, windows, origin, senders, &steps), &general);
    }
}

#[test]
fn the_three_paths_are_really_three() {
    let plans = [Path::General, Path::Panes, Path::PreAggregated].map(|path| {
        let job = stream!({
            source(iter([(0, 0)]).watermarks(|_| 0, monotonous()))
                .apply(totals(path, tumbling(seconds(1))))
                .sink(for_each(drop));
        });
        let plan = job.explain(2, Explain::Text).unwrap();
        (plan.contains("shared panes"), plan.contains("aggregates before the shuffle"))
    });
    assert_eq!(plans, [(false, false), (true, false), (true, true)]);
}

#[test]
fn windows_that_share_a_stream_clone_no_record_whether_or_not_their_keys_repeat() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    const RECORDS: i64 = 30_000;
    static CLONES: AtomicUsize = AtomicUsize::new(0);

    #[derive(serde::Serialize, serde::Deserialize)]
    struct Tick(i64);

    impl Clone for Tick {
        fn clone(&self) -> Tick {
            CLONES.fetch_add(1, Relaxed);
            Tick(self.0)
        }
    }

    for parallelism in [1, 2] {
        let (unique, repeated) = (Collected::new(), Collected::new());
        let job = stream!({
            let ticks = source(iter(0..RECORDS).watermarks(|time| *time, monotonous())).map(Tick);
            ticks
                .key_by(|t| t.0)
                .window(tumbling(seconds(1)))
                .aggregate(sum(|t| t.0))
                .map(|r| r.value)
                .sink(collect(&unique));
            ticks
                .key_by(|t| t.0 % 2)
                .window(tumbling(seconds(1)))
                .aggregate(count())
                .map(|r| r.value)
                .sink(collect(&repeated));
            ticks.sink(for_each(drop));
        });
        CLONES.store(0, Relaxed);
        assert!(Driver::setup().with_parallelism(parallelism).start_job(&job).unwrap().has_ended());
        assert_eq!(unique.take_sorted(), Vec::from_iter(0..RECORDS));
        assert_eq!(repeated.take(), [500; 60]);
        // A stage gets a clone of the first record after each pause.
        assert!(CLONES.load(Relaxed) < 100, "{CLONES:?}");
    }
}
