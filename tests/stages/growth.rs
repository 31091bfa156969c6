//! The work for each record does not grow with the state of its key. These tests count work, not time.

use millstream::aggregate::folding;
use millstream::prelude::*;
use millstream::testing::Driver;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::cmp::Ordering;

// The driver steps its job on the thread of the test.
thread_local!(static WORK: Cell<u64> = const { Cell::new(0) });

fn count_work() {
    WORK.set(WORK.get() + 1);
}

fn work_of(run: impl FnOnce() -> Result) -> Result<u64> {
    WORK.set(0);
    run().map(|()| WORK.get())
}

#[track_caller]
fn assert_nearly_linear(few: u32, run: impl Fn(u32) -> Result) -> Result {
    let (less, more) = (work_of(|| run(few))?, work_of(|| run(10 * few))?);
    assert!(less >= few.into() && more <= 15 * less, "the work grew from {less} to {more}");
    Ok(())
}

/// It counts its comparisons.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
struct Tag(u32);

impl Ord for Tag {
    fn cmp(&self, other: &Tag) -> Ordering {
        count_work();
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Tag {
    fn partial_cmp(&self, other: &Tag) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Tag {
    fn eq(&self, other: &Tag) -> bool {
        self.cmp(other).is_eq()
    }
}

/// Uses each method that looks for a tag, and leaves the timer of each even tag at three times its number.
#[derive(Clone)]
struct MoveTimers;

impl KeyedProcess<Tag> for MoveTimers {
    type Key = ();
    type In = u32;
    type Out = (u32, Timestamp);
    type State = ();

    fn on_record(&self, n: u32, _: &mut Option<()>, context: &mut KeyedContext<(), Self::Out, Tag>) -> Result {
        let (tag, time) = (Tag(n), i64::from(n));
        context.tagged_event_timers(tag).move_to(4 * time);
        context.tagged_event_timers(tag).move_to(2 * time);
        assert_eq!(context.tagged_event_timers(tag).earliest(), Some(2 * time));
        context.tagged_event_timers(tag).postpone_to(3 * time);
        if n % 2 == 1 {
            context.tagged_event_timers(tag).cancel();
        }
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer<Tag>,
        _: &mut Option<()>,
        context: &mut KeyedContext<(), Self::Out, Tag>,
    ) -> Result {
        context.emit((timer.tag.0, timer.time));
        Ok(())
    }
}

#[test]
fn timers_are_moved_among_many_tags() -> Result {
    assert_nearly_linear(1_000, |tags| {
        let (_, input, output) = Driver::start(stream!(|counts: Stream<u32, EventTime>| {
            counts.flat_map(|count| 0..count).key_by(|_| ()).process(MoveTimers)
        }))?;
        input.push(tags, 0);
        input.end();
        assert!(output.records()?.into_iter().eq((0..tags).step_by(2).map(|n| (n, 3 * i64::from(n)))));
        Ok(())
    })
}

/// Counts records, and its calls as work.
fn counting() -> impl Aggregate<u32, Output = u32> {
    let merge = |total: &mut u32, more: &u32| {
        count_work();
        *total += more;
    };
    folding(0, move |total, _: &u32| merge(total, &1), merge).in_any_order()
}

/// Windows that are as long as the input, which has `each` records in each of its `slides`.
fn slide_over(slides: u32, each: u32, lateness: Span) -> Result {
    let (_, input, output) = Driver::start(stream!(|counts: Stream<u32, EventTime>| {
        counts
            .flat_map(move |count| 0..count)
            .window_all(sliding(millis(slides.into()), millis(1)))
            .allowed_lateness(lateness)
            .aggregate(counting())
            .map(|result| result.value)
    }))?;
    (0..slides).for_each(|time| input.push(each, time.into()));
    input.end();
    assert!(output.records()?.into_iter().eq((1..slides).chain((1..=slides).rev()).map(|panes| panes * each)));
    Ok(())
}

#[test]
fn a_long_sliding_window_does_not_merge_each_of_its_panes() -> Result {
    assert_nearly_linear(500, |slides| slide_over(slides, 1, Span::ZERO))?;
    assert_nearly_linear(500, |slides| slide_over(slides, 1, millis(5)))
}

#[test]
fn with_lateness_a_record_is_still_added_once() -> Result {
    let work = |each| work_of(|| slide_over(100, each, millis(5)));
    assert_eq!(work(11)? - work(1)?, 100 * 10);
    Ok(())
}

const KEPT: i64 = 3_000;

/// How many of the items have another address, and so were moved in memory.
fn moved(before: &[usize], after: &[usize]) -> usize {
    assert_eq!((before.len(), after.len()), (KEPT as usize, KEPT as usize));
    before.iter().zip(after).filter(|(before, after)| before != after).count()
}

#[test]
fn a_record_in_the_middle_of_a_join_moves_few_others() -> Result {
    let (_, (probes, kept), output) = Driver::start(stream!(|probes: Stream<(), EventTime>, kept: Stream<bool>| {
        probes
            .key_by(|_| ())
            .interval_join(kept.key_by(|_| ()), Span::ZERO..=hours(1))
            .inner(|_, is_old| is_old.then_some(std::ptr::from_ref(is_old).addr()))
            .flat_map(|address| address)
    }))?;
    let addresses = || {
        probes.push((), 0);
        output.records()
    };
    (0..KEPT).for_each(|time| kept.push(true, time));
    let before = addresses()?;
    kept.push(false, KEPT / 2);
    assert!(moved(&before, &addresses()?) < 100);
    Ok(())
}

#[test]
fn a_session_in_the_middle_of_many_moves_few_others() -> Result {
    let (sender, seen) = std::sync::mpsc::channel();
    let note_address = move |state: &mut u8, _: &()| sender.send(std::ptr::from_ref(state).addr()).unwrap();
    let (driver, input, _) = Driver::start(stream!(|records: Stream<(), EventTime>| {
        records.window_all(session(millis(2))).aggregate(folding(0, note_address, |_, _| ()))
    }))?;
    let addresses = || {
        (0..KEPT).for_each(|session| input.push((), 10 * session));
        driver.settle().map(|()| Vec::from_iter(seen.try_iter()))
    };
    addresses()?;
    let before = addresses()?;
    input.push((), 5 * KEPT + 5);
    driver.settle()?;
    seen.try_recv()?;
    assert!(moved(&before, &addresses()?) < 100);
    Ok(())
}
