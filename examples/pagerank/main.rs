//! PageRank, by bulk iteration. Vertices with no outgoing edge share their rank among all.
//!
//!     cargo run --release --example pagerank                                  # a made-up sample
//!     cargo run --release --example pagerank -- --input FILE... --output DIR

#[path = "../components/edges.rs"]
mod edges;

use clap::Parser;
use edges::{Args, Edge};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

const ROUNDS: u64 = 14;
const DAMPING: f64 = 0.85;

#[derive(Clone, Serialize, Deserialize)]
struct Page {
    vertex: u64,
    /// The number of its outgoing edges.
    degree: u64,
    rank: f64,
}

#[derive(Serialize)]
struct Row {
    vertex: u64,
    rank: f64,
}

fn round() -> impl Fragment<Two<Page, Edge>, Page> {
    stream!(|pages: Stream<Page>, edges: Stream<Edge>| {
        let for_everyone = pages
            .map(|page| (1.0, if page.degree == 0 { page.rank } else { 0.0 }))
            .reduce_all(|a: (f64, f64), b| (a.0 + b.0, a.1 + b.1))
            .map(|(count, stranded)| (1.0 - DAMPING + DAMPING * stranded) / count);
        let votes = pages
            .key_by(|page| page.vertex)
            .hash_join(edges.key_by(|edge| edge.0), |page, edge| (edge.1, page.rank / page.degree as f64))
            .key_by(|vote| vote.0)
            .reduce_group(|a, b| (a.0, a.1 + b.1));
        pages
            .key_by(|page| page.vertex)
            .left_hash_join(votes.key_by(|vote| vote.0), |page, votes| Page {
                rank: DAMPING * votes.map_or(0.0, |votes| votes.1),
                ..*page
            })
            .cross(for_everyone, |page, share| Page { rank: page.rank + share, ..*page })
    })
}

fn ranks() -> impl Fragment<Edge, WithTime<Row, Untimed>> {
    stream!(|edges: Stream<Edge>| -> WithTime<Row, Untimed> {
        let degrees =
            edges.flat_map(|(from, to)| [(from, 1), (to, 0)]).key_by(|end| end.0).reduce_group(|a, b| (a.0, a.1 + b.1));
        let count = degrees.map(|_| 1u64).reduce_all(|a, b| a + b);
        degrees
            .cross(count, |&(vertex, degree), &count| Page { vertex, degree, rank: 1.0 / count as f64 })
            .iterate(edges, rounds(ROUNDS), round())
            .uid("ranks")
            .map(|page| Row { vertex: page.vertex, rank: page.rank })
    })
}

fn main() -> ExitCode {
    let args = Args::parse();
    let job = stream!({
        let rows = source(args.edges()).uid("edges").apply(ranks());
        if let Some(folder) = &args.output {
            rows.sink(files::jsonl_dir(folder)).uid("output");
        } else {
            rows.sink(stdout());
        }
    });
    job.main_with(&args.job)
}

#[test]
fn the_ranks_are_those_of_a_plain_loop() {
    let edges = [(0, 1), (1, 2), (2, 0), (2, 3), (2, 3), (4, 4)];
    let mut expected = [0.2; 5];
    for _ in 0..ROUNDS {
        let mut next = [0.03 + 0.17 * expected[3]; 5];
        for (from, to) in edges {
            next[to] += 0.85 * expected[from] / edges.iter().filter(|edge| edge.0 == from).count() as f64;
        }
        expected = next;
    }
    let found = Collected::new();
    let job = stream!({
        source(iter(edges)).map(|(from, to)| (from as u64, to as u64)).apply(ranks()).sink(collect(&found));
    });
    millstream::testing::Driver::setup().parallelism(2).start_job(&job).unwrap();
    let found = found.take();
    assert_eq!(found.len(), 5);
    assert!(found.iter().all(|row| (row.rank - expected[row.vertex as usize]).abs() < 1e-12));
}
