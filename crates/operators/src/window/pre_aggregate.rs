//! Aggregates by key and pane ahead of the window stage, in small tables that stay in the cache and that spare the
//! shuffle most records. It holds nothing at a barrier, so it has no state of its own.
//!
//! A partial goes out before the watermark that closes the first window of its pane. The window stage cannot pass
//! that watermark earlier, as long as it counts this sender; whenever it may not, records pass through alone.

use super::grid::{Grid, Pane};
use super::panes::Contribution;
use crate::aggregate::Aggregate;
use crate::keyed_list::KeyedList;
use crate::sequence::Sequence;
use millstream_core::{Clock, Key, KeySelector, Result, Signal, Stamp, Status, Timestamp};
use millstream_runtime::chain::{Chains, Flow, Flush, Lifecycle, Operator, Port, Run, Void, each_record};
use millstream_runtime::{RoomWatch, StageContext};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Poll;

/// All partials go out when there are this many.
const MOST_PARTIALS: usize = 16_384;
/// Whether aggregating pays is judged each time that so many partials have gone out.
const PARTIALS_JUDGED: u64 = 8192;
/// If they stood for hardly more records, this many records pass through before the next try.
const RECORDS_WITHOUT: usize = 1 << 20;

/// Partials cross a shuffle after this many milliseconds, so that the stage's metrics know of the windows that wait.
const LONGEST_HELD: i64 = 1000;

/// The highest watermark that any sender has emitted, which the window stage cannot be ahead of.
struct Highest(AtomicI64);

impl Default for Highest {
    fn default() -> Highest {
        Highest(AtomicI64::new(Timestamp::MIN))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Counted,
    Idle,
    /// Back from idleness, and perhaps behind the window stage.
    CatchingUp,
}

/// An accumulator for each key, with the number of records that it stands for.
type Partials<K, Acc> = KeyedList<K, (Acc, u64)>;

type Out<T, Sel, A> = Port<Contribution<T, <Sel as KeySelector<T>>::Key, <A as Aggregate<T>>::Accumulator>>;

pub(super) struct PreAggregate<T, Sel: KeySelector<T>, A: Aggregate<T>> {
    selector: Sel,
    aggregate: A,
    grid: Grid,
    /// The latest pane, which gets nearly all records. It is [`Pane::NONE`] only while there is no other.
    latest: (Pane, Partials<Sel::Key, A::Accumulator>),
    /// The other panes, in order.
    earlier: Sequence<(Pane, Partials<Sel::Key, A::Accumulator>)>,
    /// The place in `earlier` of the pane before the one that was used last. It is only a guess.
    near: usize,
    /// The keys of the last pane that went out, which the next is likely to reach.
    pane_size: usize,
    partials: usize,
    /// The records of a run that are not of the latest pane. It is empty between calls.
    put_off: Vec<(T, Stamp)>,
    /// The partials that have gone out since the last judgement, and the records that they stood for.
    sent: (u64, u64),
    passing_through: usize,
    watermark: Timestamp,
    standing: Standing,
    highest: Arc<Highest>,
    is_shuffled: bool,
    emptied_at: Timestamp,
    clock: Clock,
}

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>> PreAggregate<T, Sel, A> {
    pub fn new(selector: Sel, aggregate: A, grid: Grid, context: &StageContext) -> Self {
        PreAggregate {
            selector,
            aggregate,
            grid,
            latest: (Pane::NONE, Partials::default()),
            earlier: Sequence::default(),
            near: 0,
            pane_size: 0,
            partials: 0,
            put_off: Vec::new(),
            sent: (0, 0),
            passing_through: 0,
            watermark: Timestamp::MIN,
            standing: Standing::Counted,
            // The senders of other processes may be anywhere, so in a cluster one that was idle never catches up.
            highest: if context.process().count > 1 {
                Arc::new(Highest(Timestamp::MAX.into()))
            } else {
                context.shared()
            },
            is_shuffled: context.subtask().count > 1,
            emptied_at: context.now(),
            clock: context.clock().clone(),
        }
    }

    /// Adds a record to the partials of its pane, and returns whether it could. If not, it must pass through.
    #[inline(always)]
    fn try_add(&mut self, record: &T, time: Timestamp, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<bool> {
        let partials = if self.latest.0.holds(time) {
            &mut self.latest.1
        } else if let Some((step, (_, partials))) =
            self.earlier.run_mut(self.near).iter_mut().take(3).enumerate().find(|(_, (pane, _))| pane.holds(time))
        {
            self.near += step / 2;
            partials
        } else {
            let Some(place) = self.place_of(time)? else { return Ok(false) };
            self.near = place.saturating_sub(1);
            self.earlier.run_mut(place).first_mut().map_or(&mut self.latest.1, |(_, partials)| partials)
        };
        add(partials, self.selector.select(record), record, &self.aggregate, &mut self.partials);
        self.send_if_many(out);
        Ok(true)
    }

    /// Handles a record of any pane.
    #[inline(never)]
    fn add_elsewhere(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Out<T, Sel, A>>) -> Result {
        if !self.try_add(&record, stamp.required()?, out)? {
            out.emit(Contribution::Record(record), stamp);
        }
        Ok(())
    }

    #[inline(always)]
    fn send_if_many(&mut self, out: &mut impl Chains<Out<T, Sel, A>>) {
        if self.partials >= MOST_PARTIALS {
            self.send_up_to(Timestamp::MAX, out);
        }
    }

    #[inline(never)]
    fn add_put_off(&mut self, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Flow> {
        self.send_if_many(out);
        let mut put_off = std::mem::take(&mut self.put_off);
        put_off.drain(..).try_for_each(|(record, stamp)| self.add_elsewhere(record, stamp, out))?;
        self.put_off = put_off;
        Ok(Flow::Ready)
    }

    /// The place of the pane of `time`, counting the latest as the last; none if the record must pass through.
    #[inline(always)]
    fn place_of(&mut self, time: Timestamp) -> Result<Option<usize>> {
        if self.passing_through > 0 || self.standing != Standing::Counted {
            self.passing_through = self.passing_through.saturating_sub(1);
            return Ok(None);
        }
        let place = self.earlier.partition_point(|(pane, _)| pane.end <= time);
        if self.earlier.get(place).is_some_and(|(pane, _)| pane.holds(time)) {
            return Ok(Some(place));
        }
        self.open_pane(place, time)
    }

    #[inline(never)]
    fn open_pane(&mut self, place: usize, time: Timestamp) -> Result<Option<usize>> {
        let Some(pane) = self.grid.pane_of(time)?.filter(|pane| pane.first_fires > self.watermark) else {
            return Ok(None);
        };
        let mut opened = (pane, Partials::with_room_for(self.pane_size.min(MOST_PARTIALS / (1 + self.earlier.len()))));
        let is_latest = self.latest.0 == Pane::NONE || self.latest.0.start < pane.start;
        if is_latest {
            std::mem::swap(&mut self.latest, &mut opened);
        }
        if opened.0 != Pane::NONE {
            self.earlier.insert(place, opened);
        }
        Ok(Some(if is_latest { self.earlier.len() } else { place }))
    }

    /// Sends the panes that have a window which `watermark` closes.
    #[inline(never)]
    fn send_up_to(&mut self, watermark: Timestamp, out: &mut impl Chains<Out<T, Sel, A>>) {
        let is_due = |pane: &Pane| *pane != Pane::NONE && pane.first_fires <= watermark;
        loop {
            let is_earlier_due = self.earlier.get(0).is_some_and(|(pane, _)| is_due(pane));
            let (pane, partials) = match is_earlier_due.then(|| self.earlier.remove(0)).flatten() {
                Some(earliest) => earliest,
                None if is_due(&self.latest.0) => {
                    std::mem::replace(&mut self.latest, (Pane::NONE, Partials::default()))
                }
                None => break,
            };
            // The stamp must not be the one that stands for none.
            let stamp = Stamp::at(pane.start.max(Timestamp::MIN + 1));
            self.pane_size = partials.entries().len();
            self.partials -= self.pane_size;
            self.sent.0 += self.pane_size as u64;
            for (key, (accumulator, records)) in partials.into_entries() {
                self.sent.1 += records;
                out.emit(Contribution::Partial { key, accumulator, records }, stamp);
            }
        }
        if self.sent.0 >= PARTIALS_JUDGED {
            let (partials, records) = std::mem::take(&mut self.sent);
            if records < partials * 3 / 2 {
                self.passing_through = RECORDS_WITHOUT;
            }
        }
    }
}

#[inline(always)]
fn add<T, K: Key, A: Aggregate<T>>(
    partials: &mut Partials<K, A::Accumulator>,
    key: &K,
    record: &T,
    aggregate: &A,
    count: &mut usize,
) {
    let add_to = |(accumulator, records): &mut (A::Accumulator, u64)| {
        aggregate.add(accumulator, record);
        // A plain addition is merged with that of a count into one vector operation, which is slower for a hot key.
        *records = records.saturating_add(1);
    };
    match partials.guess(key) {
        Some(partial) => add_to(partial),
        None => {
            std::hint::cold_path();
            let before = partials.entries().len();
            add_to(partials.value(key, || (aggregate.create(), 0)));
            *count += partials.entries().len() - before;
        }
    }
}

impl<T, Sel: KeySelector<T>, A: Aggregate<T>> Lifecycle for PreAggregate<T, Sel, A> {}

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>> Operator<T, Out<T, Sel, A>> for PreAggregate<T, Sel, A> {
    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Flow> {
        if stamp.get().is_some_and(|time| self.latest.0.holds(time)) {
            add(&mut self.latest.1, self.selector.select(&record), &record, &self.aggregate, &mut self.partials);
            self.send_if_many(out);
        } else {
            self.add_elsewhere(record, stamp, out)?;
        }
        Ok(Flow::Ready)
    }

    #[inline(never)]
    fn record_borrowed(
        &mut self,
        record: &T,
        stamp: Stamp,
        out: &mut impl Chains<Out<T, Sel, A>>,
    ) -> Result<Option<Flow>> {
        if self.try_add(record, stamp.required()?, out)? {
            return Ok(Some(Flow::Ready));
        }
        // A partial for one record is cheaper than a clone of it, unless it has to allocate.
        if std::mem::needs_drop::<A::Accumulator>() {
            return Ok(None);
        }
        let (key, mut accumulator) = (self.selector.select(record).clone(), self.aggregate.create());
        self.aggregate.add(&mut accumulator, record);
        out.emit(Contribution::Partial { key, accumulator, records: 1 }, stamp);
        Ok(Some(Flow::Ready))
    }

    /// The order of records does not matter here, so the loop leaves those of other panes for afterwards.
    #[inline(never)]
    fn records(
        &mut self,
        run: impl Run<T>,
        room: RoomWatch,
        context: &StageContext,
        out: &mut impl Chains<Out<T, Sel, A>>,
    ) -> Result<Flow> {
        let PreAggregate { selector, aggregate, latest: (pane, partials), put_off, partials: count, .. } = self;
        // No pane holds the stamp that stands for none.
        let pane = Pane { start: pane.start.max(Timestamp::MIN + 1), ..*pane };
        each_record(
            run,
            room,
            context,
            &mut Void,
            #[inline(always)]
            |record, stamp, _| {
                if pane.holds(stamp.get().unwrap_or(Timestamp::MIN)) {
                    add(partials, selector.select(&record), &record, aggregate, count);
                } else {
                    std::hint::cold_path();
                    put_off.push((record, stamp));
                }
                Ok(Flow::Ready)
            },
        )?;
        context.blaming(|| self.add_put_off(out))
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Flow> {
        match signal {
            Signal::Watermark(watermark) if self.standing != Standing::Idle => {
                self.watermark = watermark;
                self.send_up_to(watermark, out);
                if watermark < Timestamp::MAX && self.highest.0.fetch_max(watermark, Ordering::AcqRel) <= watermark {
                    self.standing = Standing::Counted;
                }
            }
            Signal::Status(Status::Idle) => {
                self.standing = Standing::Idle;
                self.send_up_to(Timestamp::MAX, out);
            }
            Signal::Status(Status::Active) if self.standing == Standing::Idle => self.standing = Standing::CatchingUp,
            Signal::EndOfData => self.send_up_to(Timestamp::MAX, out),
            _ => {}
        }
        out.signal(signal);
        Ok(Flow::Ready)
    }

    /// With no shuffle to spare, holding partials through a pause would only hide them from the stage's key count.
    fn flush(&mut self, cause: Flush, out: &mut impl Chains<Out<T, Sel, A>>) -> Result {
        let now = self.clock.now();
        let is_due = if self.is_shuffled { now - self.emptied_at >= LONGEST_HELD } else { cause == Flush::Idle };
        if is_due {
            self.emptied_at = now;
            self.send_up_to(Timestamp::MAX, out);
        }
        Ok(())
    }

    fn prepare_barrier(&mut self, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Poll<()>> {
        self.send_up_to(Timestamp::MAX, out);
        Ok(Poll::Ready(()))
    }
}
