//! What all keyed process functions share: the calls around each callback.

use super::KeyedContext;
use super::context::Running;
use crate::keyed::expiry::{Expiry, Owner, has_collections};
use millstream_core::{Key, Result, Stamp, TimeDomain};
use millstream_runtime::chain::{Chains, Port};
use millstream_runtime::timers::{Timer, TimerTag};
use millstream_state::Entry;

/// Lends a key's slot to the callbacks of a function, and applies the time-to-live around them.
pub(super) struct Lender<F, Out, L> {
    pub running: Running<F, Out, L>,
    pub expiry: Expiry,
}

impl<F, Out: 'static, L> Lender<F, Out, L> {
    #[inline(always)]
    pub fn record<K: Key, S, Tag: TimerTag>(
        &mut self,
        stamp: Stamp,
        mut entry: Entry<'_, K, Option<S>, Owner<Tag>>,
        out: &mut impl Chains<Port<Out>>,
        callback: impl FnOnce(&F, &mut Option<S>, &mut KeyedContext<K, Out, Tag, L>) -> Result,
    ) -> Result {
        let expiry = &self.expiry;
        self.running.call(
            stamp,
            entry.watermark,
            out,
            #[inline(always)]
            |function, context| {
                let now = expiry.before_record(&mut entry, stamp, context.stage());
                if let Some(now) = now
                    && has_collections(entry.timers)
                    && expiry.has_expired(entry.timers, now)
                {
                    context.collections.clear_key(entry.key, entry.timers)?;
                }
                callback(function, entry.state, &mut KeyedContext::new(entry.key, entry.timers, context))?;
                expiry.after_record(&mut entry, now);
                Ok(())
            },
        )
    }

    #[inline(always)]
    pub fn timer<K: Key, S, Tag: TimerTag>(
        &mut self,
        timer: Timer<Owner<Tag>>,
        mut entry: Entry<'_, K, Option<S>, Owner<Tag>>,
        out: &mut impl Chains<Port<Out>>,
        callback: impl FnOnce(&F, Timer<Tag>, &mut Option<S>, &mut KeyedContext<K, Out, Tag, L>) -> Result,
    ) -> Result {
        let untagged = timer.with_tag(());
        let Owner::User(tag) = timer.tag else {
            if self.expiry.on_timer(untagged, &mut entry) && has_collections(entry.timers) {
                self.running.collections.clear_key(entry.key, entry.timers)?;
            }
            return Ok(());
        };
        let stamp = if timer.domain == TimeDomain::Event { Stamp::at(timer.time) } else { Stamp::NONE };
        self.other(stamp, entry, out, |function, state, context| {
            callback(function, untagged.with_tag(tag), state, context)
        })
    }

    pub fn forget<K: Key, S, Tag: TimerTag>(&mut self, entry: Entry<'_, K, S, Owner<Tag>>) -> Result {
        if has_collections(entry.timers) { self.running.collections.clear_key(entry.key, entry.timers) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn other<K, S, Tag: TimerTag>(
        &mut self,
        stamp: Stamp,
        mut entry: Entry<'_, K, Option<S>, Owner<Tag>>,
        out: &mut impl Chains<Port<Out>>,
        callback: impl FnOnce(&F, &mut Option<S>, &mut KeyedContext<K, Out, Tag, L>) -> Result,
    ) -> Result {
        self.running.call(stamp, entry.watermark, out, |function, context| {
            callback(function, entry.state, &mut KeyedContext::new(entry.key, entry.timers, context))
        })?;
        self.expiry.after_other_callback(&mut entry, stamp, &self.running.stage);
        Ok(())
    }
}
