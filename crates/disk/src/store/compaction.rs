//! Hands out merges, and puts their results in the place of their runs.

use super::DiskStore;
use super::layer::Layer;
use crate::merge::{self, Input, Merge, Merged};
use crate::run::TimerCursor;
use millstream_core::Result;
use std::sync::Arc;

/// Past this many runs for a key, lookups are slow enough that writes should wait for merges.
const DEEPEST: usize = 24;

impl DiskStore {
    /// Whether merges have fallen so far behind that no more should be written.
    pub fn is_behind(&self) -> bool {
        self.layers.iter().map(|layer| layer.groups.len()).sum::<usize>() > DEEPEST * self.groups.len()
    }

    /// Whether a third of the values in the runs have been replaced or removed.
    fn is_wasteful(&self) -> bool {
        let values = self.layers.iter().map(|layer| layer.share_of(layer.file.footer.values)).sum::<u64>();
        self.layers.len() > 1 && values > self.keys + self.keys / 2 && self.bytes_on_disk() > self.buffer_bytes as u64
    }

    /// A merge that is worth doing, of runs that are newer than those of any merge under way.
    pub fn next_merge(&mut self) -> Option<Merge> {
        let first_free = self.layers.iter().rposition(|layer| layer.is_merging).map_or(0, |last| last + 1);
        let sizes =
            Vec::from_iter(self.layers[first_free..].iter().map(|layer| layer.share_of(layer.file.file.length)));
        let places = if first_free == 0 && self.is_wasteful() {
            merge::newest(sizes.len(), usize::MAX)
        } else {
            let forced = || (self.is_behind() && sizes.len() > 1).then(|| merge::newest(sizes.len(), DEEPEST / 2));
            merge::choose(&sizes).or_else(forced)?
        };
        let has_oldest = first_free + places.start == 0;
        let has_all = has_oldest && places.end == sizes.len() && self.buffer.is_empty();
        let (mut inputs, mut expected_entries) = (Vec::new(), 0);
        for layer in &mut self.layers[first_free..][places] {
            layer.is_merging = true;
            expected_entries += layer.share_of(layer.file.footer.entries);
            inputs.push(Input {
                file: Arc::clone(&layer.file),
                groups: layer.groups.clone(),
                timers: layer.timers.clone(),
            });
        }
        Some(Merge {
            inputs,
            has_oldest,
            expected_entries: if has_all { self.keys } else { expected_entries },
            groups: self.groups.clone(),
            folder: Arc::clone(&self.folder),
            is_abandoned: Arc::clone(&self.is_abandoned),
        })
    }

    /// Replaces the runs of a merge with its result.
    pub fn install(&mut self, Merged { first_input, inputs, output }: Merged) -> Result {
        let start = self.layers.iter().position(|layer| layer.is_merging && Arc::ptr_eq(&layer.file, &first_input));
        let places = start.map(|start| start..start + inputs).ok_or("the runs of a merge are gone")?;
        // Timers were taken while the merge ran. Those before the earliest that is left need not come again.
        let cursor = |domain: usize| {
            let first_left = self.layers[places.clone()].iter().filter_map(|layer| layer.timers[domain].next()).min();
            TimerCursor::from(&output, domain, first_left)
        };
        let timers = [cursor(0)?, cursor(1)?];
        let merged = (output.footer.entries > 0).then(|| Layer::new(Arc::new(output), self.groups.clone(), timers));
        self.layers.splice(places, merged);
        Ok(())
    }
}
