//! The general path of windows: any assigner, trigger and function, with contents and timers for each window.

use super::few::Few;
use super::functions::WindowFunction;
use super::triggers::{Action, TriggerContext};
use super::{Trigger, Window, WindowAssigner, WindowResult, WindowSpec};
use crate::late::{LatePolicy, late_stats};
use millstream_runtime::chain::{Chains, Lifecycle, Port, Ports, StageStats};
use millstream_runtime::state::{Entry, KeyedLogic, Visit};
use millstream_runtime::timers::{Timer, Timers};
use millstream_runtime::{KeySelector, Result, StageContext, Stamp, TimeDomain, Timestamp};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

/// A window that has had a record and has not been dropped.
#[derive(Serialize, Deserialize)]
pub(crate) struct Live<C, S> {
    window: Window,
    contents: Option<C>,
    trigger: Option<S>,
    has_fired: bool,
    is_cleanup_muted: bool,
}

impl<C, S> Live<C, S> {
    #[inline]
    fn new(window: Window) -> Self {
        Live { window, contents: None, trigger: None, has_fired: false, is_cleanup_muted: true }
    }
}

/// The live windows of a key, in order. Sessions neither overlap nor touch.
type Windows<C, S> = Few<Live<C, S>>;

/// The key, timers and moment of a callback.
struct Scene<'a, K> {
    key: &'a K,
    timers: &'a mut Timers<Window>,
    stamp: Stamp,
    watermark: Timestamp,
}

/// What does not change while the stage runs.
struct Rules<T, A, Tr, F> {
    assigner: A,
    trigger: Tr,
    function: F,
    lateness: i64,
    stage: StageContext,
    record: PhantomData<T>,
}

impl<T, A: WindowAssigner<T>, Tr: Trigger<T>, F> Rules<T, A, Tr, F> {
    #[inline(always)]
    fn cleanup_of(&self, window: Window) -> Timestamp {
        let is_event_time = self.assigner.domain() == Some(TimeDomain::Event);
        window.last().saturating_add(if is_event_time { self.lateness } else { 0 })
    }

    #[inline(always)]
    fn is_closed(&self, window: Window, watermark: Timestamp) -> bool {
        self.assigner.domain() == Some(TimeDomain::Event) && self.cleanup_of(window) <= watermark
    }

    /// Lends the trigger's state and a context for `live`.
    #[inline(always)]
    fn ask<K, C, R>(
        &self,
        live: &mut Live<C, Tr::State>,
        scene: &mut Scene<'_, K>,
        call: impl FnOnce(&mut Option<Tr::State>, &mut TriggerContext) -> R,
    ) -> R {
        let mut context = TriggerContext {
            window: live.window,
            domain: self.assigner.domain(),
            cleanup: self.cleanup_of(live.window),
            is_cleanup_muted: &mut live.is_cleanup_muted,
            stamp: scene.stamp,
            watermark: scene.watermark,
            timers: scene.timers,
            stage: &self.stage,
        };
        call(&mut live.trigger, &mut context)
    }

    /// Deletes the timers of a window that is gone. Any that its trigger leaves find no window, and do nothing.
    #[inline(always)]
    fn retire<K, C>(&self, live: &mut Live<C, Tr::State>, scene: &mut Scene<'_, K>) -> Result {
        self.ask(live, scene, |state, context| self.trigger.clear(state.as_ref(), context))?;
        if let Some(domain) = self.assigner.domain() {
            scene.timers.of(domain).delete(self.cleanup_of(live.window), live.window);
        }
        Ok(())
    }

    #[inline(always)]
    fn act<K: Clone + 'static, Late: Ports>(
        &self,
        action: Action,
        live: &mut Live<F::Contents, Tr::State>,
        key: &K,
        out: &mut impl Chains<Port<WindowResult<K, F::Value>, Late>>,
    ) -> Result
    where
        F: WindowFunction<K, T>,
    {
        if action.fires()
            && let Some(value) = self.function.fire(key, live.window, &mut live.contents)?
        {
            let is_update = std::mem::replace(&mut live.has_fired, true);
            out.emit(
                WindowResult { key: key.clone(), window: live.window, value, is_update },
                Stamp::at(live.window.last()),
            );
        }
        if action.purges() {
            (live.contents, live.has_fired) = (None, false);
        }
        Ok(())
    }

    /// The place of `window` among the live ones, which it joins if it is new. None if it is closed.
    #[inline(always)]
    fn place<K>(
        &self,
        window: Window,
        windows: &mut Windows<F::Contents, Tr::State>,
        scene: &mut Scene<'_, K>,
    ) -> Result<Option<usize>>
    where
        F: WindowFunction<K, T>,
    {
        if self.assigner.merges() {
            return self.merge(window, windows, scene);
        }
        if self.is_closed(window, scene.watermark) {
            return Ok(None);
        }
        Ok(Some(windows.search(window, |live| live.window).unwrap_or_else(|place| {
            windows.insert(place, Live::new(window));
            place
        })))
    }

    #[inline(always)]
    fn merge<K>(
        &self,
        window: Window,
        windows: &mut Windows<F::Contents, Tr::State>,
        scene: &mut Scene<'_, K>,
    ) -> Result<Option<usize>>
    where
        F: WindowFunction<K, T>,
    {
        let first = windows.partition_point(|live| live.window.end < window.start);
        let touching = windows.starting_at(first).take_while(|live| live.window.start <= window.end);
        let (count, span) = touching.fold((0, window), |(count, span), live| {
            (count + 1, Window { start: span.start.min(live.window.start), end: span.end.max(live.window.end) })
        });
        if self.is_closed(span, scene.watermark) {
            return Ok(None);
        }
        if count == 0 {
            windows.insert(first, Live::new(span));
        } else if windows[first].window != span {
            let mut merged = Live::new(span);
            for place in first..first + count {
                let old = &mut windows[place];
                if let Some(old_state) = &old.trigger {
                    self.ask(&mut merged, scene, |state, context| self.trigger.merge(state, old_state, context))?;
                }
                self.retire(old, scene)?;
                merged.has_fired |= old.has_fired;
                merged.contents = match (merged.contents, old.contents.take()) {
                    (Some(earlier), Some(later)) => Some(self.function.merge(earlier, later)),
                    (earlier, later) => earlier.or(later),
                };
            }
            windows[first] = merged;
            (1..count).for_each(|_| drop(windows.remove(first + 1)));
        }
        Ok(Some(first))
    }

    /// The usual case, without the trigger: `window` is the key's latest, or only makes that session longer, and nothing
    /// but its one timer can fire it. Returns whether that is so, having moved the end and the timer.
    #[inline(always)]
    fn try_join<C>(
        &self,
        window: Window,
        latest: &mut Live<C, Tr::State>,
        timers: &mut Timers<Window>,
        watermark: Timestamp,
    ) -> bool {
        let old = latest.window;
        let is_plain = Tr::IS_DEFAULT && self.assigner.domain() == Some(TimeDomain::Event) && self.lateness == 0;
        let joins = if self.assigner.merges() { (old.start..=old.end).contains(&window.start) } else { window == old };
        // Neither window can be the global one, so each has its last moment just before its end.
        if !is_plain || !joins || old.start == Timestamp::MIN || old.end - 1 <= watermark {
            return false;
        }
        if self.assigner.merges() {
            // Whether a record lengthens its session is hard to predict, so the timer is moved either way.
            latest.window.end = window.end.max(old.end);
            timers.event.swap((old.end - 1, old), (latest.window.end - 1, latest.window));
        }
        true
    }

    /// Tells the trigger of a record, and sets the timer that cleans up.
    #[inline(always)]
    fn announce<K, C>(&self, record: &T, live: &mut Live<C, Tr::State>, scene: &mut Scene<'_, K>) -> Result<Action> {
        self.ask(live, scene, |state, context| {
            let action = self.trigger.on_record(record, state, context)?;
            match context.domain {
                // A timer at the very end of time frees the window, but tells the trigger nothing unless it asked.
                Some(domain) if context.cleanup == Timestamp::MAX => {
                    context.timers.of(domain).set(Timestamp::MAX, context.window)
                }
                Some(domain) => context.set_timer(domain, context.cleanup),
                None => {}
            }
            Ok(action)
        })
    }

    /// A global window is dropped whenever it holds nothing, so that count windows leave no keys behind.
    #[inline(always)]
    fn forget_if_blank<C>(&self, windows: &mut Windows<C, Tr::State>, place: usize) {
        if self.assigner.domain().is_none() && windows[place].contents.is_none() && windows[place].trigger.is_none() {
            windows.remove(place);
        }
    }
}

pub(crate) struct WindowLogic<T, Sel, A, Tr, F, L> {
    selector: Sel,
    rules: Rules<T, A, Tr, F>,
    assigned: Vec<Window>,
    dropped: u64,
    late: PhantomData<L>,
}

impl<T, Sel, A: Clone, Tr: Clone, F, L> WindowLogic<T, Sel, A, Tr, F, L> {
    pub fn new(selector: Sel, spec: &WindowSpec<A, Tr, L>, function: F, stage: &StageContext) -> Self {
        let (assigner, trigger, lateness) = (spec.assigner.clone(), spec.trigger.clone(), spec.lateness.as_millis());
        let rules = Rules { assigner, trigger, function, lateness, stage: stage.clone(), record: PhantomData };
        WindowLogic { selector, rules, assigned: Vec::new(), dropped: 0, late: PhantomData }
    }
}

impl<T: 'static, Sel, A, Tr, F, L: LatePolicy> WindowLogic<T, Sel, A, Tr, F, L>
where
    Sel: KeySelector<T>,
    A: WindowAssigner<T>,
    Tr: Trigger<T>,
    F: WindowFunction<Sel::Key, T>,
{
    #[inline(never)]
    fn add_to_assigned(
        &mut self,
        record: T,
        stamp: Stamp,
        time: Timestamp,
        entry: Entry<'_, Sel::Key, Windows<F::Contents, Tr::State>, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>,
    ) -> Result {
        let (rules, windows, domain) = (&self.rules, entry.state, self.rules.assigner.domain());
        let mut scene = Scene { key: entry.key, timers: entry.timers, stamp, watermark: entry.watermark };
        let (last, mut is_taken) = (self.assigned.pop(), false);
        for &window in &self.assigned {
            if let Some(place) = rules.place(window, windows, &mut scene)? {
                let action = rules.announce(&record, &mut windows[place], &mut scene)?;
                rules.function.add(&mut windows[place].contents, &record, stamp);
                rules.act(action, &mut windows[place], scene.key, out)?;
                rules.forget_if_blank(windows, place);
                is_taken = true;
            }
        }
        if let Some(window) = last
            && let Some(place) = rules.place(window, windows, &mut scene)?
        {
            let live = &mut windows[place];
            let action = rules.announce(&record, live, &mut scene)?;
            rules.function.add_last(&mut live.contents, record, stamp);
            rules.act(action, live, scene.key, out)?;
            rules.forget_if_blank(windows, place);
        } else if !is_taken
            && domain == Some(TimeDomain::Event)
            && time.saturating_add(rules.lateness) <= scene.watermark
        {
            self.dropped += L::divert(record, stamp, out.rest());
        }
        Ok(())
    }
}

impl<T, Sel, A, Tr, F, L> Lifecycle for WindowLogic<T, Sel, A, Tr, F, L> {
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
            && let Some(latest) = entry.state.last_mut()
            && self.rules.try_join(window, latest, entry.timers, entry.watermark)
        {
            self.rules.function.add_last(&mut latest.contents, record, stamp);
            return Ok(());
        }
        if let Some(window) = foreseen {
            self.assigned.clear();
            self.assigned.push(window);
        }
        self.add_to_assigned(record, stamp, time, entry, out)
    }

    fn timer(
        &mut self,
        timer: Timer<Window>,
        entry: Entry<'_, Sel::Key, Self::State, Window>,
        out: &mut impl Chains<Port<WindowResult<Sel::Key, F::Value>, L::Ports<T>>>,
    ) -> Result {
        let (rules, windows) = (&self.rules, entry.state);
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
        let has_timers = |timers: &Timers<Window>| {
            timers.event.iter().chain(timers.processing.iter()).any(|(_, own)| *own == timer.tag)
        };
        let is_orphaned = live.is_cleanup_muted && rules.assigner.domain().is_some() && !has_timers(scene.timers);
        if (is_cleanup && !is_muted) || is_orphaned {
            rules.retire(live, &mut scene)?;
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
        }
        *scene.timers = Timers::default();
        Ok(())
    }
}
