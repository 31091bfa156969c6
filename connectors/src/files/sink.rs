//! Writes records to part files that appear whole, once, and never in place of another file.

use super::cannot;
use super::ledger::{self, Ledger, Part};
use crate::{formats, permanent};
use millstream_runtime::sink::{Boundary, Guarantee, Sink, SinkProperties, SinkWriter};
use millstream_runtime::time::minutes;
use millstream_runtime::{Result, Span, StageContext, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::task::Poll;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const BLOCK_BYTES: usize = 64 << 10;

/// A folder of files named `part-*.jsonl`. A part is hidden until it has been ended and committed.
///
/// A part ends at 128 MiB. In a job with checkpoints it also ends at each checkpoint, and appears when that is
/// complete. In a job without, it also ends after a minute, and appears at once.
#[derive(Clone, Debug)]
pub struct PartFiles {
    folder: PathBuf,
    roll_at_bytes: u64,
    roll_after: Option<Span>,
}

impl PartFiles {
    pub(super) fn new(folder: &Path) -> PartFiles {
        PartFiles { folder: folder.to_owned(), roll_at_bytes: 128 << 20, roll_after: None }
    }

    /// Ends a part once it has this many bytes.
    pub fn roll_at_bytes(self, roll_at_bytes: u64) -> PartFiles {
        PartFiles { roll_at_bytes, ..self }
    }

    /// Ends a part this long after its first record, by the clock. It stays open across checkpoints until then.
    pub fn roll_after(self, age: Span) -> PartFiles {
        PartFiles { roll_after: Some(age), ..self }
    }
}

/// The parts of one writer at one checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedParts {
    owner: u64,
    checkpoint: u64,
    parts: Vec<Part>,
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> Sink<T> for PartFiles {
    type Writer = PartWriter;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(format!("JSON Lines in {}", self.folder.display()), Guarantee::ExactlyOnce)
    }

    fn recover(&self, context: &StageContext, prepared: Vec<PreparedParts>) -> Result {
        let attempt = context.attempt();
        let Some(&PreparedParts { owner, checkpoint, .. }) = prepared.iter().max_by_key(|batch| batch.checkpoint)
        else {
            return Ok(());
        };
        // A part that stayed open is named once for each checkpoint, and the last says how long it is.
        let parts =
            BTreeMap::from_iter(prepared.into_iter().flat_map(|batch| batch.parts).map(|p| (p.name.clone(), p)));
        let ledger = Ledger::new(&self.folder, owner, attempt);
        ledger.take_over(attempt)?;
        ledger.commit(checkpoint, &Vec::from_iter(parts.into_values()))
    }

    fn open(&self, context: &StageContext) -> Result<PartWriter> {
        self.roll_after.map_or(Ok(()), |age| age.require_positive("`roll_after`")).map_err(permanent)?;
        if self.folder.is_file() {
            return Err(permanent(format!("{} is a file, but the output needs a folder", self.folder.display())));
        }
        fs::create_dir_all(&self.folder).map_err(cannot("create", &self.folder))?;
        let attempt = context.attempt();
        // Only here is the uid known, which keeps two sinks of one job apart if they share a folder.
        let owner = xxh3_64_with_seed(context.uid().as_bytes(), attempt.lineage);
        let ledger = attempt.checkpointing.then(|| Ledger::new(&self.folder, owner, attempt));
        if let Some(ledger) = &ledger {
            ledger.take_over(attempt)?;
            ledger.discard_leftovers()?;
        }
        let token = RandomState::new().hash_one(std::process::id()) >> 16;
        Ok(PartWriter {
            prefix: format!("part-{}-{token:012x}-{}", context.now(), context.subtask().index),
            roll_after: self.roll_after.or((!attempt.checkpointing).then_some(minutes(1))),
            options: self.clone(),
            context: context.clone(),
            owner,
            ledger,
            started: 0,
            lines: Vec::new(),
            open: None,
            ended: Vec::new(),
        })
    }
}

struct OpenPart {
    /// Its `bytes` are those that have reached `file`.
    part: Part,
    path: PathBuf,
    file: File,
    ends_at: Option<Timestamp>,
}

pub struct PartWriter {
    options: PartFiles,
    roll_after: Option<Span>,
    context: StageContext,
    owner: u64,
    /// None in a job that takes no checkpoints.
    ledger: Option<Ledger>,
    prefix: String,
    started: u64,
    lines: Vec<u8>,
    open: Option<OpenPart>,
    /// Complete parts that no checkpoint has yet; without checkpoints, the last part until the job has succeeded.
    ended: Vec<Part>,
}

impl PartWriter {
    fn hidden_path(&self, part: &Part) -> PathBuf {
        match &self.ledger {
            Some(ledger) => ledger.hidden_path(part),
            None => self.options.folder.join(format!(".{}.pending", part.name)),
        }
    }

    #[cold]
    fn start_part(&mut self) -> Result {
        let name = format!("{}-{:06}.jsonl", self.prefix, self.started);
        let part = Part { name, generation: self.context.attempt().generation, bytes: 0, is_complete: false };
        let ends_at = self.roll_after.map(|age| self.context.now().saturating_add(age.as_millis()));
        let path = self.hidden_path(&part);
        let file = File::create_new(&path).map_err(cannot("create", &path))?;
        self.started += 1;
        self.open = Some(OpenPart { part, path, file, ends_at });
        Ok(())
    }

    fn write_out(&mut self, syncs: bool) -> Result {
        let Some(OpenPart { part, path, file, .. }) = &mut self.open else { return Ok(()) };
        file.write_all(&self.lines).map_err(cannot("write", path))?;
        part.bytes += self.lines.len() as u64;
        self.lines.clear();
        if syncs { file.sync_data().map_err(cannot("sync", path)) } else { Ok(()) }
    }

    fn end_part(&mut self) -> Result {
        self.write_out(true)?;
        self.ended.extend(self.open.take().map(|open| Part { is_complete: true, ..open.part }));
        Ok(())
    }

    fn roll(&mut self) -> Result {
        self.end_part()?;
        if self.ledger.is_none() { self.publish_ended() } else { Ok(()) }
    }

    fn publish_ended(&mut self) -> Result {
        while let Some(part) = self.ended.pop() {
            ledger::publish(&self.hidden_path(&part), &self.options.folder.join(&part.name))?;
        }
        ledger::sync_folder(&self.options.folder)
    }

    fn ends_at(&self) -> Option<Timestamp> {
        self.open.as_ref()?.ends_at
    }
}

impl<T: Serialize> SinkWriter<T> for PartWriter {
    type Prepared = PreparedParts;

    #[inline]
    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        formats::append(&mut formats::ToJson, &record, false, &mut self.lines)?;
        if self.open.is_none() {
            self.start_part()?;
        }
        let written = self.open.as_ref().map_or(0, |open| open.part.bytes);
        if written + self.lines.len() as u64 >= self.options.roll_at_bytes {
            return self.roll();
        }
        if self.lines.len() >= BLOCK_BYTES { self.write_out(false) } else { Ok(()) }
    }

    // Nobody reads a hidden part, so its buffer waits for `prepare`.
    fn flush(&mut self) -> Result<Poll<()>> {
        if self.ends_at().is_some_and(|end| end <= self.context.now()) {
            self.roll()?;
        }
        Ok(Poll::Ready(()))
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        self.ends_at().map(|end| end - 1)
    }

    fn prepare(&mut self, boundary: Boundary) -> Result<Option<PreparedParts>> {
        if boundary.is_last || self.roll_after.is_none() {
            self.end_part()?
        } else {
            self.write_out(true)?
        }
        let (Some(ledger), Some(checkpoint)) = (&self.ledger, boundary.checkpoint) else {
            return Ok(Some(PreparedParts { owner: self.owner, checkpoint: 0, parts: Vec::new() }));
        };
        let parts = Vec::from_iter(self.ended.drain(..).chain(self.open.iter().map(|open| open.part.clone())));
        if parts.is_empty() {
            return Ok(None);
        }
        ledger.sync()?;
        Ok(Some(PreparedParts { owner: self.owner, checkpoint: checkpoint.0, parts }))
    }

    fn commit(&mut self, mut prepared: PreparedParts) -> Result {
        prepared.parts.retain(|part| part.is_complete);
        match &self.ledger {
            None => self.publish_ended(),
            Some(_) if prepared.parts.is_empty() => Ok(()),
            Some(ledger) => ledger.commit(prepared.checkpoint, &prepared.parts),
        }
    }

    fn close(&mut self) -> Result {
        let open = self.open.take().map(|open| open.part);
        // With no checkpoints, no later run could commit or discard what is still hidden.
        let mut abandoned = self.ended.iter().chain(&open).filter(|_| self.ledger.is_none());
        abandoned.try_for_each(|part| ledger::remove(&self.hidden_path(part)))
    }
}
