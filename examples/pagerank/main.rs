//! PageRank, by bulk iteration. Vertices with no outgoing edge share their rank among all.
//!
//!     cargo run --release --example pagerank                                  # a made-up sample
//!     cargo run --release --example pagerank -- --input FILE... --output DIR

#[path = "../components/edges.rs"]
mod edges;
mod ranks;

use clap::Parser;
use edges::{Args, Edge};
use millstream::prelude::*;
use ranks::ranks;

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
    for _ in 0..ranks::ROUNDS {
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
    millstream::testing::Driver::setup().with_parallelism(2).start_job(&job).unwrap();
    let found = found.take();
    assert_eq!(found.len(), 5);
    assert!(found.iter().all(|row| (row.rank - expected[row.vertex as usize]).abs() < 1e-12));
}
