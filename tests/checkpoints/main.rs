//! Checkpoints, recovery, upgrades and the simulator.

mod golden;
mod jobs;
mod launcher;
mod recovery;
mod simulated;
mod storage;
mod support;
mod upgrades;
