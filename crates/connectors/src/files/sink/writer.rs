//! One subtask's parts. A file is open only while a block is added to it, so any number of folders takes one handle.

use super::PartFiles;
use super::commit_queue::CommitQueue;
use super::markers::owner_of;
use super::output::OpenStore;
use super::partition::{FolderCases, Partitioner, safe_folder};
use super::store::{Part, PartStore};
use crate::files::cannot;
use crate::formats::{self, Encoder, Warning};
use millstream_core::time::minutes;
use millstream_core::{Result, Span, Timestamp};
use millstream_io::sink::{Boundary, SinkWriter};
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::task::Poll;

const BLOCK_BYTES: usize = 64 << 10;
/// The buffers of all parts are written out once they hold this much.
const MOST_BUFFERED_BYTES: usize = 8 << 20;
/// A part is synced in the background after so many bytes, so that little is left to wait for when it ends.
const SYNC_BYTES: u64 = 4 << 20;
/// An open part takes a few hundred bytes. Once so many folders have one, the newest sixteenth are ended.
const MOST_OPEN_PARTS: usize = 100_000;

/// The parts of one writer at one checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedParts {
    pub(super) owner: u64,
    pub(super) checkpoint: u64,
    pub(super) parts: Vec<Part>,
}

struct OpenPart<E> {
    /// Its `bytes` are those that have reached the file.
    part: Part,
    path: PathBuf,
    /// How many parts were started before it.
    number: u64,
    encoder: E,
    buffer: Vec<u8>,
    is_synced: bool,
    ends_at: Option<Timestamp>,
}

impl<E> OpenPart<E> {
    fn write_out(&mut self, store: &dyn PartStore) -> Result {
        if !self.buffer.is_empty() {
            let written =
                File::options().append(true).open(&self.path).and_then(|mut file| file.write_all(&self.buffer));
            written.map_err(|error| store.explain(cannot("write", &self.path)(error)))?;
            (self.part.bytes, self.is_synced) = (self.part.bytes + self.buffer.len() as u64, false);
            self.buffer.clear();
        }
        Ok(())
    }
}

pub struct PartWriter<E, P> {
    options: PartFiles<E, P>,
    roll_after: Option<Span>,
    context: StageContext,
    owner: u64,
    open_store: OpenStore,
    extension: &'static str,
    is_staged: bool,
    started: u64,
    /// By folder, as the user spells it.
    open: BTreeMap<String, OpenPart<E>>,
    spelling: String,
    buffered: usize,
    /// No part ends by age before this time.
    next_end: Option<Timestamp>,
    /// Complete parts that no checkpoint has yet; without checkpoints, the last parts until the job has succeeded.
    ended: Vec<Part>,
    commit_queue: CommitQueue,
}

impl<E: Clone, P> PartWriter<E, P> {
    pub(super) fn open(
        options: PartFiles<E, P>,
        extension: &'static str,
        is_staged: bool,
        context: &StageContext,
    ) -> Result<Self> {
        Ok(PartWriter {
            open_store: options.output.open(context)?,
            roll_after: options.roll_after.or((!context.attempt().checkpointing).then_some(minutes(1))),
            options,
            context: context.clone(),
            owner: owner_of(context),
            extension,
            is_staged,
            started: 0,
            open: BTreeMap::new(),
            spelling: String::new(),
            buffered: 0,
            next_end: None,
            ended: Vec::new(),
            commit_queue: CommitQueue::default(),
        })
    }

    #[cold]
    fn start_part(&mut self, has_folder: bool) -> Result {
        if self.open.len() >= MOST_OPEN_PARTS {
            self.make_room()?;
        }
        let name = format!("part-{}-{:06}.{}", self.open_store.writer, self.started, self.extension);
        let folder = if has_folder { safe_folder(&self.spelling)? } else { String::new() };
        if let Some(warning) = crate::lock(&self.context.shared::<Mutex<FolderCases>>()).check(&folder) {
            warning.give(&self.options.output, &self.context);
        }
        let generation = self.context.attempt().generation;
        let part = Part { name, folder, generation, bytes: 0, is_complete: false, is_staged: self.is_staged };
        let path = self.open_store.store.hidden_path(&part)?;
        File::create_new(&path).map_err(cannot("create", &path))?;
        self.started += 1;
        let ends_at = self.roll_after.map(|age| self.context.now().saturating_add(age.as_millis()));
        self.next_end = self.next_end.or(ends_at);
        let open = OpenPart {
            part,
            path,
            number: self.started - 1,
            encoder: self.options.encoder.clone(),
            buffer: Vec::new(),
            is_synced: true,
            ends_at,
        };
        self.open.insert(self.spelling.clone(), open);
        Ok(())
    }

    /// Ending the oldest parts would end every part after one record when the folders come in turn.
    fn make_room(&mut self) -> Result {
        let cause = format!(
            "a worker writes to more than {MOST_OPEN_PARTS} folders at once, so some get many small parts; use \
             `key_by` on the folder before the sink, or fewer folders"
        );
        Warning::new("folders", cause).give(&self.options.output, &self.context);
        let mut numbers = Vec::from_iter(self.open.values().map(|open| open.number));
        let first_ended = *numbers.select_nth_unstable(MOST_OPEN_PARTS - MOST_OPEN_PARTS / 16).1;
        self.roll(|_, open| open.number >= first_ended)
    }

    /// Starts to make the chosen parts durable as far as they go.
    fn sync(&mut self, is_chosen: impl Fn(&str, &OpenPart<E>) -> bool) -> Result {
        let (mut grown, store) = (Vec::new(), Arc::clone(&self.open_store.store));
        for (_, open) in self.open.iter_mut().filter(|(spelling, open)| is_chosen(spelling, open)) {
            self.buffered -= open.buffer.len();
            open.write_out(&*store)?;
            grown.extend((!std::mem::replace(&mut open.is_synced, true)).then(|| open.part.clone()));
        }
        if grown.is_empty() { Ok(()) } else { self.commit_queue.add(&self.context, move || store.sync(&grown)) }
    }

    fn poll_queue(&mut self) -> Result<Poll<()>> {
        let done = self.commit_queue.poll(&self.context)?;
        #[cfg(feature = "s3")]
        if let Some(retries) = &mut self.open_store.retries {
            retries.report(done.is_pending(), &self.context);
        }
        Ok(done)
    }

    fn end_parts(&mut self, is_chosen: impl Fn(&str, &OpenPart<E>) -> bool) -> Result {
        self.sync(&is_chosen)?;
        let ended = self.open.extract_if(.., |spelling, open| is_chosen(spelling, open));
        self.ended.extend(ended.map(|(_, open)| Part { is_complete: true, ..open.part }));
        self.next_end = self.open.values().filter_map(|open| open.ends_at).min();
        Ok(())
    }

    #[cold]
    fn roll(&mut self, is_chosen: impl Fn(&str, &OpenPart<E>) -> bool) -> Result {
        self.end_parts(is_chosen)?;
        if self.context.attempt().checkpointing { Ok(()) } else { self.publish_ended() }
    }

    fn publish_ended(&mut self) -> Result {
        let parts = std::mem::take(&mut self.ended);
        self.publish(0, parts)
    }

    fn publish(&mut self, checkpoint: u64, parts: Vec<Part>) -> Result {
        let store = Arc::clone(&self.open_store.store);
        if parts.is_empty() {
            Ok(())
        } else {
            self.commit_queue.add(&self.context, move || store.commit(checkpoint, &parts))
        }
    }

    #[cold]
    fn release_buffers(&mut self) -> Result {
        self.buffered = 0;
        self.open
            .values_mut()
            .try_for_each(|open| open.write_out(&*self.open_store.store).map(|()| open.buffer = Vec::new()))
    }
}

impl<T, E: Encoder<T>, P: Partitioner<T>> SinkWriter<T> for PartWriter<E, P> {
    type Prepared = PreparedParts;

    #[inline]
    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        self.spelling.clear();
        self.options.partitioner.name(&record, &mut self.spelling)?;
        let found = if P::HAS_FOLDERS { self.open.get_mut(&self.spelling) } else { self.open.values_mut().next() };
        let Some(open) = found else {
            self.start_part(P::HAS_FOLDERS)?;
            return self.write(record, None);
        };
        let before = open.buffer.len();
        formats::append(&mut open.encoder, &record, before == 0 && open.part.bytes == 0, &mut open.buffer)?;
        if let Some(warning) = open.encoder.take_warning() {
            warning.give(&self.options.output, &self.context);
        }
        self.buffered += open.buffer.len() - before;
        if open.part.bytes + open.buffer.len() as u64 >= self.options.roll_at_bytes {
            let full = self.spelling.clone();
            return self.roll(|spelling, _| spelling == full);
        }
        if open.buffer.len() >= BLOCK_BYTES {
            self.buffered -= open.buffer.len();
            let syncs = open.part.bytes / SYNC_BYTES;
            open.write_out(&*self.open_store.store)?;
            if P::HAS_FOLDERS {
                open.buffer = Vec::new();
            }
            if open.part.bytes / SYNC_BYTES > syncs && self.commit_queue.poll(&self.context)?.is_ready() {
                let grown = self.spelling.clone();
                self.sync(|spelling, _| spelling == grown)?;
            }
        }
        if self.buffered >= MOST_BUFFERED_BYTES { self.release_buffers() } else { Ok(()) }
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.commit_queue.has_room()
    }

    // Nobody reads a hidden part, so its buffer waits for `settle`.
    fn flush(&mut self) -> Result<Poll<()>> {
        let now = self.context.now();
        if self.next_end.is_some_and(|end| end <= now) {
            self.roll(|_, open| open.ends_at.is_some_and(|end| end <= now))?;
        }
        self.poll_queue()
    }

    fn settle(&mut self) -> Result<Poll<()>> {
        self.sync(|_, _| true)?;
        SinkWriter::<T>::flush(self)
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        self.next_end.map(|end| end - 1)
    }

    fn prepare(&mut self, boundary: Boundary) -> Result<Option<PreparedParts>> {
        self.sync(|_, _| true)?;
        let ends_all = boundary.is_last || boundary.is_savepoint || self.roll_after.is_none();
        self.end_parts(|_, _| ends_all)?;
        // After `settle` there is nothing to wait for.
        self.commit_queue.finish()?;
        let Some(checkpoint) = boundary.checkpoint.filter(|_| self.context.attempt().checkpointing) else {
            return Ok(Some(PreparedParts { owner: self.owner, checkpoint: 0, parts: Vec::new() }));
        };
        let parts = Vec::from_iter(self.ended.drain(..).chain(self.open.values().map(|open| open.part.clone())));
        Ok((!parts.is_empty()).then_some(PreparedParts { owner: self.owner, checkpoint: checkpoint.0, parts }))
    }

    fn commit(&mut self, mut prepared: PreparedParts) -> Result {
        prepared.parts.retain(|part| part.is_complete);
        match self.context.attempt().checkpointing {
            true => self.publish(prepared.checkpoint, prepared.parts),
            false => self.publish_ended(),
        }
    }

    fn poll_commits(&mut self) -> Result<Poll<()>> {
        self.poll_queue()
    }

    fn close(&mut self) -> Result {
        // S3 may have stalled, and the next run finishes whatever is left.
        #[cfg(feature = "s3")]
        if self.open_store.retries.take().is_some() {
            return Ok(());
        }
        self.commit_queue.finish()
    }
}
