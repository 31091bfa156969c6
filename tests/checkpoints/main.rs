//! Checkpoints, recovery, upgrades and the simulator.

mod backfill;
mod disk;
mod edits;
mod equal_keys;
mod files;
mod golden;
mod induced;
mod jobs;
mod launcher;
mod live_savepoints;
mod pages;
#[cfg(unix)]
mod processes;
mod queries;
mod recovery;
mod round_trips;
mod savepoints;
mod simulated;
mod storage;
mod support;
mod takeover;
mod upgrades;
mod window_upgrades;
