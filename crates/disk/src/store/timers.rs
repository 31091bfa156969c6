//! Finds the keys whose timers come next.
//!
//! A timer lies beside the entry that it came with, in the buffer or in a run. It is stale if a newer entry has replaced
//! that one. Once it is taken, the caller must write the key again, or the key's timer is forgotten.

use super::DiskStore;
use crate::Entry;
use crate::run::Timer;
use millstream_core::{Result, TimeDomain, Timestamp};

impl DiskStore {
    /// No timer of the domain is before this time, though none may be at it.
    pub fn earliest(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.next_timer(domain as usize).map(|(timer, _)| timer.time)
    }

    /// The earliest timer, with the place of its layer, or none for the buffer.
    #[inline]
    fn next_timer(&self, domain: usize) -> Option<(Timer, Option<usize>)> {
        let mut next = self.buffer.next_timer(domain).map(|timer| (timer, None));
        for (place, layer) in self.layers.iter().enumerate() {
            if let Some(timer) = layer.timers[domain].next().filter(|&timer| next.is_none_or(|(next, _)| timer < next))
            {
                next = Some((timer, Some(place)));
            }
        }
        next
    }

    /// The timers of the domain that have not been taken, stale ones included.
    pub fn timer_count(&self, domain: TimeDomain) -> u64 {
        let domain = domain as usize;
        let in_runs = self
            .layers
            .iter()
            .map(|layer| layer.share_of(layer.file.footer.timers[domain] - layer.timers[domain].taken()));
        self.buffer.timer_count(domain) + in_runs.sum::<u64>()
    }

    /// Takes up to `most` timers that are not after `limit`, and returns the entries of those that are not stale.
    /// They are kept in `room`. It stops early once they fill a quarter of the write buffer's size.
    pub fn take_due<'a>(
        &mut self,
        domain: TimeDomain,
        limit: Timestamp,
        most: usize,
        room: &'a mut Vec<u8>,
    ) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>> {
        let (domain, mut candidates) = (domain as usize, Vec::new());
        room.clear();
        for _ in 0..most {
            let next =
                self.next_timer(domain).filter(|(timer, _)| timer.time <= limit && room.len() <= self.buffer_bytes / 4);
            let Some((timer, place)) = next else { break };
            let is_owner = |entry: &Entry<'_>| entry.timers[domain] == Some(timer.time);
            let Some(place) = place else {
                self.buffer.take_timer(domain);
                for entry in self.buffer.with_hash(timer.hash).filter(is_owner) {
                    entry.write(room);
                }
                continue;
            };
            let layer = &mut self.layers[place];
            layer.timers[domain].advance(&layer.file)?;
            candidates.clear();
            for entry in layer.with_hash(timer.hash, &mut self.read_watch)?.filter(is_owner) {
                entry.write(&mut candidates);
            }
            for entry in Entry::with_hash(&candidates, timer.hash) {
                if self.latest(entry.hash, entry.key(), place + 1, |_| ())?.is_none() {
                    entry.write(room);
                }
            }
        }
        let mut entries = &room[..];
        Ok(std::iter::from_fn(move || Entry::take(&mut entries)))
    }
}
