//! The jobs that the tests run, on generated data.

use crate::services::until;
use millstream::iteration::IterateLive;
use millstream::pattern::{MatchPattern, Pattern, Skip};
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const VISITS: i64 = 30_000;

/// A file that the test makes when the job may go on.
#[derive(Clone)]
pub struct Gate(PathBuf);

impl Gate {
    fn is_open(&self) -> bool {
        self.0.exists()
    }

    fn wait(&self) {
        until("the gate's opening", || self.is_open());
    }
}

/// Its serde form is one that positional codecs cannot read.
#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    time: i64,
    user: u64,
    #[serde(flatten)]
    details: BTreeMap<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Price {
    #[serde(deserialize_with = "euros_to_cents")]
    cents: u64,
}

fn euros_to_cents<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(u64::deserialize(deserializer)? * 100)
}

fn visit(time: i64) -> Visit {
    let user = fastrand::Rng::with_seed(time as u64).u64(0..500);
    Visit { time, user, details: [("page".into(), json!(user % 7))].into() }
}

fn visits(output: &Path) -> Job {
    let splits = (0..6).map(|first| (first..VISITS).step_by(6).map(visit));
    stream!({
        let visits = source(iter_splits(splits).watermarks(|visit| visit.time, monotonous()));
        visits
            .key_by(|visit| visit.user)
            .window(session(millis(700)))
            .aggregate(count())
            .map(|result| json!(["session", result.key, result.window.start, result.value]))
            .sink(files::jsonl_dir(output));
        visits
            .key_by(|visit| visit.user)
            .fold(0, |total: &mut u64, visit| *total += 1 + visit.details["page"].as_u64().unwrap())
            .name("totals")
            .sink(files::jsonl_dir(output));
        visits
            .key_by(|visit| visit.user % 10)
            .window(sliding(seconds(3), seconds(1)))
            .aggregate(sum(|visit| visit.time))
            .map(|result| json!(["sum", result.key, result.window.start, result.value]))
            .sink(files::jsonl_dir(output));
        let returns = Pattern::begin("first", |visit: &Visit| visit.time % 5 == 0)
            .followed_by("again", |_| true)
            .times(2)
            .within(seconds(1))
            .skip(Skip::PastLast);
        visits
            .key_by(|visit| visit.user)
            .match_pattern(returns)
            .map(|found| json!(["returns", found.key, found.parts.0.time, found.parts.1[1].time]))
            .sink(files::jsonl_dir(output));
    })
}

/// Finds the components of a graph of long paths, which takes 300 rounds.
fn components(output: &Path, gate: Gate) -> Job {
    let step = stream!(|labels: Stream<(u32, u32)>, edges: Stream<(u32, u32)>| {
        labels
            .inspect(move |label| {
                if label.1 == 0 && gate.is_open() {
                    std::thread::sleep(std::time::Duration::from_millis(50));
                }
            })
            .key_by(|label| label.0)
            .hash_join(edges.key_by(|edge| edge.0), |label, edge| (edge.1, label.1))
    });
    stream!({
        source(iter_splits([0..300, 300..600]))
            .map(|vertex: u32| (vertex, vertex))
            .key_by(|label| label.0)
            .iterate_delta(source(iter((2..600).map(|to| (to - 2, to)))), |new, old| new.1 < old.1, step)
            .sink(files::jsonl_dir(output));
    })
}

/// Broadcast state, rebalancing, a stage at parallelism 1, and records that are larger than a frame.
fn routes(output: &Path) -> Job {
    let names = (0..3).map(|id| (id, "n".repeat(id * 700_000)));
    stream!({
        let lengths = source(iter(0..1000)).rebalance().connect(source(iter(names)).broadcast().load_first()).enrich(
            BTreeMap::new(),
            |table, name| table.extend([name]),
            |table, n: usize| (n, table[&(n % 3)].len()),
        );
        lengths.global().sink(files::jsonl_dir(output));
        lengths.map(|(_, length)| length).reduce_all(|a, b| a + b).sink(files::jsonl_dir(output));
    })
}

/// Each process sends itself the time 1000. All but the first then hold time there until the gate opens.
fn aligned(output: &Path, gate: Gate) -> Job {
    let ((sender, slow), own_gate) = (channel(1), gate.clone());
    std::thread::spawn(move || {
        sender.send(1000).unwrap();
        if std::env::var("FLAGS").is_ok_and(|flags| !flags.contains("--host-index 0")) {
            own_gate.wait();
        }
    });
    let watermarks = || monotonous().aligned("all", millis(10));
    stream!({
        source(slow.watermarks(|time| *time, watermarks())).map(|_| "sent").sink(files::jsonl_dir(output));
        source(iter(0..=50_000).watermarks(|time| *time, watermarks()))
            .filter(|time| [1000, 50_000].contains(time))
            .map(move |time| (time, gate.is_open()))
            .sink(files::jsonl_dir(output));
    })
}

/// Takes one record and no more. It says when it recovers, and opens only after that.
struct Stalled(PathBuf);

struct StalledWriter(bool);

impl<T> Sink<T> for Stalled {
    type Writer = StalledWriter;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("nowhere", Guarantee::AtLeastOnce)
    }

    fn recover(&self, _: &StageContext, _: Vec<()>) -> Result {
        Ok(std::fs::create_dir(&self.0)?)
    }

    fn open(&self, _: &StageContext) -> Result<StalledWriter> {
        Ok(self.0.metadata().map(|_| StalledWriter(true))?)
    }
}

impl<T> SinkWriter<T> for StalledWriter {
    type Prepared = ();

    fn write(&mut self, _: T, _: Option<Timestamp>) -> Result {
        if std::mem::take(&mut self.0) {
            eprintln!("stalled");
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.0
    }
}

/// Reads one CSV file in blocks. Its quoted cells hold what looks like a row, and its times allow no disorder.
fn shared_file(input: &Path, output: &Path) -> Job {
    let row = |time| format!("{time},{},\"a\n0,0,b\"\n", visit(time).user % 10);
    let unfinished = input.with_extension(std::process::id().to_string());
    std::fs::write(&unfinished, String::from_iter((0..VISITS).map(row))).unwrap();
    std::fs::rename(unfinished, input).unwrap();
    let rows = files::csv::<(i64, u64, String)>(input).no_header().in_blocks_of(700);
    stream!({
        source(rows.watermarks(|row| row.0, monotonous()))
            .key_by(|row| row.1)
            .window(tumbling(seconds(1)))
            .aggregate((count(), sum(|row| row.0)))
            .sink(files::jsonl_dir(output));
    })
}

pub fn named(name: &str, folder: &Path) -> Job {
    let (output, gate) = (&folder.join("output"), Gate(folder.join("gate")));
    let numbers = || iter_splits((0..4).map(|first| (first..u64::MAX).step_by(4))).endless();
    match name {
        "visits" => visits(output),
        "components" => components(output, gate),
        "shared_file" => shared_file(&folder.join("input.csv"), output),
        "routes" => routes(output),
        "live_loop" => stream!({
            let links =
                iter_splits((0..3).map(|first| (first..3000).step_by(3))).watermarks(|time| *time, monotonous());
            let links = source(links).map(|time| (time * time % 1009, time * 7 % 1013));
            links
                .key_by(|label| label.0)
                .iterate_live(
                    links.key_by(|link| link.0),
                    millstream::iteration::every(millis(50)),
                    |new, old| new.1 < old.1,
                    |label, link| Some((link.1, label.1)),
                )
                .with_timestamp()
                .sink(files::jsonl_dir(output));
        }),
        "backfill" => {
            let thirds = |start: i64| iter_splits((0..3).map(move |first| (start + first..start + 1500).step_by(3)));
            stream!({
                source(
                    millstream::connectors::backfill(thirds(0), thirds(1500)).watermarks(|time| *time, monotonous()),
                )
                .key_by(|time| time % 5)
                .window(tumbling(millis(70)))
                .aggregate(count())
                .sink(files::jsonl_dir(output));
            })
        }
        "watched" => stream!({
            let input = files::jsonl::<i64>(folder.join("input")).watch_every(millis(5));
            source(input.watermarks(|time| *time, monotonous()))
                .key_by(|_| 0u8)
                .window(tumbling(millis(100)))
                .aggregate(count())
                .map(|result| result.value)
                .sink(files::jsonl_dir(output));
        }),
        "prices" => stream!({
            source(iter((0..100).map(|_| Price { cents: 150 }))).rebalance().sink(for_each(drop));
        }),
        "aligned" => aligned(output, gate),
        "stalled" => stream!({
            source(numbers()).map(|n| (n, "x".repeat(4000))).key_by(|pair| pair.0).sink(Stalled(output.clone()));
        }),
        "panics" => stream!({
            source(numbers()).map(|n| assert!(n != 1001, "an odd number")).rebalance().sink(for_each(drop));
        }),
        "blocks" => stream!({
            source(iter(0..200))
                .rebalance()
                .inspect(move |_| {
                    eprintln!("blocked");
                    gate.wait();
                })
                .sink(files::jsonl_dir(output));
        }),
        _ => panic!("there is no job {name}"),
    }
}
