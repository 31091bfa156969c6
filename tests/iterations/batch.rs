//! Batch mode.

use millstream::ErrorKind;
use millstream::prelude::*;

fn batch(parallelism: usize, memory: usize) -> Options {
    let mut options = Options::default().with_parallelism(parallelism);
    (options.batch, options.batch_memory) = (true, Some(memory));
    options
}

#[test]
fn nothing_is_late_and_no_key_is_left_whether_or_not_the_sort_spills() {
    let found = Collected::new();
    let job = stream!({
        let backwards = source(iter((0..10_000i64).rev()).watermarks(|time| *time, monotonous()));
        backwards
            .key_by(|time| time % 4)
            .window(session(millis(3)))
            .aggregate(count())
            .key_by(|result| result.key % 2)
            .window(tumbling(minutes(1)))
            .aggregate(sum(|result| result.value))
            .map(|result| (result.key, result.value))
            .sink(collect(&found));
    });
    assert!(job.run(&Options::default()).unwrap().late_records() > 0);
    found.take();
    for options in [batch(1, 1 << 30), batch(1, 10_000), batch(3, 30_000)] {
        let summary = job.run(&options).unwrap();
        assert_eq!(found.take_sorted(), [(0, 5_000), (1, 5_000)]);
        assert!(summary.stages.iter().all(|(_, stats)| stats.late_records == 0 && stats.keys == 0));
    }
}

#[test]
fn a_stage_sees_one_key_at_a_time_in_the_order_of_time() {
    let found = Collected::new();
    let job = stream!({
        source(iter([('b', 3), ('a', 2), ('b', 1), ('a', 1)]).watermarks(|record| record.1, monotonous()))
            .key_by(|record| record.0)
            .fold(0, |digits, record| *digits = *digits * 10 + record.1)
            .sink(collect(&found));
    });
    let summary = job.run(&batch(1, 1 << 20)).unwrap();
    assert_eq!(found.take(), [('a', 1), ('a', 12), ('b', 1), ('b', 13)]);
    assert!(summary.stages.iter().all(|(_, stats)| stats.keys == 0));
}

#[test]
fn a_keyed_stage_in_a_loop_still_hands_each_round_on() {
    let found = Collected::new();
    let step = stream!(|numbers: Stream<u32>| numbers.key_by(|_| 0u8).reduce(|a, b| a + b));
    let job = stream!({
        source(iter([3])).iterate(rounds(4), step).sink(collect(&found));
    });
    job.run(&batch(2, 1 << 20)).unwrap();
    assert_eq!(found.take(), [24]);
}

#[test]
fn checkpoints_unbounded_sources_and_a_useless_budget_are_refused() {
    let (folder, (_sender, feed)) = (tempfile::TempDir::new().unwrap(), channel::<u32>(1));
    let live = stream!({
        source(feed).sink(stdout());
    });
    let bounded = stream!({
        source(iter([1])).sink(stdout());
    });
    let mut budget_alone = batch(1, 100);
    budget_alone.batch = false;
    for (job, options, cause) in [
        (&live, batch(1, 100), "may never end"),
        (&bounded, batch(1, 100).with_checkpoint_dir(folder.path()), "cannot take checkpoints"),
        (&bounded, batch(1, 0), "at least 1 byte"),
        (&bounded, budget_alone, "needs --batch"),
    ] {
        let error = job.run(&options).unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn two_inputs_are_sorted_together() {
    let found = Collected::new();
    let job = stream!({
        let orders = source(iter((0..5_000i64).rev().map(|n| n * 10)).watermarks(|time| *time, monotonous()));
        let payments = source(iter((0..5_000i64).map(|n| n * 10 + 3)).watermarks(|time| *time, monotonous()));
        orders
            .key_by(|time| time / 10 % 7)
            .interval_join(payments.key_by(|time| time / 10 % 7), Span::ZERO..=millis(5))
            .inner(|order, payment| payment - order)
            .sink(collect(&found));
    });
    job.run(&batch(2, 20_000)).unwrap();
    assert_eq!(found.take(), [3; 5_000]);
}

#[test]
fn reductions_and_hash_joins_give_the_same_from_sorted_input() {
    let found = Collected::new();
    let job = stream!({
        let numbers = source(iter_splits([0..700u32, 700..2_000]));
        let sums = numbers.filter(|n| n % 50 < 40).key_by(|n| n % 50).fold_group(0, |sum, n| *sum += n);
        let twice = sums.flat_map(|sum| [sum, (sum.0, 1)]);
        numbers
            .key_by(|n| n % 60)
            .left_hash_join(twice.key_by(|sum| sum.0), |n, sum| (*n, sum.map(|sum| sum.1)))
            .cross(numbers.key_by(|n| n % 2).reduce_group(u32::max), |joined, most| (*joined, *most))
            .sink(collect(&found));
    });
    job.run(&Options::default()).unwrap();
    let expected = found.take_sorted();
    assert_eq!(expected.len(), 2 * (2_000 + 33 * 40 + 20));
    for options in [batch(1, 1 << 30), batch(3, 20_000)] {
        job.run(&options).unwrap();
        assert_eq!(found.take_sorted(), expected);
    }
}

/// Sets a timer 5 ms after each record, and lists what it sees.
#[derive(Clone)]
struct Diary;

impl KeyedProcess for Diary {
    type Key = bool;
    type In = i64;
    type Out = (bool, char, i64);
    type State = ();

    fn on_record(&self, time: i64, _: &mut Option<()>, context: &mut KeyedContext<bool, Self::Out>) -> Result {
        context.event_timers().set(time + 5);
        let key = *context.key();
        context.emit((key, 'r', time));
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, context: &mut KeyedContext<bool, Self::Out>) -> Result {
        let key = *context.key();
        context.emit((key, 't', timer.time));
        Ok(())
    }
}

#[test]
fn connected_streams_are_sorted_together_and_timers_fire_between_their_records() {
    let found = Collected::new();
    let job = stream!({
        let wide = source(iter([20i64, 1, 2]).watermarks(|time| *time, monotonous()));
        let narrow = source(iter([4i32]).watermarks(|time| i64::from(*time), monotonous()));
        wide.key_by(|n| n % 2 == 1).connect(narrow.key_by(|n| n % 2 == 1)).process(Diary).sink(collect(&found));
    });
    job.run(&batch(1, 1)).unwrap();
    let even = [('r', 2), ('r', 4), ('t', 7), ('t', 9), ('r', 20), ('t', 25)].map(|(what, time)| (false, what, time));
    assert_eq!(found.take(), [&even[..], &[(true, 'r', 1), (true, 't', 6)]].concat());
}

#[test]
fn sessions_that_touch_merge() {
    let found = Collected::new();
    let job = stream!({
        source(iter([60i64, 0, 30, 91]).watermarks(|time| *time, monotonous()))
            .window_all(session(millis(30)))
            .aggregate(count())
            .map(|session| (session.window.start, session.value))
            .sink(collect(&found));
    });
    job.run(&batch(1, 1 << 20)).unwrap();
    assert_eq!(found.take(), [(0, 3), (91, 1)]);
}
