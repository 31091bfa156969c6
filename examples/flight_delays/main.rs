//! Joins each departure to the weather of the hour before it, and sums up each airport over three hours.
//!
//!     cargo run --release --example flight_delays                                # a made-up sample
//!     cargo run --release --example flight_delays -- --input FLIGHTS WEATHER --output DIR
//!
//! With `--features parquet`, it also reads inputs whose names end in `.parquet`.

use clap::Parser;
use millstream::CompactString;
use millstream::aggregate::{max_known, mean_known};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const SAMPLE: [&str; 2] = [
    concat!(env!("CARGO_MANIFEST_DIR"), "/examples/flight_delays/flights.csv"),
    concat!(env!("CARGO_MANIFEST_DIR"), "/examples/flight_delays/weather.csv"),
];

#[derive(Parser)]
struct Args {
    /// The files of the flights and of the weather
    #[arg(long, value_names = ["FLIGHTS", "WEATHER"], default_values = SAMPLE, action = clap::ArgAction::Set)]
    input: Vec<PathBuf>,
    /// A folder for the results [default: standard output]
    #[arg(long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: Options,
}

#[derive(Serialize, Deserialize)]
struct Flight {
    origin: CompactString,
    time_hour: IsoTime,
    minute: u8,
    /// In minutes; none if the flight was cancelled.
    dep_delay: Option<i32>,
}

impl Flight {
    fn time(&self) -> Timestamp {
        self.time_hour.as_millis() + minutes(self.minute.into())
    }
}

#[derive(Serialize, Deserialize)]
struct Weather {
    origin: CompactString,
    time_hour: IsoTime,
    visib: f64,
    wind_gust: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Pair {
    origin: CompactString,
    delay: Option<i32>,
    visib: f64,
    gust: Option<f64>,
}

#[derive(Debug, Serialize)]
struct Report {
    origin: CompactString,
    window_start: Timestamp,
    window_end: Timestamp,
    pairs: u64,
    cancelled: u64,
    delayed: u64,
    mean_delay: Option<f64>,
    max_delay: Option<i32>,
    min_visib: Option<f64>,
    max_gust: Option<f64>,
}

fn reports() -> impl Fragment<Two<Flight, Weather>, Report, EventTime> {
    stream!(|flights: Stream<Flight>, weather: Stream<Weather>| {
        flights
            .key_by(|f| &f.origin)
            .interval_join(weather.key_by(|w| &w.origin), -hours(1)..=Span::ZERO)
            .inner(|f, w| Pair { origin: f.origin.clone(), delay: f.dep_delay, visib: w.visib, gust: w.wind_gust })
            .uid("pairs")
            .key_by(|p| &p.origin)
            .window(sliding(hours(3), hours(1)))
            .aggregate((
                (count(), count_if(|p| p.delay.is_none()), count_if(|p| p.delay > Some(15))),
                (mean_known(|p| p.delay), max_known(|p| p.delay)),
                (min(|p| p.visib), max_known(|p| p.gust)),
            ))
            .uid("airports")
            .map(|WindowResult { key: origin, window, value, .. }| {
                let ((pairs, cancelled, delayed), (mean_delay, max_delay), (min_visib, max_gust)) = value;
                let (window_start, window_end) = (window.start, window.end);
                Report {
                    origin,
                    window_start,
                    window_end,
                    pairs,
                    cancelled,
                    delayed,
                    mean_delay,
                    max_delay,
                    min_visib,
                    max_gust,
                }
            })
    })
}

/// The weather has fewer rows for each hour. If it could run ahead without limit, the join would keep them all.
const MAX_DRIFT: Span = hours(24 * 60);

fn job(
    flights: impl Source<Record = Flight>,
    weather: impl Source<Record = Weather>,
    output: impl Fragment<Report, NoStream>,
) -> Job {
    stream!({
        // Flights are listed by the time that they left, which can be most of a day after they were due to.
        let flights = flights.watermarks(Flight::time, out_of_order(hours(24)).aligned("airports", MAX_DRIFT));
        let weather = weather.watermarks(|w| w.time_hour, out_of_order(minutes(1)).aligned("airports", MAX_DRIFT));
        (source(flights).uid("flights"), source(weather).uid("weather")).apply(reports()).apply(output);
    })
}

fn main() -> ExitCode {
    let args = Args::parse();
    let folder = args.output.clone();
    let output = stream!(|reports: Stream<Report>| {
        if let Some(folder) = folder {
            reports.sink(files::jsonl_dir(folder)).uid("output");
        } else {
            reports.sink(stdout());
        }
    });
    let (flights, weather) = (&args.input[0], &args.input[1]);
    #[cfg(feature = "parquet")]
    if args.input.iter().any(|path| path.extension().is_some_and(|extension| extension == "parquet")) {
        let (flights, weather) = (files::parquet(flights).sorted_by_time(), files::parquet(weather).sorted_by_time());
        return job(flights, weather, output).main_with(&args.job);
    }
    job(files::csv(flights).in_parallel(), files::csv(weather), output).main_with(&args.job)
}

#[test]
fn a_flight_pairs_with_none_one_or_two_observations() {
    let found = Collected::new();
    let sink = collect(&found);
    let job = job(files::csv(SAMPLE[0]), files::csv(SAMPLE[1]), stream!(|reports: Stream<Report>| reports.sink(sink)));
    assert!(millstream::testing::Driver::setup().with_parallelism(2).start_job(&job).unwrap().has_ended());

    let mut reports = found.take();
    assert_eq!(reports.len(), 4 + 3);
    reports.retain(|report| report.window_start == "2025-03-01T10:00:00Z".parse::<IsoTime>().unwrap().as_millis());
    reports.sort_by(|a, b| a.origin.cmp(&b.origin));
    let [ewr, jfk] = &reports[..] else { panic!("{reports:?}") };
    assert_eq!((ewr.pairs, ewr.cancelled, ewr.delayed, ewr.max_delay), (3, 0, 2, Some(40)));
    assert_eq!((ewr.mean_delay, ewr.min_visib, ewr.max_gust), (Some(82.0 / 3.0), Some(2.5), Some(31.5)));
    assert_eq!((jfk.pairs, jfk.cancelled, jfk.mean_delay, jfk.max_gust), (1, 1, None, None));
}
