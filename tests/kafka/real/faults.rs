//! A job from Kafka to Kafka on three brokers, under faults, with its output read by Kafka's Java consumer.
//!
//! `MILLSTREAM_KAFKA_FAULTS` is the number of faults, and `MILLSTREAM_KAFKA_SEED` chooses their order.

use super::brokers::{Brokers, Transaction, free_ports};
use crate::services::kafka::{TIMEOUT, config};
use crate::services::process::{JobProcess, places, serve_if_child};
use crate::services::until;
use millstream::connectors::kafka::{self, Message};
use millstream::formats::{Json, ToJson};
use millstream::prelude::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;
use tempfile::TempDir;

const KEYS: u64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillAndRescale,
    PauseAndReplace,
    KillLeader,
    KillCoordinator,
    AddPartitions,
    KillOneOfTwoProcesses,
}

use Fault::*;

/// A short run has each once. A broker is slow to start, so a long run has more of the others.
const FAULTS: [Fault; 12] = [
    KillAndRescale,
    PauseAndReplace,
    KillLeader,
    KillCoordinator,
    AddPartitions,
    KillOneOfTwoProcesses,
    KillAndRescale,
    KillAndRescale,
    KillAndRescale,
    PauseAndReplace,
    PauseAndReplace,
    KillOneOfTwoProcesses,
];

/// Gives each number with its rank among those of its key, so that the output shows a fault in the state too.
fn job(target: String) -> Job {
    let (brokers, name) = target.split_once(' ').unwrap();
    let cluster = kafka::cluster(brokers).setting("topic.metadata.refresh.interval.ms", "2000");
    let input = cluster.read(&format!("{name}-in"), Json::<u64>::default()).discover_every(millis(500));
    let output = cluster.write(&format!("{name}-out"), ToJson).messages();
    let output = if name == "exactly" { output.exactly_once() } else { output };
    stream!({
        source(input)
            .key_by(|number| number % KEYS)
            .map_with_state(0, |seen: &mut u64, number| {
                *seen += 1;
                Message::keyed(number.to_string(), (number, *seen))
            })
            .sink(output);
    })
}

/// Writes the numbers from 0 until `stop` disconnects, and returns how many.
fn feed(brokers: &str, topic: &str, stop: Receiver<()>) -> u64 {
    let mut settings = config(brokers);
    settings.set("enable.idempotence", "true").set("topic.metadata.refresh.interval.ms", "500");
    let (producer, mut count): (ThreadedProducer<DefaultProducerContext>, _) = (settings.create().unwrap(), 0);
    while stop.recv_timeout(Duration::from_millis(40)) == Err(RecvTimeoutError::Timeout) {
        for number in (count..count + 10).map(|number: u64| number.to_string()) {
            producer.send(BaseRecord::to(topic).key(&number).payload(&number)).map_err(|(error, _)| error).unwrap();
        }
        count += 10;
    }
    producer.flush(TIMEOUT).unwrap();
    count
}

struct Trial<'a> {
    brokers: &'a Brokers,
    name: &'a str,
    random: fastrand::Rng,
    state: TempDir,
    parallelism: usize,
    processes: Vec<JobProcess>,
    watcher: BaseConsumer,
}

impl Trial<'_> {
    fn topic(&self, end: &str) -> String {
        format!("{}-{end}", self.name)
    }

    /// Starts the job with another parallelism, and returns the processes that it had.
    fn start(&mut self, processes: usize) -> Vec<JobProcess> {
        self.parallelism = (self.parallelism + self.random.usize(..2)) % 3 + 1;
        let flags = format!(
            "--parallelism {} --unaligned-after {} --checkpoint-interval 100ms --checkpoint-dir {}",
            self.parallelism,
            ["0s", "1h"][self.random.usize(..2)],
            self.state.path().display()
        );
        let places = match processes {
            1 => vec![String::new()],
            _ => places(processes).map(|place| format!("{place} --peer-timeout 60s")).collect(),
        };
        let target = format!("{} {}", self.brokers.address, self.name);
        let started = places.iter().map(|place| JobProcess::start(&target, &format!("{flags} {place}"), &[])).collect();
        std::mem::replace(&mut self.processes, started)
    }

    /// Waits for new output, and then until a random moment of a checkpoint or transaction.
    fn advance(&mut self) {
        let (topic, watcher, mut highest) = (self.topic("out"), &self.watcher, 0);
        let mut end = || {
            let answer = watcher.fetch_watermarks(&topic, 0, Duration::from_secs(1));
            highest = answer.map_or(highest, |(_, end)| highest.max(end as usize));
            highest
        };
        // A start may move the end twice with no new record, as it aborts a transaction and then repeats it.
        for _ in 0..3 {
            self.processes[0].advance(&mut end);
        }
        std::thread::sleep(Duration::from_millis(self.random.u64(..200)));
    }

    /// With a second broker away, the cluster would have no controller.
    fn await_all_replicas(&self) {
        // A broker that has just been killed still counts as in sync.
        until("all brokers", || self.brokers.address.split(',').all(|address| TcpStream::connect(address).is_ok()));
        until("all replicas", || {
            let states = [self.topic("in"), self.topic("out")].map(|topic| self.brokers.partitions(&topic));
            states.iter().all(|states| !states.is_empty() && states.iter().all(|state| state.in_sync == 3))
        });
    }

    fn inject(&mut self, fault: Fault) {
        match fault {
            KillAndRescale => {
                self.processes.clear();
                self.start(1);
            }
            PauseAndReplace => {
                for process in &self.processes {
                    process.signal("STOP");
                }
                let paused = self.start(1);
                self.advance();
                for process in &paused {
                    process.signal("CONT");
                }
                for process in paused {
                    process.ends(1, "");
                }
            }
            KillLeader => {
                self.await_all_replicas();
                let end = ["in", "out", "out-progress"][self.random.usize(..3)];
                let states = self.brokers.partitions(&self.topic(end));
                self.brokers.kill(states[0].leader);
            }
            KillCoordinator => {
                self.await_all_replicas();
                let transactions: Vec<Transaction> = self.brokers.client.ask(json!(["transactions", "millstream-"]));
                self.brokers.kill(transactions.iter().find(|found| found.id.ends_with("-0")).unwrap().coordinator);
            }
            AddPartitions => {
                self.await_all_replicas();
                for topic in [self.topic("in"), self.topic("out")] {
                    self.brokers.grow(&topic, self.brokers.partitions(&topic).len() + 1);
                }
            }
            KillOneOfTwoProcesses => {
                self.processes.clear();
                self.start(2);
                self.advance();
                drop(self.processes.swap_remove(self.random.usize(..2)));
                self.processes.remove(0).ends(1, "");
                self.start(2);
            }
        }
        self.advance();
    }

    fn results(&self) -> Vec<(u64, u64)> {
        let messages = self.brokers.consume(&self.topic("out"));
        messages.iter().map(|message| serde_json::from_str(message.value.as_ref().unwrap()).unwrap()).collect()
    }
}

/// Returns how many numbers went in, and the results. None is missing, or it would not return.
fn run(brokers: &Brokers, name: &str, faults: &[Fault], random: fastrand::Rng) -> (u64, Vec<(u64, u64)>) {
    let (state, watcher) = (tempfile::tempdir().unwrap(), config(&brokers.address).create().unwrap());
    let mut trial = Trial { brokers, name, random, state, parallelism: 1, processes: Vec::new(), watcher };
    for end in ["in", "out"] {
        brokers.create(&trial.topic(end), 2, json!({"min.insync.replicas": 2}));
    }
    let ((stop, stopped), address, input) = (channel(), brokers.address.clone(), trial.topic("in"));
    let feeder = std::thread::spawn(move || feed(&address, &input, stopped));
    trial.start(1);
    trial.advance();
    for (index, &fault) in faults.iter().enumerate() {
        println!("{name} once, fault {index}: {fault:?}");
        trial.inject(fault);
    }
    drop(stop);
    let count = feeder.join().unwrap();
    until("a result for every number", || {
        BTreeSet::from_iter(trial.results().into_iter().map(|(number, _)| number)).into_iter().eq(0..count)
    });
    trial.processes[0].signal("TERM");
    for process in trial.processes.drain(..) {
        process.ends(0, "");
    }
    let results = trial.results();
    let mut tally = BTreeMap::<_, u32>::new();
    for fault in faults {
        *tally.entry(fault).or_default() += 1;
    }
    println!("{name} once: {count} records in, {} out, after {tally:?}", results.len());
    (count, results)
}

#[test]
fn each_result_is_seen_once_whatever_fails() {
    serve_if_child(job);
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("MILLSTREAM_KAFKA_SEED", 1));
    let possible = FAULTS.into_iter().filter(|&fault| cfg!(feature = "cluster") || fault != KillOneOfTwoProcesses);
    let mut faults = Vec::from_iter(possible.cycle().take(setting("MILLSTREAM_KAFKA_FAULTS", 6) as usize));
    random.shuffle(&mut faults);
    let quick_failover = ["broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=500"].map(String::from);
    let brokers = Brokers::start(free_ports(6), 3, &quick_failover);

    let (count, mut results) = run(&brokers, "exactly", &faults, random.fork());
    assert_eq!(results.len() as u64, count, "some results are repeated");
    results.sort_unstable_by_key(|&(number, rank)| (number % KEYS, rank));
    for of_key in results.chunk_by(|a, b| a.0 % KEYS == b.0 % KEYS) {
        assert!(of_key.iter().map(|&(_, rank)| rank).eq(1..=of_key.len() as u64), "the state has miscounted");
    }

    // The brokers' default is one replica.
    assert_eq!(brokers.partitions("exactly-out-progress")[0].replicas, 3);
    assert_eq!(brokers.client.ask::<String>(json!(["config", "exactly-out-progress", "min.insync.replicas"])), "2");

    let (count, results) = run(&brokers, "at-least", &[KillAndRescale; 10], random.fork());
    assert!(results.len() as u64 > count, "the harness finds no duplicates where there should be some");
}
