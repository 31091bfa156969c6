//! Runs a keyed stage that keeps its input until the watermark has passed it.
//!
//! A change is never dropped for being late. It takes effect just after the watermark instead.

use millstream_core::metrics::StageStats;
use millstream_core::{Data, Key, Result, Span, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, KeyedOperator, RecordCodec, SharedTable, Visit};
use serde::{Deserialize, Serialize};

/// When a change was made, and when it takes effect. They differ only if it is late.
#[derive(Clone, Copy)]
pub(crate) struct Times {
    pub made: Timestamp,
    pub effective: Timestamp,
}

impl Times {
    #[inline]
    pub fn of(stamp: Stamp, watermark: Timestamp) -> Result<Times> {
        let made = stamp.required()?;
        Ok(Times { made, effective: made.max(watermark.saturating_add(1)) })
    }
}

/// One side of the net change of a key: its row before or after, and when the change that says so was made.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Version<V>(pub Timestamp, pub Option<V>);

impl<V> Version<V> {
    /// Of two halves of one change, only one has the row.
    fn or_half(self, other: Version<V>) -> Version<V> {
        Version(self.0, self.1.or(other.1))
    }

    #[inline]
    pub fn or_later(self, other: Option<Version<V>>) -> Version<V> {
        match other {
            Some(other) if other.0 > self.0 => other,
            Some(other) if other.0 == self.0 => self.or_half(other),
            _ => self,
        }
    }

    #[inline]
    pub fn or_earlier(self, other: Option<Version<V>>) -> Version<V> {
        match other {
            Some(other) if other.0 < self.0 => other,
            Some(other) if other.0 == self.0 => other.or_half(self),
            _ => self,
        }
    }
}

/// What such a stage does for one key.
pub(crate) trait Deferring: 'static {
    type In: Data;
    type Out: 'static;
    type Key: Key;
    type State: Data + Default;

    fn key_of(record: &Self::In) -> Option<&Self::Key>;

    fn is_empty(state: &Self::State) -> bool;

    fn pages(&self) -> SharedTable;

    fn defer(&mut self, record: Self::In, times: Times, key: &Self::Key, state: &mut Self::State) -> Result;

    /// The first timestamp at which there is something to apply.
    fn next_time(&self, key: &Self::Key, state: &Self::State) -> Result<Option<Timestamp>>;

    /// Applies the changes of `time`, or a bounded part of them.
    fn apply(
        &mut self,
        time: Timestamp,
        key: &Self::Key,
        state: &mut Self::State,
        emit: impl FnMut(Self::Out),
    ) -> Result;

    /// Keeps a record that has no key, to show it to each key in `visit`.
    fn keep_for_visit(&mut self, _record: Self::In, _made: Timestamp) {}

    fn visit(&mut self, _watermark: Timestamp, _key: &Self::Key, _state: &mut Self::State) -> Result {
        Ok(())
    }

    /// Batch mode drops the key, which may still have pages.
    fn forget(&mut self, _state: &mut Self::State) -> Result {
        Ok(())
    }

    fn time_to_live(&self) -> Option<Span> {
        None
    }

    /// The late records that a later one had already replaced.
    fn dropped(&self) -> u64 {
        0
    }
}

pub(crate) struct Deferred<D> {
    stage: D,
}

impl<D: Deferring> Deferred<D> {
    pub fn operator(stage: D, context: &StageContext) -> KeyedOperator<D::In, Port<D::Out>, Self> {
        KeyedOperator::new(Deferred { stage }, context).sortable(RecordCodec::default())
    }

    #[inline]
    fn set_timer(&self, entry: Entry<'_, D::Key, D::State, ()>) -> Result {
        entry.timers.event.reset(self.stage.next_time(entry.key, entry.state)?, ());
        Ok(())
    }
}

impl<D: Deferring> Lifecycle for Deferred<D> {
    fn stats(&self) -> StageStats {
        let mut stats = StageStats::default();
        stats.late_records = self.stage.dropped();
        stats
    }
}

impl<D: Deferring> KeyedLogic<D::In, Port<D::Out>> for Deferred<D> {
    type Key = D::Key;
    type State = D::State;
    type Tag = ();

    #[inline]
    fn key<'a>(&'a mut self, record: &'a D::In) -> Option<&'a D::Key> {
        D::key_of(record)
    }

    fn is_empty(state: &D::State) -> bool {
        D::is_empty(state)
    }

    fn pages(&self) -> Option<SharedTable> {
        Some(self.stage.pages())
    }

    /// The key may have been saved with no time-to-live, or a longer one. A timer that is too early does nothing.
    fn restored(&mut self, entry: Entry<'_, D::Key, D::State, ()>) {
        if self.stage.time_to_live().is_some() {
            let next = entry.watermark.saturating_add(1);
            entry.timers.event.reset(Some(entry.timers.event.earliest().map_or(next, |set| set.min(next))), ());
        }
    }

    fn time_to_live(&self) -> Option<(TimeDomain, Span)> {
        self.stage.time_to_live().map(|span| (TimeDomain::Event, span))
    }

    #[inline]
    fn record(
        &mut self,
        record: D::In,
        stamp: Stamp,
        entry: Entry<'_, D::Key, D::State, ()>,
        out: &mut impl Chains<Port<D::Out>>,
    ) -> Result {
        let times = Times::of(stamp, entry.watermark)?;
        self.stage.defer(record, times, entry.key, entry.state)?;
        // No watermark follows the last, so what a stage emits at the end of its input cannot wait for one.
        if entry.watermark == Timestamp::MAX {
            while let Some(time) = self.stage.next_time(entry.key, entry.state)? {
                self.stage.apply(time, entry.key, entry.state, |change| out.emit(change, Stamp::at(time)))?;
            }
        } else if entry.timers.event.earliest().is_none_or(|set| times.effective < set) {
            entry.timers.event.reset(Some(times.effective), ());
        }
        Ok(())
    }

    #[inline]
    fn timer(
        &mut self,
        timer: Timer,
        entry: Entry<'_, D::Key, D::State, ()>,
        out: &mut impl Chains<Port<D::Out>>,
    ) -> Result {
        self.stage.apply(timer.time, entry.key, entry.state, |change| out.emit(change, Stamp::at(timer.time)))?;
        self.set_timer(entry)
    }

    fn unkeyed(
        &mut self,
        record: D::In,
        stamp: Stamp,
        _: Timestamp,
        _: &mut impl Chains<Port<D::Out>>,
    ) -> Result<Visit> {
        self.stage.keep_for_visit(record, stamp.required()?);
        Ok(Visit::AllKeys)
    }

    fn visit(&mut self, entry: Entry<'_, D::Key, D::State, ()>, _: &mut impl Chains<Port<D::Out>>) -> Result {
        self.stage.visit(entry.watermark, entry.key, entry.state)?;
        self.set_timer(entry)
    }

    fn forget(&mut self, entry: Entry<'_, D::Key, D::State, ()>) -> Result {
        self.stage.forget(entry.state)
    }
}
