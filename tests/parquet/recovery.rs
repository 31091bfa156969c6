//! Checkpoints, kills, input that moves or keeps coming, and the simulator.

use crate::services::process::{JobProcess, flags_of_round, serve_if_child};
use crate::services::{Events, assert_says, checkpointing, until};
use crate::support::{Tick, debugged, parts, read, written_by};
use millstream::prelude::*;
use millstream::simulator::Simulator;
use millstream::testing::Driver;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

fn ticks(count: u32, group: u32) -> TempDir {
    written_by(&format!(
        "import os; os.mkdir('in')
pq.write_table(pa.table(dict(id=range({count}), name=[f'n{{n % 7}}' for n in range({count})])), 'in/a.parquet',
    row_group_size={group}, data_page_size=200, write_batch_size=30)"
    ))
}

fn copying(folder: String) -> Job {
    let folder = Path::new(&folder);
    stream!({
        source(files::parquet::<Tick>(folder.join("in"))).key_by(|tick| tick.id).sink(
            files::parquet_dir(folder.join("out")).roll_after(millis(100)).partition_by(|tick: &Tick| tick.id % 2),
        );
    })
}

#[track_caller]
fn assert_each_once(folder: &Path, count: u32) {
    let (mut found, mut expected) = (read::<Tick>(folder.join("out")), debugged((0..count).map(Tick::new)));
    found.sort();
    expected.sort();
    assert!(found == expected, "{} of {count}", found.len());
}

#[test]
fn kills_within_row_groups_and_open_parts_lose_and_repeat_no_row() {
    serve_if_child(copying);
    let folder = ticks(20_000, 3000);
    fs::create_dir(folder.path().join("out")).unwrap();
    let start = |flags: &str| {
        let flags = format!("--checkpoint-dir {} {flags}", folder.path().join("state").display());
        JobProcess::start(folder.path().to_str().unwrap(), &flags, &[])
    };
    for round in 0..9 {
        let mut job = start(&flags_of_round(round));
        (0..2).for_each(|_| job.advance(|| parts(folder.path().join("out")).len()));
    }
    start("").ends(0, "resuming from checkpoint");
    assert_each_once(folder.path(), 20_000);
}

#[test]
fn a_part_stays_open_across_checkpoints_until_it_is_five_minutes_old() {
    let (folder, (sender, input)) = (TempDir::new().unwrap(), channel::<Tick>(16));
    let job = stream!({
        source(input).sink(files::parquet_dir(&folder));
    });
    let driver = Driver::setup().with_checkpoints().start_job(&job).unwrap();
    for id in 0..20 {
        assert!(parts(&folder).is_empty() || id > 14);
        sender.send(Tick::new(id)).unwrap();
        driver.settle().unwrap();
        driver.advance_clock(seconds(20));
        driver.settle().unwrap();
    }
    driver.drain().unwrap();
    assert_eq!((parts(&folder).len(), read::<Tick>(&folder)), (2, debugged((0..20).map(Tick::new))));
}

#[test]
fn a_partly_read_file_may_move_while_the_job_is_down_and_may_not_change() {
    let (folder, state, found) = (ticks(5000, 2000), TempDir::new().unwrap(), Collected::new());
    let job = |input: &str| {
        stream!({
            source(files::parquet::<Tick>(folder.path().join(input))).sink(collect(&found));
        })
    };
    let (mut slow, mut all) = (checkpointing(&state), Vec::new());
    slow.max_rate = Some(1000);
    let running = job("in").spawn(&slow);
    until("some records", || {
        all.extend(found.take());
        all.len() > 50
    });
    running.stop();
    running.wait().unwrap();

    let (old, new) = (folder.path().join("in/a.parquet"), folder.path().join("copy/a.parquet"));
    fs::create_dir(new.parent().unwrap()).and_then(|()| fs::copy(&old, &new)).unwrap();
    fs::copy(ticks(5001, 2000).path().join("in/a.parquet"), &old).unwrap();
    assert_says(job("in").run(&checkpointing(&state)).unwrap_err(), "a.parquet was partly read at the checkpoint");
    job("copy").run(&checkpointing(&state).with_parallelism(3)).unwrap();
    all.extend(found.take());
    all.sort();
    assert!(all.into_iter().eq((0..5000).map(Tick::new)));
}

#[test]
fn a_watched_file_is_read_once_it_is_whole_and_not_again_when_it_is_renamed() {
    let whole = fs::read(ticks(100, 30).path().join("in/a.parquet")).unwrap();
    let (folder, found, events) = (TempDir::new().unwrap(), Collected::new(), Events::default());
    let job = stream!({
        source(files::parquet::<Tick>(folder.path()).watch_every(millis(5))).sink(collect(&found));
    });
    let (running, mut all) = (job.spawn(&events.options()), Vec::new());
    let mut await_records = |count| {
        until("the records", || {
            all.extend(found.take());
            all.len() >= count
        });
    };
    fs::write(folder.path().join("a.tmp"), &whole[..200]).unwrap();
    events.wait_for("a.tmp: it is cut short, or is not a Parquet file; it will be read once it is whole");
    fs::write(folder.path().join("a.tmp"), &whole).unwrap();
    await_records(100);
    fs::rename(folder.path().join("a.tmp"), folder.path().join("a.parquet")).unwrap();
    fs::copy(ticks(7, 30).path().join("in/a.parquet"), folder.path().join("b.parquet")).unwrap();
    await_records(107);
    running.drain();
    running.wait().unwrap();
    assert_eq!(all.len() + found.take().len(), 107);
}

#[test]
fn the_simulator_finds_each_row_once() {
    // A sorted file is cut into blocks that lie across its row groups.
    for (is_sorted, folder, seeds) in [(false, ticks(1500, 400), 0..20), (true, ticks(25_000, 15_000), 0..3)] {
        Simulator::new(seeds).assert_same_output(|output| {
            let input = files::parquet::<Tick>(folder.path().join("in"));
            let input = if is_sorted { input.sorted_by_time() } else { input };
            stream!({
                source(input).sink(output.sink());
            })
        });
    }
}
