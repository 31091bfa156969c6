//! The keys of one stage in a savepoint, as a source. Each subtask that saved keys is a split.
//!
//! Storage may block, so a thread for each open split reads ahead, by a few chunks.

use super::key_state::{KeyState, SavedForm};
use crate::inspect::excerpt;
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use millstream_core::codec::raw::KeyEntry;
use millstream_core::key_files::TableKind;
use millstream_core::plan::SourceProperties;
use millstream_core::{Key, Permanent, Result};
use millstream_engine::checkpoint::StoredStage;
use millstream_io::source::{Read, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::task::Waker;

const CHUNK_BYTES: usize = 128 << 10;
const CHUNKS_AHEAD: usize = 2;

/// Encoded entries, back to back, with the length of each. An empty chunk ends a split.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    lengths: VecDeque<usize>,
}

/// A bounded source of the keys of one stage, made by [`Savepoint`](super::Savepoint).
#[derive(Debug)]
pub struct StateSource<K, S>(StoredStage, PhantomData<fn() -> (K, S)>);

impl<K: Key, S: SavedForm> StateSource<K, S> {
    pub(super) fn new(stage: StoredStage) -> Result<Self> {
        KeyState::<K, S>::check(stage.uid(), stage.spec())?;
        if stage.subtasks(TableKind::Keys) == 0 {
            return Err(
                format!("`{}` has not saved its state key by key, so it can only be copied", stage.uid()).into()
            );
        }
        Ok(StateSource(stage, PhantomData))
    }
}

impl<K: Key, S: SavedForm> Source for StateSource<K, S> {
    type Record = KeyState<K, S>;
    type Reader = StateReader<K, S>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new(format!("saved state `{}`", self.0.uid())).bounded(true).replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok((0..self.0.subtasks(TableKind::Keys)).map(|subtask| SplitId(subtask.to_string())).collect())
    }

    fn open(&self, split: &SplitId, position: Option<u64>, context: &StageContext) -> Result<Self::Reader> {
        let (stage, subtask, taken) = (self.0.clone(), split.0.parse()?, position.unwrap_or(0));
        let ((sender, chunks), waker) = (bounded(CHUNKS_AHEAD), context.waker().clone());
        std::thread::Builder::new().name("millstream-state-source".into()).spawn(move || {
            let outcome = read_ahead(&stage, subtask, taken, &sender, &waker);
            let _ = sender.send(outcome.map(|()| Chunk::default()));
            waker.wake();
        })?;
        let (uid, waits) = (self.0.uid().to_owned(), context.run_mode().is_stepped);
        Ok(StateReader { uid, chunks, chunk: Chunk::default(), offset: 0, taken, waits, types: PhantomData })
    }
}

fn read_ahead(
    stage: &StoredStage,
    subtask: usize,
    skipped: u64,
    sender: &Sender<Result<Chunk>>,
    waker: &Waker,
) -> Result {
    let (mut chunk, mut seen) = (Chunk::default(), 0);
    let send = |chunk| sender.send(Ok(chunk)).map(|()| waker.wake_by_ref()).map_err(|_| "the reader is gone".into());
    stage.read_subtask(TableKind::Keys, subtask, &mut |entry| {
        seen += 1;
        if seen > skipped {
            chunk.bytes.extend_from_slice(entry);
            chunk.lengths.push_back(entry.len());
        }
        if chunk.bytes.len() >= CHUNK_BYTES { send(std::mem::take(&mut chunk)) } else { Ok(()) }
    })?;
    if chunk.lengths.is_empty() { Ok(()) } else { send(chunk) }
}

/// The reader of one split.
pub struct StateReader<K, S> {
    uid: String,
    chunks: Receiver<Result<Chunk>>,
    chunk: Chunk,
    /// Where the next entry starts in the chunk.
    offset: usize,
    taken: u64,
    /// The test driver and the simulator cannot be woken by another thread.
    waits: bool,
    types: PhantomData<fn() -> (K, S)>,
}

impl<K: Key, S: SavedForm> SplitReader for StateReader<K, S> {
    type Record = KeyState<K, S>;
    type Position = u64;

    fn read(&mut self) -> Result<Read<KeyState<K, S>>> {
        loop {
            let Some(length) = self.chunk.lengths.pop_front() else {
                (self.chunk, self.offset) = match self.chunks.try_recv() {
                    Err(TryRecvError::Empty) if self.waits => (self.chunks.recv()??, 0),
                    Err(TryRecvError::Empty) => return Ok(Read::Pending),
                    received => (received??, 0),
                };
                if self.chunk.lengths.is_empty() {
                    return Ok(Read::End);
                }
                continue;
            };
            (self.offset, self.taken) = (self.offset + length, self.taken + 1);
            if let Some(entry) = KeyEntry::parse(&self.chunk.bytes[self.offset - length..self.offset])? {
                return KeyState::read(entry).map(Read::Record).or_else(|error| {
                    let (key, wanted) = (excerpt(entry.key)?, std::any::type_name::<S>());
                    let cause = format!("the state of the key {key} in `{}` is no `{wanted}`: {error}", self.uid);
                    Err(Permanent(cause.into()).into())
                });
            }
        }
    }

    fn position(&self) -> u64 {
        self.taken
    }

    fn is_behind(&self) -> bool {
        true
    }

    /// Opening it again would read all entries before its position again.
    fn reopens_cheaply(&self) -> bool {
        false
    }
}
