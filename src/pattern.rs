//! Finds sequences of records in a keyed stream, as Flink's library for complex event processing does.
//!
//! Build a [`Pattern`] in code, or a [`ConfiguredPattern`] from a [`Definition`]. Then import [`MatchPattern`], and
//! call `match_pattern` on a keyed stream with event time. The book's page "Patterns" has the rules.

pub use millstream_patterns::{
    AnyPattern, Condition, ConfiguredPattern, Definition, Late, Link, Match, MatchPattern, Overflow, Overflows, Part,
    PartId, PartNames, Pattern, Records, SideOutput, SideOutputs, Skip, SoFar, Timeouts, Times, ending, shape,
};
