//! Warns before the system ends a job for lack of memory, which it does without a word.

use millstream_core::metrics::JobMetrics;
use std::fs::read_to_string;
use std::path::Path;

/// The warning comes at this share of the limit, and comes again once the use has been below the second.
const WARNING_SHARE: f64 = 0.75;
const RELIEF_SHARE: f64 = 0.6;

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct MemoryUse {
    used: u64,
    limit: u64,
}

impl MemoryUse {
    /// The limit is that of the machine or of the container, whichever is lower. Only Linux tells.
    pub fn of_process() -> Option<MemoryUse> {
        let figure = |file: &str, label: &str| {
            let text = read_to_string(file).ok()?;
            let kibibytes = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next())?;
            kibibytes.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
        };
        let of_machine = figure("/proc/meminfo", "MemTotal:")?;
        let of_groups =
            cgroup_limit(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").unwrap_or_default());
        Some(MemoryUse {
            used: figure("/proc/self/status", "RssAnon:")?,
            limit: of_machine.min(of_groups.unwrap_or(u64::MAX)),
        })
    }
}

/// The lowest limit of the control groups in `membership` and of those above them, in version 1 or 2.
fn cgroup_limit(root: &Path, membership: &str) -> Option<u64> {
    let groups = membership.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("", group) => Some((root.to_owned(), Path::new(group), "memory.max")),
        ("memory", group) => Some((root.join("memory"), Path::new(group), "memory.limit_in_bytes")),
        _ => None,
    });
    let files = groups.flat_map(|(root, group, file)| group.ancestors().map(move |group| root.join(group).join(file)));
    files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).min()
}

pub(super) struct MemoryWatch {
    has_budget: bool,
    has_warned: bool,
}

impl MemoryWatch {
    pub fn new(has_budget: bool) -> MemoryWatch {
        MemoryWatch { has_budget, has_warned: false }
    }

    /// Gives the warning, if it is news.
    pub fn examine(&mut self, MemoryUse { used, limit }: MemoryUse, job: &JobMetrics) -> Option<String> {
        let share = used as f64 / limit as f64;
        let had_warned = self.has_warned;
        self.has_warned = share >= if had_warned { RELIEF_SHARE } else { WARNING_SHARE };
        if had_warned || !self.has_warned {
            return None;
        }
        let state_of = |stage: usize| {
            job.subtasks.iter().filter(|subtask| subtask.stage == stage).map(|subtask| subtask.state_bytes).sum::<u64>()
        };
        let largest = (0..job.stages.len()).map(|stage| (state_of(stage), stage)).max().filter(|(bytes, _)| *bytes > 0);
        let largest = largest.map_or(String::new(), |(bytes, stage)| {
            format!("; the largest state is that of {}, about {} MiB", job.stages[stage], bytes >> 20)
        });
        let advice = match self.has_budget {
            true => "lower --state-memory, or give the job more memory".into(),
            false => {
                format!("to keep the rest of the keyed state on disk, add --state-memory {}MiB", (limit / 2) >> 20)
            }
        };
        Some(format!(
            "the process uses {} of the {} MiB of memory that it can have{largest}; {advice}",
            used >> 20,
            limit >> 20
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_names_the_largest_stage_and_the_flag_once_for_each_rise() {
        let stage = |name: &str| {
            let stage = serde_json::json!({
                "name": name, "kind": name, "place": "job.rs:7", "task": 0, "inputs": [], "is_sink": false, "facts": []
            });
            serde_json::from_value(stage).unwrap()
        };
        let mut job = JobMetrics::default();
        job.stages = vec![stage("fold"), stage("dedup")];
        for (stage, mebibytes) in [(0, 300), (1, 200), (1, 250)] {
            let subtask = job.subtasks.push_mut(Default::default());
            (subtask.stage, subtask.state_bytes) = (stage, mebibytes << 20);
        }
        let mut watch = MemoryWatch::new(false);
        let warnings = [700, 800, 700, 900, 500, 900]
            .map(|used| watch.examine(MemoryUse { used: used << 20, limit: 1000 << 20 }, &job));
        assert_eq!(warnings.each_ref().map(Option::is_some), [false, true, false, false, false, true]);
        assert_eq!(
            warnings[1].as_deref().unwrap(),
            "the process uses 800 of the 1000 MiB of memory that it can have; the largest state is that of dedup \
             (job.rs:7), about 450 MiB; to keep the rest of the keyed state on disk, add --state-memory 500MiB"
        );
    }

    #[test]
    fn the_limit_is_the_lowest_of_the_groups_above_the_process() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("pods/memory.max", "4096\n"),
            ("pods/job/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "512\n"),
        ];
        for (file, limit) in files.map(|(file, limit)| (root.path().join(file), limit)) {
            std::fs::create_dir_all(file.parent().unwrap()).and_then(|()| std::fs::write(file, limit)).unwrap();
        }
        let limits = ["0::/pods/job\n", "3:cpu:/pods\n4:memory:/docker/a\n", "0::/\n"]
            .map(|groups| cgroup_limit(root.path(), groups));
        assert_eq!(limits, [Some(4096), Some(512), None]);
    }
}
