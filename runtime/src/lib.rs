//! The task runtime of millstream. Only what the crate `millstream` exports of it is promised to stay.
//!
//! Each worker puts its own subtask of every stage together ([`assembly`]) into tasks. A [`task`] is a mailbox, an
//! [`input`] and one [`chain`] of operators, behind a step that never blocks. An [`exchange`] carries records between
//! tasks. The engine steps the tasks, and gives them what they need through a [`context`].

pub mod assembly;
pub mod chain;
pub mod context;
mod debug;
pub mod exchange;
pub mod input;
pub mod instruments;
mod replicated;
pub mod report;
pub mod restored;
mod sealed;
pub mod snapshot;
pub mod task;
#[cfg(test)]
mod tests;
pub mod timers;

pub use chain::{Budget, RoomWatch};
pub use context::{Errand, StageContext};
pub use replicated::{Replica, Replicated};
