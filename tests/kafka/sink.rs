//! Output. The mock cluster does not isolate transactions, so only a real broker can show that none is repeated.

use crate::services::kafka::{Kafka, cluster_at};
use crate::services::process::{JobProcess, flags_of_round, serve_if_child};
use crate::services::{Events, assert_says, checkpointing, plain, until};
use crate::{collecting, read_all};
use millstream::connectors::kafka::{self, End, Message};
use millstream::formats::{Json, Text, ToJson, ToText};
use millstream::prelude::*;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use std::time::{Duration, Instant};

fn counting(count: u32, topic: kafka::TopicSink<ToJson>) -> Job {
    stream!({
        source(iter(0..count)).rebalance().sink(topic);
    })
}

fn written(kafka: &Kafka) -> Vec<u32> {
    let mut numbers = Vec::from_iter(kafka.drain("t").iter().map(|(_, value)| value.parse().unwrap()));
    numbers.sort_unstable();
    numbers
}

#[test]
fn keys_headers_timestamps_and_tombstones_survive_a_round_trip() {
    let kafka = Kafka::with(&[("t", 16)]);
    let mut full = Message::keyed("21", "a\nb".to_owned()).with_header("h", "1").with_header("h", [0xff]);
    full.headers.push(("none".into(), None));
    let sent = [full, Message::keyed("foobar", String::new()), Message::tombstone("abc")]
        .map(|message| message.with_timestamp(5));
    let messages = sent.clone();
    let job = stream!({
        source(iter(messages)).sink(kafka.cluster().setting("compression.type", "zstd").write("t", ToText).messages());
    });
    job.run(&plain()).unwrap();

    let (topic, found) = (|| kafka.cluster().read("t", Text::default()).end_at(End::Latest), Collected::new());
    collecting(topic().messages(), &found).run(&plain()).unwrap();
    let mut found = found.take();
    assert_eq!(found.len(), 3);
    // The murmur2 hashes of the keys, as Kafka's Java client computes them.
    for (message, hash) in sent.iter().zip([-973_932_308, -790_332_482, 479_470_107]) {
        let read = found.iter_mut().find(|read| read.key == message.key).unwrap();
        assert_eq!(read.origin.take().unwrap().partition, hash & 15);
        assert_eq!(read, message);
    }
    assert_eq!(sent[0].header("h"), Some(&[0xff][..]));
    assert_says(collecting(topic(), &Collected::new()).run(&plain()).unwrap_err(), "it is a tombstone");
}

#[test]
fn a_sink_waits_for_a_broker_that_is_away_and_at_last_gives_up() {
    let kafka = Kafka::with(&[("t", 2), ("u", 1)]);
    let start = |topic, retry_timeout| {
        let (sender, input) = channel(4);
        let job = stream!({
            source(input).sink(kafka.cluster().write(topic, ToJson).batch_bytes(1).retry_for(retry_timeout));
        });
        sender.send(0).unwrap();
        let job = job.spawn(&plain());
        until("the first message", || kafka.drain(topic).len() == 1);
        (sender, job)
    };
    let ((to_patient, patient), (to_hasty, hasty)) = (start("t", minutes(2)), start("u", Span::ZERO));
    kafka.mock.broker_down(1).unwrap();
    let feeder = std::thread::spawn(move || (1..30).for_each(|n| to_patient.send(n).unwrap()));
    to_hasty.send(1).unwrap();
    assert_says(hasty.wait().unwrap_err(), "gave up after trying");
    assert!(!feeder.is_finished());
    kafka.mock.broker_up(1).unwrap();
    patient.wait().unwrap();
    let mut numbers = written(&kafka);
    numbers.dedup();
    assert_eq!(numbers, Vec::from_iter(0..30));
}

#[test]
fn a_message_that_is_too_large_never_reaches_a_checkpoint() {
    let (kafka, state) = (Kafka::with(&[("t", 1), ("t-progress", 1)]), tempfile::tempdir().unwrap());
    let run = |length: usize| {
        let topic = kafka.cluster().setting("message.max.bytes", "2000").write("t", ToText).exactly_once();
        stream!({
            source(iter(["x".repeat(length)])).sink(topic);
        })
        .run(&checkpointing(&state))
    };
    assert_says(run(1965).unwrap_err(), "`message.max.bytes` is 2000");
    run(1964).unwrap();
    assert_eq!(kafka.drain("t").len(), 1);
}

#[test]
fn markers_carry_a_job_across_a_refusal_a_savepoint_and_rescaling() {
    let (kafka, state) = (Kafka::with(&[("t", 3), ("t-progress", 1)]), tempfile::tempdir().unwrap());
    let (job, events) = (counting(2000, kafka.cluster().write("t", ToJson).exactly_once()), Events::default());
    let mut slow = events.checkpointing(state.path().join("a"));
    slow.max_rate = Some(20);
    let running = job.spawn(&slow);
    until("a message", || !kafka.drain("t").is_empty());
    // The mock shows an aborted transaction too, so the refusal must come when its output and its marker are both written.
    kafka.mock.request_errors(RDKafkaApiKey::EndTxn, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_PRODUCER_FENCED]);
    events.wait_for("retrying");
    running.stop();
    let savepoint = running.wait().unwrap().savepoint;
    job.run(&checkpointing(state.path().join("a")).with_parallelism(1)).unwrap();
    let topic = kafka.cluster().read("t", Json::default()).end_at(End::Latest);
    assert_eq!(read_all(topic, &plain()).unwrap(), Vec::from_iter(0..2000));

    let mut back = checkpointing(state.path().join("b"));
    back.checkpoints.restore = savepoint.map(Into::into);
    assert_says(job.run(&back).unwrap_err(), "would write some of it again");
}

#[test]
fn transactions_work_without_checkpoints_too() {
    let kafka = Kafka::with(&[("t", 3), ("marks", 1)]);
    counting(500, kafka.cluster().write("t", ToJson).exactly_once().progress_topic("marks")).run(&plain()).unwrap();
    assert_eq!(written(&kafka), Vec::from_iter(0..500));
    assert_eq!(
        kafka.drain("marks").iter().filter(|(_, value)| value.is_empty()).count(),
        2,
        "a tombstone for each writer"
    );
}

#[test]
fn sigterm_does_not_wait_out_the_retries() {
    serve_if_child(|brokers| counting(u32::MAX, cluster_at(&brokers).write("t", ToJson).exactly_once()));
    let (kafka, state) = (Kafka::with(&[("t", 1), ("t-progress", 1)]), tempfile::tempdir().unwrap());
    let folder = [("MILLSTREAM_CHECKPOINT_DIR", state.path().display().to_string())];
    let mut job = JobProcess::start(&kafka.address(), &flags_of_round(0), &folder);
    job.advance(|| kafka.drain("t").len());
    kafka.mock.broker_down(1).unwrap();
    // By then a batch waits for the broker.
    std::thread::sleep(Duration::from_millis(500));
    let signalled = Instant::now();
    job.signal("TERM");
    job.ends(1, "will resume from its last checkpoint");
    assert!(signalled.elapsed() < Duration::from_secs(25), "{:?}", signalled.elapsed());

    kafka.mock.broker_up(1).unwrap();
    let mut job = JobProcess::start(&kafka.address(), &flags_of_round(1), &folder);
    job.advance(|| kafka.drain("t").len());
    job.signal("TERM");
    job.ends(0, "resuming from checkpoint");
    let mut numbers = written(&kafka);
    numbers.dedup();
    assert!(numbers.iter().copied().eq(0..numbers.len() as u32));
}
