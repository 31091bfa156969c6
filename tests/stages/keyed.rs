use crate::error_of;
use millstream::prelude::*;
use millstream::testing::{Driver, Emitted};

type Sale = (char, u32);

#[test]
fn folds_run_for_each_key_and_survive_a_crash() -> Result {
    let (driver, input, (totals, best, numbered)) =
        Driver::setup().with_parallelism(2).with_checkpoints().start(stream!(|sales: Stream<Sale>| {
            let by_shop = sales.key_by(|sale| sale.0);
            let totals = by_shop.fold(100, |total, sale| *total += sale.1);
            let best = by_shop.reduce(|a, b| a.max(b));
            let numbered = by_shop.map_with_state(0u8, |seen, _| std::mem::replace(seen, *seen + 1));
            (totals, best, numbered)
        }))?;
    input.push_untimed(('a', 5));
    input.push_untimed(('b', 1));
    driver.crash_and_restore()?;
    input.push_untimed(('a', 2));
    assert_eq!(totals.records()?, [('a', 105), ('b', 101), ('a', 107)]);
    assert_eq!(best.records()?, [('a', 5), ('b', 1), ('a', 5)]);
    assert_eq!(numbered.records()?, [0, 0, 1]);
    assert_eq!(driver.stats_of("fold").map(|stats| stats.keys), Some(2));
    Ok(())
}

#[test]
fn state_expires_in_event_time_from_the_latest_record() -> Result {
    let (driver, input, output) =
        Driver::start(stream!(|ids: Stream<char, EventTime>| ids.key_by(|id| *id).expire_after(millis(10)).dedup()))?;
    // 9 prolongs the state to 19, and 2 does not shorten it. At 19 it is gone, although no watermark has said so.
    [0, 9, 2, 19].into_iter().for_each(|time| input.push('a', time));
    assert_eq!(output.stamped_records()?, [('a', Some(0)), ('a', Some(19))]);
    input.watermark(27);
    assert_eq!((driver.stats().keys, driver.stats().event_timers), (1, 1));
    input.watermark(28);
    assert_eq!((driver.stats().keys, driver.stats().event_timers), (0, 0));
    Ok(())
}

#[test]
fn state_expires_in_processing_time() -> Result {
    let (driver, input, output) = Driver::start(stream!(|ids: Stream<char>| {
        ids.key_by(|id| *id).expire_after_processing_time(millis(10)).fold(0, |count, _| *count += 1)
    }))?;
    input.push_untimed('a');
    driver.set_clock(9);
    input.push_untimed('a');
    driver.set_clock(19);
    assert_eq!(driver.stats().keys, 0);
    input.push_untimed('a');
    assert_eq!(output.records()?, [('a', 1), ('a', 2), ('a', 1)]);
    Ok(())
}

#[test]
fn a_time_to_live_that_cannot_work_is_refused() {
    let zero = stream!(|ids: Stream<char, EventTime>| ids.key_by(|id| *id).expire_after(Span::ZERO).dedup());
    assert!(error_of(Driver::start(zero)).contains("the time-to-live must be positive"));
    let stateless = stream!(|ids: Stream<char, EventTime>| ids.expire_after(seconds(1)).map(|id| id));
    assert!(error_of(Driver::start(stateless)).contains("`expire_after` applies only to"));
}

#[test]
fn in_time_order_sorts_stably_and_diverts_what_is_late() -> Result {
    let (driver, input, (sorted, late)) = Driver::start(stream!(|sales: Stream<Sale, EventTime>| sales
        .key_by(|sale| sale.0)
        .late_output()
        .in_time_order()))?;
    [(('a', 1), 30), (('b', 2), 20), (('a', 3), 10), (('a', 4), 10)]
        .into_iter()
        .for_each(|(sale, time)| input.push(sale, time));
    assert_eq!(sorted.elements()?, []);
    input.watermark(20);
    use Emitted::{Record, Watermark};
    assert_eq!(
        sorted.elements()?,
        [Record(('a', 3), Some(10)), Record(('a', 4), Some(10)), Record(('b', 2), Some(20)), Watermark(20)]
    );
    input.push(('a', 5), 20);
    input.end();
    assert_eq!((sorted.records()?, late.records()?), (vec![('a', 1)], vec![('a', 5)]));
    assert_eq!(driver.stats().late_records, 0);
    Ok(())
}

#[test]
fn in_time_order_counts_what_it_drops() -> Result {
    let (driver, input, output) =
        Driver::start(stream!(|ids: Stream<char, EventTime>| ids.key_by(|id| *id).in_time_order()))?;
    input.watermark(5);
    input.push('a', 5);
    assert_eq!((output.records()?, driver.stats().late_records, driver.stats().keys), (vec![], 1, 0));
    Ok(())
}

#[test]
fn running_aggregates_and_stateful_filters_keep_their_state_through_a_crash() -> Result {
    let fragment = stream!(|sales: Stream<(char, u8)>| {
        let keyed = sales.key_by(|sale| sale.0);
        let changes =
            keyed.filter_map_with_state(None, |last, sale| (last.replace(sale.1) != Some(sale.1)).then_some(sale));
        (keyed.aggregate((count(), sum(|sale| sale.1))), changes)
    });
    let (driver, sales, (totals, changes)) = Driver::setup().with_checkpoints().start(fragment)?;
    sales.push_untimed(('a', 100));
    driver.crash_and_restore()?;
    sales.push_untimed(('a', 100));
    sales.push_untimed(('b', 100));
    assert_eq!(totals.records()?, [('a', (1, 100)), ('a', (2, 200)), ('b', (1, 100))]);
    assert_eq!(changes.records()?, [('a', 100), ('b', 100)]);

    sales.push_untimed(('a', 100));
    assert!(crate::error_of(totals.records()).contains("the sum 300 does not fit in u8"));
    Ok(())
}
