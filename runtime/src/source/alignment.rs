//! Shares the watermarks of source subtasks, so that those which run ahead can pause.

use crate::{Timestamp, lock};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::task::Waker;

type Group = Mutex<Vec<(Timestamp, Waker)>>;

#[derive(Default)]
pub(crate) struct AlignmentGroups(Mutex<HashMap<String, Arc<Group>>>);

impl AlignmentGroups {
    /// Every member joins before any reads, and holds the group back until it has a watermark.
    pub(super) fn join(&self, name: &str, waker: &Waker) -> Member {
        let group = Arc::clone(lock(&self.0).entry(name.to_owned()).or_default());
        let mut members = lock(&group);
        members.push((Timestamp::MIN, waker.clone()));
        let index = members.len() - 1;
        drop(members);
        Member { group, index }
    }
}

/// One source subtask in a group.
pub(super) struct Member {
    group: Arc<Group>,
    index: usize,
}

impl Member {
    /// The lowest watermark in the group.
    pub fn slowest(&self) -> Timestamp {
        slowest(&lock(&self.group))
    }

    /// A member that is idle or has ended publishes the highest watermark there is.
    pub fn publish(&self, watermark: Timestamp) {
        let mut members = lock(&self.group);
        let before = slowest(&members);
        members[self.index].0 = watermark;
        if slowest(&members) > before {
            members.iter().for_each(|(_, waker)| waker.wake_by_ref());
        }
    }
}

fn slowest(members: &[(Timestamp, Waker)]) -> Timestamp {
    members.iter().map(|(watermark, _)| *watermark).min().unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::WakeFlag;

    #[test]
    fn members_are_woken_when_the_slowest_of_their_group_moves() {
        let (groups, flag) = (AlignmentGroups::default(), WakeFlag::default());
        let fast = groups.join("a", &flag.waker());
        let slow = groups.join("a", Waker::noop());
        groups.join("b", Waker::noop());
        fast.publish(100);
        assert_eq!((fast.slowest(), flag.take()), (Timestamp::MIN, false));
        slow.publish(10);
        assert_eq!((fast.slowest(), flag.take()), (10, true));
    }
}
