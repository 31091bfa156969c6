//! Reductions and joins outside loops.

use crate::assert_gives;
use millstream::prelude::*;
use millstream::testing::Driver;

#[test]
fn a_reduction_emits_once_when_its_input_ends() {
    let sums = stream!(|numbers: Stream<u32>| -> WithTime<(u32, u32), Untimed> {
        numbers.key_by(|n| n % 2).fold_group(100, |sum, n| *sum += n)
    });
    let (_driver, input, output) = Driver::start(sums).unwrap();
    (1..=4).for_each(|n| input.push(n, 0));
    input.watermark(1_000);
    assert_eq!(output.records().unwrap(), []);
    input.end();
    assert_eq!(output.records().unwrap(), [(1, 104), (0, 106)]);
}

#[test]
fn joins_pair_all_matches_and_a_left_join_keeps_the_rest() {
    let found = Collected::new();
    let job = stream!({
        let left = source(iter([(1, 'a'), (1, 'b'), (2, 'c')]).watermarks(|_| 0, monotonous()));
        let right = source(iter([(1, 10), (1, 11), (3, 30)]));
        let inner = left.key_by(|l| l.0).hash_join(right.key_by(|r| r.0), |l, r| (l.1, Some(-r.1)));
        let outer = left.key_by(|l| l.0).left_hash_join(right.key_by(|r| r.0), |l, r| (l.1, r.map(|r| r.1)));
        inner.union(outer).sink(collect(&found));
    });
    let pairs = ['a', 'b'].into_iter().flat_map(|l| [-11, -10, 10, 11].map(|r| (l, Some(r))));
    assert_gives(&job, &found, &Vec::from_iter(pairs.chain([('c', None)])));
}

#[test]
fn a_total_reaches_every_record_and_no_records_have_no_total() {
    let found = Collected::new();
    let job = stream!({
        let numbers = source(iter_splits([1..3u32, 3..5]));
        numbers.cross(numbers.reduce_all(|a, b| a + b), |n, total| total - n).sink(collect(&found));
        numbers.filter(|n| *n > 9).reduce_all(|a, b| a + b).sink(collect(&found));
    });
    assert_gives(&job, &found, &[6, 7, 8, 9]);
}
