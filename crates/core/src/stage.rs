//! How a stage is named, in code and to people.

use std::fmt;
use std::sync::Arc;

/// A stage's place in [`Plan::stages`](crate::plan::Plan::stages).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct StageId(pub usize);

/// How a stage is named to people.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageLabel {
    /// Its `name`, or else its `uid`, or else its kind.
    pub name: Arc<str>,
    /// The source file that declares it.
    pub file: &'static str,
    /// The line in that file.
    pub line: u32,
}

impl fmt::Display for StageLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{})", self.name, self.file, self.line)
    }
}
