//! What the runtime asks of records, state and keys.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::hash::Hash;

/// A value that can cross threads and be stored in a checkpoint: state, and any record that is shuffled.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shuffled or kept as state",
    label = "this needs `{Self}` to be serializable",
    note = "add `#[derive(Serialize, Deserialize)]` to it; it must also be `Send` and own its contents"
)]
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// A value that a stream can be partitioned by. Equal keys must serialize alike.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "this key has type `{Self}`",
    note = "a key needs `#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]`; round a float to an integer"
)]
pub trait Key: Data + Clone + Eq + Hash {}

#[diagnostic::do_not_recommend]
impl<T: Data + Clone + Eq + Hash> Key for T {}

/// Finds the key of a record.
pub trait KeySelector<T>: Clone + Send + 'static {
    /// The type of the key.
    type Key: Key;

    /// The key of `record`: a part of it, or a slot that the next call reuses, so that no call needs to allocate.
    fn select<'a>(&'a mut self, record: &'a T) -> &'a Self::Key;
}
