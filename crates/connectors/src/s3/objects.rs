//! The requests that file sources and sinks make. Each blocks, and takes a key as the store spells it.

use super::Bucket;
use super::transfer::{PART_BYTES, PartUpload};
use bytes::Bytes;
use millstream_io::storage::Upload;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

pub struct Listed {
    pub key: String,
    pub length: u64,
    /// It changes with the content.
    pub etag: String,
}

impl Listed {
    fn of(object: ObjectMeta) -> Listed {
        // Some stores quote it in one answer and not in another.
        let etag = object.e_tag.unwrap_or_default().trim_matches('"').into();
        Listed { key: object.location.into(), length: object.size, etag }
    }
}

fn path_of(key: &str) -> io::Result<Path> {
    Path::parse(key).map_err(|error| io::Error::new(ErrorKind::InvalidFilename, error))
}

fn unless_missing<T>(answer: io::Result<T>) -> io::Result<Option<T>> {
    answer.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Bucket {
    pub fn address_of(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub fn find(&self, key: &str) -> io::Result<Option<Listed>> {
        let path = path_of(key)?;
        let found = self.call(|store| {
            let path = path.clone();
            async move { store.head(&path).await }
        });
        Ok(unless_missing(found)?.map(Listed::of))
    }

    /// The objects whose keys start with `prefix`, in order. A failure repeats only one page.
    pub fn list(&self, prefix: &str) -> io::Result<Vec<Listed>> {
        let (mut objects, mut page_token) = (Vec::new(), None);
        loop {
            let page = self.call(|store| {
                let options = PaginatedListOptions { page_token: page_token.clone(), ..Default::default() };
                let prefix = Some(prefix.to_owned()).filter(|prefix| !prefix.is_empty());
                async move { store.list_paginated(prefix.as_deref(), options).await }
            })?;
            objects.extend(page.result.objects.into_iter().map(Listed::of));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                objects.sort_by(|a, b| a.key.cmp(&b.key));
                return Ok(objects);
            }
        }
    }

    /// Some bytes of the object that has `etag`. If another has taken its place, the error's kind is
    /// [`ErrorKind::StaleNetworkFileHandle`].
    pub fn read_range(&self, key: &str, etag: &str, range: Range<u64>) -> io::Result<Bytes> {
        let path = path_of(key)?;
        let if_match = (!etag.is_empty()).then(|| format!("\"{etag}\""));
        let options = GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() };
        let (found, bytes) = self.call(|store| {
            let (path, options) = (path.clone(), options.clone());
            async move {
                let answer = store.get_opts(&path, options).await?;
                Ok((Listed::of(answer.meta.clone()), answer.bytes().await?))
            }
        })?;
        // A store may ignore the condition.
        if etag.is_empty() || found.etag == etag { Ok(bytes) } else { Err(ErrorKind::StaleNetworkFileHandle.into()) }
    }

    pub fn read(&self, key: &str) -> io::Result<Option<Bytes>> {
        let path = path_of(key)?;
        unless_missing(self.call(|store| {
            let path = path.clone();
            async move { store.get(&path).await?.bytes().await }
        }))
    }

    /// Writes an object in one request, so that no failure can leave an unfinished upload.
    pub fn write(&self, key: &str, bytes: Bytes) -> io::Result<()> {
        let path = path_of(key)?;
        self.call(|store| {
            let (path, bytes) = (path.clone(), bytes.clone());
            async move { store.put(&path, bytes.into()).await.map(drop) }
        })
    }

    /// Writes an object of any length, in parts of [`PART_BYTES`].
    pub fn upload(self: &Arc<Self>, key: &str, mut content: impl Read) -> io::Result<()> {
        let mut upload = Box::new(PartUpload::new(Arc::clone(self), path_of(key)?));
        let length = io::copy(&mut content, &mut upload)?;
        match upload.finish() {
            // The answer to the last request was lost, and the store has forgotten the upload that it completed.
            Err(_) if length > PART_BYTES as u64 && self.find(key)?.is_some_and(|found| found.length == length) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub fn delete(&self, key: &str) -> io::Result<()> {
        let path = path_of(key)?;
        let deleted = self.call(|store| {
            let path = path.clone();
            async move { store.delete(&path).await }
        });
        unless_missing(deleted).map(drop)
    }

    /// Aborts the multipart uploads to `key` that were begun and not finished.
    pub fn abort_uploads(&self, key: &str) -> io::Result<()> {
        let path = path_of(key)?;
        let unfinished = self.call(|store| super::uploads::list(store, key.into()))?;
        unfinished.into_iter().try_for_each(|id| {
            let aborted = self.call(|store| {
                let (path, id) = (path.clone(), id.clone());
                async move { store.abort_multipart(&path, &id).await }
            });
            unless_missing(aborted).map(drop)
        })
    }
}
