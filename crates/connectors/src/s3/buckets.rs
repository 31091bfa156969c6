//! The buckets that the `s3://` paths of one source or sink name, each with a client that is made once.

use super::{BRIEF_RETRY, Bucket, split};
use crate::{Secret, lock, permanent};
use millstream_core::Result;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::{Arc, Mutex};

#[derive(Clone, Default)]
pub struct Buckets {
    settings: Vec<(String, Secret)>,
    clients: Arc<Mutex<HashMap<String, Arc<Bucket>>>>,
}

impl Buckets {
    pub fn set(&mut self, name: &str, value: Secret) {
        self.settings.push((name.into(), value));
        self.clients = Arc::default();
    }

    /// The bucket and the key of a path that a user has given. It sends no request.
    pub fn parse(&self, address: &str) -> Result<(Arc<Bucket>, String)> {
        let (bucket, key) = split(address).map_err(|cause| permanent(cause.into()))?;
        Ok((self.named(bucket)?, key.into()))
    }

    pub fn named(&self, bucket: &str) -> Result<Arc<Bucket>> {
        match lock(&self.clients).entry(bucket.into()) {
            Entry::Occupied(client) => Ok(Arc::clone(client.get())),
            Entry::Vacant(entry) => {
                let client = Bucket::new(bucket, &self.settings, BRIEF_RETRY);
                Ok(Arc::clone(entry.insert(Arc::new(client.map_err(|error| permanent(error.to_string()))?))))
            }
        }
    }
}

impl fmt::Debug for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}
