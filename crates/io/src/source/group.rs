//! What the subtasks of a source that discovers splits share: the latest change of its listing, and one watermark.
//!
//! A watermark cannot go back, and a new split may go to any subtask. So none may emit more than the slowest has
//! reached, and none may emit anything new until all have taken their splits from the latest change. A subtask takes
//! the lock once after each turn.

use super::known::Change;
use millstream_core::{Status, Timestamp, lock};
use millstream_runtime::StageContext;
use millstream_runtime::context::{Publisher, Subscriber, Subscription};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// How far a subtask is, or several together. Changes are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GroupProgress {
    /// All have taken this change.
    taken: u64,
    /// Some have been offered this one.
    offered: u64,
    /// Some split holds time back.
    is_active: bool,
    /// That of the slowest such split, or else the highest of all.
    watermark: Timestamp,
}

impl GroupProgress {
    const OPENING: GroupProgress = GroupProgress { taken: 0, offered: 1, is_active: true, watermark: Timestamp::MIN };
    /// It makes no difference to a merge.
    const ENDED: GroupProgress =
        GroupProgress { taken: u64::MAX, offered: 0, is_active: false, watermark: Timestamp::MIN };

    fn merge(self, other: GroupProgress) -> GroupProgress {
        let watermark = match (self.is_active, other.is_active) {
            (true, true) => self.watermark.min(other.watermark),
            (true, false) => self.watermark,
            (false, true) => other.watermark,
            (false, false) => self.watermark.max(other.watermark),
        };
        let (taken, offered) = (self.taken.min(other.taken), self.offered.max(other.offered));
        GroupProgress { taken, offered, is_active: self.is_active || other.is_active, watermark }
    }
}

/// The part of the group that is in one process.
#[derive(Default)]
pub(super) struct Group(Mutex<State>);

#[derive(Default)]
struct State {
    members: Vec<(GroupProgress, Waker)>,
    /// By process.
    elsewhere: BTreeMap<usize, GroupProgress>,
    /// The merge of the members, once all have joined.
    here: Option<GroupProgress>,
    /// The merge of all processes that have been heard.
    overall: Option<GroupProgress>,
    /// Invariant: it is replaced only when every subtask has taken it.
    latest: (u64, Arc<Change>),
    /// A change from process 0, which this process has not offered to its subtasks yet.
    received: Option<Change>,
}

impl State {
    fn update_overall(&mut self, cause: Option<usize>) {
        let overall = self.here.map(|here| self.elsewhere.values().copied().fold(here, GroupProgress::merge));
        if std::mem::replace(&mut self.overall, overall) != overall {
            let others = self.members.iter().enumerate().filter(|&(index, _)| Some(index) != cause);
            others.for_each(|(_, (_, waker))| waker.wake_by_ref());
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Update {
    /// From process 0, once all have taken the change before.
    Changed(Change),
    GroupProgress(GroupProgress),
}

impl Subscriber for Group {
    const TOPIC: &'static str = "discovery";
    type Message = Update;

    fn receive(&self, from: usize, update: Update, _: &Publisher<Update>) {
        let mut state = lock(&self.0);
        match update {
            Update::GroupProgress(progress) => {
                state.elsewhere.insert(from, progress);
                state.update_overall(None);
            }
            Update::Changed(change) => {
                state.received = Some(change);
                for (_, waker) in &state.members {
                    waker.wake_by_ref();
                }
            }
        }
    }
}

/// One subtask in the group of its source.
pub(super) struct GroupMember {
    group: Subscription<Group>,
    index: usize,
    members_here: usize,
    other_processes: usize,
    /// All processes number the same changes.
    has_one_listing: bool,
    taken: u64,
}

impl GroupMember {
    pub fn join(has_one_listing: bool, context: &StageContext) -> GroupMember {
        let (group, layout) = (context.subscribe::<Group>(), context.layout());
        let index = {
            let members = &mut lock(&group.0).members;
            members.push((GroupProgress::OPENING, context.waker().clone()));
            members.len() - 1
        };
        GroupMember {
            group,
            index,
            members_here: layout.own_workers().len(),
            other_processes: layout.others().count(),
            has_one_listing,
            taken: 0,
        }
    }

    pub fn take_received(&self) -> Option<Change> {
        lock(&self.group.0).received.take()
    }

    /// Whether every subtask of every process has taken the latest change.
    pub fn may_offer(&self) -> bool {
        let state = lock(&self.group.0);
        state.overall.is_some_and(|overall| overall.taken >= state.latest.0)
    }

    /// Hands a change to the other processes.
    pub fn send(&self, change: &Change) {
        if self.other_processes > 0 {
            self.group.publisher.send_to_all(&Update::Changed(change.clone()));
        }
    }

    /// Hands a change to the subtasks of this process.
    pub fn offer(&self, change: Change) {
        let mut state = lock(&self.group.0);
        state.latest = (state.latest.0 + 1, Arc::new(change));
        for (_, waker) in &state.members {
            waker.wake_by_ref();
        }
    }

    /// The change that this subtask has not taken yet. Its next report must count the new splits.
    pub fn take(&mut self) -> Option<Arc<Change>> {
        let (number, change) = &lock(&self.group.0).latest;
        (std::mem::replace(&mut self.taken, *number) < *number).then(|| Arc::clone(change))
    }

    /// Takes the progress of this subtask's splits, and gives that of the source unless a change is on its way.
    pub fn report(&self, (watermark, status): (Timestamp, Status)) -> Option<(Timestamp, Status)> {
        let own =
            GroupProgress { taken: self.taken, offered: self.taken, is_active: status == Status::Active, watermark };
        let mut state = lock(&self.group.0);
        self.set(own, &mut state);
        let overall = state.overall.filter(|_| state.elsewhere.len() == self.other_processes)?;
        let is_settled = overall.taken >= overall.offered.max(state.latest.0);
        is_settled.then_some((overall.watermark, if overall.is_active { Status::Active } else { Status::Idle }))
    }

    pub fn leave(&self) {
        self.set(GroupProgress::ENDED, &mut lock(&self.group.0));
    }

    fn set(&self, own: GroupProgress, state: &mut State) {
        if std::mem::replace(&mut state.members[self.index].0, own) == own || state.members.len() < self.members_here {
            return;
        }
        let here = state.members.iter().map(|(progress, _)| *progress).fold(GroupProgress::ENDED, GroupProgress::merge);
        if state.here.replace(here) != Some(here) {
            let told = if self.has_one_listing { here } else { GroupProgress { taken: u64::MAX, offered: 0, ..here } };
            self.group.publisher.send_to_all(&Update::GroupProgress(told));
            state.update_overall(Some(self.index));
        }
    }
}
