//! Turns one call of a stage, as the user wrote it, into the Rust that declares it.
//!
//! The graph pass calls this for each stage that it meets, and keeps the result in the stage's node.

pub mod advice;
pub mod arguments;
pub mod calls;
pub mod key;
pub mod record_hints;
