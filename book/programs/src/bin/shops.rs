//! Counts and sums each shop's sales by the hour: first those in `history.csv`, then those that arrive in `incoming`.

use millstream::connectors::backfill;
use millstream::{clap, prelude::*};
use serde::{Deserialize, Serialize};

#[derive(clap::Args)]
struct Flags {
    /// The folder for the results
    #[arg(long, default_value = "hourly")]
    output: std::path::PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Sale {
    minute: i64,
    shop: String,
    cents: u32,
}

fn main() -> ExitCode {
    let (flags, options) = Options::with_own_flags::<Flags>();
    let sales = backfill(files::csv::<Sale>("history.csv"), files::csv("incoming").watch_every(millis(100)));
    let job = stream!({
        source(sales.watermarks(|sale| sale.minute * 60_000, out_of_order(minutes(5))))
            .uid("sales")
            .key_by(|sale| &sale.shop)
            .window(tumbling(hours(1)))
            .aggregate((count(), sum(|sale| sale.cents)))
            .uid("hourly")
            .map(|result| (result.window.start / 3_600_000, result.key, result.value))
            .sink(files::jsonl_dir(flags.output))
            .uid("results");
    });
    job.main_with(&options)
}
