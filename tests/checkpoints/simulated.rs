//! Jobs under the simulator. `MILLSTREAM_SEEDS` sets how many seeds each gets.

use crate::jobs::{Echo, Reading};
use millstream::prelude::*;
use millstream::simulator::{Output, Simulator, Totals, same_records};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

fn simulator() -> Simulator {
    Simulator::new(0..std::env::var("MILLSTREAM_SEEDS").map_or(40, |count| count.parse().unwrap()))
}

#[track_caller]
fn assert_eventful(totals: Totals) {
    println!("{totals:?}");
    let Totals { restores, crashes, pauses, savepoints, faults, .. } = totals;
    assert!([restores, crashes, pauses, savepoints, faults].iter().all(|&count| count > 0));
}

/// Three splits of different lengths, each at most 6 ms out of order.
fn readings(salt: u32) -> Vec<Vec<Reading>> {
    let reading = move |split: u32, n: u32| ((n * 7 + split + salt) % 9, i64::from(n * 3 + (n * 5 + salt) % 7 + split));
    (0..).zip([60, 45, 10]).map(|(split, length)| (0..length).map(|n| reading(split, n)).collect()).collect()
}

#[test]
fn records_cross_every_kind_of_edge_once() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            let dealt = source(iter_splits([0..40u32, 40..90, 90..95])).rebalance().flat_map(|n| [n, n + 1000]);
            let (even, odd) = source(iter(500..560u32)).split(|n| n % 2 == 0);
            dealt.union(even).key_by(|n| n % 7).map(|n| n * 2).sink(output.sink());
            odd.single().map(|n| n + 10_000).rebalance().sink(output.sink());
        })
    }));
}

#[test]
fn counts_are_exact_and_each_key_keeps_its_order() {
    // A key's records all come from one split, so their order is defined.
    let job = |output: &Output<(u32, (u64, u32))>| {
        stream!({
            source(iter_splits([0..50u32, 100..150, 200..230]))
                .key_by(|n| n / 100 * 10 + n % 4)
                .fold((0u64, 0), |(count, last), n| (*count, *last) = (*count + 1, n))
                .map(|(key, state)| (key + 1, state))
                .sink(output.sink());
        })
    };
    let by_key = |records: &[(u32, (u64, u32))]| {
        let mut records = records.to_vec();
        records.sort_by_key(|(key, _)| *key);
        records
    };
    let totals = simulator().check(job, |expected, found| {
        same_records(expected, found)?;
        if by_key(expected) == by_key(found) { Ok(()) } else { Err("a key's records changed their order".into()) }
    });
    assert_eventful(totals.unwrap());
}

#[test]
fn windows_and_timers_fire_once() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            let input = source(iter_splits(readings(0)).watermarks(|r| r.1, out_of_order(millis(6))));
            input
                .key_by(|r| r.0)
                .window(sliding(millis(20), millis(10)))
                .aggregate(count())
                .window_all(tumbling(millis(30)))
                .aggregate(sum(|result: &WindowResult<u32, u64>| result.value))
                .map(|total| ('w', 0, total.window.start, total.value))
                .sink(output.sink());
            input
                .key_by(|r| r.0)
                .process(Echo { delay: 15, follows_clock: false })
                .key_by(|echo| echo.0 % 4)
                .window(session(millis(4)))
                .aggregate(count())
                .map(|session| ('s', session.key, session.window.start, session.value))
                .sink(output.sink());
        })
    }));
}

#[test]
fn a_barrier_in_the_middle_of_a_window_s_results_loses_and_repeats_none() {
    assert_eventful(simulator().assert_same_output(|output| {
        let crowd = Vec::from_iter((0..120u32).map(|n| (n * 7 % 31, i64::from(n))));
        stream!({
            let input = source(slices([crowd]).watermarks(|r| r.1, monotonous()));
            let slid = input.key_by(|r| r.0).window(sliding(millis(60), millis(20))).aggregate(count());
            slid.map(|w| ('s', w.key, w.window.start, w.value)).rebalance().sink(output.sink());
            let kept = input.key_by(|r| r.0).window(tumbling(millis(40))).process(|_, _, all| all.len() as u64);
            kept.map(|w| ('t', w.key, w.window.start, w.value)).rebalance().sink(output.sink());
        })
    }));
}

#[test]
fn joins_pair_each_record_once() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            let left = source(iter_splits(readings(0)).watermarks(|r| r.1, out_of_order(millis(6))));
            let right = source(iter_splits(readings(4)).watermarks(|r| r.1, out_of_order(millis(6))));
            left.key_by(|r| r.0)
                .interval_join(right.key_by(|r| r.0), -millis(8)..=millis(3))
                .full_outer(|a, b| ('i', a.copied(), b.copied()))
                .sink(output.sink());
            left.key_by(|r| r.0)
                .window_join(right.key_by(|r| r.0), tumbling(millis(15)))
                .inner(|a, b| ('w', Some(*a), Some(*b)))
                .sink(output.sink());
            left.key_by(|r| r.0)
                .as_of_join(right.key_by(|r| r.0), |a, b| ('a', Some(a), b.copied()))
                .sink(output.sink());
        })
    }));
}

#[test]
fn broadcast_state_that_is_loaded_first_reaches_every_record() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            let rates = source(iter_splits([1..9u64, 9..20])).broadcast().load_first();
            source(iter_splits([0..60u64, 60..100]))
                .rebalance()
                .connect(rates)
                .enrich(0, |total, rate| *total += rate, |total, n| (n, *total))
                .sink(output.sink());
        })
    }));
}

#[test]
fn state_outside_checkpoints_is_caught_and_the_seed_replays_exactly() {
    let job = |output: &Output<u64>| {
        let hidden = Arc::new(AtomicU64::new(0));
        stream!({
            source(iter(0..100)).rebalance().map(move |_| hidden.fetch_add(1, Ordering::Relaxed)).sink(output.sink());
        })
    };
    let commits = RefCell::new(Vec::new());
    let verify = |expected: &[u64], found: &[u64]| {
        commits.borrow_mut().push(found.to_vec());
        same_records(expected, found)
    };
    let failure = Simulator::new(0..100).check(job, verify).unwrap_err();
    let seed = failure.seed.unwrap();
    let replayed = Simulator::new(seed..seed + 1).check(job, verify).unwrap_err();
    assert_eq!(replayed.to_string(), failure.to_string());
    assert!(failure.to_string().ends_with(&format!("MILLSTREAM_SEED={seed}")));
    assert!(matches!(&commits.borrow()[..], [.., first, again] if first == again));
}

#[test]
fn a_job_that_hangs_is_caught() {
    let stalls = std::cell::Cell::new(false);
    let job = |_: &Output<u32>| {
        let turnstile = crate::support::Turnstile::default();
        turnstile.allow(if stalls.replace(true) { 5 } else { 100 });
        stream!({
            source(iter(0..10u32)).sink(turnstile);
        })
    };
    let failure = Simulator::new(0..1).max_steps(20_000).check(job, same_records).unwrap_err();
    crate::support::assert_has(failure, "the job hangs");
}
