//! Writes a savepoint that no job has taken: a copy of another, in which the keys of some stages are replaced.

use super::frames::FrameWriter;
use super::manifest::{Ancestry, Checkpoint, Identity, Manifest, StageState, SubtaskKeys};
use super::{Stored, duplicates, savepoint};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::{KeyFile, KeyFileName, TableId, TableKind};
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::{StageId, StagePlan};
use millstream_core::{Result, Subtask, Timestamp};
use millstream_io::storage::{Place, Storage};
use millstream_runtime::report::GroupWatermarks;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A stage that the original lacks is saved as if so many subtasks had run it. Each worker that restores it then reads
/// little more than its share.
const SUBTASKS_OF_NEW_STAGE: usize = 16;
/// What one router holds for all subtasks together.
const ROUTED_BYTES: usize = 1 << 20;

/// A savepoint that is being written. It exists only once it is finished.
pub struct Rewrite {
    original: Option<Stored>,
    folder: Arc<dyn Storage>,
    checkpoint: Checkpoint,
    /// The files that are in the folder already.
    written: HashSet<KeyFileName>,
}

impl Rewrite {
    /// Without an original, the savepoint has only the stages that are added. It writes nothing yet.
    pub fn new(original: Option<Stored>, folder: Arc<dyn Storage>, now: Timestamp) -> Result<Rewrite> {
        let place = Place(&*folder, "");
        if !folder.list().map_err(|error| place.cannot("list", error))?.is_empty() {
            return Err(format!("{place} is not empty, and a savepoint needs a folder of its own").into());
        }
        let random = RandomState::new().hash_one(0);
        let mut checkpoint = match &original {
            Some(original) => Checkpoint::clone(&original.checkpoint),
            None => Checkpoint {
                identity: Identity { lineage: random, generation: 0, id: CheckpointId(0), edit: None },
                taken_at: now,
                parallelism: SUBTASKS_OF_NEW_STAGE,
                is_finished: false,
                ancestry: Ancestry::default(),
                stages: Vec::new(),
            },
        };
        if let Some(stage) = checkpoint.stages.iter().find(|stage| !stage.in_flight.is_empty()) {
            return Err(format!("records were in flight to `{}`; edit a savepoint instead", stage.uid).into());
        }
        checkpoint.identity.edit = Some(random);
        checkpoint.ancestry = Ancestry { dropped: checkpoint.ancestry.dropped, ..Ancestry::default() };
        Ok(Rewrite { original, folder, checkpoint, written: HashSet::new() })
    }

    /// The savepoint that it starts from.
    pub fn original(&self) -> Option<&Stored> {
        self.original.as_ref()
    }

    /// Adds a stage with no keys, or else gives the one that has its uid the layout of `stage`.
    pub fn declare(&mut self, stage: &StagePlan) -> Result {
        let (uid, name, spec) = (stage.uid.clone(), stage.label.to_string(), stage.state.clone());
        let Some(saved) = self.checkpoint.stages.iter_mut().find(|saved| saved.uid == uid) else {
            let (values, in_flight, keys, pages) = Default::default();
            self.checkpoint.stages.push(StageState { uid, name, spec, values, in_flight, keys, pages });
            return Ok(());
        };
        // The timers and the form of a window's keys follow from its layout, and only a restore converts those.
        let [old, new] = [&saved.spec, &spec].map(|spec| spec.as_ref().and_then(|spec| window_of(&spec.layout)));
        if old != new {
            let cause = "only its key and its aggregates can change here; change the rest of a window when you restore";
            return Err(format!("`{uid}` is another window than was saved, and {cause}").into());
        }
        saved.spec = spec;
        Ok(())
    }

    /// The means to write one table of a stage anew, on any one thread.
    pub fn writer(&self, uid: &str, kind: TableKind) -> Result<impl FnOnce() -> StageWriter + Send + use<>> {
        let index = self.checkpoint.stages.iter().position(|stage| stage.uid == uid).ok_or("the stage is unknown")?;
        let (stage, folder) = (&self.checkpoint.stages[index], Arc::clone(&self.folder));
        let saved = if kind == TableKind::Keys { &stage.keys } else { &stage.pages };
        let count = if saved.is_empty() { SUBTASKS_OF_NEW_STAGE } else { saved.len() };
        let part = |subtask: usize| {
            let groups = KeyGroup::owned_by(Subtask { index: subtask, count }).len();
            let none = GroupWatermarks(vec![(groups, Timestamp::MIN)]);
            // No attempt has generation 0, and stages keep their places, so no file that is copied has this name.
            let name = KeyFileName::new(0, CheckpointId(0), TableId { stage: StageId(index), subtask, kind }, None);
            (name, saved.get(subtask).map_or(none, |keys| keys.watermarks.clone()))
        };
        let parts = Vec::from_iter((0..count).map(part));
        Ok(move || {
            let parts = parts.into_iter().map(|(name, watermarks)| Part { name, watermarks, file: None, keys: 0 });
            StageWriter { stage: index, kind, folder, parts: parts.collect() }
        })
    }

    /// The number of subtasks that the keys of a stage are divided among.
    pub fn subtasks(&self, uid: &str) -> usize {
        let saved = self.checkpoint.stages.iter().find(|stage| stage.uid == uid).map(|stage| stage.keys.len());
        saved.filter(|&count| count > 0).unwrap_or(SUBTASKS_OF_NEW_STAGE)
    }

    /// Puts a finished table in place of the original's.
    pub fn install(&mut self, table: WrittenTable) {
        self.written.extend(table.subtasks.iter().flat_map(|keys| &keys.files).map(|file| file.name));
        let stage = &mut self.checkpoint.stages[table.stage];
        *(if table.kind == TableKind::Keys { &mut stage.keys } else { &mut stage.pages }) = table.subtasks;
    }

    /// Copies all else from the original, and returns where the savepoint is.
    pub fn finish(&self) -> Result<String> {
        if let Some(original) = &self.original {
            for file in self.checkpoint.files().filter(|file| !self.written.contains(&file.name)) {
                savepoint::copy_file(file, &*original.storage, &*self.folder, &AtomicBool::new(false))?;
            }
        }
        let Identity { lineage, generation, .. } = self.checkpoint.identity;
        let (checkpoint, restoring) = (Some(Arc::new(self.checkpoint.clone())), None);
        let manifest =
            Manifest { owner: 0, lineage, generation, is_savepoint: true, restoring, checkpoint, is_committed: false };
        savepoint::publish_in(Arc::clone(&self.folder), manifest)
    }

    /// Deletes what has been written, unless the savepoint is finished. The folder was empty, so all of it is that.
    pub fn discard(&self) {
        let names = self.folder.list().unwrap_or_default();
        if !names.iter().any(|name| Stored::is_manifest(name)) {
            // What this leaves is no savepoint, and the next try says that the folder is not empty.
            for name in names.iter().filter(|name| KeyFileName::generation_of(name).is_some()) {
                let _ = self.folder.delete(name);
            }
        }
    }
}

/// What a window's layout says apart from its aggregates.
fn window_of(layout: &str) -> Option<(&str, &str)> {
    let (contents, windows) = layout.split_once(" of windows ")?;
    Some((contents.split_once(" (").map_or(contents, |(form, _)| form), windows))
}

/// Entries of one subtask, as a frame holds them.
pub struct Chunk {
    subtask: usize,
    bytes: Vec<u8>,
    keys: u64,
}

/// Gathers entries by the subtask that owns them.
pub struct KeyRouter(Vec<Chunk>);

impl KeyRouter {
    /// One that holds nothing yet.
    pub fn new(subtasks: usize) -> KeyRouter {
        KeyRouter((0..subtasks).map(|subtask| Chunk { subtask, bytes: Vec::new(), keys: 0 }).collect())
    }

    /// Adds an entry, and gives the chunk that it fills.
    pub fn add(&mut self, group: KeyGroup, entry: &[u8]) -> Result<Option<Chunk>> {
        let length = u32::try_from(entry.len()).map_err(|_| "the state of one key is above 4 GiB")?;
        let subtasks = self.0.len();
        let chunk = &mut self.0[group.owner(subtasks)];
        chunk.bytes.extend(length.to_le_bytes());
        chunk.bytes.extend_from_slice(entry);
        chunk.keys += 1;
        Ok((chunk.bytes.len() >= ROUTED_BYTES / subtasks).then(|| chunk.take()))
    }

    /// The chunks that are not full.
    pub fn rest(&mut self) -> impl Iterator<Item = Chunk> {
        self.0.iter_mut().filter(|chunk| chunk.keys > 0).map(Chunk::take)
    }
}

impl Chunk {
    fn take(&mut self) -> Chunk {
        Chunk { subtask: self.subtask, bytes: std::mem::take(&mut self.bytes), keys: std::mem::take(&mut self.keys) }
    }
}

struct Part {
    name: KeyFileName,
    watermarks: GroupWatermarks,
    file: Option<FrameWriter>,
    keys: u64,
}

/// Writes one table of a stage, as one file for each subtask.
pub struct StageWriter {
    stage: usize,
    kind: TableKind,
    folder: Arc<dyn Storage>,
    parts: Vec<Part>,
}

/// What [`Rewrite::install`] takes.
pub struct WrittenTable {
    stage: usize,
    kind: TableKind,
    subtasks: Vec<SubtaskKeys>,
    /// The encoding of a key that was written more than once.
    pub duplicate: Option<Vec<u8>>,
}

impl StageWriter {
    /// Adds entries to their subtask's file.
    pub fn write(&mut self, chunk: &Chunk) -> Result {
        let part = &mut self.parts[chunk.subtask];
        part.keys += chunk.keys;
        let file = match &mut part.file {
            Some(file) => file,
            none => none.insert(FrameWriter::create(&*self.folder, part.name)?),
        };
        file.write(&*self.folder, &chunk.bytes)
    }

    /// Makes the files durable, and reads them back.
    pub fn finish(self) -> Result<WrittenTable> {
        let mut table = WrittenTable { stage: self.stage, kind: self.kind, subtasks: Vec::new(), duplicate: None };
        for Part { name, watermarks, file, keys } in self.parts {
            let file = file.map(|file| file.finish(&*self.folder)).transpose()?.map(|digest| KeyFile { name, digest });
            if let Some(file) = file.as_ref().filter(|_| table.duplicate.is_none()) {
                table.duplicate = duplicates::find(&*self.folder, file, keys)?;
            }
            table.subtasks.push(SubtaskKeys { watermarks, files: Vec::from_iter(file), runs: None });
        }
        Ok(table)
    }
}
