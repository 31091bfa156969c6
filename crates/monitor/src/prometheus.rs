//! A job's metrics in Prometheus's text format.

use millstream_core::metrics::{Buckets, CustomValue, JobMetrics, JobState, SubtaskMetrics, TaskMetrics};
use millstream_core::{Span, Timestamp};

/// A name, its help, and how to read it. A name that ends in `_total` is a counter's.
type Family<T> = (&'static str, &'static str, fn(&T, Timestamp) -> Option<f64>);

fn seconds(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

fn span(span: Span) -> f64 {
    seconds(span.as_millis())
}

const OF_STAGES: [Family<SubtaskMetrics>; 15] = [
    ("records_in_total", "Records taken or read.", |s, _| Some(s.records_in as f64)),
    ("records_out_total", "Records emitted, on all outputs.", |s, _| Some(s.records_out as f64)),
    ("watermark_seconds", "The input watermark, since the epoch.", |s, _| s.watermark.map(seconds)),
    ("watermark_lag_seconds", "The clock less the input watermark.", |s, now| {
        s.watermark.filter(|_| !s.has_ended).map(|watermark| seconds(now.saturating_sub(watermark)))
    }),
    ("input_idle", "1 if all input is idle.", |s, _| Some(s.is_idle.into())),
    ("late_records_total", "Records dropped behind the watermark.", |s, _| Some(s.late_records as f64)),
    ("future_records_total", "Records too far ahead to move the watermark.", |s, _| Some(s.future_records as f64)),
    ("dead_letters_total", "Records put aside as bad.", |s, _| Some(s.dead_letters as f64)),
    ("keys", "Keys that have state or timers.", |s, _| Some(s.keys as f64)),
    ("event_timers", "Event-time timers and open windows.", |s, _| Some(s.event_timers as f64)),
    ("processing_timers", "Processing-time timers.", |s, _| Some(s.processing_timers as f64)),
    ("state_size_bytes", "An estimate of the state.", |s, _| Some(s.state_bytes as f64)),
    ("state_disk_bytes", "Keyed state that has moved to disk.", |s, _| Some(s.state_disk_bytes as f64)),
    ("state_disk_reads_total", "Records whose keys were read from disk.", |s, _| Some(s.state_disk_reads as f64)),
    ("source_lag_records", "Records that a source has yet to read.", |s, _| s.records_behind.map(|lag| lag as f64)),
];

const OF_TASKS: [Family<TaskMetrics>; 7] = [
    ("held_up_seconds", "How long a task has been in one call, or its sink at a standstill.", |t, _| {
        Some(t.holdup.map_or(0.0, |holdup| span(holdup.lasted)))
    }),
    ("busy_seconds_total", "Time in a task's stages, or waiting for their sinks.", |t, _| Some(span(t.busy))),
    ("idle_seconds_total", "Time that a task had no input or no turn.", |t, _| Some(span(t.idle))),
    ("backpressure_seconds_total", "Time that a task was blocked on its output.", |t, _| Some(span(t.back_pressured))),
    ("backpressure_ratio", "The share of the last round's samples that found a task blocked.", |t, _| {
        t.samples.as_ref().map(|samples| f64::from(samples.blocked) / f64::from(samples.total.max(1)))
    }),
    ("checkpoint_start_delay_seconds", "From the last checkpoint's start to a task's first barrier.", |t, _| {
        t.checkpoint_start_delay.map(span)
    }),
    ("checkpoint_alignment_seconds", "From a task's first barrier to its snapshot.", |t, _| {
        t.checkpoint_alignment.map(span)
    }),
];

const OF_JOB: [Family<JobMetrics>; 10] = [
    ("start_time_seconds", "When the job started, since the epoch.", |job, _| Some(seconds(job.started_at))),
    ("parallelism", "The subtasks of each stage.", |job, _| Some(job.parallelism as f64)),
    ("restarts_total", "Attempts after the first.", |job, _| Some(job.restarts as f64)),
    ("diagnoses", "Troubles with event time.", |job, _| Some(job.diagnoses.len() as f64)),
    ("checkpoints_completed_total", "Checkpoints made durable.", |job, _| Some(job.checkpoints_completed as f64)),
    ("checkpoint_failures_total", "Checkpoints given up.", |job, _| Some(job.checkpoints_failed as f64)),
    ("checkpoint_failures_in_a_row", "Checkpoints given up since one was completed.", |job, _| {
        Some(job.checkpoints_failed_in_a_row as f64)
    }),
    ("checkpoint_duration_seconds", "How long the last completed checkpoint took.", |job, _| {
        job.last_checkpoint()?.duration.map(span)
    }),
    ("checkpoint_size_bytes", "What the last completed checkpoint wrote.", |job, _| {
        Some(job.last_checkpoint()?.bytes as f64)
    }),
    ("checkpoint_time_seconds", "When the last checkpoint was completed, since the epoch.", |job, _| {
        job.last_checkpoint()?.ended_at.map(seconds)
    }),
];

/// The metrics as `/metrics` serves them, for a program that has an HTTP server of its own.
pub fn to_prometheus(job: &JobMetrics) -> String {
    let mut page = Page { job, text: String::new(), family: String::new() };
    for state in JobState::NAMES {
        let is_in_it = f64::from(state == job.status.state.name());
        page.number("job_state", "1 for the state that the job is in.", &format!(r#"state="{state}""#), Some(is_in_it));
    }
    for (name, help, read) in OF_JOB {
        page.number(name, help, "", read(job, job.taken_at));
    }
    for (name, help, read) in OF_STAGES {
        for subtask in &job.subtasks {
            page.number(name, help, &page.labels(subtask.stage, subtask.subtask), read(subtask, job.taken_at));
        }
    }
    for (name, help, read) in OF_TASKS {
        for task in &job.tasks {
            page.number(name, help, &page.labels(task.head, task.subtask), read(task, job.taken_at));
        }
    }
    for (subtask, buckets) in job.subtasks.iter().filter_map(|subtask| Some((subtask, subtask.latency.as_ref()?))) {
        let labels = page.labels(subtask.stage, subtask.subtask);
        page.histogram("latency_seconds", "How long latency markers took from their sources.", &labels, buckets);
    }
    for metric in &job.custom {
        let (name, help) = (format!("user_{}", metric.name), "Kept by the job's own code.");
        let labels = page.labels(metric.stage, metric.subtask);
        match &metric.value {
            CustomValue::Counter(count) => page.number(&format!("{name}_total"), help, &labels, Some(*count as f64)),
            CustomValue::Gauge(value) => page.number(&name, help, &labels, Some(*value)),
            CustomValue::Histogram(buckets) => page.histogram(&name, help, &labels, buckets),
            _ => {}
        }
    }
    page.text
}

struct Page<'a> {
    job: &'a JobMetrics,
    text: String,
    /// The last name that was given its help and type.
    family: String,
}

impl Page<'_> {
    /// Two stages may have one name, so the number in the plan is a label too.
    fn labels(&self, stage: usize, subtask: usize) -> String {
        let (name, task) = self.job.stages.get(stage).map_or(("", 0), |info| (&info.name, info.task));
        let name = name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        format!(r#"stage="{name}",stage_id="{stage}",task="{task}",subtask="{subtask}""#)
    }

    fn introduce(&mut self, name: &str, help: &str, kind: &str) {
        if self.family != name {
            self.family = name.into();
            self.text += &format!("# HELP millstream_{name} {help}\n# TYPE millstream_{name} {kind}\n");
        }
    }

    fn line(&mut self, name: &str, labels: &str, value: f64) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        let value = match value {
            f64::INFINITY => "+Inf".into(),
            f64::NEG_INFINITY => "-Inf".into(),
            _ => value.to_string(),
        };
        self.text += &format!("millstream_{name}{labels} {value}\n");
    }

    fn number(&mut self, name: &str, help: &str, labels: &str, value: Option<f64>) {
        if let Some(value) = value {
            self.introduce(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
            self.line(name, labels, value);
        }
    }

    fn histogram(&mut self, name: &str, help: &str, labels: &str, buckets: &Buckets) {
        self.introduce(name, help, "histogram");
        let (bucket, mut so_far) = (format!("{name}_bucket"), 0);
        for (bound, count) in &buckets.counts {
            so_far += count;
            self.line(&bucket, &format!(r#"{labels},le="{bound}""#), so_far as f64);
        }
        self.line(&bucket, &format!(r#"{labels},le="+Inf""#), buckets.count as f64);
        self.line(&format!("{name}_sum"), labels, buckets.sum);
        self.line(&format!("{name}_count"), labels, buckets.count as f64);
    }
}
