// ANCHOR: all
//! Counts the clicks of each visit to a site. A visit ends after half an hour with no click.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    user: u32,
    time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stay {
    user: u32,
    clicks: u64,
}

// ANCHOR: fragment
fn visits() -> impl Fragment<Click, Stay, EventTime> {
    stream!(|clicks: Stream<Click>| {
        clicks
            .key_by(|click| click.user)
            .window(session(minutes(30)))
            .aggregate(count())
            .map(|result| Stay { user: result.key, clicks: result.value })
    })
}
// ANCHOR_END: fragment

fn main() -> ExitCode {
    let clicks = files::csv::<Click>("clicks.csv").watermarks(|click| click.time, out_of_order(minutes(1)));
    let job = stream!({
        source(clicks).apply(visits()).sink(stdout());
    });
    job.main()
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream::simulator::Simulator;
    use millstream::testing::Driver;

    const MINUTE: Timestamp = 60_000;

    // ANCHOR: driver
    #[test]
    fn a_visit_ends_half_an_hour_after_its_last_click() -> Result {
        let (driver, clicks, output) = Driver::start(visits())?;
        for time in [0, 20 * MINUTE] {
            clicks.push(Click { user: 7, time }, time);
        }
        clicks.watermark(49 * MINUTE);
        assert_eq!(output.records()?, []);

        clicks.watermark(50 * MINUTE);
        assert_eq!(output.records()?, [Stay { user: 7, clicks: 2 }]);
        assert_eq!(driver.stats().keys, 0);
        Ok(())
    }
    // ANCHOR_END: driver

    // ANCHOR: crash
    #[test]
    fn an_open_visit_survives_a_crash() -> Result {
        let (driver, clicks, output) = Driver::setup().with_checkpoints().start(visits())?;
        clicks.push(Click { user: 7, time: 0 }, 0);
        driver.crash_and_restore()?;
        clicks.push(Click { user: 7, time: MINUTE }, MINUTE);
        clicks.end();
        assert_eq!(output.records()?, [Stay { user: 7, clicks: 2 }]);
        Ok(())
    }
    // ANCHOR_END: crash

    // ANCHOR: simulator
    #[test]
    fn faults_change_no_visit() {
        let clicks = (0..200).map(|n| Click { user: n * n % 7, time: i64::from(n) * 9 * MINUTE });
        Simulator::new(0..20).assert_same_output(|output| {
            let clicks = iter(clicks.clone()).watermarks(|click| click.time, monotonous());
            stream!({
                source(clicks).apply(visits()).sink(output.sink());
            })
        });
    }
    // ANCHOR_END: simulator
}
// ANCHOR_END: all
