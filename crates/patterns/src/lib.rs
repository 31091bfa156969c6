//! Finds sequences of records in a keyed stream, as Flink's library for complex event processing does.
//!
//! Build a [`Pattern`] in code, or a [`ConfiguredPattern`] from a [`Definition`]. Then import [`MatchPattern`], and
//! call `match_pattern` on a keyed stream with event time. The book's page "Patterns" has the rules.

// A definition is checked and compiled to an automaton. Each key's partial matches move through that in `matching`,
// and keep their records in one shared history.
mod arrivals;
mod automaton;
mod check;
mod condition;
mod configured;
mod definition;
mod history;
mod logic;
mod matching;
mod outputs;
mod pattern;
mod sealed;
mod stage;
mod typed;

pub use condition::{Condition, PartId, SoFar};
pub use configured::{ConfiguredPattern, PartNames};
pub use definition::{Definition, Link, Part, Skip};
pub use history::Records;
pub use outputs::{Late, Match, Overflow, Overflows, SideOutput, SideOutputs, Timeouts};
pub use pattern::AnyPattern;
pub use stage::MatchPattern;
pub use typed::{Pattern, Times, ending, shape};
