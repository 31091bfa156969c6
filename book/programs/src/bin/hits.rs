//! Counts the hits on each page by the minute, from the logs of several web servers.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Hit {
    page: String,
    time: Timestamp,
}

fn main() -> ExitCode {
    let job = stream!({
        source(files::csv::<Hit>("logs").watermarks(|hit| hit.time, out_of_order(seconds(5))))
            .uid("logs")
            .key_by(|hit| &hit.page)
            .window(tumbling(minutes(1)))
            .aggregate(count())
            .uid("counts")
            .map(|result| (result.key, result.window.start, result.value))
            .sink(files::jsonl_dir("counts"))
            .uid("output");
    });
    job.main()
}
