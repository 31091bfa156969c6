use crate::{Counter, Tap, wait_until, workers};
use millstream::ErrorKind;
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use millstream::testing::Driver;

#[test]
fn a_stalled_sink_stops_an_endless_source_within_a_bound_in_bytes() -> Result {
    const RECORD_BYTES: usize = 10_000;
    for parallelism in [1, 4] {
        let (read, tap) = (Counter::default(), Tap::default());
        let (counter, sink) = (read.clone(), tap.clone());
        let job = stream!({
            source(iter_splits([0u64.., 0..]).endless())
                .inspect(|_| counter.raise())
                .map(|n| (n, "x".repeat(RECORD_BYTES)))
                .key_by(|record| record.0)
                .map(|record| record)
                .rebalance()
                .sink(sink);
        });
        // The driver returns only when nothing moves any more.
        let driver = Driver::setup().with_parallelism(parallelism).start_job(&job)?;
        for allowed in [1000, 2000] {
            tap.allow(allowed);
            driver.settle()?;
            assert!((allowed..allowed + parallelism + 1).contains(&tap.written.get()));
            // Two exchanges, with a megabyte and a batch for each receiver.
            assert!((read.get() - allowed) * RECORD_BYTES < parallelism * (3 << 20), "{} were read", read.get());
        }
    }
    Ok(())
}

#[test]
fn a_million_windows_wait_for_a_slow_sink_and_can_be_cancelled() {
    let (fired, tap) = (Counter::default(), Tap::default());
    let (counter, sink) = (fired.clone(), tap.clone());
    tap.allow(100);
    let job = stream!({
        source(iter(0..1_000_000u32).watermarks(|_| 0, monotonous()))
            .key_by(|key| *key)
            .window(tumbling(seconds(1)))
            .aggregate(count())
            .inspect(|_| counter.raise())
            .rebalance()
            .sink(sink);
    });
    let running = job.spawn(&workers(2));
    wait_until(|| tap.written.get() >= 100);
    running.cancel();
    assert_eq!(running.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(fired.get() < 100_000, "{} fired", fired.get());
}

#[test]
fn one_watermark_fires_windows_only_as_the_sink_takes_them_and_follows_the_last() -> Result {
    let (tap, later) = (Tap::default(), Collected::new());
    let (sink, totals) = (tap.clone(), collect(&later));
    let job = stream!({
        let counts = source(iter(0..10_000u32).watermarks(|_| 0, monotonous()))
            .key_by(|key| *key)
            .window(tumbling(seconds(1)))
            .aggregate(count());
        counts.sink(sink);
        counts.window_all(tumbling(seconds(1))).aggregate(count()).map(|w| w.value).sink(totals);
    });
    tap.allow(10);
    let driver = Driver::setup().start_job(&job)?;
    assert_eq!((tap.written.get(), driver.stats_of("window").map(|stats| stats.keys)), (10, Some(9_990)));
    tap.allow(usize::MAX);
    driver.settle()?;
    assert_eq!((tap.written.get(), later.take(), driver.has_ended()), (10_000, vec![10_000], true));
    Ok(())
}

#[test]
fn ten_million_records_from_one_are_made_only_as_they_are_taken() {
    for parallelism in [1, 2] {
        let (made, tap) = (Counter::default(), Tap::default());
        let (counter, sink) = (made.clone(), tap.clone());
        tap.allow(100);
        let job = stream!({
            source(iter([10_000_000u64]))
                .flat_map(|count| 0..count)
                .inspect(|_| counter.raise())
                .rebalance()
                .sink(sink);
        });
        let running = job.spawn(&workers(parallelism));
        wait_until(|| tap.written.get() >= 100);
        running.cancel();
        assert_eq!(running.wait().unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(made.get() < 200_000, "{} were made", made.get());
    }
}

#[test]
fn cancellation_gets_through_an_expansion_that_never_ends_or_fills_anything() {
    let made = Counter::default();
    let counter = made.clone();
    let job = stream!({
        source(iter([0u64])).flat_map(|start| start..).sink(for_each(|_| counter.raise()));
    });
    let running = job.spawn(&workers(1));
    wait_until(|| made.get() > 10_000);
    running.cancel();
    assert_eq!(running.wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn an_endless_input_starves_neither_another_input_nor_another_split() -> Result {
    let tap = Tap::default();
    let (sink, quiet) = (tap.clone(), Collected::new());
    let rare = collect(&quiet);
    let job = stream!({
        // The first split stays furthest behind in time for ever.
        let splits = [0, 1].map(|time: i64| std::iter::repeat_n(time, if time == 0 { usize::MAX } else { 20 }));
        let busy = source(iter_splits(splits).endless().watermarks(|time| *time, monotonous()));
        let merged = busy.union(source(iter([2i64]).watermarks(|time| *time, monotonous())));
        merged.sink(sink);
        merged.filter(|time| *time > 0).sink(rare);
    });
    tap.allow(100_000);
    let _driver = Driver::setup().start_job(&job)?;
    assert_eq!(quiet.take_sorted(), [[1; 20].as_slice(), &[2]].concat());
    Ok(())
}

/// Never has a record, and counts how often it is asked.
#[derive(Clone)]
struct Silent(Counter);

impl Source for Silent {
    type Record = i64;
    type Reader = Silent;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("silence")
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("only".into())])
    }

    fn open(&self, _: &SplitId, _: Option<()>, _: &StageContext) -> Result<Silent> {
        Ok(self.clone())
    }
}

impl SplitReader for Silent {
    type Record = i64;
    type Position = ();

    fn read(&mut self) -> Result<Read<i64>> {
        self.0.raise();
        Ok(Read::Pending)
    }

    fn position(&self) {}
}

#[test]
fn an_idle_job_is_not_stepped_however_much_time_passes() -> Result {
    let polls = Counter::default();
    let silent = Silent(polls.clone());
    let job = stream!({
        source(silent.watermarks(|time| *time, monotonous()))
            .window_all(tumbling(seconds(1)))
            .aggregate(count())
            .sink(for_each(drop));
    });
    let driver = Driver::setup().with_parallelism(4).start_job(&job)?;
    // It wakes once, to name the split that holds time back.
    driver.advance_clock(minutes(1));
    let settled = polls.get();
    (0..100).for_each(|_| driver.advance_clock(minutes(1)));
    assert!(settled > 0 && polls.get() == settled, "{settled} polls became {}", polls.get());
    Ok(())
}

#[test]
fn the_maximum_rate_holds_over_all_sources_and_workers() {
    let (clock, read) = (millstream::runtime::ManualClock::default(), [Counter::default(), Counter::default()]);
    let [first, second] = read.clone();
    let job = stream!({
        source(iter_splits([0u64.., 0..])).sink(for_each(|_| first.raise()));
        source(iter(0u64..)).sink(for_each(|_| second.raise()));
    });
    let mut options = workers(2);
    (options.max_rate, options.clock) = (Some(100), Some(clock.clone().into()));
    let running = job.spawn(&options);
    for tick in 1..=90 {
        wait_until(|| read[0].get() + read[1].get() >= tick);
        assert_eq!(read[0].get() + read[1].get(), tick);
        clock.advance(millis(10));
    }
    drop(running);
    assert!(read[1].get() >= 20, "one source got {} of 90", read[1].get());
}
