//! The engine of millstream, which runs a planned job. Only what the crate `millstream` exports of it is promised to stay.
//!
//! A [`host`] steps the workers and the coordinator. The coordinator takes checkpoints in the format of [`checkpoint`],
//! and decides what an attempt starts from.

pub mod checkpoint;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod control;
mod coordinator;
mod event;
mod execution;
pub mod host;
pub mod metrics;
pub mod queries;
mod settings;

pub use event::{Event, Observer};
pub use settings::Settings;
