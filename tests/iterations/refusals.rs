//! Jobs that could hang or lose records, and so do not start.

use millstream::ErrorKind;
use millstream::prelude::*;

#[track_caller]
fn assert_refused(job: Job, cause: &str) {
    let error = job.pipeline().err().expect("the job is refused");
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(error.to_string().contains(cause) && error.to_string().contains(file!()), "{error}");
}

fn looping(step: impl Fragment<Two<u32, u32>, u32>) -> Job {
    stream!({
        source(iter([1])).iterate(source(iter([2])), rounds(3), step).sink(stdout());
    })
}

#[test]
fn an_unbounded_input_is_refused() {
    let ((_sender, first), (_other, second)) = (channel::<u32>(1), channel::<u32>(1));
    let looped = stream!({
        source(first).name("feed").iterate(rounds(1), crate::branch()).sink(stdout());
    });
    assert_refused(looped, "it waits for the end of its input, but feed (");
    let reduced = stream!({
        source(second).reduce_all(|a, b| a + b).sink(stdout());
    });
    assert_refused(reduced, "may never end");
}

#[test]
fn a_step_that_mistakes_what_comes_in_each_round_is_refused() {
    assert_refused(looping(stream!(|a: Stream<u32>, b: Stream<u32>| a.union(b))), "another only once");
    assert_refused(looping(stream!(|a: Stream<u32>, b: Stream<u32>| b.cross(a, |b, a| a + b))), "each round first");
    let constant = stream!(|a: Stream<u32>, b: Stream<u32>| {
        let _ = a;
        b
    });
    assert_refused(looping(constant), "does not depend on its first input");

    let constant_entries = stream!(|work: Stream<(u32, Option<u32>)>, b: Stream<u32>| (b, work.map(|work| work.0)));
    let job = stream!({
        let numbers = source(iter([1u32]));
        numbers.key_by(|n| *n).iterate_workset(numbers.key_by(|n| *n), numbers, constant_entries).sink(stdout());
    });
    assert_refused(job, "each result of the step must depend");
}

#[test]
fn a_step_holds_no_sink_source_or_window() {
    let with_sink = stream!(|a: Stream<u32>, b: Stream<u32>| {
        b.sink(stdout());
        a
    });
    assert_refused(looping(with_sink), "cannot hold a sink");
    let with_source = stream!(|a: Stream<u32>, b: Stream<u32>| a.cross(b.union(source(iter([1]))), |a, b| a + b));
    assert_refused(looping(with_source), "cannot hold a source");
    let with_window = stream!(|a: Stream<u32>, b: Stream<u32>| {
        a.key_by(|n| *n).count_window(2).reduce(|a, b| a + b).cross(b, |a, b| a.value + b)
    });
    assert_refused(looping(with_window), "rounds in place of time");
}
