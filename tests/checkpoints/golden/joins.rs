//! Stages with several inputs, and records in flight. The left input has the odd values, and the right the even ones.

use super::case::*;
use super::keyed::{Hoard, Timed};
use millstream::prelude::*;

/// Emits the last values of both sides.
#[derive(Clone)]
struct Latest;

type Pair = (i32, i32);

impl CoProcess for Latest {
    type Key = u32;
    type Left = Row;
    type Right = Row;
    type Out = Pair;
    type State = Pair;

    fn on_left(&self, row: Row, pair: &mut Option<Pair>, context: &mut KeyedContext<u32, Pair>) -> Result {
        pair.get_or_insert_default().0 = row.2;
        context.event_timers().set(row.1 + 30);
        Ok(())
    }

    fn on_right(&self, row: Row, pair: &mut Option<Pair>, _: &mut KeyedContext<u32, Pair>) -> Result {
        pair.get_or_insert_default().1 = row.2;
        Ok(())
    }

    fn on_timer(&self, _: Timer, pair: &mut Option<Pair>, context: &mut KeyedContext<u32, Pair>) -> Result {
        context.emit(pair.unwrap_or_default());
        Ok(())
    }
}

/// Emits the sum of a key's values and that of all broadcast values.
#[derive(Clone)]
struct Sums;

impl BroadcastProcess for Sums {
    type Key = u32;
    type In = Row;
    type Broadcast = Row;
    type Out = Pair;
    type State = i32;
    type Shared = i32;

    fn on_record(&self, row: Row, own: &mut Option<i32>, all: &i32, context: &mut KeyedContext<u32, Pair>) -> Result {
        context.emit((*own.insert(own.unwrap_or(0) + row.2), *all));
        Ok(())
    }

    fn on_broadcast(&self, row: &Row, all: &mut i32, _: &mut Context<Pair>) -> Result<Visit> {
        *all += row.2;
        Ok(Visit::AllKeys)
    }

    fn on_visit(&self, _: &Row, own: &mut Option<i32>, all: &i32, context: &mut KeyedContext<u32, Pair>) -> Result {
        context.emit((own.unwrap_or(0), *all));
        Ok(())
    }
}

#[test]
fn connected_stages_restore() {
    check("connected", |scene| {
        let log = &scene.log;
        stream!({
            let (left, right) = source(scene.rows()).split(|r| r.2 % 2 == 1);
            left.key_by(|r| r.0).connect(right.key_by(|r| r.0)).co_process(Latest).sink(log.of("co_process"));
            left.key_by(|r| r.0).connect(right.key_by(|r| r.0)).process(Timed).sink(log.of("keyed process"));
            left.connect(right).process(Hoard).sink(log.of("process"));
            left.key_by(|r| r.0).connect(right.broadcast()).co_process(Sums).sink(log.of("broadcast"));
            left.connect(right.broadcast())
                .enrich(0, |all, r| *all += r.2, |all, r| (r.2, *all))
                .sink(log.of("enrich"));
        })
    });
}

#[test]
fn timed_joins_restore() {
    check("joins", |scene| {
        let (log, near) = (&scene.log, millis(-20)..=millis(20));
        stream!({
            let (left, right) = source(scene.rows()).split(|r| r.2 % 2 == 1);
            left.key_by(|r| r.0)
                .interval_join(right.key_by(|r| r.0), millis(-30)..millis(25))
                .inner(|a, b| (a.2, b.2))
                .sink(log.of("interval"));
            left.key_by(|r| r.0)
                .interval_join(right.key_by(|r| r.0), near)
                .full_outer(|a, b| (a.map(|a| a.2), b.map(|b| b.2)))
                .sink(log.of("outer"));
            left.key_by(|r| r.0)
                .window_join(right.key_by(|r| r.0), tumbling(millis(60)))
                .inner(|a, b| (a.2, b.2))
                .sink(log.of("window"));
            left.key_by(|r| r.0)
                .window_join(right.key_by(|r| r.0), session(millis(30)))
                .co_group(|a, b| (a.len(), b.len()))
                .sink(log.of_windows("co_group"));
            left.key_by(|r| r.0).as_of_join(right.key_by(|r| r.0), |a, b| (a.2, b.map(|b| b.2))).sink(log.of("as of"));
            left.key_by(|r| r.0)
                .as_of_join(right.key_by(|r| r.0).expire_after(millis(30)), |a, b| (a.2, b.map(|b| b.2)))
                .sink(log.of("as of, ttl"));
        })
    });
}

#[test]
fn records_in_flight_restore() {
    let job = |scene: &Scene| {
        let (log, size) = (&scene.log, seconds(1));
        stream!({
            let rows = source(scene.rows());
            let (left, right) = rows.split(|r| r.2 % 2 == 1);
            rows.rebalance().sink(log.of("rebalanced"));
            rows.key_by(|r| r.0).fold(0, |sum, r| *sum += r.2).sink(log.of("keyed"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .aggregate(sum(|r: &Row| r.2))
                .sink(log.of_windows("partial sums"));
            rows.key_by(|r| r.0)
                .window(tumbling(size))
                .without_pre_aggregation()
                .aggregate(sum(|r: &Row| r.2))
                .sink(log.of_windows("records"));
            left.key_by(|r| r.0)
                .window_join(right.key_by(|r| r.0), tumbling(size))
                .inner(|a, b| (a.2, b.2))
                .sink(log.of("join"));
        })
    };
    check_in_flight("in-flight", job);
}
