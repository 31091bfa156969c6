//! What a stage of your own is declared with. [`Stream::then`](crate::Stream::then) has an example.
//!
//! A stage's method returns its [`Node`](millstream_runtime::assembly::Node) and the handles of its outputs. The macro
//! keeps the nodes and passes the handles on, so inside it a method seems to return just the streams.
//!
//! The traits here are for bounds, and only millstream implements them.

pub use crate::partitioning::{Keyed, Partitioning};
pub use crate::stream::{OneInput, Outputs, Provides};
