//! What a source is told when it lists its splits.

use super::SplitId;

/// The circumstances of one call of [`Source::list_splits`](super::Source::list_splits).
#[derive(Clone, Copy)]
pub struct ListContext<'a> {
    pub(super) known: &'a [SplitId],
    pub(super) is_first: bool,
    pub(super) is_remembered: bool,
    pub(super) warn: &'a dyn Fn(String),
}

impl<'a> ListContext<'a> {
    /// The names in the checkpoint that was restored, and those of earlier listings. Of the names that are no longer
    /// listed, it has those that left in the last 1,000 listings, and at least the last 10,000.
    pub fn known(&self) -> &'a [SplitId] {
        self.known
    }

    /// The same with other names, for a source that renames the splits of one that it wraps.
    pub fn with_known(self, known: &'a [SplitId]) -> Self {
        ListContext { known, ..self }
    }

    /// Whether this is the first listing of the attempt. A saved split that has not been opened is dropped unless the
    /// first has it.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Whether the names from this listing may be among the known names of a later one. If not, they need not be
    /// stable.
    pub fn is_remembered(&self) -> bool {
        self.is_remembered
    }

    /// Reports a problem that does not stop the job to its observer.
    pub fn warn(&self, text: impl std::fmt::Display) {
        (self.warn)(text.to_string());
    }
}
