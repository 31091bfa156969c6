//! The `stream!` compiler.
