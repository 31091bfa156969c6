//! Pattern matching on keyed streams.
//!
//! A definition is checked and compiled to an automaton. Each key's partial matches move through that in `matching`,
//! and keep their records in one shared history. Jobs use the `millstream` crate, and only what that re-exports is
//! public API.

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
