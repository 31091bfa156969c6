//! Splits that follow one another, such as the blocks of a file, and which of them a subtask reads next.
//!
//! A subtask reads one split of a sequence at a time, and never goes back to an earlier one. A watermark that it has
//! reached therefore holds for every split that it may still take, and for every split that nobody has claimed.

use super::SplitId;
use super::split::SavedSplit;
use millstream_core::{Timestamp, lock};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// A split that waits to be read. Its watermark is the highest that was saved for it or for an earlier one.
pub(super) struct Waiting<Position> {
    /// It rises along the sequence.
    pub place: usize,
    pub size: u64,
    pub split: SavedSplit<Position>,
}

/// The unread splits of a sequence, which the subtasks of one process claim in order.
pub(super) struct Unclaimed {
    /// None of them has a position.
    splits: VecDeque<Waiting<()>>,
    /// The highest watermark of the splits before these.
    watermark: Timestamp,
}

impl Unclaimed {
    pub fn new(splits: VecDeque<Waiting<()>>) -> Arc<Mutex<Unclaimed>> {
        Arc::new(Mutex::new(Unclaimed { splits, watermark: Timestamp::MIN }))
    }

    /// The next split, if it comes before `other`.
    fn first_before<Position>(&self, other: Option<&Waiting<Position>>) -> Option<&Waiting<()>> {
        self.splits.front().filter(|first| other.is_none_or(|other| first.place < other.place))
    }
}

/// What is left of a sequence for one subtask.
pub(super) struct Sequence<Position> {
    /// The splits that were assigned to this subtask. It saves them, while nobody saves an unclaimed one.
    pub own: VecDeque<Waiting<Position>>,
    pub unclaimed: Option<Arc<Mutex<Unclaimed>>>,
}

impl<Position> Sequence<Position> {
    /// The watermark at which the next split would start, if there is one.
    pub fn next_watermark(&self) -> Option<Timestamp> {
        let unclaimed = self.unclaimed.as_deref().map(lock).and_then(|unclaimed| {
            unclaimed.first_before(self.own.front()).map(|first| first.split.watermark.max(unclaimed.watermark))
        });
        unclaimed.or(self.own.front().map(|own| own.split.watermark))
    }

    /// Tells the other subtasks the watermark of the split that this one reads.
    pub fn publish(&self, watermark: Timestamp) {
        if let Some(mut unclaimed) = self.unclaimed.as_deref().map(lock) {
            unclaimed.watermark = unclaimed.watermark.max(watermark);
        }
    }

    pub fn claim(&mut self) -> Option<Waiting<Position>> {
        if let Some(mut unclaimed) = self.unclaimed.as_deref().map(lock)
            && unclaimed.first_before(self.own.front()).is_some()
        {
            let Waiting { place, size, split } = unclaimed.splits.pop_front()?;
            let watermark = split.watermark.max(unclaimed.watermark);
            return Some(Waiting { place, size, split: SavedSplit { watermark, ..SavedSplit::unread(split.id) } });
        }
        self.own.pop_front()
    }

    pub fn own_names(&self) -> impl Iterator<Item = &SplitId> {
        self.own.iter().map(|own| &own.split.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting<Position>(places: &[usize]) -> VecDeque<Waiting<Position>> {
        let at = |&place: &usize| Waiting { place, size: 0, split: SavedSplit::unread(SplitId(place.to_string())) };
        places.iter().map(at).collect()
    }

    #[test]
    fn a_split_starts_at_the_watermark_of_earlier_splits_and_never_of_later_ones() {
        let unclaimed = Some(Unclaimed::new(waiting(&[0, 2, 3])));
        let mut restored = Sequence::<u8> { own: waiting(&[1]), unclaimed: unclaimed.clone() };
        let mut other = Sequence::<u8> { own: waiting(&[]), unclaimed };
        let claim = |sequence: &mut Sequence<u8>| sequence.claim().map(|next| (next.place, next.split.watermark));
        assert_eq!(claim(&mut restored), Some((0, Timestamp::MIN)));
        restored.publish(10);
        assert_eq!((other.next_watermark(), claim(&mut other)), (Some(10), Some((2, 10))));
        other.publish(30);
        assert_eq!(restored.next_watermark(), Some(Timestamp::MIN));
        assert_eq!([(); 3].map(|()| claim(&mut restored)), [Some((1, Timestamp::MIN)), Some((3, 30)), None]);
        assert_eq!(other.next_watermark(), None);
    }
}
