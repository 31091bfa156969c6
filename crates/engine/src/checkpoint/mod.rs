//! Checkpoints in storage: their files, the log of manifests in a folder, and how saved state is matched to a plan.

mod config;
mod damage;
mod duplicates;
mod entries;
mod frames;
pub(crate) mod key_files;
pub(crate) mod log;
pub(crate) mod manifest;
pub(crate) mod matching;
mod rewrite;
mod runs;
pub(crate) mod savepoint;
mod stored;
mod stored_stage;

pub use config::{Alignment, Checkpointing};
pub use matching::{Fate, RestoreReport, StateFate};
pub use millstream_core::frames::FORMAT_VERSION;
pub use rewrite::{Chunk, KeyRouter, Rewrite, StageWriter, WrittenTable};
pub use stored::Stored;
pub use stored_stage::StoredStage;
