//! Knows the files that are read to their ends by their content, so that they can be moved, replaced and deleted.
//!
//! The name of a split holds a [`Version`] of its file as a tag, so whatever remembers the name can recognize the
//! file. A name never changes while a job runs: a file that is renamed keeps it, and is looked for when it is opened.
//! A restore gives every saved split the present path of its file.

mod known;
mod locations;
mod matching;
mod naming;
mod present;
mod relocation;
mod version;

pub use locations::{Located, locate};
pub use naming::splits_of;
pub use present::{Digests, Present};
pub use relocation::relocate;
pub use version::Version;
#[cfg(any(feature = "avro", feature = "parquet", feature = "s3"))]
pub use version::digest_of;
