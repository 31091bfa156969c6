//! Each assigner, window function, trigger, evictor and aggregate.

use super::case::*;
use millstream::aggregate::*;
use millstream::prelude::*;
use millstream::window::evictors::*;
use millstream::window::triggers::*;

fn value(row: &Row) -> i32 {
    row.2
}

fn distance(a: &Row, b: &Row) -> i32 {
    (a.2 - b.2).abs()
}

#[test]
fn assigners_and_window_functions_restore() {
    check("windows", |scene| {
        let (log, size, slide) = (&scene.log, millis(60), millis(20));
        stream!({
            let rows = source(scene.rows());
            rows.key_by(|r| r.0).window(sliding(size, slide)).aggregate(sum(value)).sink(log.of_windows("panes"));
            rows.key_by(|r| r.0)
                .window(sliding(size, slide).offset(millis(5)))
                .aggregate(to_vec(value))
                .sink(log.of_windows("sliding"));
            rows.key_by(|r| r.0)
                .window(tumbling(size).offset(millis(7)))
                .reduce(|a, b| (a.0, b.1, a.2 + b.2))
                .sink(log.of_windows("reduce"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .process(|_, _, all| format!("{:?}", Vec::from_iter(all.iter().map(value))))
                .sink(log.of_windows("process"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .allowed_lateness(size)
                .aggregate(sum(value))
                .sink(log.of_windows("lateness"));
            rows.key_by(|r| r.0)
                .window(session(slide))
                .allowed_lateness(size)
                .aggregate(sum(value))
                .sink(log.of_windows("session"));
            rows.key_by(|r| r.0)
                .window(dynamic_session(|r: &Row| millis(i64::from(r.2) * 5)))
                .aggregate(sum(value))
                .sink(log.of_windows("dynamic"));
            rows.key_by(|r| r.0)
                .window(tumbling(size).processing_time())
                .aggregate(sum(value))
                .sink(log.of_windows("clock tumbling"));
            rows.key_by(|r| r.0)
                .window(sliding(size, slide).processing_time())
                .aggregate(sum(value))
                .sink(log.of_windows("clock sliding"));
            rows.key_by(|r| r.0)
                .window(session(millis(25)).processing_time())
                .aggregate(sum(value))
                .sink(log.of_windows("clock session"));
            rows.key_by(|r| r.0).count_window(5).aggregate(sum(value)).sink(log.of_windows("count"));
            rows.key_by(|r| r.0).sliding_count_window(3, 2).aggregate(sum(value)).sink(log.of_windows("sliding count"));
            rows.window_all(tumbling(size)).aggregate(sum(value)).sink(log.of_windows("all"));
        })
    });
}

#[test]
fn triggers_and_evictors_restore() {
    check("triggers", |scene| {
        let (log, size, tick) = (&scene.log, millis(120), millis(25));
        stream!({
            let rows = source(scene.rows());
            rows.key_by(|r| r.0)
                .window(global())
                .trigger(purging(on_count(3)))
                .aggregate(sum(value))
                .sink(log.of_windows("purging count"));
            rows.key_by(|r| r.0)
                .window(global())
                .trigger(on_delta(4, distance))
                .aggregate(sum(value))
                .sink(log.of_windows("delta"));
            rows.key_by(|r| r.0)
                .window(global())
                .trigger(with_timeout(on_count(5), millis(55)))
                .aggregate(sum(value))
                .sink(log.of_windows("timeout"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .trigger(on_event_time().boxed())
                .aggregate(sum(value))
                .sink(log.of_windows("event"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .trigger(on_processing_time())
                .aggregate(sum(value))
                .sink(log.of_windows("clock"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .trigger(continuous_event_time(tick).boxed())
                .aggregate(sum(value))
                .sink(log.of_windows("continuous"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .trigger(continuous_processing_time(tick))
                .aggregate(sum(value))
                .sink(log.of_windows("continuous clock"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .evictor(keep_last(3))
                .aggregate(to_vec(value))
                .sink(log.of_windows("keep_last"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .evictor(keep_recent(tick))
                .aggregate(to_vec(value))
                .sink(log.of_windows("keep_recent"));
            rows.key_by(|r| r.0)
                .window(global())
                .trigger(on_count(2))
                .evictor(after_function(keep_near(3, distance)))
                .aggregate(to_vec(value))
                .sink(log.of_windows("keep_near"));
        })
    });
}

#[test]
fn every_aggregate_restores() {
    check("aggregates", |scene| {
        let (float, even) = (|r: &Row| f64::from(r.2) / 4.0, |r: &Row| (r.2 % 2 == 0).then_some(r.2));
        let sums = (
            count(),
            count_if(|r: &Row| r.2 > 4),
            sum(value),
            sum(|r: &Row| r.1 as u64),
            sum(float),
            sum(|r: &Row| r.2 as f32),
        );
        let means = (mean(value), mean(float), mean_known(even), mean(|r: &Row| u64::MAX >> (r.2 % 2)));
        let extremes = (min(value), max(float), min_known(even), max_known(even), min_by_key(value), max_by_key(value));
        let tops = (
            top_n(4, value),
            top_n_by(2, |a: &Row, b: &Row| b.2.cmp(&a.2)),
            top_n_by_key(4, float),
            all_max_by_key(|r: &Row| r.2 % 2),
        );
        let product = folding(1, |all: &mut i32, r: &Row| *all *= r.2, |all, other| *all *= other);
        let collections = (count_distinct(|r: &Row| r.2 % 5), to_vec(value), product);
        stream!({
            source(scene.rows())
                .key_by(|r| r.0)
                .window(tumbling(seconds(1)))
                .aggregate((sums, means, extremes, tops, collections))
                .sink(scene.log.of_windows("all"));
        })
    });
}

/// A layout spells out its spans, and the shape of its key.
#[test]
fn layouts_with_each_unit_of_time_and_kind_of_key_restore() {
    fn account(row: &Row) -> Account {
        let kind = if row.0 % 2 == 1 { Kind::Odd } else { Kind::Even(0) };
        Account { id: (row.0.into(), 'a', true), name: Some("n".into()), path: vec![7], kind }
    }

    check("layouts", |scene| {
        let log = &scene.log;
        let totals = |assigner| {
            stream!(|rows: Stream<Row, EventTime>| rows.key_by(|r| r.0).window(assigner).aggregate(sum(value)))
        };
        stream!({
            let rows = source(scene.rows());
            rows.apply(totals(tumbling(days(7)).offset(hours(-5)))).sink(log.of_windows("days"));
            rows.apply(totals(tumbling(minutes(90)).offset(seconds(-90)))).sink(log.of_windows("minutes"));
            rows.apply(totals(tumbling(millis(1500)))).sink(log.of_windows("millis"));
            rows.key_by(account).fold(0, |sum, r| *sum += r.2).sink(log.of("key"));
        })
    });
}
