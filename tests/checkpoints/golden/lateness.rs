//! Sliding windows with lateness, saved with an accumulator for each window. They go on with shared panes.

use super::case::*;
use crate::support::assert_has;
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
    let unaligned = check_after("sliding-lateness-in-flight", job, |scene, run| {
        scene.feed(run, &BEFORE[..3]);
        scene.log.set_stalled(true);
        scene.feed(run, &BEFORE[3..]);
        run.request_checkpoint();
        run.settle().unwrap();
        scene.rig.clock.advance(seconds(1));
    });
    unaligned.iter().for_each(|stored| assert_has(stored, "in flight"));
}
