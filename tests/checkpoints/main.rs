//! Checkpoints, recovery, upgrades and the simulator.

mod disk;
mod equal_keys;
mod files;
mod golden;
mod induced;
mod jobs;
mod launcher;
#[cfg(unix)]
mod pages;
mod processes;
mod recovery;
mod round_trips;
mod savepoints;
mod simulated;
mod storage;
mod support;
mod takeover;
mod upgrades;
