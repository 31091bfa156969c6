//! A savepoint that exists, and the sources of its stages.

use super::{Opaque, StateSource, Windows};
use millstream_core::key_files::TableKind;
use millstream_core::{Data, Key, Result};
use millstream_engine::checkpoint::Stored;
use std::path::Path;

/// A savepoint or a checkpoint to read from. Nothing here ever changes it.
#[derive(Clone, Debug)]
pub struct Savepoint(pub(super) Stored);

impl Savepoint {
    /// Opens a savepoint's folder, the latest checkpoint of a checkpoint folder, a manifest file, or an `s3://` address.
    pub fn open(path: impl AsRef<Path>) -> Result<Savepoint> {
        crate::options::checkpoints::open(path.as_ref()).map(Savepoint)
    }

    /// The uids of the stages that have state for each key.
    pub fn keyed_stages(&self) -> Vec<String> {
        let keyed = self.0.stages().filter(|stage| stage.subtasks(TableKind::Keys) > 0);
        keyed.map(|stage| stage.uid().to_owned()).collect()
    }

    /// The keys of a running stage or a keyed process function. A key that has only timers has no value.
    pub fn values<K: Key, S: Data>(&self, uid: &str) -> Result<StateSource<K, Option<S>>> {
        StateSource::new(self.0.stage(uid)?)
    }

    /// The keys of a window, each with the accumulators or reduced records of its open windows.
    pub fn windows<K: Key, C: Data>(&self, uid: &str) -> Result<StateSource<K, Windows<C>>> {
        StateSource::new(self.0.stage(uid)?)
    }

    /// The keys of any stage, with state that can only be kept or left out.
    pub fn keys<K: Key>(&self, uid: &str) -> Result<StateSource<K, Opaque>> {
        StateSource::new(self.0.stage(uid)?)
    }
}
