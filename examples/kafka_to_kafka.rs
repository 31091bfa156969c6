//! Counts each page's clicks by the minute, from one Kafka topic into another, exactly once.
//!
//!     BROKERS=localhost:9092 cargo run --features kafka --example kafka_to_kafka -- --checkpoint-dir state
//!
//! A click is `{"page": "home", "time": "2030-01-01T12:00:07Z"}`.

// ANCHOR: program
use millstream::connectors::kafka::{self, Message};
use millstream::formats::{Json, ToJson};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Click {
    page: String,
    time: IsoTime,
}

#[derive(Serialize)]
struct Count {
    minute: Option<IsoTime>,
    clicks: u64,
}

pub(crate) fn job(brokers: &str) -> Job {
    let cluster = kafka::cluster(brokers);
    let clicks = cluster.read("clicks", Json::<Click>::default()).commit_to_group("counter");
    stream!({
        source(clicks.watermarks(|click| click.time, out_of_order(seconds(5))))
            .uid("clicks")
            .key_by(|click| &click.page)
            .window(tumbling(minutes(1)))
            .aggregate(count())
            .uid("counts")
            .map(|result| {
                let minute = IsoTime::from_millis(result.window.start);
                Message::keyed(result.key, Count { minute, clicks: result.value })
            })
            .sink(cluster.write("counts", ToJson).messages().exactly_once())
            .uid("counts-topic");
    })
}

fn main() -> ExitCode {
    job(&std::env::var("BROKERS").unwrap_or_default()).main()
}
// ANCHOR_END: program
