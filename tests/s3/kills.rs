//! From S3 to S3 in real processes that share no folder. `S3_KILLS=100` runs the first test at full length.

use crate::at;
use crate::files::{Row, assert_each_once, copy, read, row};
use crate::server::{Seaweed, variables};
use crate::services::process::{JobProcess, places, serve_if_child};
use crate::services::{plain, until};
use millstream::prelude::*;
use millstream::runtime::sink::Sink;
use std::time::Duration;
use tempfile::TempDir;

fn job(_: String) -> Job {
    stream!({
        let rows = source(files::parquet::<Row>("s3://jobs/in")).key_by(|row| row.id);
        rows.sink(files::parquet_dir("s3://jobs/out").roll_after(millis(300)).partition_by(|row: &Row| row.id % 2));
        // Its parts are open at every kill, and a few large rows make them need multipart uploads.
        rows.filter(|row| row.id.is_multiple_of(10))
            .map(|row| Row { text: if row.id.is_multiple_of(4000) { "x".repeat(9 << 20) } else { row.text }, ..row })
            .sink(files::jsonl_dir("s3://jobs/wide").roll_after(hours(1)));
    })
}

struct Setup {
    server: Seaweed,
    rows: u32,
    temporary: [TempDir; 2],
}

impl Setup {
    fn new(rows: u32) -> Setup {
        serve_if_child(job);
        let server = Seaweed::new();
        let input = at!(server.port(), files::parquet_dir("s3://jobs/in")).roll_at_bytes(u64::from(rows) * 5);
        copy(iter((0..rows).map(row)).boxed(), input.boxed()).run(&plain()).unwrap();
        Setup { server, rows, temporary: [(); 2].map(|()| TempDir::new().unwrap()) }
    }

    fn start(&self, process: usize, flags: &str) -> JobProcess {
        let mut variables = variables(self.server.port());
        variables.push(("TMPDIR", self.temporary[process].path().display().to_string()));
        JobProcess::start(
            "",
            &format!("--checkpoint-dir s3://jobs/state --checkpoint-interval 50ms {flags}"),
            &variables,
        )
    }

    fn start_two(&self, flags: &str) -> Vec<JobProcess> {
        places(2).enumerate().map(|(process, place)| self.start(process, &format!("{place} {flags}"))).collect()
    }

    fn parts(&self) -> usize {
        self.server.files_below("out").iter().filter(|path| path.ends_with(".parquet")).count()
    }

    #[track_caller]
    fn assert_exact_and_clean(&self) {
        let port = self.server.port();
        assert_each_once(read(at!(port, files::parquet("s3://jobs/out")), 2).unwrap(), 0..self.rows);
        let mut wide = read(at!(port, files::jsonl("s3://jobs/wide")), 2).unwrap();
        wide.sort();
        assert!(wide.iter().map(|row| row.id).eq((0..self.rows).step_by(10)), "{} wide rows", wide.len());
        let mut left = [".uploads", "out", "wide"].map(|folder| self.server.files_below(folder)).concat();
        left.retain(|path| path.starts_with(".uploads") || path.contains("pending"));
        assert_eq!(left, [""; 0]);
    }
}

#[test]
fn kills_and_an_outage_on_two_processes_give_exact_output_and_leave_no_upload() {
    let kills = std::env::var("S3_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let mut setup = Setup::new(1500 * kills + 20_000);
    for round in 0..kills {
        let mut processes = setup.start_two(&format!("--parallelism {} --max-rate 300", round % 2 + 1));
        // Every fourth run is killed at about the time at which it publishes what the last has left.
        (0..round % 4).for_each(|_| processes[0].advance(|| setup.parts()));
        if round == kills / 2 + 1 {
            (0..2).for_each(|_| processes[0].advance(|| setup.parts()));
            setup.server.kill();
            until("a warning", || processes.iter().any(|process| process.log().contains("retrying for up to 2m")));
            setup.server.start();
            processes[0].advance(|| setup.parts());
        }
        std::thread::sleep(Duration::from_millis(u64::from(round * 137 % 900)));
        processes.rotate_left(round as usize % 2);
    }
    for process in setup.start_two("") {
        process.ends(0, "");
    }
    setup.assert_exact_and_clean();
    let left = Vec::from_iter(setup.temporary.iter().flat_map(|folder| folder.path().read_dir().unwrap()));
    assert!(left.is_empty(), "{left:?}");
}

#[test]
fn a_process_that_wakes_after_its_successor_has_started_publishes_nothing() {
    let setup = Setup::new(10_000);
    let mut stale = setup.start(0, "--max-rate 500");
    stale.advance(|| setup.parts());
    stale.signal("STOP");
    let mut newer = setup.start(1, "--max-rate 500");
    (0..3).for_each(|_| newer.advance(|| setup.parts()));
    stale.signal("CONT");
    stale.ends(1, "a newer run");
    drop(newer);
    setup.start(0, "").ends(0, "resuming from checkpoint");
    setup.assert_exact_and_clean();
}
