//! Jobs written with `stream!`, run on real workers.

mod fragments;
mod inference;
mod keys;
mod own_stages;
mod wiring;

use millstream::prelude::*;

/// Runs `job` on one worker and on three, and checks after each run.
fn on_workers(job: &Job, check: impl Fn()) {
    for parallelism in [1, 3] {
        job.run(&Options::default().with_parallelism(parallelism)).unwrap();
        check();
    }
}

/// The stages of a job, as `--explain json` lists them.
fn stages(job: &Job) -> Vec<serde_json::Value> {
    let plan: serde_json::Value = serde_json::from_str(&job.explain(1, millstream::Explain::Json).unwrap()).unwrap();
    plan["tasks"].as_array().unwrap().iter().flat_map(|task| task["stages"].as_array().unwrap().clone()).collect()
}
