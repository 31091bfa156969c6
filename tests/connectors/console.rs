//! Each test runs itself again in a child process, whose standard output is a real pipe.

use crate::workers;
use millstream::prelude::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

const IS_CHILD: &str = "CONSOLE_TEST_CHILD";

/// In the child, runs a job that prints `lines` long lines from each of two workers, and exits.
fn printing(test: &str, lines: u64) -> Child {
    if std::env::var_os(IS_CHILD).is_some() {
        let job = stream!({
            source(iter_splits([0..lines, 0..lines])).map(|n| (n, "x".repeat(5000))).sink(stdout());
        });
        std::process::exit(i32::from(job.main_with(&workers(2)) != ExitCode::SUCCESS));
    }
    child(test)
}

fn child(test: &str) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("console::{test}"), "--nocapture", "--quiet"]).env(IS_CHILD, "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn lines_of_several_workers_come_whole() {
    let output = printing("lines_of_several_workers_come_whole", 500).wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let lines = text.lines().skip_while(|line| !line.starts_with('['));
    let mut records = Vec::from_iter(lines.map(|line| serde_json::from_str::<(u64, String)>(line).unwrap()));
    records.sort();
    assert!(output.status.success());
    assert!(records == Vec::from_iter((0..1000).map(|n| (n / 2, "x".repeat(5000)))));
}

#[test]
fn a_closed_pipe_ends_an_endless_job_with_one_line() {
    let mut child = printing("a_closed_pipe_ends_an_endless_job_with_one_line", u64::MAX);
    BufReader::new(child.stdout.take().unwrap()).lines().find(|line| line.as_ref().unwrap().starts_with('['));
    let mut said = String::new();
    child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(
        said.ends_with("failed: standard output was closed by its reader\n") && said.lines().count() == 1,
        "{said}"
    );
}

#[test]
fn compressed_csv_on_standard_input_is_printed_with_one_header() {
    if std::env::var_os(IS_CHILD).is_some() {
        let job = stream!({
            let sink = stdout().format(millstream::formats::ToCsv::default().columns(["n", "half"]));
            source(files::csv::<(u32, f64)>("-")).rebalance().sink(sink);
        });
        std::process::exit(i32::from(job.main_with(&workers(2)) != ExitCode::SUCCESS));
    }
    let mut child = child("compressed_csv_on_standard_input_is_printed_with_one_header");
    let rows = |delimiter, mark| String::from_iter((0..20_000).map(|n| format!("{n}{delimiter}{n}{mark}5\n")));
    let (mut stdin, input) =
        (child.stdin.take().unwrap(), crate::support::gzip(format!("a;b\n{}", rows(';', ',')).as_bytes()));
    let writer = std::thread::spawn(move || stdin.write_all(&input));
    let text = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    writer.join().unwrap().unwrap();
    let mut printed = Vec::from_iter(text.split_once("n,half\n").unwrap().1.lines());
    printed.sort_by_key(|line| (line.len(), *line));
    assert!(printed.into_iter().eq(rows(',', '.').lines()));
}

#[cfg(unix)]
#[test]
fn what_a_stopped_job_has_taken_from_standard_input_counts_and_the_rest_is_whole() {
    const LINES: usize = 200_000;
    if let Some(ending) = std::env::var_os("CONSOLE_TEST_ENDING") {
        let (folder, out) = (tempfile::tempdir().unwrap(), Collected::new());
        let job = stream!({
            source(files::jsonl::<usize>("-")).rebalance().sink(collect(&out));
        });
        let mut options = workers(2).with_checkpoint_dir(folder.path());
        options.max_rate = Some(100_000);
        let running = job.spawn(&options);
        crate::eventually(|| out.len() > 100);
        if ending == "drain" {
            running.drain()
        } else {
            running.stop()
        }
        running.wait().unwrap();
        let mut numbers = out.take_sorted();
        let rest = std::io::stdin().lines().map(|line| line.unwrap().parse::<usize>().unwrap());
        assert!(numbers.len() < LINES);
        numbers.extend(rest);
        assert!(numbers.into_iter().eq(0..LINES));
        return;
    }
    for ending in ["stop", "drain"] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env("CONSOLE_TEST_ENDING", ending);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = String::from_iter((0..LINES).map(|n| format!("{n}\n")));
        let written = child.stdin.take().unwrap().write_all(lines.as_bytes());
        let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(written.is_ok() && said.contains("1 passed"), "{said}");
    }
}
