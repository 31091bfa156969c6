//! Answers conformance cases, a line each from standard input, for comparison with the answers of Apache Flink.

mod case;
mod patterns;
mod runner;
mod script;
#[cfg(test)]
mod tests;
mod windows;

use millstream::testing::{Driver, Setup};
use serde_json::{Value, json};
use std::io::{BufRead, Write};

fn answer(question: Value, setup: Setup) -> Value {
    let id = question["id"].clone();
    match serde_json::from_value(question).map_err(Into::into).and_then(|case| runner::run(case, setup, false)) {
        Ok(out) => json!({ "id": id, "out": out }),
        Err(error) => json!({ "id": id, "error": error.to_string() }),
    }
}

fn main() -> millstream::Result {
    let setup = match std::env::var("MILLSTREAM_STATE_MEMORY") {
        Ok(bytes) => Driver::setup()
            .with_state_memory(bytes.parse().map_err(|_| "MILLSTREAM_STATE_MEMORY takes a number of bytes here")?),
        Err(_) => Driver::setup(),
    };
    let mut answers = std::io::stdout().lock();
    for (number, line) in (1..).zip(std::io::stdin().lock().lines()) {
        let line = line?;
        if !line.trim().is_empty() {
            let question = serde_json::from_str(&line).map_err(|error| format!("line {number}: {error}"))?;
            writeln!(answers, "{}", answer(question, setup.clone()))?;
        }
    }
    Ok(())
}
