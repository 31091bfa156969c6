//! For a stage that keeps its keys in a form of its own between checkpoints, and moves them in and out.

use super::{KeyedOperator, Work};
use crate::{Entry, KeyedLogic};
use millstream_core::{Result, Timestamp};
use millstream_runtime::chain::Ports;

impl<In, Out: Ports, L: KeyedLogic<In, Out>> KeyedOperator<In, Out, L> {
    /// The stage's logic.
    #[inline(always)]
    pub fn logic(&mut self) -> &mut L {
        &mut self.logic
    }

    /// The last watermark that it has taken.
    pub fn watermark(&self) -> Timestamp {
        self.store.group_watermarks.lowest()
    }

    /// The bytes that the stage may use on this worker, if the job has a budget.
    pub fn memory_limit(&self) -> Option<usize> {
        self.store.residency.memory_limit()
    }

    /// The keys in memory that have state or timers.
    pub fn key_count(&self) -> usize {
        self.store.slots.len()
    }

    /// Whether nothing is under way: no record waits, no timer is due, no snapshot needs a key and none is on disk.
    pub fn is_at_rest(&self) -> bool {
        let is_busy = self.work != Work::None || !self.gathered.is_empty() || self.store.delta.is_scanning();
        !is_busy
            && !self.store.residency.has_spilled()
            && self.sorted.is_none()
            && self.store.group_watermarks.are_level()
    }

    /// Each key with its state.
    pub fn entries(&self) -> impl Iterator<Item = (&L::Key, &L::State)> {
        self.store.slots.iter().map(|(key, slot)| (key, &slot.state))
    }

    /// Takes out every key with its state, and drops all timers. It must be [at rest](Self::is_at_rest).
    pub fn take_all(&mut self) -> impl Iterator<Item = (L::Key, L::State)> + use<In, Out, L> {
        self.store.take_all()
    }

    /// Lends the slot of `key`, which is added if it is new.
    pub fn lend(&mut self, key: &L::Key, call: impl FnOnce(&mut L, Entry<'_, L::Key, L::State, L::Tag>)) -> Result {
        let slot = self.store.find_or_insert(key)?;
        self.store.update::<false>(slot, L::is_empty, |entry| {
            call(&mut self.logic, entry);
            Ok(())
        })
    }
}
