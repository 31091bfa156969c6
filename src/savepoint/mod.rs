//! Reads the keyed state in a savepoint as a source, and writes a new savepoint with sinks.
//!
//! | The stage | Is read with | As |
//! |---|---|---|
//! | A running stage such as `fold`, or a keyed process function | [`Savepoint::values`] | `Option<S>` |
//! | A window or a window join | [`Savepoint::windows`] | [`Windows<C>`] |
//! | Any keyed stage | [`Savepoint::keys`] | [`Opaque`] |
//!
//! Each gives a [`KeyState`] for every key, and [`NewSavepoint`] takes the same.

mod key_state;
mod new_savepoint;
mod sink;
mod source;
mod stored;

pub use key_state::{KeyState, Opaque, SavedForm, Windows};
pub use new_savepoint::NewSavepoint;
pub use sink::StateSink;
pub use source::StateSource;
pub use stored::Savepoint;
