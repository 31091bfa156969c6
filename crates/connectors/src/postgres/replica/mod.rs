//! The source that copies tables and then follows their changes, by logical replication.

mod catalog;
mod cell;
mod feed;
mod pgoutput;
mod reader;
mod row;
mod wire;

pub use reader::LogRecord;
pub use row::ReplicaTable;

use super::address::Address;
use crate::Secret;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::plan::{Placement, SourceProperties};
use millstream_core::time::{EventTime, minutes};
use millstream_core::{Result, Span, lock};
use millstream_io::source::{IntoSource, Source, SplitId, monotonous};
use millstream_runtime::StageContext;
use reader::{Confirmation, LogReader, Position};
use serde::de::DeserializeOwned;
use std::sync::Mutex;

/// Reads tables of a publication that exists. `connection` is as for [`table`](super::table), and its role needs the
/// attribute `REPLICATION`.
pub fn replica(connection: impl Into<Secret>, publication: &str) -> Replica {
    let (connection, publication) = (connection.into(), publication.into());
    Replica { connection, password: None, publication, tables: Vec::new(), retry_timeout: minutes(2), backdates: false }
}

/// See [`replica`].
#[derive(Clone, Debug)]
pub struct Replica {
    connection: Secret,
    password: Option<Secret>,
    publication: String,
    tables: Vec<Wanted>,
    retry_timeout: Span,
    backdates: bool,
}

/// A table as the program names it.
#[derive(Clone, Debug)]
struct Wanted {
    name: String,
    /// Those of its row's type, if serde tells them.
    fields: Option<&'static [&'static str]>,
}

impl Replica {
    /// Adds a table, and returns the handle to pass to `read_table`. `name` is written as in SQL. `K` is the type of
    /// its primary key, or a tuple if that has several columns, and the fields of `V` are the columns that are read.
    pub fn table<K: DeserializeOwned, V: DeserializeOwned>(&mut self, name: &str) -> ReplicaTable<K, V> {
        self.tables.push(Wanted { name: name.into(), fields: crate::formats::fields::names_of::<V>() });
        ReplicaTable::new(self.tables.len() - 1)
    }

    /// The password, in place of one in the connection string or in `PGPASSWORD`.
    pub fn password(self, password: impl Into<Secret>) -> Replica {
        Replica { password: Some(password.into()), ..self }
    }

    /// How long the server may be unreachable or silent before the job fails. The default is two minutes.
    pub fn retry_for(self, retry_timeout: Span) -> Replica {
        Replica { retry_timeout, ..self }
    }

    /// Gives the copy that a new job makes the timestamp 0, in place of the time at which it is made. An `as_of_join` then
    /// finds those rows for records that are older than the job, such as the backlog of a topic.
    pub fn backdate_first_copy(self) -> Replica {
        Replica { backdates: true, ..self }
    }

    /// The source of the changes of all these tables. A transaction's event time is that of its commit.
    pub fn log(self) -> impl IntoSource<Record = LogRecord, Time = EventTime> {
        Log(self).watermarks(LogRecord::time, monotonous())
    }

    fn description(&self) -> String {
        let server = Address::parse(&self.connection).map_or(String::new(), |address| format!(" at {address}"));
        format!("PostgreSQL publication {}{server}", self.publication)
    }
}

struct Log(Replica);

impl Source for Log {
    type Record = LogRecord;
    type Reader = LogReader;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new(self.0.description()).replayable(true).reports_backlog().placed(Placement::FirstProcess)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("log".into())])
    }

    fn checkpoint_taken(&self, id: CheckpointId, context: &StageContext) {
        lock(&context.shared::<Mutex<Confirmation>>()).note_taken(id, context);
    }

    fn checkpoint_completed(&self, id: CheckpointId, context: &StageContext) {
        lock(&context.shared::<Mutex<Confirmation>>()).note_completed(id);
    }

    fn open(&self, _: &SplitId, position: Option<Position>, context: &StageContext) -> Result<LogReader> {
        LogReader::start(&self.0, position.unwrap_or_else(|| Position::first(context)), context)
    }
}
