//! The rules that a definition must meet. How a pattern may end is checked on its automaton.

use crate::definition::{Definition, Link, Part, Skip};

/// A record's verdicts have a bit for each condition, and a partial match has one for each transition.
const MOST_CONDITIONS: usize = 64;
/// A state has a transition for each part that may follow, one for each that may repeat, and one to the end.
const MOST_PARTS: usize = 31;

pub(crate) fn check<C>(definition: &Definition<C>) -> Result<(), String> {
    let parts = definition.all_parts();
    const { assert!(2 * MOST_PARTS < MOST_CONDITIONS) };
    if parts.len() > MOST_PARTS {
        return Err(format!("a pattern has at most {MOST_PARTS} parts and groups, but this has {}", parts.len()));
    }
    if parts.is_empty() {
        return Err("the pattern has no parts".into());
    }
    if definition.limit == 0 {
        return Err("the limit of partial matches must be positive, but is 0".into());
    }
    definition.within.map_or(Ok(()), |limit| limit.require_positive("the time limit of a pattern"))?;
    parts.iter().try_for_each(|part| contents(part).and_then(|()| settings(part)))?;
    links(&definition.parts)?;
    parts.iter().try_for_each(|part| links(&part.group))?;
    names_are_distinct(&parts)?;
    skip_target_exists(definition)?;
    match definition.parts.first().filter(|first| first.gap.is_some() && !first.repeats()) {
        Some(first) => Err(format!("{} has a gap, but no record comes before it; use `within`", first.label())),
        None => Ok(()),
    }
}

fn contents<C>(part: &Part<C>) -> Result<(), String> {
    let problem = match part.group.first() {
        None if part.name.is_empty() => return Err("a part has neither a name nor a group".into()),
        None if part.condition.is_none() => "has no condition",
        Some(_) if part.condition.is_some() || !part.name.is_empty() => {
            "has a name or a condition, which only its parts can have"
        }
        Some(_) if part.is_negative() => "is negative, which only a single part can be",
        Some(_) if part.greedy => "is greedy, which only a single part can be",
        Some(first) if first.is_optional() => "has an optional first part; put that before the group",
        _ => return Ok(()),
    };
    Err(format!("{} {problem}", part.label()))
}

fn settings<C>(part: &Part<C>) -> Result<(), String> {
    let (label, (least, most)) = (part.label(), part.bounds());
    part.gap.map_or(Ok(()), |gap| gap.require_positive(&format!("the gap of {label}")))?;
    let problem = if most.is_some_and(|most| most < least.max(1)) {
        "can never match, since its range of times is empty or zero"
    } else if part.is_negative() && (part.repeats() || part.is_optional() || part.greedy) {
        "is negative, so it cannot be optional, greedy or repeated"
    } else if matches!(part.inner, Link::NotNext | Link::NotFollowedBy) {
        "has a negative link between its repeats"
    } else if !part.repeats() && (part.inner != Link::FollowedBy || part.until.is_some()) {
        "does not repeat, so it can have neither `until` nor a link between repeats"
    } else if part.greedy && !part.repeats() && !part.is_optional() {
        "is greedy, but neither repeats nor is optional"
    } else if part.greedy && part.inner == Link::FollowedByAny {
        "is greedy, so it cannot also leave records out of its combinations"
    } else {
        return Ok(());
    };
    Err(format!("{label} {problem}"))
}

fn links<C>(parts: &[Part<C>]) -> Result<(), String> {
    match parts.iter().enumerate().find(|(place, part)| (*place == 0) != part.link.is_none()) {
        Some((0, part)) => Err(format!("{} is the first, so it cannot have a link or be negative", part.label())),
        Some((_, part)) => Err(format!("{} needs a link to the part before it, such as `followed_by`", part.label())),
        None => Ok(()),
    }
}

fn names_are_distinct<C>(parts: &[&Part<C>]) -> Result<(), String> {
    let mut names = Vec::from_iter(parts.iter().filter(|part| part.group.is_empty()).map(|part| &part.name));
    names.sort();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("two parts are named `{}`", pair[0])),
        None => Ok(()),
    }
}

fn skip_target_exists<C>(definition: &Definition<C>) -> Result<(), String> {
    let Some(target) = definition.skip.as_ref().and_then(Skip::target) else { return Ok(()) };
    number_of(target, &definition.names()).map(drop).map_err(|cause| format!("in the skip strategy: {cause}"))
}

/// The number of the part `name`, among the `names` of those that take records.
pub(crate) fn number_of(name: &str, names: &[String]) -> Result<usize, String> {
    let place = names.iter().position(|known| known == name);
    place.ok_or_else(|| format!("no part that takes records is named `{name}`; there are `{}`", names.join("`, `")))
}
