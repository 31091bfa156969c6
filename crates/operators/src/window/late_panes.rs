//! The pane path of windows that allow lateness. A pane stays until its last window is dropped.
//!
//! Records cross the shuffle alone, since each late one fires its windows again. A window that the watermark has passed
//! has fired if and only if it holds a record, so no window needs a state of its own.
//!
//! Checkpoints of the general path restore here: their accumulators stay beside the panes until their windows are dropped.

use super::blocks::Panes;
use super::grid::{Grid, Pane};
use super::panes::PaneFinder;
use super::partial::{Partial, delegate_to_partial};
use super::rules::Windows;
use super::upgrade::{self, Path, Target};
use super::{Window, WindowResult};
use crate::aggregate::Aggregate;
use crate::late::{LatePolicy, late_stats};
use millstream_core::metrics::StageStats;
use millstream_core::time::earliest;
use millstream_core::{KeySelector, Result, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::snapshot::Saved;
use millstream_runtime::timers::{Timer, TimerSet};
use millstream_state::{Conversion, Entry, KeyedLogic};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::marker::PhantomData;

/// Tags a key's one timer. The general path tags its timers with their windows, none of which is empty.
const NEXT_EVENT: Window = Window { start: 0, end: 0 };

// Invariant: the key's timer is at `next_firing`, or earlier if a pane or a restored window is to be dropped before. A key
// that the general path has saved has that path's timers instead, until its first record or timer.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "Acc: Deserialize<'de>"))]
pub(super) struct Contents<Acc> {
    panes: Panes<Acc>,
    /// The end of the first window that holds a record and has not fired.
    next_firing: Option<Timestamp>,
    /// What the general path had saved. Records are never added to it.
    restored: Windows<Acc, ()>,
}

impl<Acc> Contents<Acc> {
    fn with_restored(restored: Windows<Acc, ()>) -> Self {
        Contents { panes: Panes::default(), next_firing: None, restored }
    }

    fn restored_place(&self, window: Window) -> Option<usize> {
        self.restored.search(window, |live| live.window).ok()
    }

    fn holds_a_record(&self, window: Window) -> bool {
        self.panes.start_at(self.panes.place_from(window.start)).is_some_and(|start| start < window.end)
            || self.restored_place(window).is_some()
    }

    /// Takes over from the timers of the general path.
    #[cold]
    fn adopt(&mut self, timers: &mut TimerSet<Window>) {
        *timers = TimerSet::default();
        self.next_firing = self.restored.starting_at(0).find(|live| !live.has_fired).map(|live| live.window.last());
    }
}

/// It is saved as a map, and the state of the general path as a list.
#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct EitherForm<Acc>(Contents<Acc>);

impl<Acc> Default for EitherForm<Acc> {
    fn default() -> Self {
        EitherForm(Contents::with_restored(Windows::default()))
    }
}

impl<'de, Acc: Deserialize<'de>> Deserialize<'de> for EitherForm<Acc> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms<Acc>(PhantomData<Acc>);

        impl<'de, Acc: Deserialize<'de>> Visitor<'de> for Forms<Acc> {
            type Value = Contents<Acc>;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("panes, or a list of windows")
            }

            fn visit_seq<S: SeqAccess<'de>>(self, windows: S) -> Result<Contents<Acc>, S::Error> {
                Windows::deserialize(SeqAccessDeserializer::new(windows)).map(Contents::with_restored)
            }

            fn visit_map<M: MapAccess<'de>>(self, fields: M) -> Result<Contents<Acc>, M::Error> {
                Contents::deserialize(MapAccessDeserializer::new(fields))
            }
        }

        deserializer.deserialize_any(Forms(PhantomData)).map(EitherForm)
    }
}

pub(super) struct LatePaneLogic<Sel, A, L> {
    selector: Sel,
    aggregate: A,
    finder: PaneFinder,
    lateness: i64,
    partial: Partial,
    dropped: u64,
    late: PhantomData<L>,
}

impl<Sel, A, L> LatePaneLogic<Sel, A, L> {
    pub fn new(selector: Sel, aggregate: A, grid: Grid, lateness: i64, context: &StageContext) -> Self {
        let partial = Partial::new(Some(TimeDomain::Event), 0, context);
        LatePaneLogic {
            selector,
            aggregate,
            finder: PaneFinder::new(grid),
            lateness,
            partial,
            dropped: 0,
            late: PhantomData,
        }
    }

    /// When the window that ends at `last` is dropped.
    fn cleanup_of(&self, last: Timestamp) -> Timestamp {
        last.saturating_add(self.lateness)
    }

    /// When the first pane is dropped, and where it ends.
    fn first_pane_cleanup<Acc>(&self, panes: &Panes<Acc>) -> Result<Option<(Timestamp, Timestamp)>> {
        let pane = panes.start_at(0).map_or(Ok(None), |start| self.finder.grid.pane_of(start))?;
        Ok(pane.map(|pane| (self.cleanup_of(pane.last_fires), pane.end)))
    }

    fn await_next<Acc>(&self, contents: &Contents<Acc>, timers: &mut TimerSet<Window>) -> Result {
        let of_panes = self.first_pane_cleanup(&contents.panes)?.map(|(cleanup, _)| cleanup);
        let of_restored = contents.restored.get(0).map(|live| self.cleanup_of(live.window.last()));
        timers.reset(earliest(contents.next_firing, earliest(of_panes, of_restored)), NEXT_EVENT);
        Ok(())
    }

    /// The window must hold a record.
    fn value_of<T>(&self, window: Window, contents: &mut Contents<A::Accumulator>) -> Result<A::Output>
    where
        A: Aggregate<T>,
    {
        let (slide, place) = (self.finder.grid.slide, contents.panes.place_from(window.start));
        let Some(restored) = contents.restored_place(window) else {
            return contents.panes.finish(&self.aggregate, window, slide, place);
        };
        let mut total = self.aggregate.create();
        for saved in contents.restored[restored].contents.iter() {
            self.aggregate.merge(&mut total, saved);
        }
        contents.panes.merge_into(&mut total, &self.aggregate, window, slide, place);
        self.aggregate.finish(&total)
    }

    /// Adds a record to a pane that has an open window, and fires those that the watermark has passed.
    #[inline(never)]
    fn add<T, K: Clone>(
        &self,
        record: &T,
        pane: Pane,
        entry: Entry<'_, K, EitherForm<A::Accumulator>, Window>,
        mut emit: impl FnMut(WindowResult<K, A::Output>),
    ) -> Result
    where
        A: Aggregate<T>,
    {
        let (grid, contents, timers) = (self.finder.grid, &mut entry.state.0, &mut entry.timers.event);
        if !contents.restored.is_empty() && timers.iter().next().is_some_and(|(_, tag)| *tag != NEXT_EVENT) {
            contents.adopt(timers);
        }
        let first_fires = grid.next_firing(pane, entry.watermark.saturating_sub(self.lateness));
        let passed =
            grid.windows_of(Pane { first_fires, ..pane }).take_while(|window| window.last() <= entry.watermark);
        let firings = Vec::from_iter(passed.map(|window| (window, contents.holds_a_record(window))));
        let (accumulator, added_at) = contents.panes.open(pane.start, || self.aggregate.create());
        self.aggregate.add(accumulator, record);
        for (window, is_update) in firings {
            emit(self.partial.result(entry.key.clone(), window, self.value_of(window, contents)?, is_update));
        }
        if added_at.is_none() {
            return Ok(());
        }
        let own_firing = (pane.last_fires > entry.watermark).then(|| grid.next_firing(pane, entry.watermark));
        contents.next_firing = earliest(contents.next_firing, own_firing);
        self.await_next(contents, timers)
    }

    /// When the next window that holds a record fires.
    fn firing_after<Acc>(&self, window: Window, contents: &Contents<Acc>) -> Result<Option<Timestamp>> {
        let (grid, Contents { panes, restored, .. }) = (self.finder.grid, contents);
        let start = panes.start_at(panes.place_from(window.start.saturating_add(grid.slide)));
        let of_panes = start.map_or(Ok(None), |start| grid.firing_after(window.last(), start))?;
        let of_restored = restored.get(restored.partition_point(|live| live.window <= window));
        Ok(earliest(of_panes, of_restored.map(|live| live.window.last())))
    }

    /// Every window that ends by `time` must have fired.
    fn drop_closed<Acc>(&self, time: Timestamp, contents: &mut Contents<Acc>) -> Result {
        while let Some((_, end)) = self.first_pane_cleanup(&contents.panes)?.filter(|(cleanup, _)| *cleanup <= time) {
            contents.panes.drop_before(end);
        }
        while contents.restored.get(0).is_some_and(|live| self.cleanup_of(live.window.last()) <= time) {
            contents.restored.remove(0);
        }
        Ok(())
    }
}

impl<Sel, A, L> Lifecycle for LatePaneLogic<Sel, A, L> {
    delegate_to_partial!(partial);

    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>, L: LatePolicy>
    KeyedLogic<T, Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>> for LatePaneLogic<Sel, A, L>
{
    type Key = Sel::Key;
    type State = EitherForm<A::Accumulator>;
    type Tag = Window;

    #[inline]
    fn key<'a>(&'a mut self, record: &'a T) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    fn conversion(&self, saved: &Saved) -> Result<Option<Conversion>> {
        let layout = self.partial.context.state_layout();
        upgrade::conversion(saved, || Target::of_panes(Path::LatePanes, self.finder.grid, &self.aggregate, layout))
    }

    fn is_empty(EitherForm(contents): &Self::State) -> bool {
        contents.panes.list().is_empty() && contents.restored.is_empty()
    }

    #[inline]
    fn record(
        &mut self,
        record: T,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, Self::State, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>>,
    ) -> Result {
        let time = stamp.required()?;
        let pane = self.finder.find(time)?.copied();
        let Some(pane) = pane.filter(|pane| self.cleanup_of(pane.last_fires) > entry.watermark) else {
            // A record in a gap between windows is dropped too, but it is late only if it is behind.
            if self.cleanup_of(time) <= entry.watermark {
                self.dropped += L::divert(record, stamp, out.rest());
            }
            return Ok(());
        };
        if pane.first_fires > entry.watermark
            && let Some(accumulator) = entry.state.0.panes.latest_mut(pane.start)
        {
            self.aggregate.add(accumulator, &record);
            return Ok(());
        }
        self.add(&record, pane, entry, |result| {
            let stamp = Stamp::at(result.window.last());
            out.emit(result, stamp);
        })
    }

    #[inline(never)]
    fn timer(
        &mut self,
        timer: Timer<Window>,
        entry: Entry<'_, Sel::Key, Self::State, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>>,
    ) -> Result {
        let contents = &mut entry.state.0;
        if timer.tag != NEXT_EVENT {
            contents.adopt(&mut entry.timers.event);
        }
        if let Some(last) = contents.next_firing.filter(|last| *last <= timer.time) {
            let window = self.finder.grid.window_that_fires_at(last);
            let value = self.value_of(window, contents)?;
            out.emit(self.partial.result(entry.key.clone(), window, value, false), Stamp::at(last));
            contents.next_firing = self.firing_after(window, contents)?;
        }
        self.drop_closed(timer.time, contents)?;
        self.await_next(contents, &mut entry.timers.event)
    }
}
