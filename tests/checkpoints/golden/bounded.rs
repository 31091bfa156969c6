//! Stages that wait for the end of their input, and loops between two rounds.

use super::case::*;
use crate::support::step_until;
use crate::support::{Head, Tape};
use millstream::prelude::*;
use millstream::runtime::source::{SourceProperties, SplitId};
use millstream_engine::host::SteppedJob;
use millstream_runtime::StageContext;
use std::cell::Cell;

/// A tape that is known to end.
struct Finite(Tape<Row>);

impl Source for Finite {
    type Record = Row;
    type Reader = Head<Row>;

    fn properties(&self) -> SourceProperties {
        self.0.properties().bounded(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.0.splits()
    }

    fn open(&self, split: &SplitId, position: Option<usize>, context: &StageContext) -> Result<Head<Row>> {
        self.0.open(split, position, context)
    }
}

#[test]
fn reductions_and_hash_joins_restore() {
    check("bounded", |scene| {
        let log = &scene.log;
        stream!({
            let rows = source(Finite(scene.tape.clone()));
            let (left, right) = rows.split(|r| r.2 % 2 == 1);
            rows.key_by(|r| r.0).reduce_group(|a, b| (a.0, a.1 + b.1, a.2 + b.2)).sink(log.of("reduce_group"));
            rows.key_by(|r| r.0).fold_group(0, |sum, r| *sum += r.2).sink(log.of("fold_group"));
            rows.map(|r| r.2).reduce_all(|a, b| a + b).sink(log.of("reduce_all"));
            left.key_by(|r| r.0).hash_join(right.key_by(|r| r.0), |a, b| (a.2, b.2)).sink(log.of("hash_join"));
            left.key_by(|r| r.0)
                .left_hash_join(right.key_by(|r| r.0), |a, b| (a.2, b.map(|b| b.2)))
                .sink(log.of("left"));
            left.cross(right.filter(|r| r.0 == 2), |a, b| (a.2, b.2)).sink(log.of("cross"));
        })
    });
}

/// A vertex, and a number or another vertex.
type Pair = (u32, u32);

thread_local!(static CROSSINGS: Cell<u32> = const { Cell::new(0) });

fn ring() -> Vec<Pair> {
    (0..12).map(|vertex| (vertex, (vertex + 1) % 12)).collect()
}

fn cross_edge(from: &Pair, edge: &Pair) -> Pair {
    CROSSINGS.set(CROSSINGS.get() + 1);
    (edge.1, from.1 + 1)
}

fn in_the_third_round(_: &Scene, run: &mut SteppedJob) {
    CROSSINGS.set(0);
    step_until(run, || CROSSINGS.get() > 4);
    run.request_checkpoint();
}

const STARTS: [Pair; 2] = [(0, 0), (9, 1)];

#[test]
fn a_bulk_iteration_restores() {
    let job = |scene: &Scene| {
        let step = stream!(|walkers: Stream<Pair>, edges: Stream<Pair>| {
            walkers.key_by(|w| w.0).hash_join(edges.key_by(|edge| edge.0), cross_edge)
        });
        stream!({
            source(iter(STARTS)).iterate(source(iter(ring())), rounds(10), step).sink(scene.log.of("walker"));
        })
    };
    check_after("iterate", job, in_the_third_round);
}

#[test]
fn a_delta_iteration_restores() {
    let job = |scene: &Scene| {
        let step = stream!(|changed: Stream<Pair>, edges: Stream<Pair>| {
            changed.key_by(|c| c.0).hash_join(edges.key_by(|edge| edge.0), cross_edge)
        });
        stream!({
            source(iter(STARTS))
                .key_by(|s| s.0)
                .iterate_delta(source(iter(ring())), |new, old| new.1 < old.1, step)
                .sink(scene.log.of("distance"));
        })
    };
    check_after("iterate-delta", job, in_the_third_round);
}

#[test]
fn an_iteration_with_a_workset_restores() {
    let job = |scene: &Scene| {
        let step = stream!(|offers: Stream<(Pair, Option<Pair>)>, edges: Stream<Pair>| {
            let settled = offers.filter_map(|(offer, entry)| entry.is_none().then_some(offer));
            let next = settled.key_by(|s| s.0).hash_join(edges.key_by(|edge| edge.0), cross_edge);
            (settled, next)
        });
        stream!({
            let (starts, edges) = (source(iter(STARTS)), source(iter(ring())));
            source(iter([(99, 99)]))
                .key_by(|entry: &Pair| entry.0)
                .iterate_workset(starts.key_by(|s| s.0), edges, step)
                .sink(scene.log.of("distance"));
        })
    };
    check_after("iterate-workset", job, in_the_third_round);
}
