//! What works with no feature at all. `.ci/packages` also runs this file in a crate that has default features off.

use millstream::prelude::*;
use millstream::runtime::checkpoint::MemoryStorage;
use millstream::{Explain, OnSignal};
use std::sync::Arc;
use std::time::{Duration, Instant};

type Totals = Collected<(u64, u64)>;

/// By the remainder of each number: a count in a window, and a running total.
fn job(numbers: impl Source<Record = u64>, windows: &Totals, running: &Totals) -> Job {
    stream!({
        let keyed = source(numbers.watermarks(|n| *n as i64, out_of_order(hours(1)))).uid("numbers").key_by(|n| n % 2);
        keyed
            .window(tumbling(minutes(1)))
            .aggregate(count())
            .uid("windows")
            .map(|result| (result.key, result.value))
            .sink(collect(windows));
        keyed.fold(0u64, |total, n| *total += n).uid("totals").sink(collect(running));
    })
}

#[test]
fn windows_and_state_survive_a_savepoint_and_a_rescale() {
    let (windows, running) = (Totals::new(), Totals::new());
    let mut options = Options::default().with_parallelism(2);
    options.checkpoints.storage = Some(Arc::new(MemoryStorage::default()));

    let first = job(iter(0..4u64).endless(), &windows, &running).spawn(&options);
    let deadline = Instant::now() + Duration::from_secs(120);
    while running.len() < 4 {
        assert!(Instant::now() < deadline && !first.has_ended());
        std::thread::sleep(Duration::from_millis(1));
    }
    first.stop();
    assert!(first.wait().unwrap().savepoint.is_some());
    assert_eq!(running.take_sorted(), [(0, 0), (0, 2), (1, 1), (1, 4)]);
    assert_eq!(windows.take(), []);

    job(iter(0..7u64), &windows, &running).run(&options.with_parallelism(3)).unwrap();
    assert_eq!(running.take_sorted(), [(0, 6), (0, 12), (1, 9)]);
    assert_eq!(windows.take_sorted(), [(0, 4), (1, 3)]);
}

#[test]
fn a_small_job_runs_in_batch_mode_and_explains_itself() {
    let (windows, running) = (Totals::new(), Totals::new());
    let job = job(iter(0..7u64), &windows, &running);
    let mut options = Options::default();
    (options.batch, options.on_signal) = (true, Some(OnSignal::Unhandled));
    job.run(&options).unwrap();
    assert_eq!(windows.take_sorted(), [(0, 4), (1, 3)]);
    assert!(job.explain(2, Explain::Json).unwrap().contains(r#""uid": "totals""#));
}
