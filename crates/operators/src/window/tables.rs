//! The windows of a stage that has few keys, as one small table for each pane.
//!
//! A key then needs no slot and no timer: a window fires by a sweep over its tables, and a pane is dropped whole.

use super::Window;
use super::grid::{Grid, Pane};
use crate::keyed_list::KeyedList;
use millstream_core::metrics::Measurement;
use millstream_core::walk::weigh;
use millstream_core::{Data, Key, Result, Timestamp};
use std::vec::IntoIter;

/// The contents of a key are missing only until its first record has been added.
type PaneTable<K, C> = KeyedList<K, Option<C>>;

pub(super) struct Tables<K, C> {
    grid: Grid,
    /// In order. Each is in a window that is firing or has not fired.
    panes: Vec<(Pane, PaneTable<K, C>)>,
    /// The results of the window that ends at `fired_through`, as far as they are not out.
    pub firing: IntoIter<(K, Option<C>)>,
    /// No window up to this time is still to begin firing.
    fired_through: Timestamp,
    entries: usize,
    /// The sizes of the last pane and the last window, which the next are likely to reach.
    pane_size: usize,
    window_size: usize,
}

impl<K: Key, C> Tables<K, C> {
    pub fn new(grid: Grid, fired_through: Timestamp) -> Self {
        let (panes, firing) = Default::default();
        Tables { grid, panes, firing, fired_through, entries: 0, pane_size: 0, window_size: 0 }
    }

    /// The number of panes, and of their keys added up.
    #[inline]
    pub fn size(&self) -> (usize, usize) {
        (self.panes.len(), self.entries)
    }

    /// Each key, once or more.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.panes.iter().flat_map(|(_, table)| table.entries()).chain(self.firing.as_slice()).map(|(key, _)| key)
    }

    /// The panes in which `key` has contents, each with its start.
    pub fn panes_of(&self, key: &K) -> Vec<(Timestamp, &C)> {
        let found = self.panes.iter().filter_map(|(pane, table)| {
            Some((pane.start, table.entries().iter().find(|(own, _)| own == key)?.1.as_ref()?))
        });
        found.collect()
    }

    /// An estimate of their bytes, from a sample.
    pub fn weight(&self) -> usize
    where
        C: Data,
    {
        let stride = self.entries.div_ceil(128).max(1);
        let sample = self.panes.iter().flat_map(|(_, table)| table.entries()).step_by(stride);
        sample.map(weigh).sum::<usize>() * stride
    }

    /// Measures the tables in a bounded time. Where they are large, the fullest pane stands for the keys of several.
    pub fn add_to(&self, mut reading: Measurement) -> Measurement
    where
        C: Data,
    {
        let keys_up_to = |last: Timestamp| {
            let tables = self.panes.iter().filter(|(pane, _)| pane.start <= last).map(|(_, table)| table.entries());
            if self.entries > 4096 {
                return tables.map(<[_]>::len).max().unwrap_or(0) as u64;
            }
            tables.flatten().map(|(key, _)| key).collect::<foldhash::HashSet<_>>().len() as u64
        };
        reading.state_bytes += self.weight() as u64;
        reading.stats.keys += keys_up_to(Timestamp::MAX);
        reading.stats.event_timers += self.entries as u64;
        reading.next_timer = self.next_firing().map(|last| (last, keys_up_to(last)));
        reading
    }

    /// The contents of `key` in the pane of `time`, or none if no window that is still to fire holds that time.
    #[inline(always)]
    pub fn contents(&mut self, key: &K, time: Timestamp) -> Result<Option<&mut Option<C>>> {
        let place = match self.panes.iter().rposition(|(pane, _)| pane.start <= time) {
            Some(place) if time < self.panes[place].0.end => place,
            before => match self.open_pane(before.map_or(0, |place| place + 1), time)? {
                Some(place) => place,
                None => return Ok(None),
            },
        };
        Ok(Some(self.panes[place].1.value(key, || {
            self.entries += 1;
            None
        })))
    }

    #[inline(never)]
    fn open_pane(&mut self, place: usize, time: Timestamp) -> Result<Option<usize>> {
        let pane = self.grid.pane_of(time)?.filter(|pane| pane.last_fires > self.fired_through);
        Ok(pane.map(|pane| {
            self.panes.insert(place, (pane, KeyedList::with_room_for(std::mem::take(&mut self.pane_size))));
            place
        }))
    }

    /// When the next window fires.
    pub fn next_firing(&self) -> Option<Timestamp> {
        let (pane, _) = self.panes.iter().find(|(pane, _)| pane.last_fires > self.fired_through)?;
        Some(self.grid.next_firing(*pane, self.fired_through))
    }

    /// Begins to fire the next window that `watermark` closes, and gives it. The one before must be out.
    pub fn fire_next(&mut self, watermark: Timestamp, absorb: impl Fn(&mut Option<C>, &C)) -> Option<Window> {
        while self.panes.first().is_some_and(|(pane, _)| pane.last_fires <= self.fired_through) {
            self.take_first_pane();
        }
        let last = self.next_firing().filter(|&last| last <= watermark);
        self.fired_through = last.unwrap_or(watermark);
        let window = match last {
            None => Vec::new(),
            Some(_) if self.grid.is_tumbling() => self.take_first_pane(),
            Some(last) => self.merge_up_to(last, absorb),
        };
        self.firing = window.into_iter();
        last.map(|last| self.grid.window_that_fires_at(last))
    }

    fn take_first_pane(&mut self) -> Vec<(K, Option<C>)> {
        let table = self.panes.remove(0).1.into_entries();
        self.entries -= table.len();
        self.pane_size = table.len();
        table
    }

    #[inline(never)]
    fn merge_up_to(&mut self, last: Timestamp, absorb: impl Fn(&mut Option<C>, &C)) -> Vec<(K, Option<C>)> {
        let mut window = KeyedList::with_room_for(self.window_size);
        for (_, table) in self.panes.iter().take_while(|(pane, _)| pane.start <= last) {
            for (key, contents) in table.entries() {
                let total = window.value(key, || None);
                for contents in contents.iter() {
                    absorb(total, contents);
                }
            }
        }
        self.window_size = window.entries().len();
        window.into_entries()
    }

    /// Gives each key's panes in order, with the time up to which that key's windows are out.
    pub fn take_apart(self, mut each: impl FnMut(&K, Pane, C, Timestamp) -> Result) -> Result {
        let Tables { grid, panes, firing, fired_through, .. } = self;
        let unfired = foldhash::HashSet::from_iter(firing.as_slice().iter().map(|(key, _)| key.clone()));
        // A tumbling window has taken its pane along, and a sliding one has left its panes in place.
        let taken = if grid.is_tumbling() && !unfired.is_empty() { grid.pane_of(fired_through)? } else { None };
        let left = panes.into_iter().map(|(pane, table)| (pane, table.into_entries().into_iter()));
        for (pane, table) in taken.map(|pane| (pane, firing)).into_iter().chain(left) {
            for (key, contents) in table {
                let out_through = fired_through - i64::from(unfired.contains(&key));
                if let Some(contents) = contents.filter(|_| pane.last_fires > out_through) {
                    each(&key, pane, contents, out_through)?;
                }
            }
        }
        Ok(())
    }
}
