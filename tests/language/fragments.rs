use crate::{on_workers, stages};
use millstream::prelude::*;
use std::collections::HashSet;

fn scaled(factor: u64) -> impl Fragment<u64, u64> {
    stream!(|numbers: Stream<u64>| numbers.rebalance().map(|n| n * factor).uid("scale"))
}

fn timed() -> impl Fragment<u64, u64, EventTime> {
    stream!(|numbers: Stream<u64>| numbers.apply(scaled(2)))
}

fn merge_and_split() -> impl Fragment<Two<u64, (u64, u64)>, Two<u64, String>> {
    stream!(|numbers: Stream<u64>, pairs: Stream<(u64, u64)>| {
        let (even, odd) = numbers.union(pairs.map(|(a, b)| a + b)).split(|n| n % 2 == 0);
        (even, odd.map(|n| n.to_string()))
    })
}

fn into<T: Send + 'static>(out: Collected<T>) -> impl Fragment<T, NoStream> {
    stream!(|records: Stream<T>| records.sink(out))
}

fn with_worker() -> impl Fragment<KeyedStream<u64, u64>, (u64, String)> {
    stream!(|numbers: KeyedStream<u64, u64>| numbers.map(|n| (n % 16, format!("{:?}", std::thread::current().id()))))
}

#[test]
fn a_uid_on_apply_scopes_those_inside() {
    let out = Collected::new();
    let job = stream!({
        source(iter(1..=2)).apply(scaled(2)).uid("first").apply(scaled(5)).uid("second").sink(collect(&out));
    });
    on_workers(&job, || assert_eq!(out.take_sorted(), [10, 20]));
    assert_eq!([&stages(&job)[1]["uid"], &stages(&job)[2]["uid"]], ["first/scale", "second/scale"]);
}

#[test]
fn a_uid_that_two_fragments_share_is_refused_at_the_start() {
    let job = stream!({
        source(iter(1..=2)).apply(scaled(2)).apply(scaled(5)).sink(stdout());
    });
    let error = job.run(&Options::default()).unwrap_err();
    assert!(error.to_string().contains("the uid `scale` is also that of"), "{error}");
}

#[test]
fn a_fragment_that_needs_no_event_time_keeps_it() {
    let out = Collected::new();
    let local = stream!(|numbers: Stream<u64>| numbers.map(|n| n + 1));
    let job = stream!({
        let numbers = source(iter(1..=2u64).watermarks(|n| *n as i64, monotonous()));
        numbers.apply(scaled(3)).uid("a").apply(local).apply(timed()).sink(collect(&out));
    });
    on_workers(&job, || assert_eq!(out.take_sorted(), [8, 14]));
}

#[test]
fn fragments_have_several_inputs_and_outputs_or_end_in_a_sink() {
    let (evens, odds) = (Collected::new(), Collected::new());
    let job = stream!({
        let (even, odd) = (source(iter([1, 2])), source(iter([(1, 2), (2, 2)]))).apply(merge_and_split());
        even.apply(into(evens.clone()));
        odd.apply(into(odds.clone())).name("odd");
    });
    on_workers(&job, || {
        assert_eq!(evens.take_sorted(), [2, 4]);
        assert_eq!(odds.take_sorted(), ["1", "3"]);
    });
}

#[test]
fn a_keyed_input_is_shuffled_by_the_key_of_the_caller() {
    let out = Collected::new();
    let job = stream!({
        source(iter(0..160u64)).key_by(|n| n % 16).apply(with_worker()).sink(collect(&out));
    });
    job.run(&Options::default().with_parallelism(3)).unwrap();
    let places: HashSet<_> = out.take().into_iter().collect();
    assert_eq!(places.len(), 16, "each key stays on one worker");
    assert_eq!(places.iter().map(|(_, worker)| worker).collect::<HashSet<_>>().len(), 3);
}

#[test]
fn a_local_fragment_takes_the_time_of_the_stream_that_it_is_applied_to() {
    let out = Collected::new();
    let double = stream!(|numbers: Stream<i64>| numbers.map(|n| n * 2));
    let total = stream!(|numbers: Stream<i64>| numbers.window_all(tumbling(millis(2))).reduce(|a, b| a + b));
    let job = stream!({
        let timed = source(iter(0..4).watermarks(|n| *n, monotonous()));
        timed.apply(total).map(|window| window.value).union(source(iter([4])).apply(double)).sink(collect(&out));
    });
    on_workers(&job, || assert_eq!(out.take_sorted(), [1, 5, 8]));
}

#[test]
fn a_fragment_can_give_its_output_event_time() {
    fn stamped() -> impl Fragment<u64, WithTime<u64, EventTime>> {
        stream!(|numbers: Stream<u64>| -> WithTime<u64, EventTime> {
            numbers.assign_timestamps(|n| *n as i64, monotonous())
        })
    }
    let out = Collected::new();
    let job = stream!({
        source(iter(1..=2)).apply(stamped()).apply(timed()).sink(collect(&out));
    });
    on_workers(&job, || assert_eq!(out.take_sorted(), [2, 4]));
}
