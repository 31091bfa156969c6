use crate::workers;
use millstream::JobError;
use millstream::prelude::*;
use serde::Deserialize;
use std::fs;
use tempfile::TempDir;

#[derive(Deserialize)]
struct Reading {
    time: IsoTime,
    value: Option<i32>,
}

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn read<S: Source<Record: Send + Ord>>(input: S, parallelism: usize) -> Result<Vec<S::Record>, JobError> {
    let out = Collected::new();
    let job = stream!({
        source(input).sink(collect(&out));
    });
    job.run(&workers(parallelism)).map(|_| out.take_sorted())
}

#[test]
fn a_folder_is_read_with_its_subfolders_and_without_hidden_files() {
    let folder = folder_of(&[("a", "1\n2"), ("deep/b", "3\r\n"), ("empty", ""), (".c", "4"), ("_SUCCESS", "5")]);
    let other = folder_of(&[(".named", "6\n")]);
    for parallelism in [1, 3] {
        let paths = [folder.path().to_owned(), other.path().join(".named")];
        assert_eq!(read(files::jsonl::<u8>(&paths), parallelism).unwrap(), [1, 2, 3, 6]);
    }
}

#[test]
fn more_files_than_stay_open_are_resumed_where_they_were() {
    let folder = TempDir::new().unwrap();
    for file in 0..100 {
        let numbers = String::from_iter((0..40).map(|line| format!("{}\n", line * 100 + file)));
        fs::write(folder.path().join(file.to_string()), numbers).unwrap();
    }
    let out = Collected::new();
    let job = stream!({
        source(files::jsonl::<i64>(folder.path()).watermarks(|time| *time, monotonous())).sink(collect(&out));
    });
    job.run(&workers(1)).unwrap();
    assert_eq!(out.take_sorted(), Vec::from_iter(0..4000));
}

#[test]
fn csv_and_json_give_the_same_records() {
    let folder = folder_of(&[
        ("a.csv", "value,time,note\n7,1970-01-01T00:00:01Z,x\nNA,1970-01-01 01:00:02+01:00,y\n"),
        ("a.jsonl", "{\"time\":\"1970-01-01T00:00:01Z\",\"value\":7}\n{\"time\":\"1970-01-01T00:00:02Z\"}\n"),
    ]);
    let path = |name| folder.path().join(name);
    for input in [files::csv::<Reading>(path("a.csv")).boxed(), files::jsonl(path("a.jsonl")).boxed()] {
        let out = Collected::new();
        let job = stream!({
            source(input.watermarks(|r| r.time, monotonous())).map(|r| (r.time.millis(), r.value)).sink(collect(&out));
        });
        job.run(&workers(2)).unwrap();
        assert_eq!(out.take(), [(1000, Some(7)), (2000, None)]);
    }
}

#[test]
fn an_unreadable_record_stops_the_job_for_good_with_file_line_and_cause() {
    let folder = folder_of(&[("good", "1\n"), ("bad", "1\n\n300\n")]);
    let error = read(files::jsonl::<u8>(folder.path()), 2).unwrap_err();
    assert!(error.to_string().contains("bad:3: invalid value: integer `300`, expected u8"), "{error}");
    assert!(!error.is_transient());
}

#[test]
fn paths_that_cannot_be_read_are_named() {
    let folder = folder_of(&[("long", "0123456789\n"), ("only/.hidden", "")]);
    let path = |name| folder.path().join(name);
    for (input, expected) in [
        (files::lines(path("missing")), "missing does not exist"),
        (files::lines(path("only")), "only has no files to read"),
        (files::lines(Vec::<String>::new()), "no file or folder"),
        (files::lines([path("long"), path("only/../long")]), "is among the inputs twice"),
        (files::lines(path("long")).max_record_bytes(9), "long:1: the line is longer than 9 bytes"),
    ] {
        let error = read(input, 1).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
