//! Keyed state: one lookup finds the number of a key's slot, under which its state and its timers are kept.
//!
//! A keyed stage implements [`KeyedLogic`] and runs inside a [`KeyedOperator`], which owns the slots, fires the
//! timers and takes the snapshots. State is only ever lent to the logic, so the operator can move any key to disk
//! between two calls. State that is too large to move as one value goes in a second [`Table`], in pages.
//! None of this is promised to users.

mod allowance;
mod batch;
pub mod collections;
mod logic;
mod operator;
mod pages;
mod store;
mod table;

pub use batch::{Next, RecordCodec, SortedInput};
pub use logic::{AnyTable, Entry, KeyedLogic, SharedTable, Visit};
pub use operator::KeyedOperator;
pub use pages::{PageId, Pages};
pub use table::{Frozen, Table};
