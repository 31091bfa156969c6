//! The forms in which people save a file. Each gives the records of the clean one, or an error that says what to do.

use crate::support::{folder_of, gzip, read_in_order};
use millstream::formats::{Csv, Format, Json, Text};
use millstream::prelude::*;
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
struct Flight {
    origin: String,
    dep_delay: Option<f64>,
}

fn records<F: Format<Record: Send>>(format: F, content: impl AsRef<[u8]>) -> Result<Vec<F::Record>, String> {
    let folder = folder_of(&[("in", content)]);
    read_in_order(files::Files::new(folder.path(), format), 1).map_err(|error| error.to_string())
}

fn expected() -> Result<Vec<Flight>, String> {
    Ok(vec![
        Flight { origin: "Zürich €".into(), dep_delay: Some(-2.5) },
        Flight { origin: "JFK".into(), dep_delay: None },
    ])
}

fn saved_in_every_way(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{FEFF}{text}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let (head, tail) = text.as_bytes().split_at(text.len() / 2);
    let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
    vec![
        text.into(),
        marked.clone().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        format!("\n{}\n \n\u{1A}", text.replace('\n', "\n\n")).into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        text.chars().map(|c| if c == '€' { 0x80 } else { c as u8 }).collect(),
        [gzip(head), gzip(tail)].concat(),
        [zstd(head), zstd(tail)].concat(),
        gzip(&utf16(&marked, u16::to_le_bytes)),
    ]
}

#[test]
fn csv_in_every_form_gives_the_same_records() {
    for text in [
        "origin,dep_delay\nZürich €,-2.5\nJFK,NA\n",
        "origin,dep_delay\nZürich €,-2.5\n,\nJFK,\n",
        "Dep Delay;year;ORIGIN\n -2,5 ;2013;Zürich €\nnull;2013;\"JFK\"\n",
        "origin;dep_delay\nZürich €;-2.5\nJFK;N/A\n",
        "origin\tDepDelay\t\nZürich €\t-2.5\t\nJFK\tNULL\t\n",
        "dep_delay, note, origin\n-2.5, \"a, b\", Zürich €\nNaN, c, \"JFK\"\n",
        "sep=|\norigin|dep_delay\nZürich €|-2.5\nJFK|\n",
        "Delays, by \"origin\", in 2013\norigin;all\n;\norigin;dep_delay\nZürich €;-2,5\nJFK;\n",
        "Report,,\norigin,dep_delay,\nZürich €,-2.5,\norigin,dep_delay,\nJFK,,\n",
    ] {
        for (way, bytes) in saved_in_every_way(text).into_iter().enumerate() {
            assert_eq!(records(Csv::default(), bytes), expected(), "{text:?} in way {way}");
        }
    }
}

#[test]
fn json_in_every_form_gives_the_same_records() {
    let (first, second) =
        (r#"{"origin":"Zürich €","dep_delay":-2.5}"#, r#"{"x":["]"],"origin":"JFK","dep_delay":null}"#);
    let indented = |record: &str| record.replace('{', "{\n  ").replace('}', "\n}");
    for text in [
        format!("{first}\n{second}\n"),
        format!("[{first},{second}]\n"),
        format!("[\n{},\n{}\n]\n", indented(first), indented(second)),
        format!("[{first}]\n[]\n[{second}]\n"),
    ] {
        for (way, bytes) in saved_in_every_way(&text).into_iter().enumerate() {
            assert_eq!(records(Json::default(), bytes), expected(), "{text:?} in way {way}");
        }
    }
    assert_eq!(records(Json::default(), format!("{}\n{}\n", indented(first), indented(second))), expected());
}

#[test]
fn an_array_of_records_is_told_from_records_that_are_arrays() {
    for text in ["[1,2]\n[3,4]", "[[1,2],[3,4]]", "[\n[1,2],\n[3,4]\n]"] {
        assert_eq!(records(Json::default(), text), Ok(vec![(1, 2), (3, 4)]), "{text}");
    }
    assert_eq!(records(Json::<Vec<u8>>::default(), "[1,2]"), Ok(vec![vec![1, 2]]));
    assert_eq!(records(Json::<serde_json::Value>::default(), "[{},{}]").unwrap().len(), 2);
    assert_eq!(records(Json::<Flight>::default(), " [ ]\n"), Ok(vec![]));
    let numbers = Vec::from_iter((0..40_000).map(|n| -1.5e-9 * f64::from(n)));
    assert!(records(Json::default(), serde_json::to_string(&numbers).unwrap()) == Ok(numbers));
}

#[test]
fn text_is_kept_as_it_is_written() {
    let flights =
        records(Csv::<Flight>::default(), "origin,dep_delay\nNA,1\n\"a,\"\"b\"\"\r\n\nc\",2\n5\" pipe,3").unwrap();
    assert_eq!(Vec::from_iter(flights.into_iter().map(|flight| flight.origin)), ["NA", "a,\"b\"\r\n\nc", "5\" pipe"]);
    assert_eq!(records(Text::default(), " a\n \nb\n").unwrap(), [" a", "b"]);
    assert_eq!(records(Text::default().keep_blank_lines(), " a\n \nb\n").unwrap(), [" a", " ", "b"]);
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_line_and_its_option() {
    for (text, expected) in [
        (&b"origin,dep_delay\n\nEWR,x\n"[..], "in:3: column `dep_delay`: \"x\" is not a number"),
        (b"origin,dep_delay\nEWR,1,2\n", "in:2: the row has 3 cells, but the header on line 1 has 2"),
        (b"origin,dep_delay\nEWR\n", "in:2: the row has 1 cells"),
        (b"from,dep_delay\nEWR,1\n", "in:2: the header on line 1 has no column `origin`"),
        (b"Origin,ORIGIN\nEWR,JFK\n", "in:1: the header on line 1 has more than one column `origin`"),
        (b"EWR,1\nJFK,2\n", "see `no_header`"),
        (b"EWR,1\norigin,dep_delay\nJFK,2\n", "in:1: \"EWR, 1\" looks like a record"),
        (b"origin,dep_delay\nEWR,\"1,234\"\n", "see `decimal_comma` and `decimal_point`"),
        (b"origin;dep_delay\nEWR;1.234\n", "in:2: column `dep_delay`: \"1.234\" could have a decimal mark"),
        (b"origin;dep_delay\nEWR;0.5\nJFK;1,234\n", "in:3: column `dep_delay`: \"1,234\" could have"),
        (b"origin,dep_delay\nZ\xC3\xBCrich,1\nZ\xFCrich,1\n", "in:3: byte 2 of the record is not UTF-8"),
    ] {
        let error = records(Csv::<Flight>::default(), text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(records(Csv::<(String, u8)>::default(), "a,1\nb,2\n").unwrap_err().contains("looks like a record"));
}

#[test]
fn the_options_settle_what_is_ambiguous() {
    let delay = |format: Csv<Flight>, text| records(format, text).map(|flights| flights[0].dep_delay.unwrap());
    assert_eq!(delay(Csv::default(), "origin;dep_delay\nEWR;1,234"), Ok(1.234));
    assert_eq!(delay(Csv::default(), "origin;dep_delay\nEWR;1.234\nJFK;0.5"), Ok(1.234));
    assert_eq!(delay(Csv::default().decimal_comma(), "origin;dep_delay\nEWR;1.234"), Ok(1234.0));
    assert_eq!(delay(Csv::default().decimal_comma(), "origin,dep_delay\nEWR,\"-1 234,5\""), Ok(-1234.5));
    assert_eq!(delay(Csv::default().decimal_point(), "origin,dep_delay\nEWR,\"1,234.5\""), Ok(1234.5));
    assert!(delay(Csv::default().decimal_point(), "origin,dep_delay\nEWR,\"1,5\"").is_err());
    assert_eq!(delay(Csv::default().no_header(), "EWR;1,5\n"), Ok(1.5));
    assert_eq!(delay(Csv::default().columns(["dep_delay", "", "origin"]), "2,x,EWR\n"), Ok(2.0));
    assert_eq!(delay(Csv::default().skip_lines(1).delimiter(b':'), "EWR:1\norigin:dep_delay\nJFK:2"), Ok(2.0));
    let folder = folder_of(&[("legacy", &b"\xE9"[..]), ("both", "é".as_bytes())]);
    assert!(read_in_order(files::lines(folder.path().join("legacy")).unicode_only(), 1).is_err());
    assert_eq!(read_in_order(files::lines(folder.path().join("both")).windows_1252(), 1).unwrap(), ["Ã©"]);
}

#[test]
fn rows_are_also_read_as_tuples_and_maps_and_an_empty_file_has_none() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Sky {
        Clear,
    }
    assert_eq!(records(Csv::default(), "a,b,c\nTRUE,1e3,Clear\n"), Ok(vec![(true, 1000.0, Sky::Clear)]));
    assert!(records(Csv::<(f64,)>::default(), "a\nnan\n").unwrap_err().contains("is not a number"));
    assert_eq!(
        records(Csv::default(), "Title\na;b\n007;-1,5\n"),
        Ok(vec![serde_json::json!({ "a": "007", "b": -1.5 })])
    );
    for text in ["", "\u{FEFF}", "\n", "origin,dep_delay"] {
        assert_eq!(records(Csv::<Flight>::default(), text), Ok(vec![]));
    }
}

#[test]
fn a_time_in_a_cell_may_be_a_number_of_a_stated_unit() {
    type Seconds = millstream::time::Time<millstream::time::EpochSeconds>;
    let times =
        records(Csv::<(Option<Seconds>, u8)>::default(), "t;n\n1442018818,771;0\n2;0\nNA;0\n1970-01-01 00:00:03Z;0")
            .unwrap();
    let times = Vec::from_iter(times.into_iter().map(|(time, _)| time.map(|time| time.as_millis())));
    assert_eq!(times, [Some(1_442_018_818_771), Some(2000), None, Some(3000)]);
}
