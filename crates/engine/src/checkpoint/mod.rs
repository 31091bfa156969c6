//! Checkpoints in storage: their files, the log of manifests in a folder, and how saved state is matched to a plan.

mod config;
mod damage;
mod frames;
pub(crate) mod key_files;
pub(crate) mod log;
pub(crate) mod manifest;
pub(crate) mod matching;
pub(crate) mod savepoint;
mod stored;

pub use config::{Alignment, Checkpointing};
pub use frames::FORMAT_VERSION;
pub use matching::{Fate, RestoreReport, StateFate};
pub use stored::Stored;
