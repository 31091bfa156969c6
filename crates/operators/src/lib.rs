//! The stages of millstream, and the typed handles that `stream!` declares them on.
//!
//! Jobs use the `millstream` crate, and only what that re-exports is public API.

#[macro_use]
mod ports;

pub mod aggregate;
#[cfg(feature = "async")]
pub mod asynchronous;
mod bounded;
mod debug;
mod ends;
#[doc(hidden)]
pub mod extension;
pub mod fragment;
#[doc(hidden)]
pub mod guards;
#[doc(hidden)]
pub mod hint;
mod inputs;
pub mod iteration;
pub mod join;
mod key;
#[doc(hidden)]
pub mod key_parts;
mod keyed;
mod keyed_list;
mod late;
mod partitioning;
pub mod process;
mod repartition;
mod same_key;
mod sealed;
mod sequence;
pub mod stage;
mod stream;
mod timeline;
mod timestamps;
mod transform;
pub mod window;
#[doc(hidden)]
pub mod wiring;

// This is the one type of another crate that stages show, on purpose: it is stable, and other libraries use it too.
pub use either::Either;
pub use ends::{source, try_source};
pub use late::KeepingLate;
pub use stream::Stream;
use stream::{MetBy, Outputs, Provides};
pub use transform::Emitter;
