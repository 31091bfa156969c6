//! Aggregates by key and pane before the shuffle. It holds nothing at a barrier, so it has no state of its own.
//!
//! A partial goes out before the watermark that closes the first window of its pane. The window stage cannot pass
//! that watermark earlier, as long as it counts this sender; whenever it may not, records pass through alone.

use super::grid::{Grid, Pane};
use super::panes::{Contribution, PaneFinder};
use crate::aggregate::Aggregate;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::{KeySelector, Result, Signal, StageContext, Stamp, Status, Timestamp};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Poll;

/// All partials go out when there are this many.
const MOST_PARTIALS: usize = 16_384;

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

type Partials<K, Acc> = IndexMap<K, (Acc, u64), RandomState>;
type Out<T, Sel, A> = Port<Contribution<T, <Sel as KeySelector<T>>::Key, <A as Aggregate<T>>::Accumulator>>;

pub(super) struct PreAggregate<T, Sel: KeySelector<T>, A: Aggregate<T>> {
    selector: Sel,
    aggregate: A,
    finder: PaneFinder,
    /// In the order of the panes.
    panes: VecDeque<(Pane, Partials<Sel::Key, A::Accumulator>)>,
    partials: usize,
    watermark: Timestamp,
    standing: Standing,
    highest: Arc<Highest>,
}

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>> PreAggregate<T, Sel, A> {
    pub fn new(selector: Sel, aggregate: A, grid: Grid, context: &StageContext) -> Self {
        PreAggregate {
            selector,
            aggregate,
            finder: PaneFinder::new(grid),
            panes: VecDeque::new(),
            partials: 0,
            watermark: Timestamp::MIN,
            standing: Standing::Counted,
            highest: context.shared(),
        }
    }

    /// Sends the panes that have a window which `watermark` closes.
    #[inline(never)]
    fn send_up_to(&mut self, watermark: Timestamp, out: &mut impl Chains<Out<T, Sel, A>>) {
        while let Some((pane, partials)) = self.panes.pop_front_if(|(pane, _)| pane.first_fires <= watermark) {
            self.partials -= partials.len();
            // The stamp must not be the one that stands for none.
            let stamp = Stamp::at(pane.start.max(Timestamp::MIN + 1));
            for (key, (accumulator, records)) in partials {
                out.emit(Contribution::Partial { key, accumulator, records }, stamp);
            }
        }
    }
}

impl<T, Sel: KeySelector<T>, A: Aggregate<T>> Lifecycle for PreAggregate<T, Sel, A> {}

impl<T: 'static, Sel: KeySelector<T>, A: Aggregate<T>> Operator<T, Out<T, Sel, A>> for PreAggregate<T, Sel, A> {
    #[inline]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Flow> {
        let may_wait = |pane: &&Pane| pane.first_fires > self.watermark && self.standing == Standing::Counted;
        let Some(pane) = self.finder.find(stamp.required()?)?.filter(may_wait) else {
            out.emit(Contribution::Record(record), stamp);
            return Ok(Flow::Ready);
        };
        let partials = match self.panes.back_mut() {
            Some((last, partials)) if last.start == pane.start => partials,
            _ => {
                let place =
                    self.panes.binary_search_by_key(&pane.start, |(own, _)| own.start).unwrap_or_else(|place| {
                        self.panes.insert(place, (*pane, Partials::default()));
                        place
                    });
                &mut self.panes[place].1
            }
        };
        let key = self.selector.select(&record);
        let (accumulator, records) = match partials.get_mut(key) {
            Some(partial) => partial,
            None => {
                self.partials += 1;
                partials.entry(key.clone()).or_insert((self.aggregate.create(), 0))
            }
        };
        self.aggregate.add(accumulator, &record);
        *records += 1;
        if self.partials >= MOST_PARTIALS {
            self.send_up_to(Timestamp::MAX, out);
        }
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Flow> {
        match signal {
            Signal::Watermark(watermark) if self.standing != Standing::Idle => {
                self.watermark = watermark;
                self.send_up_to(watermark, out);
                if self.highest.0.fetch_max(watermark, Ordering::AcqRel) <= watermark {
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

    fn prepare_barrier(&mut self, out: &mut impl Chains<Out<T, Sel, A>>) -> Result<Poll<()>> {
        self.send_up_to(Timestamp::MAX, out);
        Ok(Poll::Ready(()))
    }
}
