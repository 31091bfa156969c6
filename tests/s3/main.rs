//! Checkpoints and files in S3, against a real server.

#[cfg(all(feature = "avro", feature = "cluster", feature = "parquet"))]
mod files;
mod jobs;
#[cfg(all(feature = "avro", feature = "cluster", feature = "parquet"))]
mod kills;
mod server;
#[path = "../services/mod.rs"]
mod services;
mod storage;
