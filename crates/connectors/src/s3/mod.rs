//! Checkpoints in Amazon S3, or in a store that speaks its protocol.
//!
//! `--checkpoint-dir s3://bucket/folder` needs nothing from this module, and nor does an `s3://` path of a file source or
//! sink. Use it to give the settings for checkpoints in code:
//!
//! ```
//! # use millstream_connectors::s3;
//! let storage = s3::folder("s3://jobs/clicks")
//!     .setting("endpoint", "http://127.0.0.1:8333")
//!     .setting("access_key_id", "name")
//!     .setting("secret_access_key", "secret")
//!     .open()?;
//! assert_eq!(storage.locate("manifest-0000000001"), "s3://jobs/clicks/manifest-0000000001");
//! # Ok::<(), millstream_core::BoxError>(())
//! ```

mod bucket;
#[cfg(feature = "files")]
mod buckets;
#[cfg(feature = "files")]
mod objects;
mod storage;
mod transfer;
#[cfg(feature = "files")]
mod uploads;

pub(crate) use bucket::Bucket;
#[cfg(feature = "files")]
pub(crate) use {buckets::Buckets, objects::Listed, transfer::PART_BYTES};

use crate::Secret;
use millstream_core::time::seconds;
use millstream_core::{Result, Span};
use millstream_io::storage::Storage;
use object_store::path::Path;
use std::sync::Arc;
use storage::S3Storage;

/// How long a request is retried while a worker or a checkpoint waits for it.
const BRIEF_RETRY: Span = seconds(5);

/// The folder at an address such as `s3://bucket/some/folder`. The bucket must exist.
pub fn folder(address: &str) -> Folder {
    Folder { address: address.into(), settings: Vec::new(), retry_timeout: BRIEF_RETRY }
}

/// See [`folder`]. Its settings start as those of the `AWS_*` environment variables.
#[derive(Clone, Debug)]
pub struct Folder {
    address: Secret,
    settings: Vec<(String, Secret)>,
    retry_timeout: Span,
}

impl Folder {
    /// Overrides a setting. Its name is that of the variable, in lower case and with or without `aws_`.
    pub fn setting(mut self, name: &str, value: impl Into<Secret>) -> Folder {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// How long a request is retried after its first failure, before its checkpoint fails. The default is five seconds.
    pub fn retry_for(self, retry_timeout: Span) -> Folder {
        Folder { retry_timeout, ..self }
    }

    /// Checks the address and the settings. It sends no request.
    pub fn open(&self) -> Result<Arc<dyn Storage>> {
        let (bucket, prefix) = split(self.address.reveal())?;
        Ok(Arc::new(S3Storage::new(Bucket::new(bucket, &self.settings, self.retry_timeout)?, prefix)))
    }
}

/// Its errors do not repeat the address, since a wrong one may have keys in it.
fn split(address: &str) -> Result<(&str, Path), &'static str> {
    let rest = address.strip_prefix("s3://").ok_or("an S3 address starts with `s3://`")?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    // A `?` by itself is a wildcard.
    let has_query = rest.split('?').skip(1).any(|after| after.split('/').next().is_some_and(|name| name.contains('=')));
    if bucket.contains([':', '@', '?']) || has_query {
        return Err("an S3 address has only a bucket and a folder; give keys in AWS_ACCESS_KEY_ID and \
                    AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL");
    }
    if bucket.is_empty() || !bucket.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter)) {
        return Err("an S3 address needs the name of a bucket, as in `s3://bucket/folder`");
    }
    let bad_folder =
        "the folder of an S3 address cannot have a part that is empty, `.` or `..`, or a control character";
    Ok((bucket, Path::parse(prefix).map_err(|_| bad_folder)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_bucket_and_a_folder_and_nothing_else() {
        assert_eq!(split("s3://jobs"), Ok(("jobs", Path::default())));
        assert_eq!(split("s3://jobs/a b/c/"), Ok(("jobs", Path::from("a b/c"))));
        for (address, cause) in [
            ("s3://", "name of a bucket"),
            ("s3:///folder", "name of a bucket"),
            ("s3://name:sec/ret@jobs/a", "give keys in"),
            ("s3://jobs/a?secret=1", "give keys in"),
            ("s3://jobs/a/../b", "`..`"),
        ] {
            assert!(split(address).unwrap_err().contains(cause), "{address}");
        }
    }
}
