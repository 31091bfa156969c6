//! One partial match: where it stands, which transitions are still open, and until when.

use super::{Complete, NEVER};
use crate::automaton::{Automaton, Conditions, StateNumber, Target, Transition, Transitions, members};
use crate::history::{EntryNumber, History, NO_ENTRY, RecordNumber};
use millstream_core::{Span, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "SavedPartial", into = "SavedPartial")]
pub(super) struct Partial {
    pub state: StateNumber,
    pub first: RecordNumber,
    pub last: EntryNumber,
    /// It lives while it has any.
    pub open: Transitions,
    /// Whether a record has come since its last one. Only strict states keep this up.
    pub has_seen_next: bool,
    /// When the first of its open transitions closes.
    pub deadline: Timestamp,
}

/// A partial match is saved without the names of its fields, which would take most of the space.
type SavedPartial = (StateNumber, RecordNumber, EntryNumber, Transitions, bool, Timestamp);

impl From<SavedPartial> for Partial {
    fn from((state, first, last, open, has_seen_next, deadline): SavedPartial) -> Partial {
        Partial { state, first, last, open, has_seen_next, deadline }
    }
}

impl From<Partial> for SavedPartial {
    fn from(Partial { state, first, last, open, has_seen_next, deadline }: Partial) -> SavedPartial {
        (state, first, last, open, has_seen_next, deadline)
    }
}

/// The timestamps of a partial match's first and last record.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Times {
    #[inline]
    fn deadline_of(self, transition: &Transition, within: Option<Span>) -> Timestamp {
        let after = |time: Timestamp, span: Option<Span>| span.map_or(NEVER, |span| time + span);
        after(self.first, within).min(after(self.last, transition.gap))
    }
}

impl Partial {
    /// It has all transitions open, and no deadline yet.
    #[inline]
    pub fn new<T>(automaton: &Automaton<T>, state: StateNumber, first: RecordNumber, last: EntryNumber) -> Partial {
        let open = (1 << automaton.states[state as usize].transitions.len()) - 1;
        Partial { state, first, last, open, has_seen_next: false, deadline: NEVER }
    }

    #[inline]
    pub fn complete(&self) -> Complete {
        Complete { first: self.first, last: self.last }
    }

    #[inline]
    pub fn times<T>(&self, history: &History<T>) -> Times {
        Times { first: history.time_of(self.first), last: history.time_of(history.record_of(self.last)) }
    }

    #[inline]
    pub fn set_deadline<T>(&mut self, automaton: &Automaton<T>, times: Times) {
        let transitions = &automaton.states[self.state as usize].transitions;
        let deadlines = members(self.open).map(|number| times.deadline_of(&transitions[number], automaton.within));
        self.deadline = deadlines.fold(NEVER, Timestamp::min);
    }

    /// The conditions by which a record at `now` closes `transition`.
    #[inline]
    pub fn guards_at<T>(&self, now: Timestamp, transition: &Transition, history: &History<T>) -> Conditions {
        let guards = &transition.guards;
        let untimed = if self.has_seen_next { guards.always } else { guards.always | guards.next };
        let applies = |span: Span| self.last == NO_ENTRY || now < self.times(history).last + span;
        guards.timed.iter().filter(|(_, span)| applies(*span)).fold(untimed, |all, (timed, _)| all | timed)
    }

    /// The transition to the end and its bit, if that is open.
    #[inline]
    fn open_end<'a, T>(&self, automaton: &'a Automaton<T>) -> Option<(&'a Transition, Transitions)> {
        let (end, others) = automaton.states[self.state as usize].transitions.split_last()?;
        let bit = 1 << others.len();
        (matches!(end.target, Target::End) && self.open & bit != 0).then_some((end, bit))
    }

    #[inline]
    fn awaits_next(&self, end: &Transition) -> bool {
        end.guards.next != 0 && !self.has_seen_next
    }

    /// Follows the transition to the end if that has nothing to wait for, and returns whether it did.
    #[inline]
    pub fn take_end_if_free<T>(&mut self, automaton: &Automaton<T>) -> bool {
        let Some((end, bit)) = self.open_end(automaton) else { return false };
        let is_free = !end.guards.await_absence() && !self.awaits_next(end) && self.open & end.guards.yields_to == 0;
        if is_free {
            self.open &= !bit;
        }
        is_free
    }

    /// Whether it is a match if no other record comes.
    pub fn matches_without_more<T>(&self, automaton: &Automaton<T>) -> bool {
        self.open_end(automaton).is_some_and(|(end, _)| !self.awaits_next(end))
    }

    /// Closes the transitions whose time is up, and returns whether that makes it a match.
    pub fn expire<T>(&mut self, automaton: &Automaton<T>, times: Times, now: Timestamp) -> bool {
        let transitions = &automaton.states[self.state as usize].transitions;
        let is_due = |transition: &Transition| times.deadline_of(transition, automaton.within) <= now;
        let has_outlasted = self.open_end(automaton).is_some_and(|(end, _)| is_due(end) && !self.awaits_next(end));
        members(self.open)
            .filter(|&number| is_due(&transitions[number]))
            .for_each(|number| self.open &= !(1 << number));
        has_outlasted || self.take_end_if_free(automaton)
    }
}
