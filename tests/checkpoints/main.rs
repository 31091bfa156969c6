//! Checkpoints, recovery, upgrades and the simulator.

mod simulated;
