//! Files that arrive together hold time back together, whichever workers read them.

use crate::support::{folder_of, stepped};
use crate::{eventually, workers};
use millstream::prelude::*;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

const HOURS: i64 = 24;
const RECORDS: u64 = 2400;

/// A hidden folder of hourly files, each in order.
fn staged_day() -> TempDir {
    let hour = |hour: i64| String::from_iter((0..100).map(|n| format!("{}\n", hour * 3_600_000 + n * 36_000)));
    let files = Vec::from_iter((0..HOURS).map(|n| (format!(".day/{n:02}.jsonl"), hour(n))));
    folder_of(&Vec::from_iter(files.iter().map(|(name, text)| (&**name, text))))
}

fn move_in(folder: &Path) {
    fs::rename(folder.join(".day"), folder.join("day")).unwrap();
}

fn hourly_counts(folder: &Path, follows: bool, read: &Collected<i64>, counts: &Collected<u64>) -> Job {
    let input = files::jsonl::<i64>(folder);
    let input =
        if follows { input.follow().poll_every(millis(5)).boxed() } else { input.watch_every(millis(5)).boxed() };
    stream!({
        let times = source(input.watermarks(|time| *time, out_of_order(minutes(10))));
        times.sink(collect(read));
        times
            .key_by(|time| time % 7)
            .window(tumbling(hours(1)))
            .aggregate(count())
            .map(|r| r.value)
            .sink(collect(counts));
    })
}

/// `LIVE_FOLDER_RUNS` sets how often each kind of source is run.
#[test]
fn a_day_that_is_moved_in_has_no_late_record_on_real_workers() {
    let runs = std::env::var("LIVE_FOLDER_RUNS").map_or(7, |runs| runs.parse().unwrap());
    for (run, follows) in (0..runs).flat_map(|run| [(run, false), (run, true)]) {
        let (folder, read, counts) = (staged_day(), Collected::new(), Collected::new());
        fs::write(folder.path().join("start.jsonl"), "-1\n").unwrap();
        let running = hourly_counts(folder.path(), follows, &read, &counts).spawn(&workers(2 + run % 7));
        eventually(|| read.len() == 1);
        // A followed file that is still there would hold time back by itself.
        fs::remove_file(folder.path().join("start.jsonl")).unwrap();
        move_in(folder.path());
        eventually(|| read.len() as u64 == 1 + RECORDS);
        running.drain();
        running.wait().unwrap();
        assert_eq!(counts.take().iter().sum::<u64>(), 1 + RECORDS, "run {run}, following: {follows}");
    }
}

#[test]
fn a_day_that_is_moved_in_has_no_late_record_however_the_workers_take_turns() {
    for seed in 0..28 {
        let (folder, read, counts) = (staged_day(), Collected::new(), Collected::new());
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), stepped(64));
        let job = hourly_counts(folder.path(), seed % 2 == 1, &read, &counts);
        let mut run = rig.start(&job, 2 + seed as usize % 7);
        rig.tick(&mut run).unwrap();
        move_in(folder.path());
        rig.clock.advance(seconds(1));
        // One worker goes on for as long as it can, and so gets far ahead.
        while let Some(actor) = random.choice(run.awake_actors()) {
            while run.step_actor(actor) && random.u8(..50) > 0 {}
        }
        rig.tick(&mut run).unwrap();
        assert!(follows_or_has_fired(seed, &counts), "seed {seed}");
        run.control().drain();
        run.settle().unwrap();
        assert_eq!(counts.take().iter().sum::<u64>(), RECORDS, "seed {seed}");
    }
}

/// The first hour's followed file never ends, so it keeps every window open.
fn follows_or_has_fired(seed: u64, counts: &Collected<u64>) -> bool {
    seed % 2 == 1 || counts.len() as i64 == 7 * (HOURS - 1)
}

#[test]
fn thirty_daily_files_give_the_same_windows_in_bounded_state_on_one_and_four_workers() {
    let day = |day: i64| String::from_iter((0..480).map(|n| format!("{}\n", day * 86_400_000 + n * 180_000)));
    let files = Vec::from_iter((0..30).map(|n| (format!("{n:02}.jsonl"), day(n))));
    let folder = folder_of(&Vec::from_iter(files.iter().map(|(name, text)| (&**name, text))));
    for parallelism in [1, 4] {
        let (mut rig, counts, mut most_keys) = (stepped(16), Collected::new(), 0);
        let input = files::jsonl::<i64>(folder.path());
        let job = stream!({
            source(input.watermarks(|time| *time, monotonous().aligned("days", hours(6))))
                .key_by(|time| time / 3_600_000)
                .window(tumbling(hours(1)))
                .process(|_, _, times| times.len())
                .map(|r| (r.key, r.value))
                .sink(collect(&counts));
        });
        let mut run = rig.start(&job, parallelism);
        while run.step() {
            most_keys = most_keys.max(run.stats().iter().map(|stats| stats.keys).sum());
        }
        assert_eq!(counts.take_sorted(), Vec::from_iter((0..30 * 24).map(|hour| (hour, 20))));
        assert!((1..60).contains(&most_keys), "{most_keys} of 720 windows were open on {parallelism} workers");
    }
}
