//! Checkpoints, recovery, upgrades and the simulator.

mod files;
mod golden;
mod induced;
mod jobs;
mod launcher;
#[cfg(unix)]
mod processes;
mod recovery;
mod simulated;
mod storage;
mod support;
mod upgrades;
