//! The thread that talks to the server: it copies the tables if it must, and then follows the log.
//!
//! It goes on answering the server while the job takes nothing. It never connects a second time, since a restart of the
//! job does that from a checkpoint, and only if no other run has taken over.

use super::Replica;
use super::catalog::{self, Published, Server};
use super::pgoutput::{Body, Decoder, Entry};
use super::reader::{Confirmation, Position};
use super::row::{Row, RowEdit, Shape};
use super::wire::{Wire, malformed};
use crate::postgres::address::Address;
use crate::postgres::session::Session;
use crate::service::retry::{Failure, Outcome, duration, retry};
use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender, TryRecvError};
use millstream_core::lock;
use millstream_core::metrics::Gauge;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

/// How often the server is told what is safe, which also keeps it from giving the connection up.
const STATUS_EVERY: Duration = Duration::from_millis(500);
const MEASURE_LAG_EVERY: Duration = Duration::from_secs(5);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// What the reader is told.
pub enum News {
    /// All rows of the tables with these oids follow, and a commit after them.
    Copying(Vec<u32>),
    /// The log ended here when the thread connected.
    Following(u64),
    Entry(Entry),
    /// Every transaction that committed before this place in the log has been sent.
    Progress(u64),
    Warning(String),
    Failed(Failure),
}

pub struct Feed {
    pub replica: Replica,
    pub slot: String,
    /// A job without checkpoints never resumes, so its slot ends with its connection.
    pub is_temporary: bool,
    pub confirmation: Arc<Mutex<Confirmation>>,
    pub lag: Gauge,
    /// Each batch is what one read of the connection gave.
    pub outbox: Sender<Vec<News>>,
    pub waker: Waker,
    /// It disconnects when the reader is dropped.
    pub reader: Receiver<Infallible>,
}

/// A connection that is ready to copy, or that has begun to follow.
struct Link {
    address: Address,
    session: Option<Session>,
    wire: Wire,
    server: Server,
    tables: Vec<Published>,
    is_following: bool,
    status_at: Instant,
    lag_at: Instant,
}

fn unwanted() -> Failure {
    Failure::Permanent("the job has ended".into())
}

impl Feed {
    pub fn run(self, position: &Position) {
        let mut has_warned = false;
        let wait = |pause, cause: &str| {
            if !std::mem::replace(&mut has_warned, true) {
                self.tell(News::Warning(format!("{cause}; retrying for up to {}", self.replica.retry_timeout)));
            }
            self.reader.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
        };
        let outcome =
            retry(self.replica.retry_timeout, wait, || self.connect(position)).and_then(|(mut link, copy_at)| {
                let outcome =
                    copy_at.map_or(Ok(()), |lsn| self.copy(&mut link, lsn)).and_then(|()| self.follow(&mut link));
                if link.is_following {
                    let _ = link.wire.send_status(lock(&self.confirmation).confirmed());
                }
                link.wire.close();
                outcome
            });
        if let Err(failure) = outcome {
            self.tell(News::Failed(failure));
        }
    }

    fn tell(&self, news: News) {
        let _ = self.outbox.send(vec![news]);
        self.waker.wake_by_ref();
    }

    /// If the tables are to be copied, it also gives the place in the log as of which they will be.
    fn connect(&self, position: &Position) -> Outcome<(Link, Option<u64>)> {
        let Replica { connection, password, publication, tables, .. } = &self.replica;
        let address = Address::parse(connection).map_err(Failure::Permanent)?.with_password(password.as_ref());
        let session = Session::connect(&address, QUERY_TIMEOUT)?;
        let server = catalog::check_server(&session, publication)?;
        let mut warn = |text| self.tell(News::Warning(text));
        let tables = tables.iter().map(|table| catalog::find_table(&session, publication, table, &mut warn));
        let tables = tables.collect::<Outcome<Vec<_>>>()?;
        let wire = Wire::connect(&address, &server.user).map_err(|failure| {
            let is_denied = matches!(&failure, Failure::Permanent(cause) if cause.ends_with("(SQLSTATE 42501)"));
            failure.with_help(is_denied.then(|| format!("run `ALTER ROLE \"{}\" REPLICATION`", server.user)))
        })?;
        catalog::free_slot(&session, &self.slot)?;
        let resumes_at = position.resumes_at(tables.iter().map(|table| table.oid));
        match resumes_at {
            Some(lsn) => catalog::check_slot(&session, &self.slot, lsn)?,
            None => catalog::drop_slot(&session, &self.slot)?,
        }
        let (session, now) = (Some(session), Instant::now());
        let mut link =
            Link { address, session, wire, server, tables, is_following: false, status_at: now, lag_at: now };
        let copy_at = match resumes_at {
            Some(lsn) => self.start_following(&mut link, lsn).map(|()| None)?,
            None => Some(self.create_slot(&mut link)?),
        };
        Ok((link, copy_at))
    }

    /// The transaction that this leaves open sees the tables as they are at the slot's start.
    fn create_slot(&self, link: &mut Link) -> Outcome<u64> {
        self.query(link, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ", |_| Ok(None))?;
        let (slot, temporary, mut lsn) = (&self.slot, if self.is_temporary { "TEMPORARY" } else { "" }, None);
        self.query(
            link,
            &format!("CREATE_REPLICATION_SLOT {slot} {temporary} LOGICAL pgoutput USE_SNAPSHOT"),
            |cells| {
                let (high, low) =
                    cells.get(1).and_then(|start| start.as_ref()?.split_once('/')).ok_or_else(malformed)?;
                let number = |half| u64::from_str_radix(half, 16).map_err(|_| malformed());
                lsn = Some(number(high)? << 32 | number(low)?);
                Ok(None)
            },
        )?;
        lsn.ok_or_else(malformed)
    }

    fn copy(&self, link: &mut Link, lsn: u64) -> Outcome {
        self.send(link, vec![News::Copying(link.tables.iter().map(|table| table.oid).collect())])?;
        for place in 0..link.tables.len() {
            let table = &link.tables[place];
            let (shape, query) = (Shape::new(table, table.columns.clone())?, table.query.clone());
            // The job may hold rows of an earlier copy.
            self.send(link, vec![News::Entry(Entry::Edit(place, RowEdit::Clear))])?;
            self.query(link, &query, |cells| Ok(Some(Entry::Edit(place, RowEdit::Put(Row::new(&shape, cells))))))?;
        }
        self.query(link, "COMMIT", |_| Ok(None))?;
        self.send(link, vec![News::Entry(Entry::Commit(lsn))])?;
        self.start_following(link, lsn)
    }

    /// Runs a statement, and sends what `each` makes of its rows.
    fn query(
        &self,
        link: &mut Link,
        query: &str,
        mut each: impl FnMut(&[Option<&str>]) -> Outcome<Option<Entry>>,
    ) -> Outcome {
        link.wire.send_query(query)?;
        let mut batch = Vec::new();
        loop {
            match link.wire.next()? {
                Some((b'Z', _)) => return self.send(link, batch),
                Some((b'D', body)) => batch.extend(each(&Body(&body).cells()?)?.map(News::Entry)),
                // The server has begun to send its log.
                Some((b'W', _)) => return Ok(()),
                _ => {}
            }
            if !link.wire.has_message() {
                self.send(link, std::mem::take(&mut batch))?;
            }
        }
    }

    fn start_following(&self, link: &mut Link, lsn: u64) -> Outcome {
        let (slot, publication, high, low) = (&self.slot, &link.server.publication, lsn >> 32, lsn as u32);
        let options = format!("proto_version '1', publication_names {publication}");
        self.query(link, &format!("START_REPLICATION SLOT {slot} LOGICAL {high:X}/{low:X} ({options})"), |_| Ok(None))?;
        link.is_following = true;
        self.send(link, vec![News::Following(link.server.lsn)])
    }

    fn follow(&self, link: &mut Link) -> Outcome {
        let tables = std::mem::take(&mut link.tables);
        let (mut decoder, mut batch) = (Decoder::new(&tables), Vec::new());
        let patience = duration(self.replica.retry_timeout).max(QUERY_TIMEOUT);
        loop {
            match link.wire.next()? {
                Some((b'd', data)) => {
                    let mut body = Body(&data);
                    match body.array()? {
                        [b'w'] => {
                            body.array::<24>()?;
                            decoder.decode(body, |entry| batch.push(News::Entry(entry)))?;
                        }
                        [b'k'] => batch.push(News::Progress(body.u64()?)),
                        _ => return Err(malformed()),
                    }
                }
                Some((b'c' | b'C', _)) => return Err(Failure::Transient("the server is shutting down".into())),
                None if link.wire.heard_at.elapsed() > patience => {
                    return Err(Failure::Transient(format!("the server has been silent for {patience:?}")));
                }
                _ => {}
            }
            if !link.wire.has_message() {
                self.send(link, std::mem::take(&mut batch))?;
            }
        }
    }

    /// Waits until the reader has room, and tends the connection meanwhile.
    fn send(&self, link: &mut Link, mut batch: Vec<News>) -> Outcome {
        loop {
            self.tend(link)?;
            if batch.is_empty() {
                return Ok(());
            }
            match self.outbox.send_timeout(batch, STATUS_EVERY / 2) {
                Ok(()) => {
                    self.waker.wake_by_ref();
                    return Ok(());
                }
                Err(SendTimeoutError::Timeout(unsent)) => (batch, link.wire.heard_at) = (unsent, Instant::now()),
                Err(SendTimeoutError::Disconnected(_)) => return Err(unwanted()),
            }
        }
    }

    fn tend(&self, link: &mut Link) -> Outcome {
        if self.reader.try_recv() == Err(TryRecvError::Disconnected) {
            return Err(unwanted());
        }
        let now = Instant::now();
        if link.is_following && now >= link.status_at {
            link.status_at = now + STATUS_EVERY;
            let confirmed = lock(&self.confirmation).confirmed();
            link.wire.send_status(confirmed)?;
        }
        if now >= link.lag_at {
            link.lag_at = now + MEASURE_LAG_EVERY;
            // The metric is not worth a failure. It keeps its value, and the next look has a new connection.
            let session = link.session.take().or_else(|| Session::connect(&link.address, STATUS_EVERY * 4).ok());
            link.session =
                session.filter(|session| catalog::slot_lag(session, &self.slot).map(|lag| self.lag.set(lag)).is_ok());
        }
        Ok(())
    }
}
