//! Moves an object a part at a time, so that memory is bounded and a retry repeats only one part.

use super::bucket::Bucket;
use bytes::{Buf, Bytes};
use millstream_io::storage::Upload;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, ObjectStoreExt, PutPayload};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

/// Some stores want all parts but the last to be of one size.
pub const PART_BYTES: usize = 8 << 20;

pub struct Download<'a> {
    bucket: &'a Bucket,
    path: Path,
    unfetched: Range<u64>,
    part: Bytes,
}

impl Download<'_> {
    pub fn start(bucket: &Bucket, path: Path) -> io::Result<Download<'_>> {
        let object = bucket.call(|store| {
            let path = path.clone();
            async move { store.head(&path).await }
        })?;
        Ok(Download { bucket, path, unfetched: 0..object.size, part: Bytes::new() })
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty() && !self.unfetched.is_empty() {
            let Range { start, end } = self.unfetched;
            self.part = self.bucket.call(|store| {
                let path = self.path.clone();
                async move { store.get_range(&path, start..end.min(start + PART_BYTES as u64)).await }
            })?;
            self.unfetched.start += self.part.len() as u64;
        }
        (&mut self.part).reader().read(buffer)
    }
}

pub struct PartUpload {
    bucket: Arc<Bucket>,
    path: Path,
    unsent: Vec<u8>,
    /// None while the object fits one request.
    upload: Option<MultipartId>,
    parts: Vec<PartId>,
}

impl PartUpload {
    pub fn new(bucket: Arc<Bucket>, path: Path) -> PartUpload {
        PartUpload { bucket, path, unsent: Vec::new(), upload: None, parts: Vec::new() }
    }

    fn send_part(&mut self) -> io::Result<MultipartId> {
        let upload = match self.upload.clone() {
            Some(upload) => upload,
            None => self.bucket.call(|store| {
                let path = self.path.clone();
                async move { store.create_multipart(&path).await }
            })?,
        };
        self.upload = Some(upload.clone());
        let (index, payload) = (self.parts.len(), PutPayload::from(std::mem::take(&mut self.unsent)));
        self.parts.push(self.bucket.call(|store| {
            let (path, upload, payload) = (self.path.clone(), upload.clone(), payload.clone());
            async move { store.put_part(&path, &upload, index, payload).await }
        })?);
        Ok(upload)
    }
}

impl Write for PartUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsent.len() == PART_BYTES && !bytes.is_empty() {
            self.send_part()?;
        }
        let count = bytes.len().min(PART_BYTES - self.unsent.len());
        self.unsent.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for PartUpload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.upload.is_none() {
            let payload = PutPayload::from(std::mem::take(&mut self.unsent));
            return self.bucket.call(|store| {
                let (path, payload) = (self.path.clone(), payload.clone());
                async move { store.put(&path, payload).await.map(drop) }
            });
        }
        let upload = self.send_part()?;
        self.bucket.call(|store| {
            let (path, upload, parts) = (self.path.clone(), upload.clone(), self.parts.clone());
            async move { store.complete_multipart(&path, &upload, parts).await }
        })?;
        self.upload = None;
        Ok(())
    }
}

impl Drop for PartUpload {
    /// The parts of an unfinished upload are stored, and billed, although no listing shows them.
    fn drop(&mut self) {
        if let Some(upload) = self.upload.take() {
            let path = self.path.clone();
            self.bucket.start(|store| async move { drop(store.abort_multipart(&path, &upload).await) });
        }
    }
}
