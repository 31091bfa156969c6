//! Counts and sums each user's clicks in windows of ten seconds, from Kafka to Kafka, exactly once.

use millstream::CompactString;
use millstream::connectors::kafka::{self, Message};
use millstream::formats::{Json, ToJson};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Click {
    user: CompactString,
    cents: i64,
    time: i64,
}

#[derive(Serialize)]
struct Total {
    start: i64,
    clicks: u64,
    cents: i64,
}

fn main() -> ExitCode {
    let [brokers, input, output] = ["BROKERS", "INPUT", "OUTPUT"].map(|name| std::env::var(name).expect(name));
    let cluster = kafka::cluster(&brokers);
    let clicks = cluster.read(&input, Json::<Click>::default()).commit_to_group(&output);
    let job = stream!({
        source(clicks.watermarks(|click| click.time, out_of_order(seconds(1))))
            .key_by(|click| &click.user)
            .window(tumbling(seconds(10)))
            .aggregate((count(), sum(|click| click.cents)))
            .map(|result| {
                let (clicks, cents) = result.value;
                Message::keyed(result.key.as_bytes(), Total { start: result.window.start, clicks, cents })
            })
            .sink(cluster.write(&output, ToJson).messages().exactly_once());
    });
    job.main()
}
