//! The Kafka source and sink over real sockets: on librdkafka's mock cluster, and in `real` on Apache Kafka.

mod real;
#[cfg(all(feature = "avro", feature = "protobuf"))]
mod registry;
mod released;
#[cfg(all(feature = "avro", feature = "protobuf"))]
mod schemas;
#[path = "../services/mod.rs"]
mod services;
mod sink;
mod source;
mod troubles;

use millstream::connectors::kafka;
use millstream::formats::Json;
use millstream::prelude::*;
use millstream::{JobError, JobHandle};
use services::kafka::Kafka;

type Numbers = kafka::Topics<Json<u32>>;

fn numbers(kafka: &Kafka, topic: &str) -> Numbers {
    kafka.cluster().read(topic, Json::default())
}

fn collecting<S: Source<Record: Send>>(input: S, found: &Collected<S::Record>) -> Job {
    stream!({
        source(input).sink(collect(found));
    })
}

fn read_all(topic: Numbers, options: &Options) -> Result<Vec<u32>, JobError> {
    let found = Collected::new();
    collecting(topic, &found).run(options).map(|_| found.take_sorted())
}

/// Waits until the running job has given as many records as `expected` has.
#[track_caller]
fn expect<T: Ord + std::fmt::Debug>(job: &JobHandle, found: &Collected<T>, expected: impl IntoIterator<Item = T>) {
    let (expected, mut all) = (Vec::from_iter(expected), Vec::new());
    services::until("the records", || {
        all.extend(found.take_sorted());
        all.len() >= expected.len() || job.has_ended()
    });
    all.sort();
    assert_eq!(all, expected);
}

/// Runs a job until it has given `expected`, and stops it with a savepoint.
#[track_caller]
fn read_and_stop(topic: impl Source<Record = u32>, options: &Options, expected: impl IntoIterator<Item = u32>) {
    let found = Collected::new();
    let job = collecting(topic, &found).spawn(options);
    expect(&job, &found, expected);
    job.stop();
    job.wait().unwrap();
    assert_eq!(found.take_sorted(), [0; 0]);
}
