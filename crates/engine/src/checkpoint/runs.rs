//! Puts the runs of state on disk into the checkpoint folder: by a hard link where it can, and otherwise by a copy.

use super::frames::FrameWriter;
use millstream_core::Result;
use millstream_core::frames::{CHECKSUM_BYTES, HEADER_BYTES, LENGTH_BYTES};
use millstream_core::key_files::{KeyFile, LocalFile};
use millstream_io::storage::{Place, Storage};
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

/// Makes all durable, or else deletes them again.
pub(super) fn store_all(storage: &dyn Storage, runs: &[(KeyFile, Arc<LocalFile>)]) -> Result {
    runs.iter().try_for_each(|(file, local)| store(storage, file, local)).inspect_err(|_| {
        for (file, _) in runs {
            // The next clean-up deletes whatever this leaves.
            let _ = storage.delete(&file.name.to_string());
        }
    })
}

fn store(storage: &dyn Storage, file: &KeyFile, local: &LocalFile) -> Result {
    let name = file.name.to_string();
    if storage.local_path(&name).is_some_and(|link| std::fs::hard_link(&local.path, link).is_ok()) {
        return local.file.sync_all().map_err(|error| Place(storage, &name).cannot("write", error));
    }
    let cannot_read = |error| format!("cannot read the state file {}: {error}", local.path.display());
    let (mut copy, mut payload) = (FrameWriter::create(storage, file.name)?, Vec::new());
    let mut frames = BufReader::with_capacity(256 << 10, local.reader(HEADER_BYTES as u64));
    while read_payload(&mut frames, &mut payload).map_err(cannot_read)? {
        copy.write(storage, &payload)?;
    }
    // The copy's checksums are computed anew, so damage anywhere shows in the last.
    let digest = copy.finish(storage)?;
    if digest != file.digest {
        return Err(format!("the state file {} is damaged: a checksum does not match", local.path.display()).into());
    }
    Ok(())
}

/// Returns whether there was another frame.
fn read_payload(frames: &mut impl BufRead, payload: &mut Vec<u8>) -> io::Result<bool> {
    if frames.fill_buf()?.is_empty() {
        return Ok(false);
    }
    let mut length = [0; LENGTH_BYTES];
    frames.read_exact(&mut length)?;
    payload.clear();
    frames.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(payload)?;
    frames.read_exact(&mut [0; CHECKSUM_BYTES]).map(|()| true)
}
