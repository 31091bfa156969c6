//! Runs the commands of the Kafka tutorial in one shell, and compares what they print with what the page shows.

#[path = "../../../examples/kafka_to_kafka.rs"]
#[expect(dead_code, reason = "the test's binary stands in for the program's")]
mod program;

use super::brokers::free_ports;
use super::java::ROOT;
use crate::services::process::serve_if_child;
use std::process::{Command, Stdio};

const PAGE: &str = include_str!("../../../book/src/tutorials/kafka.md");
const END_OF_COMMAND: &str = "<end of command>";

/// `cargo run` becomes this binary, and nothing outlives the shell.
const PREAMBLE: &str = r#"exec 2>&1
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
cargo() {
    [ "$1" = build ] && return
    while [ "$1" != -- ]; do shift; done; shift
    SERVICE_TEST_TARGET="$BROKERS" FLAGS="$*" exec "$TEST_BINARY" --exact --nocapture "$TEST_NAME" >/dev/null
}
"#;

fn words(text: &str) -> Vec<Vec<&str>> {
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn the_tutorial_shows_what_its_commands_print() {
    serve_if_child(|brokers| program::job(&brokers));
    let blocks = PAGE.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let steps = Vec::from_iter(
        blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(|step| step.split_once('\n').unwrap_or((step, ""))),
    );
    assert!(steps.len() > 5);
    let script = String::from_iter(steps.iter().map(|(command, _)| format!("{command}\necho '{END_OF_COMMAND}'\n")));
    let (script, folder) = (script.replace("9092", &free_ports(2).to_string()), tempfile::tempdir().unwrap());
    let shell = Command::new("timeout")
        .args(["300", "bash", "-c", &format!("{PREAMBLE}{script}")])
        .current_dir(ROOT)
        .env("TMPDIR", folder.path())
        .env("TEST_BINARY", std::env::current_exe().unwrap())
        .env("TEST_NAME", std::thread::current().name().unwrap())
        .stdin(Stdio::null())
        .output();
    let printed = String::from_utf8(shell.unwrap().stdout).unwrap();
    let outputs = Vec::from_iter(printed.split(END_OF_COMMAND));
    assert_eq!(outputs.len(), steps.len() + 1, "{printed}");
    for ((command, shown), output) in steps.iter().zip(outputs) {
        assert_eq!(words(output), words(shown), "{command}");
    }
}
