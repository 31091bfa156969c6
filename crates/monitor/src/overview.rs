//! What the page is sent: the whole job's metrics, the monitor's verdict, and the last five minutes for the charts.

use millstream_core::Timestamp;
use millstream_core::metrics::{BackPressure, JobMetrics, JobState};
use serde::Serialize;
use std::collections::VecDeque;

const POINTS: usize = 300;

#[derive(Serialize)]
struct Overview<'a> {
    /// Counts the overviews of this process.
    number: u64,
    program: &'a str,
    job: &'a JobMetrics,
    back_pressure: BackPressure,
    history: &'a VecDeque<Point>,
}

/// Each list is by stage.
#[derive(Serialize)]
struct Point {
    at: Timestamp,
    records_in: Vec<u64>,
    /// The clock less the lowest watermark, in milliseconds.
    lag: Vec<Option<i64>>,
}

pub(crate) struct History {
    program: String,
    points: VecDeque<Point>,
}

impl Default for History {
    fn default() -> History {
        let program = std::env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_string_lossy().into()));
        History { program: program.unwrap_or_else(|| "job".into()), points: VecDeque::new() }
    }
}

impl History {
    /// Adds a point, and gives everything as JSON.
    pub fn overview(&mut self, number: u64, job: &JobMetrics) -> String {
        let stages = (0..job.stages.len()).map(|stage| job.subtasks_of(stage));
        let records_in = stages.clone().map(|subtasks| subtasks.map(|subtask| subtask.records_in).sum()).collect();
        let is_at_work = matches!(job.status.state, JobState::Running | JobState::Stuck | JobState::Stopping);
        let lag = stages.map(|subtasks| {
            let live = subtasks.filter(|subtask| is_at_work && !subtask.has_ended);
            let lowest = live.filter_map(|subtask| Some((subtask.is_idle, subtask.watermark?))).min();
            lowest.map(|(_, watermark)| job.taken_at.saturating_sub(watermark))
        });
        self.points.drain(..self.points.len().saturating_sub(POINTS - 1));
        self.points.push_back(Point { at: job.taken_at, records_in, lag: lag.collect() });
        let (program, history) = (&self.program, &self.points);
        let overview = Overview { number, program, job, back_pressure: job.back_pressure(), history };
        serde_json::to_string(&overview).expect("no map in it has keys other than strings")
    }
}
