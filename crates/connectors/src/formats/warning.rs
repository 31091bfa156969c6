//! What a format says about a value that it has read or written in one of several possible ways.

use crate::lock;
use millstream_runtime::StageContext;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Mutex;

/// A stage warns of no more subjects than this.
const MOST_SUBJECTS: usize = 100;

/// Is given once for its subject, however many files and workers meet it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    subject: String,
    cause: String,
}

/// The subjects that a stage has warned of.
#[derive(Default)]
struct Warned(Mutex<BTreeSet<String>>);

impl Warning {
    pub(crate) fn new(subject: impl Into<String>, cause: impl Into<String>) -> Warning {
        Warning { subject: subject.into(), cause: cause.into() }
    }

    #[cold]
    pub(crate) fn give(self, place: impl Display, context: &StageContext) {
        let warned = context.shared::<Warned>();
        let mut subjects = lock(&warned.0);
        if subjects.len() < MOST_SUBJECTS && subjects.insert(self.subject) {
            context.warn(format_args!("{place}: {}", self.cause));
        }
    }
}
