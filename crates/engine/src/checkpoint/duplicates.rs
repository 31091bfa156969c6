//! Finds a key that has been written twice to one file, of which a restore would keep only the later entry.

use super::frames::read_key_file;
use millstream_core::Result;
use millstream_core::codec::raw::Item;
use millstream_core::key_files::KeyFile;
use millstream_io::storage::Storage;
use millstream_runtime::snapshot::read_entries_unparsed;
use std::collections::HashSet;
use xxhash_rust::xxh3::xxh3_64;

/// A larger file is read several times, for a part of the hashes each. These take 128 MiB.
const HASHES_PER_PASS: u64 = 16 << 20;

/// The encoding of some key that is twice among the `count` in `file`.
pub(super) fn find(storage: &dyn Storage, file: &KeyFile, count: u64) -> Result<Option<Vec<u8>>> {
    let for_each_key = |each: &mut dyn FnMut(&[u8], u64)| {
        read_key_file(storage, file, &mut |chunk| {
            read_entries_unparsed(chunk, |entry| Item(entry).tuple().map(|[key, _]| each(key.0, xxh3_64(key.0))))
        })
    };
    let passes = count.div_ceil(HASHES_PER_PASS);
    for pass in 0..passes {
        let mut hashes = Vec::new();
        for_each_key(&mut |_, hash| hashes.extend((hash % passes == pass).then_some(hash)))?;
        hashes.sort_unstable();
        for suspect in hashes.chunk_by(u64::eq).filter_map(|equal| equal.get(1)) {
            // Different keys may have one hash.
            let (mut seen, mut twice) = (HashSet::new(), None);
            for_each_key(&mut |key, hash| {
                if hash == *suspect && !seen.insert(key.to_vec()) {
                    twice = Some(key.to_vec());
                }
            })?;
            if twice.is_some() {
                return Ok(twice);
            }
        }
    }
    Ok(None)
}
