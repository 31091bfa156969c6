//! A folder of a bucket as checkpoint storage.
//!
//! The runtime fences a stale process with two things that the store must have: writes that refuse to replace an
//! object, and listings that show every finished write.

use super::bucket::Bucket;
use super::transfer::{Download, PartUpload};
use bytes::Bytes;
use millstream_io::storage::{Storage, Upload};
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct S3Storage {
    bucket: Arc<Bucket>,
    prefix: Path,
    /// The store has been seen to refuse a second write of one name.
    is_proven: AtomicBool,
}

impl S3Storage {
    pub fn new(bucket: impl Into<Arc<Bucket>>, prefix: Path) -> S3Storage {
        S3Storage { bucket: bucket.into(), prefix, is_proven: AtomicBool::new(false) }
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    /// Whether the object is this call's. An earlier try whose answer was lost may have made it.
    fn create_once(&self, path: &Path, bytes: &Bytes) -> io::Result<bool> {
        let mut tries = 0;
        self.bucket.for_body_of(bytes.len())?.call(|store| {
            tries += 1;
            let (path, bytes, is_repeat) = (path.clone(), bytes.clone(), tries > 1);
            async move {
                match store.put_opts(&path, bytes.clone().into(), PutMode::Create.into()).await {
                    Err(Error::AlreadyExists { source, .. }) => match store.get(&path).await {
                        Ok(found) => Ok(is_repeat && found.bytes().await? == bytes),
                        // S3 also answers so while another write is under way, which may yet fail.
                        Err(Error::NotFound { .. }) => Err(Error::Generic { store: "S3", source }),
                        Err(error) => Err(error),
                    },
                    written => written.map(|_| true),
                }
            }
        })
    }

    /// Some stores ignore the condition and overwrite, which would let two processes both win.
    fn prove_conditional_writes(&self, path: &Path, bytes: &Bytes) -> io::Result<()> {
        let again = self.bucket.for_body_of(bytes.len())?.call(|store| {
            let (path, bytes) = (path.clone(), bytes.clone());
            async move { store.put_opts(&path, bytes.into(), PutMode::Create.into()).await }
        });
        match again {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.is_proven.store(true, Ordering::Relaxed),
            Err(error) => return Err(error),
            Ok(_) => {
                let cause = "the store ignores `If-None-Match`, so it could not keep a stale process out";
                return Err(io::Error::new(ErrorKind::Unsupported, cause));
            }
        }
        Ok(())
    }
}

impl Storage for S3Storage {
    fn locate(&self, name: &str) -> String {
        let parts = [&self.bucket.name, self.prefix.as_ref(), name];
        format!("s3://{}", Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/"))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let listing = self.bucket.call(|store| {
            let prefix = self.prefix.clone();
            async move { store.list_with_delimiter(Some(&prefix)).await }
        })?;
        // A console makes an empty object for a new folder.
        let files = listing.objects.iter().filter(|object| object.location != self.prefix);
        Ok(files.filter_map(|object| object.location.filename()).map(String::from).collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn io::Read + '_>> {
        Ok(Box::new(Download::start(&self.bucket, self.path(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(PartUpload::new(Arc::clone(&self.bucket), self.path(name))))
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (path, bytes) = (self.path(name), Bytes::copy_from_slice(bytes));
        if !self.create_once(&path, &bytes)? {
            return Err(ErrorKind::AlreadyExists.into());
        }
        if self.is_proven.load(Ordering::Relaxed) { Ok(()) } else { self.prove_conditional_writes(&path, &bytes) }
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let deleted = self.bucket.call(|store| {
            let path = self.path(name);
            async move { store.delete(&path).await }
        });
        deleted.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    fn folder(&self, name: &str) -> Arc<dyn Storage> {
        Arc::new(S3Storage::new(Arc::clone(&self.bucket), self.path(name)))
    }
}
