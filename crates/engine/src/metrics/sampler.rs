//! Samples what each task is doing, for the back-pressure monitor. It runs on the monitor's thread.

use super::Metrics;
use millstream_core::metrics::Samples;
use millstream_runtime::instruments::{Activity, Probe};
use std::collections::BTreeMap;
use std::sync::Arc;

struct Tally {
    probe: Arc<Probe>,
    samples: Samples,
    hits: BTreeMap<usize, u64>,
    nanos_before: Vec<u64>,
}

impl Tally {
    fn take(&mut self) {
        let activity = self.probe.activity();
        self.samples.total += 1;
        self.samples.blocked += u32::from(activity == Activity::Blocked);
        if activity == Activity::Busy {
            self.samples.busy += 1;
            if let Some(stage) = self.probe.stage() {
                *self.hits.entry(stage.0).or_default() += 1;
            }
        }
    }

    /// Samples see waits and calls that never return. Only fast tasks, whose steps are seldom timed, need the times.
    fn finish(mut self) -> (Arc<Probe>, Samples) {
        if 2 * self.hits.values().sum::<u64>() <= u64::from(self.samples.busy) {
            let spent = self.probe.nanos().zip(self.nanos_before).map(|(now, before)| now - before);
            self.hits = spent.enumerate().filter(|&(_, nanos)| nanos > 0).collect();
        }
        let all = self.hits.values().sum::<u64>() as f64;
        self.samples.stages = self.hits.into_iter().map(|(stage, hits)| (stage, hits as f64 / all)).collect();
        (self.probe, self.samples)
    }
}

/// One round of the back-pressure monitor, over the tasks that this process had when it began.
pub struct Sampler {
    metrics: Metrics,
    tallies: Vec<Tally>,
}

impl Sampler {
    pub(super) fn new(metrics: Metrics, probes: Vec<Arc<Probe>>) -> Sampler {
        let tally = |probe: Arc<Probe>| Tally {
            nanos_before: probe.nanos().collect(),
            probe,
            samples: Samples::default(),
            hits: BTreeMap::new(),
        };
        Sampler { metrics, tallies: probes.into_iter().map(tally).collect() }
    }

    /// Looks at every task once. It disturbs no worker.
    pub fn sample(&mut self) {
        for tally in &mut self.tallies {
            tally.take();
        }
    }

    /// Makes the result part of the metrics.
    pub fn finish(self) {
        self.metrics.keep_samples(self.tallies.into_iter().map(Tally::finish).collect());
    }
}
