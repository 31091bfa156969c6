//! Offsets, timestamps, patterns, consumer groups, compaction and added partitions.

use super::brokers::{Brokers, broker_with};
use crate::services::kafka::{TIMEOUT, config, send};
use crate::services::{Events, assert_says, checkpointing, plain, until};
use crate::{Numbers, collecting, expect, read_all, read_and_stop};
use millstream::connectors::kafka::{End, Start};
use millstream::formats::Json;
use millstream::prelude::*;
use rdkafka::producer::{BaseProducer, Producer};
use serde_json::json;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

fn numbers(broker: &Brokers, topic: &str) -> Numbers {
    broker.cluster().read(topic, Json::default())
}

/// Each number has that many seconds as its timestamp.
fn fill_timed(broker: &Brokers, topic: &str, partition: i32, numbers: impl IntoIterator<Item = u32>) {
    let messages = Vec::from_iter(numbers.into_iter().map(|n| json!([null, n.to_string(), n * 1000, partition])));
    broker.tell(json!(["produce", topic, messages]));
}

fn timed_topic(topic: &str, partitions: usize) -> &'static Brokers {
    let broker = broker_with(&[]);
    broker.create(topic, partitions, json!({"retention.ms": -1}));
    broker
}

#[test]
fn offsets_are_found_by_time() {
    let broker = timed_topic("timed", 2);
    fill_timed(broker, "timed", 0, [1, 3, 5, 7]);
    fill_timed(broker, "timed", 1, [2, 4]);
    let between =
        |start, end| read_all(numbers(broker, "timed").start_at(Start::Time(start)).end_at(End::Time(end)), &plain());
    assert_eq!(between(2500, 7000).unwrap(), [3, 4, 5]);
    assert_eq!(between(5000, 60_000).unwrap(), [5, 7]);
}

#[test]
fn records_of_added_partitions_are_not_late_by_their_own_timestamps() {
    let (broker, seen, counts) = (timed_topic("growing", 1), Collected::new(), Collected::new());
    let input = numbers(broker, "growing").discover_every(millis(700)).timestamped();
    let job = stream!({
        let records = source(input.watermarks(|record| record.timestamp, monotonous()));
        records.map(|record| record.value).sink(collect(&seen));
        records
            .key_by(|_| 0)
            .window(tumbling(seconds(100)))
            .aggregate(count())
            .map(|result| (result.window.start, result.value))
            .sink(collect(&counts));
    });
    let job = job.spawn(&plain().with_parallelism(3));
    fill_timed(broker, "growing", 0, 1..100);
    expect(&job, &seen, 1..100);
    broker.grow("growing", 4);
    // Once one of the new partitions is read, it and the old one run far ahead of the others.
    fill_timed(broker, "growing", 1, [1000]);
    expect(&job, &seen, [1000]);
    fill_timed(broker, "growing", 0, [1001]);
    expect(&job, &seen, [1001]);
    fill_timed(broker, "growing", 2, (100..200).chain([1002]));
    fill_timed(broker, "growing", 3, (150..300).chain([1003]));
    expect(&job, &counts, [(0, 99), (100_000, 150), (200_000, 100)]);
}

#[test]
fn expired_offsets_and_a_topic_that_is_made_anew_stop_the_job() {
    let (broker, state) = (broker_with(&[("expiring", 1)]), tempfile::tempdir().unwrap());
    let (topic, options) = (|| numbers(broker, "expiring"), checkpointing(&state));
    broker.fill("expiring", 0, 0..3);
    read_and_stop(topic(), &options, 0..3);
    broker.fill("expiring", 0, 3..10);
    broker.tell(json!(["expire", "expiring", 7]));
    assert_says(read_all(topic(), &options).unwrap_err(), "offsets 3 to 6 were deleted before they were read");
    read_and_stop(topic().skip_expired(), &options, 7..10);

    broker.tell(json!(["delete", "expiring"]));
    broker_with(&[("expiring", 1)]).fill("expiring", 0, 100..120);
    assert_says(read_all(topic(), &options).unwrap_err(), "is from an earlier topic of that name");
    read_and_stop(topic().skip_expired(), &options, 100..120);
}

#[test]
fn a_compacted_topic_is_read_across_its_gaps() {
    let broker = broker_with(&[]);
    broker.create(
        "compacted",
        1,
        json!({"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}),
    );
    broker.tell(json!([
        "produce",
        "compacted",
        [["a", "1"], ["b", "2"], ["a", "3"], ["c", "4"], ["c", null], ["a", "5"]]
    ]));
    // This ends the segment, which can then be compacted.
    broker.tell(json!(["produce", "compacted", [["d", "6"]]]));
    until("compaction", || broker.consume("compacted").len() == 4);
    let read = |end| {
        let found = Collected::new();
        collecting(numbers(broker, "compacted").end_at(end).messages(), &found).run(&plain()).unwrap();
        Vec::from_iter(found.take().into_iter().map(|message| (message.origin.unwrap().offset, message.value)))
    };
    assert_eq!(read(End::Latest), [(1, Some(2)), (4, None), (5, Some(5)), (6, Some(6))]);
    assert_eq!(read(End::Offsets([(0, 3)].into())), [(1, Some(2))]);
}

#[test]
fn an_open_transaction_is_waited_for_and_its_partition_is_not_idle() {
    let (broker, found, counts) = (broker_with(&[("blocked", 2)]), Collected::new(), Collected::new());
    let stranger: BaseProducer = config(&broker.address).set("transactional.id", "stranger").create().unwrap();
    stranger.init_transactions(TIMEOUT).and_then(|()| stranger.begin_transaction()).unwrap();
    broker.fill("blocked", 0, [1]);
    send(&stranger, "blocked", 0, [666]);
    broker.fill("blocked", 0, [2]);
    broker.fill("blocked", 1, [20]);
    let bounded = collecting(numbers(broker, "blocked").end_at(End::Latest), &found).spawn(&plain());
    let input = numbers(broker, "blocked").watermarks(|&n| i64::from(n), monotonous().idle_after(seconds(3)));
    let windowed = stream!({
        source(input)
            .key_by(|_| 0)
            .window(tumbling(millis(10)))
            .aggregate(count())
            .map(|result| result.value)
            .sink(collect(&counts));
    });
    let windowed = windowed.spawn(&plain());
    expect(&bounded, &found, [1, 20]);
    std::thread::sleep(Duration::from_secs(4));
    stranger.abort_transaction(TIMEOUT).unwrap();
    bounded.wait().unwrap();
    assert_eq!(found.take(), [2]);
    expect(&windowed, &counts, [2]);
}

#[test]
fn a_pattern_finds_later_topics_and_outlives_deleted_ones() {
    let (broker, state) = (broker_with(&[("logs.a", 1), ("old-logs.a", 1)]), tempfile::tempdir().unwrap());
    let matching = |pattern| broker.cluster().read_matching(pattern, Json::default()).discover_every(millis(200));
    broker.fill("logs.a", 0, [1]);
    broker.fill("old-logs.a", 0, [666]);
    let (events, found) = (Events::default(), Collected::new());
    let job = collecting(matching(r"logs\..*").retry_for(seconds(3)), &found).spawn(&events.checkpointing(&state));
    expect(&job, &found, [1]);
    broker_with(&[("logs.b", 2)]).fill("logs.b", 1, [2]);
    expect(&job, &found, [2]);
    broker.tell(json!(["delete", "logs.a"]));
    until("the warning", || events.text().contains("the topic `logs.a` has been deleted") || job.has_ended());
    job.stop();
    job.wait().unwrap();
    broker.fill("logs.b", 0, [3]);
    read_and_stop(matching(r"logs\..*"), &checkpointing(&state), [3]);
    assert_says(read_all(matching("logs("), &plain()).unwrap_err(), "`logs(` is not a regular expression");
}

#[test]
fn a_group_gets_the_offsets_of_checkpoints_and_a_restart_ignores_it() {
    let (broker, state, found) = (broker_with(&[("watched", 2)]), tempfile::tempdir().unwrap(), Collected::new());
    let topic = || numbers(broker, "watched").commit_to_group("watchers");
    let committed =
        || Vec::from_iter(broker.client.ask::<BTreeMap<String, u64>>(json!(["committed", "watchers"])).into_values());
    broker.fill("watched", 0, 0..3);
    let job = collecting(topic(), &found).spawn(&checkpointing(&state));
    until("the first commit", || committed() == [3, 0]);
    job.stop();
    job.wait().unwrap();

    broker.fill("watched", 1, 3..5);
    let mut rare = checkpointing(&state);
    rare.checkpoints.checkpoint_interval = Some(hours(1));
    let job = collecting(topic(), &found).spawn(&rare);
    expect(&job, &found, 0..5);
    job.cancel();
    job.wait().unwrap_err();
    assert_eq!(committed(), [3, 0]);

    let other = tempfile::tempdir().unwrap();
    assert_eq!(
        read_all(topic().start_at(Start::Group("watchers".into())).end_at(End::Latest), &checkpointing(&other))
            .unwrap(),
        [3, 4]
    );
    assert_eq!(committed(), [3, 2]);
    read_and_stop(topic(), &checkpointing(&state), 3..5);
}

#[test]
fn an_idle_partition_does_not_slow_a_busy_one() {
    let broker = broker_with(&[("uneven", 2)]);
    broker.fill("uneven", 0, (0..100).map(|n| format!("{n}{}", " ".repeat(10_000))));
    let small =
        broker.cluster().setting("queued.max.messages.kbytes", "64").setting("max.partition.fetch.bytes", "100000");
    let [default, patient] = [small.clone(), small.setting("fetch.wait.max.ms", "500")].map(|cluster| {
        let (found, mut options) = (Collected::new(), plain().with_parallelism(1));
        // The limit keeps the queue full at the moment of the next fetch.
        options.max_rate = Some(500);
        let (started, job) =
            (Instant::now(), collecting(cluster.read("uneven", Json::<u32>::default()), &found).spawn(&options));
        expect(&job, &found, 0..100);
        started.elapsed()
    });
    assert!(default + Duration::from_secs(1) < patient, "{default:?} and {patient:?}");
}
