//! Checkpoints in S3, against a real server.

mod jobs;
mod server;
#[path = "../services/mod.rs"]
mod services;
mod storage;
