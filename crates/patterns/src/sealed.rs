//! Keeps other crates from implementing a trait, so that it can grow.

pub trait Sealed {}
