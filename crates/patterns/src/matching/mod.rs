//! Moves the partial matches of one key through the automaton.
//!
//! The caller gives it the key's records and deadlines in the order of time, with each deadline before the records at
//! its time. A record costs time in proportion to the key's partial matches.

mod partial;
mod skipping;

use crate::automaton::{Automaton, Conditions, StateNumber, Target, Transitions, members};
use crate::definition::Link;
use crate::history::{EntryNumber, History, Moves, NO_ENTRY, RecordNumber, prefetch_start_of};
use millstream_core::Timestamp;
use partial::{Partial, Times};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Stands for no deadline. One that saturates to this never passes either.
pub(crate) const NEVER: Timestamp = Timestamp::MAX;
/// A key's history may have this many entries for each partial match that the limit allows.
const ENTRIES_PER_MATCH: usize = 100;
/// Entries are numbered in 32 bits, and there may be twice as many as are live, and those of one more record.
const MOST_ENTRIES: usize = 1 << 25;

/// A match that has reached the end of the pattern.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Complete {
    pub first: RecordNumber,
    pub last: EntryNumber,
}

/// What one record or deadline has brought about. Its numbers hold until [`Progress::tidy`].
#[derive(Default)]
pub(crate) struct Findings {
    pub matches: Vec<Complete>,
    pub timeouts: Vec<EntryNumber>,
    /// The rest is room that all keys share.
    extended: Vec<Partial>,
    moves: Moves,
}

/// Which limit a key has passed.
#[derive(Clone, Copy)]
pub(crate) enum Excess {
    PartialMatches { limit: usize },
    Records { limit: usize },
}

/// The partial matches of one key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress<T> {
    pub history: History<T>,
    partials: SmallVec<[Partial; 2]>,
    /// Matches that a skip strategy holds back, in the order of their release.
    held: Vec<Complete>,
    /// The earliest deadline of the partial matches.
    deadline: Timestamp,
}

impl<T> Default for Progress<T> {
    fn default() -> Self {
        Progress { history: History::default(), partials: SmallVec::new(), held: Vec::new(), deadline: NEVER }
    }
}

/// A record, as the partial matches are shown it.
struct Seen<'a, T> {
    time: Timestamp,
    verdicts: Conditions,
    record: &'a T,
}

impl<T> Progress<T> {
    /// The number of partial and held matches.
    #[inline]
    pub fn len(&self) -> usize {
        self.partials.len() + self.held.len()
    }

    #[inline]
    pub fn deadline(&self) -> Timestamp {
        self.deadline
    }

    /// When the key must be looked at, if no record comes. Deadlines that emit nothing can all pass with the last.
    #[inline]
    pub fn wake_time(&self, automaton: &Automaton<T>, reports_timeouts: bool) -> Timestamp {
        if reports_timeouts || automaton.matches_at_deadlines || !self.held.is_empty() {
            return self.deadline;
        }
        let deadlines = self.partials.iter().map(|partial| partial.deadline);
        deadlines.filter(|&deadline| deadline != NEVER).max().unwrap_or(NEVER)
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_start_of(&self.partials);
        self.history.prefetch();
    }

    /// Shows a record to every partial match, and lets it start new ones.
    #[inline]
    pub fn advance(
        &mut self,
        automaton: &Automaton<T>,
        time: Timestamp,
        verdicts: Conditions,
        record: T,
        found: &mut Findings,
    ) {
        let (entries_before, history) = (self.history.entry_count(), &mut self.history);
        let seen = Seen { time, verdicts, record: &record };
        self.partials.retain(|partial| {
            let state = &automaton.states[partial.state as usize];
            if state.is_strict || verdicts & state.watched != 0 {
                show(partial, &seen, automaton, history, found);
            }
            partial.open != 0
        });
        if verdicts & automaton.states[0].watched != 0 {
            let mut start = Partial::new(automaton, 0, history.next_record(), NO_ENTRY);
            follow_transitions(&mut start, &seen, automaton, history, found);
        }
        if history.entry_count() > entries_before {
            history.push_record(time, record);
        }
        found.extended.drain(..).for_each(|partial| self.partials.push(partial));
        self.conclude(automaton, found);
    }

    /// Closes the transitions whose time is up at the key's deadline.
    pub fn expire(&mut self, automaton: &Automaton<T>, found: &mut Findings) {
        let (now, history) = (self.deadline, &self.history);
        self.partials.retain(|partial| {
            if partial.deadline <= now {
                let times = partial.times(history);
                if partial.expire(automaton, times, now) {
                    found.matches.push(partial.complete());
                } else if partial.open == 0 {
                    found.timeouts.push(partial.last);
                }
                partial.set_deadline(automaton, times);
            }
            partial.open != 0
        });
        self.conclude(automaton, found);
    }

    /// No record will come any more, so the matches that only waited for that are complete, and the rest are dropped.
    pub fn end(&mut self, automaton: &Automaton<T>, found: &mut Findings) {
        let are_complete = self.partials.drain(..).filter(|partial| partial.matches_without_more(automaton));
        found.matches.extend(are_complete.map(|partial| partial.complete()));
        self.conclude(automaton, found);
    }

    /// Drops the partial matches, which releases the matches that waited for them. Returns how many there were.
    pub fn discard(&mut self, automaton: &Automaton<T>, found: &mut Findings) -> usize {
        let count = self.partials.drain(..).count();
        self.conclude(automaton, found);
        count
    }

    #[inline]
    fn conclude(&mut self, automaton: &Automaton<T>, found: &mut Findings) {
        if let Some(skip) = automaton.skip.filter(|_| !found.matches.is_empty() || !self.held.is_empty()) {
            self.apply_skip(skip, &mut found.matches);
        }
        self.deadline = self.partials.iter().fold(NEVER, |earliest, partial| earliest.min(partial.deadline));
    }

    /// Frees the records that no match needs any more, and checks the limits. The findings must have been read.
    #[inline]
    pub fn tidy(&mut self, automaton: &Automaton<T>, found: &mut Findings) -> Result<(), Excess> {
        if self.len() == 0 {
            self.history.clear();
        } else if self.len() > automaton.limit {
            return Err(Excess::PartialMatches { limit: automaton.limit });
        } else if self.history.has_doubled() {
            self.compact(&mut found.moves);
            let limit = automaton.limit.saturating_mul(ENTRIES_PER_MATCH).min(MOST_ENTRIES);
            if self.history.entry_count() > limit {
                return Err(Excess::Records { limit });
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn compact(&mut self, moves: &mut Moves) {
        let live = self.partials.iter().map(|partial| partial.last).chain(self.held.iter().map(|held| held.last));
        self.history.compact(live, moves);
        let ends = self.partials.iter_mut().map(|partial| (&mut partial.first, &mut partial.last));
        for (first, last) in ends.chain(self.held.iter_mut().map(|held| (&mut held.first, &mut held.last))) {
            (*first, *last) = (moves.record(*first), moves.entry(*last));
        }
    }
}

/// Shows a record to a partial match that it may concern.
#[inline]
fn show<T>(
    partial: &mut Partial,
    seen: &Seen<T>,
    automaton: &Automaton<T>,
    history: &mut History<T>,
    found: &mut Findings,
) {
    let open_before = partial.open;
    follow_transitions(partial, seen, automaton, history, found);
    partial.has_seen_next = true;
    if partial.take_end_if_free(automaton) {
        found.matches.push(partial.complete());
    }
    if partial.open != open_before && partial.open != 0 {
        partial.set_deadline(automaton, partial.times(history));
    }
}

/// Extends `partial` along each transition that takes the record, and closes those that the record closes.
#[inline(always)]
fn follow_transitions<T>(
    partial: &mut Partial,
    seen: &Seen<T>,
    automaton: &Automaton<T>,
    history: &mut History<T>,
    found: &mut Findings,
) {
    let transitions = &automaton.states[partial.state as usize].transitions;
    let mut followed: Transitions = 0;
    for number in members(partial.open) {
        let (transition, bit) = (&transitions[number], 1 << number);
        let meets = |conditions: Conditions| {
            let candidates = conditions & seen.verdicts;
            candidates != 0 && automaton.meets_any(candidates, seen.record, history.trace(partial.last))
        };
        if followed & transition.guards.yields_to != 0 || meets(partial.guards_at(seen.time, transition, history)) {
            partial.open &= !bit;
            continue;
        }
        let Target::Take(take) = &transition.target else { continue };
        let fits = meets(take.condition);
        if fits && !meets(take.unless) {
            followed |= bit;
            let started = if partial.last == NO_ENTRY { seen.time } else { history.time_of(partial.first) };
            let last = history.push_entry(partial.last, take.taker);
            extend(automaton, (take.state, partial.first, last), Times { first: started, last: seen.time }, found);
        }
        if take.link == Link::Next || fits && take.link == Link::FollowedBy {
            partial.open &= !bit;
        }
    }
}

/// Notes the partial match that has just taken a record. It may be a match at once, and may also live on.
#[inline(always)]
fn extend<T>(
    automaton: &Automaton<T>,
    (state, first, last): (StateNumber, RecordNumber, EntryNumber),
    times: Times,
    found: &mut Findings,
) {
    let mut partial = Partial::new(automaton, state, first, last);
    if partial.take_end_if_free(automaton) {
        found.matches.push(partial.complete());
    }
    if partial.open != 0 {
        partial.set_deadline(automaton, times);
        found.extended.push(partial);
    }
}
