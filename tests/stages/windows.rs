use crate::error_of;
use millstream::prelude::*;
use millstream::runtime::TimeDomain;
use millstream::testing::Driver;
use millstream::window::evictors::keep_last;
use millstream::window::triggers::*;
use millstream::window::{Trigger, WindowAssigner};

/// A window's start, its value, and whether that is an update.
fn brief<K, V>(result: WindowResult<K, V>) -> (Timestamp, V, bool) {
    (result.window.start, result.value, result.is_update)
}

#[test]
fn only_a_firing_that_replaces_an_earlier_one_is_an_update() -> Result {
    let (driver, input, output) = Driver::start(stream!(|numbers: Stream<u32, EventTime>| {
        numbers.window_all(tumbling(millis(10))).allowed_lateness(millis(20)).reduce(|a, b| a + b).map(brief)
    }))?;
    input.push(1, 5);
    input.watermark(19);
    input.push(2, 6);
    input.push(4, 15);
    assert_eq!(output.records()?, [(0, 1, false), (0, 3, true), (10, 4, false)]);
    input.watermark(29);
    input.push(8, 7);
    assert_eq!((output.records()?, driver.stats().late_records), (vec![], 1));
    Ok(())
}

#[test]
fn a_session_that_swallows_a_fired_one_is_an_update() -> Result {
    let (_, input, output) = Driver::start(stream!(|ids: Stream<char, EventTime>| {
        ids.key_by(|id| *id).window(session(millis(10))).allowed_lateness(millis(100)).aggregate(count()).map(brief)
    }))?;
    input.push('a', 0);
    input.watermark(9);
    input.push('a', 20);
    input.push('a', 10);
    input.watermark(29);
    assert_eq!(output.records()?, [(0, 1, false), (0, 3, true)]);
    Ok(())
}

#[test]
fn processing_time_windows_fire_by_the_clock_and_at_the_end_of_the_input() -> Result {
    let (driver, input, output) = Driver::start(stream!(|numbers: Stream<u32>| {
        numbers.window_all(tumbling(seconds(1)).processing_time()).aggregate(sum(|n| *n)).map(brief)
    }))?;
    input.push_untimed(1);
    driver.set_clock(999);
    input.push_untimed(2);
    assert_eq!(output.records()?, []);
    driver.set_clock(1000);
    input.push_untimed(4);
    assert_eq!(output.records()?, [(0, 3, false)]);
    input.end();
    assert_eq!((output.records()?, driver.stats().keys), (vec![(1000, 4, false)], 0));
    Ok(())
}

#[test]
fn count_windows_tumble_and_slide() -> Result {
    let (_, input, (tumbled, slid)) = Driver::start(stream!(|numbers: Stream<u8>| {
        let keyed = numbers.key_by(|_| ());
        let tumbled = keyed.count_window(2).process(|_, _, records| records.to_vec()).map(|w| w.value);
        let slid = keyed.sliding_count_window(3, 2).reduce(|a, b| a + b).map(|w| w.value);
        (tumbled, slid)
    }))?;
    (1..=5).for_each(|n| input.push_untimed(n));
    assert_eq!((tumbled.records()?, slid.records()?), (vec![vec![1, 2], vec![3, 4]], vec![3, 9]));
    Ok(())
}

#[test]
fn a_continuous_trigger_on_a_global_window_ends_with_the_input() -> Result {
    let (_, input, output) = Driver::start(stream!(|numbers: Stream<u8, EventTime>| {
        numbers.window_all(global()).trigger(continuous_event_time(millis(10))).aggregate(count()).map(|w| w.value)
    }))?;
    input.push(0, 1);
    input.watermark(20);
    assert_eq!(output.records()?, [1, 1]);
    input.push(0, 21);
    input.end();
    assert_eq!(output.records()?, [2, 2]);
    Ok(())
}

#[test]
fn sessions_and_lateness_saturate_at_the_end_of_time() -> Result {
    let (driver, input, output) = Driver::start(stream!(|ids: Stream<char, EventTime>| {
        ids.key_by(|id| *id)
            .window(session(millis(10)))
            .allowed_lateness(days(i64::MAX))
            .aggregate(count())
            .map(|w| (w.window, w.value))
    }))?;
    input.push('a', i64::MAX - 12);
    input.push('a', i64::MAX - 3);
    input.end();
    assert_eq!(output.records()?, [(Window { start: i64::MAX - 12, end: i64::MAX }, 2)]);
    assert_eq!(driver.stats().keys, 0);
    Ok(())
}

/// Fires and empties a window a little while after a zero, in event time.
#[derive(Clone)]
struct AfterZero;

impl Trigger<u8> for AfterZero {
    type State = ();

    fn describe(&self) -> String {
        "after a zero".into()
    }

    fn on_record(&self, record: &u8, _: &mut Option<()>, context: &mut TriggerContext) -> Result<Action> {
        if *record == 0 {
            context.set_timer(TimeDomain::Event, context.event_time()? + 2);
        }
        Ok(Action::Continue)
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, _: &mut TriggerContext) -> Result<Action> {
        Ok(Action::FireAndPurge)
    }
}

#[test]
fn a_trigger_of_your_own_sets_timers_and_purges() -> Result {
    let (_, input, output) = Driver::start(stream!(|numbers: Stream<u8, EventTime>| {
        numbers
            .window_all(tumbling(millis(100)))
            .trigger(AfterZero)
            .evictor(keep_last(2))
            .aggregate(sum(|n: &u8| *n))
            .map(brief)
    }))?;
    [(5, 1), (0, 2), (7, 3)].into_iter().for_each(|(n, time)| input.push(n, time));
    input.watermark(4);
    input.push(1, 50);
    input.end();
    assert_eq!(output.records()?, [(0, 7, false), (0, 1, false)]);
    Ok(())
}

#[test]
fn settings_that_make_no_sense_are_refused_before_the_job_starts() {
    fn refusal(windows: impl WindowAssigner<u8>, trigger: impl Trigger<u8>, lateness: i64) -> String {
        let (windows, trigger) = (windows.boxed(), trigger.boxed());
        error_of(Driver::start(stream!(|numbers: Stream<u8, EventTime>| {
            numbers.window_all(windows).trigger(trigger).allowed_lateness(millis(lateness)).aggregate(count())
        })))
    }
    let (second, usual) = (seconds(1), DefaultTrigger);
    for (error, cause) in [
        (refusal(tumbling(Span::ZERO), usual, 0), "the size of a window must be positive, but is 0s"),
        (refusal(sliding(second, -second), usual, 0), "the slide of a window must be positive, but is -1s"),
        (refusal(sliding(days(365), millis(1)), usual, 0), "each record would be in 31536000000 windows"),
        (refusal(session(Span::ZERO), usual, 0), "the gap of a session must be positive"),
        (refusal(tumbling(second), usual, -1), "the allowed lateness must not be negative"),
        (refusal(global(), purging(on_count(0)), 0), "must be positive, but is 0"),
        (refusal(global(), continuous_processing_time(Span::ZERO), 0), "the interval of a continuous trigger"),
        (refusal(session(second), with_timeout(usual, second), 0), "its trigger cannot merge"),
    ] {
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_boxed_event_time_window_without_watermarks_is_refused() {
    let windows = tumbling(seconds(1)).boxed();
    let job = stream!({
        source(iter([1u8])).window_all(windows).aggregate(count()).sink(for_each(drop));
    });
    assert!(error_of(Driver::setup().start_job(&job)).contains("its stream has no watermarks"));
}

#[test]
fn a_gap_of_zero_for_one_record_stops_the_job() -> Result {
    let (_, input, output) = Driver::start(stream!(|gaps: Stream<i64, EventTime>| {
        gaps.window_all(dynamic_session(|gap: &i64| millis(*gap))).aggregate(count())
    }))?;
    input.push(0, 1);
    assert!(error_of(output.records()).contains("the session gap of a record must be positive"));
    Ok(())
}
