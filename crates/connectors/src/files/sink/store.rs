//! What a writer needs of the place where its parts wait, whether the output is a local folder or one in S3.

use super::markers::Markers;
use crate::files::cannot;
use millstream_core::{BoxError, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// A part file, as far as a checkpoint covers it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The name under which it is published.
    pub name: String,
    /// The folder within the output that it goes to.
    #[serde(default)]
    pub folder: String,
    pub generation: u64,
    pub bytes: u64,
    /// If not, its writer went on after `bytes`.
    pub is_complete: bool,
    /// Its hidden file has staged rows, which become Parquet when it is published.
    #[serde(default)]
    pub is_staged: bool,
}

impl Part {
    /// Writes to `copy` what is to be published of the file at `hidden`.
    pub fn write_final(&self, hidden: &Path, copy: &Path) -> Result<File> {
        let mut content = File::open(hidden).map_err(cannot("read", hidden))?.take(self.bytes);
        let mut file = File::create(copy).map_err(cannot("create", copy))?;
        let written = match self.is_staged {
            false => io::copy(&mut content, &mut file).map(drop),
            #[cfg(feature = "parquet")]
            true => crate::files::parquet::convert(content, &mut file),
            #[cfg(not(feature = "parquet"))]
            true => return Err(crate::permanent(format!("committing {} needs the feature `parquet`", self.name))),
        };
        written.map(|()| file).map_err(cannot("write", copy))
    }
}

/// A writer appends to the hidden files on its worker's thread, and makes the slow calls on another.
pub trait PartStore: Send + Sync {
    /// The local file in which a part grows.
    fn hidden_path(&self, part: &Part) -> Result<PathBuf>;

    /// Makes `parts` durable as far as they go.
    fn sync(&self, parts: &[Part]) -> Result;

    /// Publishes `parts`. In a job without checkpoints, `checkpoint` is 0.
    fn commit(&self, checkpoint: u64, parts: &[Part]) -> Result;

    /// The cause behind an error of a hidden file, if there is a better one.
    fn explain(&self, error: BoxError) -> BoxError {
        error
    }
}

/// The store of a job with checkpoints, in which a later run finds the parts of an earlier one.
pub trait Recoverable {
    fn markers(&self) -> &Markers;

    /// Fails if one of the restored `parts` is lost, and changes nothing.
    fn check_parts(&self, checkpoint: u64, parts: &[Part]) -> Result;

    /// Publishes the restored `parts`, which an earlier run may have done in whole or in part.
    fn commit_restored(&self, checkpoint: u64, parts: &[Part]) -> Result;

    /// Deletes what earlier runs left uncommitted.
    fn discard_leftovers(&self) -> Result;
}
