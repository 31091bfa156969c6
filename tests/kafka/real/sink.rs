//! Partitioning, the progress topic, transactions, and messages that the broker refuses.

use super::brokers::{Consumed, SHARED, Transaction, broker_with, scram};
use crate::services::{Events, assert_says, checkpointing, plain, until};
use millstream::connectors::kafka::{Message, Messages, TopicSink};
use millstream::formats::ToText;
use millstream::prelude::*;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::SystemTime;

fn writing(messages: Vec<Message<String>>, topic: TopicSink<ToText, Messages>) -> Job {
    stream!({
        source(iter(messages)).sink(topic);
    })
}

fn keyed(value: &str) -> Message<String> {
    Message::keyed("k", value.to_owned())
}

fn values(messages: &[Consumed]) -> Vec<&str> {
    messages.iter().map(|message| message.value.as_deref().unwrap()).collect()
}

fn tomorrow() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + hours(24).as_millis()
}

#[test]
fn keys_land_where_the_java_producer_puts_them() {
    let broker = broker_with(&[("by-java", 7), ("by-us", 7)]);
    let keys = Vec::from_iter((0..1000).map(|n| format!("{}{n}", "ключ-".repeat(n % 5))).chain([String::new()]));
    broker.tell(json!(["produce", "by-java", Vec::from_iter(keys.iter().map(|key| [key, key]))]));
    let messages = keys.iter().map(|key| Message::keyed(key.clone(), key.clone())).collect();
    writing(messages, broker.cluster().write("by-us", ToText).messages()).run(&plain()).unwrap();
    let places =
        |topic| BTreeMap::from_iter(broker.consume(topic).into_iter().map(|found| (found.key, found.partition)));
    assert_eq!(places("by-us").len(), keys.len());
    assert_eq!(places("by-us"), places("by-java"));
}

#[test]
fn the_progress_topic_is_made_compacted_and_is_checked_before_a_restore() {
    let (broker, state) = (broker_with(&[("marked", 1)]), tempfile::tempdir().unwrap());
    let topic = broker.cluster().write("marked", ToText).messages().exactly_once().transactional_id_prefix("marked");
    let ((sender, input), events) = (channel(1), Events::default());
    let job = stream!({
        source(input).sink(topic.batch_bytes(1));
    });
    let mut options = events.checkpointing(&state);
    options.checkpoints.checkpoint_interval = Some(hours(1));
    let running = job.spawn(&options);
    sender.send(keyed("a")).unwrap();
    broker.await_messages("marked", 1);
    // The only checkpoint still holds the message.
    running.cancel();
    running.wait().unwrap_err();
    assert!(!events.text().contains("Kafka"), "{}", events.text());
    let config = |name| broker.client.ask::<String>(json!(["config", "marked-progress", name]));
    assert_eq!([config("cleanup.policy"), config("segment.bytes")], ["compact", "2097152"]);
    let transactions: Vec<Transaction> = broker.client.ask(json!(["transactions", "marked-"]));
    assert_eq!(Vec::from_iter(transactions.iter().map(|found| found.timeout)), [600_000; 2]);

    let verdict = || job.check_restore(&options).unwrap().verdict().map_err(|error| error.to_string());
    assert_eq!(verdict(), Ok(()));
    broker.tell(json!(["configure", "marked-progress", "cleanup.policy", "compact,delete"]));
    until("the new policy", || config("cleanup.policy") != "compact");
    assert_says(verdict().unwrap_err(), "has cleanup.policy=compact,delete");
    assert_says(job.run(&plain()).unwrap_err(), "has cleanup.policy=compact,delete");
    broker.tell(json!(["delete", "marked-progress"]));
    until("the deletion", || broker.partitions("marked-progress").is_empty());
    assert_says(verdict().unwrap_err(), "has lost this job's progress");
    assert!(broker.partitions("marked-progress").is_empty());
}

#[test]
fn a_transaction_that_is_too_long_names_the_setting() {
    let broker = broker_with(&[("slow", 1)]);
    let run = |timeout: &str| {
        let cluster = broker.cluster().setting("transaction.timeout.ms", timeout).setting("batch.num.messages", "1");
        let topic = cluster.write("slow", ToText).messages().exactly_once().retry_for(Span::ZERO);
        let state = tempfile::tempdir().unwrap();
        let mut options = checkpointing(&state);
        options.checkpoints.checkpoint_interval = Some(hours(1));
        writing(vec![keyed(""); 60_000], topic).run(&options).unwrap_err()
    };
    assert_says(run("3600000"), "at most the brokers' `transaction.max.timeout.ms`");
    assert_says(run("1000"), "has outlasted `transaction.timeout.ms`, which is 1000");
}

#[test]
fn a_message_that_would_be_refused_stops_the_job_or_goes_to_dead_letters() {
    let broker = broker_with(&[("refused", 1)]);
    broker.create("strict", 1, json!({"cleanup.policy": "compact", "max.message.bytes": 1000}));
    let topic = || broker.cluster().write("strict", ToText).messages().exactly_once();
    // The broker takes this one, with not a byte to spare.
    let largest = "x".repeat(929);
    let refused = [
        (Message::new("keyless".to_owned()), "has no key, and the topic is compacted"),
        (keyed("early").with_timestamp(tomorrow()), "`message.timestamp.after.max.ms` is 3600000"),
        (keyed("ancient").with_timestamp(-1), "must be above 0"),
        (keyed(&format!("{largest}x")), "has 1001 bytes, and the topic's `max.message.bytes` is 1000"),
        (keyed(&"y".repeat(2_000_000)), "`message.max.bytes` is 1000000"),
    ];
    for (message, cause) in &refused[..2] {
        assert_says(writing(vec![message.clone()], topic()).run(&plain()).unwrap_err(), cause);
    }
    let mut messages = Vec::from_iter(refused.iter().map(|(message, _)| message.clone()));
    messages.extend([keyed(&largest)].into_iter().chain(vec![keyed("small"); 500]));
    let state = tempfile::tempdir().unwrap();
    writing(messages, topic().dead_letters("refused")).run(&checkpointing(&state)).unwrap();
    assert_eq!(broker.await_messages("strict", 501).len(), 501);
    let letters = broker.await_messages("refused", refused.len());
    assert_eq!(values(&letters), ["keyless", "early", "ancient", &format!("{largest}x"), &"y".repeat(256)]);
    for (letter, (_, cause)) in letters.iter().zip(refused) {
        assert_says(&letter.headers["millstream-cause"], cause);
    }
}

#[test]
fn dead_letters_free_a_job_whose_checkpoint_holds_a_refused_message() {
    let (broker, state) = (broker_with(&[("changed", 1), ("changed-refused", 1)]), tempfile::tempdir().unwrap());
    let start = |topic: TopicSink<ToText, Messages>| {
        let (sender, input) = channel(4);
        let job = stream!({
            source(input).sink(topic.exactly_once());
        });
        (sender, job.spawn(&checkpointing(&state)))
    };
    let topic = broker.cluster().write("changed", ToText).messages();
    let (sender, job) = start(topic.clone());
    sender.send(keyed("first")).unwrap();
    broker.await_messages("changed", 1);
    broker.tell(json!(["configure", "changed", "cleanup.policy", "compact"]));
    until("the new policy", || broker.client.try_ask::<()>(json!(["produce", "changed", [[null, "probe"]]])).is_err());
    sender.send(Message::new("keyless".to_owned())).unwrap();
    assert_says(job.wait().unwrap_err(), "give the sink `.dead_letters(topic)`");

    let (sender, job) = start(topic.dead_letters("changed-refused"));
    drop(sender);
    job.wait().unwrap();
    assert_eq!(values(&broker.await_messages("changed-refused", 1)), ["keyless"]);
}

#[test]
fn a_refusal_in_a_large_batch_is_named_although_the_configuration_is_hidden() {
    let (broker, state, events) = (broker_with(&[("hidden", 1)]), tempfile::tempdir().unwrap(), Events::default());
    broker.tell(json!(["deny", "app", "describe_configs", "topic", "hidden"]));
    let topic = scram(&SHARED.sasl, "app").write("hidden", ToText).messages().exactly_once().batch_bytes(1 << 30);
    let mut options = events.checkpointing(&state);
    options.checkpoints.checkpoint_interval = Some(hours(1));
    let error = writing(vec![keyed("").with_timestamp(tomorrow()); 150_000], topic).run(&options).unwrap_err();
    assert!(!error.is_transient());
    assert_says(error, "Broker failed to validate record");
    assert_says(events.text(), "the configuration of `hidden` is not checked");
    // Its transaction is aborted, and does not hide what others write.
    broker.fill("hidden", 0, ["later"]);
    assert_eq!(values(&broker.await_messages("hidden", 1)), ["later"]);
}
