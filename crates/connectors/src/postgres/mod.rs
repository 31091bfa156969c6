//! An exactly-once sink to a PostgreSQL table, and a [source](replica) of the changes of tables. The fields of a record
//! belong to the columns of the same names.
//!
//! ```
//! # use millstream_connectors::postgres;
//! let totals = postgres::table("postgres://app@db.example.com/shop?sslmode=verify-full", "reports.totals")
//!     .upsert(["product", "day"])
//!     .dead_letters("reports.refused");
//! ```

mod address;
mod insert;
mod mirror;
mod nested_bytes;
mod replica;
mod row;
mod session;
#[cfg(test)]
mod stored_tests;
mod target;
mod tls;
mod verifier;
mod writer;

pub use mirror::Mirror;
pub use replica::{LogRecord, Replica, ReplicaTable, replica};

use crate::Secret;
use crate::service::io_thread::{IoThread, error_of};
use crate::service::progress::SinkAttempt;
use crate::service::retry::Failure;
use crate::service::writer::{Batch, BatchWriter, Limits, limit_methods, recover};
use address::Address;
use millstream_core::Result;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_io::sink::Sink;
use millstream_runtime::StageContext;
use serde::Serialize;
use writer::TableWriter;

/// Appends records to a table that exists.
///
/// `connection` is a `postgres://` URL, or pairs such as `host=db user=app`. `name` is written as in SQL: it may have
/// a schema, and is folded to lower case unless it is in double quotes.
pub fn table(connection: impl Into<Secret>, name: &str) -> Table {
    let progress = "millstream_progress".into();
    let names = Names { table: name.into(), key: None, is_mirror: false, dead_letters: None, progress };
    Table { connection: connection.into(), password: None, names, limits: Limits::default() }
}

/// See [`table`].
#[derive(Clone, Debug)]
pub struct Table {
    connection: Secret,
    password: Option<Secret>,
    names: Names,
    limits: Limits,
}

/// As the user gave them. They reach the server only as parameters.
#[derive(Clone, Debug)]
struct Names {
    table: String,
    key: Option<Vec<String>>,
    /// Each item is a whole transaction of a [`Mirror`].
    is_mirror: bool,
    dead_letters: Option<String>,
    progress: String,
}

impl Table {
    /// Updates the row that has the same values in these columns, if there is one. They need a unique index.
    pub fn upsert(mut self, key: impl IntoIterator<Item = impl Into<String>>) -> Table {
        self.names.key = Some(key.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps the database's table equal to a table of the job. The sink then takes that table's `transactions()`. `key`
    /// is as for [`upsert`](Table::upsert). **A job that starts afresh first deletes all rows of the table.**
    pub fn mirror(self, key: impl IntoIterator<Item = impl Into<String>>) -> Mirror {
        let mut table = self.upsert(key);
        table.names.is_mirror = true;
        Mirror(table)
    }

    /// Puts each record that the server refuses in this table, with the cause, and goes on. It is made if missing.
    pub fn dead_letters(mut self, table: &str) -> Table {
        self.names.dead_letters = Some(table.into());
        self
    }

    /// Keeps the progress markers here, in place of `millstream_progress`. It is made if missing.
    pub fn progress_table(mut self, table: &str) -> Table {
        self.names.progress = table.into();
        self
    }

    /// The password, in place of one in the connection string or in `PGPASSWORD`.
    pub fn password(self, password: impl Into<Secret>) -> Table {
        Table { password: Some(password.into()), ..self }
    }

    limit_methods!();

    fn description(&self) -> String {
        let server = Address::parse(&self.connection).map_or(String::new(), |address| format!(" at {address}"));
        format!("PostgreSQL table {}{server}", self.names.table)
    }

    fn io_thread(&self, context: &StageContext) -> Result<IoThread<TableWriter>> {
        let name = self.description();
        let address = Address::parse(&self.connection).map_err(|cause| error_of(&name, Failure::Permanent(cause)))?;
        let address = address.with_password(self.password.as_ref());
        let writer = TableWriter::new(
            address,
            self.names.clone(),
            SinkAttempt::of(context),
            self.limits.retry_timeout,
            context.dead_letters(),
        );
        IoThread::start(writer, &name, self.limits.retry_timeout, context)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> Sink<T> for Table {
    type Writer = BatchWriter<T, TableWriter>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(self.description(), Guarantee::ExactlyOnce)
    }

    fn recover(&self, context: &StageContext, prepared: Vec<Batch<String>>) -> Result {
        recover(self.io_thread(context)?, prepared)
    }

    fn open(&self, context: &StageContext) -> Result<Self::Writer> {
        let encode = Box::new(|record: T| row::encode(&record));
        Ok(BatchWriter::new(encode, self.io_thread(context)?, Guarantee::ExactlyOnce, self.limits, context))
    }
}
