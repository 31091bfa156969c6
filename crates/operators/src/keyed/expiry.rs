//! The time-to-live of keyed state, as one timer for each key that every record postpones.

use crate::stream::PendingOptions;
use millstream_core::plan::Declaration;
use millstream_core::{Span, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::timers::{Timer, TimerSet, TimerTag, Timers};
use millstream_state::Entry;
use serde::{Deserialize, Serialize};

/// Whose a timer is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Owner<Tag> {
    User(Tag),
    Expiry,
    /// A timer that never fires. It keeps the slot of a key that has map or list state, which lies in another table.
    Collections,
}

/// Whether the key has map or list state.
#[inline(never)]
pub(crate) fn has_collections<Tag: TimerTag>(timers: &mut Timers<Owner<Tag>>) -> bool {
    timers.processing.earliest_of(&Owner::Collections).is_some()
}

#[inline(never)]
pub(crate) fn note_collections<Tag: TimerTag>(timers: &mut Timers<Owner<Tag>>, has_any: bool) {
    timers.processing.reset(has_any.then_some(Timestamp::MAX), Owner::Collections);
}

#[inline(always)]
fn has_state<K, S, Tag: TimerTag>(entry: &mut Entry<'_, K, Option<S>, Owner<Tag>>) -> bool {
    entry.state.is_some() || has_collections(entry.timers)
}

/// The time of the timer of a key whose time-to-live starts at the first watermark.
const AWAITS_WATERMARK: Timestamp = Timestamp::MIN + 1;

#[derive(Clone, Copy)]
pub(crate) struct Expiry(Option<(TimeDomain, Span)>);

impl Expiry {
    pub fn take(pending_options: &mut PendingOptions) -> Expiry {
        Expiry(pending_options.time_to_live.take())
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    pub fn time_to_live(self) -> Option<(TimeDomain, Span)> {
        self.0
    }

    pub fn declare(self, declaration: Declaration) -> Declaration {
        let Some((domain, span)) = self.0 else { return declaration };
        let clock = if domain == TimeDomain::Event { "event" } else { "processing" };
        let check = span.require_positive("the time-to-live");
        declaration.require(check).note(format!("state expires after {span} of {clock} time"))
    }

    /// Drops state that had expired by a record's time, even if the watermark has not got that far.
    /// Returns that time, for `after_record`.
    #[inline(always)]
    pub fn before_record<K, S, Tag: TimerTag>(
        &self,
        entry: &mut Entry<'_, K, Option<S>, Owner<Tag>>,
        stamp: Stamp,
        context: &StageContext,
    ) -> Option<Timestamp> {
        let (domain, _) = self.0?;
        std::hint::cold_path();
        let now = now(domain, stamp, entry.watermark, context);
        entry.state.take_if(|_| self.has_expired(entry.timers, now));
        Some(now)
    }

    #[inline(always)]
    pub fn has_expired<Tag: TimerTag>(&self, timers: &mut Timers<Owner<Tag>>, now: Timestamp) -> bool {
        let last = self.0.and_then(|(domain, _)| last_moment(timers.of(domain)));
        last.is_some_and(|last| last < now && last != AWAITS_WATERMARK)
    }

    #[inline(always)]
    pub fn after_record<K, S, Tag: TimerTag>(
        &self,
        entry: &mut Entry<'_, K, Option<S>, Owner<Tag>>,
        now: Option<Timestamp>,
    ) {
        if let Some(now) = now
            && let Some((domain, span)) = self.0
        {
            let last_moment = has_state(entry).then(|| now.saturating_add(span.as_millis() - 1));
            renew(entry.timers.of(domain), last_moment);
        }
    }

    /// State that a timer or a visit has made gets a time-to-live, but only records prolong one.
    #[inline(always)]
    pub fn after_other_callback<K, S, Tag: TimerTag>(
        &self,
        entry: &mut Entry<'_, K, Option<S>, Owner<Tag>>,
        stamp: Stamp,
        context: &StageContext,
    ) {
        let Some((domain, _)) = self.0 else { return };
        std::hint::cold_path();
        if !has_state(entry) || last_moment(entry.timers.of(domain)).is_none() {
            self.after_record(entry, Some(now(domain, stamp, entry.watermark, context)));
        }
    }

    /// State that was saved without this time-to-live starts one at the restore.
    pub fn after_restore<K, S, Tag: TimerTag>(
        &self,
        mut entry: Entry<'_, K, Option<S>, Owner<Tag>>,
        context: &StageContext,
    ) {
        match self.0 {
            Some((TimeDomain::Event, _)) if entry.watermark == Timestamp::MIN && has_state(&mut entry) => {
                renew(&mut entry.timers.event, Some(AWAITS_WATERMARK));
            }
            _ => self.after_other_callback(&mut entry, Stamp::NONE, context),
        }
    }

    /// Returns whether the state has expired. A timer that was restored from a job with a time-to-live does nothing in a
    /// job without one.
    pub fn on_timer<K, S, Tag: TimerTag>(&self, timer: Timer, entry: &mut Entry<'_, K, Option<S>, Owner<Tag>>) -> bool {
        if self.0.is_none_or(|(own, _)| own != timer.domain) {
            return false;
        }
        match (timer.time, entry.watermark) {
            (AWAITS_WATERMARK, watermark) => self.after_record(entry, Some(watermark)),
            _ => *entry.state = None,
        }
        timer.time != AWAITS_WATERMARK
    }
}

fn now(domain: TimeDomain, stamp: Stamp, watermark: Timestamp, context: &StageContext) -> Timestamp {
    match domain {
        TimeDomain::Event => stamp.get().unwrap_or(watermark),
        TimeDomain::Processing => context.now(),
    }
}

#[inline(never)]
fn last_moment<Tag: TimerTag>(timers: &mut TimerSet<Owner<Tag>>) -> Option<Timestamp> {
    timers.earliest_of(&Owner::Expiry)
}

#[inline(never)]
fn renew<Tag: TimerTag>(timers: &mut TimerSet<Owner<Tag>>, last_moment: Option<Timestamp>) {
    match last_moment {
        Some(time) => timers.postpone(time, Owner::Expiry),
        None => timers.reset(None, Owner::Expiry),
    }
}
