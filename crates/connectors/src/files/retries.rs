//! Connects the S3 requests of a reader or writer, which run on other threads, with its worker.
//!
//! The worker warns of an outage, and the retries end once it has dropped the reader or writer.

use crate::lock;
use crate::s3::Bucket;
use millstream_core::Span;
use millstream_core::time::minutes;
use millstream_runtime::StageContext;
use std::sync::{Arc, Mutex};

const RETRY_TIMEOUT: Span = minutes(2);

pub struct Retries {
    address: String,
    /// Why a request was last repeated, until the worker has looked.
    cause: Arc<Mutex<Option<String>>>,
    has_warned: bool,
}

impl Retries {
    /// Also gives the client whose requests it follows.
    pub fn watch(bucket: &Bucket, address: &str, context: &StageContext) -> (Retries, Arc<Bucket>) {
        let retries = Retries { address: address.into(), cause: Arc::default(), has_warned: false };
        let (cause, waker) = (Arc::downgrade(&retries.cause), context.waker().clone());
        let on_retry = move |text: &str| {
            let Some(cause) = cause.upgrade() else { return false };
            *lock(&cause) = Some(text.into());
            waker.wake_by_ref();
            true
        };
        (retries, Arc::new(bucket.retrying(RETRY_TIMEOUT, Arc::new(on_retry))))
    }

    /// Warns once until the requests are no longer `pending`.
    pub fn report(&mut self, are_pending: bool, context: &StageContext) {
        let cause = lock(&self.cause).take();
        if let Some(cause) = cause.as_ref().filter(|_| !self.has_warned) {
            context.warn(format_args!("{}: {cause}; retrying for up to {RETRY_TIMEOUT}", self.address));
        }
        self.has_warned = are_pending && (self.has_warned || cause.is_some());
    }
}
