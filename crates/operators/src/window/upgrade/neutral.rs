//! The windows of one key, between the form that they were saved in and the one that the stage now has.

use super::{Converter, Path};
use crate::window::Window;
use crate::window::grid::{Grid, Pane};
use crate::window::saved::Lists;
use millstream_core::codec::raw::{self, Item, KeyEntry};
use millstream_core::time::earliest;
use millstream_core::{Result, TimeDomain, Timestamp};
use millstream_runtime::timers::Timers;
use std::collections::BTreeMap;

/// The tag of a key's only timer, on the paths that have just one.
const ONLY_TIMER: Window = Window { start: 0, end: 0 };

#[derive(Default)]
struct OneWindow<'a> {
    contents: Option<Vec<u8>>,
    trigger: Option<Item<'a>>,
    has_fired: bool,
    is_cleanup_muted: bool,
    is_partial: bool,
    /// Its end has not been dealt with. A barrier can overtake timers, so the watermark does not tell.
    is_due: bool,
}

pub(super) struct KeyWindows<'a> {
    /// By their starts.
    panes: BTreeMap<Timestamp, Vec<u8>>,
    /// The end of the first window that holds a pane and has not fired.
    next_firing: Option<Timestamp>,
    windows: BTreeMap<Window, OneWindow<'a>>,
    /// Those of the general path.
    timers: Timers<Window>,
    watermark: Timestamp,
}

/// The encoded state of a key and its timers, unless nothing is left of it.
type Written = Option<(Vec<u8>, Timers<Window>)>;

impl Converter {
    fn grid(&self) -> Result<Grid> {
        Ok(self.grid.ok_or("panes were saved for windows that have none")?)
    }

    fn pane_at(&self, start: Timestamp) -> Result<Pane> {
        Ok(self.grid()?.pane_of(start)?.ok_or("a pane was saved between windows")?)
    }

    fn convert(&self, contents: Item<'_>) -> Result<Vec<u8>> {
        match self.change.members.as_ref().zip(self.accumulators.as_ref()) {
            Some((members, accumulators)) => members.convert(contents, Item(&accumulators.fresh)),
            None => Ok(contents.0.to_vec()),
        }
    }

    fn merge(&self, earlier: Option<Vec<u8>>, later: &[u8]) -> Result<Vec<u8>> {
        let accumulators =
            self.accumulators.as_ref().ok_or("panes were saved for windows that keep no accumulators")?;
        earlier.map_or(Ok(later.to_vec()), |earlier| (accumulators.merge)(&earlier, later))
    }
}

impl<'a> KeyWindows<'a> {
    pub fn read(entry: KeyEntry<'a>, watermark: Timestamp, converter: &Converter) -> Result<KeyWindows<'a>> {
        let (Lists { panes, windows }, [event, processing]) = (Lists::of(entry.state)?, entry.timers);
        let (by_start, by_window, timers) = Default::default();
        let mut key = KeyWindows { panes: by_start, next_firing: None, windows: by_window, timers, watermark };
        if converter.change.had_panes {
            key.next_firing = KeyEntry::timers_in(event)?.first().map(|(time, _)| *time);
        } else {
            key.timers = Timers { event: event.decode()?, processing: processing.decode()? };
        }
        // Panes with lateness may still have the timers of the general path, whose checkpoint they restored.
        let has_one_timer = key.timers.event.iter().all(|(_, tag)| *tag == ONLY_TIMER);
        if entry.state.is_map() {
            key.next_firing = entry.state.field("next_firing")?.decode()?;
        }
        for pane in panes {
            let [start, contents] = pane.tuple()?;
            key.panes.insert(start.decode()?, converter.convert(contents)?);
        }
        for live in windows {
            let window: Window = live.field("window")?.decode()?;
            let is_due = match converter.domain {
                Some(TimeDomain::Event) if entry.state.is_map() && has_one_timer => key.is_still_to_fire(window),
                Some(TimeDomain::Event) if !has_one_timer => {
                    window.last() > watermark || key.timers.event.iter().any(|timer| timer == (window.last(), &window))
                }
                _ => true,
            };
            let was_partial = live.find("is_partial")?.map(Item::decode).transpose()?.unwrap_or(false);
            let contents = live.field("contents")?.option().map(|contents| converter.convert(contents)).transpose()?;
            // A window with no end cannot be told by its time from those that follow it.
            let has_missed = converter.domain.is_none() && contents.is_some() && converter.change.has_new_member();
            let one = OneWindow {
                contents,
                trigger: live.field("trigger")?.option().filter(|_| converter.change.keeps_trigger()),
                has_fired: live.field("has_fired")?.decode()?,
                is_cleanup_muted: live.field("is_cleanup_muted")?.decode()?,
                is_partial: was_partial || has_missed,
                is_due,
            };
            key.windows.insert(window, one);
        }
        Ok(key)
    }

    fn is_still_to_fire(&self, window: Window) -> bool {
        self.next_firing.is_some_and(|next| next <= window.last())
    }

    pub fn write(self, converter: &Converter) -> Result<Written> {
        match converter.path {
            Path::Panes => self.write_panes(converter),
            Path::LatePanes => self.write_late_panes(),
            Path::General { is_plain } => self.write_windows(is_plain, converter),
        }
    }

    /// Drops the windows that hold nothing, and gives the end of the first that holds something and has not fired.
    fn first_firing(&mut self) -> Option<Timestamp> {
        self.windows.retain(|_, one| one.contents.is_some());
        earliest(self.next_firing, self.windows.iter().find(|(_, one)| one.is_due).map(|(window, _)| window.last()))
    }

    fn encoded_panes(&self) -> Result<Vec<u8>> {
        let encode = |(start, contents): (&Timestamp, &Vec<u8>)| raw::list(&[&raw::encode(start)?, contents]);
        raw::list(&self.panes.iter().map(encode).collect::<Result<Vec<_>>>()?)
    }

    fn encoded_windows(&self) -> Result<Vec<u8>> {
        let encode = |(window, one): (&Window, &OneWindow)| {
            raw::fields(&[
                ("window", &raw::encode(window)?),
                ("contents", &raw::option(one.contents.as_deref())?),
                ("trigger", &raw::option(one.trigger.map(|state| state.0))?),
                ("has_fired", &raw::encode(&one.has_fired)?),
                ("is_cleanup_muted", &raw::encode(&one.is_cleanup_muted)?),
                ("is_partial", &raw::encode(&one.is_partial)?),
            ])
        };
        raw::list(&self.windows.iter().map(encode).collect::<Result<Vec<_>>>()?)
    }

    fn write_panes(mut self, converter: &Converter) -> Result<Written> {
        let Some(first) = self.first_firing() else { return Ok(None) };
        for (window, one) in std::mem::take(&mut self.windows).into_iter().filter(|(_, one)| one.is_due) {
            if !converter.grid()?.is_tumbling() {
                return Err(
                    "its sliding windows were saved one by one, and cannot be cut into shared panes; give the \
                            window `.allowed_lateness(millis(1))` until they have closed"
                        .into(),
                );
            }
            let pane = self.panes.remove(&window.start);
            let contents =
                pane.map_or(Ok(one.contents.clone()), |pane| converter.merge(one.contents, &pane).map(Some))?;
            self.panes.extend(contents.map(|contents| (window.start, contents)));
        }
        self.panes = self.panes.split_off(&converter.grid()?.window_that_fires_at(first).start);
        Ok(Some((self.encoded_panes()?, only_timer(first))))
    }

    fn write_late_panes(mut self) -> Result<Written> {
        let first = self.first_firing();
        let (panes, restored) = (self.encoded_panes()?, self.encoded_windows()?);
        let state = raw::fields(&[("panes", &panes), ("next_firing", &raw::encode(&first)?), ("restored", &restored)])?;
        // A timer that is due at once drops what the new lateness no longer keeps, and sets the next.
        let time = self.watermark.max(Timestamp::MIN + 1).min(first.unwrap_or(Timestamp::MAX));
        Ok((!self.panes.is_empty() || !self.windows.is_empty()).then(|| (state, only_timer(time))))
    }

    /// Adds each pane to those of its windows that are still kept.
    fn spread_panes(&mut self, converter: &Converter) -> Result {
        for (start, pane) in std::mem::take(&mut self.panes) {
            for window in converter.grid()?.windows_of(converter.pane_at(start)?) {
                let is_due = self.is_still_to_fire(window);
                if is_due || window.last().saturating_add(converter.change.lateness[0]) > self.watermark {
                    let one = self.windows.entry(window).or_insert(OneWindow { is_due, ..OneWindow::default() });
                    one.contents = Some(converter.merge(one.contents.take(), &pane)?);
                }
            }
        }
        Ok(())
    }

    fn write_windows(mut self, is_plain: bool, converter: &Converter) -> Result<Written> {
        self.spread_panes(converter)?;
        if is_plain {
            self.windows.retain(|_, one| one.is_due && one.contents.is_some());
            let Some(first) = self.windows.keys().next() else { return Ok(None) };
            return Ok(Some((self.encoded_windows()?, only_timer(first.last()))));
        }
        let keeps_trigger = converter.change.keeps_trigger();
        let mut timers = if keeps_trigger { std::mem::take(&mut self.timers) } else { Timers::default() };
        let Some(domain) = converter.domain else {
            self.windows.retain(|_, one| one.contents.is_some() || one.trigger.is_some());
            return Ok(Some((self.encoded_windows()?, timers)).filter(|_| !self.windows.is_empty()));
        };
        let lateness = if domain == TimeDomain::Event { converter.change.lateness } else { [0; 2] };
        for (&window, one) in &mut self.windows {
            let ([old_cleanup, cleanup], timers) =
                (lateness.map(|span| window.last().saturating_add(span)), timers.of(domain));
            if old_cleanup != window.last() {
                timers.delete(old_cleanup, window);
            }
            if one.is_due && !keeps_trigger {
                timers.set(window.last(), window);
            }
            timers.set(cleanup, window);
            one.has_fired |= !one.is_due && !keeps_trigger;
            // If the clean-up is now at an end that has been dealt with, the trigger must not hear of that again.
            one.is_cleanup_muted = (one.is_cleanup_muted && keeps_trigger) || (!one.is_due && cleanup == window.last());
        }
        Ok(Some((self.encoded_windows()?, timers)).filter(|_| !self.windows.is_empty()))
    }
}

fn only_timer(time: Timestamp) -> Timers<Window> {
    let mut timers = Timers::default();
    timers.event.set(time, ONLY_TIMER);
    timers
}
