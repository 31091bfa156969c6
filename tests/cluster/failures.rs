//! Processes that die, pause, panic and stall.

use crate::{Site, all_end, await_words};
use std::thread::sleep;
use std::time::Duration;

#[test]
fn a_paused_process_is_named_and_commits_nothing_when_it_wakes_after_its_successors() {
    for victim in [0, 2] {
        let site = Site::new("visits");
        let mut processes = site.start(&[1, 1, 1], &format!("{} --peer-timeout 3s", site.slowly()));
        site.await_checkpoints(&mut processes[0], 2);
        let paused = processes.remove(victim);
        paused.signal("STOP");
        for log in all_end(processes, 1, "it has been silent for 3s") {
            assert!(log.contains(&format!("lost process {victim} (")), "{log}");
        }
        let mut successors = site.start(&[1, 1], &site.slowly());
        site.await_checkpoints(&mut successors[0], 2);
        paused.signal("CONT");
        all_end([paused], 1, "this process stood still for");
        site.await_checkpoints(&mut successors[0], 2);
        drop(successors);
        all_end(site.start(&[1, 1], &site.checkpointing()), 0, "");
        site.assert_exact();
    }
}

#[test]
fn a_process_that_is_resumed_in_time_carries_on() {
    let site = Site::new("visits");
    let mut processes = site.start(&[1, 1], &site.slowly());
    for round in 0..6 {
        site.await_checkpoints(&mut processes[0], 2);
        processes[round % 2].signal("STOP");
        processes[round % 2].signal("CONT");
    }
    site.await_checkpoints(&mut processes[0], 2);
    processes[0].signal("TERM");
    all_end(processes, 0, "stopped with a savepoint");
}

#[test]
fn a_panic_on_one_worker_ends_every_process_with_its_message() {
    let logs = all_end(Site::new("panics").start(&[1, 1, 1], ""), 1, "panicked: an odd number");
    assert!(logs[0].contains("process 1 (127.0.0.1:") && logs[2].contains("map (tests/cluster/jobs.rs:"), "{logs:?}");
}

#[test]
fn user_code_that_blocks_every_worker_stops_no_heartbeat() {
    let site = Site::new("blocks");
    let processes = site.start(&[1, 1], "--peer-timeout 2s");
    await_words(&processes[0], "blocked");
    sleep(Duration::from_secs(3));
    site.open_gate();
    all_end(processes, 0, "");
    assert_eq!(site.rows().len(), 200);
}

#[test]
fn a_process_whose_worker_is_stuck_still_exits_when_another_is_killed() {
    let site = Site::new("blocks");
    let mut processes = site.start(&[1, 1], "");
    await_words(&processes[0], "blocked");
    drop(processes.pop());
    all_end(processes, 1, "lost process 1 (127.0.0.1:");
}

/// The sink also fails unless it is recovered once for the job, before any writer opens.
#[test]
#[cfg(target_os = "linux")]
fn memory_stays_flat_in_both_processes_when_an_endless_source_meets_a_stalled_sink() {
    let site = Site::new("stalled");
    let processes = site.start(&[1, 1], "");
    let kibibytes = || {
        sleep(Duration::from_secs(2));
        [0, 1].map(|index| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", processes[index].id())).unwrap();
            let figure = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
            figure.unwrap().parse::<u64>().unwrap()
        })
    };
    processes.iter().for_each(|process| await_words(process, "stalled"));
    let (before, after) = (kibibytes(), kibibytes());
    assert!((0..2).all(|index| after[index] < before[index] + 4096), "{before:?} KiB became {after:?}");
    processes.iter().for_each(|process| assert!(!process.log().contains("error"), "{}", process.log()));
}
