//! Runs one case through `stream!`, the public stages and the test driver.

use super::case::{Case, Element, Generator, Interval, Op, Record, Strategy};
use super::script::Script;
use super::{patterns, windows};
use millstream::JobError;
use millstream::prelude::*;
use millstream::testing::{Driver, Emitted, Input, Output, Setup};
use serde_json::{Value, json};
use std::ops::Bound;

/// A running case: its inputs, its results and its late records.
pub type Started = Result<(Driver, Vec<Input<Record>>, (Output<Value>, Output<Value>)), JobError>;

pub struct Runner(Setup);

impl Runner {
    pub fn one(&self, fragment: impl Fragment<Record, Two<Value, Value>, EventTime>) -> Started {
        self.0.clone().start(fragment).map(|(driver, only, outputs)| (driver, vec![only], outputs))
    }

    pub fn two(&self, fragment: impl Fragment<Two<Record, Record>, Two<Value, Value>, EventTime>) -> Started {
        self.0.clone().start(fragment).map(|(driver, inputs, outputs)| (driver, <[_; 2]>::from(inputs).into(), outputs))
    }

    fn start(&self, op: &Op) -> Started {
        match op {
            Op::Valve => self.one(stream!(|records: Stream<Record>| records.map(rec).split(never_late))),
            Op::Window(config) => windows::window(self, config),
            Op::WindowJoin(config) => windows::window_join(self, config),
            Op::Cogroup(config) => windows::cogroup(self, config),
            Op::Process => self.one(stream!(|records: Stream<Record>| {
                records.key_by(|r| r.key).process(Script).split(never_late)
            })),
            Op::CoProcess => self.two(stream!(|left: Stream<Record>, right: Stream<Record>| {
                left.key_by(|r| r.key).connect(right.key_by(|r| r.key)).co_process(Script).split(never_late)
            })),
            Op::IntervalJoin(interval) => self.interval_join(interval),
            Op::Pattern(search) => patterns::pattern(self, search),
            Op::Watermarks(strategy) => self.watermarks(strategy),
        }
    }

    fn interval_join(&self, interval: &Interval) -> Started {
        let bound =
            |at, is_exclusive| if is_exclusive { Bound::Excluded(millis(at)) } else { Bound::Included(millis(at)) };
        let bounds = (bound(interval.lower, interval.lower_exclusive), bound(interval.upper, interval.upper_exclusive));
        self.two(stream!(|left: Stream<Record>, right: Stream<Record>| {
            let (pairs, too_late) =
                left.key_by(|r| r.key).interval_join(right.key_by(|r| r.key), bounds).late_output().inner(pair);
            (pairs, too_late.map(late))
        }))
    }

    fn watermarks(&self, strategy: &Strategy) -> Started {
        let watermarks = match strategy.strategy {
            Generator::Bounded => out_of_order(millis(strategy.delay)),
            Generator::Monotonous => monotonous(),
        };
        let mut watermarks = watermarks.every(millis(strategy.interval));
        if let Some(timeout) = strategy.idle_after {
            watermarks = watermarks.idle_after(millis(timeout));
        }
        self.one(stream!(|records: Stream<Record>| records
            .assign_timestamps(|r| r.ts, watermarks)
            .map(rec)
            .split(never_late)))
    }
}

/// Gives a stage that has no late records an empty second output.
fn never_late(_: &Value) -> bool {
    true
}

fn rec(record: Record) -> Value {
    json!({ "t": "rec", "key": record.key, "value": record.value })
}

pub fn pair(left: &Record, right: &Record) -> Value {
    json!({ "t": "pair", "key": left.key, "left": left.value, "right": right.value })
}

pub fn late(record: Either<Record, Record>) -> Value {
    let (input, record) = (usize::from(record.is_right()), record.into_inner());
    json!({ "t": "late", "input": input, "key": record.key, "value": record.value })
}

fn to_json(emitted: Emitted<Value>) -> Option<Value> {
    match emitted {
        Emitted::Record(mut element, time) => {
            // millstream reads `i64::MIN` as "no timestamp", while the cases spell it out in event time.
            let stamp = time.or((element["time"] != "proc").then_some(Timestamp::MIN));
            if let Some(fields) = element.as_object_mut() {
                fields.entry("ts").or_insert(stamp.into());
            }
            Some(element)
        }
        Emitted::Watermark(time) => Some(json!({ "t": "wm", "ts": time })),
        Emitted::Idle => Some(json!({ "t": "idle" })),
        Emitted::Active => Some(json!({ "t": "active" })),
        _ => None,
    }
}

/// The output of each step. With `crashes`, the job is checkpointed, killed and restored after every step.
pub fn run(case: Case, setup: Setup, crashes: bool) -> Result<Vec<Vec<Value>>> {
    let channels = |input: usize| case.config.channels.get(input).copied().unwrap_or(1);
    let setup = setup.with_channels([channels(0), channels(1)]);
    let (driver, inputs, (results, too_late)) =
        Runner(if crashes { setup.with_checkpoints() } else { setup }).start(&case.config.op)?;
    let mut outputs = Vec::new();
    for step in case.steps {
        let arrival = step.arrival;
        let input = inputs.get(arrival.input).filter(|_| arrival.ch < channels(arrival.input));
        let channel =
            input.ok_or(format!("there is no channel {} of input {}", arrival.ch, arrival.input))?.channel(arrival.ch);
        match arrival.element {
            Element::Rec(record) => channel.push(record.clone(), record.ts),
            Element::Wm { ts } => channel.watermark(ts),
            Element::Idle => channel.idle(),
            Element::Active => channel.active(),
            Element::Clock { now } => driver.set_clock(now),
        }
        let is_shown = |emitted: &Emitted<Value>| case.config.late_output && matches!(emitted, Emitted::Record(..));
        let late_records = too_late.elements()?.into_iter().filter(is_shown);
        outputs.push(late_records.chain(results.elements()?).filter_map(to_json).collect());
        if crashes {
            driver.crash_and_restore()?;
        }
    }
    Ok(outputs)
}
