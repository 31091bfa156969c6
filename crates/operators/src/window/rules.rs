//! The life of one window on the general path: opening, merging, asking the trigger, firing and cleaning up.

use super::functions::WindowFunction;
use super::paging::Paging;
use super::partial::Partial;
use super::small_list::SmallList;
use super::triggers::{Action, TriggerContext};
use super::{Trigger, Window, WindowAssigner, WindowResult};
use millstream_core::key_groups::KeyGroup;
use millstream_core::time::pick;
use millstream_core::{Key, Result, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Port, Ports};
use millstream_runtime::timers::Timers;
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

/// A window that has had a record and has not been dropped.
#[derive(Serialize, Deserialize)]
pub(crate) struct Live<C, S> {
    pub window: Window,
    pub contents: Option<C>,
    trigger: Option<S>,
    pub has_fired: bool,
    pub is_cleanup_muted: bool,
    /// Only a window with no end needs this. The others are known to be partial by their times.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_partial: bool,
}

impl<C, S> Live<C, S> {
    #[inline]
    pub fn new(window: Window) -> Self {
        Live { window, contents: None, trigger: None, has_fired: false, is_cleanup_muted: true, is_partial: false }
    }
}

/// The live windows of a key, in order. Sessions neither overlap nor touch.
pub(super) type Windows<C, S> = SmallList<Live<C, S>>;

/// See [`Rules::is_plain`].
const FIRST_WINDOW: Window = Window { start: 0, end: 0 };

/// The key, timers and moment of a callback.
pub(super) struct Scene<'a, K> {
    pub key: &'a K,
    pub timers: &'a mut Timers<Window>,
    pub stamp: Stamp,
    pub watermark: Timestamp,
}

/// What does not change while the stage runs.
pub(super) struct Rules<T, A, Tr, F, P> {
    pub assigner: A,
    pub trigger: Tr,
    pub function: F,
    pub paging: P,
    pub lateness: i64,
    pub ends_in_order: bool,
    pub partial: Partial,
    pub stage: StageContext,
    pub record: PhantomData<T>,
}

impl<T, A: WindowAssigner<T>, Tr: Trigger<T>, F, P> Rules<T, A, Tr, F, P> {
    /// Each window fires once, at its end, and a key's windows end in their order. The trigger is then never asked, and
    /// the key has one timer, tagged [`FIRST_WINDOW`], at the end of its first window, or earlier if that session has grown.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        Tr::IS_DEFAULT && self.ends_in_order
    }

    #[inline(always)]
    pub fn cleanup_of(&self, window: Window) -> Timestamp {
        let is_event_time = self.assigner.domain() == Some(TimeDomain::Event);
        window.last().saturating_add(if is_event_time { self.lateness } else { 0 })
    }

    #[inline(always)]
    fn is_closed(&self, window: Window, watermark: Timestamp) -> bool {
        self.assigner.domain() == Some(TimeDomain::Event) && self.cleanup_of(window) <= watermark
    }

    /// Lends the trigger's state and a context for `live`.
    #[inline(always)]
    pub fn ask<K, C, R>(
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
    pub fn retire<K, C>(&self, live: &mut Live<C, Tr::State>, scene: &mut Scene<'_, K>) -> Result {
        if self.is_plain() {
            return Ok(());
        }
        self.ask(live, scene, |state, context| self.trigger.clear(state.as_ref(), context))?;
        if let Some(domain) = self.assigner.domain() {
            scene.timers.of(domain).delete(self.cleanup_of(live.window), live.window);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn act<K: Clone + 'static, Late: Ports>(
        &self,
        action: Action,
        live: &mut Live<F::Contents, Tr::State>,
        key: &K,
        out: &mut impl Chains<Port<WindowResult<K, F::Value>, Late>>,
    ) -> Result
    where
        F: WindowFunction<K, T>,
        P: Paging<F::Contents>,
    {
        if action.fires() {
            self.paging.page_in(&mut live.contents)?;
        }
        if action.fires()
            && let Some(value) = self.function.fire(key, live.window, &mut live.contents)?
        {
            let is_update = std::mem::replace(&mut live.has_fired, true);
            let mut result = self.partial.result(key.clone(), live.window, value, is_update);
            result.is_partial |= live.is_partial;
            out.emit(result, Stamp::at(live.window.last()));
        }
        if action.purges() {
            self.paging.discard(&mut live.contents)?;
            (live.contents, live.has_fired, live.is_partial) = (None, false, false);
        }
        Ok(())
    }

    /// The place of `window` among the live ones, which it joins if it is new. None if it is closed.
    #[inline(always)]
    pub fn place<K: Key>(
        &self,
        window: Window,
        windows: &mut Windows<F::Contents, Tr::State>,
        scene: &mut Scene<'_, K>,
    ) -> Result<Option<usize>>
    where
        F: WindowFunction<K, T>,
        P: Paging<F::Contents>,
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
    fn merge<K: Key>(
        &self,
        window: Window,
        windows: &mut Windows<F::Contents, Tr::State>,
        scene: &mut Scene<'_, K>,
    ) -> Result<Option<usize>>
    where
        F: WindowFunction<K, T>,
        P: Paging<F::Contents>,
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
                    (Some(mut earlier), Some(mut later)) => {
                        self.paging.prepare_merge(&mut earlier, &mut later, || KeyGroup::of(scene.key))?;
                        Some(self.function.merge(earlier, later))
                    }
                    (earlier, later) => earlier.or(later),
                };
            }
            windows[first] = merged;
            (1..count).for_each(|_| drop(windows.remove(first + 1)));
        }
        Ok(Some(first))
    }

    /// The usual case of a plain stage: `window` is the key's latest, or touches just one of its sessions.
    #[inline(always)]
    pub fn try_join<'a, C>(&self, window: Window, windows: &'a mut Windows<C, Tr::State>) -> Option<&'a mut Option<C>> {
        if !self.is_plain() {
            return None;
        }
        if !self.assigner.merges() {
            return windows.last_mut().filter(|latest| latest.window == window).map(|latest| &mut latest.contents);
        }
        // A live session is open, because its timer has not fired. Whether it grows is hard to predict.
        let session = match windows {
            SmallList::One(only) => only,
            SmallList::Many(several) => {
                let place = several.partition_point(|live| live.window.start <= window.end).checked_sub(1)?;
                if place > 0 && window.start <= several.get(place - 1)?.window.end {
                    return None;
                }
                several.run_mut(place).first_mut()?
            }
        };
        let old = session.window;
        if (old.end < window.start) | (window.end < old.start) {
            return None;
        }
        if window.start < old.start {
            session.window.start = window.start;
        }
        session.window.end = pick(window.end > old.end, window.end, old.end);
        Some(&mut session.contents)
    }

    pub fn await_first<C>(&self, windows: &Windows<C, Tr::State>, timers: &mut Timers<Window>) {
        timers.event.reset(windows.get(0).map(|first| first.window.last()), FIRST_WINDOW);
    }

    /// Tells the trigger of a record, and sets the timer that cleans up.
    #[inline(always)]
    pub fn announce<K, C>(
        &self,
        record: &T,
        live: &mut Live<C, Tr::State>,
        scene: &mut Scene<'_, K>,
    ) -> Result<Action> {
        if self.is_plain() {
            return Ok(Action::Continue);
        }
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
    pub fn forget_if_blank<C>(&self, windows: &mut Windows<C, Tr::State>, place: usize) {
        if self.assigner.domain().is_none() && windows[place].contents.is_none() && windows[place].trigger.is_none() {
            windows.remove(place);
        }
    }
}
