//! What a live loop keeps for each key, and does at each of the key's moments. Only the worker's thread uses it.

use super::moment::{self, Moment};
use super::progress::LiveProgress;
use crate::Either;
use millstream_core::key_groups::KeyGroup;
use millstream_core::time::earliest;
use millstream_core::{Data, KeySelector, Result, Stamp};
use millstream_runtime::chain::{Chains, Lifecycle};
use millstream_runtime::timers::Timer;
use millstream_runtime::{Replicated, StageContext};
use millstream_state::{Entry, KeyedLogic, KeyedOperator, PageId, Pages, SharedTable};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::rc::Rc;

/// What the keys have made, until the head or the tail takes it.
pub(super) struct Made<T> {
    pub offers: Vec<T>,
    pub results: Vec<T>,
    /// The keys that have an offer for an even round, and for an odd one.
    pub work: [u64; 2],
}

/// A logic whose records are stamped with the moment at which they count, and which emits only into [`Made`].
pub(super) trait LoopKeys<T, L>: KeyedLogic<Either<T, L>, ()> {
    fn made(&self) -> Rc<RefCell<Made<T>>>;
}

/// What the head and the tail of one worker share. Nothing of it is borrowed while either emits to the other.
pub(super) struct Shared<T, L, K: LoopKeys<T, L>> {
    pub keys: RefCell<KeyedOperator<Either<T, L>, (), K>>,
    pub made: Rc<RefCell<Made<T>>>,
    pub progress: Replicated<LiveProgress>,
}

impl<T, L, K: LoopKeys<T, L>> Shared<T, L, K> {
    pub fn new(keys: K, progress: Replicated<LiveProgress>, context: &StageContext) -> Self {
        Shared { made: keys.made(), keys: RefCell::new(KeyedOperator::new(keys, context)), progress }
    }
}

/// Links, each with the period from which it counts.
type Links<L> = Vec<(i64, L)>;

/// The names of these fields are part of the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Slot<T, L> {
    entry: Option<T>,
    /// The best offer for an even round, and for an odd one. A faster worker may be a round ahead of this one.
    offers: [Option<(Moment, T)>; 2],
    /// When the entry is to be emitted, if it has changed.
    due: Option<Moment>,
    /// The best proposal of each period that has not begun.
    proposed: Vec<(i64, T)>,
    /// The first period of which a proposal or a link waits.
    next_period: Option<i64>,
    links: Links<L>,
    /// Older links, with the last period among those of each page.
    pages: Vec<(PageId, i64)>,
    /// The page at which a pass over the links goes on. No checkpoint comes within a pass.
    next_page: Option<u32>,
}

impl<T, L> Default for Slot<T, L> {
    fn default() -> Self {
        Slot {
            entry: None,
            offers: [None, None],
            due: None,
            proposed: Vec::new(),
            next_period: None,
            links: Vec::new(),
            pages: Vec::new(),
            next_page: None,
        }
    }
}

impl<T, L> Slot<T, L> {
    fn next_moment(&self) -> Option<Moment> {
        let offered = self.offers.iter().flatten().map(|(moment, _)| *moment).min();
        earliest(earliest(offered, self.due), self.next_period.map(moment::start_of))
    }
}

pub(super) struct Keys<T, L, S, R, F> {
    selector: S,
    replaces: R,
    step: F,
    pages: Pages<Links<L>>,
    made: Rc<RefCell<Made<T>>>,
}

impl<T, L: Data, S, R: Fn(&T, &T) -> bool, F> Keys<T, L, S, R, F> {
    pub fn new(selector: S, replaces: R, step: F, context: &StageContext) -> Self {
        let made = Rc::new(RefCell::new(Made { offers: Vec::new(), results: Vec::new(), work: [0; 2] }));
        Keys { selector, replaces, step, pages: Pages::new(context), made }
    }

    /// Keeps an offer unless the entry will be as good by then, and returns whether it has.
    #[inline]
    fn offer(&self, slot: &mut Slot<T, L>, moment: Moment, offer: T) -> bool {
        let mut rivals = slot.entry.iter().chain(slot.offers.iter().flatten().map(|(_, rival)| rival));
        let is_best = rivals.all(|rival| (self.replaces)(&offer, rival));
        let parity = (moment & 1) as usize;
        if is_best && slot.offers[parity].replace((moment, offer)).is_none() {
            self.made.borrow_mut().work[parity] += 1;
        }
        is_best
    }

    fn propose(&self, slot: &mut Slot<T, L>, period: i64, proposal: T) {
        match slot.proposed.iter_mut().rfind(|(own, _)| *own == period) {
            Some((_, best)) if (self.replaces)(&proposal, best) => *best = proposal,
            Some(_) => {}
            None => {
                slot.proposed.reserve_exact(usize::from(slot.proposed.is_empty()));
                slot.proposed.push((period, proposal));
            }
        }
    }

    /// Takes up the period's proposal, or the round's offer.
    fn begin(&self, slot: &mut Slot<T, L>, now: Moment) {
        let period = moment::period_of(now);
        if moment::round_of(now) > 0 {
            slot.entry = slot.offers[(now & 1) as usize].take().map(|(_, offer)| offer).or(slot.entry.take());
            slot.due = Some(moment::end_of(now));
            return;
        }
        if let Some(place) = slot.proposed.iter().position(|(own, _)| *own == period) {
            let (_, proposal) = slot.proposed.swap_remove(place);
            slot.proposed.shrink_to_fit();
            self.offer(slot, now + 1, proposal);
        }
        slot.next_period = slot.proposed.iter().map(|(period, _)| *period).min();
    }
}

impl<T, L, S, R, F> Lifecycle for Keys<T, L, S, R, F> {}

impl<T: Data + Clone, L: Data, S, R, F, I> LoopKeys<T, L> for Keys<T, L, S, R, F>
where
    S: KeySelector<Either<T, L>>,
    R: Fn(&T, &T) -> bool + 'static,
    F: Fn(&T, &L) -> I + 'static,
    I: IntoIterator<Item = T>,
{
    fn made(&self) -> Rc<RefCell<Made<T>>> {
        Rc::clone(&self.made)
    }
}

impl<T: Data + Clone, L: Data, S, R, F, I> KeyedLogic<Either<T, L>, ()> for Keys<T, L, S, R, F>
where
    S: KeySelector<Either<T, L>>,
    R: Fn(&T, &T) -> bool + 'static,
    F: Fn(&T, &L) -> I + 'static,
    I: IntoIterator<Item = T>,
{
    type Key = S::Key;
    type State = Slot<T, L>;
    type Tag = ();

    #[inline]
    fn key<'a>(&'a mut self, record: &'a Either<T, L>) -> Option<&'a S::Key> {
        Some(self.selector.select(record))
    }

    #[inline]
    fn is_empty(slot: &Slot<T, L>) -> bool {
        slot.entry.is_none() && slot.links.is_empty() && slot.pages.is_empty() && slot.next_moment().is_none()
    }

    fn pages(&self) -> Option<SharedTable> {
        Some(self.pages.shared())
    }

    #[inline]
    fn record(
        &mut self,
        record: Either<T, L>,
        stamp: Stamp,
        entry: Entry<'_, S::Key, Slot<T, L>, ()>,
        _: &mut impl Chains<()>,
    ) -> Result {
        let (moment, slot) = (stamp.required()?, entry.state);
        let (period, is_input) = (moment::period_of(moment), moment::round_of(moment) == 0);
        match record {
            Either::Left(proposal) if is_input => self.propose(slot, period, proposal),
            Either::Left(offer) => {
                if !self.offer(slot, moment, offer) {
                    return Ok(());
                }
            }
            Either::Right(link) => {
                slot.links.push((period, link));
                if slot.links.len() >= self.pages.page_records() {
                    let last = slot.links.iter().map(|(period, _)| *period).max().unwrap_or(period);
                    slot.pages.push((self.pages.add(KeyGroup::of(entry.key), std::mem::take(&mut slot.links))?, last));
                }
            }
        }
        if is_input {
            slot.next_period = earliest(slot.next_period, Some(period));
        }
        if entry.timers.event.earliest().is_none_or(|set| moment < set) {
            entry.timers.event.reset(Some(moment), ());
        }
        Ok(())
    }

    /// Round 0 joins the entry with the period's new links. A later round joins the new entry with all links so far.
    /// One call takes one page.
    fn timer(&mut self, timer: Timer, entry: Entry<'_, S::Key, Slot<T, L>, ()>, _: &mut impl Chains<()>) -> Result {
        let (now, slot) = (timer.time, entry.state);
        if slot.due.take_if(|due| *due == now).is_some() {
            self.made.borrow_mut().results.extend(slot.entry.clone());
            entry.timers.event.reset(slot.next_moment(), ());
            return Ok(());
        }
        let first_page = slot.next_page.take().unwrap_or_else(|| {
            self.begin(slot, now);
            0
        });
        let period = moment::period_of(now);
        let first_period = if moment::round_of(now) == 0 { period } else { i64::MIN };
        let Slot { entry: own, next_period, links, pages, next_page, .. } = slot;
        let offers = &mut self.made.borrow_mut().offers;
        let mut follow = |links: &Links<L>| {
            for (from, link) in links {
                if *from > period {
                    *next_period = earliest(*next_period, Some(*from));
                } else if let Some(own) = own.as_ref().filter(|_| *from >= first_period) {
                    offers.extend((self.step)(own, link));
                }
            }
        };
        match pages.iter().zip(1..).skip(first_page as usize).find(|((_, last), _)| *last >= first_period) {
            Some(((id, _), after)) => {
                self.pages.read(*id, &mut follow)?;
                *next_page = Some(after);
            }
            None => follow(links),
        }
        entry.timers.event.reset(if slot.next_page.is_some() { Some(now) } else { slot.next_moment() }, ());
        Ok(())
    }
}
