//! One subtask of the stage: puts each key's records and deadlines in order, and emits what they bring about.
//!
//! A key has one timer, at the time of its next record or of the next deadline that matters.

use crate::arrivals::Arrivals;
use crate::automaton::Automaton;
use crate::matching::{Excess, Findings, NEVER, Progress};
use crate::outputs::{Match, Overflow, Side, SideOutputs, SideRecord};
use crate::pattern::AnyPattern;
use millstream_core::metrics::StageStats;
use millstream_core::{Data, KeySelector, Permanent, Result, Signal, Stamp, Timestamp};
use millstream_runtime::chain::{Chains, Lifecycle, Port};
use millstream_runtime::timers::Timer;
use millstream_state::{Entry, KeyedLogic, Visit};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::sync::Arc;

/// A firing ends after about this many partial matches have seen a record, so that a busy key can be paused.
const WORK_PER_FIRING: usize = 64;

#[derive(Serialize, Deserialize)]
pub(crate) struct KeyState<T> {
    arrivals: Arrivals<T>,
    progress: Progress<T>,
}

impl<T> Default for KeyState<T> {
    fn default() -> Self {
        KeyState { arrivals: Arrivals::default(), progress: Progress::default() }
    }
}

/// The ports of the stage.
pub(crate) type Out<K, T, P, S> =
    Port<Match<K, <P as AnyPattern<T>>::Parts>, <S as SideOutputs<K, T, <P as AnyPattern<T>>::PartialParts>>::Ports>;

/// What the highest watermark means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    /// Nothing has said yet. A checkpoint that is restored with that watermark was taken at the end.
    Running,
    Ending,
    /// It has come although the input goes on, so partial matches with no deadline stay until the end of the data.
    PastAllTime,
}

pub(crate) struct PatternLogic<T, Sel, P, S> {
    automaton: Arc<Automaton<T>>,
    selector: Sel,
    found: Findings,
    dropped_late: u64,
    input: Input,
    /// The latest watermark below the highest.
    watermark: Timestamp,
    kinds: PhantomData<fn() -> (P, S)>,
}

impl<T, Sel, P, S> Lifecycle for PatternLogic<T, Sel, P, S> {
    fn stats(&self) -> StageStats {
        let mut stats = StageStats::default();
        stats.late_records = self.dropped_late;
        stats
    }
}

impl<T: Data, Sel: KeySelector<T>, P: AnyPattern<T>, S: SideOutputs<Sel::Key, T, P::PartialParts>>
    PatternLogic<T, Sel, P, S>
{
    pub fn new(automaton: Arc<Automaton<T>>, selector: Sel) -> Self {
        let (found, input, watermark) = (Findings::default(), Input::Running, Timestamp::MIN);
        PatternLogic { automaton, selector, found, dropped_late: 0, input, watermark, kinds: PhantomData }
    }

    /// Handles the key's next record or deadline, and returns its time, or none if `watermark` has not reached it.
    #[inline(always)]
    fn step(&mut self, state: &mut KeyState<T>, watermark: Timestamp) -> Option<Timestamp> {
        let (deadline, arrival) = (state.progress.deadline(), state.arrivals.earliest_time());
        if deadline != NEVER && deadline <= watermark && arrival.is_none_or(|time| deadline <= time) {
            state.progress.expire(&self.automaton, &mut self.found);
            return Some(deadline);
        }
        let time = arrival.filter(|&time| time <= watermark)?;
        let arrival = state.arrivals.pop()?;
        state.progress.advance(&self.automaton, time, arrival.verdicts, arrival.record, &mut self.found);
        Some(time)
    }

    /// Emits the findings with the timestamp `now`, and deals with a key that has passed its limit.
    #[inline(always)]
    fn report(
        &mut self,
        key: &Sel::Key,
        progress: &mut Progress<T>,
        now: Timestamp,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        if !S::SIDES.contains(&Side::Timeouts) {
            self.found.timeouts.clear();
        }
        if !self.found.matches.is_empty() || !self.found.timeouts.is_empty() {
            self.emit(key, progress, now, out)?;
        }
        match progress.tidy(&self.automaton, &mut self.found) {
            Ok(()) => Ok(()),
            Err(excess) => self.overflow(excess, key, progress, now, out),
        }
    }

    #[inline(never)]
    fn emit(
        &mut self,
        key: &Sel::Key,
        progress: &Progress<T>,
        now: Timestamp,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        let (names, cursor) = (&self.automaton.names, |last| progress.history.trace(last).cursor());
        for complete in self.found.matches.drain(..) {
            let parts = P::read(cursor(complete.last), names).ok_or("a match lacks a part of its pattern")?;
            out.emit(Match::new(key.clone(), parts), Stamp::at(now));
        }
        for last in self.found.timeouts.drain(..) {
            let partial = Match::new(key.clone(), P::read_partial(cursor(last), names));
            S::emit(SideRecord::Timeouts(partial), Stamp::at(now), out.rest());
        }
        Ok(())
    }

    #[cold]
    fn overflow(
        &mut self,
        excess: Excess,
        key: &Sel::Key,
        progress: &mut Progress<T>,
        now: Timestamp,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        if !S::SIDES.contains(&Side::Overflows) {
            return Err(Permanent(describe_excess(excess, key, now).into()).into());
        }
        let discarded = progress.discard(&self.automaton, &mut self.found) as u64;
        self.emit(key, progress, now, out)?;
        *progress = Progress::default();
        S::emit(SideRecord::Overflows(Overflow { key: key.clone(), discarded }), Stamp::at(now), out.rest());
        Ok(())
    }

    /// Emits the matches that only the end of the input completes or releases.
    #[cold]
    fn end(
        &mut self,
        key: &Sel::Key,
        mut progress: Progress<T>,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        progress.end(&self.automaton, &mut self.found);
        // The earliest time that is not late for the next stage. No window could hold the highest.
        let times =
            self.found.matches.iter().map(|found| progress.history.time_of(progress.history.record_of(found.last)));
        self.emit(key, &progress, times.fold(self.watermark + 1, Timestamp::max), out)
    }
}

fn describe_excess(excess: Excess, key: &impl Serialize, now: Timestamp) -> String {
    let key = serde_json::to_string(key).unwrap_or_else(|error| format!("that cannot be printed ({error})"));
    let what = match excess {
        Excess::PartialMatches { limit } => format!("more than {limit} partial matches"),
        Excess::Records { limit } => format!("more than {limit} records in its partial matches"),
    };
    format!(
        "the key {key} has {what} at time {now}; narrow the pattern with `within` or a skip strategy, raise its \
         `limit`, or ask `match_pattern_with` for `Overflows`"
    )
}

impl<T: Data, Sel: KeySelector<T>, P: AnyPattern<T>, S: SideOutputs<Sel::Key, T, P::PartialParts>>
    KeyedLogic<T, Out<Sel::Key, T, P, S>> for PatternLogic<T, Sel, P, S>
{
    type Key = Sel::Key;
    type State = KeyState<T>;
    type Tag = ();

    #[inline(always)]
    fn key<'a>(&'a mut self, record: &'a T) -> Option<&'a Sel::Key> {
        Some(self.selector.select(record))
    }

    #[inline]
    fn is_empty(state: &Self::State) -> bool {
        state.arrivals.earliest_time().is_none() && state.progress.len() == 0
    }

    #[inline]
    fn record(
        &mut self,
        record: T,
        stamp: Stamp,
        entry: Entry<'_, Sel::Key, Self::State, ()>,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        let time = stamp.required()?;
        if time <= entry.watermark {
            self.dropped_late += u64::from(!S::SIDES.contains(&Side::Late));
            S::emit(SideRecord::Late(record), stamp, out.rest());
            return Ok(());
        }
        let verdicts = self.automaton.verdicts(&record);
        if verdicts != 0 || self.automaton.is_strict {
            // The record's turn usually comes with the next watermark, by when these have reached the cache.
            entry.state.progress.prefetch();
            entry.state.arrivals.push(time, verdicts, record);
            if entry.timers.event.earliest().is_none_or(|timer| time < timer) {
                entry.timers.event.reset(Some(time), ());
            }
        }
        Ok(())
    }

    #[inline]
    fn timer(
        &mut self,
        timer: Timer,
        entry: Entry<'_, Sel::Key, Self::State, ()>,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        let state = &mut *entry.state;
        let mut work = 0;
        while work < WORK_PER_FIRING
            && let Some(now) = self.step(state, entry.watermark)
        {
            work += 1 + state.progress.len() + self.found.matches.len() + self.found.timeouts.len();
            self.report(entry.key, &mut state.progress, now, out)?;
        }
        if Self::is_empty(state) {
            return Ok(());
        }
        let deadline = state.progress.wake_time(&self.automaton, S::SIDES.contains(&Side::Timeouts));
        let arrival = state.arrivals.earliest_time();
        if arrival.is_some() || deadline != NEVER {
            entry.timers.event.set(arrival.map_or(deadline, |time| time.min(deadline)), ());
        } else if timer.time != NEVER {
            entry.timers.event.set(NEVER, ());
        } else if self.input != Input::PastAllTime {
            return self.visit(entry, out);
        }
        Ok(())
    }

    fn signalled(&mut self, signal: Signal) {
        match signal {
            Signal::Ending => self.input = Input::Ending,
            Signal::Watermark(Timestamp::MAX) if self.input == Input::Running => self.input = Input::PastAllTime,
            Signal::Watermark(time) if time < Timestamp::MAX => self.watermark = self.watermark.max(time),
            _ => {}
        }
    }

    fn end_of_data(&mut self) -> Visit {
        Visit::AllKeys
    }

    fn visit(
        &mut self,
        entry: Entry<'_, Sel::Key, Self::State, ()>,
        out: &mut impl Chains<Out<Sel::Key, T, P, S>>,
    ) -> Result {
        self.end(entry.key, std::mem::take(entry.state).progress, out)
    }
}
