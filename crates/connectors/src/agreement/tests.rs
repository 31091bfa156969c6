use super::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn json_value() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        3 => "-?(0|[1-9][0-9]{0,2})",
        1 => "-?[0-9]{1,21}(\\.[0-9]{0,20})?([eE][+-]?[0-9]{1,3})?",
        3 => r#""[a-d]""#,
        2 => r#""([a-zé😀 ,=]{0,20}|\\["\\/bfnrtx]|\\u(00e9|0000|d83d|d83d\\ude00|DE00|12g4)){0,4}""#,
        2 => select(&["true", "false", "null", "3.0", "-1e2", "-9223372036854775808", "18446744073709551615", "\"2015-09-12T00:46:58.771Z\""][..])
            .prop_map(String::from),
    ];
    leaf.prop_recursive(3, 12, 3, |value| {
        let array = prop::collection::vec(value.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(", ")));
        prop_oneof![array, json_object(value)]
    })
}

fn json_object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let key = select(
        &["a", "a", "b", "b", "c", "d", "e", "t", "D", "7", "é", "\\u0061", "a key that is longer than a prediction"][..],
    );
    let members = prop::collection::btree_map(key, value, 0..5).prop_map(Vec::from_iter).prop_shuffle();
    (members, select(&[(",", ":"), (",", ":"), (", ", ": "), (" ,\t", " : ")][..])).prop_map(
        |(members, (comma, colon))| {
            let members = Vec::from_iter(members.iter().map(|(key, value)| format!("\"{key}\"{colon}{value}")));
            format!("{{{}}}", members.join(comma))
        },
    )
}

/// Each line comes several times, so that its keys are predicted and the fast path is not paused.
fn json_lines() -> impl Strategy<Value = String> {
    let usual = r#"\{"a": ?"[a-d]",("x":(true|false),)?"b":-?[1-9][0-9]{0,12}(,"c":[0-9]\.[0-9]{1,4})?\}"#;
    let line = prop_oneof![2 => usual, 3 => json_object(json_value()), 1 => json_value()];
    (prop::collection::vec((line, 1..4usize), 1..5), select(&["\n", "\n", "\r\n", "\r", " \n", "\n\n"][..]))
        .prop_map(|(lines, ending)| lines.into_iter().map(|(line, times)| (line + ending).repeat(times)).collect())
}

fn csv_rows() -> impl Strategy<Value = String> {
    let cell = prop_oneof![
        4 => "-?[0-9]{1,3}",
        3 => "([a-dé ]{0,4}|[a-z]{30,70}|NA|true|1\\.5|2015-09-12T00:46:58Z)",
        2 => "\"([a-z,;]{0,30}|\"\"|\n|\r\n){0,3}\"",
        1 => "(\"[0-9]\"|\"\"|[a\" ]{1,3}|\u{FEFF}{1,2}a)",
    ];
    let names = Just(vec!["a", "b", "\"c\"", "d", "t", "x"]).prop_shuffle();
    let rows = prop::collection::vec(prop::collection::vec(cell, 6), 1..6);
    let dialect = (select(&[",", ",", ";", "\t", "|", ", ", " "][..]), select(&["\n", "\r\n", "\r"][..]), 1..=6usize);
    (names, rows, dialect).prop_map(|(names, rows, (delimiter, ending, width))| {
        let header = names[..width].join(delimiter) + ending;
        let rows = String::from_iter(rows.iter().map(|row| row[..width].join(delimiter) + ending));
        [header.as_str(), &rows, &header, &rows].concat()
    })
}

/// The text with a few bytes replaced, added or taken away, after the two bytes that choose the check.
fn damaged(text: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<u8>> {
    let edits = prop::collection::vec(
        (any::<Index>(), 0..2usize, prop::option::of(select(&b"\"\\,:{}[]0-.e \n\r\0\xE9"[..]))),
        0..3,
    );
    (any::<[u8; 2]>(), text, edits).prop_map(|(choices, text, edits)| {
        let mut bytes = text.into_bytes();
        for (place, taken, added) in edits {
            let at = place.index(bytes.len().max(1));
            bytes.splice(at..bytes.len().min(at + taken), added);
        }
        [&choices[..], &bytes].concat()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_fast_path_reads_json_as_the_general_one_does(input in damaged(json_lines())) {
        check_json(&input);
    }

    #[test]
    fn the_fast_path_reads_csv_as_the_general_one_does(input in damaged(csv_rows())) {
        check_csv(&input);
    }
}

/// How many records the fast path takes in a row, after the header.
fn taken<F: Format>(format: F, text: &str) -> usize {
    let stream: Box<dyn Read + Send> = Box::new(io::Cursor::new(text.to_owned()));
    let mut records = Records::new(&ReadOptions::new(format), Box::new(stream));
    assert!(records.read_header().is_ok_and(|is_read| is_read));
    std::iter::from_fn(|| records.next_quickly()).count()
}

#[test]
fn the_fast_path_takes_the_json_that_people_have() {
    let lines = [
        "{\"a\":\"x\",\"b\":1}\n",
        "{\"a\": \"\\u00e9\\n\", \"b\": -1, \"c\": 1e3, \"d\": true}\r\n",
        "{\"other\":{\"list\":[1,{},null]},\"b\":1757000000000000000,\"c\":null,\"a\":\"é\"} \n",
    ];
    assert_eq!(taken(Json::<Flat>::default(), &lines.concat()), 3);
    assert_eq!(taken(Json::<Value>::default(), &lines.concat()), 3);
    assert_eq!(taken(Json::<Nested>::default(), "{\"a\":{\"b\":[\"a\",{\"b\":1}]},\"c\":[1,\"x\"]}\n{}\n"), 2);
    assert_eq!(taken(Json::<Choice>::default(), "{\"d\":{\"a\":\"x\"}}\n{\"c\":[1,true]}\n\"a\"\n"), 3);
    assert_eq!(taken(Json::<Tagged>::default(), "{\"a\":\"b\",\"b\":\"x\"}\n{\"a\":\"a\"}\n"), 2);
    assert_eq!(taken(Json::<Flat>::default().without_fast_path(), &lines.concat()), 0);
}

#[test]
fn the_fast_path_takes_flattened_json_once_the_first_records_have_dropped_no_error() {
    let stream: Box<dyn Read + Send> = Box::new(io::Cursor::new("{\"a\":\"x\",\"b\":1}\n".repeat(150)));
    let mut records = Records::new(&ReadOptions::new(Json::<Flattened>::default()), Box::new(stream));
    assert!((0..100).all(|_| matches!(records.next(), Ok(Next::Record(_)))));
    assert_eq!(std::iter::from_fn(|| records.next_quickly()).count(), 50);
}

#[test]
fn the_fast_path_leaves_only_the_first_missing_word_of_a_column() {
    let stream: Box<dyn Read + Send> = Box::new(io::Cursor::new(format!("a,b,c\n{}", "x,1,NA\n".repeat(5))));
    let mut records = Records::new(&ReadOptions::new(Csv::<Flat>::default()), Box::new(stream));
    assert!(matches!(records.next(), Ok(Next::Record(_))));
    assert_eq!(std::iter::from_fn(|| records.next_quickly()).count(), 4);
}

#[test]
fn the_fast_path_takes_the_csv_that_people_have() {
    let others = String::from_iter((0..500).map(|column| format!("other{column},")));
    let wide = format!("{others}a,b\n{}x,1\n{0}y,2\n", ",".repeat(500));
    for text in [
        "a,b\nx,1\ny,2\n",
        "B;other;A;c\r\n1;NA;x;1,5\r\n2;;é;\r\n",
        "\"a\"\t\"b\"\n\"x\ty\"\t\"1\"\n\"say \"\"y\"\"\nand z\"\t2\n",
        "a, b\nx, 1\ny, 2\n",
        &wide,
    ] {
        assert_eq!(taken(Csv::<Flat>::default(), text), 2, "{text}");
        assert_eq!(taken(Csv::<Flattened>::default().missing(["", "na"]), &text.to_lowercase()), 2, "{text}");
        assert_eq!(taken(Csv::<Flat>::default().without_fast_path(), text), 0);
    }
}
