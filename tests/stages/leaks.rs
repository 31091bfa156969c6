//! Keys that are used once leave nothing behind when time has passed.

use millstream::prelude::*;
use millstream::testing::Driver;
use millstream::window::triggers::{on_event_time, with_timeout};

/// A million in an optimised build.
const KEYS: u32 = if cfg!(debug_assertions) { 20_000 } else { 1_000_000 };

/// `fragment` must hold every key at first, and emit one record for each in the end.
fn check(fragment: impl Fragment<u32, (), EventTime>) -> Result {
    let (driver, input, output) =
        Driver::start(stream!(|counts: Stream<u32>| counts.flat_map(|count| 0..count).apply(fragment)))?;
    input.push(KEYS, 5);
    assert_eq!(driver.stats().keys, u64::from(KEYS));
    driver.advance_clock(hours(1));
    input.watermark(hours(1).as_millis());
    assert_eq!(output.records()?.len(), KEYS as usize);
    let stats = driver.stats();
    assert_eq!((stats.keys, stats.event_timers, stats.processing_timers), (0, 0, 0));
    Ok(())
}

macro_rules! leaves_nothing {
    ($($name:ident: |$keys:ident| $pipeline:expr;)*) => {$(
        #[test]
        fn $name() -> Result {
            check(stream!(|$keys: Stream<u32>| {
                let $keys = $keys.key_by(|key| *key);
                let results = $pipeline;
                results.map(drop)
            }))
        }
    )*};
}

leaves_nothing! {
    panes: |keys| keys.window(sliding(millis(10), millis(10))).aggregate(count());
    sliding_panes: |keys| keys.window(sliding(millis(10), millis(3))).aggregate(count()).filter(|w| w.window.start == 0);
    whole_windows: |keys| keys.window(tumbling(millis(10))).allowed_lateness(minutes(1)).process(|_, _, all| all.len());
    sessions: |keys| keys.window(session(millis(10))).aggregate(count());
    dynamic_sessions: |keys| keys.window(dynamic_session(|key| millis(i64::from(key.rem_euclid(7)) + 1))).reduce(u32::max);
    processing_time_windows: |keys| keys.window(tumbling(millis(10)).processing_time()).aggregate(count());
    windows_whose_timeout_cancels_their_end: |keys| keys.window(tumbling(millis(10))).trigger(with_timeout(on_event_time(), seconds(1))).aggregate(count());
    interval_joins: |keys| keys.interval_join(keys, -millis(5)..=millis(5)).inner(|_, _| ());
    left_outer_joins: |keys| keys.interval_join(keys.filter(|_| false).key_by(|key| *key), -millis(5)..=millis(5)).left_outer(|_, _| ());
    right_outer_joins: |keys| keys.filter(|_| false).key_by(|key| *key).interval_join(keys, -millis(5)..=millis(5)).right_outer(|_, _| ());
    full_outer_joins: |keys| keys.filter(|key| key % 2 == 0).key_by(|key| *key).interval_join(keys.filter(|key| key % 2 == 1).key_by(|key| *key), -millis(5)..=millis(5)).full_outer(|_, _| ());
    window_joins: |keys| keys.window_join(keys, tumbling(millis(10))).inner(|_, _| ());
    cogroups: |keys| keys.window_join(keys, session(millis(10))).co_group(|_, _| ());
    as_of_joins: |keys| keys.as_of_join(keys.expire_after(minutes(1)), |_, _| ());
    sorting: |keys| keys.in_time_order();
    deduplication: |keys| keys.expire_after(minutes(1)).dedup();
}

#[test]
fn count_windows() -> Result {
    let (driver, input, output) = Driver::start(stream!(|counts: Stream<u32>| {
        counts.flat_map(|count| 0..count).key_by(|key| *key).count_window(2).aggregate(count())
    }))?;
    input.push_untimed(KEYS);
    assert_eq!(driver.stats().keys, u64::from(KEYS));
    input.push_untimed(KEYS);
    assert_eq!((output.records()?.len(), driver.stats().keys), (KEYS as usize, 0));
    Ok(())
}
