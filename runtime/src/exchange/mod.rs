//! Exchanges move batches of records between workers, with a bound in bytes. Only between processes are they serialized.

mod inbox;
mod key_audit;
mod key_groups;
mod lane;
mod remote;
mod router;
mod spent;
mod walk;
mod wire;
mod writer;

pub(crate) use inbox::{Inbox, Message, Parcels};
pub(crate) use key_audit::KeyAudit;
pub use key_groups::{KEY_GROUPS, KeyGroup};
pub use lane::Injector;
pub(crate) use lane::{Lanes, Outbound};
pub(crate) use remote::Remote;
pub use router::{Broadcast, ByKey, Forward, Global, Rebalance, Router};
pub use spent::Spent;
pub use walk::weigh;
pub(crate) use walk::{canonical_float, locate_texts};
pub(crate) use writer::Writer;
