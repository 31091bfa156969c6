//! Loops, the reductions and joins over bounded streams, and batch mode.

mod batch;
mod bounded;
mod live;
mod loops;
mod pressure;
mod refusals;
mod simulated;

use millstream::prelude::*;
use millstream::testing::Driver;

/// Asserts what a job collects, at several parallelisms.
#[track_caller]
fn assert_gives<T: Ord + std::fmt::Debug>(job: &Job, found: &Collected<T>, expected: &[T]) {
    for parallelism in [1, 2, 5] {
        assert!(Driver::setup().with_parallelism(parallelism).start_job(job).unwrap().has_ended());
        assert_eq!(found.take_sorted(), expected, "at parallelism {parallelism}");
    }
}

/// Sends each label to the neighbours of its vertex.
fn spread() -> impl Fragment<Two<(u32, u32), (u32, u32)>, (u32, u32)> {
    stream!(|labels: Stream<(u32, u32)>, edges: Stream<(u32, u32)>| {
        labels.key_by(|label| label.0).hash_join(edges.key_by(|edge| edge.0), |label, edge| (edge.1, label.1))
    })
}

/// Gives each node of a binary tree its two children, on any worker.
fn branch() -> impl Fragment<u32, u32> {
    stream!(|nodes: Stream<u32>| nodes.flat_map(|n| [2 * n, 2 * n + 1]).key_by(|n| *n).map(|n| n))
}

/// A vertex and its distance from the start.
type Distance = (u32, u32);

/// Settles the vertices of the workset that have no distance yet, and makes their neighbours the next workset.
fn search() -> impl Fragment<Two<(Distance, Option<Distance>), (u32, u32)>, Two<Distance, Distance>> {
    stream!(|reached: Stream<(Distance, Option<Distance>)>, edges: Stream<(u32, u32)>| {
        let settled = reached
            .filter_map(|(offer, known)| known.is_none().then_some(offer))
            .key_by(|offer| offer.0)
            .reduce_group(|first, _| first);
        (settled, (settled, edges).apply(spread()).map(|(vertex, distance)| (vertex, distance + 1)))
    })
}
