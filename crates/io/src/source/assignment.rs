//! Works out a subtask's share of a source's splits from their listing and from what a checkpoint holds of them.

use super::assigner::SplitAssigner;
use super::sequence::{Sequence, Unclaimed, Waiting};
use super::split::SavedSplit;
use super::splits::Position;
use super::{Source, SplitId};
use millstream_core::progress::Share;
use millstream_core::{Permanent, Result, Subtask, Timestamp, lock};
use millstream_runtime::StageContext;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

/// What takes turns in a subtask.
pub(super) enum Work<Position> {
    Split { split: SavedSplit<Position>, size: u64 },
    Sequence { name: SplitId, first: SplitId, sequence: Sequence<Position> },
}

impl<Position> Work<Position> {
    pub fn first_split(&self) -> &SplitId {
        match self {
            Work::Split { split, .. } => &split.id,
            Work::Sequence { first, .. } => first,
        }
    }
}

/// A split that has ended, and is remembered so that it is not read again.
pub(super) struct Finished {
    pub id: SplitId,
    pub watermark: Timestamp,
}

pub(super) struct Assignment<Position> {
    pub work: Vec<Work<Position>>,
    pub finished: Vec<Finished>,
}

impl<Position> Assignment<Position> {
    fn finish(&mut self, split: SavedSplit<Position>) {
        self.finished.push(Finished { id: split.id, watermark: split.watermark });
    }
}

/// The sequences of this process, by the place of their first splits in the listing.
#[derive(Default)]
struct Sequences(Mutex<HashMap<usize, Arc<Mutex<Unclaimed>>>>);

type SavedByName<Position> = BTreeMap<SplitId, SavedSplit<Position>>;

fn by_name<Position>(saved: Vec<SavedSplit<Position>>) -> SavedByName<Position> {
    saved.into_iter().map(|split| (split.id.clone(), split)).collect()
}

/// Cuts a listing into its sequences and its single splits.
fn runs<'a>(source: &impl Source, listing: &'a [SplitId]) -> impl Iterator<Item = &'a [SplitId]> {
    listing.chunk_by(|a, b| source.sequence_of(a).is_some_and(|sequence| source.sequence_of(b) == Some(sequence)))
}

/// The splits of a run as they were saved, each with at least the watermark of those before it.
fn resume<Position>(run: &[SplitId], saved: &mut SavedByName<Position>) -> impl Iterator<Item = SavedSplit<Position>> {
    let mut watermark = Timestamp::MIN;
    run.iter().map(move |id| {
        let split = saved.remove(id).unwrap_or_else(|| SavedSplit::unread(id.clone()));
        watermark = watermark.max(split.watermark);
        SavedSplit { watermark, ..split }
    })
}

fn sequence_name(source: &impl Source, split: &SplitId) -> SplitId {
    SplitId(source.sequence_of(split).unwrap_or(&split.0).to_owned())
}

/// Returns a function that says, call by call, whether the turn is that of `player`.
fn in_turn(player: Subtask) -> impl FnMut() -> bool {
    let mut turns = (0..player.count).cycle();
    move || turns.next() == Some(player.index)
}

/// Assigns the splits of a source that lists them once. The unread splits of a sequence go to the processes in turn, and
/// all others to the subtasks.
pub(super) fn assign<S: Source>(
    source: &S,
    saved: Vec<SavedSplit<Position<S>>>,
    (assigner, share): (&SplitAssigner, Subtask),
    progress: &mut Share,
    context: &StageContext,
) -> Result<Assignment<Position<S>>> {
    let listing = assigner.list(source, saved.iter().map(|split| &split.id), context)?;
    let (mut saved, sequences) = (by_name(saved), context.shared::<Sequences>());
    let (mut is_mine, mut is_of_this_process) = (in_turn(share), in_turn(assigner.process_share));
    let mut assignment = Assignment { work: Vec::new(), finished: Vec::new() };
    let (mut ended, mut first_place) = (Vec::new(), 0);
    let mut measure = |split: &SplitId| {
        let size = source.size_of(split);
        progress.add(0, size);
        size
    };
    for run in runs(source, &listing) {
        let (mut own, mut unread) = (VecDeque::new(), Vec::new());
        for (place, split) in resume(run, &mut saved).enumerate() {
            if split.has_ended {
                ended.push(split);
            } else if run.len() > 1 && split.position.is_none() {
                unread.extend(is_of_this_process().then_some((place, split)));
            } else if is_mine() {
                own.push_back(Waiting { place, size: measure(&split.id), split });
            }
        }
        if run.len() == 1 {
            assignment.work.extend(own.pop_front().map(|own| Work::Split { split: own.split, size: own.size }));
        } else if !(own.is_empty() && unread.is_empty()) {
            let waiting = |(place, SavedSplit { id, watermark, .. })| Waiting {
                place,
                size: measure(&id),
                split: SavedSplit { watermark, ..SavedSplit::unread(id) },
            };
            let share = || Unclaimed::new(unread.into_iter().map(waiting).collect());
            let unclaimed = Some(Arc::clone(lock(&sequences.0).entry(first_place).or_insert_with(share)));
            let name = sequence_name(source, &run[0]);
            assignment.work.push(Work::Sequence { name, first: run[0].clone(), sequence: Sequence { own, unclaimed } });
        }
        first_place += run.len();
    }
    if let Some(lost) = saved.values().find(|split| split.position.is_some()) {
        let cause = format!("`{}` was partly read at the checkpoint, but is no longer among the inputs", lost.id);
        return Err(Permanent(cause.into()).into());
    }
    // A finished split is remembered while it is away, or it would be read again when it came back.
    ended.extend(saved.into_values().filter(|split| split.has_ended));
    for split in ended.into_iter().filter(|_| is_mine()) {
        let size = source.size_of(&split.id);
        progress.add(size, size);
        assignment.finish(split);
    }
    Ok(assignment)
}

/// Takes up the splits of a source that discovers them, where all in `listing` and `saved` are this subtask's. Those
/// that were saved keep their order, and come first.
pub(super) fn take_up<S: Source>(
    source: &S,
    listing: &[SplitId],
    saved: Vec<SavedSplit<Position<S>>>,
    context: &StageContext,
) -> Assignment<Position<S>> {
    let order: HashMap<_, _> = saved.iter().enumerate().map(|(index, split)| (split.id.clone(), index)).collect();
    let mut assignment = Assignment { work: Vec::new(), finished: Vec::new() };
    let mut saved = by_name(saved);
    for run in runs(source, listing) {
        let mut own = VecDeque::new();
        for (place, split) in resume(run, &mut saved).enumerate() {
            if split.has_ended { assignment.finish(split) } else { own.push_back(Waiting { place, size: 0, split }) }
        }
        assignment.work.extend(match own.len() {
            0 | 1 => own.pop_front().map(|own| Work::Split { split: own.split, size: 0 }),
            _ => Some(Work::Sequence {
                name: sequence_name(source, &run[0]),
                first: run[0].clone(),
                sequence: Sequence { own, unclaimed: None },
            }),
        });
    }
    let mut lost = HashSet::new();
    for split in saved.into_values() {
        if split.has_ended {
            assignment.finish(split);
        } else if split.position.is_some() {
            assignment.work.push(Work::Split { split, size: 0 });
        } else if let name = sequence_name(source, &split.id)
            && lost.insert(name.clone())
        {
            context
                .warn(format_args!("`{name}` had not been read at the checkpoint, and is no longer among the inputs"));
        }
    }
    assignment.work.sort_by_cached_key(|work| {
        let first = match work {
            Work::Split { split, .. } => Some(&split.id),
            Work::Sequence { sequence, .. } => sequence.own_names().next(),
        };
        first.and_then(|id| order.get(id)).copied().unwrap_or(usize::MAX)
    });
    assignment
}
