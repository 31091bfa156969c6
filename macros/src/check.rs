//! The rules that need the whole graph.

use crate::errors::Problems;
use crate::graph::{Facts, Graph};
use crate::parse::Program;
use proc_macro2::Span;

pub fn check(program: &Program, graph: &Graph, facts: &Facts, problems: &mut Problems) {
    // After another mistake, the graph may lack stages that the user has written.
    if problems.is_empty() && !facts.is_half_typed {
        streams_are_consumed(facts, problems);
        if problems.is_empty() && program.signature.is_none() {
            job_has_a_sink(facts, problems);
        }
    }
    uids_are_distinct(facts, problems);
    fragment_has_a_shape(graph, problems);
}

fn fragment_has_a_shape(graph: &Graph, problems: &mut Problems) {
    if graph.inputs.len().max(graph.outputs.len()) > 4 {
        let help = "merge some of them into one stream of an enum";
        problems.report(Span::call_site(), "a fragment has at most four inputs and four outputs", help);
    }
}

fn streams_are_consumed(facts: &Facts, problems: &mut Problems) {
    for name in facts.unused.iter().filter(|name| !name.to_string().starts_with('_')) {
        let help = format!("end it with `{name}.sink(..)`, or name it `_` to discard its records");
        problems.report(name.span(), format!("the stream `{name}` is never consumed"), help);
    }
}

fn job_has_a_sink(facts: &Facts, problems: &mut Problems) {
    if !facts.has_sink {
        let span = facts.first_source.unwrap_or_else(Span::call_site);
        let help = "end a stream with a sink, as in `source(..).map(..).sink(stdout());`";
        problems.report(span, "this job has no sink, so it would do nothing", help);
    }
}

fn uids_are_distinct(facts: &Facts, problems: &mut Problems) {
    for (index, uid) in facts.uids.iter().enumerate() {
        if facts.uids[..index].iter().any(|earlier| earlier.text == uid.text && earlier.can_run_with(uid)) {
            let problem = format!("the uid `{}` is already that of an earlier stage", uid.text);
            problems.report(uid.span, problem, "a uid names a stage's state in checkpoints, so give each its own");
        }
    }
}
