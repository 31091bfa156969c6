//! Reads access logs in the combined format, and reports on each route for each minute and on each local day.
//!
//!     cargo run --release --example access_logs                                # a made-up sample
//!     cargo run --release --example access_logs -- --input LOGS.. --zone America/Chicago

mod combined;

use clap::Parser;
use combined::{Combined, Request};
use millstream::prelude::*;
use millstream::window::calendar_days;
use millstream::{CompactString, aggregate};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/access_logs/sample.log");

#[derive(Parser)]
struct Args {
    /// The log files, or folders of them
    #[arg(long, num_args = 1.., default_value = SAMPLE)]
    input: Vec<PathBuf>,
    /// The time zone of the days
    #[arg(long, default_value = "Europe/Berlin")]
    zone: String,
    /// How many seconds a line may be older than one before it. Apache logs a request when it ends, with its start
    #[arg(long, default_value_t = 300)]
    disorder: u32,
    #[command(flatten)]
    job: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Percentiles<V> {
    p50: V,
    p99: V,
}

impl<V> From<[V; 2]> for Percentiles<V> {
    fn from([p50, p99]: [V; 2]) -> Self {
        Percentiles { p50, p99 }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Report {
    Minute {
        minute: Option<IsoTime>,
        route: CompactString,
        requests: u64,
        visitors: u64,
        /// None if the log has no durations.
        duration: Option<Percentiles<f64>>,
        bytes: Option<Percentiles<u64>>,
    },
    Day {
        day: Option<String>,
        hours: f64,
        requests: u64,
        server_errors: u64,
        bytes: u64,
        about_visitors: u64,
        about_duration: Option<Percentiles<f64>>,
    },
}

/// Quantiles leave NaN out.
fn duration(request: &Request) -> f64 {
    request.duration.unwrap_or(f64::NAN)
}

fn job(args: &Args, output: impl Fragment<Report, NoStream>) -> Job {
    let logs = files::Files::new(args.input.clone(), Combined);
    let days = calendar_days(&args.zone);
    stream!({
        let requests = source(logs.watermarks(|r| r.time, out_of_order(seconds(args.disorder.into())))).uid("logs");
        // The values of a minute are few enough to keep, which makes its figures exact.
        let by_minute = requests
            .key_by(|r| &r.route)
            .window(tumbling(minutes(1)))
            .aggregate((
                count(),
                count_distinct(|r| r.visitor.clone()),
                aggregate::quantile([0.5, 0.99], duration),
                aggregate::quantile([0.5, 0.99], |r| r.bytes),
            ))
            .uid("minutes")
            .map(|result| {
                let (requests, visitors, duration, bytes) = result.value;
                let (duration, bytes) = (duration.map(Into::into), bytes.map(Into::into));
                let minute = IsoTime::from_millis(result.window.start);
                Report::Minute { minute, route: result.key, requests, visitors, duration, bytes }
            });
        // Sketches keep a day in a few kilobytes, however busy it is.
        let by_day = requests
            .window_all(days.clone())
            .aggregate((
                count(),
                count_if(|r| r.status >= 500),
                sum(|r| r.bytes),
                aggregate::approx_count_distinct(|r| r.visitor.clone()),
                aggregate::approx_quantile([0.5, 0.99], duration),
            ))
            .uid("days")
            .map(|result| {
                let (requests, server_errors, bytes, about_visitors, duration) = result.value;
                let (day, about_duration) = (days.first_date(result.window), duration.map(Into::into));
                let hours = result.window.size().as_millis() as f64 / hours(1).as_millis() as f64;
                Report::Day { day, hours, requests, server_errors, bytes, about_visitors, about_duration }
            });
        by_minute.union(by_day).apply(output);
    })
}

fn main() -> ExitCode {
    let args = Args::parse();
    job(&args, stream!(|reports: Stream<Report>| reports.sink(stdout()))).main_with(&args.job)
}

#[test]
fn minutes_have_percentiles_and_days_have_23_and_25_hours() -> Result {
    use serde_json::{Value, json};

    // A request every ten minutes of the three days around each change of the clocks, and one busy minute.
    let line = |visitor: u32, time: String, end: String| format!("10.0.0.{visitor} - - [{time} +0000] {end}\n");
    let mut lines = String::new();
    for (month, days) in [("Mar", 28..=30), ("Oct", 24..=26)] {
        for (day, step) in days.flat_map(|day| (0..144).map(move |step| (day, step))) {
            let time = format!("{day}/{month}/2026:{:02}:{}0:00", step / 6, step % 6);
            lines += &line(step % 7, time, r#""GET / HTTP/1.1" 200 10 "-" "-""#.into());
        }
    }
    for number in 1..=200 {
        let end = format!(r#""GET /items/{number}?full HTTP/2.0" 200 {number}0 "-" "-" {number}"#);
        lines += &line(number % 30, format!("27/Oct/2026:12:00:{:02}", number % 60), end);
    }
    let (log, reports) = (tempfile::NamedTempFile::new()?, Collected::<Value>::new());
    std::fs::write(&log, lines)?;
    let args = Args::parse_from(["access_logs", "--parallelism", "3", "--input", &log.path().to_string_lossy()]);
    let sink = collect(&reports);
    let output = stream!(|all: Stream<Report>| all.map(|report| json!(report)).sink(sink));
    job(&args, output).run(&args.job)?;

    let reports = reports.take();
    let find = |field: &str, value: &str| reports.iter().find(|report| report[field] == value).unwrap();
    for (day, hours) in [("2026-03-29", 23), ("2026-03-30", 24), ("2026-10-25", 25), ("2026-10-26", 24)] {
        let expected = json!({
            "day": day, "hours": f64::from(hours), "requests": 6 * hours, "server_errors": 0, "bytes": 60 * hours,
            "about_visitors": 7, "about_duration": null,
        });
        assert_eq!(*find("day", day), expected);
    }
    let expected = json!({
        "minute": "2026-10-27T12:00:00Z", "route": "/items/:id", "requests": 200, "visitors": 30,
        "duration": { "p50": 100.0, "p99": 198.0 }, "bytes": { "p50": 1_000, "p99": 1_980 },
    });
    assert_eq!(*find("route", "/items/:id"), expected);
    Ok(())
}
