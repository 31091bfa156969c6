//! The Java programs in `tests/kafka/java`, which answer a line of JSON with a line of JSON.

use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A process that ends with its input.
pub struct Piped(Child);

impl Piped {
    pub fn start(command: &mut Command) -> Piped {
        Piped(command.current_dir(ROOT).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// It prints one line for each request, so the buffer takes nothing beyond that.
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        // Waiting closes the input first.
        self.0.wait().unwrap();
    }
}

pub struct JavaProgram(Mutex<Piped>);

impl JavaProgram {
    pub fn start(class: &str, argument: &str) -> JavaProgram {
        let source = format!("tests/kafka/java/{class}.java");
        JavaProgram(Mutex::new(Piped::start(
            Command::new(format!("{ROOT}/.ci/kafka")).args(["java", &source, argument]),
        )))
    }

    pub fn try_ask<T: DeserializeOwned>(&self, request: Value) -> Result<T, String> {
        let reply = {
            let mut program = self.0.lock().unwrap();
            program.0.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
            program.read_line()
        };
        serde_json::from_str(&reply).unwrap()
    }

    #[track_caller]
    pub fn ask<T: DeserializeOwned>(&self, request: Value) -> T {
        self.try_ask(request).unwrap()
    }
}
