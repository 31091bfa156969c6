//! What a manifest file holds. The names of these fields are part of the stored format.

use super::frames::{envelop, read_frames};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::frames::Version;
use millstream_core::key_files::{KeyFile, SavedRun, SavedRuns};
use millstream_core::key_groups::{KEY_GROUPS, KeyGroup};
use millstream_core::plan::StateSpec;
use millstream_core::{Result, Subtask, Timestamp, codec};
use millstream_io::storage::Place;
use millstream_runtime::report::GroupWatermarks;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

/// Counters above this are damage, so that adding to one cannot overflow.
const HIGHEST_COUNT: u64 = 1 << 60;
/// The same for the keys of one group, which are added up.
const MOST_KEYS: u64 = HIGHEST_COUNT / KEY_GROUPS as u64;

/// One entry of a folder's log: a checkpoint, or a run's claim to the folder, which repeats the checkpoint before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The process that wrote it.
    pub owner: u64,
    pub lineage: u64,
    pub generation: u64,
    pub is_savepoint: bool,
    /// The run started from this savepoint, and not from `checkpoint`.
    pub restoring: Option<String>,
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// The checkpoint is the job's last, and every sink has committed it.
    pub is_committed: bool,
}

/// Tells a checkpoint from all others, wherever it is copied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub lineage: u64,
    pub generation: u64,
    pub id: CheckpointId,
    /// Set in a savepoint that a program has written, to tell it from its original and from other edits of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub identity: Identity,
    pub taken_at: Timestamp,
    pub parallelism: usize,
    /// Every task had reached the end of its data.
    pub is_finished: bool,
    pub ancestry: Ancestry,
    pub stages: Vec<StageState>,
}

/// The one-time flags that have had their effect, so that the same command again resumes and does not repeat them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ancestry {
    pub restored: Option<Identity>,
    pub dropped: Vec<String>,
    /// The savepoints that the job took on its schedule and has not deleted, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scheduled: Vec<Identity>,
    /// The checkpoint that is being copied to a savepoint. After a crash, the next run deletes what is left of the copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copying: Option<Identity>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StageState {
    pub uid: String,
    pub name: String,
    pub spec: Option<StateSpec>,
    pub values: Vec<ByteBuf>,
    /// By the number of their input.
    pub in_flight: Vec<(usize, ByteBuf)>,
    /// One for each subtask, or none.
    pub keys: Vec<SubtaskKeys>,
    /// The same for the pages of large state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pages: Vec<SubtaskKeys>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SubtaskKeys {
    pub watermarks: GroupWatermarks,
    /// Applied in order. A set or delta with no entries has no file.
    pub files: Vec<KeyFile>,
    /// Set, in place of files, if the subtask kept keys on disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<SavedRuns>,
}

impl SubtaskKeys {
    /// Its files of entries, or its runs.
    pub fn all_files(&self) -> impl Iterator<Item = &KeyFile> {
        self.files.iter().chain(self.runs.iter().flat_map(|saved| &saved.runs).map(|run| &run.file))
    }

    fn fits(&self, groups: Range<usize>) -> bool {
        let watermarks = self.watermarks.0.iter().try_fold(0, |sum: usize, (run, _)| sum.checked_add(*run));
        let has_own_groups = |run: &SavedRun| groups.start <= run.groups.start && run.groups.end <= groups.end;
        let runs_fit = |saved: &SavedRuns| {
            let has_sound_counts = saved.keys.len() == groups.len() && saved.keys.iter().all(|&keys| keys < MOST_KEYS);
            self.files.is_empty() && has_sound_counts && saved.runs.iter().all(has_own_groups)
        };
        watermarks == Some(groups.len()) && self.runs.iter().all(runs_fit)
    }
}

impl StageState {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.in_flight.is_empty() && self.keys.is_empty() && self.pages.is_empty()
    }

    /// Only the subtasks that have pages report them.
    pub fn add_pages(&mut self, subtask: Subtask, pages: SubtaskKeys) {
        if pages.all_files().next().is_none() {
            return;
        }
        let none = |index| {
            let groups = KeyGroup::owned_by(Subtask { index, ..subtask }).len();
            SubtaskKeys { watermarks: GroupWatermarks(vec![(groups, Timestamp::MIN)]), files: Vec::new(), runs: None }
        };
        self.pages.extend((self.pages.len()..subtask.count).map(none));
        self.pages[subtask.index] = pages;
    }

    /// Whether release 0.1.0 could read it.
    fn fits_format_1(&self) -> bool {
        self.pages.is_empty() && self.keys.iter().all(|keys| keys.runs.is_none())
    }

    /// Each file once, though subtasks may share a run.
    pub fn files(&self) -> impl Iterator<Item = &KeyFile> {
        let mut seen = HashSet::new();
        self.keys.iter().chain(&self.pages).flat_map(SubtaskKeys::all_files).filter(move |file| seen.insert(file.name))
    }

    pub fn inline_bytes(&self) -> u64 {
        self.values
            .iter()
            .chain(self.in_flight.iter().map(|(_, records)| records))
            .map(|bytes| bytes.len() as u64)
            .sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files().fold(self.inline_bytes(), |sum, file| sum.saturating_add(file.digest.bytes))
    }

    fn covers_its_key_groups(&self) -> bool {
        [&self.keys, &self.pages].iter().all(|table| {
            let count = table.len();
            let covers = |(index, keys): (usize, &SubtaskKeys)| keys.fits(KeyGroup::owned_by(Subtask { index, count }));
            count <= KEY_GROUPS && table.iter().enumerate().all(covers)
        })
    }
}

impl Checkpoint {
    fn fits_format_1(&self) -> bool {
        let Ancestry { restored, scheduled, copying, .. } = &self.ancestry;
        let has_edit = restored.iter().chain([&self.identity]).any(|identity| identity.edit.is_some());
        !has_edit && scheduled.is_empty() && copying.is_none() && self.stages.iter().all(StageState::fits_format_1)
    }

    pub fn files(&self) -> impl Iterator<Item = &KeyFile> {
        self.stages.iter().flat_map(StageState::files)
    }
}

impl Manifest {
    pub fn name(number: u64) -> String {
        format!("manifest-{number:010}")
    }

    /// The place in the log of a file, if it is a manifest.
    pub fn number_of(name: &str) -> Option<u64> {
        let number = name.strip_prefix("manifest-")?.parse().ok();
        number.filter(|&number| number < HIGHEST_COUNT && Manifest::name(number) == name)
    }

    pub fn to_file(&self) -> Result<Vec<u8>> {
        let mut payload = Vec::new();
        codec::encode_into(self, &mut payload)?;
        let fits_format_1 = self.checkpoint.as_deref().is_none_or(Checkpoint::fits_format_1);
        envelop(&payload, if fits_format_1 { Version::Entries } else { Version::Runs })
    }

    pub fn read(place: Place<'_>) -> Result<Manifest> {
        let mut manifest = None;
        read_frames(place, &mut |payload| match manifest.replace(codec::decode::<Manifest>(payload)) {
            Some(_) => Err(place.damaged("something follows its end")),
            None => Ok(()),
        })?;
        let manifest =
            manifest.ok_or_else(|| place.damaged("it is cut short"))?.map_err(|error| place.damaged(error))?;
        if manifest.is_consistent() { Ok(manifest) } else { Err(place.damaged("its contents contradict each other")) }
    }

    fn is_consistent(&self) -> bool {
        self.generation < HIGHEST_COUNT
            && self.checkpoint.iter().all(|checkpoint| {
                let Identity { generation, id, .. } = checkpoint.identity;
                generation.max(id.0) < HIGHEST_COUNT && checkpoint.stages.iter().all(StageState::covers_its_key_groups)
            })
    }
}
