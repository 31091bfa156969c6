//! Deleted messages, brokers that are away, wrong settings and passwords.

use crate::services::kafka::Kafka;
use crate::services::{Events, PASSWORD, assert_no_password_under, assert_says, checkpointing, free_port, plain};
use crate::services::{await_resumed, await_stuck, until};
use crate::{collecting, expect, numbers, read_all, read_and_stop};
use millstream::Explain;
use millstream::connectors::kafka::{self, End};
use millstream::formats::{Json, ToJson};
use millstream::prelude::*;

#[test]
fn an_expired_offset_is_an_error_that_names_the_gap() {
    let (kafka, state) = (Kafka::with(&[("t", 1)]), tempfile::tempdir().unwrap());
    kafka.fill("t", 0, 0..3);
    read_and_stop(numbers(&kafka, "t"), &checkpointing(&state), 0..3);
    // The mock keeps about 5 MB of a partition.
    (3..13).for_each(|n| kafka.fill("t", 0, [format!("{n}{}", " ".repeat(900_000))]));
    let oldest = 13 - kafka.drain("t").len() as u32;
    let gap = format!("offsets 3 to {} were deleted before they were read", oldest - 1);
    let error = read_all(numbers(&kafka, "t"), &checkpointing(&state)).unwrap_err();
    assert!(!error.is_transient());
    assert_says(&error, "Kafka partition t/0");
    assert_says(&error, &gap);

    let events = Events::default();
    read_and_stop(numbers(&kafka, "t").skip_expired(), &events.checkpointing(&state), oldest..13);
    events.wait_for(&gap);

    let anew = Kafka::with(&[("t", 1), ("u", 1)]);
    let error = read_all(numbers(&anew, "t"), &checkpointing(&state)).unwrap_err();
    assert_says(error, "offset 13 is to be read next, but the log ends at 0");
    assert_says(read_all(numbers(&anew, "u"), &checkpointing(&state)).unwrap_err(), "--drop-state");
}

#[test]
fn a_source_waits_for_a_broker_that_is_away_and_at_last_gives_up() {
    let (kafka, events) = (Kafka::with(&[("t", 1)]), Events::default());
    kafka.fill("t", 0, 0..3);
    let (found, other) = (Collected::new(), Collected::new());
    let patient = collecting(numbers(&kafka, "t"), &found).spawn(&events.options());
    let hasty = collecting(numbers(&kafka, "t").retry_for(millis(100)), &other).spawn(&plain());
    expect(&patient, &found, 0..3);
    expect(&hasty, &other, 0..3);
    kafka.mock.broker_down(1).unwrap();
    assert_says(hasty.wait().unwrap_err(), "gave up after trying for 100ms");
    events.wait_for("retrying for up to 2m");
    kafka.mock.broker_up(1).unwrap();
    kafka.fill("t", 0, 3..6);
    expect(&patient, &found, 3..6);
}

#[test]
fn mistakes_are_named_and_passwords_are_not() {
    let (kafka, state) = (Kafka::with(&[("t", 1)]), tempfile::tempdir().unwrap());
    let copy = |cluster: &kafka::Cluster, from, to| {
        let input = cluster.read(from, Json::<u32>::default()).end_at(End::Latest).retry_for(Span::ZERO);
        let output = cluster.write(to, ToJson).retry_for(Span::ZERO);
        assert_says(format!("{input:?} {output:?}"), from);
        stream!({
            source(input).sink(output);
        })
    };
    let cluster = kafka.cluster().setting("sasl.username", "app").setting("sasl.password", PASSWORD);
    let away = kafka::cluster(&format!("127.0.0.1:{}", free_port()));
    let over_tls = cluster.clone().setting("security.protocol", "sasl_ssl").setting("sasl.mechanism", "SCRAM-SHA-256");
    for (cluster, from, to, cause) in [
        (cluster.clone(), "missing", "t", "there is no topic `missing`"),
        (cluster.clone(), "t", "missing", "there is no topic `missing`"),
        (cluster.clone(), "a b", "t", "not the name of a topic"),
        (cluster.clone().setting("auto.offset.reset", "latest"), "t", "t", "`auto.offset.reset`, so it cannot be set"),
        (cluster.clone().setting("topic.request.required.acks", "1"), "t", "t", "so it cannot be set"),
        (cluster.clone().setting("sasl.pasword", PASSWORD), "t", "t", "the setting `sasl.pasword` is refused"),
        (cluster.clone().setting("sasl.jaas.config", PASSWORD), "t", "t", "JAAS"),
        (kafka::cluster(&format!("app:{PASSWORD}@{}", kafka.address())), "t", "t", "give the brokers as"),
        (away, "t", "t", "Connection refused"),
        (over_tls, "t", "t", "sasl_ssl://"),
    ] {
        let job = copy(&cluster, from, to);
        assert_says(job.explain(1, Explain::Text).unwrap(), "Kafka topic");
        assert_says(job.run(&plain()).unwrap_err(), cause);
    }
    kafka.fill("t", 0, [1]);
    copy(&cluster, "t", "t").run(&checkpointing(&state)).unwrap();
    assert_no_password_under(state.path());
}

#[test]
fn a_sink_whose_broker_is_away_is_stuck_and_a_restore_is_shown() {
    let (kafka, events, state) = (Kafka::with(&[("t", 1)]), Events::default(), tempfile::tempdir().unwrap());
    let job = stream!({
        source(iter(0..u32::MAX)).sink(kafka.cluster().write("t", ToJson)).name("messages");
    });
    let mut options = events.checkpointing(&state);
    (options.max_rate, options.monitor.stuck_after) = (Some(500), Some(seconds(3)));
    let running = job.spawn(&options);
    events.wait_for("checkpoint 2 wrote");
    kafka.mock.broker_down(1).unwrap();
    await_stuck(&running, "messages");
    kafka.mock.broker_up(1).unwrap();
    until("the recovery", || running.status().to_string() == "running");
    running.stop();
    running.wait().unwrap();

    await_resumed(&job.spawn(&options));
}
