use crate::{eventually, workers};
use millstream::prelude::*;
use millstream::runtime::ManualClock;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

fn names(folder: &Path) -> Vec<String> {
    let mut names =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// The numbers in each visible part.
fn parts(folder: &Path) -> Vec<Vec<u32>> {
    let visible = names(folder).into_iter().filter(|name| name.starts_with("part-") && name.ends_with(".jsonl"));
    let numbers = |text: String| text.lines().map(|line| line.parse().unwrap()).collect();
    visible.map(|name| numbers(fs::read_to_string(folder.join(name)).unwrap())).collect()
}

fn sorted(parts: Vec<Vec<u32>>) -> Vec<u32> {
    let mut numbers = parts.concat();
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_second_run_adds_parts_and_overwrites_none() {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("new/out");
    let job = stream!({
        source(iter(0..30_000)).rebalance().sink(files::jsonl_dir(&folder));
    });
    let mut options = workers(2);
    options.clock = Some(ManualClock::default().into());
    job.run(&options).unwrap();
    job.run(&options).unwrap();
    assert_eq!(sorted(parts(&folder)), Vec::from_iter((0..60_000).map(|n| n / 2)));
    assert_eq!(names(&folder).len(), 4, "nothing hidden is left");
}

#[test]
fn parts_roll_by_size_and_their_names_keep_the_order() {
    let folder = TempDir::new().unwrap();
    let job = stream!({
        source(iter(0..5)).sink(files::jsonl_dir(&folder).roll_at_bytes(4));
    });
    job.run(&workers(1)).unwrap();
    assert_eq!(parts(folder.path()), [vec![0, 1], vec![2, 3], vec![4]]);
}

#[test]
fn a_part_is_hidden_until_its_time_is_up_and_is_dropped_if_the_job_is_cancelled() {
    let (folder, clock, (sender, input)) = (TempDir::new().unwrap(), ManualClock::default(), channel(4));
    let mut options = workers(1);
    options.clock = Some(clock.clone().into());
    let job = stream!({
        source(input).sink(files::jsonl_dir(&folder).roll_after(hours(1)));
    });
    let (running, folder) = (job.spawn(&options), folder.path());
    sender.send(1).unwrap();
    eventually(|| names(folder).len() == 1);
    assert!(names(folder)[0].starts_with('.'));
    clock.advance(hours(1));
    eventually(|| parts(folder) == [[1]]);

    sender.send(2).unwrap();
    eventually(|| names(folder).len() == 2);
    drop(running);
    assert_eq!((parts(folder), names(folder).len()), (vec![vec![1]], 1));
}

#[test]
fn a_file_in_place_of_the_folder_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let job = stream!({
        source(iter(0..5)).sink(files::jsonl_dir(&file));
    });
    assert!(job.run(&workers(1)).unwrap_err().to_string().contains("is a file, but the output needs a folder"));
}
