//! What is counted.

use crate::support::{Measuring, eventually, watched};
use millstream::metrics::{CustomValue, JobMetrics};
use millstream::prelude::*;
use millstream::runtime::checkpoint::MemoryStorage;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

fn in_and_out(metrics: &JobMetrics, name: &str) -> (u64, u64) {
    (metrics.total(name, |subtask| subtask.records_in), metrics.total(name, |subtask| subtask.records_out))
}

#[test]
fn every_stage_counts_each_record_once_at_any_parallelism() -> Result {
    let job = stream!({
        let evens = source(iter(0..60_000i64).watermarks(|n| *n, monotonous()))
            .name("numbers")
            .filter(|n| n % 2 == 0)
            .name("evens");
        let twice = evens.rebalance().flat_map(|n| [n, n]).name("twice").map(|n| n + 1).name("next");
        evens.key_by(|n| n % 20).window(tumbling(seconds(1))).aggregate(count()).name("counts").sink(for_each(drop));
        evens.window_all(tumbling(seconds(10))).aggregate(count()).name("all").sink(for_each(drop));
        evens.union(twice).name("both").sink(for_each(drop)).name("end");
    });
    for parallelism in [1, 3] {
        let metrics = job.run(&watched(parallelism))?.metrics;
        let expected = [
            ("numbers", (60_000, 60_000)),
            ("evens", (60_000, 30_000)),
            ("twice", (30_000, 60_000)),
            ("next", (60_000, 60_000)),
            ("counts", (30_000, 600)),
            ("all", (30_000, 6)),
            ("both", (90_000, 90_000)),
            ("end", (90_000, 0)),
        ];
        assert_eq!(expected.map(|(name, _)| (name, in_and_out(&metrics, name))), expected);
    }
    Ok(())
}

#[test]
fn dead_letters_are_counted_at_their_source() -> Result {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("in.jsonl"), "1\ntwo\n3\nfour\n5\n")?;
    let input = files::jsonl::<u32>(folder.path());
    let job = stream!({
        let (good, bad) = try_source(input).name("input");
        good.sink(for_each(drop));
        bad.sink(for_each(drop));
    });
    let metrics = job.run(&watched(2))?.metrics;
    assert_eq!((metrics.total("input", |subtask| subtask.dead_letters), in_and_out(&metrics, "input")), (2, (5, 5)));
    Ok(())
}

#[test]
fn keys_timers_and_state_are_exact_when_few_and_close_when_many() {
    for (keys, tolerance) in [(500u64, 0), (100_000, 5)] {
        let (sender, input) = channel::<u64>(keys as usize);
        (0..keys).for_each(|key| sender.send(key).unwrap());
        let job = stream!({
            source(input.watermarks(|_| 5, monotonous()))
                .map(|key| (key, "x".repeat(100)))
                .key_by(|(key, _)| *key)
                .window(tumbling(minutes(1)))
                .reduce(|first, _| first)
                .name("kept")
                .sink(for_each(drop));
        });
        let running = job.spawn(&watched(1));
        let metrics =
            eventually(|| Some(running.metrics()).filter(|metrics| metrics.total("kept", |s| s.keys) == keys));
        let kept = metrics.subtasks_of(2).next().unwrap();
        let (due, waiting) = kept.next_timer.unwrap();
        assert!(
            due == 59_999 && [waiting, kept.event_timers].iter().all(|n| n.abs_diff(keys) * 100 <= keys * tolerance)
        );
        assert!((100 * keys..300 * keys).contains(&kept.state_bytes), "{kept:?}");
    }
}

#[test]
fn a_function_keeps_counters_gauges_and_histograms() -> Result {
    let job = stream!({
        source(iter([1i64, 2, 10, 11])).process(Measuring).sink(for_each(drop));
    });
    let custom = job.run(&watched(1))?.metrics.custom;
    let [last, seen, sizes] = [0, 1, 2].map(|place| &custom[place].value);
    assert_eq!((last, seen), (&CustomValue::Gauge(11.0), &CustomValue::Counter(4)));
    let CustomValue::Histogram(sizes) = sizes else { panic!("{sizes:?}") };
    assert_eq!((&sizes.counts[..], sizes.count, sizes.sum), (&[(1.0, 1), (10.0, 2)][..], 4, 24.0));
    Ok(())
}

#[test]
fn a_metric_that_prometheus_could_not_take_fails_the_job() {
    #[derive(Clone)]
    struct Keeping(fn(&mut Context<()>));

    impl Process for Keeping {
        type In = u8;
        type Out = ();
        type State = ();

        fn on_record(&self, _: u8, _: &mut Option<()>, context: &mut Context<()>) -> Result {
            self.0(context);
            Ok(())
        }
    }

    let cases = [
        (Keeping(|context| context.counter("big orders").increment()), "`big orders` needs a name of lower-case"),
        (Keeping(|context| context.gauge("row_count").set(1.0)), "Prometheus gives `_count` a meaning"),
        (Keeping(|context| context.histogram("a", &[2.0, 1.0]).observe(1.0)), "must be finite and rise"),
        (Keeping(|context| _ = (context.stage().counter("a"), context.gauge("a"))), "already names a counter"),
    ];
    for (function, cause) in cases {
        let job = stream!({
            source(iter([1u8])).process(function).name("mine").sink(for_each(drop));
        });
        let error = job.run(&watched(1)).unwrap_err().to_string();
        assert!(error.contains("mine (") && error.contains(cause), "{error}");
    }
}

#[test]
fn checkpoints_restarts_the_last_failure_and_latency_are_kept() {
    let has_failed = Arc::new(AtomicBool::new(false));
    let fail_once = move |n: u64| {
        assert!(n < 5 || has_failed.swap(true, Ordering::Relaxed), "a passing fault");
        n
    };
    let job = stream!({
        source(iter(0..u64::MAX)).map(fail_once).rebalance().sink(for_each(drop)).name("end");
    });
    let mut options = watched(2);
    (options.max_rate, options.monitor.latency_interval) = (Some(1000), Some(millis(5)));
    options.checkpoints.storage = Some(Arc::new(MemoryStorage::default()));
    (options.checkpoints.checkpoint_interval, options.checkpoints.restart_delay) = (Some(millis(1)), Some(millis(1)));
    let running = job.spawn(&options);
    let metrics = eventually(|| {
        let is_ready = |job: &JobMetrics| {
            job.restarts > 0 && job.checkpoints_completed > 60 && job.subtasks_of(2).any(|end| end.latency.is_some())
        };
        Some(running.metrics()).filter(is_ready)
    });
    assert_eq!((metrics.restarts, metrics.checkpoints.len(), metrics.checkpoints_failed), (1, 50, 0));
    assert!(metrics.last_failure.as_ref().unwrap().message.contains("a passing fault"));
    let last = metrics.last_checkpoint().unwrap();
    assert!(last.bytes > 0 && Some(last.start_delay.max(last.alignment)) <= last.duration, "{last:?}");
}

#[test]
fn the_figures_of_two_processes_merge_into_those_of_the_job() -> Result {
    let job = stream!({
        source(iter(0..100i64)).rebalance().process(Measuring).sink(for_each(drop));
    });
    let whole = job.run(&watched(3))?.metrics;
    assert!(whole.subtasks.iter().all(|subtask| subtask.latency.is_none()), "markers are off by default");
    let [mut first, second] = [true, false].map(|is_first| {
        let mut part = whole.clone();
        part.subtasks.retain(|subtask| (subtask.subtask == 1) == is_first);
        part.tasks.retain(|task| (task.subtask == 1) == is_first);
        part.custom.retain(|metric| (metric.subtask == 1) == is_first);
        part
    });
    first.merge(&serde_json::from_str(&serde_json::to_string(&second)?)?);
    assert_eq!(first, whole);
    Ok(())
}

#[test]
fn logs_go_to_the_subscriber_of_the_thread_that_starts_the_job() -> Result {
    use tracing::span::{Attributes, Id, Record};

    struct Lines(Arc<Mutex<Vec<String>>>);

    impl tracing::Subscriber for Lines {
        fn event(&self, event: &tracing::Event<'_>) {
            let mut line = event.metadata().level().to_string();
            event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
                line += &format!(" {field}={value:?}");
            });
            self.0.lock().unwrap().push(line);
        }

        fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
            true
        }

        fn new_span(&self, _: &Attributes<'_>) -> Id {
            Id::from_u64(1)
        }

        fn record(&self, _: &Id, _: &Record<'_>) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }

    let job = stream!({
        source(iter([1_700_000_000i64]).watermarks(|time| *time, monotonous())).sink(for_each(drop));
    });
    let (lines, mut options) = (Arc::default(), watched(1));
    options.checkpoints.storage = Some(Arc::new(MemoryStorage::default()));
    tracing::subscriber::with_default(Lines(Arc::clone(&lines)), || job.spawn(&options)).wait()?;
    let lines = lines.lock().unwrap();
    let has = |level, text| lines.iter().any(|line| line.starts_with(level) && line.contains(text));
    assert!(has("DEBUG", "checkpoint=1") && has("WARN", "diagnosis=WrongTimeUnit"), "{lines:?}");
    Ok(())
}
