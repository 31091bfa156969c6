//! Shares the watermarks of source subtasks, so that those which run ahead can pause.

use crate::peers::{Note, Peers};
use crate::{Timestamp, lock};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::task::Waker;

#[derive(Default)]
struct Group {
    members: Vec<(Timestamp, Waker)>,
    /// The slowest member of each other process.
    elsewhere: HashMap<usize, Timestamp>,
}

impl Group {
    fn slowest_here(&self) -> Timestamp {
        self.members.iter().map(|(watermark, _)| *watermark).min().unwrap_or(Timestamp::MAX)
    }

    fn slowest(&self) -> Timestamp {
        self.elsewhere.values().copied().fold(self.slowest_here(), Timestamp::min)
    }

    fn change(&mut self, change: impl FnOnce(&mut Group)) {
        let before = self.slowest();
        change(self);
        if self.slowest() > before {
            self.members.iter().for_each(|(_, waker)| waker.wake_by_ref());
        }
    }
}

#[derive(Default)]
pub(crate) struct AlignmentGroups(Mutex<HashMap<String, Arc<Mutex<Group>>>>);

impl AlignmentGroups {
    /// Every member of every process joins before any reads, and holds the group back until it has a watermark.
    pub(super) fn join(&self, name: &str, waker: &Waker, peers: &Peers) -> Member {
        let group = self.named(name);
        let mut locked = lock(&group);
        locked.members.push((Timestamp::MAX, waker.clone()));
        let index = locked.members.len() - 1;
        drop(locked);
        let member = Member { name: name.to_owned(), group, index, peers: peers.clone() };
        member.publish(Timestamp::MIN);
        member
    }

    /// Takes the watermark of another process's slowest member.
    pub fn note(&self, name: &str, process: usize, watermark: Timestamp) {
        lock(&self.named(name)).change(|group| group.elsewhere.extend([(process, watermark)]));
    }

    fn named(&self, name: &str) -> Arc<Mutex<Group>> {
        Arc::clone(lock(&self.0).entry(name.to_owned()).or_default())
    }
}

/// One source subtask in a group.
pub(super) struct Member {
    name: String,
    group: Arc<Mutex<Group>>,
    index: usize,
    peers: Peers,
}

impl Member {
    /// The lowest watermark in the group.
    pub fn slowest(&self) -> Timestamp {
        lock(&self.group).slowest()
    }

    /// A member that is idle or has ended publishes the highest watermark there is.
    pub fn publish(&self, watermark: Timestamp) {
        let mut group = lock(&self.group);
        let before = group.slowest_here();
        group.change(|group| group.members[self.index].0 = watermark);
        if group.slowest_here() != before {
            self.peers.tell_all(|| Note::Slowest { group: self.name.clone(), watermark: group.slowest_here() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::WakeFlag;

    #[test]
    fn members_are_woken_when_the_slowest_of_their_group_moves() {
        let (groups, flag) = (AlignmentGroups::default(), WakeFlag::default());
        let fast = groups.join("a", &flag.waker(), &Peers::default());
        let slow = groups.join("a", Waker::noop(), &Peers::default());
        groups.join("b", Waker::noop(), &Peers::default());
        fast.publish(100);
        assert_eq!((fast.slowest(), flag.take()), (Timestamp::MIN, false));
        slow.publish(10);
        assert_eq!((fast.slowest(), flag.take()), (10, true));
        groups.note("a", 1, 5);
        assert_eq!((fast.slowest(), flag.take()), (5, false));
        groups.note("a", 1, 50);
        assert_eq!((fast.slowest(), flag.take()), (10, true));
    }
}
