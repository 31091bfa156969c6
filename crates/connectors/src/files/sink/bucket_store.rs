//! The parts of a sink whose output is in S3.
//!
//! A part grows in a temporary file, from which it is uploaded under its public name once it is committed. Until then,
//! [segments](super::segments) hold it for a later run, which needs no folder in common with this one.
//!
//! A multipart upload begins only after its part is in a complete checkpoint, and ends before the next checkpoint does.
//! So a later run knows the key of every upload that can be unfinished, and aborts those.

use super::commit_log::remove;
use super::markers::{MarkerFolder, Markers, folder_of};
use super::segments::{Segments, slices};
use super::staging::Staging;
use super::store::{Part, PartStore, Recoverable};
use crate::files::cannot;
use crate::files::objects::refusal;
use crate::files::parallel::map_in_parallel;
use crate::lock;
use crate::s3::{Bucket, PART_BYTES};
use millstream_core::checkpoint::Attempt;
use millstream_core::{BoxError, Result};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// Each takes up to [`PART_BYTES`] of memory.
const UPLOADS_AT_ONCE: usize = 4;
const SMALL_REQUESTS_AT_ONCE: usize = 16;

/// A folder of a bucket.
#[derive(Clone)]
struct Prefix {
    bucket: Arc<Bucket>,
    /// It is empty, or ends in a slash.
    start: String,
}

impl Prefix {
    fn join(&self, folder: &str) -> Prefix {
        let start = if folder.is_empty() { self.start.clone() } else { format!("{}{folder}/", self.start) };
        Prefix { bucket: Arc::clone(&self.bucket), start }
    }

    fn call<T>(&self, verb: &str, name: &str, request: impl FnOnce(&Arc<Bucket>, &str) -> io::Result<T>) -> Result<T> {
        let key = format!("{}{name}", self.start);
        request(&self.bucket, &key).map_err(|error| refusal(verb, &self.bucket.address_of(&key), error))
    }
}

impl MarkerFolder for Prefix {
    fn exists(&self) -> Result<bool> {
        Ok(!self.names_starting("generation")?.is_empty())
    }

    fn names_starting(&self, prefix: &str) -> Result<Vec<String>> {
        let listed = self.call("list", prefix, |bucket, key| bucket.list(key))?;
        Ok(listed.iter().filter_map(|object| object.key.strip_prefix(&self.start)).map(String::from).collect())
    }

    fn add(&self, name: &str) -> Result {
        self.call("write", name, |bucket, key| bucket.write(key, Default::default()))
    }

    fn remove(&self, name: &str) -> Result {
        self.call("delete", name, |bucket, key| bucket.delete(key))
    }
}

pub struct BucketStore {
    output: Prefix,
    /// The folder of the segments, whose names are the generation, the writer and a number.
    pending: Prefix,
    markers: Markers,
    is_checkpointing: bool,
    writer: String,
    local: Staging,
    segments: Mutex<Segments>,
}

impl BucketStore {
    pub fn new((bucket, folder): (Arc<Bucket>, &str), owner: u64, writer: &str, attempt: &Attempt) -> BucketStore {
        let (address, output) = (bucket.address_of(folder), Prefix { bucket, start: String::new() }.join(folder));
        let hidden = output.join(&folder_of(owner));
        BucketStore {
            output,
            pending: hidden.join("pending"),
            markers: Markers { folder: Box::new(hidden), output: address, generation: attempt.generation },
            is_checkpointing: attempt.checkpointing,
            writer: writer.into(),
            local: Staging::new(&std::env::temp_dir(), writer),
            segments: Mutex::default(),
        }
    }

    fn segment_name(&self, number: u64) -> String {
        format!("{}.{}.{number:012}", self.markers.generation, self.writer)
    }

    fn remove_segments(&self, names: &[String]) -> Result {
        map_in_parallel(names, SMALL_REQUESTS_AT_ONCE, |name| self.pending.remove(name)).map(drop)
    }

    /// A store may refuse to list uploads, and a rule of the bucket must then abort them.
    fn abort_uploads(&self, part: &Part) -> Result {
        self.output.join(&part.folder).call("clean up after", &part.name, |bucket, key| {
            let is_refused =
                |error: &io::Error| [ErrorKind::PermissionDenied, ErrorKind::Unsupported].contains(&error.kind());
            bucket.abort_uploads(key).or_else(|error| if is_refused(&error) { Ok(()) } else { Err(error) })
        })
    }

    /// Conversions take turns, which bounds their memory, and uploads overlap.
    fn publish(&self, parts: &[&Part]) -> Result {
        let finals = parts.iter().map(|&part| Ok((part, self.local.finalize(part)?))).collect::<Result<Vec<_>>>()?;
        let upload = |(part, path): &(&Part, PathBuf)| {
            let file = File::open(path).map_err(cannot("read", path))?;
            let is_multipart = file.metadata().map_err(cannot("read", path))?.len() > PART_BYTES as u64;
            self.output.join(&part.folder).call("write", &part.name, |bucket, key| bucket.upload(key, file))?;
            // A request that was repeated may have begun a second upload.
            if is_multipart {
                self.abort_uploads(part)?;
            }
            remove(path)
        };
        map_in_parallel(&finals, UPLOADS_AT_ONCE, upload).map(drop)
    }

    fn unpublished<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Result<Vec<&'a Part>> {
        let find = |&part: &&'a Part| {
            let found = self.output.join(&part.folder).call("look for", &part.name, |bucket, key| bucket.find(key))?;
            Ok(found.is_none().then_some(part))
        };
        Ok(map_in_parallel(&Vec::from_iter(parts), SMALL_REQUESTS_AT_ONCE, find)?.into_iter().flatten().collect())
    }

    /// Puts the unpublished ones of `parts` together from their segments, and gives those. It fails if one is lost.
    fn fetch<'a>(&self, checkpoint: u64, parts: &'a [Part]) -> Result<Vec<&'a Part>> {
        let unpublished = self.unpublished(parts)?;
        let mut lengths = HashMap::<_, _>::from_iter(unpublished.iter().map(|&part| (part.name.as_str(), (part, 0))));
        for &part in &unpublished {
            let path = self.local.hidden_path(part)?;
            File::create(&path).map_err(cannot("create", &path))?;
        }
        for generation in BTreeSet::from_iter(unpublished.iter().map(|part| part.generation)) {
            for names in self.pending.names_starting(&format!("{generation}."))?.chunks(UPLOADS_AT_ONCE) {
                let read = |name: &String| self.pending.call("read", name, |bucket, key| bucket.read(key));
                let segments = map_in_parallel(names, UPLOADS_AT_ONCE, read)?;
                for (name, offset, content) in segments.iter().flatten().flat_map(|segment| slices(segment)) {
                    let Some((part, length)) = lengths.get_mut(name).filter(|(_, length)| *length == offset) else {
                        continue;
                    };
                    let content = &content[..content.len().min((part.bytes - offset) as usize)];
                    let path = self.local.hidden_path(part)?;
                    let file = File::options().append(true).open(&path);
                    file.and_then(|mut file| file.write_all(content)).map_err(cannot("write", &path))?;
                    *length += content.len() as u64;
                }
            }
        }
        let (whole, missing): (Vec<_>, Vec<_>) =
            unpublished.iter().copied().partition(|part| lengths[&*part.name].1 == part.bytes);
        // Segments are deleted after their parts are published, and whoever reads the output may have taken those away.
        match missing.first() {
            Some(part) if !self.markers.has_committed(checkpoint)? => Err(self.lost(checkpoint, part)),
            _ => Ok(whole),
        }
    }

    fn lost(&self, checkpoint: u64, part: &Part) -> BoxError {
        let folder = self.pending.bucket.address_of(&self.pending.start);
        self.markers.lost(checkpoint, format_args!("what {folder} held of {}", part.name))
    }
}

impl PartStore for BucketStore {
    fn hidden_path(&self, part: &Part) -> Result<PathBuf> {
        self.local.hidden_path(part)
    }

    fn sync(&self, parts: &[Part]) -> Result {
        if !self.is_checkpointing {
            return Ok(());
        }
        let upload = |number, segment: Vec<u8>| {
            self.pending.call("write", &self.segment_name(number), |bucket, key| bucket.write(key, segment.into()))
        };
        lock(&self.segments).add(parts, |part| self.local.hidden_path(part), upload)
    }

    fn commit(&self, checkpoint: u64, parts: &[Part]) -> Result {
        if self.is_checkpointing {
            self.markers.check_fence()?;
            self.markers.begin_commit(checkpoint)?;
        }
        self.publish(&Vec::from_iter(parts))?;
        let unused = lock(&self.segments).release(parts);
        self.remove_segments(&Vec::from_iter(unused.into_iter().map(|number| self.segment_name(number))))
    }
}

impl Recoverable for BucketStore {
    fn markers(&self) -> &Markers {
        &self.markers
    }

    fn check_parts(&self, checkpoint: u64, parts: &[Part]) -> Result {
        self.fetch(checkpoint, parts).map(drop)
    }

    fn commit_restored(&self, checkpoint: u64, parts: &[Part]) -> Result {
        let unpublished = self.fetch(checkpoint, parts)?;
        self.markers.begin_commit(checkpoint)?;
        // Parquet can be a little larger than its staged rows.
        let large = Vec::from_iter(parts.iter().filter(|part| part.bytes > PART_BYTES as u64 / 2));
        map_in_parallel(&large, SMALL_REQUESTS_AT_ONCE, |part| self.abort_uploads(part))?;
        self.publish(&unpublished)
    }

    fn discard_leftovers(&self) -> Result {
        let mut names = self.pending.names_starting("")?;
        names.retain(|name| self.markers.is_of_older_run(name));
        self.remove_segments(&names)
    }
}
