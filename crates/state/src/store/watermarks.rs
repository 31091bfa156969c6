//! The watermarks that key groups bring with them from a checkpoint.
//!
//! After an unaligned checkpoint the old subtasks may have stood at different watermarks. A subtask that takes over
//! from several starts at the lowest, and each group keeps its own until that has caught up. A lower one would let a
//! fired window fire again, and a higher one would turn records in flight late.

use millstream_core::key_groups::{KEY_GROUPS, KeyGroup};
use millstream_core::{Key, Subtask, Timestamp};
use millstream_runtime::report::GroupWatermarks;

pub(crate) struct KeyGroupWatermarks {
    /// The watermark of the subtask.
    lowest: Timestamp,
    /// By key group, while any is above `lowest`.
    by_group: Option<Box<[Timestamp]>>,
    subtask: Subtask,
}

impl KeyGroupWatermarks {
    pub fn new(subtask: Subtask) -> KeyGroupWatermarks {
        KeyGroupWatermarks { lowest: Timestamp::MIN, by_group: None, subtask }
    }

    pub fn restore(&mut self, saved: &mut dyn Iterator<Item = (Subtask, &GroupWatermarks)>) {
        let mut by_group = vec![Timestamp::MIN; KEY_GROUPS];
        for (subtask, runs) in saved {
            let watermarks = runs.0.iter().flat_map(|&(length, watermark)| std::iter::repeat_n(watermark, length));
            by_group[KeyGroup::owned_by(subtask)].iter_mut().zip(watermarks).for_each(|(floor, saved)| *floor = saved);
        }
        let lowest = by_group[KeyGroup::owned_by(self.subtask)].iter().copied().min();
        self.by_group = Some(by_group.into());
        self.raise(lowest.unwrap_or(Timestamp::MIN));
    }

    pub fn save(&self) -> GroupWatermarks {
        let groups = KeyGroup::owned_by(self.subtask);
        GroupWatermarks(match &self.by_group {
            None => vec![(groups.len(), self.lowest)],
            Some(group_watermarks) => group_watermarks[groups]
                .chunk_by(|a, b| a == b)
                .map(|run| (run.len(), run[0].max(self.lowest)))
                .collect(),
        })
    }

    #[inline]
    pub fn lowest(&self) -> Timestamp {
        self.lowest
    }

    pub fn are_level(&self) -> bool {
        self.by_group.is_none()
    }

    pub fn raise(&mut self, watermark: Timestamp) {
        self.lowest = watermark;
        self.by_group.take_if(|group_watermarks| {
            group_watermarks[KeyGroup::owned_by(self.subtask)].iter().all(|&floor| floor <= watermark)
        });
    }

    #[inline]
    pub fn of(&self, key: &impl Key) -> Timestamp {
        #[cold]
        fn floor(group_watermarks: &[Timestamp], key: &impl Key) -> Timestamp {
            group_watermarks[KeyGroup::of(key).index()]
        }
        self.by_group.as_ref().map_or(self.lowest, |group_watermarks| floor(group_watermarks, key).max(self.lowest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_groups_keep_their_own_watermarks_until_the_subtask_passes_them() {
        let halves = [GroupWatermarks(vec![(512, 10)]), GroupWatermarks(vec![(512, 30)])];
        let key_of = |half| (0u32..).find(|key| KeyGroup::of(key).owner(2) == half).unwrap();
        let mut group_watermarks = KeyGroupWatermarks::new(Subtask { index: 0, count: 1 });
        group_watermarks.restore(&mut (0..2).map(|index| (Subtask { index, count: 2 }, &halves[index])));
        assert_eq!(
            [group_watermarks.lowest(), group_watermarks.of(&key_of(0)), group_watermarks.of(&key_of(1))],
            [10, 10, 30]
        );

        group_watermarks.raise(20);
        assert_eq!(group_watermarks.save(), GroupWatermarks(vec![(512, 20), (512, 30)]));
        group_watermarks.raise(40);
        assert_eq!((group_watermarks.of(&key_of(1)), group_watermarks.save()), (40, GroupWatermarks(vec![(1024, 40)])));
    }
}
