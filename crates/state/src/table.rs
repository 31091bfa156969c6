//! A subtask's second table of keyed state, which the stage reads and writes by key.
//!
//! It is the same store as that of the keys, without timers. So its entries are checkpointed as they change, and move to
//! disk one by one. A stage that never writes to it pays nothing for it, and saves nothing of it.

use crate::allowance::Allowance;
use crate::batch::must_sort;
use crate::logic::AnyTable;
use crate::store::Store;
use crate::store::delta::SavedEntry;
use crate::store::spill::{Contents, Residency};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::TableKind;
use millstream_core::metrics::Measurement;
use millstream_core::{Data, Key, Result, codec};
use millstream_disk::Scan;
use millstream_runtime::StageContext;
use millstream_runtime::chain::Lifecycle;
use millstream_runtime::snapshot::{Saved, Saving, Snapshot};
use std::marker::PhantomData;

/// A map whose keys belong to the subtask's key groups.
pub struct Table<K, V> {
    store: Option<Box<Store<K, Option<V>, ()>>>,
    hash: fn(&K) -> u64,
    context: StageContext,
}

impl<K: Key, V: Data> Table<K, V> {
    /// The top bits of a key's `hash` are its key group. Checkpoints depend on that function.
    pub fn new(hash: fn(&K) -> u64, context: &StageContext) -> Self {
        Table { store: None, hash, context: context.clone() }
    }

    fn store(&mut self) -> &mut Store<K, Option<V>, ()> {
        self.store.get_or_insert_with(|| {
            let allowance = if must_sort(&self.context) { None } else { Allowance::new(&self.context) };
            let types = std::any::type_name::<(K, V)>();
            let contents = Contents { table: TableKind::Pages, types, has_timers: false, time_to_live: None };
            Box::new(Store::new(Residency::new(&self.context, allowance, contents), Option::is_none, self.hash))
        })
    }

    /// Whether it has no entry, in memory or on disk.
    pub fn is_empty(&self) -> bool {
        self.store.as_ref().is_none_or(|store| store.slots.len() == 0 && store.residency.stats().keys == 0)
    }

    /// The value of `key`. Reading does not count as a change.
    pub fn get(&mut self, key: &K) -> Result<Option<&V>> {
        let Some(store) = &mut self.store else { return Ok(None) };
        let number = store.find_to_read(key)?;
        Ok(number.and_then(|number| store.slots.get(number)?.1.state.as_ref()))
    }

    /// Lends the value of `key`, which counts as a change. A value of none removes the key.
    pub fn update<R>(&mut self, key: &K, change: impl FnOnce(&mut Option<V>) -> Result<R>) -> Result<R> {
        let (store, mut result) = (self.store(), None);
        let number = store.find_or_insert(key)?;
        store.update::<false>(number, Option::is_none, |entry| change(entry.state).map(|made| result = Some(made)))?;
        Ok(result.ok_or("a key has lost its slot")?)
    }

    /// Sets or removes the value of `key`, and returns the old one.
    pub fn replace(&mut self, key: &K, value: Option<V>) -> Result<Option<V>> {
        self.update(key, |old| Ok(std::mem::replace(old, value)))
    }

    /// Moves all entries to disk, from where they can be read as they are now, whatever changes later.
    pub fn freeze(&mut self) -> Result<Frozen<K, V>> {
        let store = self.store();
        store.cache().begin_spilling()?;
        store.cache().evict_all()?;
        Ok(Frozen { scan: store.residency.scan()?, types: PhantomData })
    }

    /// Empties it, and gives the entries that were in memory. No snapshot may be under way.
    pub fn clear(&mut self) -> impl Iterator<Item = (K, V)> + use<K, V> {
        let entries = self.store.take().into_iter().flat_map(|mut store| store.take_all());
        entries.filter_map(|(key, value)| Some((key, value?)))
    }
}

impl<K: Key, V: Data> Lifecycle for Table<K, V> {
    fn restore(&mut self, saved: &Saved) -> Result {
        if saved.table(TableKind::Pages).is_empty() { Ok(()) } else { self.store().restore(saved, |_| {}) }
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        if let Some(store) = &mut self.store {
            store.snapshot(snapshot);
        }
        Ok(())
    }

    fn continue_snapshot(&mut self) -> Result<Saving> {
        self.store.as_mut().map_or(Ok(Saving::Done), |store| store.continue_snapshot())
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        if let Some(store) = &mut self.store {
            store.checkpoint_completed(id);
        }
        Ok(())
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.store.as_mut().map_or(Ok(()), |store| store.checkpoint_aborted(id))
    }

    fn measure(&self) -> Measurement {
        self.store.as_ref().map(|store| store.measure()).unwrap_or_default()
    }
}

impl<K: Key, V: Data> AnyTable for Table<K, V> {
    fn tend(&mut self) -> Result<bool> {
        let Some(store) = &mut self.store else { return Ok(false) };
        if store.residency.has_budget() {
            store.cache().tend()?;
        }
        Ok(std::mem::take(&mut store.is_congested))
    }
}

/// The values that a [`Table`] had at one moment.
pub struct Frozen<K, V> {
    scan: Option<Scan>,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Key, V: Data> Frozen<K, V> {
    /// The next value, in the order of the keys' hashes.
    pub fn next_value(&mut self) -> Result<Option<V>> {
        while let Some(entry) = self.scan.as_mut().map(Scan::next_entry).transpose()?.flatten() {
            if let (_, Some((Some(value), ..))) = codec::decode::<SavedEntry<K, Option<V>, ()>>(entry.bytes)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}
