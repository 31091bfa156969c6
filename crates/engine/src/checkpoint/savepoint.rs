//! Copies a checkpoint to a folder of its own, which then needs no other file.

use super::Stored;
use super::frames::{FrameWriter, read_key_file};
use super::manifest::{Ancestry, Checkpoint, Identity, Manifest};
use millstream_core::key_files::KeyFile;
use millstream_core::{BoxError, Result};
use millstream_io::storage::{Place, Storage};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

fn folder_name(identity: Identity) -> String {
    format!("savepoint-{}-{}", identity.generation, identity.id)
}

/// Copies the checkpoint of `manifest`, and returns where to. A copy that fails is deleted, since it may have filled the
/// disk.
pub(crate) fn write(storage: &dyn Storage, manifest: &Manifest) -> Result<String> {
    let checkpoint = manifest.checkpoint.as_ref().ok_or("no checkpoint is complete")?;
    let written = copy_files(storage, checkpoint, &AtomicBool::new(false)).and_then(|()| publish(storage, manifest));
    written.map_err(|error| give_up(storage, checkpoint.identity, error))
}

/// The first step of [`write`], which ends early once it is abandoned.
pub(crate) fn copy_files(storage: &dyn Storage, checkpoint: &Checkpoint, is_abandoned: &AtomicBool) -> Result {
    let folder = storage.folder(&folder_name(checkpoint.identity));
    checkpoint.files().try_for_each(|file| copy_file(file, storage, &*folder, is_abandoned))
}

/// It reads the copy back.
pub(super) fn copy_file(file: &KeyFile, from: &dyn Storage, to: &dyn Storage, is_abandoned: &AtomicBool) -> Result {
    let go_on = || if is_abandoned.load(Ordering::Relaxed) { Err("the copy was abandoned".into()) } else { Ok(()) };
    let mut copy = FrameWriter::create(to, file.name)?;
    read_key_file(from, file, &mut |chunk| go_on().and_then(|()| copy.write(to, chunk)))?;
    copy.finish(to)?;
    read_key_file(to, file, &mut |_| go_on())
}

/// The second step, after which the savepoint exists.
pub(crate) fn publish(storage: &dyn Storage, manifest: &Manifest) -> Result<String> {
    let checkpoint = manifest.checkpoint.as_deref().ok_or("no checkpoint is complete")?;
    // What a job notes of the other savepoints in its folder means nothing elsewhere.
    let ancestry = Ancestry { scheduled: Vec::new(), copying: None, ..checkpoint.ancestry.clone() };
    let manifest =
        Manifest { checkpoint: Some(Arc::new(Checkpoint { ancestry, ..checkpoint.clone() })), ..manifest.clone() };
    publish_in(storage.folder(&folder_name(checkpoint.identity)), manifest)
}

pub(super) fn publish_in(folder: Arc<dyn Storage>, manifest: Manifest) -> Result<String> {
    let (name, bytes) = (Manifest::name(1), Manifest { is_savepoint: true, ..manifest }.to_file()?);
    folder.publish(&name, &bytes).map_err(|error| Place(&*folder, &name).cannot("write", error))?;
    Ok(Stored::named(folder, &name)?.location)
}

/// Deletes a savepoint that has met `error`, and returns what to report.
pub(crate) fn give_up(storage: &dyn Storage, identity: Identity, error: BoxError) -> BoxError {
    match delete(storage, identity) {
        Ok(()) => error,
        Err(left) => format!("{error}; also, {left}").into(),
    }
}

/// Deletes a savepoint of this checkpoint that a run began and did not finish, and returns whether there was one.
pub(crate) fn delete_if_unfinished(storage: &dyn Storage, identity: Identity) -> bool {
    let names = storage.folder(&folder_name(identity)).list().unwrap_or_default();
    !names.is_empty() && !names.iter().any(|name| Stored::is_manifest(name)) && delete(storage, identity).is_ok()
}

/// Whether the savepoint of this checkpoint is there, and whole.
pub(crate) fn exists(storage: &dyn Storage, identity: Identity) -> Result<bool> {
    let folder = storage.folder(&folder_name(identity));
    let names = folder.list().map_err(|error| Place(&*folder, "").cannot("list", error))?;
    Ok(names.iter().any(|name| Stored::is_manifest(name)))
}

pub(crate) fn delete(storage: &dyn Storage, identity: Identity) -> Result {
    let folder = storage.folder(&folder_name(identity));
    let mut names = folder.list().map_err(|error| Place(&*folder, "").cannot("list", error))?;
    // Without its manifest, what is left is no savepoint.
    names.sort_by_key(|name| !Stored::is_manifest(name));
    for name in &names {
        folder.delete(name).map_err(|error| Place(&*folder, name).cannot("delete", error))?;
    }
    // Only some storages have folders to delete, and an empty one does no harm.
    let _ = storage.delete(&folder_name(identity));
    Ok(())
}
