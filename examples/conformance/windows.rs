//! Builds the window that a case describes, from the public stages.

use super::case::{Domain, Eviction, EvictorKind, Function, Record, TriggerKind, WindowKind, WindowShape, Windowing};
use super::runner::{Runner, Started, late};
use millstream::prelude::*;
use millstream::window::assigners::BoxedAssigner;
use millstream::window::evictors::{BoxedEvictor, after_function, keep_last, keep_near, keep_recent};
use millstream::window::triggers::*;
use millstream::window::{Evictor, WindowAssigner};
use serde_json::{Value, json};

fn assigner<T: 'static>(shape: &WindowShape, gap_of: fn(&T) -> i64) -> BoxedAssigner<T> {
    macro_rules! by_its_clock {
        ($assigner:expr) => {
            if shape.time == Domain::Proc { $assigner.processing_time().boxed() } else { $assigner.boxed() }
        };
    }
    match shape.kind {
        WindowKind::Tumbling { size } => by_its_clock!(tumbling(millis(size)).offset(millis(shape.offset))),
        WindowKind::Sliding { size, slide } => {
            by_its_clock!(sliding(millis(size), millis(slide)).offset(millis(shape.offset)))
        }
        WindowKind::Session { gap } => by_its_clock!(session(millis(gap))),
        WindowKind::DynamicSession => by_its_clock!(dynamic_session(move |record| millis(gap_of(record)))),
        WindowKind::Global | WindowKind::Count { .. } => global().boxed(),
    }
}

fn distance(a: &Record, b: &Record) -> i128 {
    a.value.abs_diff(b.value).into()
}

fn trigger(kind: &TriggerKind) -> BoxedTrigger<Record> {
    match *kind {
        TriggerKind::EventTime => on_event_time().boxed(),
        TriggerKind::ProcTime => on_processing_time().boxed(),
        TriggerKind::Count { n } => on_count(n).boxed(),
        TriggerKind::Delta { threshold } => on_delta(threshold.into(), distance).boxed(),
        TriggerKind::ContinuousEvent { interval } => continuous_event_time(millis(interval)).boxed(),
        TriggerKind::ContinuousProc { interval } => continuous_processing_time(millis(interval)).boxed(),
        TriggerKind::Purging { ref inner } => purging(trigger(inner)).boxed(),
        TriggerKind::Timeout { ref inner, timeout, reset, clear } => {
            with_timeout(trigger(inner), millis(timeout)).reset_on_record(reset).clear_on_timeout(clear).boxed()
        }
    }
}

fn evictor(eviction: &Eviction) -> BoxedEvictor<Record> {
    let evictor = match eviction.kind {
        EvictorKind::Count { n } => keep_last(n).boxed(),
        EvictorKind::Time { size } => keep_recent(millis(size)).boxed(),
        EvictorKind::Delta { threshold } => keep_near(threshold.into(), distance).boxed(),
    };
    if eviction.after { after_function(evictor).boxed() } else { evictor }
}

/// The trigger of a count window, for a case that also has something which `count_window` does not take.
fn count_trigger<T: 'static>(kind: WindowKind) -> Option<BoxedTrigger<T>> {
    match kind {
        WindowKind::Count { size, slide: None } => Some(purging(on_count(size as u64)).boxed()),
        WindowKind::Count { slide: Some(slide), .. } => Some(on_count(slide).boxed()),
        _ => None,
    }
}

fn values(records: &[Record], function: Function) -> Vec<i64> {
    let mut values: Vec<i64> = records.iter().map(|record| record.value).collect();
    if function == Function::Sorted {
        values.sort();
    }
    values
}

fn listed(records: &[Record], function: Function) -> Value {
    json!({ "values": values(records, function) })
}

fn group(result: WindowResult<i64, (Vec<i64>, Vec<i64>)>) -> Value {
    json!({ "t": "group", "key": result.key, "left": result.value.0, "right": result.value.1 })
}

fn win(result: WindowResult<i64, Value>) -> Value {
    let mut element = result.value;
    (element["t"], element["key"]) = ("win".into(), result.key.into());
    if result.window != Window::GLOBAL {
        (element["start"], element["end"]) = (result.window.start.into(), result.window.end.into());
    }
    element
}

pub fn window(runner: &Runner, config: &Windowing) -> Started {
    let (windows, lateness, function) =
        (assigner(&config.window, |r: &Record| r.gap), millis(config.lateness), config.function);
    let totals = (
        count(),
        folding(
            0,
            |sum: &mut i64, r: &Record| *sum = sum.wrapping_add(r.value),
            |sum, other| *sum = sum.wrapping_add(*other),
        )
        .in_any_order(),
    );
    let of_totals =
        |totals: WindowResult<i64, (u64, i64)>| win(totals.map(|(count, sum)| json!({ "count": count, "sum": sum })));
    // The calls between `key_by` and the window's function differ in type, so each set of them is a pipeline of its own.
    macro_rules! start {
        ($keyed:ident, $windowed:expr) => {
            if function == Function::Aggregate {
                runner.one(stream!(|records: Stream<Record, EventTime>| {
                    let $keyed = records.key_by(|r| r.key);
                    let (results, too_late) = $windowed.late_output().aggregate(totals);
                    (results.map(of_totals), too_late.map(|record| late(Either::Left(record))))
                }))
            } else {
                runner.one(stream!(|records: Stream<Record, EventTime>| {
                    let $keyed = records.key_by(|r| r.key);
                    let (results, too_late) =
                        $windowed.late_output().process(|_, _, records| listed(records, function));
                    (results.map(win), too_late.map(|record| late(Either::Left(record))))
                }))
            }
        };
    }
    match (config.window.kind, config.trigger.as_ref().map(trigger), config.evictor.as_ref().map(evictor)) {
        (WindowKind::Count { size, slide: None }, None, None) => start!(keyed, keyed.count_window(size as u64)),
        (WindowKind::Count { size, slide: Some(slide) }, None, None) => {
            start!(keyed, keyed.sliding_count_window(size, slide))
        }
        (_, None, None) => start!(keyed, keyed.window(windows).allowed_lateness(lateness)),
        (kind, trigger, evictor) => {
            let trigger = trigger.or(count_trigger(kind)).unwrap_or(DefaultTrigger.boxed());
            let of_count = if let WindowKind::Count { size, slide: Some(_) } = kind {
                Some(keep_last(size).boxed())
            } else {
                None
            };
            match evictor.or(of_count) {
                None => start!(keyed, keyed.window(windows).allowed_lateness(lateness).trigger(trigger)),
                Some(evictor) => {
                    start!(keyed, keyed.window(windows).allowed_lateness(lateness).trigger(trigger).evictor(evictor))
                }
            }
        }
    }
}

fn gap_of_either(record: &Either<Record, Record>) -> i64 {
    record.as_ref().into_inner().gap
}

pub fn window_join(runner: &Runner, config: &Windowing) -> Started {
    let (windows, lateness) = (assigner(&config.window, gap_of_either), millis(config.lateness));
    runner.two(stream!(|left: Stream<Record, EventTime>, right: Stream<Record>| {
        let (pairs, too_late) = left
            .key_by(|r| r.key)
            .window_join(right.key_by(|r| r.key), windows)
            .allowed_lateness(lateness)
            .late_output()
            .inner(super::runner::pair);
        (pairs, too_late.map(late))
    }))
}

pub fn cogroup(runner: &Runner, config: &Windowing) -> Started {
    let (windows, lateness, function) =
        (assigner(&config.window, gap_of_either), millis(config.lateness), config.function);
    runner.two(stream!(|left: Stream<Record, EventTime>, right: Stream<Record>| {
        let (groups, too_late) = left
            .key_by(|r| r.key)
            .window_join(right.key_by(|r| r.key), windows)
            .allowed_lateness(lateness)
            .late_output()
            .co_group(|left, right| (values(left, function), values(right, function)));
        (groups.map(group), too_late.map(late))
    }))
}
