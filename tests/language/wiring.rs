use crate::{on_workers, stages};
use millstream::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
fn closures_capture_by_move_and_ordinary_statements_run_between_stages() {
    let out = Collected::new();
    let job = stream!({
        let numbers = source(iter(0..5u64));
        let mut factor = 1;
        for step in 1..=3 {
            factor *= step;
        }
        let unit = String::from("px");
        numbers.map(|numbers| numbers * factor).filter(|n| *n > 6).map(|n| format!("{n}{unit}")).sink(collect(&out));
    });
    on_workers(&job, || assert_eq!(out.take(), ["12px", "18px", "24px"]));
}

#[test]
fn a_named_stream_gives_every_record_to_each_reader() {
    let (plain, merged) = (Collected::new(), Collected::new());
    let job = stream!({
        let numbers = source(iter(1..=3));
        let spread = numbers.rebalance();
        numbers.sink(collect(&plain));
        spread.map(|n| n * 10).union(spread.map(|n| n * 100), numbers).sink(collect(&merged));
    });
    on_workers(&job, || {
        assert_eq!(plain.take(), [1, 2, 3]);
        assert_eq!(merged.take_sorted(), [1, 2, 3, 10, 20, 30, 100, 200, 300]);
    });
}

#[test]
fn side_outputs_are_bound_by_the_pattern_or_discarded() {
    let (small, errors) = (Collected::new(), Collected::new());
    let job = stream!({
        let (numbers, bad) = source(iter(["1", "x", "20", "3"])).try_map(|text| text.parse::<u8>().map_err(|_| text));
        let (numbers, _) = numbers.split(|n| *n < 10).name("by size");
        numbers.sink(collect(&small));
        bad.sink(collect(&errors));
    });
    on_workers(&job, || assert_eq!((small.take(), errors.take()), (vec![1, 3], vec!["x"])));
}

#[test]
fn an_if_picks_stages_and_sinks() {
    for (mode, expected, logged) in [(0, [2, 4], vec![]), (1, [-1, -2], vec![1, 2]), (2, [1, 2], vec![])] {
        let (out, log) = (Collected::new(), Collected::new());
        let job = stream!({
            let numbers = source(iter([1, 2]));
            let chosen = if mode == 0 {
                numbers.map(|n| n * 2).uid("change")
            } else if mode == 1 {
                numbers.sink(collect(&log));
                numbers.map(|n: i32| -n).uid("change")
            } else {
                numbers
            };
            chosen.sink(collect(&out));
        });
        on_workers(&job, || assert_eq!((out.take(), log.take()), (expected.to_vec(), logged.clone())));
    }
}

#[test]
fn a_branch_that_is_not_taken_costs_no_clone() {
    static CLONES: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Clone for Counted {
        fn clone(&self) -> Self {
            CLONES.fetch_add(1, Ordering::Relaxed);
            Counted
        }
    }
    for (debug, clones) in [(None, 0), (Some(Collected::new()), 4)] {
        let job = stream!({
            let records = source(iter(0..4)).map(|_| Counted);
            records.sink(for_each(drop));
            if let Some(log) = &debug {
                records.sink(collect(log));
            }
        });
        on_workers(&job, || assert_eq!(CLONES.swap(0, Ordering::Relaxed), clones));
    }
}

#[test]
fn each_stage_has_its_own_line_and_name() {
    let first = line!() + 2;
    let job = stream!({
        source(iter(0..1))
            .map(|n| n + 1) // The comment keeps the chain on several lines.
            .name("next")
            .filter(|n| *n > 0)
            .sink(stdout())
            .uid("print");
    });
    let found = Vec::from_iter(stages(&job).iter().map(|stage| format!("{} {}", stage["name"], stage["line"])));
    let expected = [("source", 0), ("next", 1), ("filter", 3), ("print", 4)];
    assert_eq!(found, expected.map(|(name, line)| format!("{name:?} {}", first + line)));
}

#[test]
fn a_derived_uid_follows_the_code_and_not_the_names_or_the_layout() {
    let uid = |job: Job| stages(&job)[1]["uid"].clone();
    let original = uid(stream!({
        source(iter(0..9u8)).key_by(|n| n % 2).map(|n| n + 1).sink(stdout());
    }));
    #[rustfmt::skip]
    let renamed = uid(stream! {
        let digits = source(iter(0..9u8));
        digits.key_by(|n| n%2).map(|n| { n + 1 },).name("next").sink(stderr());
    });
    let rekeyed = uid(stream!({
        source(iter(0..9u8)).key_by(|n| n % 3).map(|n| n + 1).sink(stdout());
    }));
    assert_eq!(original, renamed);
    assert_ne!(original, rekeyed);
}

#[test]
fn a_panic_names_its_stage_and_line() {
    let line = line!() + 2;
    let job = stream!({
        source(iter(0..9u8)).rebalance().inspect(|n| assert!(*n < 5, "too big")).sink(for_each(drop));
    });
    let error = job.run(&Options::default().with_parallelism(2)).unwrap_err().to_string();
    assert!(error.starts_with(&format!("inspect ({}:{line}) panicked: too big", file!())), "{error}");
}
