//! The folder that a sink writes to, and the store that suits it and the job.

#[cfg(feature = "s3")]
use super::bucket_store::BucketStore;
use super::commit_log::{CommitLog, create_folder};
use super::markers::owner_of;
use super::staging::{Staging, discard_abandoned};
use super::store::{PartStore, Recoverable};
use crate::files::address::{require_local, shown};
#[cfg(feature = "s3")]
use crate::files::{address::s3_address, retries::Retries};
use crate::permanent;
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub struct Output {
    folder: PathBuf,
    #[cfg(feature = "s3")]
    pub buckets: crate::s3::Buckets,
}

/// The store of one writer.
pub struct OpenStore {
    pub store: Arc<dyn PartStore>,
    /// It is in the names of the writer's parts, and no other writer has it.
    pub writer: String,
    #[cfg(feature = "s3")]
    pub retries: Option<Retries>,
}

fn new_writer_name(context: &StageContext) -> String {
    let token = RandomState::new().hash_one(std::process::id()) >> 16;
    format!("{}-{token:012x}-{}", context.now(), context.subtask().index)
}

impl Output {
    pub fn new(folder: &Path) -> Output {
        Output {
            folder: folder.into(),
            #[cfg(feature = "s3")]
            buckets: Default::default(),
        }
    }

    fn require_folder(&self) -> Result {
        require_local(&self.folder)?;
        match self.folder.ancestors().find(|path| path.is_file()) {
            Some(file) => Err(permanent(format!("{} is a file, but the output needs a folder", file.display()))),
            None => Ok(()),
        }
    }

    /// Where the runs of `owner` have left their parts and markers. It changes nothing.
    pub fn recoverable(&self, owner: u64, context: &StageContext) -> Result<Box<dyn Recoverable>> {
        #[cfg(feature = "s3")]
        if let Some(address) = s3_address(&self.folder) {
            let (bucket, folder) = self.buckets.parse(address)?;
            return Ok(Box::new(BucketStore::new(
                (bucket, &folder),
                owner,
                &new_writer_name(context),
                context.attempt(),
            )));
        }
        self.require_folder()?;
        Ok(Box::new(CommitLog::new(&self.folder, owner, context.attempt())))
    }

    pub fn open(&self, context: &StageContext) -> Result<OpenStore> {
        let (writer, owner, attempt) = (new_writer_name(context), owner_of(context), context.attempt());
        #[cfg(feature = "s3")]
        if let Some(address) = s3_address(&self.folder) {
            if context.worker().place == 0 {
                discard_abandoned(&std::env::temp_dir())?;
            }
            let (bucket, folder) = self.buckets.parse(address)?;
            let (retries, bucket) = Retries::watch(&bucket, address, context);
            let store = Arc::new(BucketStore::new((bucket, &folder), owner, &writer, attempt));
            return Ok(OpenStore { store, writer, retries: Some(retries) });
        }
        self.require_folder()?;
        create_folder(&self.folder)?;
        let store: Arc<dyn PartStore> = if attempt.checkpointing {
            // The processes of a cluster may each have a folder of their own at this path.
            let commit_log = CommitLog::new(&self.folder, owner, attempt);
            commit_log.markers().take_over(attempt)?;
            commit_log.discard_leftovers()?;
            Arc::new(commit_log)
        } else {
            Arc::new(Staging::new(&self.folder, &writer))
        };
        Ok(OpenStore {
            store,
            writer,
            #[cfg(feature = "s3")]
            retries: None,
        })
    }

    /// Does what is needed once for each attempt, after the restored parts are committed.
    pub fn take_over(&self, context: &StageContext) -> Result {
        #[cfg(feature = "s3")]
        if s3_address(&self.folder).is_some() {
            let store = self.recoverable(owner_of(context), context)?;
            return match context.attempt().checkpointing {
                true => store.markers().take_over(context.attempt()).and_then(|()| store.discard_leftovers()),
                // A wrong bucket or key is found before the job has done any work.
                false => store.markers().folder.exists().map(drop),
            };
        }
        let _ = context;
        discard_abandoned(&self.folder)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.folder))
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}
