//! The general path of windows: any assigner, trigger and function, with contents and timers for each window.

use super::functions::WindowFunction;
use super::grid::{Grid, Pane};
use super::paging::Paging;
use super::partial::{Partial, delegate_to_partial};
use super::rules::{Live, Rules, Scene, Windows};
use super::triggers::Action;
use super::two_level::ByPane;
use super::upgrade::{self, Path, Target};
use super::{Trigger, Window, WindowAssigner, WindowResult, WindowSpec};
use crate::late::{LatePolicy, late_stats};
use millstream_core::key_groups::KeyGroup;
use millstream_core::metrics::StageStats;
use millstream_core::{KeySelector, Result, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::exchange::Spent;
use millstream_runtime::snapshot::Saved;
use millstream_runtime::timers::{Timer, Timers};
use millstream_state::{Conversion, Entry, KeyedLogic, SharedTable, Visit};
use std::marker::PhantomData;

pub(crate) struct WindowLogic<T, Sel: KeySelector<T>, A, Tr, F: WindowFunction<Sel::Key, T>, L> {
    selector: Sel,
    rules: Rules<T, A, Tr, F, F::Paging>,
    assigned: Vec<Window>,
    pub spent: Spent<T>,
    dropped: u64,
    late: PhantomData<L>,
}

impl<T, Sel: KeySelector<T>, A: WindowAssigner<T>, Tr: Clone, F: WindowFunction<Sel::Key, T>, L>
    WindowLogic<T, Sel, A, Tr, F, L>
{
    pub fn new(selector: Sel, spec: &WindowSpec<A, Tr, L>, function: F, stage: &StageContext) -> Self {
        let (assigner, trigger, lateness) = (spec.assigner.clone(), spec.trigger.clone(), spec.lateness.as_millis());
        let has_no_surprises = assigner.domain() == Some(TimeDomain::Event) && lateness == 0;
        let ends_in_order = has_no_surprises && (assigner.merges() || assigner.grid().is_some());
        let gap = assigner.only_window(0).filter(|_| assigner.merges()).map_or(0, |session| session.end);
        let partial = Partial::new(assigner.domain(), gap, stage);
        let (paging, stage) = (Paging::new(stage), stage.clone());
        let rules =
            Rules { ends_in_order, assigner, trigger, function, paging, lateness, partial, stage, record: PhantomData };
        WindowLogic { selector, rules, assigned: Vec::new(), spent: Spent::default(), dropped: 0, late: PhantomData }
    }
}

impl<T: 'static, Sel, A, Tr, F, L: LatePolicy> WindowLogic<T, Sel, A, Tr, F, L>
where
    Sel: KeySelector<T>,
    A: WindowAssigner<T>,
    Tr: Trigger<T>,
    F: WindowFunction<Sel::Key, T>,
{
    #[inline(always)]
    fn add_last(&self, contents: &mut Option<F::Contents>, record: T, stamp: Stamp) {
        if let Some(record) = self.rules.function.add_last(contents, record, stamp) {
            self.spent.discard(record);
        }
    }

    #[inline(never)]
    fn add_to_assigned(
        &mut self,
        record: T,
        time: Timestamp,
        windows: &mut Windows<F::Contents, Tr::State>,
        mut scene: Scene<'_, Sel::Key>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>,
    ) -> Result {
        let (rules, stamp, domain) = (&self.rules, scene.stamp, self.rules.assigner.domain());
        let (last, mut is_taken) = (self.assigned.pop(), false);
        for &window in &self.assigned {
            if let Some(place) = rules.place(window, windows, &mut scene)? {
                let action = rules.announce(&record, &mut windows[place], &mut scene)?;
                rules.function.add(&mut windows[place].contents, &record, stamp);
                rules.act(action, &mut windows[place], scene.key, out)?;
                rules.paging.page_out_if_long(&mut windows[place].contents, || KeyGroup::of(scene.key))?;
                rules.forget_if_blank(windows, place);
                is_taken = true;
            }
        }
        if let Some(window) = last
            && let Some(place) = rules.place(window, windows, &mut scene)?
        {
            let live = &mut windows[place];
            let action = rules.announce(&record, live, &mut scene)?;
            self.add_last(&mut live.contents, record, stamp);
            rules.act(action, live, scene.key, out)?;
            rules.paging.page_out_if_long(&mut live.contents, || KeyGroup::of(scene.key))?;
            rules.forget_if_blank(windows, place);
        } else if !is_taken
            && domain == Some(TimeDomain::Event)
            && time.saturating_add(rules.lateness) <= scene.watermark
        {
            self.dropped += L::divert(record, stamp, out.rest());
        }
        if rules.is_plain() {
            rules.await_first(windows, scene.timers);
        }
        Ok(())
    }
}

impl<T, Sel: KeySelector<T>, A, Tr, F: WindowFunction<Sel::Key, T>, L> Lifecycle for WindowLogic<T, Sel, A, Tr, F, L> {
    delegate_to_partial!(rules.partial);

    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

impl<T: 'static, Sel, A, Tr, F, L: LatePolicy> KeyedLogic<T, Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>
    for WindowLogic<T, Sel, A, Tr, F, L>
where
    Sel: KeySelector<T>,
    A: WindowAssigner<T>,
    Tr: Trigger<T>,
    F: WindowFunction<Sel::Key, T>,
{
    type Key = Sel::Key;
    type State = Windows<F::Contents, Tr::State>;
    type Tag = Window;

    #[inline(always)]
    fn key<'a>(&'a mut self, record: &'a T) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    fn pages(&self) -> Option<SharedTable> {
        self.rules.paging.table()
    }

    fn conversion(&self, saved: &Saved) -> Result<Option<Conversion>> {
        let Rules { assigner, function, stage, .. } = &self.rules;
        let (layout, path) = (stage.state_layout(), Path::General { is_plain: self.rules.is_plain() });
        let (grid, domain) = (assigner.grid(), assigner.domain());
        upgrade::conversion(saved, || Ok(Target { layout, path, grid, domain, accumulators: function.accumulators()? }))
    }

    fn timers_await_next_moment(&self) -> bool {
        self.rules.assigner.merges()
    }

    #[inline]
    fn is_empty(windows: &Self::State) -> bool {
        windows.is_empty()
    }

    #[inline(always)]
    fn record(
        &mut self,
        record: T,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, Self::State, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>,
    ) -> Result {
        let time = match self.rules.assigner.domain() {
            Some(TimeDomain::Event) => stamp.required()?,
            Some(TimeDomain::Processing) => self.rules.stage.now(),
            None => 0,
        };
        let foreseen = self.rules.assigner.only_window(time);
        if foreseen.is_none() {
            self.assigned.clear();
            self.rules.assigner.assign(&record, time, &mut self.assigned)?;
        }
        if let Some(window) = foreseen.or_else(|| if let [only] = self.assigned[..] { Some(only) } else { None })
            && let Some(contents) = self.rules.try_join(window, entry.state)
        {
            self.add_last(contents, record, stamp);
            return self.rules.paging.page_out_if_long(contents, || KeyGroup::of(entry.key));
        }
        if let Some(window) = foreseen {
            self.assigned.clear();
            self.assigned.push(window);
        }
        let scene = Scene { key: entry.key, timers: entry.timers, stamp, watermark: entry.watermark };
        self.add_to_assigned(record, time, entry.state, scene, out)
    }

    fn timer(
        &mut self,
        timer: Timer<Window>,
        entry: Entry<'_, Sel::Key, Self::State, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>,
    ) -> Result {
        let (rules, windows) = (&self.rules, entry.state);
        if rules.is_plain() {
            let is_over = windows.get(0).is_some_and(|first| first.window.last() <= timer.time);
            let first = is_over.then(|| windows.remove(0)).flatten();
            rules.await_first(windows, entry.timers);
            return first.map_or(Ok(()), |mut first| rules.act(Action::Fire, &mut first, entry.key, out));
        }
        let Ok(place) = windows.search(timer.tag, |live| live.window) else { return Ok(()) };
        let mut scene = Scene { key: entry.key, timers: entry.timers, stamp: Stamp::NONE, watermark: entry.watermark };
        let live = &mut windows[place];
        let is_cleanup = rules.assigner.domain() == Some(timer.domain) && timer.time == rules.cleanup_of(live.window);
        let is_muted = is_cleanup && live.is_cleanup_muted;
        if !is_muted {
            let action = rules
                .ask(live, &mut scene, |state, context| rules.trigger.on_timer(timer.with_tag(()), state, context))?;
            rules.act(action, live, scene.key, out)?;
        }
        // As in Flink, a window whose trigger has deleted its cleanup timer can still be fired by its other timers.
        // Unlike there, it is dropped after the last of them.
        let has_timers = |timers: &mut Timers<Window>| {
            timers.event.earliest_of(&timer.tag).is_some() || timers.processing.earliest_of(&timer.tag).is_some()
        };
        let is_orphaned = live.is_cleanup_muted && rules.assigner.domain().is_some() && !has_timers(scene.timers);
        if (is_cleanup && !is_muted) || is_orphaned {
            rules.retire(live, &mut scene)?;
            rules.paging.discard(&mut live.contents)?;
            windows.remove(place);
        } else {
            rules.forget_if_blank(windows, place);
        }
        Ok(())
    }

    fn end_of_data(&mut self) -> Visit {
        if self.rules.assigner.domain() == Some(TimeDomain::Processing) { Visit::AllKeys } else { Visit::Nothing }
    }

    /// The input has ended, so processing-time windows end now instead of being lost.
    fn visit(
        &mut self,
        entry: Entry<'_, Sel::Key, Self::State, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>,
    ) -> Result {
        let rules = &self.rules;
        let mut scene = Scene { key: entry.key, timers: entry.timers, stamp: Stamp::NONE, watermark: entry.watermark };
        while let Some(mut live) = entry.state.remove(0) {
            let end = Timer::new(live.window.last(), TimeDomain::Processing, ());
            let action =
                rules.ask(&mut live, &mut scene, |state, context| rules.trigger.on_timer(end, state, context))?;
            rules.act(action, &mut live, scene.key, out)?;
            rules.paging.discard(&mut live.contents)?;
        }
        *scene.timers = Timers::default();
        Ok(())
    }
}

impl<T: 'static, Sel, A, Tr, F, L: LatePolicy> ByPane<T, Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>
    for WindowLogic<T, Sel, A, Tr, F, L>
where
    Sel: KeySelector<T>,
    A: WindowAssigner<T>,
    Tr: Trigger<T>,
    F: WindowFunction<Sel::Key, T>,
{
    type Contents = F::Contents;

    fn table_grid(&self) -> Option<Grid> {
        let suits_tables = self.rules.is_plain() && !self.rules.paging.has_pages();
        self.rules.assigner.grid().filter(|grid| grid.is_tumbling() && suits_tables)
    }

    #[inline(always)]
    fn add(&self, contents: &mut Option<F::Contents>, record: T, stamp: Stamp) {
        self.add_last(contents, record, stamp);
    }

    #[inline(always)]
    fn result(
        &self,
        key: Sel::Key,
        window: Window,
        mut contents: Option<F::Contents>,
    ) -> Result<Option<WindowResult<Sel::Key, F::Value>>> {
        let value = self.rules.function.fire(&key, window, &mut contents)?;
        Ok(value.map(|value| self.rules.partial.result(key, window, value, false)))
    }

    fn put(&self, entry: Entry<'_, Sel::Key, Self::State, Window>, pane: Pane, contents: F::Contents, _: Timestamp) {
        let mut live = Live::new(Window { start: pane.start, end: pane.end });
        live.contents = Some(contents);
        entry.state.insert(entry.state.len(), live);
        self.rules.await_first(entry.state, entry.timers);
    }

    fn pane_starts(windows: &Self::State) -> impl Iterator<Item = Timestamp> {
        windows.starting_at(0).map(|live| live.window.start)
    }

    fn panes(windows: Self::State) -> impl Iterator<Item = (Timestamp, Option<F::Contents>)> {
        windows.into_items().map(|live| (live.window.start, live.contents))
    }
}
