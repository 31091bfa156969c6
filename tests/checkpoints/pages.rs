//! State that is stored in pages: maps, lists, the long buffers of windows and joins, and large solution sets.

use crate::support::*;
use millstream::prelude::*;
use millstream::process::{ListState, MapState};
use millstream::simulator::Simulator;
use millstream::testing::Driver;
use millstream::window::triggers;
use millstream_engine::host::SteppedJob;

const COUNTS: MapState<u32, u32> = MapState::new("counts");
const QUEUE: ListState<u32> = ListState::new("queue");

/// Counts each value in a map and queues it. Emits the count, the sizes of both, and what has waited for 50 others.
#[derive(Clone)]
pub struct Tally;

type Tallied = (u32, u32, u64, u64, Option<u32>);

impl KeyedProcess for Tally {
    type Key = u32;
    type In = (u32, u32);
    type Out = Tallied;
    type State = ();

    fn on_record(
        &self,
        (key, value): (u32, u32),
        _: &mut Option<()>,
        context: &mut KeyedContext<u32, Tallied>,
    ) -> Result {
        let count = COUNTS.get(context, &value)?.unwrap_or(0) + 1;
        COUNTS.insert(context, &value, &count)?;
        QUEUE.push(context, &value)?;
        let waited = QUEUE.len(context)?.checked_sub(51).map(|index| QUEUE.get(context, index)).transpose()?.flatten();
        context.emit((key, count, COUNTS.len(context)?, QUEUE.len(context)?, waited));
        Ok(())
    }
}

/// Runs any callback on the key 0.
#[derive(Clone)]
struct Calling(fn(u32, &mut KeyedContext<u32, u32>) -> Result);

impl KeyedProcess for Calling {
    type Key = u32;
    type In = u32;
    type Out = u32;
    type State = ();

    fn on_record(&self, number: u32, _: &mut Option<()>, context: &mut KeyedContext<u32, u32>) -> Result {
        self.0(number, context)
    }
}

fn outcome_of(callback: fn(u32, &mut KeyedContext<u32, u32>) -> Result) -> Result<(Vec<u32>, u64), String> {
    let fragment = stream!(|numbers: Stream<u32>| numbers.key_by(|_| 0).process(Calling(callback)));
    let (driver, numbers, output) = Driver::start(fragment).unwrap();
    numbers.push_untimed(100);
    output.records().map(|records| (records, driver.stats().keys)).map_err(|error| error.to_string())
}

#[test]
fn a_loop_over_a_map_may_emit_and_set_values_and_an_emptied_key_is_forgotten() {
    let outcome = outcome_of(|count, context| {
        (0..count).try_for_each(|key| COUNTS.insert(context, &key, &key).map(drop))?;
        for entry in COUNTS.iter(context) {
            let (key, value) = entry?;
            COUNTS.insert(context, &key, &(value * 2))?;
        }
        COUNTS.retain(context, |key, _| key >= 98)?;
        for entry in COUNTS.iter(context) {
            context.emit(entry?.1);
        }
        assert!(COUNTS.remove(context, &98)? && !COUNTS.remove(context, &98)? && COUNTS.contains_key(context, &99)?);
        COUNTS.clear(context)?;
        QUEUE.push(context, &1)?;
        QUEUE.push(context, &2)?;
        QUEUE.set(context, 1, &3)?;
        assert_eq!(
            [QUEUE.pop_back(context)?, QUEUE.pop_front(context)?, QUEUE.pop_back(context)?],
            [Some(3), Some(1), None]
        );
        Ok(())
    });
    assert_eq!(outcome.map(|(records, keys)| (sorted(records), keys)), Ok((vec![196, 198], 0)));
    assert_eq!(outcome_of(|number, context| QUEUE.push(context, &number)), Ok((vec![], 1)));
}

#[test]
fn each_misuse_of_a_collection_is_an_error_that_names_it() {
    let growing = outcome_of(|_, context| {
        QUEUE.push(context, &1)?;
        QUEUE.iter(context).try_for_each(|item| QUEUE.push(context, &item?))
    });
    assert_has(growing.unwrap_err(), "`queue` gained or lost an entry while `iter` was reading it");
    assert_has(
        outcome_of(|index, context| QUEUE.set(context, index.into(), &1)).unwrap_err(),
        "`queue` has no item 100",
    );
    let other_value = outcome_of(|_, context| {
        COUNTS.insert(context, &1, &1)?;
        MapState::<u32, String>::new("counts").get(context, &1).map(drop)
    });
    assert_has(other_value.unwrap_err(), "an entry of its state `counts` does not fit its type");
    let other_key = outcome_of(|_, context| {
        COUNTS.insert(context, &1, &1)?;
        MapState::<String, u32>::new("counts").get(context, "1").map(drop)
    });
    assert_has(other_key.unwrap_err(), "`counts` was written as a map with another type of key");
    let nested = outcome_of(|_, context| {
        COUNTS.insert(context, &1, &1)?;
        let mut inner = Ok(0);
        COUNTS.retain(context, |_, _| std::mem::replace(&mut inner, QUEUE.len(context)).is_ok())?;
        inner.map(drop)
    });
    assert_has(nested.unwrap_err(), "cannot be used in the closure of `retain`");
}

#[test]
fn a_time_to_live_clears_the_collections_of_a_key_with_no_other_state() {
    let fragment = stream!(|values: Stream<(u32, u32), EventTime>| {
        values.key_by(|value| value.0).expire_after(millis(10)).process(Tally).map(|tallied| (tallied.1, tallied.3))
    });
    let (driver, values, output) = Driver::start(fragment).unwrap();
    // The third record finds the state expired before the watermark says so.
    for time in [0, 9, 19, 20] {
        values.push((1, 7), time);
    }
    assert_eq!(output.records().unwrap(), [(1, 1), (2, 2), (1, 1), (2, 2)]);
    values.watermark(29);
    assert_eq!(driver.stats().keys, 0);
    values.push((1, 7), 30);
    assert_eq!(output.records().unwrap(), [(1, 1)]);
}

fn tally(tape: &Tape<(u32, u32)>, output: &Collected<Tallied>) -> Job {
    let tape = tape.clone();
    stream!({
        source(tape).key_by(|value| value.0).process(Tally).uid("tally").sink(collect(output));
    })
}

#[test]
fn collections_restore_at_any_parallelism_with_or_without_a_budget() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new([]), Collected::new());
    let starts = [(2, None), (3, Some(1)), (1, Some(20_000)), (4, Some(20_000)), (2, None), (1, None)];
    for (count, (parallelism, budget)) in (1u32..).zip(starts) {
        rig.settings.state_memory = budget;
        let mut run = rig.start(&tally(&tape, &output), parallelism).unwrap();
        for values in [0..150, 150..300] {
            tape.append(values.flat_map(|value| (0..5).map(move |key| (key, value))));
            run.settle().unwrap();
            rig.checkpoint(&mut run);
        }
        rig.latest().verify().unwrap();
        let expected = (0..5).flat_map(|key| {
            (0..300u32).map(move |value| {
                let queued = (count - 1) * 300 + value + 1;
                (key, count, queued.min(300).into(), queued.into(), queued.checked_sub(51).map(|index| index % 300))
            })
        });
        assert_eq!(output.take_sorted(), sorted(expected.collect()));
    }
}

/// The bytes of a checkpoint after `all` records, and those of the next after `one` more.
fn checkpoint_sizes<T: Clone + Send + Sync + 'static>(
    job: impl FnOnce(&Tape<T>) -> Job,
    all: Vec<T>,
    one: T,
) -> (u64, u64) {
    let (mut rig, tape) = (Rig::new(), Tape::new([]));
    let mut run: SteppedJob = rig.start(&job(&tape), 1).unwrap();
    let [first, second] = [all, vec![one]].map(|records| {
        tape.append(records);
        run.settle().unwrap();
        rig.checkpoint(&mut run)
    });
    (first, second)
}

#[test]
fn a_checkpoint_writes_little_of_one_large_key_that_has_changed_a_little() {
    // A window moves its records to pages when their number is a multiple of that of a page.
    const RECORDS: u32 = 120 * 512;
    let timed = |tape: &Tape<u32>| tape.clone().watermarks(|number: &u32| i64::from(*number), monotonous());
    let output = Collected::new();
    let window = |tape: &Tape<u32>| {
        let numbers = timed(tape);
        stream!({
            source(numbers)
                .key_by(|_| ())
                .window(session(days(1)))
                .process(|_, _, all| all.len())
                .map(|r| r.value)
                .sink(collect(&output));
        })
    };
    let join = |tape: &Tape<u32>| {
        let numbers = timed(tape);
        stream!({
            let (left, right) = source(numbers).split(|_| true);
            left.key_by(|_| ())
                .interval_join(right.key_by(|_| ()), Span::ZERO..=days(1))
                .inner(|_, _| 0)
                .sink(collect(&output));
        })
    };
    let pairs = (0..RECORDS).map(|value| (0, value)).collect();
    for (all, next) in [
        checkpoint_sizes(|tape| tally(tape, &Collected::new()), pairs, (0, 7)),
        checkpoint_sizes(window, (0..RECORDS).collect(), RECORDS),
        checkpoint_sizes(join, (0..RECORDS).collect(), RECORDS),
    ] {
        assert!(all > 4 * u64::from(RECORDS) && next < all / 25, "{next} of {all}");
    }
}

/// A key, a time and a number. Few keys have many records, up to 40 ms out of order, with many equal times.
pub type Dense = (u32, i64, u32);

fn dense(salt: u32, count: u32) -> Vec<Dense> {
    let mut random = fastrand::Rng::with_seed(salt.into());
    (0..count).map(|number| (random.u32(..2), i64::from(number / 2) + random.i64(0..40), number)).collect()
}

/// Depends on the order of the records.
pub fn digest(records: &[Dense]) -> u64 {
    records.iter().fold(0, |digest, record| digest.wrapping_mul(31).wrapping_add(record.2.into()))
}

#[test]
fn long_buffers_give_the_same_results_in_the_same_order_in_pages() {
    let results = |budget: Option<usize>, salt| {
        let fragment = stream!(|left: Stream<Dense, EventTime>, right: Stream<Dense>| {
            let joined = left
                .key_by(|record| record.0)
                .interval_join(right.key_by(|record| record.0), millis(60)..=millis(62))
                .full_outer(|a, b| (a.or(b).map_or(0, |any| any.0), a.map(|a| a.2), b.map(|b| b.2)));
            let sessions = left
                .filter(|record| record.1 % 25 > 1)
                .key_by(|record| record.0)
                .window(session(millis(2)))
                .allowed_lateness(millis(30))
                .process(|_, _, records| digest(records));
            let early = left
                .key_by(|record| record.0)
                .window(sliding(millis(200), millis(100)))
                .trigger(triggers::on_count(70))
                .process(|_, _, records| digest(records));
            let both = left
                .key_by(|record| record.0)
                .window_join(right.key_by(|record| record.0), tumbling(millis(150)))
                .co_group(|left, right| digest(left) ^ digest(right).rotate_left(7));
            let windows =
                sessions.union(early).union(both).map(|result| (result.key, result.window.start, result.value));
            (joined, windows)
        });
        let setup = budget.into_iter().fold(Driver::setup(), |setup, bytes| setup.with_state_memory(bytes));
        let (driver, (left, right), (joined, windows)) = setup.start(fragment).unwrap();
        for (a, b) in dense(salt, 900).into_iter().zip(dense(salt + 100, 900)) {
            left.push(a, a.1);
            right.push(b, b.1);
            if a.2 % 50 == 0 {
                left.watermark(i64::from(a.2 / 2) - 1);
                right.watermark(i64::from(a.2 / 2) - 1);
            }
        }
        left.end();
        right.end();
        assert_eq!(driver.stats().keys, 0);
        let mut joined = joined.records().unwrap();
        joined.sort_by_key(|result| result.0);
        (joined, sorted(windows.records().unwrap()))
    };
    for salt in 0..3 {
        let expected = results(None, salt);
        assert!(expected.0.len() > 1000 && expected.1.len() > 30);
        assert_eq!(results(Some(1), salt), expected);
        assert_eq!(results(Some(100_000), salt), expected);
    }
}

#[test]
fn windows_and_joins_that_have_ended_leave_no_page() {
    let (mut rig, tape, output) = (Rig::new(), Tape::new(dense(1, 600)), Collected::new());
    rig.settings.state_memory = Some(100_000);
    let records = tape.clone().watermarks(|record: &Dense| record.1, out_of_order(millis(40)));
    let job = stream!({
        let all = source(records);
        let (left, right) = all.split(|record| record.2 % 3 == 0);
        left.key_by(|r| r.0)
            .interval_join(right.key_by(|r| r.0), Span::ZERO..=seconds(1))
            .inner(|_, _| 0)
            .sink(collect(&output));
        all.key_by(|r| r.0)
            .window(tumbling(seconds(1)))
            .trigger(triggers::on_count(1000))
            .process(|_, _, records| digest(records))
            .map(|result| result.value)
            .sink(collect(&output));
    });
    let mut run = rig.start(&job, 2).unwrap();
    let has_pages = |rig: &Rig| rig.storage.files().iter().any(|(name, _)| name.starts_with("pages-"));
    rig.checkpoint(&mut run);
    assert!(has_pages(&rig));
    tape.append([(0, 10_000, 1)]);
    run.settle().unwrap();
    let savepoint = rig.savepoint(run);
    assert!(savepoint.bytes() < 1000, "{savepoint}");
}

#[test]
fn pages_are_exact_in_the_simulator() {
    let seeds = 0..std::env::var("MILLSTREAM_SEEDS").map_or(20, |count| count.parse().unwrap());
    Simulator::new(seeds).assert_same_output(|output| {
        stream!({
            let all = source(iter(dense(2, 240)).watermarks(|record| record.1, out_of_order(millis(40))));
            all.map(|r| (r.0, r.2 % 70))
                .key_by(|value| value.0)
                .process(Tally)
                .map(|tallied| ('t', tallied.0, tallied.1, tallied.2 * 1000 + tallied.3))
                .sink(output.sink());
            all.key_by(|r| r.0)
                .window(session(millis(3)))
                .process(|_, _, records| (records.len() as u32, records.iter().map(|r| u64::from(r.2)).sum()))
                .map(|result| ('s', result.key, result.value.0, result.value.1))
                .sink(output.sink());
            let (left, right) = all.split(|record| record.2 % 3 != 0);
            left.key_by(|r| r.0)
                .interval_join(right.key_by(|r| r.0), millis(60)..=millis(61))
                .left_outer(|a, b| ('j', a.0, a.2, b.map_or(u64::MAX, |b| b.2.into())))
                .sink(output.sink());
        })
    });
}

/// The distance of each vertex from the first, and the vertices that are reached, on a ring with some short cuts.
fn distances(output: &Collected<(u32, u32)>) -> Job {
    let edges =
        || iter((0..600u32).flat_map(|from| [(from, (from + 1) % 600), (from, from * 7 % 600)]).collect::<Vec<_>>());
    let relax = stream!(|reached: Stream<(u32, u32)>, edges: Stream<(u32, u32)>| {
        reached.key_by(|r| r.0).hash_join(edges.key_by(|edge| edge.0), |r, edge| (edge.1, r.1 + 1))
    });
    let visit = stream!(|work: Stream<(u32, Option<u32>)>| {
        let new = work.filter_map(|(vertex, entry)| entry.is_none().then_some(vertex));
        (new, new.flat_map(|vertex| [(vertex * 2 + 1) % 601, (vertex * vertex + 2) % 601]))
    });
    stream!({
        let links = source(edges());
        source(iter((0..600).map(|vertex| (vertex, vertex.min(1) * 1000)).collect::<Vec<_>>()))
            .key_by(|reached| reached.0)
            .iterate_delta(links, |new, old| new.1 < old.1, relax)
            .sink(collect(output));
        source(iter([0u32]))
            .key_by(|vertex| *vertex)
            .iterate_workset(source(iter([1u32])).key_by(|vertex| *vertex), visit)
            .map(|vertex| (vertex + 1000, 0))
            .sink(collect(output));
    })
}

#[test]
fn a_solution_set_on_disk_restores_from_any_round_with_or_without_a_budget() {
    let output = Collected::new();
    distances(&output).run(&Options::default()).unwrap();
    let expected = output.take_sorted();
    assert!(expected.len() > 900);
    let (mut with_pages, mut random) = (0, fastrand::Rng::with_seed(19));
    for _ in 0..6 {
        let mut rig = Rig::new();
        for is_last in [false, false, false, true] {
            rig.settings.state_memory = [None, Some(1), Some(30_000)][random.usize(..3)];
            let mut run = rig.launch(&distances(&output), random.usize(1..4)).unwrap();
            if is_last {
                end(run);
                break;
            }
            for _ in 0..random.usize(..6) {
                for actor in run.awake_actors() {
                    run.step_actor(actor);
                }
            }
            run.request_checkpoint();
            rig.step_until_checkpoint(&mut run);
            with_pages += u32::from(rig.storage.files().iter().any(|(name, _)| name.starts_with("pages-")));
        }
        // The sink is not transactional, and a loop may have ended before a crash.
        let mut found = output.take_sorted();
        found.dedup();
        assert_eq!(found, expected);
    }
    assert!(with_pages > 3);
}
