//! Records of one key in the order of their timestamps.

use millstream_runtime::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Records with equal timestamps keep their order of arrival. Adding one costs in proportion to how far it is out of
/// order, and taking the earliest is constant time.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Timeline<T>(VecDeque<(Timestamp, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Timeline(VecDeque::new())
    }
}

impl<T> Timeline<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, time: Timestamp, record: T) {
        self.0.insert(self.0.partition_point(|(own, _)| *own <= time), (time, record));
    }

    pub fn time_at(&self, index: usize) -> Option<Timestamp> {
        self.0.get(index).map(|(time, _)| *time)
    }

    pub fn pop_earliest(&mut self) -> Option<(Timestamp, T)> {
        self.0.pop_front()
    }

    /// The records from `first` to `last`, which may lie beyond the range of a timestamp.
    pub fn between(&mut self, first: i128, last: i128) -> impl Iterator<Item = &mut (Timestamp, T)> {
        let start = self.0.partition_point(|(time, _)| i128::from(*time) < first);
        self.0.range_mut(start..).take_while(move |(time, _)| i128::from(*time) <= last)
    }

    pub fn latest_at(&self, time: Timestamp) -> Option<&(Timestamp, T)> {
        self.0.get(self.0.partition_point(|(own, _)| *own <= time).checked_sub(1)?)
    }
}
