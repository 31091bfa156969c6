//! Tables: keyed collections whose rows are inserted, updated and deleted, with joins and aggregates that follow them.
//!
//! Import [`ToTable`] to make one of a stream. The book's page "Tables" has the rules.

pub use millstream_connectors::debezium::Envelope;
pub use millstream_core::change::{Change, Edit, TableReader, Transaction};
pub use millstream_tables::aggregates::{
    Count, Integer, Retractable, count, count_distinct, max, mean, min, sum, top_n,
};
pub use millstream_tables::{FullJoinWith, Grouped, JoinSide, JoinWith, Lookup, Member, Row, Table, TableKey, ToTable};
