//! The pane path of windows: a record goes into one pane however many windows hold it, and a key has one timer.

use super::blocks::Panes;
use super::grid::{Grid, Pane};
use super::partial::{Partial, delegate_to_partial};
use super::two_level::ByPane;
use super::upgrade::{self, Path, Target};
use super::{Window, WindowResult};
use crate::aggregate::Aggregate;
use crate::late::{LatePolicy, late_stats};
use millstream_core::metrics::StageStats;
use millstream_core::{KeySelector, Result, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::exchange::Spent;
use millstream_runtime::snapshot::Saved;
use millstream_runtime::timers::Timer;
use millstream_state::{Conversion, Entry, KeyedLogic};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

/// What crosses the shuffle, whether or not the sender aggregates, so that a checkpoint means the same either way.
#[derive(Serialize, Deserialize)]
pub(super) enum Contribution<T, K, Acc> {
    Record(T),
    /// Stamped with a time in its pane.
    Partial {
        key: K,
        accumulator: Acc,
        records: u64,
    },
}

/// Finds the key of a [`Contribution`].
#[derive(Clone)]
pub(super) struct ContributionKey<Sel>(pub Sel);

impl<T, Acc, Sel: KeySelector<T>> KeySelector<Contribution<T, Sel::Key, Acc>> for ContributionKey<Sel> {
    type Key = Sel::Key;

    #[inline(always)]
    fn select<'a>(&'a mut self, contribution: &'a Contribution<T, Sel::Key, Acc>) -> &'a Sel::Key {
        match contribution {
            Contribution::Record(record) => self.0.select(record),
            Contribution::Partial { key, .. } => key,
        }
    }
}

/// Remembers the last two panes, because nearly every record falls into one of them and finding a pane divides.
pub(super) struct PaneFinder {
    pub grid: Grid,
    recent: [Pane; 2],
}

impl PaneFinder {
    pub fn new(grid: Grid) -> PaneFinder {
        PaneFinder { grid, recent: [Pane::NONE; 2] }
    }

    #[inline(always)]
    pub fn find(&mut self, time: Timestamp) -> Result<Option<&Pane>> {
        if self.recent[0].holds(time) { Ok(Some(&self.recent[0])) } else { self.find_other(time) }
    }

    #[inline(never)]
    fn find_other(&mut self, time: Timestamp) -> Result<Option<&Pane>> {
        if !self.recent[1].holds(time) {
            let Some(pane) = self.grid.pane_of(time)? else { return Ok(None) };
            self.recent[1] = pane;
            if pane.start > self.recent[0].start || self.recent[0] == Pane::NONE {
                self.recent.swap(0, 1);
                return Ok(Some(&self.recent[0]));
            }
        }
        Ok(Some(&self.recent[1]))
    }
}

// Invariant: a key's timer is at the first window that has not fired and holds its first pane.
pub(super) struct PaneLogic<In, Sel, A, L> {
    selector: ContributionKey<Sel>,
    aggregate: A,
    finder: PaneFinder,
    pub spent: Spent<In>,
    partial: Partial,
    dropped: u64,
    late: PhantomData<L>,
}

impl<In, Sel, A, L> PaneLogic<In, Sel, A, L> {
    pub fn new(selector: Sel, aggregate: A, grid: Grid, context: &StageContext) -> Self {
        PaneLogic {
            selector: ContributionKey(selector),
            aggregate,
            finder: PaneFinder::new(grid),
            spent: Spent::default(),
            partial: Partial::new(Some(TimeDomain::Event), 0, context),
            dropped: 0,
            late: PhantomData,
        }
    }
}

impl<In, Sel, A, L> Lifecycle for PaneLogic<In, Sel, A, L> {
    delegate_to_partial!(partial);

    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

/// A pane that is not the key's last, which is added if it is new.
#[inline(never)]
fn open<'a, K, Acc>(
    pane: Pane,
    grid: Grid,
    entry: &'a mut Entry<'_, K, Panes<Acc>, ()>,
    create: impl FnOnce() -> Acc,
) -> &'a mut Acc {
    let (accumulator, added_at) = entry.state.open(pane.start, create);
    if added_at == Some(0) {
        entry.timers.event.reset(Some(grid.next_firing(pane, entry.watermark)), ());
    }
    accumulator
}

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>, L: LatePolicy>
    KeyedLogic<Contribution<T, Sel::Key, A::Accumulator>, Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>>
    for PaneLogic<Contribution<T, Sel::Key, A::Accumulator>, Sel, A, L>
{
    type Key = Sel::Key;
    type State = Panes<A::Accumulator>;
    type Tag = ();

    #[inline(always)]
    fn key<'a>(&'a mut self, contribution: &'a Contribution<T, Sel::Key, A::Accumulator>) -> Option<&'a Sel::Key> {
        Some(self.selector.select(contribution))
    }

    fn conversion(&self, saved: &Saved) -> Result<Option<Conversion>> {
        let layout = self.partial.context.state_layout();
        upgrade::conversion(saved, || Target::of_panes(Path::Panes, self.finder.grid, &self.aggregate, layout))
    }

    #[inline]
    fn is_empty(panes: &Self::State) -> bool {
        panes.list().is_empty()
    }

    #[inline(always)]
    fn record(
        &mut self,
        contribution: Contribution<T, Sel::Key, A::Accumulator>,
        stamp: Stamp,
        mut entry: Entry<'_, Sel::Key, Self::State, ()>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>>,
    ) -> Result {
        let (time, grid) = (stamp.required()?, self.finder.grid);
        let Some(pane) = self.finder.find(time)?.filter(|pane| pane.last_fires > entry.watermark) else {
            self.dropped += match contribution {
                _ if time > entry.watermark => 0,
                Contribution::Record(record) => L::divert(record, stamp, out.rest()),
                Contribution::Partial { records, .. } => records,
            };
            return Ok(());
        };
        let accumulator = match entry.state.latest_mut(pane.start) {
            Some(accumulator) => accumulator,
            None => open(*pane, grid, &mut entry, || self.aggregate.create()),
        };
        match &contribution {
            Contribution::Record(record) => self.aggregate.add(accumulator, record),
            Contribution::Partial { accumulator: partial, .. } => self.aggregate.merge(accumulator, partial),
        }
        self.spent.discard(contribution);
        Ok(())
    }

    #[inline(always)]
    fn timer(
        &mut self,
        timer: Timer,
        entry: Entry<'_, Sel::Key, Self::State, ()>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>>,
    ) -> Result {
        let (grid, panes) = (self.finder.grid, entry.state);
        let window = grid.window_that_fires_at(timer.time);
        if panes.list().is_empty() {
            return Ok(());
        }
        let value = panes.finish(&self.aggregate, window, grid.slide, 0)?;
        out.emit(self.partial.result(entry.key.clone(), window, value, false), Stamp::at(timer.time));

        panes.drop_before(window.start.saturating_add(grid.slide));
        let next = panes.start_at(0).map_or(Ok(None), |start| grid.firing_after(timer.time, start))?;
        if let Some(time) = next {
            entry.timers.event.set(time, ());
        }
        Ok(())
    }
}

/// Tables look a key up in each pane of a window, which keyed state has side by side. Beyond this, that costs more than
/// the timers that they save.
const MOST_SLIDES_IN_TABLES: i64 = 12;

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>, L: LatePolicy>
    ByPane<Contribution<T, Sel::Key, A::Accumulator>, Port<WindowResult<Sel::Key, A::Output>, L::Ports<T>>>
    for PaneLogic<Contribution<T, Sel::Key, A::Accumulator>, Sel, A, L>
{
    type Contents = A::Accumulator;

    fn table_grid(&self) -> Option<Grid> {
        Some(self.finder.grid).filter(|grid| grid.size / grid.slide <= MOST_SLIDES_IN_TABLES)
    }

    #[inline(always)]
    fn add(
        &self,
        pane: &mut Option<A::Accumulator>,
        mut contribution: Contribution<T, Sel::Key, A::Accumulator>,
        _: Stamp,
    ) {
        match (&mut contribution, pane) {
            (Contribution::Record(record), pane) => {
                self.aggregate.add(pane.get_or_insert_with(|| self.aggregate.create()), record);
            }
            (Contribution::Partial { accumulator, .. }, Some(pane)) => self.aggregate.merge(pane, accumulator),
            (Contribution::Partial { accumulator, .. }, none) => {
                *none = Some(std::mem::replace(accumulator, self.aggregate.create()))
            }
        }
        self.spent.discard(contribution);
    }

    #[inline(always)]
    fn absorb(&self, window: &mut Option<A::Accumulator>, pane: &A::Accumulator) {
        self.aggregate.merge(window.get_or_insert_with(|| self.aggregate.create()), pane);
    }

    #[inline(always)]
    fn result(
        &self,
        key: Sel::Key,
        window: Window,
        total: Option<A::Accumulator>,
    ) -> Result<Option<WindowResult<Sel::Key, A::Output>>> {
        let value = total.map(|total| self.aggregate.finish(&total)).transpose()?;
        Ok(value.map(|value| self.partial.result(key, window, value, false)))
    }

    fn put(
        &self,
        entry: Entry<'_, Sel::Key, Self::State, ()>,
        pane: Pane,
        total: A::Accumulator,
        out_through: Timestamp,
    ) {
        if entry.state.list().is_empty() {
            entry.timers.event.set(self.finder.grid.next_firing(pane, out_through), ());
        }
        entry.state.open(pane.start, || total);
    }

    fn pane_starts(panes: &Self::State) -> impl Iterator<Item = Timestamp> {
        panes.list().starting_at(0).map(|(start, _)| *start)
    }

    fn panes(panes: Self::State) -> impl Iterator<Item = (Timestamp, Option<A::Accumulator>)> {
        panes.into_list().into_items().map(|(start, total)| (start, Some(total)))
    }
}
