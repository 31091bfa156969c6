//! The stages of millstream, and the typed handles that `stream!` declares them on. Jobs use the `millstream` crate.
//!
//! A stage's method returns its [`Node`](millstream_runtime::assembly::Node) and the handles of its outputs. The macro
//! keeps the nodes and passes the handles on, so inside it a method seems to return just the streams.

#[macro_use]
mod ports;

pub mod aggregate;
#[cfg(feature = "async")]
pub mod asynchronous;
mod bounded;
mod ends;
pub mod fragment;
#[doc(hidden)]
pub mod guards;
pub mod inputs;
pub mod iteration;
pub mod join;
pub mod key;
#[doc(hidden)]
pub mod key_parts;
mod keyed;
pub mod late;
pub mod partitioning;
pub mod process;
mod stream;
mod timeline;
mod timestamps;
mod transform;
pub mod window;
#[doc(hidden)]
pub mod wiring;

pub use either::Either;
pub use ends::{source, try_source};
pub use stream::{MetBy, Outputs, Provides, Stream};
pub use transform::Emitter;
