//! Queries of a running job's state.

use crate::support::*;
use millstream::JobHandle;
use millstream::prelude::*;
use std::time::{Duration, Instant};

fn start(tape: &Tape<(String, i64)>, sink: &Turnstile, options: &Options) -> JobHandle {
    let job = stream!({
        let visits = source(tape.clone().watermarks(|visit| visit.1, monotonous())).uid("in").key_by(|visit| &visit.0);
        visits.fold(0u64, |count, _| *count += 1).uid("counts").sink(sink.clone());
        visits.window(tumbling(hours(1))).aggregate(count()).uid("hourly").sink(for_each(drop));
    });
    job.spawn(options)
}

fn until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "the job makes no progress");
        std::thread::yield_now();
    }
}

#[test]
fn state_and_windows_are_read_from_memory_and_from_disk() -> Result {
    for (parallelism, state_memory) in [(1, None), (3, None), (3, Some(1))] {
        let mut options = Options::default().with_parallelism(parallelism);
        options.state_memory = state_memory;
        let visits = (0..50).flat_map(|user| vec![(format!("user {user}"), 7); user]);
        let (tape, sink) = (Tape::new(visits), Turnstile::default());
        sink.allow(u64::MAX);
        let handle = start(&tape, &sink, &options);
        let (counts, hourly) = (handle.state::<String, u64>("counts")?, handle.windows::<String, u64>("hourly")?);
        assert_eq!(counts.get("nobody").wait()?, None);
        until(|| sink.passed() == 49 * 25);
        for user in 1..50 {
            let name = format!("user {user}");
            assert_eq!(counts.get(&name).wait()?, Some(user));
            until(|| hourly.get(&name).wait().unwrap() == [(0, user)]);
        }
        assert_eq!(hourly.get("user 0").wait()?, []);
        tape.end();
        handle.wait()?;
        assert_has(counts.get("user 1").wait().unwrap_err(), "has ended");
    }
    Ok(())
}

#[test]
fn a_query_is_answered_while_records_are_stuck() -> Result {
    let (tape, sink) = (Tape::new(vec![("a".to_owned(), 0); 200_000]), Turnstile::default());
    sink.allow(10);
    let handle = start(&tape, &sink, &Options::default().with_parallelism(2));
    until(|| sink.passed() >= 10);
    assert_eq!(handle.state::<String, u64>("counts")?.get("a").wait()?, Some(sink.passed()));
    Ok(())
}

#[test]
fn a_wrong_uid_or_type_names_both_sides() {
    let handle = start(&Tape::new([]), &Turnstile::default(), &Options::default());
    assert_has(
        handle.state::<String, u64>("count").unwrap_err(),
        "the uid `count`; those with state are `in`, `counts`",
    );
    assert_has(handle.state::<String, u32>("counts").unwrap_err(), "keeps `u64`, but the query asks for `u32`");
    assert_has(handle.state::<u8, u64>("counts").unwrap_err(), "keys of the form `string`, but the query's are `u8`");
    assert_has(handle.state::<String, u64>("hourly").unwrap_err(), "query it with `windows`");
    assert_has(handle.state::<String, u64>("in").unwrap_err(), "cannot be queried");
}
