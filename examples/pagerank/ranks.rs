//! The iteration.

use crate::Edge;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

pub const ROUNDS: u64 = 14;
pub const DAMPING: f64 = 0.85;

#[derive(Clone, Serialize, Deserialize)]
struct Page {
    vertex: u64,
    /// The number of its outgoing edges.
    degree: u64,
    rank: f64,
}

#[derive(Serialize)]
pub struct Row {
    pub vertex: u64,
    pub rank: f64,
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

pub fn ranks() -> impl Fragment<Edge, WithTime<Row, Untimed>> {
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
