//! Copies a checkpoint to a folder of its own, which then needs no other file.

use super::Stored;
use super::frames::{FrameWriter, read_key_file};
use super::manifest::{Checkpoint, Identity, Manifest};
use millstream_core::Result;
use millstream_io::storage::{Place, Storage};
use std::sync::Arc;

fn folder_name(identity: Identity) -> String {
    format!("savepoint-{}-{}", identity.generation, identity.id)
}

/// Copies the checkpoint of `manifest`, and returns where to. A copy that fails is deleted, since it may have filled the
/// disk.
pub(crate) fn write(storage: &dyn Storage, manifest: &Manifest) -> Result<String> {
    let checkpoint = manifest.checkpoint.as_ref().ok_or("no checkpoint is complete")?;
    let folder = storage.folder(&folder_name(checkpoint.identity));
    let manifest = Manifest { is_savepoint: true, ..manifest.clone() };
    match copy(checkpoint, &manifest, storage, &folder) {
        Ok(()) => Ok(folder.locate("")),
        Err(error) => match delete(storage, checkpoint.identity) {
            Ok(()) => Err(error),
            Err(left) => Err(format!("{error}; also, {left}").into()),
        },
    }
}

fn copy(checkpoint: &Checkpoint, manifest: &Manifest, from: &dyn Storage, to: &Arc<dyn Storage>) -> Result {
    for file in checkpoint.files() {
        let mut copy = FrameWriter::create(&**to, file.name)?;
        read_key_file(from, file, &mut |chunk| copy.write(&**to, chunk))?;
        copy.finish(&**to)?;
    }
    let name = Manifest::name(1);
    to.publish(&name, &manifest.to_file()?).map_err(|error| Place(&**to, &name).cannot("write", error))?;
    Stored::named(Arc::clone(to), &name)?.verify()
}

/// Deletes a savepoint of this checkpoint that a run began and did not finish, and returns whether there was one.
pub(crate) fn delete_if_unfinished(storage: &dyn Storage, identity: Identity) -> bool {
    let names = storage.folder(&folder_name(identity)).list().unwrap_or_default();
    !names.is_empty() && !names.iter().any(|name| Stored::is_manifest(name)) && delete(storage, identity).is_ok()
}

fn delete(storage: &dyn Storage, identity: Identity) -> Result {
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
