//! A queue for each channel of a gate. Among many channels, an empty one takes a word and costs no time.

use std::collections::VecDeque;

/// Up to this many channels keep their memory when they are emptied.
const MOST_KEPT: usize = 16;
const BITS: usize = u64::BITS as usize;

pub(super) struct Queues<M> {
    #[expect(clippy::box_collection, reason = "there is one for each pair of subtasks, and most are empty")]
    queues: Vec<Option<Box<VecDeque<M>>>>,
    /// A bit for each channel that has a message.
    occupied: Vec<u64>,
}

impl<M> Queues<M> {
    pub fn new(channels: usize) -> Self {
        Queues { queues: (0..channels).map(|_| None).collect(), occupied: vec![0; channels.div_ceil(BITS)] }
    }

    pub fn push(&mut self, channel: usize, message: M) {
        self.queues[channel].get_or_insert_default().push_back(message);
        self.occupied[channel / BITS] |= 1 << (channel % BITS);
    }

    pub fn of(&self, channel: usize) -> Option<&VecDeque<M>> {
        self.queues[channel].as_deref()
    }

    pub fn front_mut(&mut self, channel: usize) -> Option<&mut M> {
        self.queues[channel].as_mut()?.front_mut()
    }

    pub fn pop(&mut self, channel: usize) -> Option<M> {
        let message = self.queues[channel].as_mut()?.pop_front();
        self.note_if_emptied(channel);
        message
    }

    pub fn retain(&mut self, keep: impl Fn(&M) -> bool) {
        for channel in 0..self.queues.len() {
            for queue in self.queues[channel].iter_mut() {
                queue.retain(&keep);
            }
            self.note_if_emptied(channel);
        }
    }

    fn note_if_emptied(&mut self, channel: usize) {
        if self.of(channel).is_some_and(VecDeque::is_empty) {
            self.occupied[channel / BITS] &= !(1 << (channel % BITS));
            if self.queues.len() > MOST_KEPT {
                self.queues[channel] = None;
            }
        }
    }

    /// The first channel from `channel` on that has a message, or else the number of channels.
    pub fn next_occupied(&self, channel: usize) -> usize {
        let words = self.occupied.iter().enumerate().skip(channel / BITS);
        let mut masks = std::iter::once(u64::MAX << (channel % BITS));
        let mut masked = words.map(|(word, bits)| (word, bits & masks.next().unwrap_or(u64::MAX)));
        let found = masked.find(|(_, bits)| *bits != 0);
        found.map_or(self.queues.len(), |(word, bits)| word * BITS + bits.trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_channels_are_skipped_and_hold_no_memory() {
        let mut queues = Queues::new(200);
        [(3, 'a'), (3, 'b'), (64, 'c'), (199, 'd')].into_iter().for_each(|(channel, item)| queues.push(channel, item));
        assert_eq!([0, 3, 4, 64, 65].map(|from| queues.next_occupied(from)), [3, 3, 64, 64, 199]);

        assert_eq!((queues.pop(3), queues.pop(199), queues.pop(199)), (Some('a'), Some('d'), None));
        queues.retain(|item| *item != 'c');
        assert_eq!([0, 4].map(|from| queues.next_occupied(from)), [3, 200]);
        assert_eq!(queues.queues.iter().flatten().count(), 1);
    }
}
