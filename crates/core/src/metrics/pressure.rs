//! Turns samples into a level for each task, and names the stage that the others wait for.

use super::{JobMetrics, StageInfo, TaskMetrics};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A worker that is busy for this share of the time limits the job, even with nothing blocked behind it.
const SATURATED: f64 = 0.9;
/// Tasks may be blocked on one that waits for another input, which is no bottleneck.
const LEAST_BUSY: f64 = 0.2;

/// One round of samples of one subtask of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Samples {
    /// The number of samples.
    pub total: u32,
    /// Those that found it blocked on its output.
    pub blocked: u32,
    /// Those that found it busy.
    pub busy: u32,
    /// Stages, each with its share of the busy time.
    pub stages: Vec<(usize, f64)>,
}

impl Samples {
    fn share(&self, count: u32) -> f64 {
        f64::from(count) / f64::from(self.total.max(1))
    }
}

/// How badly a task is back-pressured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Level {
    /// Blocked in at most 0.10 of the samples.
    Ok,
    /// Blocked in at most half of them.
    Low,
    /// Blocked in more than half.
    High,
}

impl Level {
    /// The level of a task that was blocked in this share of the samples.
    pub fn of(ratio: f64) -> Level {
        match ratio {
            ..=0.1 => Level::Ok,
            ..=0.5 => Level::Low,
            _ => Level::High,
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["OK", "LOW", "HIGH"][*self as usize])
    }
}

/// The verdict of the back-pressure monitor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackPressure {
    /// The tasks that have been sampled, in order.
    pub tasks: Vec<TaskPressure>,
    /// The stage that limits the job, if one does.
    pub bottleneck: Option<Bottleneck>,
}

/// One task, judged by its worst subtask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskPressure {
    /// The task, numbered as by `--explain`.
    pub task: usize,
    /// The names of its stages.
    pub stages: Vec<String>,
    /// The share of the samples in which it was blocked on its output.
    pub ratio: f64,
    /// What that share means.
    pub level: Level,
    /// The share of the samples in which it was busy.
    pub busy: f64,
}

/// The stage that takes the most time in the busiest task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bottleneck {
    /// Its place in [`JobMetrics::stages`].
    pub stage: usize,
    /// Its name, source line and task.
    pub info: StageInfo,
    /// The busiest subtask.
    pub subtask: usize,
    /// The share of the samples in which that was busy.
    pub busy: f64,
    /// The stage's part of the busy time. It is `None` if one call has blocked the task for the whole round, and
    /// `stage` is then only the task's first stage.
    pub share: Option<f64>,
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Bottleneck { info, subtask, busy, share, .. } = self;
        let busy = format!("subtask {subtask} is busy {:.0}% of the time", busy * 100.0);
        match share {
            Some(share) => write!(f, "{info} is the bottleneck: {busy}, and spends {:.0}% of that here", share * 100.0),
            None => write!(f, "the task that starts with {info} is the bottleneck: {busy}, in one long call"),
        }
    }
}

impl BackPressure {
    /// The worst level of any task.
    pub fn level(&self) -> Level {
        self.tasks.iter().map(|task| task.level).max().unwrap_or(Level::Ok)
    }
}

impl fmt::Display for BackPressure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TaskPressure { level, ratio, stages, .. } in &self.tasks {
            writeln!(f, "{level:4} {ratio:.2}  {}", stages.join(" > "))?;
        }
        match &self.bottleneck {
            Some(bottleneck) => bottleneck.fmt(f),
            None => f.write_str("no stage is a bottleneck"),
        }
    }
}

impl JobMetrics {
    /// Judges the last round of samples.
    pub fn back_pressure(&self) -> BackPressure {
        let sampled = Vec::from_iter(self.tasks.iter().filter_map(|task| Some((task, task.samples.as_ref()?))));
        let judge = |subtasks: &[(&TaskMetrics, &Samples)]| {
            let task = subtasks[0].0.task;
            let worst = |of: fn(&Samples) -> u32| subtasks.iter().map(|(_, s)| s.share(of(s))).fold(0.0, f64::max);
            let stages = self.stages.iter().filter(|stage| stage.task == task).map(|stage| stage.name.clone());
            let ratio = worst(|samples| samples.blocked);
            TaskPressure { task, stages: stages.collect(), ratio, level: Level::of(ratio), busy: worst(|s| s.busy) }
        };
        let tasks = Vec::from_iter(sampled.chunk_by(|a, b| a.0.task == b.0.task).map(judge));
        let mut workers = vec![0.0; self.parallelism];
        for (task, samples) in &sampled {
            if let Some(busy) = workers.get_mut(task.subtask) {
                *busy += samples.share(samples.busy);
            }
        }
        let is_limited = tasks.iter().any(|task| task.level > Level::Ok) || workers.iter().any(|&b| b >= SATURATED);
        let rank = |samples: &Samples| (Level::of(samples.share(samples.blocked)) == Level::Ok, samples.busy);
        let candidates = sampled.iter().filter(|(_, samples)| is_limited && samples.share(samples.busy) >= LEAST_BUSY);
        let bottleneck = candidates.max_by_key(|(_, samples)| rank(samples)).and_then(|(task, samples)| {
            let slowest = samples.stages.iter().max_by(|a, b| a.1.total_cmp(&b.1));
            let (stage, share) = slowest.map_or((task.head, None), |&(stage, share)| (stage, Some(share)));
            let (info, busy) = (self.stages.get(stage)?.clone(), samples.share(samples.busy));
            Some(Bottleneck { stage, info, subtask: task.subtask, busy, share })
        });
        BackPressure { tasks, bottleneck }
    }
}

#[test]
fn each_level_includes_its_upper_bound() {
    let levels = [0, 10, 11, 50, 51, 100].map(|blocked| Level::of(f64::from(blocked) / 100.0).to_string());
    assert_eq!(levels, ["OK", "OK", "LOW", "LOW", "HIGH", "HIGH"]);
}
