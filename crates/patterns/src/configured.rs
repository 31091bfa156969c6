//! Patterns that are built when the program runs.

use crate::check::number_of;
use crate::condition::{Condition, PartId};
use crate::definition::Definition;
use crate::history::Cursor;
use crate::pattern::AnyPattern;
use crate::sealed::Sealed;
use millstream_core::Result;
use std::collections::BTreeMap;

/// A pattern that is built from a [`Definition`]. A match maps the name of each part that took records to those records.
///
/// What the compiler would refuse in a [`Pattern`](crate::Pattern) refuses the job before it starts.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::pattern::{Condition, ConfiguredPattern, Definition, MatchPattern};
///
/// let definition: Definition<char> = serde_json::from_str(
///     r#"{"parts": [{"name": "open", "where": "("}, {"name": "close", "link": "next", "where": ")"}]}"#,
/// )?;
/// let pattern = ConfiguredPattern::new(definition, |wanted, _| Ok(Condition::new(move |sign| *sign == wanted)));
/// let fragment = stream!(|signs: Stream<char, EventTime>| signs.key_by(|_| ()).match_pattern(pattern.clone()));
/// let (_, signs, matches) = Driver::start(fragment)?;
/// "(x()".chars().zip(1..).for_each(|(sign, time)| signs.push(sign, time));
/// signs.end();
/// assert_eq!(Vec::from_iter(matches.records()?.iter().map(|found| found.parts["close"][0])), [')']);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[must_use]
pub struct ConfiguredPattern<T>(Result<Definition<Condition<T>>, String>);

impl<T> Clone for ConfiguredPattern<T> {
    fn clone(&self) -> Self {
        ConfiguredPattern(self.0.clone())
    }
}

/// Finds the parts that a condition reads, so that no name is looked up while the job runs.
pub struct PartNames {
    positive: Vec<String>,
    negative: Vec<String>,
}

impl PartNames {
    /// The part of this name. It fails if there is none. A negative part never has records.
    pub fn find(&self, name: &str) -> Result<PartId> {
        let is_negative = self.negative.iter().any(|negative| negative == name);
        Ok(PartId(if is_negative { self.positive.len() } else { number_of(name, &self.positive)? }))
    }
}

impl<T> ConfiguredPattern<T> {
    /// Makes each condition of `definition` with `build`. An error from `build` refuses the job, and names the part.
    pub fn new<C>(definition: Definition<C>, mut build: impl FnMut(C, &PartNames) -> Result<Condition<T>>) -> Self {
        let negative =
            definition.all_parts().into_iter().filter(|part| part.is_negative()).map(|part| part.name.clone());
        let names = PartNames { positive: definition.names(), negative: negative.collect() };
        ConfiguredPattern(definition.try_map(|condition| build(condition, &names).map_err(|cause| cause.to_string())))
    }
}

impl<T> Sealed for ConfiguredPattern<T> {}

impl<T: Clone + 'static> AnyPattern<T> for ConfiguredPattern<T> {
    type Parts = BTreeMap<String, Vec<T>>;
    type PartialParts = Self::Parts;

    fn into_definition(self) -> Result<Definition<Condition<T>>, String> {
        self.0
    }

    fn read(cursor: Cursor<'_, T>, names: &[String]) -> Option<Self::Parts> {
        Some(Self::read_partial(cursor, names))
    }

    fn read_partial(mut cursor: Cursor<'_, T>, names: &[String]) -> Self::Parts {
        let mut by_part = vec![Vec::new(); names.len()];
        while let Some((taker, record)) = cursor.take() {
            by_part[usize::from(taker.part)].push(record.clone());
        }
        let taken = names.iter().zip(by_part).filter(|(_, records)| !records.is_empty());
        taken.map(|(name, records)| (name.clone(), records)).collect()
    }
}
