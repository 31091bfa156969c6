//! Puts the input in place of a file of the golden savepoint, and inspects and restores the result.
//!
//! Random damage hardly ever passes a checksum, so the input is also tried with its checksum put right.
//! Run it with `cargo +nightly fuzz run checkpoint_reader $(mktemp -d) tests/checkpoints/golden/format-1`.

#![no_main]

#[path = "../../checkpoints/golden/job.rs"]
mod golden;

use millstream::ErrorKind;
use millstream::prelude::*;
use millstream_engine::checkpoint::Stored;
use millstream_io::storage::MemoryStorage;
use std::sync::{Arc, LazyLock};

const HEADER: usize = 12;

static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/checkpoints/golden/format-1")).unwrap();
    let read = |file: std::fs::DirEntry| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap());
    let mut files: Vec<_> = folder.map(|file| read(file.unwrap())).collect();
    files.sort();
    files
});

/// The same file, as one frame whose length and checksum are right.
fn resealed(file: &[u8]) -> Option<Vec<u8>> {
    let payload = file.get(HEADER + 4..file.len().checked_sub(8)?)?;
    let (length, checksum) = (payload.len() as u32, xxhash_rust::xxh3::xxh3_64(payload));
    Some([&file[..HEADER], &length.to_le_bytes(), payload, &checksum.to_le_bytes()].concat())
}

fn restore(job: &Job, name: &str, bytes: Vec<u8>) {
    let storage = MemoryStorage::default();
    FILES.iter().for_each(|(name, bytes)| storage.overwrite(name, bytes.clone()));
    storage.overwrite(name, bytes);
    let Ok(stored) = Stored::latest(Arc::new(storage)) else { return };
    let _ = (stored.to_string(), stored.verify());
    let mut settings = millstream_engine::Settings::default();
    let checkpoints = millstream_engine::checkpoint::Checkpointing::new(Arc::new(MemoryStorage::default()));
    settings.checkpoints.insert(checkpoints).restore = Some(stored);
    // The fuzzer's panic hook ends the process, so a panic that the runtime catches is found too.
    match millstream_engine::host::check_restore(job.pipeline().unwrap(), &settings) {
        Ok(report) => drop(report.to_string()),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Refused),
    }
}

thread_local!(static JOB: Job = golden::job(iter(golden::BEFORE), stdout()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The input stands in for the file that it is closest to in length, so that mutations mostly keep their target.
    let (name, _) = FILES.iter().min_by_key(|(_, bytes)| bytes.len().abs_diff(input.len())).unwrap();
    JOB.with(|job| std::iter::once(input.to_vec()).chain(resealed(input)).for_each(|bytes| restore(job, name, bytes)));
});
