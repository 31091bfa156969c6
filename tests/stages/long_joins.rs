//! Interval joins that hold hundreds of records for a key, against their definition.

use millstream::prelude::*;
use millstream::testing::Driver;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The numbers of a left and a right record, and the timestamp.
type Joined = ((Option<usize>, Option<usize>), Option<Timestamp>);

/// Whether it is on the left, and its timestamp.
type Record = (bool, Timestamp);

/// The watermark follows each so many records, and no record is further behind its number.
const ROUND: usize = 250;

fn watermark_after(records: usize) -> Timestamp {
    records as i64 - ROUND as i64
}

fn run(
    join: impl Fragment<Two<usize, usize>, (Option<usize>, Option<usize>), EventTime>,
    all: &[Record],
) -> Vec<Joined> {
    let (driver, (left, right), output) = Driver::setup().with_checkpoints().start(join).unwrap();
    for (number, &(is_left, time)) in all.iter().enumerate() {
        if number % ROUND == 0 {
            [&left, &right].iter().for_each(|input| input.watermark(watermark_after(number)));
            driver.crash_and_restore().unwrap();
        }
        if is_left { &left } else { &right }.push(number, time);
    }
    [&left, &right].iter().for_each(|input| input.watermark(watermark_after(3 * all.len())));
    assert_eq!(driver.stats().keys, 0);
    output.stamped_records().unwrap()
}

fn full_outer_join(all: &[Record], lower: i64, upper: i64) -> Vec<Joined> {
    let (mut joined, mut kept) = (Vec::new(), Vec::<(usize, Record, bool)>::new());
    let expire = |kept: &mut Vec<(usize, Record, bool)>, joined: &mut Vec<Joined>, watermark| {
        let expiry = |(is_left, time): Record| time + if is_left { upper } else { -lower }.max(0);
        let mut gone = Vec::from_iter(kept.extract_if(.., |(_, record, _)| expiry(*record) <= watermark));
        gone.sort_by_key(|&(_, record, _)| (expiry(record), !record.0));
        for (number, record, _) in gone.into_iter().filter(|(_, _, is_matched)| !is_matched) {
            joined.push(((record.0.then_some(number), (!record.0).then_some(number)), Some(expiry(record))));
        }
    };
    for (number, &(is_left, time)) in all.iter().enumerate() {
        if number % ROUND == 0 {
            expire(&mut kept, &mut joined, watermark_after(number));
        }
        let before = joined.len();
        for (other, (_, other_time), is_matched) in kept.iter_mut().filter(|(_, other, _)| other.0 != is_left) {
            let (a, b, gap) =
                if is_left { (number, *other, *other_time - time) } else { (*other, number, time - *other_time) };
            if (lower..=upper).contains(&gap) {
                *is_matched = true;
                joined.push(((Some(a), Some(b)), Some(time.max(*other_time))));
            }
        }
        kept.insert(
            kept.partition_point(|(_, other, _)| other.1 <= time),
            (number, (is_left, time), joined.len() > before),
        );
    }
    expire(&mut kept, &mut joined, Timestamp::MAX);
    joined
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_kind_emits_what_the_definition_says_in_its_order(
        (lower, length) in (-6..4i64, 0..6i64),
        delays in prop::collection::vec((any::<bool>(), 0..ROUND as i64), 3 * ROUND),
    ) {
        let all = Vec::from_iter(delays.into_iter().zip(0..).map(|((is_left, delay), now)| (is_left, now - delay)));
        let full = full_outer_join(&all, lower, lower + length);
        macro_rules! check {
            ($kind:ident($join:expr), $is_kept:expr) => {
                let join = stream!(|left: Stream<usize>, right: Stream<usize>| {
                    left.key_by(|_| ()).interval_join(right.key_by(|_| ()), millis(lower)..=millis(lower + length)).$kind($join)
                });
                prop_assert_eq!(run(join, &all), Vec::from_iter(full.iter().copied().filter($is_kept)));
            };
        }
        check!(inner(|a, b| (Some(*a), Some(*b))), |((a, b), _)| a.is_some() && b.is_some());
        check!(left_outer(|a, b| (Some(*a), b.copied())), |((a, _), _)| a.is_some());
        check!(right_outer(|a, b| (a.copied(), Some(*b))), |((_, b), _)| b.is_some());
        check!(full_outer(|a, b| (a.copied(), b.copied())), |_| true);
    }
}
