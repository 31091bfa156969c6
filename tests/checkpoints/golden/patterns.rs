//! Partial matches, the matches that a skip strategy holds back, and the records that wait for the watermark.

use super::case::*;
use millstream::pattern::{Late, MatchPattern, Pattern, Skip, Timeouts};
use millstream::prelude::*;

fn job(scene: &Scene) -> Job {
    let log = &scene.log;
    let any = |_: &Row| true;
    let rises = Pattern::begin("low", |r: &Row| r.2 < 9)
        .followed_by("higher", any)
        .times(2..)
        .and(|r, (low, higher)| r.2 > higher.last().unwrap_or(low).2)
        .until(|r| r.2 > 15)
        .within(millis(100));
    let pair = Pattern::begin("first", any).next("second", any).optional();
    let pairs = Pattern::begin_group(pair)
        .times(1..=2)
        .not_next("one", |r| r.2 == 1)
        .followed_by_any("large", |r| r.2 > 9)
        .gap(millis(40));
    let quiet = Pattern::begin("any", any)
        .one_or_more()
        .consecutive()
        .greedy()
        .not_followed_by("large", |r| r.2 > 16)
        .gap(millis(25));
    let held = Pattern::begin("start", any)
        .followed_by("next", any)
        .and(|r, (start,)| r.2 == start.2 - 1 || r.2 == start.2 + 7)
        .within(millis(90))
        .skip(Skip::ToNext);
    stream!({
        let rows = source(scene.rows());
        let (matches, timeouts, late) = rows.key_by(|r| r.0).match_pattern_with(rises, (Timeouts, Late));
        matches.map(|found| found.parts).sink(log.of("rises"));
        timeouts.map(|found| found.parts).sink(log.of("timeouts"));
        late.sink(log.of("late"));
        rows.key_by(|r| r.0).match_pattern(pairs).map(|found| found.parts).sink(log.of("pairs"));
        rows.key_by(|r| r.0).match_pattern(quiet).map(|found| found.parts).sink(log.of("quiet"));
        rows.key_by(|r| r.0).match_pattern(held).map(|found| found.parts).sink(log.of("held"));
    })
}

#[test]
fn partial_matches_restore() {
    check("patterns", job);
}
