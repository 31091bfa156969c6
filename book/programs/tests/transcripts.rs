//! Runs the `console` blocks of each tutorial in one shell, and compares what they print with what the page shows.
//!
//! In a block marked `console,varies`, any number may differ. `TRANSCRIPTS=overwrite` records new output in the pages.
#![cfg(unix)]

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(120);
const END_OF_COMMAND: &str = "<end of command>\n";
const ADDRESSES: [&str; 2] = ["127.0.0.1:7101", "127.0.0.1:7102"];

/// Stands in for `cargo`, since the programs are built already.
const CARGO: &str = r#"#!/bin/sh
[ "$1" = build ] && exit
while [ "$1" != --bin ]; do shift; done
program=$2; shift 2; [ "$1" = -- ] && shift
exec "$PROGRAMS/$program" "$@"
"#;

/// Some systems pad what `wc` prints.
const PREAMBLE: &str = r#"chmod +x cargo; PATH="$PWD:$PATH"
wc() { command wc "$@" | tr -d ' '; }
"#;

/// Where a reader waits for a while, the test waits until more output is committed.
const SLEEP: &str = r#"parts() { ls ./*/part-* 2>/dev/null | wc -l; }
sleep() { local before=$(parts); until (($(parts) > before)); do command sleep 0.05; done; }
"#;

/// What each of `commands` prints, in a folder with the tutorials' input.
fn run(commands: &[&str], really_sleeps: bool) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for path in fs::read_dir(".").unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "csv") {
            fs::copy(&path, folder.path().join(&path)).unwrap();
        }
    }
    fs::write(folder.path().join("cargo"), CARGO).unwrap();

    let listeners = ADDRESSES.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let free = listeners.map(|listener| listener.local_addr().unwrap().to_string());
    let script = String::from_iter(commands.iter().map(|command| format!("{command}\nprintf '{END_OF_COMMAND}'\n")));
    let script = script.replace(ADDRESSES[0], &free[0]).replace(ADDRESSES[1], &free[1]);
    let sleep = if really_sleeps { "" } else { SLEEP };
    let printed = shell(&format!("{PREAMBLE}{sleep}{script}"), folder.path());

    let place = format!("{}/", folder.path().canonicalize().unwrap().display());
    let printed = printed.replace(&place, "").replace("book/programs/", "");
    let printed = printed.replace(&free[0], ADDRESSES[0]).replace(&free[1], ADDRESSES[1]);
    let printed = String::from_iter(printed.split_inclusive('\n').filter(|line| !line.contains(" Killed")));
    printed.split(END_OF_COMMAND).map(String::from).collect()
}

fn shell(script: &str, folder: &Path) -> String {
    let log = File::create(folder.join("transcript")).unwrap();
    let mut shell = Command::new("bash")
        .args(["-c", script])
        .current_dir(folder)
        .env("PROGRAMS", Path::new(env!("CARGO_BIN_EXE_sales")).parent().unwrap())
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .process_group(0)
        .spawn()
        .unwrap();
    let (started, printed) = (Instant::now(), || fs::read_to_string(folder.join("transcript")).unwrap());
    while shell.try_wait().unwrap().is_none() {
        if started.elapsed() > TIMEOUT {
            Command::new("bash").args(["-c", &format!("kill -KILL -- -{}", shell.id())]).status().unwrap();
            shell.wait().unwrap();
            panic!("the commands hang after printing:\n{}", printed());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    printed()
}

fn check(page: &str) {
    let path = format!("../src/tutorials/{page}.md");
    let text = fs::read_to_string(&path).unwrap();
    let commands = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("$ ")));
    assert!(!commands.is_empty(), "{path} has no commands");

    let overwrites = std::env::var("TRANSCRIPTS").is_ok_and(|value| value == "overwrite");
    let (mut outputs, mut rewritten, mut is_in_block) = (run(&commands, overwrites).into_iter(), String::new(), false);
    for line in text.split_inclusive('\n') {
        if let Some(language) = line.strip_prefix("```") {
            is_in_block = language.starts_with("console");
            rewritten += line;
        } else if line.starts_with("$ ") {
            rewritten.extend([line, &outputs.next().expect("the shell ended early")]);
        } else if !is_in_block {
            rewritten += line;
        }
    }
    if overwrites {
        fs::write(&path, rewritten).unwrap();
    } else {
        let is_same = without_varying_numbers(&rewritten) == without_varying_numbers(&text);
        assert!(is_same, "{path} does not show what its commands print. It would be:\n{rewritten}");
    }
}

fn without_varying_numbers(page: &str) -> String {
    let mask = |block: &str| {
        let mut masked = Vec::from_iter(block.chars().map(|c| if c.is_ascii_digit() { '#' } else { c }));
        masked.dedup_by(|c, before| (*c, *before) == ('#', '#'));
        String::from_iter(masked)
    };
    page.split("```").map(|part| if part.starts_with("console,varies") { mask(part) } else { part.into() }).collect()
}

macro_rules! tutorials {
    ($($(#[$condition:meta])? $page:ident)*) => {$(
        $(#[$condition])?
        #[test]
        fn $page() {
            check(&stringify!($page).replace('_', "-"));
        }
    )*};
}

tutorials! {
    first_pipeline
    event_time
    state
    joins
    testing
    crashes
    changes
    iterations
    #[cfg(feature = "cluster")]
    several_machines
}
