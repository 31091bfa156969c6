//! Finds the states and transitions of a pattern.
//!
//! Checkpoints hold the numbers of states, transitions and conditions, so the order in which they are assigned here must
//! not change.

use super::{Conditions, Guards, State, StateNumber, Take, Target, Transition};
use crate::condition::Condition;
use crate::definition::{Link, Part};
use crate::history::Taker;
use millstream_core::Span;
use std::collections::HashMap;

/// Each count that a repeat can reach is a state.
const MOST_STATES: usize = 100_000;

pub(super) struct Compiled<T> {
    pub states: Vec<State>,
    pub conditions: Vec<(Condition<T>, usize)>,
}

/// The parts must have been checked.
pub(super) fn compile<T>(parts: &[Part<Condition<T>>]) -> Result<Compiled<T>, String> {
    let mut numbering = Numbering { conditions: Vec::new(), parts: 0 };
    let nodes = numbering.nodes(parts);
    let mut compiler = Compiler { nodes: &nodes, positions: vec![Vec::new()], numbers: HashMap::new() };
    let mut states = Vec::new();
    while let Some(position) = compiler.positions.get(states.len()).cloned() {
        if states.len() > MOST_STATES {
            return Err(format!("the pattern's counts multiply to more than {MOST_STATES}; leave a long range open"));
        }
        states.push(State::of(compiler.transitions_after(&position)));
    }
    Ok(Compiled { states, conditions: numbering.conditions })
}

/// A part, with the numbers that it has in the automaton.
struct Node<'a, T> {
    part: &'a Part<Condition<T>>,
    /// How many parts that take records come before it.
    number: u8,
    condition: Conditions,
    until: Conditions,
    group: Vec<Node<'a, T>>,
}

struct Numbering<T> {
    conditions: Vec<(Condition<T>, usize)>,
    parts: u8,
}

impl<T> Numbering<T> {
    fn nodes<'a>(&mut self, parts: &'a [Part<Condition<T>>]) -> Vec<Node<'a, T>> {
        let node = |part: &'a Part<Condition<T>>| {
            let (number, condition, until) = (self.parts, self.bit(&part.condition), self.bit(&part.until));
            self.parts += u8::from(part.group.is_empty() && !part.is_negative());
            Node { part, number, condition, until, group: self.nodes(&part.group) }
        };
        parts.iter().map(node).collect()
    }

    fn bit(&mut self, condition: &Option<Condition<T>>) -> Conditions {
        let Some(condition) = condition else { return 0 };
        self.conditions.push((condition.clone(), self.parts.into()));
        1 << (self.conditions.len() - 1)
    }
}

/// Where a partial match stands in one list of parts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Level {
    place: usize,
    /// How often that part has begun. Without an upper limit, counting stops at the lower one.
    count: u32,
}

struct Compiler<'a, T> {
    nodes: &'a [Node<'a, T>],
    /// By state: its level in the pattern, and then in each group down to the part that took the last record.
    positions: Vec<Vec<Level>>,
    numbers: HashMap<Vec<Level>, StateNumber>,
}

/// The transitions of one state so far, and what the parts that have been passed ask of the next.
#[derive(Default)]
struct Walk {
    transitions: Vec<Transition>,
    guards: Guards,
    /// The shortest gap of the `not_next` parts.
    gap: Option<Span>,
}

impl<'a, T> Compiler<'a, T> {
    /// The parts of the group at `position`.
    fn list_at(&self, position: &[Level]) -> &'a [Node<'a, T>] {
        position.iter().fold(self.nodes, |list, level| &list[level.place].group)
    }

    fn transitions_after(&mut self, position: &[Level]) -> Vec<Transition> {
        let mut walk = Walk::default();
        if position.is_empty() {
            // A match is never empty, so the start has no transition to the end.
            self.pass_parts(position, 0, &mut walk);
            return walk.transitions;
        }
        for (depth, &Level { place, count }) in position.iter().enumerate().rev() {
            let outer = &position[..depth];
            let (least, most) = self.list_at(outer)[place].part.bounds();
            if most.is_none_or(|most| count < most) {
                let count = if most.is_some() || count < least { count + 1 } else { count };
                self.add_take(outer, Level { place, count }, true, &mut walk);
            }
            if count < least || !self.pass_parts(outer, place + 1, &mut walk) {
                return walk.transitions;
            }
        }
        let Walk { mut transitions, guards, gap } = walk;
        let longest_absence = guards.timed.iter().map(|(_, span)| *span).max().filter(|_| guards.always == 0);
        let gap = if guards.await_absence() { longest_absence } else { gap };
        transitions.push(Transition { target: Target::End, guards, gap });
        transitions
    }

    /// Adds the transitions to the parts of a list from `first` on, and returns whether they can all be left out.
    fn pass_parts(&mut self, outer: &[Level], first: usize, walk: &mut Walk) -> bool {
        for (place, node) in self.list_at(outer).iter().enumerate().skip(first) {
            match (node.part.link, node.part.gap) {
                (Some(Link::NotNext), gap) => {
                    walk.guards.next |= node.condition;
                    walk.gap = shorter(walk.gap, gap);
                }
                (Some(Link::NotFollowedBy), None) => walk.guards.always |= node.condition,
                (Some(Link::NotFollowedBy), Some(gap)) => walk.guards.timed.push((node.condition, gap)),
                _ => {
                    self.add_take(outer, Level { place, count: 1 }, false, walk);
                    if !node.part.is_optional() {
                        return false;
                    }
                }
            }
        }
        true
    }

    /// Adds the transition that begins the part or group at `level`.
    fn add_take(&mut self, outer: &[Level], level: Level, is_repeat: bool, walk: &mut Walk) {
        let begun = &self.list_at(outer)[level.place];
        let around = (0..outer.len()).map(|depth| self.list_at(&outer[..depth])[outer[depth].place].until);
        let around = around.fold(0, |all, until| all | until);
        let mut guards = walk.guards.clone();
        guards.always |= around | if is_repeat { begun.until } else { 0 };

        let (mut position, mut head) = ([outer, &[level]].concat(), begun);
        let (mut unless, mut gap) = (around | begun.until, shorter(walk.gap, begun.part.gap));
        while let Some(first) = head.group.first() {
            (head, unless, gap) = (first, unless | first.until, shorter(gap, first.part.gap));
            position.push(Level { place: 0, count: 1 });
        }
        let link = if is_repeat { begun.part.inner } else { begun.part.link.unwrap_or(Link::FollowedBy) };
        let taker = Taker { part: head.number, repeated_depth: if is_repeat { outer.len() as u8 + 1 } else { 0 } };
        let take = Take { condition: head.condition, unless, link, taker, state: self.number_of(position) };
        walk.guards.yields_to |= u64::from(begun.part.greedy) << walk.transitions.len();
        walk.transitions.push(Transition { target: Target::Take(take), guards, gap });
    }

    fn number_of(&mut self, position: Vec<Level>) -> StateNumber {
        *self.numbers.entry(position).or_insert_with_key(|position| {
            self.positions.push(position.clone());
            self.positions.len() as StateNumber - 1
        })
    }
}

fn shorter(first: Option<Span>, second: Option<Span>) -> Option<Span> {
    first.into_iter().chain(second).min()
}
