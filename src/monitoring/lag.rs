//! Finds watermarks that move, but more slowly than the clock.

use super::formatting::length;
use millstream_core::metrics::{Diagnosis, DiagnosisKind, JobMetrics};
use millstream_core::{Span, Timestamp};
use std::collections::VecDeque;

/// The lag must have grown in each of so many periods, so that input which comes in bursts is not taken for it.
const PERIODS: usize = 3;

pub(super) struct LagWatch {
    period: i64,
    /// The ends of the last periods, oldest first: the time, and each stage's lowest watermark.
    looks: VecDeque<(Timestamp, Vec<Option<Timestamp>>)>,
}

impl LagWatch {
    pub fn new(over: Span) -> LagWatch {
        LagWatch { period: (over.as_millis() / PERIODS as i64).max(1), looks: VecDeque::new() }
    }

    pub fn examine(&mut self, job: &JobMetrics) -> Vec<Diagnosis> {
        let lowest =
            |stage| job.subtasks_of(stage).filter(|s| !s.has_ended && !s.is_idle).map(|s| s.watermark).min()?;
        if self.looks.back().is_none_or(|(at, _)| job.taken_at.saturating_sub(*at) >= self.period) {
            self.looks.drain(..self.looks.len().saturating_sub(PERIODS));
            self.looks.push_back((job.taken_at, (0..job.stages.len()).map(lowest).collect()));
        }
        let paces = Vec::from_iter((0..job.stages.len()).map(|stage| self.slow_pace(stage)));
        let diagnose = |(stage, pace): (usize, &Option<(i64, i64)>)| {
            let ((gained, passed), info) = ((*pace)?, &job.stages[stage]);
            let lag = job.taken_at.saturating_sub(lowest(stage)?);
            let is_first = info.inputs.iter().all(|input| paces[input.from].is_none());
            let bottleneck = job.back_pressure().bottleneck;
            let remedy = bottleneck.as_ref().map_or(
                "No stage is a bottleneck, so the input itself is slow or is limited by --max-rate.".into(),
                |bottleneck| format!("The bottleneck is {}; speed it up, or add workers.", bottleneck.info),
            );
            let message = format!(
                "{info}: its watermark falls ever further behind. It moved {} in the last {}, and is {} behind the \
                 clock. {remedy}",
                length(gained),
                length(passed),
                length(lag)
            );
            let culprit = bottleneck.map_or(stage, |bottleneck| bottleneck.stage);
            (is_first && lag > 0).then(|| Diagnosis::new(DiagnosisKind::FallingBehind, stage, culprit, message))
        };
        paces.iter().enumerate().filter_map(diagnose).collect()
    }

    /// The event time gained and the time passed, if each period gained some, but under nine tenths of its length.
    fn slow_pace(&self, stage: usize) -> Option<(i64, i64)> {
        let between = |first: usize, last: usize| {
            let ((began, before), (ended, after)) = (self.looks.get(first)?, self.looks.get(last)?);
            Some((after[stage]?.saturating_sub(before[stage]?), ended - began))
        };
        let is_slow = |(gained, passed): (i64, i64)| gained > 0 && gained < passed - passed / 10;
        (0..PERIODS).all(|period| between(period, period + 1).is_some_and(is_slow)).then(|| between(0, PERIODS))?
    }
}

#[test]
fn only_a_watermark_that_is_slow_in_every_period_falls_behind() {
    let pace = |watermarks: [Timestamp; 4]| {
        let looks = (0..).step_by(1000).zip(watermarks).map(|(at, watermark)| (at, vec![Some(watermark)]));
        LagWatch { period: 1000, looks: looks.collect() }.slow_pace(0)
    };
    assert_eq!(pace([0, 500, 1300, 1400]), Some((1400, 3000)));
    let (on_time, bursts, catching_up) = ([0, 950, 2000, 2950], [0, 0, 900, 900], [0, 100, 5000, 5100]);
    assert_eq!([on_time, bursts, catching_up].map(pace), [None; 3]);
}
