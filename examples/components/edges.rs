//! The input and the flags of the graph examples.

use clap::Parser;
use millstream::formats::{Content, Format};
use millstream::prelude::*;
use std::path::PathBuf;

#[derive(Parser)]
pub struct Args {
    /// Text files with a line `SOURCE TARGET` for each edge, or folders of them
    #[arg(long, num_args = 1.., default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/components/sample.txt"))]
    input: Vec<PathBuf>,
    /// A folder for the results [default: standard output]
    #[arg(long)]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub job: Options,
}

impl Args {
    pub fn edges(&self) -> files::Files<EdgeLines> {
        files::Files::new(&self.input, EdgeLines)
    }
}

/// A source vertex and a target vertex.
pub type Edge = (u64, u64);

#[derive(Clone)]
pub struct EdgeLines;

impl Format for EdgeLines {
    type Record = Edge;
    const NAME: &'static str = "edge list";

    fn decode(&mut self, line: Content<'_>) -> Result<Edge, String> {
        let text = line.text()?;
        let edge = text.trim().split_once(' ').and_then(|(from, to)| from.parse().ok().zip(to.parse().ok()));
        edge.ok_or_else(|| "expected two vertex ids, as in `7 12`".into())
    }
}
