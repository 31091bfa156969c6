//! Parquet, against the files that DuckDB and PyArrow write and read during the tests.

mod damage;
mod golden;
mod reading;
mod recovery;
#[path = "../services/mod.rs"]
mod services;
mod support;
mod writing;
