//! Why a row did not become a record.

use super::projection::{Content, Node};
use serde::de;
use std::fmt;

/// It is boxed, so that the result of reading a field stays small.
#[derive(Debug)]
pub struct Misread(Box<Cause>);

#[derive(Debug)]
struct Cause {
    text: String,
    /// The text names the column.
    is_located: bool,
    /// Every row of the file would fail so.
    is_of_schema: bool,
}

impl Misread {
    /// For a field that has no value and no default.
    #[cold]
    pub fn without_value(node: &Node) -> Misread {
        let is_of_schema = matches!(node.content, Content::Absent);
        let text = match is_of_schema {
            true => node.description.clone(),
            false => format!("{}: it is null; make the field an `Option` if it may be", node.description),
        };
        Misread(Box::new(Cause { text, is_located: true, is_of_schema }))
    }

    /// An error that names no column comes from the struct itself, for the last field that it was `skipped`.
    #[cold]
    pub fn or_without_value(self, skipped: Option<&Node>) -> Misread {
        skipped.filter(|_| !self.0.is_located).map_or(self, Misread::without_value)
    }

    /// Names the innermost column.
    #[cold]
    pub fn at(mut self, node: &Node) -> Misread {
        if !std::mem::replace(&mut self.0.is_located, true) {
            self.0.text = format!("{}: {}", node.description, self.0.text);
        }
        self
    }

    pub fn is_of_schema(&self) -> bool {
        self.0.is_of_schema
    }
}

impl fmt::Display for Misread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl std::error::Error for Misread {}

impl de::Error for Misread {
    #[cold]
    fn custom<T: fmt::Display>(cause: T) -> Misread {
        let text = crate::excerpt::shortened(&cause.to_string(), 400);
        Misread(Box::new(Cause { text, is_located: false, is_of_schema: false }))
    }
}
