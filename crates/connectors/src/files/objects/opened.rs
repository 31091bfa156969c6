//! One version of an object, whose bytes any thread can read. A read blocks, and fails once the object has changed.

use super::{Object, Objects};
use crate::files::cannot;
use crate::files::identity::digest_of;
use crate::files::reader::{deleted, open_file};
use crate::files::stamp::Stamp;
use crate::{lock, permanent};
use bytes::Bytes;
use millstream_core::{BoxError, Result};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// The objects that one source has open in a process share this, for each of their buffers.
const BUFFER_BUDGET: u64 = 32 << 20;
const SMALLEST_REQUEST: u64 = 128 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
const LOCAL_READ: u64 = 16 << 10;

pub(super) enum Origin {
    File(Mutex<File>, Stamp),
    #[cfg(feature = "s3")]
    Bucket(Arc<crate::s3::Bucket>, String),
}

pub struct Opened {
    pub object: Object,
    pub(super) origin: Origin,
    /// The error of the last read that failed, which a decoder above may have worded as damage.
    failure: Mutex<Option<BoxError>>,
    open_count: Arc<()>,
}

impl Objects {
    /// Sends no request.
    pub fn open(&self, object: &Object) -> Result<Opened> {
        let opened = |origin| Opened {
            object: object.clone(),
            origin,
            failure: Mutex::new(None),
            open_count: Arc::clone(&self.open_count),
        };
        #[cfg(feature = "s3")]
        if let Some((bucket, key)) =
            object.address.strip_prefix(crate::files::address::S3).and_then(|rest| rest.split_once('/'))
        {
            return Ok(opened(Origin::Bucket(self.buckets.named(bucket)?, key.into())));
        }
        let path = Path::new(&object.address);
        let file = open_file(path).or_else(|error| {
            let listed = if self.watches_every.is_some() { self.list(&[])? } else { Vec::new() };
            let renamed = listed.into_iter().find(|other| other.by_inode() == object.by_inode());
            open_file(Path::new(&renamed.ok_or(error)?.address))
        })?;
        let stamp = Stamp::of(&file.metadata().map_err(cannot("read", path))?);
        let digest = digest_of(&file, object.length).map_err(cannot("read", path))?;
        if stamp.length != object.length || digest.is_none_or(|digest| format!("{digest:x}") != object.content) {
            return Err(replaced(object));
        }
        Ok(opened(Origin::File(Mutex::new(file), stamp)))
    }
}

fn replaced(object: &Object) -> BoxError {
    permanent(format!("{} was replaced or changed before it had been read to its end", object.address))
}

impl Opened {
    /// The least and the most that is worth reading at once.
    pub fn read_sizes(&self) -> (u64, u64) {
        let share = BUFFER_BUDGET / Arc::strong_count(&self.open_count).saturating_sub(1).max(1) as u64;
        match self.object.is_remote() {
            true => (SMALLEST_REQUEST, share.clamp(SMALLEST_REQUEST, LARGEST_REQUEST)),
            false => (LOCAL_READ, LOCAL_READ),
        }
    }

    /// Reads as much of `range` as the object has.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let range = range.start..range.end.min(self.object.length);
        let read = match &self.origin {
            _ if range.is_empty() => return Ok(Bytes::new()),
            Origin::File(file, stamp) => read_file(&lock(file), *stamp, range),
            #[cfg(feature = "s3")]
            Origin::Bucket(bucket, key) => bucket.read_range(key, &self.object.content, range),
        };
        read.map_err(|error| {
            let (kind, path) = (error.kind(), Path::new(&self.object.address));
            *lock(&self.failure) = Some(match kind {
                ErrorKind::StaleNetworkFileHandle => replaced(&self.object),
                ErrorKind::NotFound => deleted(path),
                #[cfg(feature = "s3")]
                _ if self.object.is_remote() => super::refusal("read", &self.object.address, error),
                _ => cannot("read", path)(error),
            });
            io::Error::other("the read has failed")
        })
    }

    /// The failure of a read, if that is what has led to `error`.
    pub fn explain(&self, error: BoxError) -> BoxError {
        lock(&self.failure).take().unwrap_or(error)
    }
}

fn read_file(mut file: &File, stamp: Stamp, range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    if Stamp::of(&file.metadata()?) == stamp { Ok(bytes.into()) } else { Err(ErrorKind::StaleNetworkFileHandle.into()) }
}
