//! What `--explain` prints.

use crate::Explain;
use millstream_core::plan::{Edge, Plan, StageId};
use serde_json::{Value, json};

pub(crate) fn render(plan: &Plan, parallelism: usize, format: Explain) -> String {
    match format {
        Explain::Text => plan.to_text(parallelism),
        Explain::Mermaid => plan.to_mermaid(parallelism),
        Explain::Json => {
            let task =
                |stages: &Vec<StageId>| json!({ "stages": Vec::from_iter(stages.iter().map(|&id| stage(plan, id))) });
            let tasks: Vec<Value> = plan.tasks(parallelism).iter().map(task).collect();
            format!("{:#}\n", json!({ "parallelism": parallelism, "tasks": tasks }))
        }
    }
}

fn stage(plan: &Plan, id: StageId) -> Value {
    let stage = plan.stage(id);
    let input = |edge: &Edge| json!({ "from": edge.from.0, "output": edge.port, "route": edge.route.to_string() });
    json!({
        "id": id.0,
        "kind": stage.kind,
        "name": &*stage.label.name,
        "file": stage.label.file,
        "line": stage.label.line,
        "uid": stage.uid,
        "state": stage.state.as_ref().map(|state| json!({ "layout": state.layout, "key": state.key })),
        "inputs": Vec::from_iter(stage.inputs.iter().map(input)),
        "facts": stage.facts(),
    })
}
