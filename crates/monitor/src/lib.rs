//! The dashboard and the Prometheus endpoint of millstream. Jobs get them with `--ui ADDR`.
//!
//! Everything here reads copies of a job's metrics on threads of its own, so no client can hold a worker up.

mod overview;
mod prometheus;
mod server;

pub use prometheus::to_prometheus;
pub use server::Server;
