//! Counts the bicycles that leave each station in every ten minutes.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Rental {
    station: String,
    time: IsoTime,
}

#[derive(Serialize)]
struct Demand {
    from: Option<IsoTime>,
    station: String,
    rentals: u64,
}

fn main() -> ExitCode {
    let rentals = files::csv::<Rental>("rentals.csv");
    let job = stream!({
        let (counts, late) = source(rentals.watermarks(|rental| rental.time, out_of_order(minutes(2))))
            .key_by(|rental| &rental.station)
            .window(tumbling(minutes(10)))
            .late_output()
            .aggregate(count());
        counts
            .map(|result| Demand {
                from: IsoTime::from_millis(result.window.start),
                station: result.key,
                rentals: result.value,
            })
            .sink(stdout());
        late.sink(stderr());
    });
    job.main()
}
