//! Gives the log's edits their timestamps, and keeps the position from which a restore goes on. It runs on a worker.

use super::Replica;
use super::feed::{Feed, News};
use super::pgoutput::Entry;
use super::row::RowEdit;
use crate::service::io_thread::{JoinOnDrop, error_of};
use crate::service::progress::SinkAttempt;
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::{Result, Timestamp, lock};
use millstream_io::source::{Read, SplitReader};
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

const QUEUED_BATCHES: usize = 64;
/// A timestamp is closed if no transaction follows within so many milliseconds.
const CLOSE_AFTER: i64 = 5;
/// While the tables are quiet, event time moves this often, and stays this far behind the clock.
const QUIET_TICK: i64 = 200;
const QUIET_LAG: i64 = 1000;

/// One record of a database's log. `read_table` finds a table's rows in these.
#[derive(Clone)]
pub struct LogRecord {
    time: Timestamp,
    /// A record with none only moves event time.
    edit: Option<(usize, Arc<RowEdit>)>,
}

impl LogRecord {
    /// Its event time.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub(super) fn edit_of(&self, table: usize) -> Option<&RowEdit> {
        self.edit.as_ref().filter(|(own, _)| *own == table).map(|(_, edit)| &**edit)
    }
}

/// The names of these fields are part of the stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// All that committed before this place in the log has been given. It is none until the copy is whole.
    lsn: Option<u64>,
    /// The edits that have been given of the next transaction, or of the copy.
    edits: u64,
    /// That of the last record. A transaction that has been begun keeps it.
    time: Timestamp,
    /// The oids of the tables that were copied.
    tables: Vec<u32>,
}

impl Position {
    /// In a job that was restored without this source's state, the other stages are at the present already.
    pub(super) fn first(context: &StageContext) -> Position {
        let time = if context.attempt().restored_from.is_some() { context.now() } else { 0 };
        Position { time, ..Position::default() }
    }

    /// A copy cannot be resumed, and other tables need a new one.
    pub(super) fn resumes_at(&self, tables: impl Iterator<Item = u32>) -> Option<u64> {
        self.lsn.filter(|_| tables.eq(self.tables.iter().copied()))
    }
}

/// How much of the log the server may forget. The subtasks of a process share it with the feed.
#[derive(Default)]
pub(super) struct Confirmation {
    /// The subtask that reads the log, and how far it has got.
    read: Option<(usize, u64)>,
    taken: Option<(CheckpointId, u64)>,
    confirmed: u64,
}

impl Confirmation {
    pub fn note_taken(&mut self, id: CheckpointId, context: &StageContext) {
        if let Some((_, lsn)) = self.read.filter(|(subtask, _)| *subtask == context.subtask().index) {
            self.taken = Some((id, lsn));
        }
    }

    pub fn note_completed(&mut self, id: CheckpointId) {
        if let Some((_, lsn)) = self.taken.take_if(|(taken, _)| *taken == id) {
            self.confirmed = lsn;
        }
    }

    pub fn confirmed(&self) -> u64 {
        self.confirmed
    }
}

pub struct LogReader {
    name: String,
    context: StageContext,
    position: Position,
    backdates: bool,
    /// The edits of this transaction that an earlier attempt gave.
    to_skip: u64,
    is_in_transaction: bool,
    /// The reader has caught up once it is at this place in the log.
    end_at_start: Option<u64>,
    /// When event time is next moved, if no transaction comes first.
    tick_at: Timestamp,
    confirmation: Arc<Mutex<Confirmation>>,
    batch: std::vec::IntoIter<News>,
    inbox: Receiver<Vec<News>>,
    _presence: Sender<Infallible>,
    _thread: JoinOnDrop,
}

impl LogReader {
    pub(super) fn start(replica: &Replica, position: Position, context: &StageContext) -> Result<LogReader> {
        let ((outbox, inbox), (_presence, reader)) = (bounded(QUEUED_BATCHES), bounded(0));
        let (confirmation, start) = (context.shared::<Mutex<Confirmation>>(), position.clone());
        let feed = Feed {
            replica: replica.clone(),
            slot: format!("millstream_{:016x}", SinkAttempt::of(context).owner),
            is_temporary: !context.attempt().checkpointing,
            confirmation: Arc::clone(&confirmation),
            lag: context.gauge("slot_lag_bytes"),
            outbox,
            waker: context.waker().clone(),
            reader,
        };
        Ok(LogReader {
            name: replica.description(),
            context: context.clone(),
            position,
            backdates: replica.backdates,
            to_skip: 0,
            is_in_transaction: false,
            end_at_start: None,
            tick_at: Timestamp::MIN,
            confirmation,
            batch: Vec::new().into_iter(),
            inbox,
            _presence,
            _thread: JoinOnDrop::spawn("millstream-replica", move || feed.run(&start))?,
        })
    }

    fn begin(&mut self, time: Timestamp) {
        if self.position.edits == 0 {
            self.position.time = self.position.time.max(time);
        }
        self.is_in_transaction = true;
    }

    fn advance(&mut self, lsn: u64) {
        let lsn = self.position.lsn.map_or(lsn, |own| own.max(lsn));
        self.position.lsn = Some(lsn);
        let mut confirmation = lock(&self.confirmation);
        confirmation.read = Some((self.context.subtask().index, lsn));
        if !self.context.attempt().checkpointing {
            confirmation.confirmed = lsn;
        }
    }

    fn take(&mut self, news: News) -> Result<Option<LogRecord>> {
        match news {
            News::Copying(tables) => {
                // Half a transaction that an earlier attempt gave is replaced at its own timestamp, and so never shows.
                let is_backdated = self.backdates && self.position.lsn.is_none();
                self.begin(if is_backdated { self.position.time } else { self.context.now() });
                (self.position.lsn, self.position.tables) = (None, tables);
            }
            News::Following(end) => self.end_at_start = Some(end),
            News::Entry(Entry::Begin(time)) => {
                self.begin(time);
                self.to_skip = self.position.edits;
            }
            News::Entry(Entry::Edit(..)) if self.to_skip > 0 => self.to_skip -= 1,
            News::Entry(Entry::Edit(table, edit)) => {
                self.position.edits += 1;
                return Ok(Some(LogRecord { time: self.position.time, edit: Some((table, Arc::new(edit))) }));
            }
            // A transaction that has no edit may come before the one that was begun.
            News::Entry(Entry::Commit(lsn)) => {
                (self.is_in_transaction, self.position.edits) = (false, std::mem::take(&mut self.to_skip));
                self.tick_at = self.context.now() + CLOSE_AFTER;
                self.advance(lsn);
            }
            News::Progress(lsn) if !self.is_in_transaction => self.advance(lsn),
            News::Progress(_) => {}
            News::Warning(text) => self.context.warn(format_args!("{}: {text}", self.name)),
            News::Failed(failure) => return Err(error_of(&self.name, failure)),
        }
        Ok(None)
    }

    /// Moves event time past the last transaction, so that its changes take effect without waiting for another.
    fn tick(&mut self) -> Read<LogRecord> {
        if self.is_in_transaction || self.position.edits > 0 || self.position.lsn.is_none() {
            return Read::Pending;
        }
        let now = self.context.now();
        if now < self.tick_at {
            self.context.wake_after(self.tick_at);
            return Read::Pending;
        }
        let floor = if self.is_behind() { Timestamp::MIN } else { now - QUIET_LAG };
        (self.position.time, self.tick_at) = (floor.max(self.position.time + 1), now + QUIET_TICK);
        Read::Record(LogRecord { time: self.position.time, edit: None })
    }
}

impl SplitReader for LogReader {
    type Record = LogRecord;
    type Position = Position;

    fn read(&mut self) -> Result<Read<LogRecord>> {
        loop {
            while let Some(news) = self.batch.next() {
                if let Some(record) = self.take(news)? {
                    return Ok(Read::Record(record));
                }
            }
            self.batch = match self.inbox.try_recv() {
                Ok(batch) => batch.into_iter(),
                Err(TryRecvError::Empty) => return Ok(self.tick()),
                Err(TryRecvError::Disconnected) => return Err(format!("{}: its client has panicked", self.name).into()),
            };
        }
    }

    fn position(&self) -> Position {
        self.position.clone()
    }

    fn is_behind(&self) -> bool {
        self.is_in_transaction || self.end_at_start.is_none_or(|end| self.position.lsn < Some(end))
    }

    fn reopens_cheaply(&self) -> bool {
        false
    }
}
