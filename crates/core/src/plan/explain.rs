//! A plan written out for people.

use super::{Guarantee, Plan, Role, Route, StageId, StagePlan};

impl StagePlan {
    /// What there is to know about the stage besides its inputs, a phrase each.
    pub fn facts(&self) -> Vec<String> {
        let mut facts = Vec::new();
        match &self.role {
            Role::Source(source) => facts.push(format!(
                "reads {}: {}, {}",
                source.description,
                if source.bounded { "bounded" } else { "unbounded" },
                if source.replayable { "replays exactly" } else { "cannot replay, so at most once" },
            )),
            Role::Sink(sink) => facts.push(match sink.guarantee {
                Guarantee::AtLeastOnce => format!("writes {}: at least once", sink.description),
                Guarantee::ExactlyOnce => format!("writes {}: exactly once", sink.description),
            }),
            Role::Transform => {}
        }
        facts.extend(self.state.iter().map(|state| format!("state: {state}")));
        if self.state.is_some() || self.has_own_uid {
            facts.push(format!("uid: {}{}", self.uid, if self.has_own_uid { "" } else { " (derived)" }));
        }
        facts.extend(self.is_single.then(|| "parallelism 1".to_owned()));
        facts.extend(self.notes.iter().cloned());
        facts
    }

    fn title(&self) -> String {
        if *self.label.name == *self.kind { self.label.to_string() } else { format!("{} {}", self.kind, self.label) }
    }
}

impl Plan {
    /// The tasks and their stages as indented text.
    pub fn to_text(&self, parallelism: usize) -> String {
        let mut lines = Vec::new();
        for (number, task) in self.tasks(parallelism).iter().enumerate() {
            lines.push(format!("task {number}, parallelism {parallelism}"));
            for &id in task {
                let stage = self.stage(id);
                lines.push(format!("  [{}] {}", id.0, stage.title()));
                for edge in &stage.inputs {
                    let port = if edge.port == 0 { String::new() } else { format!(" output {}", edge.port + 1) };
                    let fused = if edge.route != Route::Forward && id != task[0] { ", fused away" } else { "" };
                    lines.push(format!("      from [{}]{port}: {}{fused}", edge.from.0, edge.route));
                }
                lines.extend(stage.facts().iter().map(|fact| format!("      {fact}")));
            }
        }
        lines.join("\n") + "\n"
    }

    /// The tasks and their stages as a Mermaid flowchart.
    pub fn to_mermaid(&self, parallelism: usize) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        for (number, task) in self.tasks(parallelism).iter().enumerate() {
            lines.push(format!("  subgraph task{number} [\"task {number}\"]"));
            lines.extend(task.iter().map(|&id| format!("    s{}[\"{}\"]", id.0, self.mermaid_text(id))));
            lines.push("  end".to_owned());
        }
        for (to, stage) in self.stages.iter().enumerate() {
            lines.extend(stage.inputs.iter().map(|edge| match edge.route {
                Route::Forward => format!("  s{} --> s{to}", edge.from.0),
                route => format!("  s{} == {route} ==> s{to}", edge.from.0),
            }));
        }
        lines.join("\n") + "\n"
    }

    fn mermaid_text(&self, id: StageId) -> String {
        let escape = |c: char| if "\"<>#&`\n".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
        let stage = self.stage(id);
        let rows = [stage.title()].into_iter().chain(stage.facts());
        rows.map(|row| row.chars().map(escape).collect()).collect::<Vec<String>>().join("<br>")
    }
}
