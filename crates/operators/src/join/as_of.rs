//! The as-of join: each record meets the version of its key that held at its timestamp.

use super::Pair;
use crate::inputs::join_inputs;
use crate::late::{DropLate, KeepingLate, LatePolicy, OutputLate, late_stats};
use crate::partitioning::Keyed;
use crate::same_key::SameKey;
use crate::timeline::Timeline;
use crate::{Either, Provides, Stream};
use millstream_core::metrics::StageStats;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{EventTime, TimeKind, earliest};
use millstream_core::{Data, KeySelector, Result, Span, Stamp, TimeDomain, Timestamp};
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::input::WatermarkMode;
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, KeyedOperator};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

impl<A: 'static, Time: TimeKind, P> Stream<A, Time, P> {
    /// Joins each record, once the watermark has reached it, with the latest record of `versions` that has its key
    /// and is not after it. A record that is at or behind the watermark when it comes is late.
    ///
    /// The last version of each key is kept for ever, unless `versions` is told to `expire_after` some time.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|sales: Stream<char, EventTime>, prices: Stream<(char, u32)>| {
    ///     let prices = prices.key_by(|price| price.0);
    ///     sales.key_by(|item| *item).as_of_join(prices, |_, price| price.map(|price| price.1))
    /// });
    /// let (_, (sales, prices), output) = Driver::start(fragment)?;
    /// prices.push(('a', 25), 100);
    /// prices.push(('a', 30), 300);
    /// sales.push('a', 50);
    /// sales.push('a', 200);
    /// sales.watermark(500);
    /// prices.watermark(500);
    /// assert_eq!(output.records()?, [None, Some(25)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "temporal_join")]
    #[track_caller]
    pub fn as_of_join<B, TimeB, PB, U: 'static, F>(
        self,
        versions: Stream<B, TimeB, PB>,
        join: F,
    ) -> (node!([A, B] => [U]), Stream<U, EventTime>)
    where
        A: Data,
        B: Data,
        Time: Provides<EventTime>,
        TimeB: Provides<EventTime>,
        P: Keyed<A>,
        PB: Keyed<B, Key: SameKey<P::Key>>,
        F: Fn(A, Option<&B>) -> U + Clone + Send + 'static,
    {
        declare::<_, _, _, _, _, _, _, _, DropLate>(self, versions, join)
    }
}

impl<A: 'static, Time: TimeKind, P> KeepingLate<Stream<A, Time, P>> {
    /// Like [`Stream::as_of_join`], with the late records as a second stream.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|sales: Stream<char, EventTime>, prices: Stream<(char, u32)>| {
    ///     let prices = prices.key_by(|price| price.0);
    ///     let (_, late) = sales.key_by(|item| *item).late_output().as_of_join(prices, |_, price| price.copied());
    ///     late
    /// });
    /// let (_, (sales, prices), late) = Driver::start(fragment)?;
    /// sales.watermark(500);
    /// prices.watermark(500);
    /// sales.push('a', 200);
    /// assert_eq!(late.records()?, ['a']);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn as_of_join<B, TimeB, PB, U: 'static, F>(
        self,
        versions: Stream<B, TimeB, PB>,
        join: F,
    ) -> (node!([A, B] => [U, A]), (Stream<U, EventTime>, Stream<A, EventTime>))
    where
        A: Data,
        B: Data,
        Time: Provides<EventTime>,
        TimeB: Provides<EventTime>,
        P: Keyed<A>,
        PB: Keyed<B, Key: SameKey<P::Key>>,
        F: Fn(A, Option<&B>) -> U + Clone + Send + 'static,
    {
        declare::<_, _, _, _, _, _, _, _, OutputLate>(self.0, versions, join)
    }
}

#[track_caller]
fn declare<A: Data, B: Data, TimeA: TimeKind, TimeB: TimeKind, PA, PB, U: 'static, F, L: LatePolicy>(
    records: Stream<A, TimeA, PA>,
    mut versions: Stream<B, TimeB, PB>,
    join: F,
) -> (node!(ports!(A, B) => Port<U, L::Ports<A>>), L::Outputs<U, A, EventTime>)
where
    PA: Keyed<A>,
    PB: Keyed<B, Key: SameKey<PA::Key>>,
    F: Fn(A, Option<&B>) -> U + Clone + Send + 'static,
{
    let lifetime =
        versions.pending_options.time_to_live.take_if(|(domain, _)| *domain == TimeDomain::Event).map(|(_, span)| span);
    let declaration = Declaration::new("as_of_join")
        .state(StateSpec::keyed::<PA::Key>("waiting records and versions"))
        .require(lifetime.map_or(Ok(()), |span| span.require_positive("the time-to-live")));
    let inputs = Pair::new(records, versions);
    let selector = inputs.selector();
    join_inputs(inputs, WatermarkMode::OwnValve, declaration, move |context| {
        let (selector, join) = (selector.clone(), join.clone());
        KeyedOperator::new(AsOfLogic { selector, join, lifetime, dropped: 0, late: PhantomData::<L> }, context)
            .sortable(Default::default())
    })
}

#[derive(Serialize, Deserialize)]
struct History<A, B> {
    waiting: Timeline<A>,
    versions: Timeline<B>,
}

impl<A, B> Default for History<A, B> {
    fn default() -> Self {
        History { waiting: Timeline::default(), versions: Timeline::default() }
    }
}

struct AsOfLogic<Sel, F, L> {
    selector: Sel,
    join: F,
    lifetime: Option<Span>,
    dropped: u64,
    late: PhantomData<L>,
}

impl<Sel, F, L> AsOfLogic<Sel, F, L> {
    /// The last moment at which a version from `time` holds, if versions expire.
    fn last_moment(&self, time: Timestamp) -> Option<Timestamp> {
        self.lifetime.map(|span| time.saturating_add(span.as_millis() - 1))
    }

    /// When the oldest version is needed no more: it has been replaced, or has expired.
    fn oldest_version_ends<B>(&self, versions: &Timeline<B>) -> Option<Timestamp> {
        earliest(versions.time_at(1), self.last_moment(versions.time_at(0)?))
    }

    fn next_timer<A, B>(&self, history: &History<A, B>) -> Option<Timestamp> {
        earliest(history.waiting.time_at(0), self.oldest_version_ends(&history.versions))
    }
}

impl<Sel, F, L> Lifecycle for AsOfLogic<Sel, F, L> {
    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

impl<A: Data, B: Data, U: 'static, Sel, F, L: LatePolicy> KeyedLogic<Either<A, B>, Port<U, L::Ports<A>>>
    for AsOfLogic<Sel, F, L>
where
    Sel: KeySelector<Either<A, B>>,
    F: Fn(A, Option<&B>) -> U + 'static,
{
    type Key = Sel::Key;
    type State = History<A, B>;
    type Tag = ();

    fn key<'a>(&'a mut self, record: &'a Either<A, B>) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    fn is_empty(history: &History<A, B>) -> bool {
        history.waiting.is_empty() && history.versions.is_empty()
    }

    /// The job that saved the key may have had another time-to-live.
    fn restored(&mut self, entry: Entry<'_, Sel::Key, History<A, B>, ()>) {
        entry.timers.event.reset(self.next_timer(entry.state), ());
    }

    fn time_to_live(&self) -> Option<(TimeDomain, Span)> {
        self.lifetime.map(|lifetime| (TimeDomain::Event, lifetime))
    }

    fn record(
        &mut self,
        record: Either<A, B>,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, History<A, B>, ()>,
        out: &mut impl Chains<Port<U, L::Ports<A>>>,
    ) -> Result {
        let time = stamp.required()?;
        match record {
            Either::Left(record) if time <= entry.watermark => self.dropped += L::divert(record, stamp, out.rest()),
            Either::Left(record) => _ = entry.state.waiting.insert(time, record),
            // A late version still holds for the records that are yet to be joined.
            Either::Right(version) => _ = entry.state.versions.insert(time, version),
        }
        entry.timers.event.reset(self.next_timer(entry.state), ());
        Ok(())
    }

    /// Joins one record, or else drops one version.
    fn timer(
        &mut self,
        timer: Timer,
        entry: Entry<'_, Sel::Key, History<A, B>, ()>,
        out: &mut impl Chains<Port<U, L::Ports<A>>>,
    ) -> Result {
        let History { waiting, versions } = &mut *entry.state;
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= timer.time);
        if is_due(waiting.time_at(0))
            && let Some((time, record)) = waiting.pop_earliest()
        {
            let version =
                versions.latest_at(time).filter(|(from, _)| self.last_moment(*from).is_none_or(|last| time <= last));
            out.emit((self.join)(record, version.map(|(_, version)| version)), Stamp::at(time));
        } else if is_due(self.oldest_version_ends(versions)) {
            versions.pop_earliest();
        }
        entry.timers.event.reset(self.next_timer(entry.state), ());
        Ok(())
    }
}
