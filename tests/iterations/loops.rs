//! Loops that nothing disturbs.

use crate::{assert_gives, branch, search, spread};
use millstream::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

fn halve() -> impl Fragment<u32, u32> {
    stream!(|numbers: Stream<u32>| numbers.map(|n| n / 2))
}

#[test]
fn a_loop_ends_by_its_count_or_its_test_whichever_comes_first() {
    let found = Collected::new();
    for (most_rounds, expected) in [(0, [40, 800]), (2, [10, 200]), (99, [2, 50])] {
        let job = stream!({
            source(iter_splits([[40], [800]]))
                .iterate(until_all(|n| *n <= 50).or_rounds(most_rounds), halve())
                .sink(collect(&found));
        });
        assert_gives(&job, &found, &expected);
    }
}

#[test]
fn a_loop_with_no_records_ends_and_loops_can_follow_each_other() {
    let found = Collected::new();
    let job = stream!({
        source(iter(0..0)).iterate(rounds(u64::MAX), halve()).sink(collect(&found));
        source(iter([64])).iterate(rounds(2), halve()).iterate(rounds(3), halve()).sink(collect(&found));
    });
    assert_gives(&job, &found, &[2]);
}

#[test]
fn each_round_sees_the_total_of_the_last_and_inputs_that_were_read_once() {
    let step = stream!(|numbers: Stream<u64>, bonuses: Stream<u64>, factors: Stream<u64>| {
        numbers
            .cross(numbers.reduce_all(|a, b| a + b), |n, total| n + total)
            .cross(bonuses.reduce_all(|a, b| a + b), |n, bonus| n + bonus)
            .cross(factors, |n, factor| n * factor)
    });
    let found = Collected::new();
    let job = stream!({
        let bonuses = source(iter([4, 6]).watermarks(|n| *n as i64, monotonous()));
        source(iter([1, 2])).iterate(bonuses, source(iter([2])), rounds(2), step).sink(collect(&found));
    });
    assert_gives(&job, &found, &[192, 196]);
}

#[test]
fn only_entries_that_changed_enter_the_next_round() {
    let (found, seen) = (Collected::new(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&seen);
    let step = stream!(|labels: Stream<(u32, u32)>, edges: Stream<(u32, u32)>| {
        (labels.inspect(|_| _ = counter.fetch_add(1, Ordering::Relaxed)), edges).apply(spread())
    });
    let job = stream!({
        source(iter((0..1000).map(|vertex| (vertex, u32::from(vertex > 0)))))
            .key_by(|label| label.0)
            .iterate_delta(source(iter((0..50).map(|n| (n, n + 1)))), |new, old| new.1 < old.1, step)
            .sink(collect(&found));
    });
    assert_gives(&job, &found, &Vec::from_iter((0..1000).map(|vertex| (vertex, u32::from(vertex > 50)))));
    assert_eq!(seen.load(Ordering::Relaxed), 3 * (1000 + 50));
}

#[test]
fn a_step_reads_the_solution_and_chooses_its_next_workset() {
    let found = Collected::new();
    let job = stream!({
        let edges = source(iter([(0, 1), (0, 2), (1, 3), (2, 3), (3, 0), (3, 4), (4, 5), (5, 6), (7, 0)]));
        source(iter([(5, 99)]))
            .key_by(|closed| closed.0)
            .iterate_workset(source(iter([(0, 0)])).key_by(|start| start.0), edges, search())
            .sink(collect(&found));
    });
    assert_gives(&job, &found, &[(0, 0), (1, 1), (2, 1), (3, 2), (4, 3), (5, 99)]);
}

#[test]
fn a_tree_grows_on_threads_through_channels_that_hold_one_record() {
    let found = Collected::new();
    let job = stream!({
        source(iter([1])).iterate(rounds(12), branch()).sink(collect(&found));
    });
    let mut options = Options::default().with_parallelism(3);
    options.buffer_bytes = Some(1);
    job.run(&options).unwrap();
    assert_eq!(found.take_sorted(), Vec::from_iter(1 << 12..1 << 13));
}

#[test]
fn running_stages_keep_their_state_from_round_to_round() {
    let found = Collected::new();
    let step = stream!(|numbers: Stream<u32>| numbers.key_by(|_| 0u8).reduce(|a, b| a + b));
    let job = stream!({
        source(iter([3])).iterate(rounds(4), step).sink(collect(&found));
    });
    assert_gives(&job, &found, &[24]);
}

#[test]
fn a_step_that_emits_after_the_last_round_fails_the_job() {
    #[derive(Clone)]
    struct Farewell;

    impl Process for Farewell {
        type In = u32;
        type Out = u32;
        type State = ();

        fn on_record(&self, record: u32, _: &mut Option<()>, context: &mut Context<u32>) -> Result {
            context.emit(record);
            Ok(())
        }

        fn finish(&self, _: Option<()>, context: &mut Context<u32>) -> Result {
            context.emit(0);
            Ok(())
        }
    }

    let step = stream!(|numbers: Stream<u32>| numbers.process(Farewell));
    let job = stream!({
        source(iter([3])).iterate(rounds(2), step).sink(stdout());
    });
    let error = job.run(&Options::default()).unwrap_err();
    assert!(error.to_string().contains("after the last round"), "{error}");
}
