//! The stages of millstream, and the typed handles that `stream!` declares them on. Jobs use the `millstream` crate.
//!
//! A stage's method returns its [`Node`](millstream_runtime::assembly::Node) and the handles of its outputs. The macro
//! keeps the nodes and passes the handles on, so inside it a method seems to return just the streams.

#[macro_use]
mod ports;

mod ends;
pub mod fragment;
pub mod inputs;
pub mod key;
#[doc(hidden)]
pub mod key_parts;
pub mod partitioning;
mod stream;
mod transform;
#[doc(hidden)]
pub mod wiring;

pub use either::Either;
pub use ends::source;
pub use stream::{Outputs, Provides, Stream};
pub use transform::Emitter;
