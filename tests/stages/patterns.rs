//! Typed patterns, their limits and their refusals. The rules of matching are checked in `examples/conformance`.

use crate::error_of;
use millstream::JobError;
use millstream::pattern::{
    AnyPattern, Condition, ConfiguredPattern, Definition, Late, MatchPattern, Overflows, Pattern, Skip, Timeouts,
};
use millstream::prelude::*;
use millstream::simulator::Simulator;
use millstream::testing::{Driver, Input, Output};

fn is(wanted: char) -> impl Fn(&char) -> bool + Send + Sync + 'static {
    move |letter| letter.eq_ignore_ascii_case(&wanted)
}

/// Sends the letters at the times 1, 2 and so on.
fn send(input: &Input<char>, letters: &str) {
    letters.chars().zip(1..).for_each(|(letter, time)| input.push(letter, time));
}

fn start<P: AnyPattern<char>>(pattern: P) -> Result<(Driver, Input<char>, Output<P::Parts>), JobError>
where
    P::Parts: Send,
{
    Driver::start(stream!(|letters: Stream<char, EventTime>| {
        letters.key_by(|_| ()).match_pattern(pattern.clone()).map(|found| found.parts)
    }))
}

/// The matches in `letters`, while the input goes on.
fn matches<P: AnyPattern<char, Parts: Send>>(pattern: P, letters: &str) -> Vec<P::Parts> {
    let (_, input, output) = start(pattern).unwrap();
    send(&input, letters);
    input.watermark(1_000_000);
    output.records().unwrap()
}

fn list(letters: &str) -> Vec<char> {
    letters.chars().collect()
}

#[test]
fn a_match_has_a_record_an_option_or_a_list_for_each_part_and_nothing_for_a_negative_one() {
    let pattern = Pattern::begin("a", is('a'))
        .next("b", is('b'))
        .optional()
        .not_next("x", is('x'))
        .next("c", is('c'))
        .times(2)
        .consecutive()
        .optional()
        .next("d", is('d'));
    assert_eq!(
        matches(pattern, "abcCd AD aBd"),
        [('a', Some('b'), list("cC"), 'd'), ('A', None, vec![], 'D'), ('a', Some('B'), vec![], 'd')]
    );
}

#[test]
fn groups_give_a_tuple_for_each_round_however_they_nest() {
    let run = Pattern::begin("a", is('a')).times(1..=2).consecutive().next("b", is('b')).optional();
    let runs = Pattern::begin("open", is('(')).next_group(run).one_or_more().consecutive().next("close", is(')'));
    let mut found = matches(runs.clone(), "(aAb)");
    found.sort();
    assert_eq!(
        found,
        [('(', vec![(list("a"), None), (list("A"), Some('b'))], ')'), ('(', vec![(list("aA"), Some('b'))], ')')]
    );

    let twice = Pattern::begin_group(runs).times(2).next_group(Pattern::begin("end", is('.'))).optional();
    let rounds = vec![('(', vec![(list("a"), Some('b'))], ')'), ('(', vec![(list("A"), None)], ')')];
    assert_eq!(matches(twice, "(ab)(A)."), [(rounds.clone(), None), (rounds, Some(('.',)))]);
}

#[test]
fn a_condition_sees_the_earlier_parts_and_its_own_repeats() {
    let digit = char::is_ascii_digit;
    let group =
        Pattern::begin("left", char::is_ascii_alphabetic).next("right", |_| true).and(|right, (left,)| right == left);
    let pattern = Pattern::begin("first", digit)
        .followed_by("sign", is('-'))
        .optional()
        .greedy()
        .followed_by("digits", digit)
        .times(3)
        .and(|next, (first, sign, digits)| {
            assert_eq!(digits.len(), digits.newest_first().count());
            assert_eq!((digits.first(), digits.is_empty()), (digits.newest_first().last(), digits.last().is_none()));
            (next < digits.last().unwrap_or(first)) == sign.is_some()
        })
        .not_followed_by("repeated", digit)
        .and(|next, (_, _, digits)| digits.first() == Some(next))
        .followed_by_group(group)
        .followed_by("last", |_| true)
        .and(|last, (.., pair)| pair.len() == 2 && pair.first() == Some(last))
        .skip(Skip::PastLast);
    assert_eq!(matches(pattern.clone(), "5-74632xxyx"), [('5', Some('-'), list("432"), ('x', 'x'), 'x')]);
    assert_eq!(matches(pattern.clone(), "12034xxx"), [('1', None, list("234"), ('x', 'x'), 'x')]);
    assert_eq!(matches(pattern, "9-8768xxx"), []);
}

#[test]
fn a_timeout_has_what_was_taken_and_the_time_of_its_deadline() -> Result {
    let pair = Pattern::begin("b", is('b')).next("c", is('c'));
    let pattern = Pattern::begin("a", is('a')).next_group(pair).times(3).next("d", is('d')).within(millis(10));
    let (_, input, (timeouts, late)) = Driver::start(stream!(|letters: Stream<char, EventTime>| {
        let (_, late, timeouts) = letters.key_by(|_| ()).match_pattern_with(pattern.clone(), (Late, Timeouts));
        (timeouts.map(|found| found.parts), late)
    }))?;
    send(&input, "abcB");
    input.watermark(10);
    assert_eq!(timeouts.records()?, []);
    input.watermark(11);
    input.push('C', 11);
    assert_eq!(
        timeouts.stamped_records()?,
        [((Some('a'), vec![(Some('b'), Some('c')), (Some('B'), None)], None), Some(11))]
    );
    assert_eq!(late.records()?, ['C']);
    Ok(())
}

#[test]
fn a_greedy_last_part_matches_once_when_it_can_take_no_more() {
    let greedy = || Pattern::begin("a", is('a')).followed_by("b", is('b')).one_or_more().greedy();
    assert_eq!(matches(greedy().consecutive(), "abBxb"), [('a', list("bB"))]);
    assert_eq!(matches(greedy().until(is('.')), "abxB.b"), [('a', list("bB"))]);
    assert_eq!(matches(greedy().within(millis(4)), "abxBb"), [('a', list("bB"))]);
    assert_eq!(matches(greedy().gap(millis(3)), "abxBxxb"), [('a', list("bB"))]);
    let at_most_two = Pattern::begin("a", is('a')).followed_by("b", is('b')).times(1..=2).greedy();
    assert_eq!(matches(at_most_two, "abBb"), [('a', list("bB"))]);
}

#[test]
fn an_absence_guards_whatever_follows_it_and_lasts_for_its_gap() {
    let guarded = || Pattern::begin("a", is('a')).not_followed_by("b", is('b'));
    let before_optional = guarded().followed_by("c", is('c')).optional().within(millis(5));
    assert_eq!(matches(before_optional.clone(), "ab"), []);
    assert_eq!(matches(before_optional, "ac"), [('a', Some('c')), ('a', None)]);
    assert_eq!(matches(guarded().gap(millis(2)).followed_by("c", is('c')), "abAxbc"), [('A', 'c')]);
    let after_repeat = Pattern::begin("a", is('a')).times(2..).not_followed_by("b", is('b')).within(millis(5));
    assert_eq!(matches(after_repeat, "aab   aA"), [(list("aA"),)]);
}

#[test]
fn the_end_of_the_input_releases_what_waited_in_time_for_the_next_window() -> Result {
    let held = Pattern::begin("a", char::is_ascii_lowercase)
        .followed_by("b", |_| true)
        .and(|b, (a,)| *b == a.to_ascii_uppercase())
        .skip(Skip::PastLast);
    let greedy = Pattern::begin("upper", char::is_ascii_uppercase).one_or_more().consecutive().greedy();
    let (driver, input, windows) = Driver::start(stream!(|letters: Stream<char, EventTime>| {
        let pairs = letters.key_by(|_| ()).match_pattern(held.clone()).map(|found| found.parts.0);
        let runs = letters.key_by(|_| ()).match_pattern(greedy.clone()).map(|found| found.parts.0[0]);
        pairs
            .union(runs)
            .key_by(|letter| *letter)
            .window(tumbling(millis(10)))
            .aggregate(count())
            .map(|w| (w.key, w.window.start))
    }))?;
    send(&input, "abB");
    input.watermark(54);
    assert_eq!(windows.records()?, []);
    input.end();
    assert_eq!(windows.sorted_records()?, [('B', 50), ('b', 50)]);
    assert_eq!(driver.stats().late_records, 0);
    Ok(())
}

#[test]
fn a_key_past_the_limit_stops_the_job_with_the_key_and_the_line() -> Result {
    let pattern = Pattern::begin("a", is('a')).followed_by("b", is('b')).limit(3);
    let line = line!() + 2;
    let (_, input, output) = Driver::start(stream!(|letters: Stream<char, EventTime>| {
        letters.key_by(|_| "ann".to_owned()).match_pattern(pattern.clone())
    }))?;
    send(&input, "aaaa");
    input.watermark(3);
    assert_eq!(output.records()?, []);
    input.watermark(4);
    let error = error_of(output.records());
    let expected = format!(r#"patterns.rs:{line}) failed: the key "ann" has more than 3 partial matches at time 4"#);
    assert!(error.contains(&expected), "{error}");

    let endless = Pattern::begin("a", is('a')).next("b", is('b')).one_or_more().consecutive().next("c", is('c'));
    let (_, input, output) = start(endless.limit(1))?;
    send(&input, &format!("a{}", "b".repeat(300)));
    input.end();
    assert!(error_of(output.records()).contains("more than 100 records in its partial matches"));
    Ok(())
}

#[test]
fn a_key_past_the_limit_can_go_to_a_side_output_and_start_afresh() -> Result {
    let pattern = Pattern::begin("a", is('a')).followed_by("b", is('b')).limit(2);
    let (_, input, (found, overflows)) = Driver::start(stream!(|letters: Stream<char, EventTime>| {
        let (found, _, _, overflows) =
            letters.key_by(|_| 7).match_pattern_with(pattern.clone(), (Timeouts, Late, Overflows));
        (found.map(|found| found.parts), overflows.map(|overflow| (overflow.key, overflow.discarded)))
    }))?;
    send(&input, "aaaAb");
    input.end();
    assert_eq!((found.records()?, overflows.stamped_records()?), (vec![('A', 'b')], vec![((7, 3), Some(3))]));
    Ok(())
}

#[test]
fn a_key_that_never_rests_keeps_only_its_live_records_and_one_that_does_is_forgotten() -> Result {
    // With a limit of 6, a history of more than 600 entries stops the job.
    let pattern = Pattern::begin("five", |_: &u32| true).times(5).within(millis(10)).limit(6);
    let (driver, input, output) = Driver::start(stream!(|numbers: Stream<u32, EventTime>| {
        numbers.key_by(|_| ()).match_pattern(pattern.clone()).map(|found| found.parts.0)
    }))?;
    // Backwards, so that each record is the earliest of those that wait.
    (0..20_000).rev().for_each(|number| input.push(number, number.into()));
    input.watermark(20_010);
    assert_eq!(output.records()?, Vec::from_iter((0..19_996).map(|first| Vec::from_iter(first..first + 5))));
    input.push(0, 5);
    let stats = driver.stats();
    assert_eq!((stats.keys, stats.event_timers, stats.late_records), (0, 0, 1));
    Ok(())
}

fn refusal_of(definition: &str) -> String {
    let definition: Definition<String> = serde_json::from_str(definition).unwrap();
    error_of(start(ConfiguredPattern::new(definition, |reads, parts| {
        reads.split_whitespace().try_for_each(|name| parts.find(name).map(drop))?;
        Ok(Condition::new(|_| true))
    })))
}

#[test]
fn a_configured_pattern_that_cannot_work_is_refused_at_the_start() {
    let b = r#""name": "b", "where": """#;
    for (second, cause) in [
        (format!(r#"{b}, "link": "not_followed_by""#), "can end in `not_followed_by`, but has no time limit"),
        (format!(r#"{b}, "link": "next", "times": [1, null], "greedy": true"#), "greedy part `b`, which nothing stops"),
        (b.into(), "the part `b` needs a link"),
        (r#""name": "b", "link": "next""#.into(), "the part `b` has no condition"),
        (r#""link": "next""#.into(), "neither a name nor a group"),
        (r#""name": "a", "where": "", "link": "next""#.into(), "two parts are named `a`"),
        (
            r#""name": "b", "where": "z", "link": "next""#.into(),
            "the part `b`: no part that takes records is named `z`",
        ),
        (format!(r#"{b}, "link": "next", "times": [3, 2]"#), "`b` can never match"),
        (format!(r#"{b}, "link": "next", "times": [0, 0]"#), "`b` can never match"),
        (format!(r#"{b}, "link": "next", "times": [1, 4000000000]"#), "counts multiply to more than 100000"),
        (format!(r#"{b}, "link": "not_next", "optional": true"#), "`b` is negative"),
        (format!(r#"{b}, "link": "next", "until": """#), "`b` does not repeat"),
        (format!(r#"{b}, "link": "next", "greedy": true"#), "neither repeats nor is optional"),
        (format!(r#"{b}, "link": "next", "times": [1, 2], "inner": "not_next""#), "negative link between its repeats"),
        (format!(r#"{b}, "link": "next", "gap": 0"#), "the gap of the part `b` must be positive"),
        (format!(r#""link": "not_next", "group": [{{{b}}}]"#), "the group that starts with `b` is negative"),
        (format!(r#""link": "next", "group": [{{{b}, "optional": true}}]"#), "has an optional first part"),
        (format!(r#""link": "next", "group": [{{{b}, "link": "not_next"}}]"#), "`b` is the first"),
    ] {
        let refusal = refusal_of(&format!(r#"{{"parts": [{{"name": "a", "where": ""}}, {{{second}}}]}}"#));
        assert!(
            refusal.starts_with("match_pattern (tests/stages/patterns.rs:") && refusal.contains(cause),
            "{refusal}"
        );
    }
    for (settings, cause) in [
        (r#""within": -1"#, "the time limit of a pattern must be positive"),
        (r#""limit": 0"#, "the limit of partial matches must be positive"),
        (r#""skip": {"to_first": "z"}"#, "no part that takes records is named `z`; there are `b`"),
    ] {
        let refusal = refusal_of(&format!(r#"{{"parts": [{{{b}}}], {settings}}}"#));
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(refusal_of("{}").contains("has no parts"));
    let many = Vec::from_iter((0..32).map(|_| format!("{{{b}}}"))).join(",");
    assert!(refusal_of(&format!(r#"{{"parts": [{many}]}}"#)).contains("at most 31 parts"));
}

#[test]
fn what_the_types_of_a_pattern_do_not_show_is_refused_at_the_start() {
    let a = || Pattern::begin("a", is('a'));
    assert!(error_of(start(a().gap(millis(1)))).contains("no record comes before it"));
    assert!(error_of(start(a().times(2).until(is('b')).until(is('c')))).contains("has `until` twice"));
    assert!(error_of(start(Pattern::begin_group(a().skip(Skip::ToNext)))).contains("only the whole pattern"));
    let twice = Driver::start(stream!(|letters: Stream<char, EventTime>| {
        let (found, _, _) = letters.key_by(|_| ()).match_pattern_with(a(), (Late, Late));
        found
    }));
    assert!(error_of(twice).contains("it asks for `Late` twice"));
}

/// A key, a time and a value from 0 to 9.
type Row = (u32, i64, u8);

fn rows(first: i64, count: i64) -> impl Iterator<Item = Row> + Clone {
    (first..count).step_by(3).map(|time| {
        let mut random = fastrand::Rng::with_seed(time.cast_unsigned());
        (random.u32(0..12), time, random.u8(0..10))
    })
}

/// Each match and timeout of two patterns, as a label and the times of its records.
fn searches() -> impl Fragment<Row, (char, Vec<i64>), EventTime> {
    let rise = Pattern::begin("low", |row: &Row| row.2 < 3)
        .followed_by("rising", |_| true)
        .times(2..)
        .and(|row, (low, rising)| row.2 > rising.last().unwrap_or(low).2)
        .not_followed_by("zero", |row| row.2 == 0)
        .within(millis(90));
    let burst = Pattern::begin("high", |row: &Row| row.2 > 4).times(2..).consecutive().greedy().skip(Skip::PastLast);
    let times = |rows: Vec<Row>| Vec::from_iter(rows.iter().map(|row| row.1));
    stream!(|rows: Stream<Row>| {
        let (rises, timeouts) = rows.key_by(|row| row.0).match_pattern_with(rise.clone(), Timeouts);
        let bursts = rows.key_by(|row| row.0).match_pattern(burst.clone()).map(|found| ('b', times(found.parts.0)));
        let timeouts = timeouts.map(|found| ('t', times(found.parts.1)));
        rises.map(|found| ('r', times(found.parts.1))).union(timeouts, bursts)
    })
}

#[test]
fn patterns_are_exact_in_the_simulator() {
    let totals = Simulator::new(0..10).assert_same_output(|output| {
        stream!({
            let splits = iter_splits((0..3).map(|first| rows(first, 600)));
            source(splits.watermarks(|row| row.1, monotonous())).apply(searches()).sink(output.sink());
        })
    });
    assert!(totals.restores > 0);
}

#[test]
fn several_workers_and_batch_mode_give_the_same_matches() -> Result {
    let run = |change: fn(&mut Options)| -> Result<_> {
        let (found, mut options) = (Collected::new(), Options::default());
        change(&mut options);
        let job = stream!({
            let splits = iter_splits((0..3).map(|first| rows(first, 6_000)));
            source(splits.watermarks(|row| row.1, monotonous())).apply(searches()).sink(collect(&found));
        });
        job.run(&options)?;
        Ok(found.take_sorted())
    };
    let expected = run(|_| {})?;
    assert!("brt".chars().all(|label| expected.iter().filter(|found| found.0 == label).count() > 100));
    assert_eq!(run(|options| options.parallelism = Some(4))?, expected);
    assert_eq!(run(|options| (options.parallelism, options.batch) = (Some(2), true))?, expected);
    Ok(())
}
