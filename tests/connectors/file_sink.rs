use crate::support::{read, stepped};
use crate::{eventually, workers};
use millstream::prelude::*;
use millstream::runtime::ManualClock;
use serde::{Deserialize, Serialize};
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
    // The part's time starts with its record, which may not have arrived yet.
    eventually(|| {
        clock.advance(hours(1));
        parts(folder) == [[1]]
    });

    sender.send(2).unwrap();
    let hidden = folder.join(&names(folder)[0]);
    eventually(|| names(&hidden).iter().any(|name| name.ends_with("000001.jsonl.pending")));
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

#[test]
fn the_hidden_parts_of_a_killed_job_are_deleted_and_those_of_a_live_one_are_not() {
    let (folder, (sender, input)) = (TempDir::new().unwrap(), channel(1));
    let live = stream!({
        source(input).sink(files::jsonl_dir(&folder));
    });
    let running = live.spawn(&workers(1));
    sender.send(1).unwrap();
    eventually(|| names(folder.path()).len() == 1);
    let killed = folder.path().join(".millstream-run-1-2-0");
    fs::create_dir(&killed).unwrap();
    ["lock", "part-1.jsonl.pending"].iter().for_each(|name| fs::write(killed.join(name), "").unwrap());
    let other = stream!({
        source(iter([2])).sink(files::jsonl_dir(&folder));
    });
    other.run(&workers(1)).unwrap();
    drop(sender);
    running.wait().unwrap();
    assert_eq!((sorted(parts(folder.path())), names(folder.path()).len()), (vec![1, 2], 2));
}

#[test]
fn no_partition_leads_out_of_the_folder_or_hides_its_records() {
    let root = TempDir::new().unwrap();
    let (folder, outside) = (root.path().join("deep/out"), root.path().join("outside").display().to_string());
    let long = "é".repeat(300);
    let mut partitions =
        ["..", "../up", "a/../../../b", &outside, "", ".", "_x", "C:\\x", "a\0b", "%2E", &long, "day=1/city=Oslo"]
            .map(String::from);
    let job = stream!({
        source(iter(partitions.clone())).sink(files::jsonl_dir(&folder).partition_by(String::clone));
    });
    job.run(&workers(2)).unwrap();
    assert_eq!((names(root.path()), names(&root.path().join("deep"))), (vec!["deep".into()], vec!["out".into()]));
    assert_eq!(names(&folder.join("day=1/city=Oslo")).len(), 1);
    partitions.sort();
    assert_eq!(read(files::jsonl::<String>(&folder), 1).unwrap(), partitions);
}

#[cfg(unix)]
#[test]
fn a_partition_is_not_written_through_a_link() {
    let (folder, outside) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    std::os::unix::fs::symlink(outside.path(), folder.path().join("7")).unwrap();
    let job = stream!({
        source(iter([7])).sink(files::jsonl_dir(&folder).partition_by(|n: &u8| *n));
    });
    assert!(job.run(&workers(1)).unwrap_err().to_string().contains("is a link"));
    assert!(names(outside.path()).is_empty());
}

#[test]
fn partitions_are_committed_once_through_a_kill_and_a_rescale() {
    for steps in [8, 20, 45] {
        let (folder, mut rig) = (TempDir::new().unwrap(), stepped(3));
        let job = stream!({
            let sink = files::csv_dir(&folder).partition_by(|(n, _): &(u32, u8)| n % 5).roll_after(hours(1));
            source(iter((0..200).map(|n| (n, 1)))).rebalance().sink(sink);
        });
        rig.interrupt(&job, 2, steps);
        rig.finish(&job, 3);
        for rest in 0..5 {
            let found = read(files::csv::<(u32, u8)>(folder.path().join(rest.to_string())), 1).unwrap();
            assert_eq!(found, Vec::from_iter((rest..200).step_by(5).map(|n| (n, 1))));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Note {
    id: i32,
    text: String,
    stars: Option<u8>,
    tags: Vec<String>,
}

fn written(
    texts: &[&str],
    sink: impl Fn(&Path) -> files::PartFiles<millstream::formats::ToCsv>,
) -> (TempDir, Vec<Note>) {
    let note = |(id, text): (i32, &&str)| Note { id, text: text.to_string(), stars: None, tags: vec!["a".into()] };
    let (folder, notes) = (TempDir::new().unwrap(), Vec::from_iter((-1..).zip(texts).map(note)));
    let job = stream!({
        source(iter(notes.clone())).sink(sink(folder.path()));
    });
    job.run(&workers(1)).unwrap();
    (folder, notes)
}

#[test]
fn csv_is_read_back_as_it_was_written_and_every_part_has_the_header() {
    let texts = ["plain", "a,b", "\"q\"", "two\r\nlines", " lead", "", "NA", "=1+1", "é;\t"];
    for delimiter in *b",;\t" {
        let (folder, notes) =
            written(&texts, |path| files::csv_dir(path).delimiter(delimiter).allow_formulas().roll_at_bytes(60));
        assert!(names(folder.path()).len() > 2);
        assert_eq!(read(files::csv::<Note>(folder.path()), 1).unwrap(), notes);
    }
}

#[test]
fn text_that_begins_like_a_formula_is_guarded_and_numbers_are_not() {
    let (folder, _) =
        written(&["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1", "-5", "a=b"], |path| files::csv_dir(path));
    let found = read(files::csv::<Note>(folder.path()), 1).unwrap();
    assert_eq!(found[0].id, -1);
    let texts = Vec::from_iter(found.into_iter().map(|note| note.text));
    assert_eq!(texts, ["'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "'\tx", "' =1", "-5", "a=b"]);
}

#[test]
fn a_record_that_does_not_fit_the_format_is_an_error_and_publishes_nothing() {
    let folder = TempDir::new().unwrap();
    let lines = stream!({
        source(iter(["a", "b\nc"])).sink(files::lines_dir(&folder));
    });
    assert!(lines.run(&workers(1)).unwrap_err().to_string().contains("has a line break"));
    let maps = stream!({
        source(iter(["a", "b"])).map(|name| serde_json::json!({ name: 1 })).sink(files::csv_dir(&folder));
    });
    assert!(maps.run(&workers(1)).unwrap_err().to_string().contains("not among the columns a; see `columns`"));
    assert!(names(folder.path()).is_empty());
}
