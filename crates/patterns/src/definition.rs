//! A pattern as plain data. Both the typed builder and configuration files make one.

use millstream_core::Span;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A pattern as data, with conditions of type `C`. It can be read from a configuration file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition<C> {
    /// The parts, in order.
    pub parts: Vec<Part<C>>,
    /// The time limit since the first record. A file gives it in milliseconds.
    pub within: Option<Span>,
    /// What a match discards. With none, matches may overlap in any way.
    pub skip: Option<Skip>,
    /// The most partial matches that one key may have. The default is 10,000.
    pub limit: u32,
}

impl<C> Default for Definition<C> {
    fn default() -> Self {
        Definition { parts: Vec::new(), within: None, skip: None, limit: 10_000 }
    }
}

/// One part of a [`Definition`]. It has either a name and a condition, or a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Part<C> {
    /// Its name, which no other part has.
    pub name: String,
    /// How it follows the part before. The first part of a pattern or a group has none.
    pub link: Option<Link>,
    /// The records that it takes, or that a negative part forbids. A file calls it `where`.
    #[serde(rename = "where")]
    pub condition: Option<C>,
    /// The parts of a group, which counts as one part.
    pub group: Vec<Part<C>>,
    /// The minimum and the maximum number of times that it matches. A maximum of `None` means no limit. Without this
    /// field, it matches once.
    pub times: Option<(u32, Option<u32>)>,
    /// How a repeat follows the one before. The default is [`Link::FollowedBy`].
    pub inner: Link,
    /// It may be left out.
    pub optional: bool,
    /// A record that it can take does not go to the parts after it.
    pub greedy: bool,
    /// The records that end its repeats.
    pub until: Option<C>,
    /// The time limit since the record that was taken before. A file gives it in milliseconds.
    pub gap: Option<Span>,
}

impl<C> Default for Part<C> {
    fn default() -> Self {
        Part {
            name: String::new(),
            link: None,
            condition: None,
            group: Vec::new(),
            times: None,
            inner: Link::FollowedBy,
            optional: false,
            greedy: false,
            until: None,
            gap: None,
        }
    }
}

/// How a part follows the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Link {
    /// It takes the key's very next record. This is strict contiguity.
    Next,
    /// It takes the first record that fits. This is relaxed contiguity.
    FollowedBy,
    /// Each record that fits makes a match of its own.
    FollowedByAny,
    /// The key's very next record must not fit.
    NotNext,
    /// No record may fit until the next part takes one.
    NotFollowedBy,
}

/// Which other matches a match discards, by their first records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Skip {
    /// Those that start with the same record.
    ToNext,
    /// Those that start at or before its last record, so that no two matches overlap.
    PastLast,
    /// Those that start before the first record that the named part took.
    ToFirst(String),
    /// Those that start before the last record that the named part took.
    ToLast(String),
}

impl Skip {
    pub(crate) fn target(&self) -> Option<&str> {
        match self {
            Skip::ToNext | Skip::PastLast => None,
            Skip::ToFirst(name) | Skip::ToLast(name) => Some(name),
        }
    }
}

impl<C> Part<C> {
    pub(crate) fn is_negative(&self) -> bool {
        matches!(self.link, Some(Link::NotNext | Link::NotFollowedBy))
    }

    pub(crate) fn is_optional(&self) -> bool {
        self.optional || self.bounds().0 == 0
    }

    pub(crate) fn repeats(&self) -> bool {
        self.times.is_some()
    }

    /// The least and the most times that it matches.
    pub(crate) fn bounds(&self) -> (u32, Option<u32>) {
        self.times.unwrap_or((1, Some(1)))
    }

    /// The part that takes its first record.
    pub(crate) fn head(&self) -> &Part<C> {
        self.group.first().map_or(self, Part::head)
    }

    /// What messages call it.
    pub(crate) fn label(&self) -> String {
        let kind = if self.group.is_empty() { "the part" } else { "the group that starts with" };
        format!("{kind} `{}`", self.head().name)
    }

    fn try_map<D>(self, convert: &mut impl FnMut(C) -> Result<D, String>) -> Result<Part<D>, String> {
        let label = self.label();
        let Part { name, link, condition, group, times, inner, optional, greedy, until, gap } = self;
        let mut own = |condition: Option<C>| {
            condition.map(&mut *convert).transpose().map_err(|cause| format!("in a condition of {label}: {cause}"))
        };
        let (condition, until) = (own(condition)?, own(until)?);
        let group = group.into_iter().map(|part| part.try_map(convert)).collect::<Result<_, _>>()?;
        Ok(Part { name, link, condition, group, times, inner, optional, greedy, until, gap })
    }
}

impl<C> Definition<C> {
    /// Every part, with each group before its own parts.
    pub(crate) fn all_parts(&self) -> Vec<&Part<C>> {
        let (mut all, mut stack) = (Vec::new(), Vec::from_iter(self.parts.iter().rev()));
        while let Some(part) = stack.pop() {
            all.push(part);
            stack.extend(part.group.iter().rev());
        }
        all
    }

    /// The names of the parts that take records. A part's number is its place here.
    pub(crate) fn names(&self) -> Vec<String> {
        let takes_records = |part: &&Part<C>| part.group.is_empty() && !part.is_negative();
        self.all_parts().into_iter().filter(takes_records).map(|part| part.name.clone()).collect()
    }

    pub(crate) fn try_map<D>(self, mut convert: impl FnMut(C) -> Result<D, String>) -> Result<Definition<D>, String> {
        let parts = self.parts.into_iter().map(|part| part.try_map(&mut convert)).collect::<Result<_, _>>()?;
        Ok(Definition { parts, within: self.within, skip: self.skip, limit: self.limit })
    }
}

/// Says all that gives saved partial matches their meaning, apart from the conditions. Checkpoints hold this text, so
/// it must not change.
impl<C> fmt::Display for Definition<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_parts(&self.parts, f)?;
        self.within.iter().try_for_each(|limit| write!(f, ", within {limit}"))?;
        match &self.skip {
            None => Ok(()),
            Some(Skip::ToNext) => f.write_str(", skip to next"),
            Some(Skip::PastLast) => f.write_str(", skip past last"),
            Some(Skip::ToFirst(name)) => write!(f, ", skip to first {name:?}"),
            Some(Skip::ToLast(name)) => write!(f, ", skip to last {name:?}"),
        }
    }
}

fn write_parts<C>(parts: &[Part<C>], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    for part in parts {
        f.write_str(match part.link {
            None => "",
            Some(Link::Next) => " next ",
            Some(Link::FollowedBy) => " followed by ",
            Some(Link::FollowedByAny) => " followed by any ",
            Some(Link::NotNext) => " not next ",
            Some(Link::NotFollowedBy) => " not followed by ",
        })?;
        if part.group.is_empty() {
            write!(f, "{:?}", part.name)?;
        } else {
            f.write_str("(")?;
            write_parts(&part.group, f)?;
            f.write_str(")")?;
        }
        match part.bounds() {
            (1, Some(1)) => {}
            (least, None) => write!(f, "{{{least},}}")?,
            (least, Some(most)) if least == most => write!(f, "{{{least}}}")?,
            (least, Some(most)) => write!(f, "{{{least},{most}}}")?,
        }
        let flags = [
            (part.inner == Link::Next, " consecutive"),
            (part.inner == Link::FollowedByAny, " in combinations"),
            (part.optional, " optional"),
            (part.greedy, " greedy"),
            (part.until.is_some(), " until"),
        ];
        flags.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, word)| f.write_str(word))?;
        part.gap.iter().try_for_each(|gap| write!(f, " gap {gap}"))?;
    }
    Ok(())
}
