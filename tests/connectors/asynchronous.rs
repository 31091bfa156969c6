//! `map_async`. The jobs are stepped by hand on a manual clock, and each call waits for the test to answer it.

use crate::{eventually, workers};
use millstream::Result;
use millstream::asynchronous::Failed;
use millstream::asynchronous::{Cache, Cause, Requests};
use millstream::prelude::*;
use millstream::runtime::{ManualClock, Permanent};
use millstream::testing::Driver;
use std::sync::{Arc, Mutex};
use tokio::sync::oneshot;

#[derive(Clone, Default)]
struct Service(Arc<Mutex<Vec<(u32, oneshot::Sender<Result<u32>>)>>>);

impl Service {
    fn call(&self, number: u32) -> impl Future<Output = Result<u32>> + use<> {
        let (answer, answered) = oneshot::channel();
        self.0.lock().unwrap().push((number, answer));
        async move { answered.await? }
    }

    /// The numbers whose calls have been made and not answered, including those that have been given up.
    fn asked(&self) -> Vec<u32> {
        self.0.lock().unwrap().iter().map(|(number, _)| *number).collect()
    }

    fn reply(&self, number: u32, result: Result<u32>) {
        let mut calls = self.0.lock().unwrap();
        let latest = calls.iter().rposition(|(asked, _)| *asked == number).unwrap();
        calls.remove(latest).1.send(result).unwrap();
    }

    fn answer(&self, number: u32) {
        self.reply(number, Ok(number * 10));
    }

    fn stage<C: Cache<u32, u32>>(
        &self,
        how: Requests<C>,
    ) -> impl Fragment<u32, Two<u32, Failed<u32>>, EventTime> + use<C> {
        let service = self.clone();
        stream!(|numbers: Stream<u32>| numbers.map_async(how, |number| service.call(number)).uid("lookup"))
    }
}

/// Collects `count` items from a probe that gives those that are new.
#[track_caller]
fn next<T>(count: usize, take: impl Fn() -> Vec<T>) -> Vec<T> {
    let all = std::cell::RefCell::new(Vec::new());
    eventually(|| {
        all.borrow_mut().extend(take());
        all.borrow().len() >= count
    });
    all.into_inner()
}

#[test]
fn a_watermark_waits_for_the_records_before_it_and_holds_back_those_after() {
    let service = Service::default();
    let (driver, input, (results, _)) = Driver::start(service.stage(requests(9, hours(1)).unordered())).unwrap();
    input.push(1, 100);
    input.push(2, 200);
    input.watermark(250);
    input.push(3, 300);
    let elements = |count| {
        let taken = next(count, || driver.settle().and_then(|()| results.elements()).unwrap());
        format!("{taken:?}")
    };
    assert_eq!(elements(0), "[]");
    service.answer(3);
    service.answer(2);
    assert_eq!(elements(1), "[Record(20, Some(200))]");
    service.answer(1);
    assert_eq!(elements(3), "[Record(10, Some(100)), Watermark(250), Record(30, Some(300))]");
}

#[test]
fn a_full_stage_times_out_retries_with_growing_delays_and_then_fails_the_record() {
    let service = Service::default();
    let stage = service.stage(requests(1, seconds(10)).retry(2, seconds(1)));
    let (driver, input, (_, failed)) = Driver::start(stage).unwrap();
    input.push(1, 0);
    input.push(2, 0);
    for (now, calls) in [(9_999, 1), (10_000, 1), (10_999, 1), (11_000, 2), (21_000, 2), (22_999, 2), (23_000, 3)] {
        driver.set_clock(now);
        assert_eq!(service.asked(), vec![1; calls], "at {now}");
    }
    assert_eq!(failed.records().unwrap(), []);
    driver.set_clock(33_000);
    assert_eq!(failed.records().unwrap(), [Failed::new(1, 3, Cause::TimedOut)]);
    assert_eq!(service.asked(), [1, 1, 1, 2]);
    eventually(|| service.0.lock().unwrap()[..3].iter().all(|(_, answer)| answer.is_closed()));
}

#[test]
fn an_error_is_retried_unless_it_is_permanent() {
    let service = Service::default();
    let (driver, input, (results, failed)) =
        Driver::start(service.stage(requests(9, hours(1)).retry(5, Span::ZERO))).unwrap();
    input.push(1, 0);
    input.push(2, 0);
    service.reply(1, Err("busy".into()));
    service.reply(2, Err(Permanent("unknown".into()).into()));
    eventually(|| driver.settle().is_ok() && service.asked() == [1]);
    service.answer(1);
    let failures = next(1, || driver.settle().and_then(|()| failed.records()).unwrap());
    assert_eq!(failures, [Failed::new(2, 1, Cause::Error("unknown".into()))]);
    assert_eq!(results.records().unwrap(), [10]);
}

#[test]
fn a_cached_result_spares_a_call_until_it_expires_or_is_pushed_out() {
    let service = Service::default();
    let stage = service.stage(requests(9, hours(1)).cache_by(|number: &u32| *number, 2, seconds(1)));
    let (driver, input, (results, _)) = Driver::start(stage).unwrap();
    let is_called = |number| {
        input.push(number, 0);
        let is_called = service.asked() == [number];
        if is_called {
            service.answer(number);
        }
        assert_eq!(next(1, || driver.settle().and_then(|()| results.records()).unwrap()), [number * 10]);
        is_called
    };
    assert_eq!([1, 2, 1, 3, 1, 2].map(is_called), [true, true, false, true, false, true]);
    driver.set_clock(999);
    assert!(!is_called(2));
    driver.set_clock(1000);
    assert!(is_called(2));
}

#[test]
fn a_full_stage_restores_at_a_smaller_capacity_with_each_result_once_and_in_order() {
    let (folder, out) = (tempfile::TempDir::new().unwrap(), Collected::new());
    let options = workers(1).with_checkpoint_dir(folder.path());
    let start = |capacity| {
        let service = Service::default();
        let job = stream!({
            let numbers = source(iter(0..12u32).watermarks(|n| i64::from(*n), monotonous()));
            let (results, _) = numbers.apply(service.stage(requests(capacity, hours(1))));
            results.sink(collect(&out));
        });
        (job.spawn(&options), service)
    };
    let (first, service) = start(8);
    eventually(|| service.asked().len() == 8);
    service.answer(5);
    service.answer(0);
    eventually(|| service.asked().contains(&8));
    first.stop();
    first.wait().unwrap();
    assert_eq!(out.take(), [0]);

    let (second, service) = start(2);
    for number in 1..12 {
        eventually(|| service.asked().contains(&number));
        assert!(service.asked().len() <= 2);
        service.answer(number);
    }
    second.wait().unwrap();
    assert_eq!(out.take(), Vec::from_iter((1..12).map(|number| number * 10)));
}

#[test]
fn a_call_that_hangs_after_the_end_of_the_input_still_times_out() {
    let (service, clock, out) = (Service::default(), ManualClock::default(), Collected::new());
    let mut options = workers(2);
    options.clock = Some(clock.clone().into());
    let job = |timeout| {
        let service = service.clone();
        stream!({
            let (_, failed) = source(iter([7])).map_async(requests(9, timeout), |number| service.call(number));
            failed.map(|failed| failed.cause).sink(collect(&out));
        })
    };
    job(millis(20)).run(&workers(2)).unwrap();
    let running = job(hours(1)).spawn(&options);
    eventually(|| service.asked().len() == 2);
    clock.advance(hours(1));
    running.wait().unwrap();
    assert_eq!(out.take(), [Cause::TimedOut, Cause::TimedOut]);
}

#[test]
fn no_record_turns_late_on_real_workers() {
    let counts = Collected::new();
    let job = stream!({
        let times = source(iter(0..20_000i64).watermarks(|time| *time, monotonous())).rebalance();
        let (times, _) = times.map_async(requests(64, hours(1)).unordered(), |time| async move {
            for _ in 0..time % 7 {
                tokio::task::yield_now().await;
            }
            Ok(time)
        });
        times.window_all(tumbling(seconds(1))).aggregate(count()).map(|window| window.value).sink(collect(&counts));
    });
    job.run(&workers(2)).unwrap();
    assert_eq!(counts.take(), [1000; 20]);
}

#[test]
fn a_panic_a_dead_runtime_or_a_bad_setting_stops_the_job_by_name() {
    let dead = tokio::runtime::Runtime::new().unwrap().handle().clone();
    for (how, expected) in [
        (requests(1, hours(1)), "panicked: no even numbers"),
        (requests(1, hours(1)).on_runtime(dead), "its tokio runtime has shut down"),
        (requests(0, hours(1)), "its capacity must be at least 1"),
        (requests(1, Span::ZERO), "its timeout must be positive"),
    ] {
        let job = stream!({
            let (odd, _) = source(iter([1, 2])).map_async(how, |number| async move {
                assert!(number % 2 == 1, "no even numbers");
                Ok(number)
            });
            odd.sink(for_each(drop));
        });
        let error = job.run(&workers(1)).unwrap_err().to_string();
        assert!(error.starts_with("map_async (") && error.contains(expected), "{error}");
    }
}

#[test]
fn the_simulator_gets_each_result_once_and_repeats_its_seeds() {
    async fn halve(number: u32) -> Result<u32> {
        tokio::task::yield_now().await;
        if number.is_multiple_of(2) { Ok(number / 2) } else { Err("odd".into()) }
    }
    let job = |output: &millstream::simulator::Output<(bool, u32)>| {
        stream!({
            let (halves, odd) = source(iter(0..40u32))
                .rebalance()
                .map_async(requests(4, hours(1)).retry(1, millis(5)).cache_by(|n| n.to_le_bytes(), 2, hours(1)), halve);
            halves.map(|half| (true, half)).sink(output.sink());
            odd.map(|failed| (false, failed.record)).sink(output.sink());
        })
    };
    let verify = |expected: &[(bool, u32)], found: &[(bool, u32)]| {
        assert_eq!((expected.len(), expected.iter().filter(|(is_half, _)| *is_half).count()), (40, 20));
        millstream::simulator::same_records(expected, found)
    };
    let simulator = millstream::simulator::Simulator::new(0..12);
    let totals = simulator.check(job, verify).unwrap();
    assert!(totals.crashes > 0 && totals.restores > 0, "{totals:?}");
    assert_eq!(simulator.check(job, verify).unwrap(), totals);
}

#[test]
fn a_call_that_never_ends_times_out_in_the_simulator() {
    let job = |output: &millstream::simulator::Output<Cause>| {
        stream!({
            let (_, failed) =
                source(iter([1u32])).map_async(requests(1, millis(2)), |_| std::future::pending::<Result>());
            failed.map(|failed| failed.cause).sink(output.sink());
        })
    };
    let verify = |_: &[Cause], found: &[Cause]| millstream::simulator::same_records(&[Cause::TimedOut], found);
    millstream::simulator::Simulator::new(0..3).check(job, verify).unwrap();
}
