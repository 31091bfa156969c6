//! What the compiler knows about each method of a stream.

/// What a method does to the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Changes how the next stage gets the records. It makes no node.
    View,
    /// Begins a stage that a later method of the same expression must finish.
    Builder(&'static Unfinished),
    /// Sets an option of a stage that has been begun.
    Setting { adds_output: bool },
    /// Makes a node, with this many outputs if that is known.
    Stage { outputs: Option<usize>, finishes_builder: bool },
    /// Names the node before it.
    Naming,
}

/// What to say about a builder that nothing finishes.
#[derive(Debug, PartialEq, Eq)]
pub struct Unfinished {
    pub problem: &'static str,
    pub finishers: &'static str,
}

/// Which arguments need more than `move` on their closures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arguments {
    Plain,
    /// Their closures of a record need to be told its type.
    OfRecords,
    /// A key selector.
    Key,
    /// The first is a stream.
    Stream,
    /// All are streams, and are passed as one nested list.
    Streams,
    /// All but the last few are streams, and are passed as one nested list. The others are as in `OfRecords`.
    Loop {
        others: usize,
    },
    /// A fragment.
    Fragment,
    /// The method is not in the table. Its first argument may be a stream.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub kind: Kind,
    pub arguments: Arguments,
}

const WINDOW: Kind = Kind::Builder(&Unfinished {
    problem: "this window has no function, so it would emit nothing",
    finishers: "`.aggregate(..)`, `.reduce(..)` or `.process(..)`",
});
const CONNECTION: Kind = Kind::Builder(&Unfinished {
    problem: "these connected streams have no function",
    finishers: "`.co_map(..)`, `.co_flat_map(..)` or `.co_process(..)`",
});
const INTERVAL_JOIN: Kind = Kind::Builder(&Unfinished {
    problem: "this join has no function",
    finishers: "`.inner(..)`, `.left_outer(..)`, `.right_outer(..)` or `.full_outer(..)`",
});
const WINDOW_JOIN: Kind =
    Kind::Builder(&Unfinished { problem: "this join has no function", finishers: "`.inner(..)` or `.co_group(..)`" });
const FINISHER: Kind = Kind::Stage { outputs: Some(1), finishes_builder: true };

const fn stage(outputs: usize) -> Kind {
    Kind::Stage { outputs: Some(outputs), finishes_builder: false }
}

const TABLE: &[(&[&str], Kind, Arguments)] = &[
    (&["key_by"], Kind::View, Arguments::Key),
    (&["rebalance", "broadcast", "global", "single", "load_first"], Kind::View, Arguments::Plain),
    (&["expire_after", "expire_after_processing_time"], Kind::View, Arguments::Plain),
    (&["window", "window_all", "count_window", "sliding_count_window"], WINDOW, Arguments::OfRecords),
    (&["connect"], CONNECTION, Arguments::Streams),
    (&["interval_join"], INTERVAL_JOIN, Arguments::Stream),
    (&["window_join"], WINDOW_JOIN, Arguments::Stream),
    (&["trigger", "evictor"], Kind::Setting { adds_output: false }, Arguments::OfRecords),
    (&["allowed_lateness", "without_pre_aggregation"], Kind::Setting { adds_output: false }, Arguments::Plain),
    (&["late_output"], Kind::Setting { adds_output: true }, Arguments::Plain),
    (&["map", "filter", "filter_map", "flat_map", "flat_map_with", "inspect"], stage(1), Arguments::Plain),
    (&["flatten", "with_timestamp"], stage(1), Arguments::Plain),
    (&["assign_timestamps", "dedup", "map_with_state", "filter_map_with_state"], stage(1), Arguments::Plain),
    (&["try_map", "split", "split_map"], stage(2), Arguments::Plain),
    (&["map_async"], stage(2), Arguments::OfRecords),
    (&["union"], stage(1), Arguments::Streams),
    (&["as_of_join"], FINISHER, Arguments::Stream),
    (&["fold", "reduce", "process", "in_time_order"], FINISHER, Arguments::Plain),
    (&["aggregate"], FINISHER, Arguments::OfRecords),
    (&["co_map", "co_flat_map", "co_process", "enrich"], FINISHER, Arguments::Plain),
    (&["inner", "left_outer", "right_outer", "full_outer", "co_group"], FINISHER, Arguments::Plain),
    (&["fold_group", "reduce_group", "reduce_all"], stage(1), Arguments::Plain),
    (&["hash_join", "left_hash_join", "cross"], stage(1), Arguments::Stream),
    (&["iterate", "iterate_delta"], stage(1), Arguments::Loop { others: 2 }),
    (&["iterate_workset"], stage(1), Arguments::Loop { others: 1 }),
    (&["apply"], Kind::Stage { outputs: None, finishes_builder: false }, Arguments::Fragment),
    (&["sink"], stage(0), Arguments::OfRecords),
    (&["uid", "name"], Kind::Naming, Arguments::Plain),
];

/// A method that the table lacks counts as a stage, so that extension traits work and rustc reports typos.
pub const UNKNOWN: Method =
    Method { kind: Kind::Stage { outputs: None, finishes_builder: true }, arguments: Arguments::Unknown };

pub fn find(name: &syn::Ident) -> Option<Method> {
    let row = TABLE.iter().find(|(names, ..)| names.iter().any(|known| name == known));
    row.map(|&(_, kind, arguments)| Method { kind, arguments })
}

/// The guards that the stream must pass after the view `name`, in order.
pub fn guards_after(name: &syn::Ident) -> &'static [&'static str] {
    match name.to_string().as_str() {
        "key_by" => &["with_valid_key", "shuffled"],
        "rebalance" | "broadcast" | "global" | "single" => &["shuffled"],
        _ => &[],
    }
}

/// Whether `name` needs a key if it is called on a stream, and not on a builder.
pub fn needs_key(name: &syn::Ident) -> bool {
    const KEYED: &[&str] = &[
        "window",
        "count_window",
        "sliding_count_window",
        "interval_join",
        "window_join",
        "as_of_join",
        "fold",
        "reduce",
        "aggregate",
        "map_with_state",
        "filter_map_with_state",
        "dedup",
        "in_time_order",
        "fold_group",
        "reduce_group",
        "hash_join",
        "left_hash_join",
        "iterate_delta",
        "iterate_workset",
    ];
    KEYED.iter().any(|keyed| name == keyed)
}

/// Whether `call` starts a stream.
pub fn is_source(call: &syn::ExprCall) -> bool {
    source_outputs(call) > 0
}

/// The number of streams that `call` starts.
pub fn source_outputs(call: &syn::ExprCall) -> usize {
    let syn::Expr::Path(path) = &*call.func else { return 0 };
    match path.path.segments.last() {
        Some(last) if last.ident == "source" => 1,
        Some(last) if last.ident == "try_source" => 2,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;
    use std::path::Path;

    #[test]
    fn the_book_lists_every_method_and_no_other() {
        let page = std::fs::read_to_string("../book/src/stages.md").unwrap();
        let first_cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
        let calls = first_cells.flat_map(|cell| cell.split("`, `"));
        let listed = BTreeSet::from_iter(calls.filter_map(|call| call.split('(').next()));
        let known = TABLE.iter().flat_map(|(names, ..)| names.iter().copied()).chain(["source", "try_source"]);
        let differing = Vec::from_iter(listed.symmetric_difference(&known.collect()).copied());
        assert!(differing.is_empty(), "stages.md and the table differ in {differing:?}");
    }

    /// Each documented item below `folder`: its first line, and its documentation.
    fn documented_items(folder: &Path) -> Vec<(String, String)> {
        let mut items = Vec::new();
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                items.extend(documented_items(&path));
                continue;
            }
            let mut text = String::new();
            for line in std::fs::read_to_string(path).unwrap().lines().map(str::trim) {
                match line.strip_prefix("///") {
                    Some(line) => text.extend([line.trim(), "\n"]),
                    None if text.is_empty() || line.starts_with("#[") => {}
                    None => items.push((line.to_owned(), std::mem::take(&mut text))),
                }
            }
        }
        items
    }

    #[test]
    fn every_stage_has_an_example_that_uses_it_and_asserts() {
        let items = documented_items(Path::new("../crates/operators/src"));
        // Getters and the macro's own plumbing may share a stage's name.
        let is_stage = |line: &str, text: &str| !line.contains("(&self)") && !text.starts_with("See [");
        let mut lacking = Vec::new();
        for name in TABLE.iter().flat_map(|(names, ..)| names.iter().copied()).chain(["source", "try_source"]) {
            // These two are no methods of a stream. The joins of an interval are written in a macro, with no `fn`.
            let owner = if matches!(name, "uid" | "name") { "sink" } else { name };
            let is_owner = |line: &str| line.trim_start_matches("pub fn ").split(['<', '(']).next() == Some(owner);
            let shows_it = |text: &str| {
                let example = text.split("```\n").nth(1).unwrap_or_default();
                ["stream!(", &format!("{name}("), "assert"].iter().all(|part| example.contains(part))
            };
            let methods = Vec::from_iter(items.iter().filter(|(line, text)| is_owner(line) && is_stage(line, text)));
            if methods.is_empty() || !methods.iter().all(|(_, text)| shows_it(text)) {
                lacking.push(name);
            }
        }
        assert!(lacking.is_empty(), "these stages need an example in their documentation: {lacking:?}");
    }
}
