//! Writes the keys of one stage to a new savepoint.
//!
//! The subtasks hand chunks to one thread, which owns the stage's files. The commit of the last subtask of the last sink
//! finishes the savepoint. The job has ended by then, so nothing else waits for that worker.

use super::key_state::{KeyState, SavedForm};
use crate::inspect::excerpt;
use crossbeam_channel::{Sender, bounded};
use millstream_core::codec::raw::{Item, KeyEntry};
use millstream_core::key_files::TableKind;
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_core::{BoxError, Key, Permanent, Result, Timestamp, lock};
use millstream_engine::checkpoint::{Chunk, KeyRouter, Rewrite, WrittenTable};
use millstream_io::sink::{Boundary, Sink, SinkWriter};
use millstream_runtime::StageContext;
use millstream_state::collections::SavedPage;
use std::collections::{BTreeMap, HashSet};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

const CHUNKS_AHEAD: usize = 8;

/// What the sinks of one savepoint share.
pub(super) struct Draft {
    pub rewrite: Rewrite,
    /// By uid. A stage leaves when it has been written.
    unwritten: BTreeMap<String, Option<Writing>>,
    has_run: bool,
}

struct Writing {
    chunks: Sender<Chunk>,
    thread: JoinHandle<Result<WrittenTable>>,
    writers_left: usize,
    /// The keys with map or list state that have been written.
    owners: HashSet<Vec<u8>>,
}

fn permanent(cause: impl Into<BoxError>) -> BoxError {
    Permanent(cause.into()).into()
}

impl Draft {
    pub fn new(rewrite: Rewrite) -> Draft {
        Draft { rewrite, unwritten: BTreeMap::new(), has_run: false }
    }

    fn start(&mut self, uid: &str, writers: usize) -> Result<Sender<Chunk>> {
        let stage = self.unwritten.get_mut(uid).filter(|_| !self.has_run);
        let stage = stage.ok_or_else(|| permanent("its savepoint belongs to an earlier run"))?;
        if let Some(writing) = stage {
            return Ok(writing.chunks.clone());
        }
        let (make_writer, (chunks, received)) = (self.rewrite.writer(uid, TableKind::Keys)?, bounded(CHUNKS_AHEAD));
        let thread = std::thread::Builder::new().name("millstream-state-sink".into()).spawn(move || {
            let mut writer = make_writer();
            received.iter().try_for_each(|chunk| writer.write(&chunk)).and_then(|()| writer.finish())
        })?;
        Ok(stage.insert(Writing { chunks, thread, writers_left: writers, owners: HashSet::new() }).chunks.clone())
    }

    /// One writer has sent all its chunks, and has dropped its sender.
    fn commit(&mut self, uid: &str, owners: HashSet<Vec<u8>>) -> Result {
        let Some(Some(writing)) = self.unwritten.get_mut(uid) else { return Ok(()) };
        writing.owners.extend(owners);
        writing.writers_left -= 1;
        if writing.writers_left > 0 {
            return Ok(());
        }
        if let Some(Writing { chunks, thread, owners, .. }) = self.unwritten.remove(uid).flatten() {
            drop(chunks);
            let table = thread.join().map_err(|_| "the storage panicked")??;
            if let Some(key) = &table.duplicate {
                return Err(permanent(format!("the key {} has come more than once", excerpt(Item(key))?)));
            }
            self.rewrite.install(table);
            self.keep_collections_of(uid, &owners)?;
        }
        match self.unwritten.iter().find(|(_, writing)| writing.is_none()) {
            Some((other, _)) => Err(permanent(format!("the sink for `{other}` in its savepoint is not in this job"))),
            None if self.unwritten.is_empty() => self.rewrite.finish().map(drop),
            None => Ok(()),
        }
    }

    /// The map and list state of a key that was left out would otherwise come back with the key's next record.
    fn keep_collections_of(&mut self, uid: &str, owners: &HashSet<Vec<u8>>) -> Result {
        let stage = self.rewrite.original().and_then(|original| original.stage(uid).ok());
        let is_process = |layout: &str| layout.starts_with("state") && layout.contains("timers");
        let stage = stage.filter(|stage| stage.spec().is_some_and(|spec| is_process(&spec.layout)));
        let subtasks = stage.as_ref().map_or(0, |stage| stage.subtasks(TableKind::Pages));
        let (mut router, mut writer) = (KeyRouter::new(subtasks), self.rewrite.writer(uid, TableKind::Pages)?());
        let mut without_pages = HashSet::<&[u8]>::from_iter(owners.iter().map(Vec::as_slice));
        let Some(stage) = stage.filter(|_| subtasks > 0) else { return Ok(()) };
        stage.read(TableKind::Pages, &mut |bytes| {
            let page = KeyEntry::parse(bytes)?.map(SavedPage::of).transpose()?.flatten();
            let Some(page) = page.filter(|page| owners.contains(page.owner().0)) else { return Ok(()) };
            without_pages.remove(page.owner().0);
            router.add(KeyGroup::with_hash(page.owner_hash()), bytes)?.map_or(Ok(()), |chunk| writer.write(&chunk))
        })?;
        if let Some(key) = without_pages.iter().next() {
            let key = excerpt(Item(key))?;
            return Err(permanent(format!(
                "the key {key} was another, and map and list state cannot move between keys"
            )));
        }
        router.rest().try_for_each(|chunk| writer.write(&chunk))?;
        self.rewrite.install(writer.finish()?);
        Ok(())
    }

    /// Every writer has been dropped, so each thread ends.
    fn end_run(&mut self) {
        let writing = Vec::from_iter(self.unwritten.values_mut().filter_map(Option::take));
        for Writing { chunks, thread, .. } in writing {
            drop(chunks);
            let _ = thread.join();
        }
        self.has_run = true;
        self.rewrite.discard();
    }
}

/// Takes a [`KeyState`] for each key of one stage. [`NewSavepoint`](super::NewSavepoint) makes it.
pub struct StateSink<K, S> {
    draft: Arc<Mutex<Draft>>,
    uid: String,
    types: PhantomData<fn(K, S)>,
}

impl<K, S> StateSink<K, S> {
    pub(super) fn new(draft: &Arc<Mutex<Draft>>, uid: &str) -> Result<Self> {
        if lock(draft).unwritten.insert(uid.into(), None).is_some() {
            return Err(format!("`{uid}` has a sink already").into());
        }
        Ok(StateSink { draft: Arc::clone(draft), uid: uid.into(), types: PhantomData })
    }
}

impl<K: Key, S: SavedForm> Sink<KeyState<K, S>> for StateSink<K, S> {
    type Writer = StateWriter;

    fn properties(&self) -> SinkProperties {
        let (description, draft) = (format!("new savepoint, state `{}`", self.uid), Arc::clone(&self.draft));
        SinkProperties::new(description, Guarantee::AtLeastOnce).with_run_end(move || lock(&draft).end_run())
    }

    fn open(&self, context: &StageContext) -> Result<StateWriter> {
        if context.attempt().checkpointing || context.process().count > 1 {
            return Err(permanent(
                "it writes a savepoint in one go, so its job cannot have --checkpoint-dir or --hosts",
            ));
        }
        let mut draft = lock(&self.draft);
        let chunks = Some(draft.start(&self.uid, context.subtask().count)?);
        let router = KeyRouter::new(draft.rewrite.subtasks(&self.uid));
        Ok(StateWriter {
            draft: Arc::clone(&self.draft),
            uid: self.uid.clone(),
            router,
            chunks,
            owners: HashSet::new(),
        })
    }
}

/// The writer of one subtask. It waits for the storage, since its job has nothing else to answer.
pub struct StateWriter {
    draft: Arc<Mutex<Draft>>,
    uid: String,
    router: KeyRouter,
    /// Until its input has ended.
    chunks: Option<Sender<Chunk>>,
    owners: HashSet<Vec<u8>>,
}

impl StateWriter {
    /// A thread that no longer takes chunks has failed, and says why.
    fn send(&mut self, chunk: Chunk) -> Result {
        if self.chunks.as_ref().is_some_and(|chunks| chunks.send(chunk).is_ok()) {
            return Ok(());
        }
        let writing = lock(&self.draft).unwritten.get_mut(&self.uid).and_then(Option::take);
        let failure = writing.and_then(|writing| writing.thread.join().ok()?.err());
        Err(failure.unwrap_or_else(|| "the savepoint cannot be written".into()))
    }
}

impl<K: Key, S: SavedForm> SinkWriter<KeyState<K, S>> for StateWriter {
    type Prepared = ();

    fn write(&mut self, state: KeyState<K, S>, _: Option<Timestamp>) -> Result {
        let Some(entry) = state.encode()? else { return Ok(()) };
        if state.has_collections() {
            self.owners.insert(state.encoded_key()?);
        }
        self.router.add(KeyGroup::of(&state.key), &entry)?.map_or(Ok(()), |chunk| self.send(chunk))
    }

    fn prepare(&mut self, _: Boundary) -> Result<Option<()>> {
        Vec::from_iter(self.router.rest()).into_iter().try_for_each(|chunk| self.send(chunk))?;
        self.chunks = None;
        Ok(Some(()))
    }

    fn commit(&mut self, (): ()) -> Result {
        lock(&self.draft).commit(&self.uid, std::mem::take(&mut self.owners))
    }
}
