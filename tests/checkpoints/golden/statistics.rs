//! Quantiles, variances and sketches, and calendar windows.

use super::case::*;
use millstream::aggregate::{approx_count_distinct, approx_quantile, quantile, variance};
use millstream::prelude::*;
use millstream::window::calendar_days;

fn job(scene: &Scene) -> Job {
    let log = &scene.log;
    let value = |r: &Row| r.2;
    stream!({
        let rows = source(scene.rows());
        rows.key_by(|r| r.0)
            .window(calendar_days("Asia/Kolkata"))
            .aggregate((quantile([0.5, 0.9], value), variance(value), approx_quantile([0.0, 0.5], value)))
            .sink(log.of_windows("days"));
        // The keys have few, some and many values, for the three forms of HyperLogLog. Later rows repeat some of them.
        rows.flat_map(|r| (0..[2, 12, 300, 1][r.0 as usize - 1]).map(move |step| (r.0, r.1, step * (r.2 % 4 + 1))))
            .key_by(|r| r.0)
            .window(tumbling(seconds(1)))
            .aggregate((approx_count_distinct(value), approx_quantile(0.99, value)))
            .sink(log.of_windows("sketches"));
    })
}

#[test]
fn quantiles_variances_and_sketches_restore() {
    check("statistics", job);
}
