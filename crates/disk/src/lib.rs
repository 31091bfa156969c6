//! Keeps the keys of one subtask on disk, as immutable runs that are sorted by the key's hash.
//!
//! A [`DiskStore`] maps keys to entries, both as bytes, so it is compiled once for all stages. Writes gather in a buffer,
//! which becomes a run when it is full, and runs are merged on another thread. The top bits of a hash are its key
//! group, so a subtask can take over any run and ignore the groups of others. None of this is promised to users.

mod buffer;
mod entry;
mod file;
mod folder;
mod merge;
mod run;
mod scan;
mod store;
#[cfg(test)]
mod tests;

pub use entry::{Entry, group_of};
pub use folder::Folder;
pub use merge::{Merge, Merged};
pub use run::{RunFile, entries_of_frame};
pub use scan::Scan;
pub use store::DiskStore;
