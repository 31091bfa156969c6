//! Records of one key in the order of their timestamps.

use crate::sequence::Sequence;
use millstream_core::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Records with equal timestamps keep their order of arrival. Adding or finding one takes logarithmic time at most, and
/// is quickest near the last.
pub(crate) struct Timeline<T>(Sequence<(Timestamp, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Timeline(Sequence::default())
    }
}

impl<T> Timeline<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Timestamp, T)> {
        self.0.iter()
    }

    /// Returns whether the record is now the earliest.
    #[inline(always)]
    pub fn insert(&mut self, time: Timestamp, record: T) -> bool {
        let place = self.0.partition_point(|(own, _)| *own <= time);
        self.0.insert(place, (time, record));
        place == 0
    }

    #[inline]
    pub fn time_at(&self, index: usize) -> Option<Timestamp> {
        self.0.get(index).map(|(time, _)| *time)
    }

    #[inline]
    pub fn pop_earliest(&mut self) -> Option<(Timestamp, T)> {
        self.0.remove(0)
    }

    /// Drops a bounded number of the earliest records, and stops at one that is still needed.
    #[inline]
    pub fn trim(&mut self, is_needed: impl Fn(Timestamp, &T) -> bool) {
        self.0.trim_head(|(time, record)| is_needed(*time, record));
    }

    /// Shows the records from `first` to `last`, both included.
    #[inline(always)]
    pub fn for_each_between(&mut self, first: Timestamp, last: Timestamp, mut each: impl FnMut(Timestamp, &mut T)) {
        // Both ways lead to one loop, so that `each` is compiled once.
        let (mut next, mut run) = match self.0.run_near(|(time, _)| *time < first) {
            Some(run) if run.last().is_some_and(|(time, _)| *time > last) => (0, run),
            _ => {
                let place = self.place_from(first);
                (place, self.0.run_mut(place))
            }
        };
        while !run.is_empty() {
            next += run.len();
            for (time, record) in run {
                if *time > last {
                    return;
                }
                each(*time, record);
            }
            run = self.0.run_mut(next);
        }
    }

    #[inline(never)]
    fn place_from(&self, first: Timestamp) -> usize {
        self.0.partition_point(|(time, _)| *time < first)
    }

    pub fn latest_at(&self, time: Timestamp) -> Option<&(Timestamp, T)> {
        self.0.get(self.0.partition_point(|(own, _)| *own <= time).checked_sub(1)?)
    }
}

impl<T: Serialize> Serialize for Timeline<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Timeline<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|records| Timeline(records.into_iter().collect()))
    }
}
