//! Loops through crashes and rescaling. `MILLSTREAM_SEEDS` sets how many seeds each gets.

use crate::{branch, search, spread};
use millstream::prelude::*;
use millstream::simulator::{Simulator, Totals};

fn simulator() -> Simulator {
    Simulator::new(0..std::env::var("MILLSTREAM_SEEDS").map_or(40, |count| count.parse().unwrap()))
}

#[track_caller]
fn assert_eventful(totals: Totals) {
    println!("{totals:?}");
    assert!([totals.restores, totals.crashes, totals.savepoints].iter().all(|&count| count > 0));
}

fn edges() -> Vec<Vec<(u32, u32)>> {
    [0..12, 12..20, 21..30].map(|part| part.flat_map(|n| [(n, n + 1), (n + 1, n)]).collect()).into()
}

#[test]
fn reductions_and_joins_count_each_record_once() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            let numbers = source(iter_splits([0..40u32, 40..50, 50..90]));
            let sums = numbers.key_by(|n| n % 7).fold_group(0, |sum, n| *sum += n);
            numbers
                .key_by(|n| n % 9)
                .left_hash_join(sums.key_by(|sum| sum.0), |n, sum| (*n, sum.map(|sum| sum.1)))
                .cross(numbers.filter(|n| n % 40 == 0), |joined, n| (*joined, *n))
                .sink(output.sink());
        })
    }));
}

#[test]
fn a_bulk_iteration_runs_each_round_once() {
    assert_eventful(simulator().assert_same_output(|output| {
        let step = stream!(|weights: Stream<(u32, u32)>, edges: Stream<(u32, u32)>| {
            (weights, edges)
                .apply(spread())
                .key_by(|weight| weight.0)
                .reduce(|a, b| (a.0, a.1.max(b.1)))
                .key_by(|weight| weight.0)
                .reduce_group(|a, b| a.max(b))
                .cross(weights.reduce_all(|a, b| (0, a.1 + b.1)), |weight, total| {
                    (weight.0, weight.1 + total.1 % 7 + 1)
                })
        });
        stream!({
            let edges = source(iter_splits(edges()));
            edges.iterate(edges, rounds(8), step).sink(output.sink());
        })
    }));
}

#[test]
fn a_delta_iteration_loses_no_change() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            let edges = source(iter_splits(edges()));
            edges
                .map(|edge| (edge.0, edge.0))
                .key_by(|label| label.0)
                .iterate_delta(edges, |new, old| new.1 < old.1, spread())
                .sink(output.sink());
        })
    }));
}

#[test]
fn a_growing_tree_keeps_its_leaves() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            source(iter([1])).iterate(rounds(7), branch()).sink(output.sink());
        })
    }));
}

#[test]
fn a_chosen_workset_is_neither_lost_nor_repeated() {
    assert_eventful(simulator().assert_same_output(|output| {
        stream!({
            source(iter([(17, 99)]))
                .key_by(|closed| closed.0)
                .iterate_workset(
                    source(iter([(3, 0), (25, 0)])).key_by(|start| start.0),
                    source(iter_splits(edges())),
                    search(),
                )
                .sink(output.sink());
        })
    }));
}
