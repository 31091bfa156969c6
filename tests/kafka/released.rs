//! What release 0.1 left when it had copied ten numbers and stopped: `release-0.1/savepoint`, which holds its offsets and
//! its last batch, and `progress.json`, which has the keys and values of its markers.

use crate::services::checkpointing;
use crate::services::kafka::{Kafka, TIMEOUT, config};
use millstream::formats::ToJson;
use millstream::prelude::*;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use std::path::Path;

const PROGRESS: &str = "out-progress";

fn job(kafka: &Kafka, input: crate::Numbers) -> Job {
    stream!({
        source(input).uid("in").sink(kafka.cluster().write("out", ToJson).exactly_once()).uid("out");
    })
}

#[test]
fn the_offsets_and_markers_of_the_release_repeat_nothing() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/release-0.1");
    let (kafka, state) = (Kafka::with(&[("in", 1), ("out", 1), (PROGRESS, 1)]), tempfile::tempdir().unwrap());
    let markers: Vec<(String, String)> =
        serde_json::from_slice(&std::fs::read(folder.join("progress.json")).unwrap()).unwrap();
    let producer: BaseProducer = config(&kafka.address()).create().unwrap();
    for (key, value) in &markers {
        producer.send(BaseRecord::to(PROGRESS).key(key).payload(value)).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
    kafka.fill("in", 0, 0..20);
    let mut options = checkpointing(&state);
    options.checkpoints.restore = Some(folder.join("savepoint"));
    let running = job(&kafka, crate::numbers(&kafka, "in")).spawn(&options);
    crate::services::until("the copies", || kafka.drain("out").len() >= 10 || running.has_ended());
    running.stop();
    running.wait().unwrap();
    assert_eq!(kafka.drain("out"), Vec::from_iter((10..20).map(|n| (0, n.to_string()))));
}
