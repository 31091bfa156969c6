//! Positions, watermarks, discovery, bad records and lag.

use crate::services::kafka::{Kafka, TIMEOUT, config, send};
use crate::services::{assert_says, checkpointing, plain, until};
use crate::{Numbers, collecting, expect, numbers, read_all, read_and_stop};
use millstream::connectors::kafka::{self, End, Start};
use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::source::{Read, SourceProperties, SplitId, SplitReader};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};
use std::sync::{Arc, Mutex};

#[test]
fn a_restart_resumes_at_the_next_offset_and_reads_an_added_partition_whole() {
    let (kafka, state) = (Kafka::with(&[("t", 2)]), tempfile::tempdir().unwrap());
    kafka.fill("t", 0, 0..5);
    kafka.fill("t", 1, 5..8);
    read_and_stop(numbers(&kafka, "t"), &checkpointing(&state), 0..8);
    kafka.fill("t", 1, 8..10);
    read_and_stop(numbers(&kafka, "t"), &checkpointing(&state).with_parallelism(3), 8..10);

    let grown = Kafka::with(&[("t", 3)]);
    [(0, 0..5), (1, 5..11), (2, 11..14)].into_iter().for_each(|(partition, values)| grown.fill("t", partition, values));
    read_and_stop(numbers(&grown, "t").start_at(Start::Latest), &checkpointing(&state).with_parallelism(1), 10..14);
}

#[test]
fn the_latest_offset_is_settled_at_the_first_start() {
    let (kafka, state) = (Kafka::with(&[("t", 2)]), tempfile::tempdir().unwrap());
    kafka.fill("t", 0, 0..5);
    read_and_stop(numbers(&kafka, "t").start_at(Start::Latest), &checkpointing(&state), []);
    kafka.fill("t", 0, [5]);
    kafka.fill("t", 1, [6]);
    read_and_stop(numbers(&kafka, "t").start_at(Start::Latest), &checkpointing(&state), [5, 6]);
}

#[test]
fn reading_starts_and_ends_where_it_is_told() {
    let kafka = Kafka::with(&[("t", 3), ("u", 1)]);
    kafka.fill("t", 0, 0..5);
    kafka.fill("t", 1, 10..13);
    kafka.fill("u", 0, [20]);
    let read = |start, end| read_all(numbers(&kafka, "t").start_at(start).end_at(end), &plain());
    assert_eq!(read(Start::Offsets([(0, 3)].into()), End::Offsets([(1, 1)].into())).unwrap(), [3, 4, 10]);
    assert_eq!(read(Start::Latest, End::Latest).unwrap(), [0; 0]);
    assert_eq!(read(Start::Time(i64::MAX), End::Latest).unwrap(), [0; 0]);
    assert_eq!(read(Start::Offsets([(0, 4), (1, 3)].into()), End::Time(i64::MAX)).unwrap(), [4]);
    assert_says(read(Start::Offsets([(7, 0)].into()), End::Latest).unwrap_err(), "there is no partition 7");
    assert_says(read(Start::Earliest, End::Offsets([(8, 1)].into())).unwrap_err(), "there is no partition 8");
    assert_eq!(read_all(numbers(&kafka, "t").and_topic("u").end_at(End::Latest), &plain()).unwrap().len(), 9);

    let (member, mut offsets): (BaseConsumer, _) =
        (config(&kafka.address()).create().unwrap(), TopicPartitionList::new());
    offsets.add_partition_offset("t", 0, Offset::Offset(4)).unwrap();
    member.commit(&offsets, CommitMode::Sync).unwrap();
    assert_eq!(read(Start::Group("tests".into()), End::Latest).unwrap(), [4, 10, 11, 12]);

    let found = Collected::new();
    let job = collecting(numbers(&kafka, "u").end_at(End::Offsets([(0, 3)].into())), &found).spawn(&plain());
    expect(&job, &found, [20]);
    kafka.fill("u", 0, 21..30);
    job.wait().unwrap();
    assert_eq!(found.take_sorted(), [21, 22]);
}

#[test]
fn a_bounded_read_ends_although_the_log_ends_in_a_commit_marker() {
    let kafka = Kafka::with(&[("t", 1)]);
    let producer: BaseProducer = config(&kafka.address()).set("transactional.id", "filler").create().unwrap();
    producer.init_transactions(TIMEOUT).and_then(|()| producer.begin_transaction()).unwrap();
    send(&producer, "t", 0, 0..3);
    producer.commit_transaction(TIMEOUT).unwrap();
    assert_eq!(producer.client().fetch_watermarks("t", 0, TIMEOUT).unwrap(), (0, 4), "the marker takes an offset");
    assert_eq!(read_all(numbers(&kafka, "t").end_at(End::Latest), &plain()).unwrap(), [0, 1, 2]);
    let checking = kafka::cluster(&kafka.address()).read("t", Default::default()).end_at(End::Latest);
    assert_says(read_all(checking, &plain()).unwrap_err(), "at offset 3 (66 bytes) failed CRC32C check");

    let found = Collected::new();
    let job = collecting(numbers(&kafka, "t").end_at(End::Offsets([(0, 6)].into())), &found).spawn(&plain());
    expect(&job, &found, 0..3);
    producer.begin_transaction().unwrap();
    send(&producer, "t", 0, [3]);
    producer.commit_transaction(TIMEOUT).unwrap();
    until("the end", || job.has_ended());
    job.wait().unwrap();
    assert_eq!(found.take_sorted(), [3]);
}

#[test]
fn each_partition_has_a_watermark_of_its_own() {
    let (kafka, counts) = (Kafka::with(&[("t", 2)]), Collected::new());
    kafka.fill("t", 0, 0..3000);
    kafka.fill("t", 1, [0]);
    let job = stream!({
        source(numbers(&kafka, "t").watermarks(|n| i64::from(*n), monotonous()))
            .window_all(tumbling(seconds(1)))
            .aggregate(count())
            .map(|result| (result.window.start, result.value))
            .sink(collect(&counts));
    });
    let job = job.spawn(&plain().with_parallelism(1));
    kafka.fill("t", 1, [500, 1500]);
    expect(&job, &counts, [(0, 1002)]);
    kafka.fill("t", 1, [1600, 2500]);
    expect(&job, &counts, [(1000, 1002)]);
    job.drain();
    assert_eq!(job.wait().unwrap().late_records(), 0);
}

#[test]
fn partitions_that_appear_while_the_job_runs_are_read_from_their_start() {
    let (kafka, found) = (Kafka::with(&[("t", 1)]), Collected::new());
    kafka.fill("t", 0, [0]);
    let job =
        collecting(numbers(&kafka, "t").and_future_topic("u").discover_every(millis(200)), &found).spawn(&plain());
    expect(&job, &found, [0]);
    kafka.mock.create_topic("u", 3, 1).unwrap();
    (0..3).for_each(|partition| kafka.fill("u", partition, [partition + 1]));
    expect(&job, &found, 1..4);
}

#[test]
fn a_bad_record_stops_the_job_with_its_place_or_goes_to_the_second_stream() {
    let kafka = Kafka::with(&[("t", 2)]);
    kafka.fill("t", 1, ["1", "two", "3", "123456"]);
    let topic = || numbers(&kafka, "t").end_at(End::Latest).max_record_bytes(4);
    let error = read_all(topic(), &plain()).unwrap_err();
    assert!(!error.is_transient());
    assert_says(error, "t/1 at offset 1: expected");

    let (good, bad) = (Collected::new(), Collected::new());
    let job = stream!({
        let (numbers, unreadable) = try_source(topic().boxed());
        numbers.sink(collect(&good));
        unreadable.map(|record| (record.place.to_string(), record.bytes, record.is_cut)).sink(collect(&bad));
    });
    job.run(&plain()).unwrap();
    assert_eq!(good.take_sorted(), [1, 3]);
    let expected =
        [("t/1 at offset 1".into(), b"two".to_vec(), false), ("t/1 at offset 3".into(), b"1234".to_vec(), true)];
    assert_eq!(bad.take_sorted(), expected);
}

/// A source or its reader, which reads only as many records as the test allows, and shows it the lag.
struct Metered<Inner>(Inner, Arc<Mutex<(usize, Option<u64>)>>);

type Position = <<Numbers as Source>::Reader as SplitReader>::Position;

impl Source for Metered<Numbers> {
    type Record = u32;
    type Reader = Metered<(<Numbers as Source>::Reader, StageContext)>;

    fn properties(&self) -> SourceProperties {
        self.0.properties()
    }

    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Position)>> {
        self.0.begin(is_new, context)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.0.splits()
    }

    fn open(&self, split: &SplitId, position: Option<Position>, context: &StageContext) -> Result<Self::Reader> {
        Ok(Metered((self.0.open(split, position, context)?, context.clone()), Arc::clone(&self.1)))
    }
}

impl<R: SplitReader> SplitReader for Metered<(R, StageContext)> {
    type Record = R::Record;
    type Position = R::Position;

    fn read(&mut self) -> Result<Read<R::Record>> {
        let ((reader, context), (allowed, lag)) = (&mut self.0, &mut *self.1.lock().unwrap());
        let read = if *allowed > 0 { reader.read()? } else { Read::Pending };
        *allowed -= usize::from(matches!(read, Read::Record(_)));
        *lag = reader.lag();
        context.wake_after(context.now() + 10);
        Ok(read)
    }

    fn position(&self) -> R::Position {
        self.0.0.position()
    }
}

#[test]
fn the_lag_is_the_number_of_unread_messages() {
    let (kafka, meter) = (Kafka::with(&[("t", 1)]), Arc::new(Mutex::new((0, None))));
    kafka.fill("t", 0, 0..100);
    let _job = collecting(Metered(numbers(&kafka, "t"), Arc::clone(&meter)), &Collected::new()).spawn(&plain());
    for (allowed, added, lag) in [(0, 0, 100), (30, 0, 70), (0, 5, 75), (75, 0, 0)] {
        meter.lock().unwrap().0 = allowed;
        kafka.fill("t", 0, 0..added);
        until(&format!("a lag of {lag}"), || *meter.lock().unwrap() == (0, Some(lag)));
    }
}

#[test]
fn a_backfill_settles_its_start_in_kafka_before_it_reads_the_history() {
    let (kafka, state) = (Kafka::with(&[("t", 2)]), tempfile::tempdir().unwrap());
    kafka.fill("t", 0, 0..5);
    let both = || millstream::connectors::backfill(iter(0..5), numbers(&kafka, "t").start_at(Start::Latest));
    let (history, mut options) = (Collected::new(), checkpointing(&state));
    (options.batch, options.checkpoints.end_with_savepoint) = (true, true);
    assert!(collecting(both(), &history).run(&options).unwrap().savepoint.is_some());
    assert_eq!(history.take_sorted(), [0, 1, 2, 3, 4]);
    kafka.fill("t", 0, [5]);
    kafka.fill("t", 1, [6]);
    read_and_stop(both(), &checkpointing(&state).with_parallelism(3), [5, 6]);
}
