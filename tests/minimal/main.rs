//! What works with no feature at all. `.ci/packages` also runs this file in a crate that has default features off.

use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::checkpoint::MemoryStorage;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream::{Explain, OnSignal};
use std::sync::Arc;
use std::time::{Duration, Instant};

type Totals = Collected<(u64, u64)>;

/// The numbers below `limit`, after which it ends or stays silent.
#[derive(Clone, Copy)]
struct Numbers {
    limit: u64,
    ends: bool,
}

struct Counting(Numbers, u64);

impl Source for Numbers {
    type Record = u64;
    type Reader = Counting;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("numbers").bounded(self.ends).replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("all".into())])
    }

    fn open(&self, _: &SplitId, next: Option<u64>, _: &StageContext) -> Result<Counting> {
        Ok(Counting(*self, next.unwrap_or(0)))
    }
}

impl SplitReader for Counting {
    type Record = u64;
    type Position = u64;

    fn read(&mut self) -> Result<Read<u64>> {
        let Counting(numbers, next) = self;
        if *next == numbers.limit {
            return Ok(if numbers.ends { Read::End } else { Read::Pending });
        }
        *next += 1;
        Ok(Read::Record(*next - 1))
    }

    fn position(&self) -> u64 {
        self.1
    }
}

/// By the remainder of each number: a count in a window, and a running total.
fn job(numbers: Numbers, windows: &Totals, running: &Totals) -> Job {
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

    let first = job(Numbers { limit: 4, ends: false }, &windows, &running).spawn(&options);
    let deadline = Instant::now() + Duration::from_secs(120);
    while running.len() < 4 {
        assert!(Instant::now() < deadline && !first.has_ended());
        std::thread::sleep(Duration::from_millis(1));
    }
    first.stop();
    assert!(first.wait().unwrap().savepoint.is_some());
    assert_eq!(running.take_sorted(), [(0, 0), (0, 2), (1, 1), (1, 4)]);
    assert_eq!(windows.take(), []);

    job(Numbers { limit: 7, ends: true }, &windows, &running).run(&options.with_parallelism(3)).unwrap();
    assert_eq!(running.take_sorted(), [(0, 6), (0, 12), (1, 9)]);
    assert_eq!(windows.take_sorted(), [(0, 4), (1, 3)]);
}

#[test]
fn a_small_job_runs_in_batch_mode_and_explains_itself() {
    let (windows, running) = (Totals::new(), Totals::new());
    let job = job(Numbers { limit: 7, ends: true }, &windows, &running);
    let mut options = Options::default();
    (options.batch, options.on_signal) = (true, Some(OnSignal::Unhandled));
    job.run(&options).unwrap();
    assert_eq!(windows.take_sorted(), [(0, 4), (1, 3)]);
    assert!(job.explain(2, Explain::Json).unwrap().contains(r#""uid": "totals""#));
}
