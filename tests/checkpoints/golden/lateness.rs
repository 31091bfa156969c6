//! Sliding windows with lateness, saved with an accumulator for each window. They go on with shared panes.

use super::case::*;
use millstream::prelude::*;

fn job(scene: &Scene) -> Job {
    let log = &scene.log;
    stream!({
        let rows = source(scene.rows());
        rows.key_by(|r| r.0)
            .window(sliding(millis(60), millis(20)))
            .allowed_lateness(millis(30))
            .aggregate(sum(|r: &Row| r.2))
            .sink(log.of_windows("short"));
        let (totals, late) = rows
            .key_by(|r| r.0)
            .window(sliding(millis(25), millis(10)))
            .allowed_lateness(millis(35))
            .late_output()
            .aggregate((count(), max(|r: &Row| r.2)));
        totals.sink(log.of_windows("uneven"));
        late.sink(log.of("late"));
    })
}

#[test]
fn windows_that_have_fired_and_windows_that_have_not_restore() {
    check("sliding-lateness", job);
}

#[test]
fn records_in_flight_restore() {
    check_in_flight("sliding-lateness-in-flight", job);
}
