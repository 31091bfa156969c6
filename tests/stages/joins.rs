use crate::error_of;
use millstream::prelude::*;
use millstream::testing::Driver;

/// A key and a label.
type Row = (u8, char);
type Labels = (Option<char>, Option<char>);

fn joined(join: impl Fragment<Two<Row, Row>, Labels, EventTime>) -> Result<Vec<(Labels, Option<Timestamp>)>> {
    let (driver, (left, right), output) = Driver::start(join)?;
    left.push((1, 'a'), 10);
    left.push((2, 'b'), 10);
    right.push((1, 'x'), 15);
    right.push((1, 'y'), 16);
    left.watermark(100);
    right.watermark(100);
    assert_eq!(driver.stats().keys, 0);
    Ok(output.stamped_records()?)
}

#[test]
fn outer_interval_joins_emit_what_found_no_partner_once_none_can_come() -> Result {
    macro_rules! join {
        ($($finish:tt)*) => {
            joined(stream!(|left: Stream<Row>, right: Stream<Row>| {
                left.key_by(|row| row.0).interval_join(right.key_by(|row| row.0), -millis(2)..=millis(5)) $($finish)*
            }))?
        };
    }
    let label = |row: Option<&Row>| row.map(|row| row.1);
    let (pair, lone_left, lone_right) =
        (((Some('a'), Some('x')), Some(15)), ((Some('b'), None), Some(15)), ((None, Some('y')), Some(18)));
    assert_eq!(join!(.inner(|l, r| (Some(l.1), Some(r.1)))), [pair]);
    assert_eq!(join!(.left_outer(|l, r| (Some(l.1), label(r)))), [pair, lone_left]);
    assert_eq!(join!(.right_outer(|l, r| (label(l), Some(r.1)))), [pair, lone_right]);
    assert_eq!(join!(.full_outer(|l, r| (label(l), label(r)))), [pair, lone_left, lone_right]);
    Ok(())
}

#[test]
fn an_interval_that_is_backwards_or_open_is_refused() {
    fn refusal(interval: impl std::ops::RangeBounds<Span>) -> String {
        error_of(Driver::start(stream!(|left: Stream<u8, EventTime>, right: Stream<u8>| {
            left.key_by(|n| *n).interval_join(right.key_by(|n| *n), interval).inner(|l, _| *l)
        })))
    }
    assert!(refusal(seconds(2)..=seconds(1)).contains("from 2s to 1s, ends before it starts"));
    assert!(refusal(seconds(2)..).contains("needs both ends"));
}

#[test]
fn an_interval_does_not_wrap_at_the_limits_of_time() -> Result {
    let (_, (left, right), output) = Driver::start(stream!(|left: Stream<Row, EventTime>, right: Stream<Row>| {
        left.key_by(|row| row.0)
            .interval_join(right.key_by(|row| row.0), millis(5)..=days(i64::MAX))
            .inner(|l, r| (l.1, r.1))
    }))?;
    right.push((1, 'x'), i64::MAX);
    left.push((1, 'a'), i64::MAX - 4);
    left.push((1, 'b'), i64::MAX - 5);
    assert_eq!(output.records()?, [('b', 'x')]);
    Ok(())
}

#[test]
fn an_as_of_join_uses_the_version_that_held_whatever_the_order_of_arrival() -> Result {
    let (driver, (orders, rates), (priced, late)) =
        Driver::start(stream!(|orders: Stream<Row, EventTime>, rates: Stream<Row>| {
            orders
                .key_by(|row| row.0)
                .late_output()
                .as_of_join(rates.key_by(|row| row.0), |order, rate| (order.1, rate.map(|r| r.1)))
        }))?;
    [('c', 25), ('a', 5), ('b', 10)].into_iter().for_each(|(label, time)| orders.push((1, label), time));
    [('z', 30), ('y', 20), ('x', 10)].into_iter().for_each(|(label, time)| rates.push((1, label), time));
    orders.watermark(1000);
    assert_eq!(priced.records()?, []);
    rates.watermark(1000);
    assert_eq!(priced.records()?, [('a', None), ('b', Some('x')), ('c', Some('y'))]);
    assert_eq!((driver.stats().keys, driver.stats().event_timers), (1, 0));

    orders.push((1, 'd'), 1000);
    orders.push((1, 'e'), 1001);
    orders.end();
    rates.end();
    assert_eq!((priced.records()?, late.records()?), (vec![('e', Some('z'))], vec![(1, 'd')]));
    Ok(())
}

#[test]
fn a_version_holds_only_for_its_time_to_live() -> Result {
    let (driver, (orders, rates), priced) =
        Driver::start(stream!(|orders: Stream<Row, EventTime>, rates: Stream<Row>| {
            let rates = rates.key_by(|row| row.0).expire_after(millis(10));
            orders.key_by(|row| row.0).as_of_join(rates, |order, rate| (order.1, rate.map(|r| r.1)))
        }))?;
    rates.push((1, 'x'), 0);
    orders.push((1, 'a'), 9);
    orders.push((1, 'b'), 10);
    orders.watermark(10);
    rates.watermark(10);
    assert_eq!((priced.records()?, driver.stats().keys), (vec![('a', Some('x')), ('b', None)], 0));
    Ok(())
}

#[test]
fn a_window_join_pairs_and_a_cogroup_also_sees_one_side_alone() -> Result {
    let (_, (left, right), (pairs, sizes)) =
        Driver::start(stream!(|left: Stream<Row, EventTime>, right: Stream<Row>| {
            let (left, right) = (left.key_by(|row| row.0), right.key_by(|row| row.0));
            let pairs = left.window_join(right, tumbling(millis(10))).inner(|l, r| (l.1, r.1));
            let sizes = left
                .window_join(right, tumbling(millis(10)))
                .co_group(|l, r| (l.len(), r.len()))
                .map(|w| (w.key, w.value));
            (pairs, sizes)
        }))?;
    [(1, 'a'), (1, 'b'), (2, 'c')].into_iter().for_each(|row| left.push(row, 3));
    [(1, 'x'), (1, 'y')].into_iter().for_each(|row| right.push(row, 9));
    left.end();
    right.end();
    assert_eq!(pairs.records()?, [('a', 'x'), ('a', 'y'), ('b', 'x'), ('b', 'y')]);
    assert_eq!(sizes.sorted_records()?, [(1, (2, 2)), (2, (1, 0))]);
    Ok(())
}
