//! The traits that sources, sinks and checkpoint storage implement, and the code that drives the first two in a task.
//!
//! Only what the crate `millstream` exports of it is promised to stay.

mod debug;
pub mod sink;
pub mod source;
pub mod storage;
