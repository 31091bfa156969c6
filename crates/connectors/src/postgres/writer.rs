//! The transactions of the sink. Each writes one batch and moves its writer's row in the progress table.
//!
//! A batch holds the sink's advisory lock shared, and a run that takes over holds it alone. So a stale process either
//! commits before its successor reads the markers, or sees the successor's generation and commits nothing.

use super::Names;
use super::address::Address;
use super::insert::insert;
use super::session::Session;
use super::target::Target;
use crate::service::progress::{History, OwnMarker, SinkAttempt};
use crate::service::retry::{Failure, Outcome, duration};
use crate::service::writer::{Batch, Destination};
use millstream_core::Span;
use millstream_core::metrics::Counter;
use millstream_core::time::seconds;
use std::time::Duration;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

/// Markers must be read afresh after waiting for a lock. A process that is paused must lose its locks, a constraint
/// must fail while its row can still be singled out, and a commit must survive a crash of the server.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET CONSTRAINTS ALL IMMEDIATE; \
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

/// The server gives up on a machine that has vanished, even within a statement. Older servers lack the last setting.
const KEEP_ALIVE: &str = "SELECT set_config(name, value, true) FROM (VALUES ('tcp_keepalives_idle', '15'), \
    ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '30000')) \
    AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL";

const LOCK: &str = "SELECT pg_advisory_xact_lock($1)";

/// A role may always end its own sessions. `pg_locks` shows the key of an advisory lock in two halves.
const END_LOCK_HOLDERS: &str = "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) \
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1 \
    AND datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()";

const SHORTEST_TIMEOUT: Span = seconds(10);
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(30);

pub struct TableWriter {
    address: Address,
    names: Names,
    run: SinkAttempt,
    timeout: Duration,
    marker: OwnMarker,
    session: Option<Session>,
    dead_letters: Counter,
}

impl TableWriter {
    pub(super) fn new(
        address: Address,
        names: Names,
        run: SinkAttempt,
        retry_timeout: Span,
        dead_letters: Counter,
    ) -> TableWriter {
        let timeout = duration(retry_timeout.max(SHORTEST_TIMEOUT));
        TableWriter { address, names, run, timeout, marker: OwnMarker::default(), session: None, dead_letters }
    }

    /// After any failure the connection is given up, and its transaction with it.
    fn connected(&mut self, work: impl FnOnce(ProgressTable<'_>, &mut OwnMarker) -> Outcome) -> Outcome {
        let session = self.session.take().map_or_else(|| Session::connect(&self.address, self.timeout), Ok)?;
        // It is looked up each time, since the table may be altered while the job runs.
        let target = Target::find(&session, &self.names)?;
        let (run, dead_letters) = (&self.run, &self.dead_letters);
        let (sink, is_mirror) = (run.owner.cast_signed(), self.names.is_mirror);
        let progress_table = ProgressTable { session: &session, target: &target, run, sink, is_mirror, dead_letters };
        work(progress_table, &mut self.marker)?;
        self.session = Some(session);
        Ok(())
    }
}

impl Destination for TableWriter {
    type Item = String;

    fn take_over(&mut self, restored: &[Batch<String>]) -> Outcome {
        self.connected(|progress_table, _| {
            if progress_table.run.attempt.checkpointing {
                progress_table.claim(!restored.is_empty())?;
            }
            restored.iter().try_for_each(|batch| {
                if progress_table.begin(batch.writer)? < batch.number {
                    progress_table.write(batch)?;
                }
                progress_table.commit()
            })
        })
    }

    fn deliver(&mut self, batch: &Batch<String>) -> Outcome {
        self.connected(|progress_table, marker| {
            if marker.needs(batch.number, progress_table.begin(batch.writer)?)? {
                progress_table.write(batch)?;
                marker.committing(batch.number);
            }
            progress_table.commit().map(|()| marker.confirm(batch.number))
        })
    }

    fn retire(&mut self) -> Outcome {
        self.connected(|progress_table, _| progress_table.query("DELETE FROM {progress} WHERE sink = $1", []).map(drop))
    }
}

/// The rows of one sink in the progress table.
struct ProgressTable<'a> {
    session: &'a Session,
    target: &'a Target,
    run: &'a SinkAttempt,
    sink: i64,
    is_mirror: bool,
    dead_letters: &'a Counter,
}

impl ProgressTable<'_> {
    fn claim(&self, has_batches: bool) -> Outcome {
        let check_start = || self.run.check_start(self.history()?, has_batches, &self.target.progress);
        self.start_transaction()?;
        if !self.lock_if_released_soon()? {
            // A process that is paused within a statement never lets go. Only a run that may take over ends it.
            check_start()?;
            self.query(END_LOCK_HOLDERS, [])?;
            self.query(LOCK, [])?;
        }
        check_start()?;
        self.lock_marker(0)?;
        // A marker is above the checkpoint only if the user has allowed output to be repeated.
        let claim = "UPDATE {progress} SET generation = $2, batch = least(batch, $3) WHERE sink = $1";
        self.query(claim, [self.run.attempt.generation, self.run.restored()])?;
        self.commit()
    }

    fn start_transaction(&self) -> Outcome {
        Ok(self.session.run(&format!("{BEGIN}; {KEEP_ALIVE}"))?)
    }

    /// Waits for the sink's lock for a quarter of the time that a statement may take, and returns whether it has it.
    fn lock_if_released_soon(&self) -> Outcome<bool> {
        let wait = (self.session.timeout() / 4).min(LONGEST_LOCK_WAIT).as_millis();
        self.session.run(&format!("SAVEPOINT claim; SET LOCAL lock_timeout = {wait}"))?;
        let is_locked = self.query(LOCK, []).is_ok();
        // Any other failure than the timeout shows again in what follows.
        self.session.run(if is_locked { "SET LOCAL lock_timeout TO DEFAULT" } else { "ROLLBACK TO claim" })?;
        Ok(is_locked)
    }

    /// Starts the transaction of a batch, and gives its writer's marker.
    fn begin(&self, writer: u32) -> Outcome<u64> {
        self.start_transaction()?;
        self.query("SELECT pg_advisory_xact_lock_shared($1)", [])?;
        self.run.check_fence(self.history()?.map_or(0, |history| history.generation))?;
        self.lock_marker(writer)
    }

    /// It waits for a transaction of the same writer that is still ending on a connection that was lost.
    fn lock_marker(&self, writer: u32) -> Outcome<u64> {
        let lock = "INSERT INTO {progress} AS marker (sink, writer, generation, batch) VALUES ($1, $2, $3, 0) \
                    ON CONFLICT (sink, writer) DO UPDATE SET batch = marker.batch RETURNING batch";
        self.query(lock, [writer.into(), self.run.attempt.generation])?.first().map_or(Ok(0), |row| self.number(row, 0))
    }

    fn write(&self, batch: &Batch<String>) -> Outcome {
        let write = if self.is_mirror { super::mirror::apply } else { insert };
        write(self.session, self.target, &batch.items)?;
        let advance = "UPDATE {progress} SET batch = $3 WHERE sink = $1 AND writer = $2";
        self.query(advance, [batch.writer.into(), batch.number]).map(drop)
    }

    fn commit(&self) -> Outcome {
        self.session.run("COMMIT")?;
        self.dead_letters.add(self.target.refused.take());
        Ok(())
    }

    fn history(&self) -> Outcome<Option<History>> {
        let rows =
            self.query("SELECT max(generation), max(batch) FROM {progress} WHERE sink = $1 GROUP BY sink", [])?;
        let read = |row| Ok(History { generation: self.number(row, 0)?, committed: self.number(row, 1)? });
        rows.first().map(read).transpose()
    }

    /// Runs a statement whose first parameter is the sink.
    fn query<const N: usize>(&self, statement: &str, numbers: [u64; N]) -> Outcome<Vec<Row>> {
        let numbers = Vec::from_iter(std::iter::once(self.sink).chain(numbers.map(u64::cast_signed)));
        let parameters = Vec::from_iter(numbers.iter().map(|number| (number as _, Type::INT8)));
        Ok(self.session.query(&statement.replace("{progress}", &self.target.progress), &parameters)?)
    }

    fn number(&self, row: &Row, column: usize) -> Outcome<u64> {
        let number = row.try_get(column).map(i64::cast_unsigned);
        number.map_err(|_| Failure::Permanent(format!("{} is not a progress table", self.target.progress)))
    }
}
