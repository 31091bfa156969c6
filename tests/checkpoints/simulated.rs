//! Jobs under the simulator. `MILLSTREAM_SEEDS` sets how many seeds each gets.

use millstream::prelude::*;
use millstream::simulator::Simulator;

fn simulator() -> Simulator {
    Simulator::new(0..std::env::var("MILLSTREAM_SEEDS").map_or(60, |count| count.parse().unwrap()))
}

#[test]
fn records_cross_every_kind_of_edge_once() {
    let totals = simulator().assert_same_output(|output| {
        stream!({
            let small = source(iter_splits([0..40u32, 40..90, 90..95])).rebalance().flat_map(|n| [n, n + 1000]);
            let (even, odd) = source(iter(500..560u32)).split(|n| n % 2 == 0);
            small.union(even).key_by(|n| n % 7).map(|n| n * 2).sink(output.sink());
            odd.single().map(|n| n + 10_000).rebalance().sink(output.sink());
        })
    });
    println!("{totals:?}");
}
