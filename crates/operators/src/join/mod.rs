//! Stages with two or more inputs of different types: `connect`, and the joins.

mod as_of;
mod both_buffers;
mod connect;
mod interval;
mod interval_logic;
mod paged;
mod pair;
mod side;
mod window;

pub use connect::Connected;
pub use interval::IntervalJoin;
pub(crate) use pair::Pair;
