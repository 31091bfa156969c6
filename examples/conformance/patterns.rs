//! Turns a pattern case into a configured pattern.

use super::case::{Record, Search, SkipKind, Test};
use super::runner::{Runner, Started};
use millstream::pattern::{
    Condition, ConfiguredPattern, Definition, Late, Match, MatchPattern, PartNames, Skip, Timeouts,
};
use millstream::prelude::*;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub fn pattern(runner: &Runner, search: &Search) -> Started {
    let mut definition = Definition::default();
    (definition.parts, definition.within) = (search.pattern.clone(), search.within);
    definition.skip = search.skip.and_then(|kind| match kind {
        SkipKind::None => None,
        SkipKind::ToNext => Some(Skip::ToNext),
        SkipKind::PastLast => Some(Skip::PastLast),
        SkipKind::ToFirst => Some(Skip::ToFirst(search.target.clone())),
        SkipKind::ToLast => Some(Skip::ToLast(search.target.clone())),
    });
    let pattern = ConfiguredPattern::new(definition, condition);
    let (shows_timeouts, is_unstamped) = (search.timeouts, search.unstamped);
    runner.one(stream!(|records: Stream<Record>| {
        let (matches, timeouts, late) = records.key_by(|r| r.key).match_pattern_with(pattern.clone(), (Timeouts, Late));
        let matches = matches.map(|found| result("match", &found)).map(|mut element| {
            if is_unstamped {
                element["ts"] = Value::Null;
            }
            element
        });
        let timeouts = timeouts.filter(|_| shows_timeouts).map(|partial| result("timeout", &partial));
        (matches.union(timeouts), late.map(late_element))
    }))
}

fn condition(test: Test, parts: &PartNames) -> Result<Condition<Record>> {
    let Test { kinds, min, same, above, sum, under } = test;
    let find = |name: Option<String>| name.map(|name| parts.find(&name)).transpose();
    let mut condition = Condition::new(move |record: &Record| {
        kinds.as_ref().is_none_or(|kinds| kinds.contains(record.kind)) && min.is_none_or(|min| record.value >= min)
    });
    if let Some(part) = find(same)? {
        condition = condition
            .and(move |record, so_far| so_far.of(part).first().is_none_or(|first| record.value == first.value));
    }
    if let Some(part) = find(above)? {
        condition =
            condition.and(move |record, so_far| so_far.of(part).last().is_none_or(|last| record.value > last.value));
    }
    if let Some(part) = find(sum)? {
        condition = condition.and(move |record, so_far| {
            so_far.of(part).newest_first().fold(record.value, |total, taken| total.wrapping_add(taken.value)) < under
        });
    }
    Ok(condition)
}

fn result(kind: &str, found: &Match<i64, BTreeMap<String, Vec<Record>>>) -> Value {
    let ids = found.parts.iter().map(|(name, records)| (name, Vec::from_iter(records.iter().map(|record| record.id))));
    json!({ "t": kind, "key": found.key, "ids": BTreeMap::from_iter(ids) })
}

fn late_element(record: Record) -> Value {
    json!({ "t": "late", "key": record.key, "id": record.id })
}
