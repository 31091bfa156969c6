//! Which stage is named, wherever in a chain the time goes.

use crate::support::{eventually, watched};
use millstream::JobHandle;
use millstream::metrics::{BackPressure, Level};
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

fn slowly<T>(value: T) -> T {
    std::thread::sleep(Duration::from_millis(1));
    value
}

/// The first verdict that comes after the buffers have filled.
fn verdict(running: &JobHandle, is_settled: impl Fn(&BackPressure) -> bool) -> (String, Vec<Level>) {
    let verdict =
        eventually(|| Some(running.metrics().back_pressure()).filter(|v| v.bottleneck.is_some() && is_settled(v)));
    (verdict.bottleneck.unwrap().info.name, verdict.tasks.iter().map(|task| task.level).collect())
}

#[test]
fn each_sort_of_stage_is_found_inside_one_fused_chain() {
    for slow in ["source", "filter", "flat_map", "window", "result", "sink"] {
        let pass = move |stage: &str, n: i64| if stage == slow { slowly(n) } else { n };
        let job = stream!({
            source(iter((0..i64::MAX).map(move |n| pass("source", n))).watermarks(|n| *n, monotonous()))
                .filter(|n| pass("filter", *n) % 5 > 0)
                .flat_map(|n| (0..2).map(move |_| pass("flat_map", n)))
                .key_by(|n| n % 3)
                .window(tumbling(millis(2)))
                .reduce(|a, _| pass("window", a))
                .map(|result| pass("result", result.value))
                .name("result")
                .sink(for_each(move |n| _ = pass("sink", n)));
        });
        let running = job.spawn(&watched(1));
        eventually(|| (running.metrics().total("sink", |sink| sink.records_in) > 0).then_some(()));
        let is_mostly = |verdict: &BackPressure| verdict.bottleneck.as_ref().is_some_and(|b| b.share > Some(0.7));
        assert_eq!(verdict(&running, is_mostly), (slow.into(), vec![Level::Ok]));
    }
}

#[test]
fn a_stage_that_takes_microseconds_is_found_too() {
    let spin = |n: u64| {
        let started = Instant::now();
        while started.elapsed() < Duration::from_micros(20) {}
        n
    };
    let job = stream!({
        source(iter(0..u64::MAX)).map(|n| n + 1).map(spin).name("spin").map(|n| n + 1).sink(for_each(drop));
    });
    assert_eq!(verdict(&job.spawn(&watched(1)), |v| v.bottleneck.as_ref().unwrap().share > Some(0.6)).0, "spin");
}

/// A sink that never has room.
#[derive(Clone)]
pub struct Clogged;

impl Sink<u64> for Clogged {
    type Writer = Clogged;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("clogged", Guarantee::AtLeastOnce)
    }

    fn open(&self, _: &StageContext) -> Result<Clogged> {
        Ok(Clogged)
    }
}

impl SinkWriter<u64> for Clogged {
    type Prepared = ();

    fn write(&mut self, _: u64, _: Option<Timestamp>) -> Result {
        Ok(())
    }

    fn has_room(&self) -> bool {
        false
    }
}

#[test]
fn a_sink_that_has_no_room_is_the_bottleneck_and_not_the_tasks_blocked_behind_it() {
    let job = stream!({
        source(iter(0..u64::MAX)).rebalance().map(|n| n).rebalance().map(|n| n).sink(Clogged).name("clogged");
    });
    let running = job.spawn(&watched(2));
    let verdict = verdict(&running, |verdict| verdict.tasks[0].ratio == 1.0);
    assert_eq!(verdict, ("clogged".into(), vec![Level::High, Level::High, Level::Ok]));
    let tasks = running.metrics().tasks;
    assert!(tasks[0].back_pressured > tasks[0].idle && tasks[5].back_pressured == Span::ZERO, "{tasks:?}");
}

#[test]
fn a_call_that_does_not_return_is_seen_from_outside() {
    let gate = Arc::new(Mutex::new(()));
    let (own_gate, (sender, input)) = (Arc::clone(&gate), channel::<u8>(1));
    let job = stream!({
        source(input).map(|n| own_gate.lock().map_or(n, |_| n)).name("stuck").sink(for_each(drop));
    });
    let running = job.spawn(&watched(1));
    let idle = eventually(|| Some(running.metrics().back_pressure()).filter(|verdict| !verdict.tasks.is_empty()));
    assert_eq!((idle.level(), idle.bottleneck), (Level::Ok, None));
    let _closed = gate.lock();
    sender.send(1).unwrap();
    assert_eq!(verdict(&running, |_| true).0, "stuck");
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let job = stream!({
        source(iter([1])).sink(for_each(drop));
    });
    let cases: [(fn(&mut millstream::MonitorOptions), &str); 5] = [
        (|options| options.backpressure_samples = Some(0), "--backpressure-samples must be at least 1"),
        (|options| options.backpressure_delay = Some(Span::ZERO), "--backpressure-delay must be positive"),
        (|options| options.stalled_after = Some(Span::ZERO), "--stalled-after must be positive"),
        (|options| options.latency_interval = Some(Span::ZERO), "the latency interval must be positive"),
        (|options| options.ui = Some("80800".into()), "cannot serve --ui 80800: give a port up to 65535"),
    ];
    for (change, cause) in cases {
        let mut options = watched(1);
        change(&mut options.monitor);
        let error = job.run(&options).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
