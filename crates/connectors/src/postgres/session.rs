//! A blocking connection, on which no statement waits for ever, and what its errors mean.

use super::address::Address;
use crate::service::retry::{Failure, Outcome, with_sources};
use std::error::Error as _;
use std::io;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

pub type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// Why a statement failed.
pub enum Trouble {
    /// The server objects to some row that the statement writes.
    Refusal {
        code: String,
        cause: String,
    },
    Other(Failure),
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Failure {
        match trouble {
            Trouble::Refusal { cause, .. } => Failure::Permanent(cause),
            Trouble::Other(failure) => failure,
        }
    }
}

/// Dropping it closes the connection, which rolls back an open transaction.
pub struct Session {
    client: Client,
    runtime: Runtime,
    timeout: Duration,
}

impl Session {
    pub fn connect(address: &Address, timeout: Duration) -> Outcome<Session> {
        let tls = address.tls.connector().map_err(Failure::Permanent)?;
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failure::Transient(format!("cannot start the client: {error}")))?;
        let (client, connection) = wait(&runtime, timeout, address.config.connect(tls))?;
        runtime.spawn(connection);
        Ok(Session { client, runtime, timeout })
    }

    /// How long a statement may take.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Runs statements that have no parameters.
    pub fn run(&self, statements: &str) -> Result<(), Trouble> {
        wait(&self.runtime, self.timeout, self.client.batch_execute(statements))
    }

    pub fn query(&self, statement: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>, Trouble> {
        wait(&self.runtime, self.timeout, self.client.query_typed(statement, parameters))
    }

    pub fn query_one(&self, statement: &str, parameters: &Parameters<'_>) -> Outcome<Row> {
        self.query(statement, parameters)?.pop().ok_or_else(|| Failure::Permanent(format!("no row for `{statement}`")))
    }
}

fn wait<T>(runtime: &Runtime, timeout: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Trouble> {
    match runtime.block_on(async { tokio::time::timeout(timeout, call).await }) {
        Ok(answer) => answer.map_err(|error| judge(&error)),
        Err(_) => Err(Trouble::Other(Failure::Transient(format!("the server gave no answer within {timeout:?}")))),
    }
}

fn judge(error: &Error) -> Trouble {
    let Some(answer) = error.as_db_error() else {
        let cause = with_sources(error);
        // rustls reports a certificate that it rejects as invalid data.
        let network = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        let is_network = network.is_some_and(|error| error.kind() != io::ErrorKind::InvalidData);
        return Trouble::Other(if is_network || error.is_closed() {
            Failure::Transient(cause)
        } else {
            Failure::Permanent(cause)
        });
    };
    judge_answer(answer.code().code(), answer.message(), answer.detail())
}

/// What an error that the server has sent means.
pub fn judge_answer(code: &str, message: &str, detail: Option<&str>) -> Trouble {
    let detail = detail.map_or(String::new(), |detail| format!(": {}", super::row::excerpt(detail)));
    let cause = format!("{}{detail} (SQLSTATE {code})", super::row::excerpt(message));
    match (code.get(..2).unwrap_or_default(), code) {
        // A sequence that has run out is no fault of a row's.
        (_, "2200H") => Trouble::Other(Failure::Permanent(cause)),
        // PgBouncer has this one code for all its errors.
        (_, "08P01") if message.contains("authentication failed") => Trouble::Other(Failure::Permanent(cause)),
        // Bad data, a constraint, a view's check, a value that is too large, an exception in a trigger.
        ("21" | "22" | "23" | "27" | "44" | "54" | "P0", _) => Trouble::Refusal { code: code.into(), cause },
        // The connection, a deadlock, resources, a shutdown, the system; a standby, an idle timeout, a lock timeout,
        // a slot that is still in use.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "25006" | "25P03" | "25P04" | "55P03" | "55006") => {
            Trouble::Other(Failure::Transient(cause))
        }
        _ => Trouble::Other(Failure::Permanent(cause)),
    }
}
