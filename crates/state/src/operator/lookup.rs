//! How a record finds the slot of its key.

use super::{KeyedOperator, Work};
use crate::store::index::KeyHash;
use crate::{KeyedLogic, Visit};
use millstream_core::{Result, Stamp, prefetch};
use millstream_runtime::chain::{Chains, Flow, Ports};

const GATHERED_RECORDS: usize = 128;

/// How records find their slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    /// Key groups may differ in their watermarks.
    Careful,
    /// They are level, so a hot key needs few checks.
    Quick,
    /// They are level, and records wait until there are enough to fetch their slots together.
    Gathered,
}

impl<In, Out: Ports, L: KeyedLogic<In, Out>> KeyedOperator<In, Out, L> {
    /// No record may be gathered.
    pub(super) fn choose_lookup(&mut self) {
        self.lookup =
            match (self.sorted.is_none() && self.store.group_watermarks.are_level(), self.store.slots.fit_in_cache()) {
                (false, _) => Lookup::Careful,
                (true, true) => Lookup::Quick,
                (true, false) => Lookup::Gathered,
            };
    }

    #[inline(always)]
    pub(super) fn take_quickly(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        let slot = self.logic.key(&record).and_then(|key| self.store.find_ready(key));
        self.take_if_ready(slot, record, stamp, out)
    }

    #[inline(always)]
    fn take_if_ready(
        &mut self,
        slot: Option<u32>,
        record: In,
        stamp: Stamp,
        out: &mut impl Chains<Out>,
    ) -> Result<Flow> {
        let Some(slot) = slot else {
            std::hint::cold_path();
            return self.take_on_slow_path(record, stamp, out);
        };
        self.store.update::<true>(
            slot,
            L::is_empty,
            #[inline(always)]
            |entry| self.logic.record(record, stamp, entry, out),
        )?;
        Ok(Flow::Ready)
    }

    #[inline(always)]
    pub(super) fn take_slowly(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        if self.lookup != Lookup::Gathered || self.logic.key(&record).map(prefetch::texts_of).is_none() {
            std::hint::cold_path();
            return self.take_on_slow_path(record, stamp, out);
        }
        self.gathered.push((record, stamp));
        if self.gathered.len() < GATHERED_RECORDS {
            return Ok(Flow::Ready);
        }
        self.handle_gathered(out)?;
        Ok(self.flow_after_record())
    }

    #[inline(always)]
    fn flow_after_record(&self) -> Flow {
        if self.store.is_congested { Flow::Full } else { Flow::Ready }
    }

    /// Takes a record whose key is new, cold or missing.
    #[inline(never)]
    pub(super) fn take_on_slow_path(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow> {
        let Some(key) = self.logic.key(&record) else {
            self.handle_gathered(out)?;
            return match self.logic.unkeyed(record, stamp, self.store.group_watermarks.lowest(), out)? {
                Visit::Nothing => Ok(Flow::Ready),
                Visit::AllKeys => {
                    let next = self.store.cache().first_of_walk()?;
                    self.start(Work::Visiting { next, cause: None }, out)
                }
            };
        };
        if let Some(sorted) = &mut self.sorted {
            return sorted.push(key, &record, stamp).map(|()| Flow::Ready);
        }
        let slot = self.store.find_or_insert(key)?;
        self.store.update::<false>(
            slot,
            L::is_empty,
            #[inline(always)]
            |entry| self.logic.record(record, stamp, entry, out),
        )?;
        Ok(self.flow_after_record())
    }

    #[inline(never)]
    pub(super) fn handle_gathered(&mut self, out: &mut impl Chains<Out>) -> Result {
        if self.gathered.is_empty() {
            return Ok(());
        }
        let (mut gathered, mut guesses) = (std::mem::take(&mut self.gathered), std::mem::take(&mut self.guesses));
        self.hashes.clear();
        self.hashes.extend(
            gathered
                .iter()
                .map(|(record, _)| self.logic.key(record).map_or(KeyHash::new(0), |key| self.store.slots.hash(key))),
        );
        self.store.slots.guess(&self.hashes, &mut guesses, |slot| slot.written);
        if self.store.residency.has_spilled() {
            for ((record, _), &guess) in gathered.iter().zip(&guesses) {
                if let Some(key) = self.logic.key(record) {
                    self.store.expect(key, guess);
                }
            }
            self.store.residency.announce_expected();
        }
        for ((record, stamp), &guess) in gathered.drain(..).zip(&guesses) {
            let is_ready = self.logic.key(&record).is_some_and(|key| self.store.is_ready_for(guess, key));
            self.take_if_ready(is_ready.then_some(guess), record, stamp, out)?;
        }
        (self.gathered, self.guesses) = (gathered, guesses);
        Ok(())
    }
}
