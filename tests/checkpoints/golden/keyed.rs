//! Running keyed stages, process functions, and a chain of files of changed keys.

use super::case::*;
use crate::support::assert_has;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Purpose {
    Remind,
    Close(u8),
}

/// Sums values, and tells the sum at a timer of each kind.
#[derive(Clone)]
pub struct Timed;

impl KeyedProcess for Timed {
    type Key = u32;
    type In = Row;
    type Out = (u32, i64, Option<i32>);
    type State = i32;

    fn on_record(&self, row: Row, sum: &mut Option<i32>, context: &mut KeyedContext<u32, Self::Out>) -> Result {
        *sum.get_or_insert(0) += row.2;
        context.event_timers().set(row.1 + 30);
        context.processing_timers().set(row.1 + 41);
        Ok(())
    }

    fn on_timer(&self, timer: Timer, sum: &mut Option<i32>, context: &mut KeyedContext<u32, Self::Out>) -> Result {
        context.emit((*context.key(), timer.time, *sum));
        Ok(())
    }
}

/// Has timers and no state.
#[derive(Clone)]
struct Tagged;

type TaggedContext<'a> = KeyedContext<'a, u32, (u32, i64, Purpose), Purpose>;

impl KeyedProcess<Purpose> for Tagged {
    type Key = u32;
    type In = Row;
    type Out = (u32, i64, Purpose);
    type State = ();

    fn on_record(&self, row: Row, _: &mut Option<()>, context: &mut TaggedContext) -> Result {
        context.tagged_event_timers(Purpose::Remind).set(row.1 + 30);
        context.tagged_event_timers(Purpose::Close(0)).postpone_to(row.1 + 30);
        context.tagged_processing_timers(Purpose::Close(1)).set(row.1 + 41);
        Ok(())
    }

    fn on_timer(&self, timer: Timer<Purpose>, _: &mut Option<()>, context: &mut TaggedContext) -> Result {
        context.emit((*context.key(), timer.time, timer.tag));
        Ok(())
    }
}

/// Keeps the values that a subtask has seen, until the end.
#[derive(Clone)]
pub struct Hoard;

impl Process for Hoard {
    type In = Row;
    type Out = i32;
    type State = Vec<i32>;

    fn on_record(&self, row: Row, values: &mut Option<Vec<i32>>, _: &mut Context<i32>) -> Result {
        values.get_or_insert_default().push(row.2);
        Ok(())
    }

    fn finish(&self, values: Option<Vec<i32>>, context: &mut Context<i32>) -> Result {
        values.into_iter().flatten().for_each(|value| context.emit(value));
        Ok(())
    }

    fn merge(&self, first: Vec<i32>, second: Vec<i32>) -> Result<Vec<i32>> {
        Ok([first, second].concat())
    }
}

#[test]
fn running_stages_restore() {
    check("running", |scene| {
        let log = &scene.log;
        stream!({
            let rows = source(scene.rows());
            rows.key_by(|r| r.0).aggregate((count(), sum(|r: &Row| r.2))).sink(log.of("aggregate"));
            rows.key_by(|r| r.0).reduce(|a, b| (a.0, b.1, a.2 + b.2)).sink(log.of("reduce"));
            rows.key_by(|r| r.0).map_with_state(0, |last, r| std::mem::replace(last, r.2)).sink(log.of("map"));
            rows.key_by(|r| r.0).filter_map_with_state(None, |last, r| last.replace(r.2)).sink(log.of("filter_map"));
            rows.key_by(|r| r.0).dedup().sink(log.of("dedup"));
            rows.key_by(|r| r.0).in_time_order().sink(log.of("in_time_order"));
            rows.key_by(|r| r.0).expire_after(millis(30)).fold(0, |sum, r| *sum += r.2).sink(log.of("event ttl"));
            rows.key_by(|r| r.0).expire_after_processing_time(millis(45)).dedup().sink(log.of("clock ttl"));
            rows.assign_timestamps(|r| r.1 + 1000, monotonous())
                .key_by(|r| r.0)
                .in_time_order()
                .sink(log.of("retimed"));
        })
    });
}

#[test]
fn process_functions_restore() {
    check("process", |scene| {
        let log = &scene.log;
        stream!({
            let rows = source(scene.rows());
            rows.key_by(|r| r.0).process(Timed).sink(log.of("timers"));
            rows.key_by(|r| r.0).process(Tagged).sink(log.of("tagged"));
            rows.key_by(|r| r.0).expire_after(millis(25)).process(Timed).sink(log.of("ttl"));
            rows.rebalance().process(Hoard).sink(log.of("operator state"));
        })
    });
}

#[test]
fn a_chain_of_changed_and_removed_keys_restores() {
    let job = |scene: &Scene| {
        stream!({
            // The first row makes many keys, beside which the later changes are small.
            let rows = source(scene.rows())
                .flat_map(|r| (0..if r.1 == 10 { 40 } else { 1 }).map(move |n| (r.0 + n, r.1, r.2)));
            rows.key_by(|r| r.0).process(Forgetful).sink(scene.log.of("sums"));
        })
    };
    let chains = check_after("deltas", job, |scene, run| {
        for rows in BEFORE[..6].chunks(3) {
            scene.feed(run, rows);
            scene.rig.checkpoint(run);
        }
        scene.feed(run, &BEFORE[6..]);
        run.request_checkpoint();
    });
    chains.iter().for_each(|stored| assert_has(stored, "files of keys: 5"));
}

/// Sums values until the end, but forgets a key at the value 2.
#[derive(Clone)]
struct Forgetful;

impl KeyedProcess for Forgetful {
    type Key = u32;
    type In = Row;
    type Out = (u32, Option<i32>);
    type State = i32;

    fn on_record(&self, row: Row, sum: &mut Option<i32>, context: &mut KeyedContext<u32, Self::Out>) -> Result {
        *sum = (row.2 != 2).then(|| sum.unwrap_or(0) + row.2);
        match sum {
            Some(_) => context.event_timers().move_to(row.1 + 1000),
            None => context.event_timers().cancel(),
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, sum: &mut Option<i32>, context: &mut KeyedContext<u32, Self::Out>) -> Result {
        context.emit((*context.key(), *sum));
        Ok(())
    }
}
