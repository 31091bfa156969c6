//! File sources and sinks with `s3://` paths, in jobs of this process.

use crate::at;
use crate::server::Seaweed;
use crate::services::proxy::losing_answers;
use crate::services::{Events, PASSWORD, assert_says, checkpointing, free_port, plain, until};
use millstream::prelude::*;
use millstream::runtime::sink::{BoxedSink, Sink};
use millstream::runtime::source::BoxedSource;
use millstream::{JobError, JobHandle};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::ops::Range;
use tempfile::TempDir;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub id: u32,
    pub text: String,
}

pub fn row(id: u32) -> Row {
    Row { id, text: format!("line {id}\n\"and\", {}", id % 7) }
}

pub fn jsonl(ids: Range<u32>) -> Vec<u8> {
    ids.flat_map(|id| (serde_json::to_string(&row(id)).unwrap() + "\n").into_bytes()).collect()
}

pub fn copy(input: BoxedSource<Row>, output: BoxedSink<Row>) -> Job {
    stream!({
        source(input).sink(output);
    })
}

pub fn read(input: impl Source<Record = Row>, workers: usize) -> Result<Vec<Row>, JobError> {
    let found = Collected::new();
    copy(input.boxed(), collect(&found).boxed()).run(&plain().with_parallelism(workers)).map(|_| found.take())
}

#[track_caller]
pub fn assert_each_once(mut rows: Vec<Row>, ids: Range<u32>) {
    rows.sort();
    assert!(rows.iter().cloned().eq(ids.clone().map(row)), "{} rows for {ids:?}", rows.len());
}

/// A job that collects its input.
struct Reading {
    job: JobHandle,
    found: Collected<Row>,
    rows: Vec<Row>,
}

impl Reading {
    fn start(input: impl Source<Record = Row>, options: &Options) -> Reading {
        let found = Collected::new();
        Reading { job: copy(input.boxed(), collect(&found).boxed()).spawn(options), found, rows: Vec::new() }
    }

    fn await_rows(&mut self, count: usize) {
        until("the rows", || {
            self.rows.extend(self.found.take());
            self.rows.len() >= count
        });
    }

    fn end(self) -> Result<Vec<Row>, JobError> {
        self.job.wait().map(|_| [self.rows, self.found.take()].concat())
    }
}

/// One server serves all of these, since it takes seconds to start.
#[test]
fn files_are_read_and_written_as_on_a_local_disk() {
    let server = Seaweed::new();
    every_format_makes_a_round_trip(&server);
    folders_patterns_and_pages_of_a_listing(&server);
    blocks_are_shared_and_resumed(&server);
    an_object_that_changes_is_named(&server);
    wrong_settings_are_named_and_keys_are_not(&server);
}

fn every_format_makes_a_round_trip(server: &Seaweed) {
    const SCHEMA: &str = r#"{"type": "record", "name": "Row", "fields": [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}]}"#;
    let (port, folder) = (server.port(), |row: &Row| format!("odd=é {}%", row.id % 2));
    let path = |name: &str| format!("s3://jobs/formats/{name}");
    let formats: [(BoxedSink<Row>, BoxedSource<Row>); 4] = [
        (
            at!(port, files::jsonl_dir(path("json"))).partition_by(folder).boxed(),
            at!(port, files::jsonl(path("json"))).boxed(),
        ),
        (at!(port, files::csv_dir(path("csv/"))).boxed(), at!(port, files::csv(path("csv/"))).boxed()),
        (at!(port, files::avro_dir(path("avro"), SCHEMA)).boxed(), at!(port, files::avro(path("avro"))).boxed()),
        (
            at!(port, files::parquet_dir(path("pq"))).partition_by(folder).boxed(),
            at!(port, files::parquet(path("pq"))).boxed(),
        ),
    ];
    for (index, (output, input)) in formats.into_iter().enumerate() {
        let state = TempDir::new().unwrap();
        let options = if index % 2 == 1 { checkpointing(&state) } else { plain() };
        copy(iter((0..40_000).map(row)).boxed(), output).run(&options).unwrap();
        assert_each_once(read(input, 2).unwrap(), 0..40_000);
    }
    let (parts, hidden): (Vec<_>, Vec<_>) =
        server.files_below("formats").into_iter().partition(|path| path.contains("/part-"));
    assert!(parts.iter().any(|path| path.starts_with("formats/pq/odd=é 1%25/part-")), "{parts:?}");
    assert!(!hidden.iter().any(|path| path.contains("pending")), "{hidden:?}");
}

fn folders_patterns_and_pages_of_a_listing(server: &Seaweed) {
    let (port, folder) = (server.port(), server.folder("many/day=1"));
    for id in 0..1010 {
        let mut upload = folder.create(&format!("{id:04}.jsonl")).unwrap();
        upload.write_all(&jsonl(id..id + 1)).and_then(|()| upload.finish()).unwrap();
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&jsonl(1010..30_000)).unwrap();
    let packed = packed.finish().unwrap();
    server.put("many/day=2/a.jsonl.gz", &packed);
    for key in ["many/day=1/_SUCCESS", "many/.hidden/a.jsonl", "many-more/a.jsonl"] {
        server.put(key, b"not JSON");
    }
    let rows = |path: &str| read(at!(port, files::jsonl(format!("s3://jobs/{path}"))), 1);
    assert!(rows("many").unwrap().into_iter().eq((0..30_000).map(row)), "one worker reads the objects in order");
    assert_each_once(rows("many/**/100?.jsonl").unwrap(), 1000..1010);
    assert_each_once(rows("many/*=2").unwrap(), 1010..30_000);
    assert_says(rows("man").unwrap_err(), "there is no object at or below s3://jobs/man");
    assert_says(rows("many/*.csv").unwrap_err(), "no object matches s3://jobs/many/*.csv");
    assert_says(rows("many-more").unwrap_err(), "s3://jobs/many-more/a.jsonl:1: ");
    server.put("cut/a.gz", &packed[..packed.len() - 100]);
    assert_says(rows("cut").unwrap_err(), "the gzip data is cut short");

    let local = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&local, jsonl(999..1000)).unwrap();
    let both = files::jsonl([local.path().to_str().unwrap(), "s3://jobs/many/day=1/1000.jsonl"]);
    assert_each_once(read(at!(port, both), 2).unwrap(), 999..1001);
}

fn blocks_are_shared_and_resumed(server: &Seaweed) {
    let quoted = (0..30_000).map(|id| format!("{id},\"{}\"\r\n", row(id).text.replace('"', "\"\"")));
    server.put("blocks/a.csv", format!("id,text\r\n{}", String::from_iter(quoted)).as_bytes());
    server.put("blocks/a.jsonl", &jsonl(0..30_000));
    let (port, csv, json) = (server.port(), "s3://jobs/blocks/a.csv", "s3://jobs/blocks/a.jsonl");
    let inputs: [&dyn Fn(u64) -> BoxedSource<Row>; 2] =
        [&|bytes| at!(port, files::csv(csv)).in_blocks_of(bytes).boxed(), &|bytes| {
            at!(port, files::jsonl(json)).in_blocks_of(bytes).boxed()
        }];
    for input in inputs {
        let state = TempDir::new().unwrap();
        let mut slow = checkpointing(&state);
        slow.max_rate = Some(10_000);
        let mut first = Reading::start(input(70_001), &slow);
        first.await_rows(5000);
        first.job.stop();
        let rows = first.end().unwrap();
        let rest = Reading::start(input(300_000), &checkpointing(&state).with_parallelism(3)).end().unwrap();
        assert!(!rest.is_empty());
        assert_each_once([rows, rest].concat(), 0..30_000);
    }
}

fn an_object_that_changes_is_named(server: &Seaweed) {
    // It is larger than what a reader fetches ahead.
    let padded = (0..1000).flat_map(|id| [vec![b' '; 50_000], jsonl(id..id + 1)]);
    server.put("changing/a.jsonl", &Vec::from_iter(padded).concat());
    let folder = server.folder("changing");
    let replace_at_first = move |row: Row| {
        if row.id == 0 {
            folder.create("a.jsonl").and_then(|upload| upload.finish()).unwrap();
        }
    };
    let job = copy(at!(server.port(), files::jsonl("s3://jobs/changing")).boxed(), for_each(replace_at_first).boxed());
    let expected = "s3://jobs/changing/a.jsonl was replaced or changed before it had been read";
    assert_says(job.run(&plain()).unwrap_err(), expected);
}

fn wrong_settings_are_named_and_keys_are_not(server: &Seaweed) {
    let write = |output: files::PartFiles| copy(iter([row(1)]).boxed(), output.boxed()).run(&plain()).unwrap_err();
    let (port, with_keys) = (server.port(), format!("s3://tester:{PASSWORD}@jobs/a"));
    assert_says(write(at!(port, files::jsonl_dir(&with_keys))), "give keys in AWS_ACCESS_KEY_ID");
    assert_says(read(at!(port, files::jsonl(&with_keys)), 1).unwrap_err(), "give keys in AWS_ACCESS_KEY_ID");
    assert_says(write(at!(port, files::jsonl_dir("s3://jobs/a")).s3_setting("secret_access_key", "wrong")), "403");
    assert_says(write(files::jsonl_dir("gs://jobs/a")), "a `gs://` address cannot be used");
    let followed = at!(free_port(), files::jsonl("s3://jobs/a")).follow();
    assert_says(read(followed, 1).unwrap_err(), "use `watch` in place of `follow`");
}

#[test]
fn a_watched_folder_gives_each_new_version_once_through_an_outage() {
    let (mut server, events) = (Seaweed::new(), Events::default());
    let input = at!(server.port(), files::jsonl("s3://jobs/live")).watch_every(millis(20));
    let mut reading = Reading::start(input, &events.options());
    server.put("live/a.jsonl", &jsonl(0..10));
    reading.await_rows(10);
    server.kill();
    events.wait_for("no new file is found until that has passed");
    server.start();
    server.put("live/b.jsonl", &jsonl(10..20));
    reading.await_rows(20);
    server.put("live/a.jsonl", &jsonl(20..30));
    reading.await_rows(30);
    reading.job.drain();
    assert_each_once(reading.end().unwrap(), 0..30);
}

#[test]
fn a_large_part_leaves_no_upload_behind_although_answers_are_lost() {
    let (server, state) = (Seaweed::new(), TempDir::new().unwrap());
    let (port, begun) = losing_answers(server.port(), b"?uploads");
    let rows = (0..900).map(|id| Row { id, text: "x".repeat(10_000) });
    let output = at!(port, files::jsonl_dir("s3://jobs/large")).roll_after(hours(1));
    copy(iter(rows.clone()).boxed(), output.boxed()).run(&checkpointing(&state)).unwrap();
    assert!(begun.load(std::sync::atomic::Ordering::SeqCst) >= 3, "the upload was begun twice, and then listed");
    assert!(read(at!(server.port(), files::jsonl("s3://jobs/large")), 1).unwrap().into_iter().eq(rows));
    assert_eq!(server.files_below(".uploads"), [""; 0]);
}
