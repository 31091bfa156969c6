//! The loop for streams that never end, against union-find.

#[path = "../../examples/live_components.rs"]
#[expect(dead_code, reason = "the example's `main` is not called")]
mod example;

use example::{Edge, Row, components};
use millstream::fragment::Two;
use millstream::iteration::{IterateLive, every};
use millstream::prelude::*;
use millstream::runtime::sink::Sink;
use millstream::simulator::Simulator;
use millstream::testing::{Driver, Emitted};
use std::collections::BTreeMap;

/// It has a vertex with many edges, minutes with none, and times before 1970.
fn edges(seed: u64, count: usize, vertices: u64) -> Vec<Edge> {
    let (mut random, mut time) = (fastrand::Rng::with_seed(seed), -90_000);
    let mut edge = |_| {
        time += if random.u8(..12) == 0 { random.i64(..=150_000).rem_euclid(150_000) } else { random.i64(0..50) };
        Edge {
            time,
            a: if random.u8(..6) == 0 { vertices / 2 } else { random.u64(..vertices) },
            b: random.u64(..vertices),
        }
    };
    (0..count).map(&mut edge).collect()
}

fn by_union_find(edges: &[Edge]) -> Vec<Row> {
    fn root(parents: &BTreeMap<u64, u64>, vertex: u64) -> u64 {
        parents.get(&vertex).filter(|parent| **parent != vertex).map_or(vertex, |parent| root(parents, *parent))
    }
    let (mut parents, mut shown, mut rows) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    let end_of = |edge: &Edge| (edge.time.div_euclid(60_000) + 1) * 60_000;
    for minute in edges.chunk_by(|a, b| end_of(a) == end_of(b)) {
        for edge in minute {
            let roots = [edge.a, edge.b].map(|vertex| root(&parents, vertex));
            parents.extend(roots.map(|root| (root, roots[0].min(roots[1]))));
        }
        let labels = parents.keys().map(|&vertex| (vertex, root(&parents, vertex)));
        let changed = labels.filter(|&(vertex, component)| shown.insert(vertex, component) != Some(component));
        rows.extend(changed.map(|(vertex, component)| Row { window_end: end_of(&minute[0]), vertex, component }));
    }
    rows
}

fn job(edges: &[Edge], sink: impl Sink<Row>) -> Job {
    let (edges, sink) = (edges.to_vec(), sink.boxed());
    stream!({
        source(iter(edges).watermarks(|edge| edge.time, monotonous())).apply(components()).sink(sink);
    })
}

#[test]
fn components_equal_union_find_in_the_simulator() {
    let edges = edges(1, 120, 150);
    let verify = |_: &[Row], found: &[Row]| millstream::simulator::same_records(&by_union_find(&edges), found);
    Simulator::new(0..60).check(|output| job(&edges, output.sink()), verify).unwrap();
}

#[test]
fn components_equal_union_find_on_threads_on_disk_and_in_batch_mode() {
    for workers in 1..=5 {
        let (edges, found) = (edges(workers as u64, 3000, 4000), Collected::new());
        let mut options = Options::default().with_parallelism(workers);
        (options.buffer_bytes, options.batch) = (Some(2048), workers == 4);
        options.state_memory = (workers % 2 == 1).then_some(256 << 10);
        job(&edges, collect(&found)).run(&options).unwrap();
        assert!(found.take_sorted() == by_union_find(&edges), "on {workers} workers");
    }
}

fn counting(most_rounds: u32) -> impl Fragment<(u8, u32), Two<(u8, u32), Either<(u8, u32), (u8, u32)>>, EventTime> {
    stream!(|limits: Stream<(u8, u32)>| {
        let (counts, late) = limits.map(|(key, _)| (key, 0)).key_by(|count| count.0).late_output().iterate_live(
            limits.key_by(|limit| limit.0),
            every(millis(10)).within_rounds(most_rounds),
            |new, old| new.1 > old.1,
            |count, limit| (count.1 < limit.1).then_some((count.0, count.1 + 1)),
        );
        (counts, late)
    })
}

#[test]
fn results_come_before_their_watermark_and_late_records_go_aside() {
    let (_, limits, (counts, late)) = Driver::start(counting(100)).unwrap();
    limits.push((1, 3), 4);
    limits.push((1, 5), 12);
    limits.watermark(8);
    assert_eq!(counts.records().unwrap(), []);
    limits.watermark(15);
    assert_eq!(counts.elements().unwrap(), [Emitted::Record((1, 3), Some(9)), Emitted::Watermark(9)]);
    limits.push((1, 9), 9);
    limits.push((1, 6), 11);
    limits.watermark(35);
    assert_eq!(late.sorted_records().unwrap(), [Either::Left((1, 0)), Either::Right((1, 9))]);
    assert_eq!(counts.elements().unwrap().last(), Some(&Emitted::Watermark(29)));
}

#[test]
fn a_period_that_does_not_settle_names_the_loop() {
    let (_, limits, (counts, _)) = Driver::start(counting(4)).unwrap();
    limits.push((1, 3), 0);
    limits.watermark(9);
    assert_eq!(counts.records().unwrap(), [(1, 3)]);
    limits.push((2, 4), 10);
    limits.watermark(19);
    let error = counts.records().unwrap_err().to_string();
    assert!(error.starts_with("iterate_live (tests/iterations/live.rs:"), "{error}");
    assert!(error.contains("the period that ends at 20 ms has not settled after 4 rounds"), "{error}");
}
