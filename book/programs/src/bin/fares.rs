//! Finds the cheapest way from Oslo to every airport, with any number of changes.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Flight {
    from: String,
    to: String,
    euros: u32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Trip {
    to: String,
    euros: u32,
    route: String,
}

fn main() -> ExitCode {
    let fly_on = stream!(|trips: Stream<Trip>, flights: Stream<Flight>| {
        trips.key_by(|trip| &trip.to).hash_join(flights.key_by(|flight| &flight.from), |trip, flight| Trip {
            to: flight.to.clone(),
            euros: trip.euros + flight.euros,
            route: format!("{} {}", trip.route, flight.to),
        })
    });
    let home = Trip { to: "OSL".into(), euros: 0, route: "OSL".into() };
    let job = stream!({
        let flights = source(files::csv::<Flight>("flights.csv"));
        source(iter([home]))
            .key_by(|trip| &trip.to)
            .iterate_delta(flights, |new, old| new.euros < old.euros, fly_on)
            .sink(stdout());
    });
    job.main()
}
