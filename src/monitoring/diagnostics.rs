//! Finds what is wrong with event time, from a job's metrics alone.

use super::lag::LagWatch;
use super::{formatting, stall};
use millstream_core::Span;
use millstream_core::metrics::{Diagnosis, DiagnosisKind, JobMetrics};
use millstream_core::time::{days, hours};
use std::collections::{BTreeSet, HashSet, VecDeque};

/// Fewer late records than this say nothing about the stream.
const FEWEST_LATE: u64 = 20;
/// Splits come and go without end, so after this many causes only the dashboard shows new ones.
const MOST_TOLD: usize = 1000;
/// The years 2001 and 2030, in seconds.
const RECENT_SECONDS: (i64, i64) = (1_000_000_000, 1_893_456_000);

type Cause = (DiagnosisKind, usize, Option<String>);

pub(super) struct Diagnostics {
    stalled_after: Span,
    told: HashSet<Cause>,
    /// Recent looks, oldest first: each stage's records and late records.
    counts: VecDeque<Vec<(u64, u64)>>,
    /// Stages whose timestamps began near zero, and so are made up and may pass through any range.
    made_up: HashSet<usize>,
    lag: LagWatch,
}

impl Diagnostics {
    pub fn new(stalled_after: Span) -> Diagnostics {
        let (told, counts, made_up) = Default::default();
        Diagnostics { stalled_after, told, counts, made_up, lag: LagWatch::new(stalled_after) }
    }

    /// Gives one diagnosis for each cause, and then those of them whose causes are new.
    pub fn examine(&mut self, job: &JobMetrics) -> (Vec<Diagnosis>, Vec<Diagnosis>) {
        // A process that sees only its own part of a job would blame the wrong split.
        if job.tasks.iter().map(|task| task.subtask).collect::<BTreeSet<_>>().len() < job.parallelism {
            return Default::default();
        }
        let stages = 0..job.stages.len();
        let mut found = Vec::from_iter(stages.clone().filter_map(|stage| self.wrong_unit(job, stage)));
        found.extend(stages.filter_map(|stage| stall::diagnose(job, stage, self.stalled_after)));
        found.extend(self.mostly_late(job));
        found.extend(self.lag.examine(job));
        let cause = |diagnosis: &Diagnosis| (diagnosis.kind, diagnosis.culprit, diagnosis.split.clone());
        let mut causes = HashSet::new();
        found.retain(|diagnosis| causes.insert(cause(diagnosis)));
        let news = found.iter().filter(|&diagnosis| self.told.len() < MOST_TOLD && self.told.insert(cause(diagnosis)));
        let news = news.cloned().collect();
        (found, news)
    }

    fn wrong_unit(&mut self, job: &JobMetrics, stage: usize) -> Option<Diagnosis> {
        let highest = job.subtasks_of(stage).filter_map(|subtask| subtask.origin.as_ref()?.highest).max()?;
        if (0..RECENT_SECONDS.0 / 2).contains(&highest) {
            self.made_up.insert(stage);
        }
        let recent = RECENT_SECONDS.0..RECENT_SECONDS.1.max(job.taken_at.saturating_add(days(365).as_millis()) / 1000);
        let units = [
            (1, "seconds", "multiply them by 1,000"),
            (1_000_000, "microseconds", "divide them by 1,000"),
            (1_000_000_000, "nanoseconds", "divide them by 1,000,000"),
        ];
        let (_, unit, remedy) = units.into_iter().find(|(per_second, ..)| recent.contains(&(highest / per_second)))?;
        let (name, time) = (&job.stages[stage], formatting::time(highest, job.taken_at));
        let message = format!(
            "{name}: its timestamps look like {unit} rather than milliseconds, which puts its watermark at {time}; \
             {remedy}."
        );
        (!self.made_up.contains(&stage)).then(|| Diagnosis::new(DiagnosisKind::WrongTimeUnit, stage, stage, message))
    }

    fn mostly_late(&mut self, job: &JobMetrics) -> Vec<Diagnosis> {
        let add_up =
            |stage| job.subtasks_of(stage).fold((0, 0), |sum, s| (sum.0 + s.records_in, sum.1 + s.late_records));
        let counts = Vec::from_iter((0..job.stages.len()).map(add_up));
        let has_restarted = |last: &Vec<(u64, u64)>| last.iter().zip(&counts).any(|(old, new)| new.0 < old.0);
        if self.counts.back().is_none_or(has_restarted) {
            self.counts = [vec![(0, 0); counts.len()]].into();
        }
        // About a minute of looks, at the usual pace.
        self.counts.drain(..self.counts.len().saturating_sub(60));
        let since_oldest =
            counts.iter().zip(&self.counts[0]).map(|(new, old)| (new.0 - old.0, new.1.saturating_sub(old.1)));
        let suffering = since_oldest.enumerate().filter(|&(_, (all, late))| late >= FEWEST_LATE && late > all / 2);
        let found = suffering.map(|(stage, (all, late))| Self::late(job, stage, all.max(late), late)).collect();
        self.counts.push_back(counts);
        found
    }

    fn late(job: &JobMetrics, stage: usize, all: u64, late: u64) -> Diagnosis {
        let watermark = job.subtasks_of(stage).filter_map(|subtask| subtask.watermark).max();
        let at = watermark.map_or(String::new(), |time| format!(", {} UTC", formatting::time(time, job.taken_at)));
        let remedy = match watermark.map(|time| time.saturating_sub(job.taken_at)) {
            Some(ahead) if ahead > hours(1).as_millis() => format!(
                "That is {} ahead of the clock, so a record from the future has moved it; set max_future_skew.",
                formatting::length(ahead)
            ),
            _ => "Raise the out_of_order bound or allowed_lateness, or keep them with late_output.".into(),
        };
        let name = &job.stages[stage];
        let message = format!(
            "{name}: most records are late. {late} of the last {all} were dropped behind the watermark{at}. {remedy}"
        );
        Diagnosis::new(DiagnosisKind::MostlyLate, stage, stage, message)
    }
}
