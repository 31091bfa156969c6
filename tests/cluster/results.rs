//! A cluster gives what one process gives, however it is stopped and reshaped.

use crate::services::until;
use crate::{Site, all_end, loopback_hosts};

#[test]
fn every_kind_of_stage_gives_the_rows_of_one_process() {
    for job in ["visits", "components", "routes"] {
        for (workers, flags) in [(&[1, 1][..], ""), (&[2, 1, 3], "--buffer-bytes 2000"), (&[2, 2], "--batch")] {
            let site = Site::new(job);
            all_end(site.start(workers, flags), 0, "");
            site.assert_exact();
        }
    }
}

/// Each attempt has other addresses and workers, every fourth is on one machine, and each takes checkpoints.
fn kill_again_and_again(site: &Site, kills: usize, flags: &str) {
    let mut random = fastrand::Rng::with_seed(8);
    for round in 0..kills {
        let flags = format!("{flags} --unaligned-after {}", ["0s", "1h"][random.usize(0..2)]);
        let workers = Vec::from_iter((0..random.usize(2..=3)).map(|_| random.usize(1..=2)));
        let mut processes = if round % 4 == 3 { vec![site.alone(&flags)] } else { site.start(&workers, &flags) };
        site.await_checkpoints(&mut processes[0], random.usize(2..5));
        let victim = random.usize(0..processes.len());
        drop(processes.remove(victim));
        all_end(processes, 1, &format!("lost process {victim} (127.0.0.1:"));
    }
}

#[test]
fn twenty_kills_lose_and_repeat_nothing() {
    let site = Site::new("visits");
    kill_again_and_again(&site, 20, &site.slowly());
    assert!(!site.rows().is_empty());
    all_end(site.start(&[1, 2, 1], &site.checkpointing()), 0, "resuming from checkpoint");
    site.assert_exact();
    all_end(site.start(&[1, 1], &site.checkpointing()), 0, "has finished");
}

#[test]
fn processes_share_the_blocks_of_a_file_through_kills() {
    let site = Site::new("shared_file");
    kill_again_and_again(&site, 5, &site.slowly());
    all_end(site.start(&[2, 1, 2], &site.checkpointing()), 0, "resuming from checkpoint");
    site.assert_exact();
}

#[test]
fn a_loop_goes_on_from_the_round_in_which_it_was_killed() {
    let site = Site::new("components");
    site.open_gate();
    kill_again_and_again(&site, 6, &site.checkpointing());
    std::fs::remove_file(site.path("gate")).unwrap();
    all_end(site.start(&[1, 2, 1], &site.checkpointing()), 0, "resuming from checkpoint");
    site.assert_exact();
}

#[test]
fn a_signal_to_any_process_stops_all_with_a_savepoint_that_another_cluster_restores() {
    let site = Site::new("visits");
    let mut processes = site.start(&[1, 1, 1], &site.slowly());
    site.await_checkpoints(&mut processes[0], 2);
    processes[2].signal("TERM");
    let logs = all_end(processes, 0, "stopped with a savepoint at ");
    let savepoint = logs[1].lines().find_map(|line| Some(line.split_once("savepoint at ")?.1)).unwrap();
    let flags = format!("--checkpoint-dir {} --restore {savepoint}", site.path("elsewhere").display());
    all_end(site.start(&[2, 2], &flags), 0, savepoint);
    site.assert_exact();
}

#[test]
fn a_drain_fires_the_windows_of_every_process() {
    let site = Site::new("visits");
    let mut processes = site.start(&[1, 1], &format!("{} --on-signal drain", site.slowly()));
    site.await_checkpoints(&mut processes[0], 3);
    processes[1].signal("TERM");
    all_end(processes, 0, "");
    let rows =
        Vec::from_iter(site.rows().iter().map(|row| serde_json::from_str::<Vec<serde_json::Value>>(row).unwrap()));
    let in_sessions: u64 = rows.iter().filter(|row| row[0] == "session").map(|row| row[3].as_u64().unwrap()).sum();
    let read = rows.iter().filter(|row| row.len() == 2).count() as u64;
    assert!(read > 0 && read < crate::jobs::VISITS as u64);
    assert_eq!(in_sessions, read);
}

#[test]
fn a_source_is_held_back_by_the_channel_of_another_process() {
    let site = Site::new("aligned");
    let mut processes = site.start(&[1, 1], &site.checkpointing());
    until("the first rows", || site.rows().len() >= 3);
    site.await_checkpoints(&mut processes[0], 10);
    site.open_gate();
    all_end(processes, 0, "");
    assert_eq!(site.rows(), ["\"sent\"", "\"sent\"", "[1000,false]", "[50000,true]"]);
}

#[test]
fn processes_that_do_not_share_the_checkpoint_folder_are_refused() {
    let (site, hosts) = (Site::new("visits"), loopback_hosts(2));
    let flags = |index: usize| format!("--checkpoint-dir {}", site.path(&index.to_string()).display());
    all_end([0, 1].map(|index| site.member(&hosts, index, &flags(index))), 1, "must share the checkpoint folder");
    assert!(site.rows().is_empty());
}

#[test]
fn files_that_one_process_has_found_hold_time_back_in_all_also_after_their_folder_has_moved() {
    let site = Site::new("watched");
    std::fs::create_dir(site.path("input")).unwrap();
    for (day, workers) in [(0, &[1, 2, 1][..]), (1, &[2, 2])] {
        let mut processes = site.start(workers, &site.checkpointing());
        site.await_checkpoints(&mut processes[0], 2);
        std::fs::create_dir(site.path("staged")).unwrap();
        for hour in day * 24..(day + 1) * 24 {
            let times = String::from_iter((hour * 100..(hour + 1) * 100).map(|time| format!("{time}\n")));
            std::fs::write(site.path(&format!("staged/{hour}")), times).unwrap();
        }
        std::fs::rename(site.path("staged"), site.path("input/new")).unwrap();
        until("the windows", || site.rows().len() >= (day + 1) * 24 - 1);
        drop(processes);
        std::fs::rename(site.path("input/new"), site.path(&format!("input/{day}"))).unwrap();
    }
    assert_eq!(site.rows(), ["100"; 47]);
}

#[test]
fn a_record_that_would_arrive_changed_is_refused() {
    all_end(Site::new("prices").start(&[1, 1], ""), 1, "150 reads back as 15000");
}

#[test]
fn a_live_loop_is_exact_through_kills_and_rescaling() {
    let site = Site::new("live_loop");
    for workers in [[1, 1], [2, 1], [1, 3]] {
        let mut processes = site.start(&workers, &site.slowly());
        site.await_checkpoints(&mut processes[0], 4);
    }
    all_end(site.start(&[2, 2], &site.checkpointing()), 0, "resuming");
    site.assert_exact();
}
