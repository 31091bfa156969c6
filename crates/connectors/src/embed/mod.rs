//! A source and a sink for a job that runs inside an async program. They work with any async runtime.

mod channel;
mod results;

pub use channel::{Channel, NotCheckpointed, Receipt, Sender, channel};
pub use results::{ResultSink, Results, results};
