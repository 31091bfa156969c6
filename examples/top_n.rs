//! The two most played songs of the last hour, every half hour.
//!
//!     cargo run --example top_n

use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

#[derive(Clone, Serialize, Deserialize)]
struct Play {
    song: String,
    time: Timestamp,
}

#[derive(Debug, PartialEq, Serialize)]
struct Chart {
    until: Timestamp,
    songs: Vec<(String, u64)>,
}

fn charts(places: usize) -> impl Fragment<Play, Chart, EventTime> {
    stream!(|plays: Stream<Play>| {
        // Counting is spread over all workers, by song.
        let counts = plays.key_by(|p| &p.song).window(sliding(hours(1), minutes(30))).aggregate(count()).uid("counts");
        // A count carries the last moment of its window, so each half hour holds the counts of exactly one hour.
        // Among songs with equal counts, `Reverse` puts the first in the alphabet ahead.
        counts
            .window_all(tumbling(minutes(30)))
            .aggregate(top_n(places, |count| (count.value, Reverse(count.key.clone()))))
            .uid("charts")
            .map(|top| {
                let songs = top.value.into_iter().map(|(plays, Reverse(song))| (song, plays)).collect();
                Chart { until: top.window.end, songs }
            })
    })
}

fn sample() -> Vec<Play> {
    let plays = [("Weir", 5), ("Leat", 10), ("Weir", 20), ("Sluice", 25), ("Sluice", 40), ("Sluice", 50), ("Leat", 70)];
    plays.map(|(song, minute)| Play { song: song.into(), time: minutes(minute).as_millis() }).into()
}

fn main() -> ExitCode {
    let job = stream!({
        source(iter(sample()).watermarks(|p| p.time, monotonous())).apply(charts(2)).sink(stdout());
    });
    job.main()
}

#[test]
fn a_chart_appears_when_its_hour_has_ended() -> Result {
    let (_, plays, output) = millstream::testing::Driver::start(charts(2))?;
    let chart = |minute, songs: [(&str, u64); 2]| Chart {
        until: minutes(minute).as_millis(),
        songs: songs.map(|(song, plays)| (song.into(), plays)).into(),
    };
    sample().into_iter().for_each(|play| plays.push(play.clone(), play.time));
    plays.watermark(minutes(59).as_millis());
    assert_eq!(output.records()?, [chart(30, [("Weir", 2), ("Leat", 1)])]);
    plays.watermark(minutes(90).as_millis());
    assert_eq!(output.records()?, [chart(60, [("Sluice", 3), ("Weir", 2)]), chart(90, [("Sluice", 2), ("Leat", 1)])]);
    Ok(())
}
