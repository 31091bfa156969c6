//! Keeps a running total of each shop's sales.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Sale {
    shop: String,
    cents: u64,
}

#[derive(Serialize)]
struct Takings {
    shop: String,
    cents: u64,
}

fn main() -> ExitCode {
    let job = stream!({
        source(files::csv::<Sale>("sales.csv"))
            .filter(|sale| sale.cents > 0)
            .key_by(|sale| &sale.shop)
            .fold(0, |total, sale| *total += sale.cents)
            .map(|(shop, cents)| Takings { shop, cents })
            .sink(stdout());
    });
    job.main()
}
