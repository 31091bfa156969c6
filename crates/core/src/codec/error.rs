//! Why a value could not be written or read, and in which field.

use serde::{de, ser};
use std::convert::Infallible;
use std::fmt;

/// Boxed, so that the result of each small read fits in registers.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    cause: String,
    /// Innermost first.
    fields: Vec<String>,
    is_duplicate_field: bool,
}

impl Error {
    /// An error with this cause, in no field yet.
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Error {
        Error(Box::new(Details { cause: cause.to_string(), fields: Vec::new(), is_duplicate_field: false }))
    }

    pub(crate) fn lost_field(name: &str) -> Error {
        Error::new(format_args!("the saved field `{name}` is not in the type, so its value would be lost"))
    }

    pub(crate) fn too_deep() -> Error {
        Error::new(format_args!("the value is nested more than {} deep", super::DEEPEST))
    }

    pub(crate) fn is_duplicate_field(&self) -> bool {
        self.0.is_duplicate_field
    }

    #[cold]
    pub(crate) fn in_field(mut self, name: &str) -> Error {
        const MOST_SHOWN: usize = 8;
        if self.0.fields.len() < MOST_SHOWN {
            self.0.fields.push(name.to_owned());
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<&str> = self.0.fields.iter().rev().map(String::as_str).collect();
        if !path.is_empty() {
            write!(f, "in `{}`: ", path.join("."))?;
        }
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for Error {}

impl ser::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Error {
        Error::new(cause)
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Error {
        Error::new(cause)
    }

    fn duplicate_field(field: &'static str) -> Error {
        let mut error = Error::new(format_args!("duplicate field `{field}`"));
        error.0.is_duplicate_field = true;
        error
    }
}

impl From<minicbor::decode::Error> for Error {
    fn from(error: minicbor::decode::Error) -> Error {
        Error::new(error)
    }
}

impl From<minicbor::encode::Error<Infallible>> for Error {
    fn from(error: minicbor::encode::Error<Infallible>) -> Error {
        Error::new(error)
    }
}
