//! Tables for millstream: keyed collections whose rows are inserted, updated and deleted.
//!
//! Between two stages a table is a stream of [`Change`](millstream_core::change::Change)s, with this invariant: at one
//! timestamp a key loses at most one row and gains at most one. The two may travel apart, and in either order. So a stage
//! with state keeps its input until the watermark has passed it, and then applies one whole timestamp at a time.

/// The type of a declared stage with these input records and one output.
macro_rules! node {
    (@ports) => { () };
    (@ports $first:ty $(, $rest:ty)*) => { ::millstream_runtime::chain::Port<$first, node!(@ports $($rest),*)> };
    ($($input:ty),+ => $output:ty) => {
        ::millstream_runtime::assembly::Node<
            node!(@ports $($input),+),
            node!(@ports $output),
            impl ::millstream_runtime::assembly::Stage<node!(@ports $($input),+), node!(@ports $output)>,
        >
    };
}

pub mod aggregates;
mod changes;
mod deferred;
mod group;
mod handle;
mod join;
mod lookup;
mod rowwise;
mod sorted_map;
mod transactions;
mod upsert;

pub use handle::{Grouped, Member, Row, Table, TableKey};
pub use join::{FullJoinWith, JoinSide, JoinWith};
pub use lookup::Lookup;
pub use upsert::ToTable;
