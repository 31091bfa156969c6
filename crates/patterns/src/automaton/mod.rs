//! A pattern as a nondeterministic automaton.
//!
//! A state stands for the part that took the last record, and for how often it and the groups around it have matched.
//! Its transitions are the ways in which a partial match can go on from there.

mod compiler;

use crate::check::{check, number_of};
use crate::condition::{Condition, SoFar};
use crate::definition::{Definition, Link, Skip};
use crate::history::{Taker, Trace};
use compiler::{Compiled, compile};
use millstream_core::Span;

/// A set of conditions, with a bit for each.
pub(crate) type Conditions = u64;
/// A set of one state's transitions, with a bit for each.
pub(crate) type Transitions = u64;
pub(crate) type StateNumber = u32;

/// The numbers of the bits that are set, from the lowest.
#[inline]
pub(crate) fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

pub(crate) struct Automaton<T> {
    /// The first is that of a match which has taken nothing.
    pub states: Vec<State>,
    /// Each condition, with the number of the parts before it that take records.
    conditions: Vec<(Condition<T>, usize)>,
    /// The conditions that read the partial match.
    contextual: Conditions,
    /// Whether a record can matter although it meets no condition, by coming between two others.
    pub is_strict: bool,
    /// Whether a deadline can complete a match.
    pub matches_at_deadlines: bool,
    pub within: Option<Span>,
    pub skip: Option<SkipTo>,
    pub limit: usize,
    /// The names of the parts that take records.
    pub names: Vec<String>,
}

/// It matches nothing.
impl<T> Default for Automaton<T> {
    fn default() -> Self {
        let (states, conditions, names) = (vec![State::of(Vec::new())], Vec::new(), Vec::new());
        Automaton {
            states,
            conditions,
            contextual: 0,
            is_strict: false,
            matches_at_deadlines: false,
            within: None,
            skip: None,
            limit: 0,
            names,
        }
    }
}

/// A skip strategy, with the number of its part.
#[derive(Clone, Copy)]
pub(crate) enum SkipTo {
    Next,
    PastLast,
    First(usize),
    Last(usize),
}

pub(crate) struct State {
    // Invariant: a transition comes after those that it yields to, and one to the end is the last.
    pub transitions: Vec<Transition>,
    /// A record that meets none of these leaves a partial match as it is, unless the state is strict.
    pub watched: Conditions,
    pub is_strict: bool,
}

pub(crate) struct Transition {
    pub target: Target,
    pub guards: Guards,
    /// It closes this long after the last record.
    pub gap: Option<Span>,
}

pub(crate) enum Target {
    Take(Take),
    /// The match is complete as soon as the guards allow.
    End,
}

pub(crate) struct Take {
    pub condition: Conditions,
    /// The `until` conditions of the part and of the groups around it.
    pub unless: Conditions,
    pub link: Link,
    pub taker: Taker,
    pub state: StateNumber,
}

/// What closes a transition before it can be followed.
#[derive(Clone, Default)]
pub(crate) struct Guards {
    /// Any record that meets one of these.
    pub always: Conditions,
    /// The very next record, if it meets one of these.
    pub next: Conditions,
    /// A record that meets one of these, less than its span after the last record.
    pub timed: Vec<(Conditions, Span)>,
    /// A record that one of these transitions takes, which are those of greedy parts.
    pub yields_to: Transitions,
}

impl Guards {
    /// Whether only time can show that they have held.
    #[inline]
    pub fn await_absence(&self) -> bool {
        self.always != 0 || !self.timed.is_empty()
    }
}

impl<T> Automaton<T> {
    pub fn new(definition: &Definition<Condition<T>>) -> Result<Self, String> {
        check(definition)?;
        let (Compiled { states, conditions }, names) = (compile(&definition.parts)?, definition.names());
        if definition.within.is_none() {
            states.iter().zip(0..).try_for_each(|(state, number)| state.check_end(number, &names))?;
        }
        let skip = match &definition.skip {
            None => None,
            Some(Skip::ToNext) => Some(SkipTo::Next),
            Some(Skip::PastLast) => Some(SkipTo::PastLast),
            Some(Skip::ToFirst(name)) => Some(SkipTo::First(number_of(name, &names)?)),
            Some(Skip::ToLast(name)) => Some(SkipTo::Last(number_of(name, &names)?)),
        };
        let contextual = conditions.iter().zip(0..).map(|((own, _), bit)| u64::from(own.reads_context()) << bit).sum();
        let (is_strict, limit) = (states[1..].iter().any(|state| state.is_strict), definition.limit as usize);
        let mut ends =
            states.iter().flat_map(|state| &state.transitions).filter(|way| matches!(way.target, Target::End));
        let matches_at_deadlines = ends.any(|end| end.guards.await_absence() || end.guards.yields_to != 0);
        Ok(Automaton {
            states,
            conditions,
            contextual,
            is_strict,
            matches_at_deadlines,
            within: definition.within,
            skip,
            limit,
            names,
        })
    }

    /// The conditions that `record` may meet, as far as it alone decides.
    #[inline]
    pub fn verdicts(&self, record: &T) -> Conditions {
        self.conditions.iter().rfold(0, |set, (condition, _)| set << 1 | u64::from(condition.holds_alone(record)))
    }

    /// Whether `record` meets one of `candidates` after `trace`. They must be among its verdicts.
    #[inline]
    pub fn meets_any(&self, candidates: Conditions, record: &T, trace: Trace<'_, T>) -> bool {
        candidates & !self.contextual != 0
            || members(candidates).any(|number| {
                let (condition, parts_before) = &self.conditions[number];
                condition.holds_in_context(record, SoFar { trace, parts_before: *parts_before })
            })
    }
}

impl State {
    fn of(transitions: Vec<Transition>) -> State {
        let (mut watched, mut is_strict) = (0, false);
        for Transition { target, guards, .. } in &transitions {
            watched |= guards.timed.iter().fold(guards.always, |all, (timed, _)| all | timed);
            is_strict |= guards.next != 0;
            if let Target::Take(take) = target {
                watched |= take.condition;
                is_strict |= take.link == Link::Next;
            }
        }
        State { transitions, watched, is_strict }
    }

    /// Refuses an end that an endless stream would never reach, in a pattern with no `within`.
    fn check_end(&self, own_number: StateNumber, names: &[String]) -> Result<(), String> {
        let Some(Transition { target: Target::End, guards, gap: None }) = self.transitions.last() else {
            return Ok(());
        };
        if guards.always != 0 {
            return Err("the pattern can end in `not_followed_by`, but has no time limit, so it could never match; \
                        give it `within`, or give that part a `gap`"
                .into());
        }
        for greedy in members(guards.yields_to).map(|number| &self.transitions[number]) {
            if let Transition { target: Target::Take(take), guards: own, gap: None } = greedy
                && (take.link, own.always) == (Link::FollowedBy, 0)
                && take.state == own_number
            {
                return Err(format!(
                    "the pattern can end in the greedy part `{}`, which nothing stops, so it could never match; give \
                     the pattern `within`, or give that part a `gap`, `until` or `consecutive`",
                    names[usize::from(take.taker.part)]
                ));
            }
        }
        Ok(())
    }
}
