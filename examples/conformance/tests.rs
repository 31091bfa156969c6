//! Compares the runner's answers with those that Apache Flink 2.3.0 gave, which are stored in `cases/` and
//! `pattern-cases/`.

use super::runner;
use millstream::testing::{Driver, Setup};
use serde_json::{Value, json};
use std::path::Path;

fn read(file: &Path) -> Vec<Value> {
    std::fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn here() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/conformance"))
}

fn cases() -> Vec<Value> {
    cases_in("cases")
}

fn cases_in(folder: &str) -> Vec<Value> {
    std::fs::read_dir(here().join(folder)).unwrap().flat_map(|file| read(&file.unwrap().path())).collect()
}

fn run(case: &Value, setup: Setup, crashes: bool) -> millstream::Result<Vec<Vec<Value>>> {
    runner::run(serde_json::from_value(case.clone())?, setup, crashes)
}

/// Drops nulls, and sorts the ranges in which Flink's order is arbitrary.
fn canonical(mut elements: Vec<Value>, ties: &Value) -> Vec<Value> {
    elements.iter_mut().for_each(|element| element.as_object_mut().unwrap().retain(|_, field| !field.is_null()));
    let rank = |element: &Value| {
        let fields: &[&str] = match element["t"].as_str().unwrap() {
            "win" => &["key", "start"],
            "group" => &["key", "ts"],
            "pair" => &["key", "left", "right", "ts"],
            "match" | "timeout" => &["t", "key", "ts", "ids"],
            _ => &["key"],
        };
        fields.iter().map(|field| element[field].to_string()).collect::<Vec<_>>()
    };
    for (from, to) in serde_json::from_value::<Option<Vec<(usize, usize)>>>(ties.clone()).unwrap().unwrap_or_default() {
        elements.get_mut(from..to).into_iter().for_each(|tied| tied.sort_by_key(rank));
    }
    elements
}

fn check(case: &Value, setup: Setup, crashes: bool) {
    let (id, steps) = (&case["id"], case["steps"].as_array().unwrap());
    let outputs = run(case, setup, crashes).unwrap_or_else(|error| panic!("{id}: {error}"));
    assert_eq!(outputs.len(), steps.len());
    for (number, (step, output)) in steps.iter().zip(outputs).enumerate() {
        let expected = step["out"].as_array().unwrap().clone();
        assert_eq!(canonical(output, &step["ties"]), canonical(expected, &step["ties"]), "{id}, step {number}");
    }
}

#[test]
fn every_case_gives_flinks_answer() {
    let cases = cases();
    assert_eq!(cases.len(), 779);
    cases.iter().for_each(|case| check(case, Driver::setup(), false));
}

#[test]
fn every_case_gives_flinks_answer_with_every_key_on_disk() {
    cases().iter().for_each(|case| check(case, Driver::setup().with_state_memory(1), false));
}

/// A restore does not bring back which channels were idle or behind, and fires an event timer that was set behind the
/// watermark without waiting for the next one. Cases that depend on either are left out.
#[test]
fn windows_and_joins_give_the_same_answers_when_restored_after_every_step() {
    let restores_exactly = |case: &&Value| {
        let (text, steps) = (case.to_string(), case["steps"].as_array().unwrap());
        let times = |kind| steps.iter().filter(move |step| step["in"]["t"] == kind).map(|step| &step["in"]["ts"]);
        let expires_on_arrival =
            case["config"]["op"] == "interval_join" && times("rec").any(|time| times("wm").any(|other| other == time));
        ["window", "window_join", "cogroup", "interval_join"].iter().any(|op| case["config"]["op"] == *op)
            && !expires_on_arrival
            && !text.contains("idle")
            && !text.contains("continuous_event")
    };
    let cases = cases();
    let chosen: Vec<&Value> = cases.iter().filter(restores_exactly).collect();
    assert!(chosen.len() > 250, "{}", chosen.len());
    chosen.iter().for_each(|case| check(case, Driver::setup(), true));
    chosen.iter().step_by(16).for_each(|case| check(case, Driver::setup().with_state_memory(1), true));
}

#[test]
fn flinks_defects_are_not_copied() {
    let [lost_session, wrapped_end, wrapped_lateness] = &read(&here().join("flink-bugs.jsonl"))[..] else { panic!() };
    assert_eq!(run(lost_session, Driver::setup(), false).unwrap()[3][0]["values"], json!([1, 2, 3]));
    assert!(run(wrapped_end, Driver::setup(), false).unwrap_err().to_string().contains("beyond the range of an i64"));
    assert_eq!(run(wrapped_lateness, Driver::setup(), false).unwrap()[1], [] as [Value; 0]);
}

#[test]
fn every_pattern_gives_flinks_answer_also_on_disk_and_when_restored_after_every_step() {
    let cases = cases_in("pattern-cases");
    assert_eq!(cases.len(), 300);
    cases.iter().for_each(|case| check(case, Driver::setup(), false));
    cases.iter().for_each(|case| check(case, Driver::setup(), true));
    cases.iter().step_by(3).for_each(|case| check(case, Driver::setup().with_state_memory(1), false));
    cases.iter().step_by(30).for_each(|case| check(case, Driver::setup().with_state_memory(1), true));
}

/// The results of a pattern case, each as its kind and the ids of its parts.
fn results(outputs: impl IntoIterator<Item = Value>) -> String {
    let part = |(name, ids): (&String, &Value)| format!(" {name}{ids}");
    let show = |element: Value| {
        let parts = String::from_iter(element.get("ids")?.as_object()?.iter().map(part));
        let time = if element["t"] == "timeout" { format!(" at {}", element["ts"]) } else { String::new() };
        Some(format!("{}{parts}{time}", element["t"].as_str()?))
    };
    Vec::from_iter(outputs.into_iter().filter_map(show)).join("; ")
}

/// `pattern-differences.jsonl` has Flink's answers where it contradicts its documentation or itself.
#[test]
fn patterns_follow_one_rule_where_flink_does_not() {
    let expected = [
        ("greedy-last", "refused"),
        ("greedy-overreach", "match A[1] B[2,3] C[5]"),
        ("greedy-lost", ""),
        ("ban-inside-range", "match A[1] C[2]; match A[1] C[2,5]"),
        ("ban-before-not-next", ""),
        ("ban-before-optional", "refused"),
        ("ban-between-repeats", "match A[1,3] C[4]; match A[3] C[4]"),
        ("banned-but-taken", ""),
        ("banned-but-taken.longer", ""),
        ("absence-after-repeat", "match A[1]"),
        ("gap-beside-repeat", ""),
        ("gap-over-within", "timeout A[1] B[2] at 6"),
        ("no-timer.gap", "timeout A[1] at 3"),
        ("no-timer.zero", "timeout A[1] at 5"),
        ("overflow", "timeout A[1] at 4"),
        ("skip-tie", "match A[1] B[3,4] C[5]; match A[2] B[3,4] C[5]"),
        ("skip-or-timeout", "match A[2] B[4]; timeout A[1] at 6"),
        ("group-left-again", ""),
        ("group-starts-with-repeat", "match A[1] B[4]; match A[3] B[4]"),
    ];
    let cases = read(&here().join("pattern-differences.jsonl"));
    assert_eq!(cases.len(), expected.len());
    for (case, (kind, expected)) in cases.iter().zip(expected) {
        assert_eq!(case["id"], format!("flink_bugs/{kind}"));
        let found = match run(case, Driver::setup(), true) {
            Ok(outputs) => results(outputs.concat()),
            Err(error) if error.to_string().contains("could never match") => "refused".into(),
            Err(error) => panic!("{kind}: {error}"),
        };
        assert_eq!(found, expected, "{kind}");
    }
}
