//! Splits that appear while a job runs.

use crate::support::{folder_of, stepped, stop};
use crate::{eventually, workers};
use millstream::prelude::*;
use std::fs;

#[test]
fn each_new_file_is_read_once_through_restores_at_other_parallelisms() {
    let (folder, out, mut rig) = (folder_of(&[("0", "0")]), Collected::new(), stepped(4));
    let job = stream!({
        source(files::jsonl::<u32>(folder.path()).watch()).sink(collect(&out));
    });
    let mut numbers = 1..;
    let mut add = |count| {
        numbers.by_ref().take(count).for_each(|n| fs::write(folder.path().join(n.to_string()), n.to_string()).unwrap())
    };
    for parallelism in [3, 1, 5, 2] {
        let mut run = rig.start(&job, parallelism);
        rig.tick(&mut run).unwrap();
        add(7);
        rig.tick(&mut run).unwrap();
        assert!(!run.has_ended());
        stop(run);
        add(3);
    }
    assert_eq!(out.take_sorted(), Vec::from_iter(0..38));
}

#[test]
fn subtasks_with_no_split_neither_hold_time_back_nor_end_it() {
    let (folder, out, mut rig) = (folder_of(&[(".keep", "")]), Collected::new(), stepped(4));
    let job = stream!({
        let times = source(files::jsonl::<i64>(folder.path()).watch().watermarks(|time| *time, monotonous()));
        times
            .key_by(|_| 0u8)
            .window(tumbling(millis(10)))
            .aggregate(count())
            .map(|r| (r.window.start, r.value))
            .sink(collect(&out));
    });
    let mut run = rig.start(&job, 4);
    for (name, times, fired) in [("a", "1\n2\n11", (0, 2)), ("b", "12\n25", (10, 2)), ("c", "31", (20, 1))] {
        rig.tick(&mut run).unwrap();
        fs::write(folder.path().join(name), times).unwrap();
        rig.tick(&mut run).unwrap();
        assert_eq!(out.take(), [fired]);
    }
}

#[test]
fn real_workers_are_woken_by_new_files_and_new_lines() {
    let (folder, out) = (folder_of(&[("a.log", "0\n")]), Collected::new());
    let job = stream!({
        source(files::jsonl::<usize>(folder.path().join("*.log")).follow().poll_every(millis(5))).sink(collect(&out));
    });
    let running = job.spawn(&workers(2));
    for (number, name) in (1..).zip(["b.log", "a.log", "c.log", "b.log"]) {
        eventually(|| out.len() == number);
        crate::file_following::append(&folder.path().join(name), &format!("{number}\n"));
    }
    eventually(|| out.len() == 5);
    running.drain();
    running.wait().unwrap();
    assert_eq!(out.take(), [0, 1, 2, 3, 4]);
}
