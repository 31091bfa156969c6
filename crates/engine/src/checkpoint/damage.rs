//! Says what a user can do about a file of keys that is damaged or missing.

use super::frames::read_key_file;
use super::log::LogListing;
use super::manifest::Manifest;
use millstream_core::checkpoint::Unavailable;
use millstream_core::key_files::KeyFileName;
use millstream_core::{BoxError, Permanent};
use millstream_io::storage::Storage;

/// Checkpoints share files, so the one before a damaged checkpoint is often damaged too.
pub(crate) fn with_way_out(error: BoxError, file: KeyFileName, storage: &dyn Storage) -> BoxError {
    if error.downcast_ref::<Permanent>().is_none_or(|damage| damage.0.is::<Unavailable>()) {
        return error;
    }
    let is_sound = |manifest: &Manifest| {
        let Some(checkpoint) = &manifest.checkpoint else { return false };
        checkpoint.files().all(|other| other.name != file)
            && checkpoint.files().all(|other| read_key_file(storage, other, &mut |_| Ok(())).is_ok())
    };
    let manifests = LogListing::read(storage).ok().flatten().map(|log| log.readable).unwrap_or_default();
    let help = match manifests.iter().rfind(|(_, manifest)| is_sound(manifest)) {
        Some((&number, _)) => format!(
            "{} is sound; to go back to it, give it to --restore, with --allow-repeated-output",
            storage.locate(&Manifest::name(number))
        ),
        None => format!(
            "no checkpoint in {} is sound, since they share such files; put a copy of the file back, give a savepoint \
             to --restore with --allow-repeated-output, or give this stage's state up with --drop-state",
            storage.locate("")
        ),
    };
    Permanent(format!("{error}\nhelp: {help}").into()).into()
}
