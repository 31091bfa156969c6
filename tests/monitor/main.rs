//! Metrics, the back-pressure monitor, diagnoses, logs and the HTTP server.

mod diagnoses;
mod figures;
mod pressure;
mod server;
mod states;
mod support;
mod troubles;
