//! Exchanges move batches of records between workers, with a bound in bytes. Only between processes are they serialized.

mod channels;
mod inbox;
mod key_audit;
#[cfg(feature = "cluster")]
mod remote;
mod router;
mod spent;
mod writer;

pub use channels::Injector;
pub(crate) use channels::{Channels, Outbound};
pub(crate) use inbox::{Inbox, Message, ReceiveBuffers};
pub use key_audit::KeyAudit;
#[cfg(feature = "cluster")]
pub use remote::Remote;
pub use router::{Broadcast, ByKey, Forward, Global, Rebalance, Router};
pub use spent::Spent;
pub(crate) use writer::Writer;
