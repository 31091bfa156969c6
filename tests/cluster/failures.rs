//! Processes that die, pause, panic and stall.

use crate::services::process::JobProcess;
use crate::services::until;
use crate::{Site, all_end, await_words};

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
        // A process that was paused in the middle of a commit may find its successors' claim before it notices the pause.
        let log = all_end([paused], 1, "").remove(0);
        assert!(log.contains("this process stood still for") || log.contains("a newer run"), "{log}");
        site.await_checkpoints(&mut successors[0], 2);
        drop(successors);
        all_end(site.start(&[1, 1], &site.checkpointing()), 0, "");
        site.assert_exact();
    }
}

#[test]
fn a_process_that_wakes_too_late_names_its_pause_as_the_cause() {
    let site = Site::new("visits");
    let mut processes = site.start(&[1, 1], &format!("{} --peer-timeout 3s", site.slowly()));
    site.await_checkpoints(&mut processes[0], 2);
    let paused = processes.remove(1);
    paused.signal("STOP");
    all_end(processes, 1, "it has been silent for 3s");
    paused.signal("CONT");
    all_end([paused], 1, "this process stood still for");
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
    // A cluster with the same timeout gives up a process that is paused now, and so shows that the time has passed.
    let other_site = Site::new("blocks");
    let mut witness = other_site.start(&[1, 1], "--peer-timeout 2s");
    await_words(&witness[0], "blocked");
    witness[1].signal("STOP");
    witness.remove(0).ends(1, "it has been silent for 2s");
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
    // The processor time in ticks, and the peak memory in KiB.
    let usage = |process: &JobProcess| {
        let read = |name| std::fs::read_to_string(format!("/proc/{}/{name}", process.id())).unwrap();
        let ticks = read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>();
        let peak = read("status")
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        (ticks, peak.unwrap_or(u64::MAX))
    };
    processes.iter().for_each(|process| await_words(process, "stalled"));
    // A source that was not held back would keep its worker busy.
    let mut looks = Vec::new();
    until("both processes to come to rest", || {
        looks.push([&processes[0], &processes[1]].map(usage));
        assert!(looks.last().unwrap().iter().all(|&(_, peak)| peak < 200 << 10), "{:?}", looks.last());
        looks.len() > 20 && looks.last() == looks.get(looks.len() - 20)
    });
    processes.iter().for_each(|process| assert!(!process.log().contains("error"), "{}", process.log()));
}
