//! Works out a subtask's share of a source's splits from their listing and from what a checkpoint holds of them.
//!
//! The positions are set aside meanwhile, so that this code is compiled once and not for each source.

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

impl Assignment<PositionIndex> {
    fn finish(&mut self, split: SavedSplit<PositionIndex>) {
        self.finished.push(Finished { id: split.id, watermark: split.watermark });
    }
}

/// Where a split's position is among the [`Positions`].
struct PositionIndex(usize);

struct Positions<Position>(Vec<Option<Position>>);

impl<Position> Positions<Position> {
    fn take_from(saved: Vec<SavedSplit<Position>>) -> (Self, Vec<SavedSplit<PositionIndex>>) {
        let (mut positions, mut splits) = (Vec::new(), Vec::new());
        for SavedSplit { id, position, watermark, has_ended } in saved {
            let index = position.is_some().then_some(PositionIndex(positions.len()));
            positions.push(position);
            splits.push(SavedSplit { id, position: index, watermark, has_ended });
        }
        (Positions(positions), splits)
    }

    fn put_back(mut self, assignment: Assignment<PositionIndex>) -> Assignment<Position> {
        let mut all = Vec::with_capacity(assignment.work.len());
        for work in assignment.work {
            all.push(match work {
                Work::Split { split, size } => Work::Split { split: self.complete(split), size },
                Work::Sequence { name, first, sequence } => {
                    let mut own = VecDeque::with_capacity(sequence.own.len());
                    for Waiting { place, size, split } in sequence.own {
                        own.push_back(Waiting { place, size, split: self.complete(split) });
                    }
                    Work::Sequence { name, first, sequence: Sequence { own, unclaimed: sequence.unclaimed } }
                }
            });
        }
        Assignment { work: all, finished: assignment.finished }
    }

    fn complete(&mut self, split: SavedSplit<PositionIndex>) -> SavedSplit<Position> {
        let SavedSplit { id, position, watermark, has_ended } = split;
        SavedSplit { id, position: position.and_then(|index| self.0[index.0].take()), watermark, has_ended }
    }
}

/// What an assignment asks of a source.
trait SplitFacts {
    fn sequence<'a>(&self, split: &'a SplitId) -> Option<&'a str>;

    fn size(&self, split: &SplitId) -> u64;
}

impl<S: Source> SplitFacts for S {
    fn sequence<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        self.sequence_of(split)
    }

    fn size(&self, split: &SplitId) -> u64 {
        self.size_of(split)
    }
}

/// The sequences of this process, by the place of their first splits in the listing.
#[derive(Default)]
struct Sequences(Mutex<HashMap<usize, Arc<Mutex<Unclaimed>>>>);

type SavedByName = BTreeMap<SplitId, SavedSplit<PositionIndex>>;

fn by_name(saved: Vec<SavedSplit<PositionIndex>>) -> SavedByName {
    saved.into_iter().map(|split| (split.id.clone(), split)).collect()
}

/// Cuts a listing into its sequences and its single splits.
fn runs<'a>(source: &dyn SplitFacts, listing: &'a [SplitId]) -> impl Iterator<Item = &'a [SplitId]> {
    listing.chunk_by(|a, b| source.sequence(a).is_some_and(|sequence| source.sequence(b) == Some(sequence)))
}

/// The splits of a run as they were saved, each with at least the watermark of those before it.
fn resume(run: &[SplitId], saved: &mut SavedByName) -> impl Iterator<Item = SavedSplit<PositionIndex>> {
    let mut watermark = Timestamp::MIN;
    run.iter().map(move |id| {
        let split = saved.remove(id).unwrap_or_else(|| SavedSplit::unread(id.clone()));
        watermark = watermark.max(split.watermark);
        SavedSplit { watermark, ..split }
    })
}

fn sequence_name(source: &dyn SplitFacts, split: &SplitId) -> SplitId {
    SplitId(source.sequence(split).unwrap_or(&split.0).to_owned())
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
    let (positions, saved) = Positions::take_from(saved);
    Ok(positions.put_back(share_out(source, &listing, saved, (assigner, share), progress, context)?))
}

fn share_out(
    source: &dyn SplitFacts,
    listing: &[SplitId],
    saved: Vec<SavedSplit<PositionIndex>>,
    (assigner, share): (&SplitAssigner, Subtask),
    progress: &mut Share,
    context: &StageContext,
) -> Result<Assignment<PositionIndex>> {
    let (mut saved, sequences) = (by_name(saved), context.shared::<Sequences>());
    let (mut is_mine, mut is_of_this_process) = (in_turn(share), in_turn(assigner.process_share));
    let mut assignment = Assignment { work: Vec::new(), finished: Vec::new() };
    let (mut ended, mut first_place) = (Vec::new(), 0);
    let mut measure = |split: &SplitId| {
        let size = source.size(split);
        progress.add(0, size);
        size
    };
    for run in runs(source, listing) {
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
        let size = source.size(&split.id);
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
    let (positions, saved) = Positions::take_from(saved);
    positions.put_back(in_saved_order(source, listing, saved, context))
}

fn in_saved_order(
    source: &dyn SplitFacts,
    listing: &[SplitId],
    saved: Vec<SavedSplit<PositionIndex>>,
    context: &StageContext,
) -> Assignment<PositionIndex> {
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
