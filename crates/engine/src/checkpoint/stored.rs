//! A checkpoint or savepoint that has been found in storage.

use super::damage::with_way_out;
use super::frames::read_key_file;
use super::manifest::{Checkpoint, Manifest, StageState, SubtaskKeys};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::KeyFile;
use millstream_core::{Permanent, Result, Subtask};
use millstream_io::storage::{LocalStorage, Place, Storage};
use millstream_runtime::restored::{EntryFile, SavedKeys, SavedStage};
use millstream_runtime::snapshot::read_entries_unparsed;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A checkpoint or savepoint whose manifest has been read. It prints as a list of its contents.
#[derive(Clone, Debug)]
pub struct Stored {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) location: String,
    pub(crate) checkpoint: Arc<Checkpoint>,
    /// It is a savepoint, or the end of a finished job.
    pub(crate) is_of_stop: bool,
    /// It is the latest checkpoint of the job's own folder, whose files stay until the next is complete.
    is_resumed: bool,
}

impl Stored {
    pub(crate) fn is_finished(&self) -> bool {
        self.checkpoint.is_finished
    }

    /// Opens a savepoint's folder, the latest checkpoint of a checkpoint folder, or one manifest file in either.
    pub fn at_path(path: &Path) -> Result<Stored> {
        match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
            (Some(folder), Some(name)) if path.is_file() => Stored::named(Arc::new(LocalStorage::new(folder)), name),
            _ => Stored::latest(Arc::new(LocalStorage::new(path))),
        }
    }

    /// Opens the savepoint or the latest checkpoint in `storage`.
    pub fn latest(storage: Arc<dyn Storage>) -> Result<Stored> {
        let folder = Place(&*storage, "");
        let names = storage.list().map_err(|error| folder.cannot("list", error))?;
        let Some(number) = names.iter().filter_map(|name| Manifest::number_of(name)).max() else {
            return Err(Permanent(format!("there is no checkpoint or savepoint at {folder}").into()).into());
        };
        Stored::named(storage, &Manifest::name(number))
    }

    /// Opens the manifest called `name`.
    pub fn named(storage: Arc<dyn Storage>, name: &str) -> Result<Stored> {
        let manifest = Manifest::read(Place(&*storage, name))?;
        let location = storage.locate(if manifest.is_savepoint { "" } else { name });
        let none = Permanent(format!("{location} is from a run that had taken no checkpoint").into());
        Ok(Stored { is_resumed: false, ..Stored::latest_of_job(&manifest, storage, location).ok_or(none)? })
    }

    /// The checkpoint of the last manifest in the job's own folder.
    pub(crate) fn latest_of_job(manifest: &Manifest, storage: Arc<dyn Storage>, location: String) -> Option<Stored> {
        let is_of_stop = manifest.is_savepoint || manifest.is_committed;
        Some(Stored { storage, location, checkpoint: manifest.checkpoint.clone()?, is_of_stop, is_resumed: true })
    }

    /// Whether a file of this name is a manifest.
    pub fn is_manifest(name: &str) -> bool {
        Manifest::number_of(name).is_some()
    }

    /// The checkpoint's number.
    pub fn id(&self) -> CheckpointId {
        self.checkpoint.identity.id
    }

    /// The size of everything that a restore reads.
    pub fn bytes(&self) -> u64 {
        self.checkpoint.stages.iter().map(StageState::bytes).fold(0, u64::saturating_add)
    }

    /// Where it is.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// The lines that say what it is, without those of its stages.
    pub fn heading(&self) -> String {
        let Checkpoint { identity, taken_at, parallelism, is_finished, .. } = &*self.checkpoint;
        let finished = if *is_finished { ", the last of a finished job" } else { "" };
        let edited = if identity.edit.is_some() { ", written by a program" } else { "" };
        let lines = [
            format!("checkpoint {} at {}{finished}{edited}\n", identity.id, self.location),
            format!("  job {:016x}, generation {}, parallelism {parallelism}\n", identity.lineage, identity.generation),
            format!("  taken {taken_at} ms after the Unix epoch, {} bytes\n", self.bytes()),
        ];
        lines.concat()
    }

    /// Reads every file, and reports the first that is missing or damaged.
    pub fn verify(&self) -> Result {
        self.checkpoint.files().try_for_each(|file| {
            let place = Place(&*self.storage, &file.name.to_string());
            read_key_file(&*self.storage, file, &mut |chunk| match file.name.run {
                Some(_) => Ok(()),
                None => read_entries_unparsed(chunk, |_| Ok(())).map_err(|error| place.damaged(error)),
            })
        })
    }

    pub(crate) fn saved(&self, stage: &StageState) -> SavedStage {
        let open = |file: &KeyFile| {
            let storage = Arc::clone(&self.storage);
            Box::new(StoredKeyFile { storage, file: *file, is_reusable: self.is_resumed }) as Box<dyn EntryFile>
        };
        let table = |subtasks: &[SubtaskKeys]| {
            let saved = |(index, keys): (usize, &SubtaskKeys)| SavedKeys {
                subtask: Subtask { index, count: subtasks.len() },
                watermarks: keys.watermarks.clone(),
                files: keys.all_files().map(open).collect(),
                runs: keys.runs.clone(),
            };
            subtasks.iter().enumerate().map(saved).collect()
        };
        SavedStage {
            former_layout: None,
            values: stage.values.iter().map(|value| value.to_vec()).collect(),
            in_flight: stage.in_flight.iter().map(|(input, records)| (*input, records.to_vec())).collect(),
            keys: table(&stage.keys),
            pages: table(&stage.pages),
        }
    }
}

struct StoredKeyFile {
    storage: Arc<dyn Storage>,
    file: KeyFile,
    is_reusable: bool,
}

impl EntryFile for StoredKeyFile {
    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let (storage, mut is_content_at_fault) = (&*self.storage, false);
        let read =
            read_key_file(storage, &self.file, &mut |chunk| each(chunk).inspect_err(|_| is_content_at_fault = true));
        read.map_err(|error| if is_content_at_fault { error } else { with_way_out(error, self.file.name, storage) })
    }

    fn local_path(&self) -> Option<PathBuf> {
        self.storage.local_path(&self.file.name.to_string())
    }

    fn is_reusable(&self) -> bool {
        self.is_reusable
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.heading())?;
        self.stages().try_for_each(|stage| stage.fmt(f))
    }
}
