//! A savepoint that the sinks of one job write together.

use super::Savepoint;
use super::key_state::{KeyState, SavedForm};
use super::sink::{Draft, StateSink};
use crate::Job;
use crate::options::checkpoints::storage_at;
use millstream_core::{Clock, Key, Result, lock};
use millstream_engine::checkpoint::Rewrite;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// Makes the sinks that write a savepoint. Put all of them in one bounded job that has no checkpoints.
///
/// The savepoint appears when that job finishes. If the job fails, nothing is left of it.
pub struct NewSavepoint(Arc<Mutex<Draft>>);

impl NewSavepoint {
    /// A copy of `original` in a folder that is empty or missing, apart from the stages that sinks write.
    pub fn based_on(original: &Savepoint, folder: impl AsRef<Path>) -> Result<NewSavepoint> {
        NewSavepoint::new(Some(original), folder.as_ref())
    }

    /// A savepoint with only the stages that sinks write. A job that restores it reads its sources from their start.
    pub fn empty(folder: impl AsRef<Path>) -> Result<NewSavepoint> {
        NewSavepoint::new(None, folder.as_ref())
    }

    fn new(original: Option<&Savepoint>, folder: &Path) -> Result<NewSavepoint> {
        let original = original.map(|original| original.0.clone());
        let rewrite = Rewrite::new(original, storage_at(folder)?, Clock::system().now())?;
        Ok(NewSavepoint(Arc::new(Mutex::new(Draft::new(rewrite)))))
    }

    /// A sink for all keys of a stage that the original has. A key that does not reach the sink is left out.
    pub fn replace<K: Key, S: SavedForm>(&self, uid: &str) -> Result<StateSink<K, S>> {
        let stage = lock(&self.0).rewrite.original().ok_or("an empty savepoint has no stage to replace")?.stage(uid)?;
        super::StateSource::<K, S>::new(stage)?;
        StateSink::new(&self.0, uid)
    }

    /// A sink for all keys of the stage that has this uid in `job`, which is the one that will restore the savepoint.
    /// The stage may be new, or may have another key or other aggregates than in the original.
    pub fn fill<K: Key, S: SavedForm>(&self, job: &Job, uid: &str) -> Result<StateSink<K, S>> {
        let (_, stage) = job.pipeline()?.plan().find(uid)?;
        KeyState::<K, S>::check(uid, stage.state.as_ref())?;
        lock(&self.0).rewrite.declare(stage)?;
        StateSink::new(&self.0, uid)
    }
}

impl fmt::Debug for NewSavepoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewSavepoint").finish_non_exhaustive()
    }
}
