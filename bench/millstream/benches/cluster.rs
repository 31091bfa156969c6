//! A keyed count on two processes over loopback, beside the same job written directly on Timely Dataflow.
//!
//!     cargo bench --manifest-path bench/Cargo.toml --bench cluster --features cluster
//!
//! Each process has one worker, makes half of the records, and sends each to the owner of its key. Nothing is combined
//! before the exchange. The owner counts, and emits the count at every hundredth record.

use foldhash::HashMap;
use millstream::prelude::*;
use millstream::runtime::Key;
use std::hash::BuildHasher;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Inspect, Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const KEYS: u64 = 100_000;
const RUNS: usize = 7;
/// The name of each kind of key, and the records of each process.
const CASES: [(&str, u64); 2] = [("numbers", 60_000_000), ("words", 10_000_000)];

/// Timely has no back-pressure, so its source goes in rounds, and waits when it is this many ahead of the output.
const ROUND_RECORDS: u64 = 16_384;
const MOST_ROUNDS_AHEAD: u64 = 16;

/// The sum of the counts that this process has emitted.
static EMITTED: AtomicU64 = AtomicU64::new(0);

fn number(index: u64) -> u64 {
    ((index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * KEYS) >> 32
}

fn word(index: u64) -> String {
    let number = number(index);
    (0..8).map(|place| char::from(b'a' + (number >> (3 * place) & 7) as u8)).collect()
}

/// Returns the seconds taken, which include joining the other process.
fn on_millstream<K: Key>(key: impl Fn(u64) -> K + Copy + Send + 'static, at: &Place) -> Result<f64> {
    let halves = [0, 1].map(|half| (half * at.records..(half + 1) * at.records).map(key));
    let job = stream!({
        source(iter_splits(halves))
            .key_by(|key| key)
            .map_with_state(0, |count: &mut u64, _| {
                *count += 1;
                *count
            })
            .filter(|count| count % 100 == 0)
            .sink(for_each(|count| _ = EMITTED.fetch_add(count, Relaxed)));
    });
    let mut options = Options::default().with_parallelism(1);
    (options.cluster.hosts, options.cluster.host_index) = (at.hosts.clone(), Some(at.process));
    let started = Instant::now();
    job.run(&options)?;
    Ok(started.elapsed().as_secs_f64())
}

/// Returns the seconds taken, from when both processes are running.
fn on_timely<K: Key + Sync>(key: impl Fn(u64) -> K + Send + Sync + 'static, at: &Place) -> Result<f64> {
    let Place { process, records, .. } = *at;
    let addresses = at.hosts.clone();
    let communication =
        timely::CommunicationConfig::Cluster { threads: 1, process, addresses, report: false, zerocopy: false };
    let workers = timely::execute(timely::Config { communication, worker: Default::default() }, move |worker| {
        let (mut input, probe) = (InputHandle::new(), ProbeHandle::new());
        worker.dataflow::<u64, _, _>(|scope| {
            let (hasher, mut counts) = (foldhash::fast::FixedState::default(), HashMap::<K, u64>::default());
            let by_key = Exchange::new(move |key: &K| hasher.hash_one(key));
            (input.to_stream(scope).container::<Vec<K>>())
                .unary(by_key, "Count", |_, _| {
                    move |input, output| {
                        input.for_each(|time, keys| {
                            let mut session = output.session(&time);
                            for key in keys.drain(..) {
                                let count = counts.entry(key).or_default();
                                *count += 1;
                                if *count % 100 == 0 {
                                    session.give(*count);
                                }
                            }
                        });
                    }
                })
                .container::<Vec<u64>>()
                .inspect(|count| _ = EMITTED.fetch_add(*count, Relaxed))
                .probe_with(&probe);
        });
        // One of Timely's processes may get through connecting a second before the other.
        input.advance_to(1);
        worker.step_or_park_while(None, || probe.less_than(&1));
        let (started, first) = (Instant::now(), process as u64 * records);
        for round in 0..records.div_ceil(ROUND_RECORDS) {
            let indexes = round * ROUND_RECORDS..records.min((round + 1) * ROUND_RECORDS);
            indexes.for_each(|index| input.send(key(first + index)));
            input.advance_to(round + 2);
            worker.step();
            worker.step_or_park_while(None, || probe.less_than(&(round + 1).saturating_sub(MOST_ROUNDS_AHEAD)));
        }
        drop(input);
        worker.step_or_park_while(None, || !probe.done());
        started.elapsed().as_secs_f64()
    })?;
    Ok(workers.join().remove(0)?)
}

struct Place {
    hosts: Vec<String>,
    process: usize,
    records: u64,
}

/// Runs both processes, and returns the seconds of the slower and the sum of what they emitted.
fn measure(engine: &str, case: &str, records: u64) -> Result<(f64, u64)> {
    let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let hosts = format!("{},{}", listeners[0].local_addr()?, listeners[1].local_addr()?);
    drop(listeners);
    let start = |process| {
        let arguments = [engine, case, &hosts, process, &records.to_string()];
        Command::new(std::env::current_exe()?).args(arguments).stdout(Stdio::piped()).spawn()
    };
    let (mut seconds, mut emitted) = (0.0, 0);
    for child in [start("0")?, start("1")?] {
        let printed = String::from_utf8(child.wait_with_output()?.stdout)?;
        let figures = printed.lines().last().and_then(|line| line.split_once(' ')).ok_or("a process has failed")?;
        (seconds, emitted) = (f64::max(seconds, figures.0.parse()?), emitted + figures.1.parse::<u64>()?);
    }
    Ok((seconds, emitted))
}

fn main() -> Result {
    if let [_, engine, case, hosts, process, records] = &Vec::from_iter(std::env::args())[..] {
        let hosts = hosts.split(',').map(String::from).collect();
        let place = Place { hosts, process: process.parse()?, records: records.parse()? };
        let seconds = match (engine.as_str(), case.as_str()) {
            ("timely", "numbers") => on_timely(number, &place),
            ("timely", _) => on_timely(word, &place),
            (_, "numbers") => on_millstream(number, &place),
            _ => on_millstream(word, &place),
        };
        println!("{} {}", seconds?, EMITTED.load(Relaxed));
        return Ok(());
    }
    println!("M records/s: the median of {RUNS} alternating runs (the slowest to the fastest)");
    for (case, records) in CASES {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..RUNS {
            let runs = [measure("millstream", case, records)?, measure("timely", case, records)?];
            if runs[0].1 != runs[1].1 || runs[0].1 == 0 {
                return Err(format!("the results are wrong: {runs:?}").into());
            }
            rates.iter_mut().zip(runs).for_each(|(rates, run)| rates.push(2.0 * records as f64 / run.0 / 1e6));
        }
        rates.iter_mut().for_each(|rates| rates.sort_by(f64::total_cmp));
        let [own, direct] = rates.each_ref().map(|r| format!("{:.1} ({:.1} to {:.1})", r[RUNS / 2], r[0], r[RUNS - 1]));
        println!("{case}: millstream {own}, Timely {direct}, ratio {:.2}", rates[0][RUNS / 2] / rates[1][RUNS / 2]);
    }
    Ok(())
}
