//! Avro and Protobuf with a registry that is away, wrong or asked for nonsense, and Avro files that are damaged.

use crate::registry::StandIn;
use crate::services::kafka::Kafka;
use crate::services::{Events, assert_says, checkpointing, plain, until};
use crate::{collecting, expect};
use millstream::JobError;
use millstream::connectors::kafka::{End, Message};
use millstream::formats::{Avro, Format, Protobuf, Registry, ToAvro, ToBytes};
use millstream::prelude::*;
use serde_json::json;

const LONG: &str = r#""long""#;

pub fn fill(kafka: &Kafka, topic: &str, messages: Vec<Message<Vec<u8>>>) {
    let job = stream!({
        source(iter(messages)).sink(kafka.cluster().write(topic, ToBytes).messages());
    });
    job.run(&plain().with_parallelism(1)).unwrap();
}

pub fn framed(id: u8, data: &[u8]) -> Message<Vec<u8>> {
    Message::new([&[0, 0, 0, 0, id], data].concat())
}

/// The records, and the bad ones as text.
pub fn try_read<S: Source<Record: Send>>(input: S) -> Result<(Vec<S::Record>, Vec<String>), JobError> {
    let (good, bad) = (Collected::new(), Collected::new());
    let job = stream!({
        let (records, unreadable) = try_source(input);
        records.sink(collect(&good));
        unreadable.map(|record| record.to_string()).sink(collect(&bad));
    });
    job.run(&plain().with_parallelism(1)).map(|_| (good.take(), bad.take()))
}

pub fn read_topic<F: Format<Record: Send>>(
    kafka: &Kafka,
    topic: &str,
    format: F,
) -> Result<(Vec<F::Record>, Vec<String>), JobError> {
    try_read(kafka.cluster().read(topic, format).end_at(End::Latest))
}

#[test]
fn a_registry_that_is_away_holds_up_one_partition_and_no_checkpoint() {
    let (kafka, registry, state) = (Kafka::with(&[("t", 1), ("u", 1)]), StandIn::start(), tempfile::tempdir().unwrap());
    for id in [1, 2] {
        registry.add(&format!("/schemas/ids/{id}"), json!({"schema": LONG}));
    }
    let start = |events: &Events, found: &Collected<i64>| {
        let input = kafka.cluster().read("t", Avro::new(&registry.client())).and_topic("u");
        collecting(input, found).spawn(&events.checkpointing(&state).with_parallelism(1))
    };
    let (events, found) = (Events::default(), Collected::new());
    let job = start(&events, &found);
    fill(&kafka, "u", vec![framed(1, &[2])]);
    expect(&job, &found, [1]);
    registry.state().is_away = true;
    fill(&kafka, "t", vec![framed(2, &[4]), framed(1, &[6])]);
    events.wait_for("503 Service Unavailable");
    fill(&kafka, "u", vec![framed(1, &[8])]);
    expect(&job, &found, [4]);
    // The client's own position, which is past the message that waits, is looked up every second.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    job.stop();
    job.wait().unwrap();

    let events = Events::default();
    let job = start(&events, &found);
    events.wait_for("503 Service Unavailable");
    registry.state().is_away = false;
    expect(&job, &found, [2, 3]);
}

#[test]
fn an_unknown_schema_or_a_damaged_message_is_a_bad_record_with_its_place() {
    let (kafka, registry) = (Kafka::with(&[("t", 1)]), StandIn::start());
    registry.add("/schemas/ids/1", json!({"schema": r#""string""#}));
    registry.add("/schemas/ids/2", json!({"schema": "message M {}", "schemaType": "PROTOBUF"}));
    registry.add("/schemas/guids/01010101-0101-0101-0101-010101010101", json!({"schema": r#""string""#}));
    let cases = [
        (framed(9, &[0]), "has no schema 9"),
        (framed(2, &[0]), "its schema 2 cannot be used: it is not Avro"),
        (framed(1, b"\x08ab"), "cut short"),
        (framed(1, b"\x02ab"), "1 bytes are left after the record"),
        (framed(1, &[0xFE, 0xFF, 0xFF, 0xFF, 0x7F]), "allocate"),
        (Message::new(b"{}".to_vec()), "it starts with the byte 123"),
        (Message::new(vec![0, 0]), "it ends within the id"),
    ];
    let good = [framed(1, b"\x02a"), Message::new(b"\x02b".to_vec()).with_header("__value_schema_id", [1; 17])];
    fill(&kafka, "t", cases.iter().map(|(message, _)| message.clone()).chain(good).collect());
    let (records, bad) = read_topic(&kafka, "t", Avro::<String>::new(&registry.client())).unwrap();
    assert_eq!((records, bad.len()), (vec!["a".to_owned(), "b".to_owned()], cases.len()));
    for (offset, (text, (_, cause))) in bad.iter().zip(cases).enumerate() {
        assert_says(text, &format!("t/0 at offset {offset}: "));
        assert_says(text, cause);
    }
    let (records, bad) = read_topic(&kafka, "t", Protobuf::<()>::new(&registry.client())).unwrap();
    assert_eq!((records.len(), bad.len()), (1, 8));
}

#[test]
fn a_mistake_in_the_program_stops_the_job_and_makes_no_record_bad() {
    let (kafka, registry) = (Kafka::with(&[("t", 1)]), StandIn::start());
    fill(&kafka, "t", vec![framed(1, &[2])]);
    let at = |url: &str| Registry::new(url).basic_auth("app", crate::services::PASSWORD).retry_for(Span::ZERO);
    for (format, cause) in [
        (Avro::<i64>::new(&Registry::new(&registry.url)), "401 Unauthorized"),
        (Avro::new(&at(&format!("{}/elsewhere", registry.url))), "404 Not Found"),
        (Avro::new(&at(&format!("http://127.0.0.1:{}", crate::services::free_port()))), "gave up after trying"),
        (Avro::new(&at(&format!("http://app:{}@127.0.0.1", crate::services::PASSWORD))), "with `basic_auth`"),
        (Avro::new(&registry.client()).reader_schema("{"), "the Avro schema is wrong"),
    ] {
        assert_says(read_topic(&kafka, "t", format).unwrap_err(), cause);
    }
    for (encoder, cause) in [
        (ToAvro::new(&registry.client().read_only(), LONG), "the subject `t-value` does not have this schema"),
        (ToAvro::new(&registry.client(), r#""string""#), "a record does not fit its Avro schema"),
    ] {
        let job = stream!({
            source(iter([1_i64])).sink(kafka.cluster().write("t", encoder));
        });
        assert_says(job.run(&plain()).unwrap_err(), cause);
    }
}

fn write_files(folder: &std::path::Path, count: i64) -> std::path::PathBuf {
    let job = stream!({
        source(iter(0..count)).sink(files::avro_dir(folder, LONG));
    });
    job.run(&plain().with_parallelism(1)).unwrap();
    let mut paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|extension| extension == "avro")).unwrap()
}

#[test]
fn avro_files_are_read_on_from_a_savepoint_within_a_block() {
    let [folder, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (file, found) = (write_files(folder.path(), 60_000), Collected::new());
    assert!(file.metadata().unwrap().len() < 180_000, "records must share blocks");
    let (job, mut slow, mut all) =
        (collecting(files::avro::<i64>(folder.path()), &found), checkpointing(&state), Vec::new());
    slow.max_rate = Some(20_000);
    let running = job.spawn(&slow);
    until("a second block", || {
        all.extend(found.take());
        all.len() > 26_000
    });
    running.stop();
    running.wait().unwrap();
    let bytes = std::fs::read(&file).unwrap();
    let other = tempfile::tempdir().unwrap();
    std::fs::copy(write_files(other.path(), 60_000), &file).unwrap();
    assert_says(job.run(&checkpointing(&state)).unwrap_err(), "has been replaced or is gone");
    std::fs::write(&file, bytes).unwrap();
    job.run(&checkpointing(&state).with_parallelism(3)).unwrap();
    all.extend(found.take());
    assert!(all.into_iter().eq(0..60_000));
}

#[test]
fn no_damage_to_an_avro_file_panics_or_loses_a_record_without_a_word() {
    let folder = tempfile::tempdir().unwrap();
    let file = write_files(folder.path(), 300);
    let (records, bad) = try_read(files::avro::<u32>(&file).reader_schema(r#"["null", "string"]"#)).unwrap();
    assert_eq!((records.len(), bad.len()), (0, 300));
    assert_says(&bad[299], ".avro, row 300: no branch of the reader's union takes the writer's long");

    let bytes = std::fs::read(&file).unwrap();
    for place in (0..80).chain(bytes.len() - 20..bytes.len()) {
        let mut flipped = bytes.clone();
        flipped[place] ^= 0x82;
        // A file that ends after its header is a sound one with no records.
        let cut = Some(bytes[..place].to_vec()).filter(|cut| !cut.ends_with(&bytes[bytes.len() - 16..]));
        for damaged in cut.into_iter().chain([flipped]) {
            std::fs::write(&file, damaged).unwrap();
            match try_read(files::avro::<i64>(&file)) {
                Ok((records, bad)) => assert!(records.len() == 300 || !bad.is_empty(), "byte {place}"),
                Err(error) => assert_says(error, ".avro, from byte"),
            }
        }
    }
}
