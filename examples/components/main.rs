//! The connected components of a graph, by delta iteration: each vertex takes the smallest label of its neighbours.
//!
//!     cargo run --release --example components                                  # a made-up sample
//!     cargo run --release --example components -- --input FILE... --output DIR

mod edges;
mod labels;

use clap::Parser;
use edges::{Args, Edge};
use labels::components;
use millstream::prelude::*;

fn main() -> ExitCode {
    let args = Args::parse();
    let job = stream!({
        let labels = source(args.edges()).uid("edges").apply(components());
        if let Some(folder) = &args.output {
            labels.sink(files::jsonl_dir(folder)).uid("output");
        } else {
            labels.sink(stdout());
        }
    });
    job.main_with(&args.job)
}

#[test]
fn the_sample_has_three_components() {
    let (args, found) = (Args::parse_from([""]), Collected::new());
    let job = stream!({
        source(args.edges()).apply(components()).map(|label| (label.vertex, label.component)).sink(collect(&found));
    });
    millstream::testing::Driver::setup().with_parallelism(2).start_job(&job).unwrap();
    assert_eq!(found.take_sorted(), [(1, 1), (2, 1), (3, 1), (4, 1), (7, 7), (8, 8), (9, 8)]);
}
