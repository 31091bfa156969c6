//! What is being edited on Wikipedia: activity by channel, the most edited pages, and each user's sessions.
//!
//!     cargo run --release --example wiki_trends                                  # a made-up sample
//!     cargo run --release --example wiki_trends -- --input FILE... --output DIR
//!
//! With `--features parquet`, it also reads inputs whose names end in `.parquet`.

use clap::Parser;
use millstream::CompactString;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::path::PathBuf;

#[derive(Parser)]
struct Args {
    /// JSON Lines files of edits, folders or patterns; `-` for standard input
    #[arg(long, num_args = 1.., default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/wiki_trends/sample.jsonl"))]
    input: Vec<PathBuf>,
    /// A folder for the results [default: standard output]
    #[arg(long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: Options,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    time: IsoTime,
    channel: CompactString,
    page: CompactString,
    user: CompactString,
    is_robot: bool,
    delta: i64,
}

#[derive(Serialize, Deserialize)]
struct Row {
    window_start: Timestamp,
    window_end: Timestamp,
    #[serde(flatten)]
    trend: Trend,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Trend {
    Count { channel: CompactString, edits: u64, delta: i64 },
    TopPage { channel: CompactString, rank: u32, page: CompactString, edits: u64 },
    Session { user: CompactString, edits: u64, delta: i64 },
}

fn row(window: Window, trend: Trend) -> Row {
    Row { window_start: window.start, window_end: window.end, trend }
}

fn trends(input: impl Source<Record = Edit>, args: &Args) -> Job {
    stream!({
        // Within a file, no edit is more than five minutes behind the latest before it.
        let edits = source(input.watermarks(|e| e.time, out_of_order(minutes(5))));
        let humans = edits.filter(|e| !e.is_robot);

        let counts = humans
            .key_by(|e| &e.channel)
            .window(tumbling(minutes(10)))
            .aggregate((count(), sum(|e| e.delta)))
            .uid("channel-counts")
            .map(|r| row(r.window, Trend::Count { channel: r.key, edits: r.value.0, delta: r.value.1 }));

        // A result carries the last moment of its window, so the second window ranks the counts of the same hour.
        let top_pages = humans
            .key_by(|e| (&e.channel, &e.page))
            .window(tumbling(hours(1)))
            .aggregate(count())
            .uid("page-counts")
            .key_by(|page| &page.key.0)
            .window(tumbling(hours(1)))
            .aggregate(top_n(3, |page| (page.value, Reverse(page.key.1.clone()))))
            .uid("top-pages")
            .flat_map_with(|r, out| {
                for (rank, (edits, Reverse(page))) in (1..).zip(r.value) {
                    out.emit(row(r.window, Trend::TopPage { channel: r.key.clone(), rank, page, edits }));
                }
            });

        // Sessions shuffle each record, so it is first cut down to what they use.
        let sessions = humans
            .map(|e| (e.user, e.delta))
            .key_by(|(user, _)| user)
            .window(session(minutes(30)))
            .aggregate((count(), sum(|&(_, delta)| delta)))
            .uid("sessions")
            .map(|r| row(r.window, Trend::Session { user: r.key, edits: r.value.0, delta: r.value.1 }));

        let rows = counts.union(top_pages, sessions);
        if let Some(folder) = &args.output {
            rows.sink(files::jsonl_dir(folder)).uid("output");
        } else {
            rows.sink(stdout());
        }
    })
}

fn main() -> ExitCode {
    let args = Args::parse();
    #[cfg(feature = "parquet")]
    if args.input.iter().any(|path| path.extension().is_some_and(|extension| extension == "parquet")) {
        return trends(files::parquet(&args.input).sorted_by_time(), &args).main_with(&args.job);
    }
    trends(files::jsonl(&args.input).in_parallel(), &args).main_with(&args.job)
}

#[test]
fn the_sample_gives_its_trends() {
    let folder = tempfile::TempDir::new().unwrap();
    let args = Args::parse_from(["", "--output", folder.path().to_str().unwrap()]);
    let job = trends(files::jsonl(&args.input), &args);
    let driver = millstream::testing::Driver::setup().with_parallelism(2).start_job(&job).unwrap();
    assert!(driver.has_ended());

    let found = Collected::new();
    let summarize = |Row { window_start, window_end, trend }| {
        let span = format!("{}-{}", window_start / 60_000 % 1440, window_end / 60_000 % 1440);
        match trend {
            Trend::Count { channel, edits, delta } => format!("count {span} {channel} {edits} {delta}"),
            Trend::TopPage { channel, rank, page, edits } => format!("page {span} {channel} {rank} {page} {edits}"),
            Trend::Session { user, edits, delta } => format!("session {span} {user} {edits} {delta}"),
        }
    };
    let reader = stream!({
        source(files::jsonl(folder.path())).map(summarize).sink(collect(&found));
    });
    reader.run(&args.job).unwrap();
    let expected = [
        "count 0-10 #de 1 7",
        "count 0-10 #en 3 115",
        "count 10-20 #en 1 30",
        "count 30-40 #en 1 -4",
        "count 70-80 #en 1 12",
        "page 0-60 #de 1 Mühle 1",
        "page 0-60 #en 1 Watermill 2",
        "page 0-60 #en 2 Leat 1",
        "page 0-60 #en 3 Sluice 1",
        "page 60-120 #en 1 Weir 1",
        "session 1-68 ada 3 96",
        "session 3-42 bo 2 45",
        "session 6-36 cy 1 7",
        "session 75-105 ada 1 12",
    ];
    assert_eq!(found.take_sorted(), expected);
}
