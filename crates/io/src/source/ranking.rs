//! Finds the lowest and the highest among a subtask's splits without looking at them all.
//!
//! It is a tournament tree. Its root answers every question, and a change to one split costs a logarithm of their number.

use millstream_core::Timestamp;
use std::cmp::Reverse;

/// A leaf stands for so many splits, which keeps the tree small beside them.
const SPLITS_IN_LEAF: usize = 8;

/// The extremes of some splits. Each field is a maximum, and a `usize` in it is the index of the split that has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extremes {
    /// By watermark and then by last turn, among the splits that can have a turn.
    pub furthest_behind: Option<Reverse<(Timestamp, u64, usize)>>,
    /// By last turn, among the same.
    pub longest_waiting: Option<Reverse<(u64, usize)>>,
    pub highest_unpaused: Option<(Timestamp, usize)>,
    pub lowest_paused: Option<Reverse<(Timestamp, usize)>>,
    pub highest_closable: Option<(Timestamp, usize)>,
    /// Among the splits that have not ended and are not idle.
    pub lowest_active: Option<Reverse<Timestamp>>,
    /// Among the splits that have not ended.
    pub highest_live: Option<Timestamp>,
    pub highest: Option<Timestamp>,
    /// Some split may have records that it has not given yet.
    pub has_backlog: bool,
}

impl Extremes {
    #[inline]
    fn merge(self, other: Extremes) -> Extremes {
        Extremes {
            furthest_behind: self.furthest_behind.max(other.furthest_behind),
            longest_waiting: self.longest_waiting.max(other.longest_waiting),
            highest_unpaused: self.highest_unpaused.max(other.highest_unpaused),
            lowest_paused: self.lowest_paused.max(other.lowest_paused),
            highest_closable: self.highest_closable.max(other.highest_closable),
            lowest_active: self.lowest_active.max(other.lowest_active),
            highest_live: self.highest_live.max(other.highest_live),
            highest: self.highest.max(other.highest),
            has_backlog: self.has_backlog || other.has_backlog,
        }
    }
}

pub(super) struct Ranking {
    /// Node 1 is the root, the children of node `n` are `2n` and `2n + 1`, and the second half are the leaves.
    nodes: Vec<Extremes>,
    splits: usize,
}

impl Ranking {
    pub fn new(splits: usize, of: impl Fn(usize) -> Extremes) -> Ranking {
        let leaves = splits.div_ceil(SPLITS_IN_LEAF).max(1);
        let mut ranking = Ranking { nodes: vec![Extremes::default(); 2 * leaves], splits };
        (0..leaves).for_each(|leaf| ranking.nodes[leaves + leaf] = ranking.leaf(leaf, &of));
        (1..leaves).rev().for_each(|node| ranking.merge_children(node));
        ranking
    }

    #[inline]
    pub fn overall(&self) -> &Extremes {
        &self.nodes[1]
    }

    /// Takes note that the split at `index` has changed.
    #[inline]
    pub fn update(&mut self, index: usize, of: impl Fn(usize) -> Extremes) {
        if self.splits == 1 {
            self.nodes[1] = of(0);
            return;
        }
        let leaf = index / SPLITS_IN_LEAF;
        let mut node = self.nodes.len() / 2 + leaf;
        self.nodes[node] = self.leaf(leaf, of);
        while node > 1 {
            node /= 2;
            self.merge_children(node);
        }
    }

    fn leaf(&self, leaf: usize, of: impl Fn(usize) -> Extremes) -> Extremes {
        let first = leaf * SPLITS_IN_LEAF;
        (first..self.splits.min(first + SPLITS_IN_LEAF)).map(of).reduce(Extremes::merge).unwrap_or_default()
    }

    fn merge_children(&mut self, node: usize) {
        self.nodes[node] = self.nodes[2 * node].merge(self.nodes[2 * node + 1]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    fn at(watermark: Timestamp, index: usize) -> Extremes {
        let furthest_behind = (watermark % 3 != 0).then_some(Reverse((watermark, 0, index)));
        Extremes { furthest_behind, highest: Some(watermark), ..Extremes::default() }
    }

    #[test]
    fn the_root_is_what_a_scan_of_all_splits_finds() {
        for count in [1, 2, 8, 9, 23, 100] {
            let mut watermarks = vec![1; count];
            let mut ranking = Ranking::new(count, |index| at(watermarks[index], index));
            for change in 0..500 {
                let index = change * 7919 % 1009 % count;
                watermarks[index] = (change * 104_729 % 61) as Timestamp;
                ranking.update(index, |index| at(watermarks[index], index));
                let scan = (0..count).map(|index| at(watermarks[index], index)).reduce(Extremes::merge);
                assert_eq!(Some(*ranking.overall()), scan);
            }
        }
    }

    #[test]
    fn a_change_visits_no_more_splits_among_many_than_among_few() {
        let visits = |count| {
            let (mut ranking, visits) = (Ranking::new(count, |index| at(1, index)), Cell::new(0));
            ranking.update(count / 2, |index| at(visits.replace(visits.get() + 1), index));
            visits.get()
        };
        assert_eq!([1, 80, 80_000].map(visits), [1, 8, 8]);
    }
}
