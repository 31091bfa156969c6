//! Savepoints and backfills in a cluster.

use crate::{Site, all_end, await_words};
use millstream_engine::checkpoint::Stored;
use std::path::Path;

#[test]
fn a_signal_to_any_process_takes_a_savepoint_and_the_job_goes_on() {
    let site = Site::new("visits");
    let mut processes = site.start(&[1, 2], &site.slowly());
    site.await_checkpoints(&mut processes[0], 2);
    processes[1].signal("USR1");
    await_words(&processes[0], "took a savepoint at ");
    let log = processes[0].log();
    let savepoint = log.lines().find_map(|line| line.strip_prefix("took a savepoint at ")).unwrap();
    Stored::at_path(Path::new(savepoint)).unwrap().verify().unwrap();

    let second = Site::new("visits");
    second.alone(&format!("{} --restore {savepoint} --restore-as-new-job", second.checkpointing())).ends(0, "resuming");
    site.await_checkpoints(&mut processes[0], 2);
    drop(processes);
    all_end(site.start(&[2, 1], &site.checkpointing()), 0, "");
    site.assert_exact();
    let all = site.rows();
    assert!(second.rows().len() > all.len() / 2 && second.rows().iter().all(|row| all.binary_search(row).is_ok()));
}

#[test]
fn a_backfill_is_exact_through_a_batch_run_or_through_kills_around_its_switch() {
    let batch = Site::new("backfill");
    all_end(
        batch.start(&[3, 2], &format!("{} --batch --end-with-savepoint", batch.checkpointing())),
        0,
        "stopped with",
    );
    assert_eq!(batch.rows().len(), 1500 / 70 * 5);
    all_end(batch.start(&[1, 1], &batch.checkpointing()), 0, "resuming");
    batch.assert_exact();

    let site = Site::new("backfill");
    for (round, rows) in [60, 95, 105, 115].into_iter().enumerate() {
        let mut processes = site.start(&[1 + round % 3, 2], &format!("{} --max-rate 300", site.checkpointing()));
        while site.rows().len() < rows {
            site.await_checkpoints(&mut processes[0], 1);
        }
    }
    all_end(site.start(&[1, 1], &site.checkpointing()), 0, "");
    site.assert_exact();
}
