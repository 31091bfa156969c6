//! Exchanges move batches of records between workers, with a bound in bytes. Only between processes are they serialized.

mod inbox;
mod key_groups;
mod lane;
mod remote;
mod router;
mod spent;
mod walk;
mod wire;
mod writer;

pub(crate) use inbox::{Inbox, Message, Parcels};
pub use key_groups::{KEY_GROUPS, KeyGroup};
pub use lane::Injector;
pub(crate) use lane::{Lanes, Outbound};
pub(crate) use remote::Remote;
pub use router::{Broadcast, ByKey, Forward, Global, Rebalance, Router};
pub use spent::Spent;
pub(crate) use walk::locate_texts;
pub use walk::weigh;
pub(crate) use writer::Writer;
