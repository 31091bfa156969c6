//! The connected components of a graph that keeps growing. Each minute it writes the vertices whose component has changed.
//!
//!     echo '{"time": 1500, "a": 7, "b": 9}' | cargo run --release --example live_components -- --input -

use clap::Parser;
use millstream::iteration::{IterateLive, every};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Parser)]
struct Arguments {
    /// Edges as JSON Lines, in order of time; - is standard input
    #[arg(long)]
    input: PathBuf,
    /// A folder for the results [default: standard output]
    #[arg(long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: Options,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub time: Timestamp,
    pub a: u64,
    pub b: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Row {
    pub window_end: Timestamp,
    pub vertex: u64,
    pub component: u64,
}

// ANCHOR: components
/// Each vertex has the smallest id that it has heard of, and offers that to its neighbours.
pub(crate) fn components() -> impl Fragment<Edge, Row, EventTime> {
    stream!(|edges: Stream<Edge>| {
        let links = edges.flat_map(|edge| [(edge.a, edge.b), (edge.b, edge.a)]);
        links
            .map(|(vertex, neighbour)| (vertex, vertex.min(neighbour)))
            .key_by(|label| label.0)
            .iterate_live(
                links.key_by(|link| link.0),
                every(minutes(1)),
                |new, old| new.1 < old.1,
                |&(_, component), &(_, neighbour)| (component < neighbour).then_some((neighbour, component)),
            )
            .uid("components")
            .with_timestamp()
            .map(|((vertex, component), time)| Row { window_end: time + 1, vertex, component })
    })
}
// ANCHOR_END: components

fn main() -> ExitCode {
    let Arguments { input, output, job: options } = Arguments::parse();
    let job = stream!({
        let edges = source(files::jsonl::<Edge>(input).watermarks(|edge| edge.time, monotonous())).uid("edges");
        let rows = edges.apply(components());
        if let Some(folder) = output {
            rows.sink(files::jsonl_dir(folder)).uid("output");
        } else {
            rows.sink(stdout());
        }
    });
    job.main_with(&options)
}
