//! Lets a host tell a connector that a run has ended.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// It is no part of a connector's description, so it is neither shown nor compared.
#[derive(Clone, Default)]
pub(super) struct RunEnd(Option<Arc<AssertUnwindSafe<Box<dyn Fn() + Send + Sync>>>>);

impl RunEnd {
    pub fn new(hook: impl Fn() + Send + Sync + 'static) -> RunEnd {
        RunEnd(Some(Arc::new(AssertUnwindSafe(Box::new(hook)))))
    }

    pub fn tell(&self) {
        if let Some(hook) = &self.0 {
            (hook.0)();
        }
    }
}

impl fmt::Debug for RunEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl PartialEq for RunEnd {
    fn eq(&self, _: &RunEnd) -> bool {
        true
    }
}

impl Eq for RunEnd {}
