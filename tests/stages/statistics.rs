//! Quantiles, distinct counts and variances: their error, their merging and their saved form.

use crate::error_of;
use millstream::aggregate::{self, approx_count_distinct, approx_quantile, quantile, std_dev, variance};
use millstream::prelude::*;
use millstream::simulator::Simulator;
use millstream::testing::Driver;
use millstream_core::codec;

const RANKS: [f64; 7] = [0.0, 0.01, 0.25, 0.5, 0.99, 0.999, 1.0];

fn own<T: Copy>(value: &T) -> T {
    *value
}

fn accumulate<T, A: Aggregate<T>>(aggregate: &A, records: &[T]) -> A::Accumulator {
    let mut accumulator = aggregate.create();
    records.iter().for_each(|record| aggregate.add(&mut accumulator, record));
    accumulator
}

fn of<T, A: Aggregate<T>>(aggregate: A, records: &[T]) -> A::Output {
    aggregate.finish(&accumulate(&aggregate, records)).unwrap()
}

/// What a restore gives, after the check that a savepoint makes: saving that again must give the same bytes.
fn restored<T, A: Aggregate<T>>(_: &A, accumulator: &A::Accumulator) -> A::Accumulator {
    let (mut saved, mut again) = (Vec::new(), Vec::new());
    codec::encode_into(accumulator, &mut saved).unwrap();
    let restored = codec::decode(&saved).unwrap();
    codec::encode_into(&restored, &mut again).unwrap();
    assert!(saved == again, "{} bytes became {} others", saved.len(), again.len());
    restored
}

/// The result when pieces of random lengths are merged from the last to the first, with restores in between.
fn in_pieces<T, A: Aggregate<T>>(aggregate: A, mut records: &[T], random: &mut fastrand::Rng) -> A::Output {
    let mut total = aggregate.create();
    while !records.is_empty() {
        let (rest, piece) = records.split_at(random.usize(0..=records.len()));
        aggregate.merge(&mut total, &restored(&aggregate, &accumulate(&aggregate, piece)));
        (total, records) = (restored(&aggregate, &total), rest);
    }
    aggregate.finish(&total).unwrap()
}

#[test]
fn a_quantile_is_the_value_of_the_nearest_rank() {
    let hundred = Vec::from_iter((1..=100).rev());
    for percent in 1..=100 {
        assert_eq!(of(quantile(f64::from(percent) / 100.0, own), &hundred), Some(percent));
    }
    assert_eq!(of(quantile([0.0, 0.5, 0.51], own), &[u64::MAX, 1]), Some([1, 1, u64::MAX]));
    assert_eq!(of((quantile(0.5, own), approx_quantile(0.5, own)), &[f64::NAN, 2.0]), (Some(2.0), Some(2.0)));
    assert_eq!(of((quantile(0.5, own), approx_quantile(0.5, own)), &[f64::NAN]), (None, None));
}

#[test]
fn an_approximate_quantile_is_within_one_percent_however_it_is_merged() {
    let distributions: [fn(f64) -> f64; 6] = [
        |uniform| uniform,
        |uniform| 1.0 / (1.0 - uniform).powi(3),
        |uniform| (uniform * 9.0).floor() - 4.0,
        |uniform| 10f64.powf(uniform * 600.0 - 300.0),
        |uniform| if uniform < 0.985 { 3.0 + uniform } else { 30_000.0 * uniform },
        |uniform| f64::MAX * (uniform * 2.0 - 1.0),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (distribution, count) in distributions.iter().flat_map(|own| [1, 2, 3, 100, 10_000].map(|count| (own, count))) {
        let values = Vec::from_iter((0..count).map(|_| distribution(random.f64())));
        let (exact, found) = of((quantile(RANKS, own), approx_quantile(RANKS, own)), &values);
        for (exact, found) in exact.unwrap().into_iter().zip(found.unwrap()) {
            assert!((found - exact).abs() <= 0.010_000_001 * exact.abs(), "{found} for {exact} among {count}");
        }
        let both = (quantile(RANKS, own), approx_quantile(RANKS, own));
        assert_eq!(in_pieces(both, &values, &mut random), (exact, found));
    }
    let extremes = [f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, 5e-324, -0.0];
    assert_eq!(
        in_pieces(approx_quantile([0.0, 0.5, 1.0], own), &extremes, &mut random),
        Some([f64::MIN, 0.0, f64::MAX])
    );
}

#[test]
fn an_approximate_distinct_count_has_the_stated_error_however_it_is_merged() {
    let (mut random, mut errors) = (fastrand::Rng::with_seed(2), Vec::new());
    for count in (0..=420).step_by(7).chain((0..40).map(|step| 1_000 + 700 * step)).chain([300_000]) {
        let first = random.u64(..1 << 40);
        let values = Vec::from_iter((0..count + count / 2).map(|number| first + number % count));
        let found = of(approx_count_distinct(own), &values);
        assert_eq!(in_pieces(approx_count_distinct(own), &values, &mut random), found, "of {count}");
        if count < 380 {
            assert_eq!(found, count);
        } else {
            errors.push(found as f64 / count as f64 - 1.0);
        }
    }
    let standard = (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt();
    let beyond = |bound: f64| errors.iter().filter(|error| error.abs() > bound).count();
    // One count in a hundred may be off by more than 4.2%, but hardly any by four standard errors.
    assert!(standard < 0.0165 && beyond(0.042) <= 1 && beyond(0.065) == 0, "{standard}: {errors:?}");
    let addresses = Vec::from_iter((0..20_000).map(|number| format!("10.0.{}.{}", number / 256, number % 256)));
    assert!(of(approx_count_distinct(String::clone), &addresses).abs_diff(20_000) < 840);
}

#[test]
fn a_variance_keeps_its_digits_far_from_zero() {
    let values = Vec::from_iter((0..1_001).map(|step| 1_700_000_000_000i64 + step));
    // That of the whole numbers from 0 to n is (n + 1)(n + 2) / 12.
    let (exact, mut random) = (1_001.0 * 1_002.0 / 12.0, fastrand::Rng::with_seed(3));
    for found in [of(variance(own), &values), in_pieces(variance(own), &values, &mut random)] {
        assert!((found.unwrap() / exact - 1.0).abs() < 1e-6, "{found:?}");
    }
    assert_eq!([of(std_dev(own), &[1, 4, 7]), of(std_dev(own), &[1])], [Some(3.0), None]);
}

#[test]
fn a_rank_outside_zero_to_one_is_refused() {
    let windowed = Driver::start(stream!(|numbers: Stream<u8, EventTime>| {
        numbers.window_all(tumbling(seconds(1))).aggregate((count(), aggregate::approx_quantile(99.0, |n| *n)))
    }));
    assert!(error_of(windowed).contains("must be from 0 to 1, but is 99"));
    let running = Driver::start(stream!(|numbers: Stream<u8>| {
        numbers.key_by(|_| ()).aggregate(aggregate::quantile([0.5, f64::NAN], |n| *n))
    }));
    assert!(error_of(running).contains("must be from 0 to 1, but is NaN"));
}

#[test]
fn sixteen_aggregates_fit_in_one_window() -> Result {
    let (_, input, output) = Driver::start(stream!(|numbers: Stream<u64, EventTime>| {
        let n = |least: u64| count_if(move |number: &u64| *number >= least);
        let all =
            (n(0), n(1), n(2), n(3), n(4), n(5), n(6), n(7), n(8), n(9), n(10), n(11), n(12), n(13), n(14), n(15));
        numbers.window_all(tumbling(seconds(1))).aggregate(all).map(|all| (all.value.0, all.value.8, all.value.15))
    }))?;
    (0..16).for_each(|number| input.push(number, 0));
    input.end();
    assert_eq!(output.records()?, [(16, 8, 1)]);
    Ok(())
}

#[test]
fn sketches_take_the_fast_paths_and_are_exact_in_the_simulator() {
    fn is_insensitive<A: Aggregate<i64>>(_: A) -> bool {
        A::IS_ORDER_INSENSITIVE
    }
    assert!(is_insensitive((quantile(0.5, own), approx_quantile(0.5, own), approx_count_distinct(own), variance(own))));
    let totals = Simulator::new(0..10).assert_same_output(|output| {
        stream!({
            source(
                iter_splits((0..3).map(|first| (first..3_000i64).step_by(3))).watermarks(|time| *time, monotonous()),
            )
            .key_by(|time| time % 2)
            .window(sliding(millis(1_500), millis(500)))
            .aggregate((
                aggregate::quantile(0.9, |time| time * time % 1_009),
                aggregate::approx_quantile([0.5, 0.99], |time| time * time % 1_009),
                aggregate::approx_count_distinct(|time| time % 1_300),
            ))
            .sink(output.sink());
        })
    });
    assert!(totals.restores > 0);
}
