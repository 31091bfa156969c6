//! Stages with two or more inputs of different types: `connect`, and the joins.

mod as_of;
mod connect;
mod interval;
mod pair;
mod side;
mod window;

pub use connect::Connected;
pub use interval::IntervalJoin;
pub(crate) use pair::{Pair, SameKey};
