use crate::{Counter, Tap, wait_until, workers};
use millstream::connectors::channels;
use millstream::prelude::*;
use millstream::runtime::source::{OutOfOrder, Watermarks};
use millstream::testing::Driver;

/// The start and count of each window of 10 ms.
fn counts() -> impl Fragment<i64, (Timestamp, u64), EventTime> {
    stream!(|times: Stream<i64>| {
        times
            .key_by(|_| 0u8)
            .window(tumbling(millis(10)))
            .aggregate(count())
            .name("counts")
            .map(|w| (w.window.start, w.value))
    })
}

fn counting(
    times: impl Source<Record = i64>,
    watermarks: Watermarks<OutOfOrder>,
) -> (Job, Collected<(Timestamp, u64)>) {
    let windows = Collected::new();
    let sink = collect(&windows);
    let job = stream!({
        source(times.watermarks(|time| *time, watermarks)).apply(counts()).sink(sink);
    });
    (job, windows)
}

#[test]
fn subtasks_with_no_split_hold_no_window_back() -> Result {
    let (sender, times) = channel(8);
    let (job, windows) = counting(times, monotonous());
    let running = job.spawn(&workers(4));
    [1, 2, 15, 25].into_iter().try_for_each(|time| sender.send(time))?;
    wait_until(|| windows.len() == 2);
    assert_eq!(windows.take(), [(0, 2), (10, 1)]);

    // The last window stayed open for this.
    sender.send(26)?;
    drop(sender);
    assert_eq!((running.wait()?.late_records(), windows.take()), (0, vec![(20, 2)]));
    Ok(())
}

#[test]
fn a_stalled_sink_makes_no_split_idle() -> Result {
    let (senders, times) = channels(2, 100);
    let tap = Tap::default();
    let sink = tap.clone();
    let job = stream!({
        let times = source(times.watermarks(|time: &i64| *time, monotonous().idle_after(seconds(1))));
        times.sink(sink);
        times.apply(counts()).sink(for_each(drop));
    });
    tap.allow(1);
    let driver = Driver::setup().start_job(&job)?;
    // Both splits have been found empty. Then one runs far ahead, while the other's records wait behind the stall.
    [1000, 2000].into_iter().try_for_each(|time| senders[0].send(time))?;
    driver.settle()?;
    (0..50).try_for_each(|time| senders[1].send(time))?;
    (0..50).for_each(|_| driver.advance_clock(millis(100)));
    tap.allow(usize::MAX);
    driver.settle()?;
    assert_eq!((tap.written.get(), driver.stats().late_records), (52, 0));
    Ok(())
}

#[test]
fn back_pressure_does_not_count_towards_idleness_in_mid_stream() -> Result {
    let tap = Tap::default();
    let sink = tap.clone();
    let (driver, input, output) = Driver::start(stream!(|times: Stream<i64>| {
        times.filter(|time| *time < 0).sink(sink);
        times.filter(|time| *time >= 0).assign_timestamps(|time| *time, monotonous().idle_after(seconds(1)))
    }))?;
    tap.allow(1);
    driver.advance_clock(millis(201));
    input.push_untimed(-1);
    driver.advance_clock(seconds(5));
    tap.allow(2);
    assert_eq!(output.elements()?, []);
    driver.advance_clock(millis(1001));
    assert_eq!(output.elements()?, [millstream::testing::Emitted::Idle]);
    Ok(())
}

#[test]
fn a_silent_split_holds_time_back_until_it_is_idle() -> Result {
    for parallelism in [1, 2] {
        let (senders, times) = channels(2, 8);
        let (job, windows) = counting(times, monotonous().idle_after(seconds(1)));
        let driver = Driver::setup().with_parallelism(parallelism).start_job(&job)?;
        driver.advance_clock(millis(500));
        [1, 25].into_iter().try_for_each(|time| senders[0].send(time))?;
        driver.advance_clock(millis(500));
        assert_eq!(windows.take(), []);
        driver.advance_clock(millis(1));
        assert_eq!(windows.take(), [(0, 1)]);

        [3, 27].into_iter().try_for_each(|time| senders[1].send(time))?;
        drop(senders);
        driver.settle()?;
        assert_eq!((windows.take(), driver.stats().late_records), (vec![(20, 2)], 1));
    }
    Ok(())
}

#[test]
fn a_quiet_source_can_follow_the_wall_clock() -> Result {
    let (sender, times) = channel(8);
    let (job, windows) = counting(times, out_of_order(seconds(2)).advance_after(seconds(1)));
    let driver = Driver::setup().start_job(&job)?;
    sender.send(5)?;
    driver.settle()?;
    (0..10).for_each(|_| driver.advance_clock(millis(200)));
    assert_eq!(windows.take(), []);
    (0..2).for_each(|_| driver.advance_clock(millis(200)));
    assert_eq!(windows.take(), [(0, 1)]);
    Ok(())
}

/// The most windows that were open at once over 30 daily splits, after checking every result.
fn most_open_windows(parallelism: usize, watermarks: Watermarks<OutOfOrder>) -> Result<usize> {
    const DAY: i64 = 10_000;
    let (opened, fired, most) = (Counter::default(), Counter::default(), Counter::default());
    let (windows, peak) = (Collected::new(), most.clone());
    let (sink, closed) = (collect(&windows), fired.clone());
    let note = move |time: &i64| {
        if time % 10 == 0 {
            opened.raise();
            peak.0.fetch_max(opened.get() - closed.get(), std::sync::atomic::Ordering::SeqCst);
        }
    };
    let job = stream!({
        let days = iter_splits((0..30).map(|day| day * DAY..(day + 1) * DAY));
        source(days.watermarks(|time| *time, watermarks))
            .inspect(note)
            .apply(counts())
            .inspect(|_| fired.raise())
            .sink(sink);
    });
    let driver = Driver::setup().with_parallelism(parallelism).start_job(&job)?;
    assert_eq!(driver.stats().late_records, 0);
    assert_eq!(windows.take_sorted(), Vec::from_iter((0..30 * DAY).step_by(10).map(|start| (start, 10))));
    Ok(most.get())
}

#[test]
fn splits_that_run_ahead_are_paused_so_state_stays_bounded() -> Result {
    let aligned = || monotonous().aligned("days", millis(100));
    let (alone, together) = (most_open_windows(1, aligned())?, most_open_windows(4, aligned())?);
    assert!(alone < 1_000 && together < 1_500, "{alone} and {together} of 30000 windows were open at once");
    assert!(most_open_windows(4, monotonous())? > 2 * together);
    Ok(())
}

#[test]
fn sources_in_one_group_wait_for_each_other() -> Result {
    let (sender, slow) = channel::<i64>(8);
    let read = Counter::default();
    let counter = read.clone();
    let job = stream!({
        source(slow.watermarks(|time| *time, monotonous().aligned("both", seconds(1)))).sink(for_each(drop));
        source(iter(0..100_000i64).watermarks(|time| *time, monotonous().aligned("both", seconds(1))))
            .sink(for_each(|_| counter.raise()));
    });
    let driver = Driver::setup().with_parallelism(2).start_job(&job)?;
    assert!(read.get() < 100);
    sender.send(50_000)?;
    driver.settle()?;
    assert!((51_000..56_000).contains(&read.get()), "{}", read.get());
    drop(sender);
    driver.settle()?;
    assert_eq!(read.get(), 100_000);
    Ok(())
}

#[test]
fn more_splits_than_can_be_open_at_once_are_each_read_whole() -> Result {
    let (job, windows) = counting(iter_splits((0..200).map(|_| 0..100i64)), monotonous());
    assert_eq!(job.run(&workers(1))?.late_records(), 0);
    assert_eq!(windows.take(), Vec::from_iter((0..10).map(|window| (window * 10, 2000))));
    Ok(())
}

#[test]
fn one_record_from_the_far_future_makes_the_rest_late_unless_skew_is_limited() -> Result {
    const YEAR_2099: i64 = 4_070_908_800_000;
    let times = || iter([YEAR_2099].into_iter().chain(0..10_000));
    let (job, windows) = counting(times(), monotonous());
    let summary = job.run(&workers(1))?;
    let kept: u64 = windows.take().iter().map(|window| window.1).sum();
    let late = summary.stages.iter().find(|(stage, _)| &*stage.name == "counts").map(|(_, stats)| stats.late_records);
    assert_eq!((kept, late), (4096, Some(10_001 - 4096)));

    let (job, windows) = counting(times(), monotonous().max_future_skew(hours(1)));
    let summary = job.run(&workers(1))?;
    let future: u64 = summary.stages.iter().map(|(_, stats)| stats.future_records).sum();
    assert_eq!((summary.late_records(), future, windows.len()), (0, 1, 1001));
    Ok(())
}

/// Runs the test above in a process of its own, to see what its jobs print.
#[test]
fn late_and_far_future_records_are_reported_on_stderr() -> Result {
    let test = "event_time::one_record_from_the_far_future_makes_the_rest_late_unless_skew_is_limited";
    let run = std::process::Command::new(std::env::current_exe()?).args([test, "--exact", "--nocapture"]).output()?;
    let printed = String::from_utf8(run.stderr)?;
    let has_line = |start: &str, end: &str| printed.lines().any(|line| line.contains(start) && line.ends_with(end));
    assert!(has_line(&format!("counts ({}:", file!()), "dropped 5905 late records"), "{printed}");
    assert!(has_line("source (", "kept 1 far-future record from moving the watermark"), "{printed}");
    Ok(())
}

#[test]
fn subtasks_with_no_split_do_not_end_event_time_while_the_others_are_idle() -> Result {
    for parallelism in [1, 2, 4] {
        let (sender, times) = channel(8);
        let (job, windows) = counting(times, monotonous().idle_after(seconds(1)));
        let driver = Driver::setup().with_parallelism(parallelism).start_job(&job)?;
        sender.send(1)?;
        driver.settle()?;
        driver.advance_clock(seconds(2));
        [2, 25].into_iter().try_for_each(|time| sender.send(time))?;
        driver.settle()?;
        assert_eq!((windows.take(), driver.stats().late_records), (vec![(0, 2)], 0));
        drop(sender);
        driver.settle()?;
        assert_eq!(windows.take(), [(20, 1)]);
    }
    Ok(())
}

#[test]
fn a_source_that_has_ended_does_not_end_event_time_while_another_is_idle() -> Result {
    for parallelism in [1, 3] {
        let ((sender, live), windows) = (channel(8), Collected::new());
        let job = stream!({
            let history = source(iter([1i64]).watermarks(|time| *time, monotonous())).key_by(|time| *time).dedup();
            let live = source(live.watermarks(|time| *time, monotonous().idle_after(seconds(1))));
            history.union(live).apply(counts()).sink(collect(&windows));
        });
        let driver = Driver::setup().with_parallelism(parallelism).start_job(&job)?;
        driver.advance_clock(seconds(2));
        [2, 25].into_iter().try_for_each(|time| sender.send(time))?;
        driver.settle()?;
        assert_eq!((windows.take(), driver.stats().late_records), (vec![(0, 2)], 0));
        drop(sender);
        driver.settle()?;
        assert_eq!((windows.take(), driver.has_ended()), (vec![(20, 1)], true));
    }
    Ok(())
}
