//! Shares the watermarks of source subtasks, so that those which run ahead can pause.

use millstream_core::{Timestamp, lock};
use millstream_runtime::StageContext;
use millstream_runtime::context::{Publisher, Subscriber, Subscription};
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
    fn add(&mut self, waker: &Waker) -> usize {
        self.members.push((Timestamp::MAX, waker.clone()));
        self.members.len() - 1
    }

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
            for (_, waker) in &self.members {
                waker.wake_by_ref();
            }
        }
    }
}

#[derive(Default)]
struct Groups(Mutex<HashMap<String, Arc<Mutex<Group>>>>);

impl Groups {
    fn named(&self, name: &str) -> Arc<Mutex<Group>> {
        Arc::clone(lock(&self.0).entry(name.to_owned()).or_default())
    }
}

impl Subscriber for Groups {
    const TOPIC: &'static str = "watermark alignment";
    /// The name of a group, and the watermark of the sender's slowest member.
    type Message = (String, Timestamp);

    fn receive(&self, from: usize, (name, watermark): Self::Message, _: &Publisher<Self::Message>) {
        lock(&self.named(&name)).change(|group| group.elsewhere.extend([(from, watermark)]));
    }
}

/// One source subtask in a group.
pub(super) struct AlignedSubtask {
    name: String,
    group: Arc<Mutex<Group>>,
    index: usize,
    groups: Subscription<Groups>,
}

impl AlignedSubtask {
    /// Every member of every process joins before any reads, and holds the group back until it has a watermark.
    pub fn join(name: &str, context: &StageContext) -> AlignedSubtask {
        let groups = context.subscribe_in_job::<Groups>();
        let group = groups.named(name);
        let index = lock(&group).add(context.waker());
        let member = AlignedSubtask { name: name.to_owned(), group, index, groups };
        member.publish(Timestamp::MIN);
        member
    }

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
            self.groups.publisher.send_to_all(&(self.name.clone(), group.slowest_here()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream_core::WakeFlag;

    #[test]
    fn members_are_woken_when_the_slowest_of_their_group_moves() {
        let (mut group, flag) = (Group::default(), WakeFlag::default());
        let (fast, slow) = (group.add(&flag.waker()), group.add(Waker::noop()));
        let mut after = |change: &dyn Fn(&mut Group)| {
            group.change(change);
            (group.slowest(), flag.take())
        };
        assert_eq!(after(&|group| group.members[slow].0 = 0), (0, false));
        assert_eq!(after(&|group| group.members[fast].0 = 100), (0, false));
        assert_eq!(after(&|group| group.members[slow].0 = 10), (10, true));
        assert_eq!(after(&|group| group.elsewhere.extend([(1, 5)])), (5, false));
        assert_eq!(after(&|group| group.elsewhere.extend([(1, 50)])), (10, true));
    }
}
