//! Exchanges move batches of records between workers, with no serialization and a bound in bytes.

mod key_groups;
mod lane;
mod router;
mod walk;
mod writer;

pub use key_groups::{KEY_GROUPS, KeyGroup};
pub use lane::Injector;
pub(crate) use lane::{Lane, Lanes, Message};
pub use router::{Broadcast, ByKey, Forward, Global, Rebalance, Router};
pub use walk::weigh;
pub(crate) use writer::Writer;
