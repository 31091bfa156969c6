//! `in_time_order`: holds records until the watermark says that no earlier one can come.

use crate::late::{DropLate, KeepingLate, LatePolicy, OutputLate, late_stats};
use crate::partitioning::Keyed;
use crate::timeline::Timeline;
use crate::{Provides, Stream};
use millstream_core::metrics::StageStats;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{Data, KeySelector, Result, Stamp};
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, KeyedOperator};
use std::marker::PhantomData;

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// Emits the records of each key in the order of their timestamps, as the watermark passes them. A record that is
    /// at or behind the watermark when it comes is late.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|letters: Stream<char, EventTime>| {
    ///     letters.key_by(|_| ()).in_time_order()
    /// });
    /// let (_, letters, output) = Driver::start(fragment)?;
    /// letters.push('b', 20);
    /// letters.push('a', 10);
    /// letters.push('c', 30);
    /// letters.watermark(25);
    /// assert_eq!(output.records()?, ['a', 'b']);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[doc(alias = "sort")]
    #[track_caller]
    pub fn in_time_order(self) -> (node!([T] => [T]), Stream<T, Time>)
    where
        T: Data,
        P: Keyed<T>,
        Time: Provides<EventTime>,
    {
        sort::<_, _, _, DropLate>(self)
    }
}

impl<T: 'static, Time: TimeKind, P> KeepingLate<Stream<T, Time, P>> {
    /// Like [`Stream::in_time_order`], with the late records as a second stream.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|letters: Stream<char, EventTime>| {
    ///     let (_, late) = letters.key_by(|_| ()).late_output().in_time_order();
    ///     late
    /// });
    /// let (_, letters, late) = Driver::start(fragment)?;
    /// letters.watermark(25);
    /// letters.push('a', 25);
    /// letters.push('b', 26);
    /// assert_eq!(late.records()?, ['a']);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn in_time_order(self) -> (node!([T] => [T, T]), (Stream<T, Time>, Stream<T, Time>))
    where
        T: Data,
        P: Keyed<T>,
        Time: Provides<EventTime>,
    {
        sort::<_, _, _, OutputLate>(self.0)
    }
}

#[track_caller]
fn sort<T: Data, Time: TimeKind, P: Keyed<T>, L: LatePolicy>(
    stream: Stream<T, Time, P>,
) -> (node!(Port<T> => Port<T, L::Ports<T>>), L::Outputs<T, T, Time>) {
    let selector = stream.partitioning.selector();
    let declaration = Declaration::new("in_time_order").state(StateSpec::keyed::<P::Key>("waiting records"));
    stream.then(declaration, move |context| {
        KeyedOperator::new(Sorter { selector: selector.clone(), dropped: 0, late: PhantomData::<L> }, context)
            .sortable(P::codec())
    })
}

struct Sorter<Sel, L> {
    selector: Sel,
    dropped: u64,
    late: PhantomData<L>,
}

impl<Sel, L> Lifecycle for Sorter<Sel, L> {
    fn stats(&self) -> StageStats {
        late_stats(self.dropped)
    }
}

impl<T: Data, Sel: KeySelector<T>, L: LatePolicy> KeyedLogic<T, Port<T, L::Ports<T>>> for Sorter<Sel, L> {
    type Key = Sel::Key;
    type State = Timeline<T>;
    type Tag = ();

    fn key<'a>(&'a mut self, record: &'a T) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    fn is_empty(waiting: &Timeline<T>) -> bool {
        waiting.is_empty()
    }

    fn record(
        &mut self,
        record: T,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, Timeline<T>, ()>,
        out: &mut impl Chains<Port<T, L::Ports<T>>>,
    ) -> Result {
        let time = stamp.required()?;
        if time <= entry.watermark {
            self.dropped += L::divert(record, stamp, out.rest());
        } else if entry.state.insert(time, record) {
            entry.timers.event.reset(Some(time), ());
        }
        Ok(())
    }

    /// One record for each firing, so that a key with very many at one time can be paused between them.
    fn timer(
        &mut self,
        _: Timer,
        entry: Entry<'_, Sel::Key, Timeline<T>, ()>,
        out: &mut impl Chains<Port<T, L::Ports<T>>>,
    ) -> Result {
        if let Some((time, record)) = entry.state.pop_earliest() {
            out.emit(record, Stamp::at(time));
        }
        entry.timers.event.reset(entry.state.time_at(0), ());
        Ok(())
    }
}
