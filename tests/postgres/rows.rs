//! How records become rows.

use crate::services::postgres::Postgres;
use crate::services::{assert_says, checkpointing, plain};
use crate::{NUMBERS, Number, numbers, writing};
use millstream::connectors::postgres;
use millstream::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

#[test]
fn each_kind_of_value_arrives_as_it_was() {
    #[derive(Clone, Serialize)]
    struct Row {
        big: u64,
        floats: Vec<f64>,
        single: f32,
        text: &'static str,
        nothing: Option<bool>,
        bytes: Vec<u8>,
        text_bytes: &'static str,
        time: IsoTime,
        document: Value,
        place: (),
    }
    let server = Postgres::with(
        "CREATE TABLE t (id serial, big numeric, floats float8[], single real, text text, nothing bool DEFAULT true, \
         bytes bytea, text_bytes bytea, time timestamptz, document jsonb, place point, note text DEFAULT 'unset')",
    );
    let row = Row {
        big: u64::MAX,
        floats: vec![0.1 + 0.2, f64::NAN, f64::NEG_INFINITY, -0.0],
        single: f32::INFINITY,
        text: "'); DROP TABLE t; --\t\\N \"é🦀",
        nothing: None,
        bytes: vec![0, 15, 255],
        text_bytes: "\\x41",
        time: IsoTime::from_millis(1_500).unwrap(),
        document: json!({"a": [1, null]}),
        place: (),
    };
    writing([row], postgres::table(server.url(), "t")).run(&plain()).unwrap();
    assert_eq!(
        server.sql("SELECT * FROM t"),
        "1|18446744073709551615|{0.30000000000000004,NaN,-Infinity,-0}|Infinity|'); DROP TABLE t; --\t\\N \"é🦀||\
         \\x000fff|\\x5c783431|1970-01-01 00:00:01.5+00|{\"a\": [1, null]}||unset"
    );
    assert_eq!(server.count("millstream_progress"), 0);
}

#[test]
fn names_are_never_taken_as_sql() {
    let server = Postgres::with(
        r#"CREATE SCHEMA "My App"; CREATE TABLE "My App"."a""; --" ("select" int PRIMARY KEY, "b""; $1" text);
           CREATE TABLE numbers (n int)"#,
    );
    let table = postgres::table(server.url(), r#""My App"."a""; --""#).upsert(["select"]).progress_table(r#""'; --""#);
    writing([json!({"select": 1, "b\"; $1": "x"})], table).run(&plain()).unwrap();
    assert_eq!(server.sql(r#"SELECT * FROM "My App"."a""; --""#), "1|x");

    let error = numbers(1, postgres::table(server.url(), "numbers; DROP TABLE numbers")).run(&plain()).unwrap_err();
    assert_says(error, "not a valid identifier");
    let record = json!({"n) VALUES (1); --": 1});
    assert_says(
        writing([record], postgres::table(server.url(), "NUMBERS")).run(&plain()).unwrap_err(),
        "its columns are n",
    );
    assert_eq!(server.count("numbers"), 0);
}

#[test]
fn an_upsert_keeps_the_last_value_of_each_key_and_of_each_column() {
    let server = Postgres::with("CREATE TABLE t (a int, b text, total int, note text, UNIQUE (a, b))");
    let totals = (0..3000).map(|n| json!({"a": n % 2, "b": "k", "total": n}));
    let others = [
        json!({"a": 0, "b": "k", "note": "kept"}),
        json!({"a": 0, "b": "k", "total": -1}),
        json!({"a": 1, "b": "k"}),
        json!({"a": 2, "b": null, "total": 1}),
        json!({"a": 2, "b": null, "total": 2}),
    ];
    let (table, state) = (postgres::table(server.url(), "t").upsert(["a", "b"]), tempfile::tempdir().unwrap());
    writing(totals.chain(others), table).run(&checkpointing(&state).with_parallelism(1)).unwrap();
    assert_eq!(server.sql("SELECT * FROM t ORDER BY a, total"), "0|k|-1|kept\n1|k|2999|\n2||1|\n2||2|");
}

#[test]
fn refused_records_go_to_the_dead_letters_with_their_causes() {
    let server = Postgres::with(
        "CREATE TABLE t (n int NOT NULL UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (n >= 0), doc jsonb, code varchar(2), \
         raw bytea)",
    );
    let refused = [
        (json!({"n": -1}), "23514"),
        (json!({"n": 7}), "23505"),
        (json!({"n": null}), "23502"),
        (json!({"n": "é"}), "22P02"),
        (json!({"n": 1.5}), "22P02"),
        (json!({"n": 1u64 << 40}), "22003"),
        (json!({"n": 2000, "doc": {"a": "\0"}}), "22P05"),
        (json!({"n": 2001, "code": "abc"}), "22001"),
        (json!({"n": 2002, "other": 1}), "42703"),
        (json!({"n": 2003, "raw": [256]}), "22023"),
    ];
    let good = |range: std::ops::Range<u32>| range.map(|n| json!({"n": n}));
    let records = good(0..500).chain(refused.iter().map(|(record, _)| record.clone())).chain(good(500..1000));
    let (table, state) = (postgres::table(server.url(), "t").dead_letters("refused"), tempfile::tempdir().unwrap());
    let metrics = writing(records, table).run(&checkpointing(&state).with_parallelism(1)).unwrap().metrics;
    assert_eq!(metrics.subtasks.iter().map(|subtask| subtask.dead_letters).sum::<u64>(), 10);
    assert_eq!((server.count("t"), server.count("refused")), (1000, refused.len()));
    for line in server.sql("SELECT record, sqlstate FROM refused WHERE target = 't' AND cause <> ''").lines() {
        let (record, code) = line.split_once('|').unwrap();
        assert!(refused.contains(&(serde_json::from_str(record).unwrap(), code)), "{line}");
    }
}

#[test]
fn a_refused_record_stops_the_job_and_does_not_block_it_for_ever() {
    let server = Postgres::with("CREATE TABLE numbers (n int CHECK (n <> 41))");
    let (table, state) = (postgres::table(server.url(), "numbers"), tempfile::tempdir().unwrap());
    for _ in 0..2 {
        let error = numbers(100, table.clone()).run(&checkpointing(&state)).unwrap_err();
        assert!(!error.is_transient());
        assert_says(error, r#"the record {"n":41} is refused: new row for relation "numbers" violates check"#);
    }
    numbers(100, table.dead_letters("refused")).run(&checkpointing(&state)).unwrap();
    assert_eq!((server.count("numbers"), server.sql("SELECT record FROM refused")), (99, r#"{"n":41}"#.into()));
}

#[test]
fn mistakes_in_the_job_are_named() {
    let server = Postgres::with(NUMBERS);
    let table = |name| postgres::table(server.url(), name);
    let refusal = |table| writing(None::<Number>, table).run(&plain()).unwrap_err();
    assert_says(refusal(table("missing")), "there is no table missing");
    assert_says(refusal(table("numbers").upsert(["n"])), "no unique or exclusion constraint");
    assert_says(refusal(table("numbers").upsert(["m"])), "no column \"m\"");
    assert_says(writing([(1, 2)], table("numbers")).run(&plain()).unwrap_err(), "a row needs named fields");
}

#[test]
fn bytes_arrive_as_bytes_within_domains_arrays_and_composite_types() {
    let server = Postgres::with(
        "CREATE DOMAIN blob AS bytea; CREATE DOMAIN photo AS blob; CREATE TYPE file AS (sizes int[], data photo); \
         CREATE TABLE t (photo photo, list bytea[], grid blob[], files file[], hex blob, doc jsonb)",
    );
    let records = [
        json!({
            "photo": [1, 2, 255], "list": [[1, 2], [], null], "grid": [[[1], [2]], [[3], [4]]],
            "files": [{"sizes": [1, 2], "data": [7]}], "hex": "\\x41", "doc": [1, 2],
        }),
        json!({"photo": [256]}),
        json!({"list": [1, 2]}),
    ];
    writing(records, postgres::table(server.url(), "t").dead_letters("refused")).run(&plain()).unwrap();
    assert_eq!(
        server.sql("SELECT photo, list[1], list[2], list[3], grid[2][1], (files[1]).*, hex, doc FROM t"),
        r"\x0102ff|\x0102|\x||\x03|{1,2}|\x07|\x41|[1, 2]"
    );
    assert_eq!(server.sql("SELECT record FROM refused ORDER BY 1"), "{\"list\":[1,2]}\n{\"photo\":[256]}");
}

#[test]
fn an_update_needs_no_value_for_a_column_that_is_not_null() {
    let server = Postgres::with(
        "CREATE TABLE t (k int PRIMARY KEY, a int NOT NULL, b int, id int GENERATED ALWAYS AS IDENTITY); \
         INSERT INTO t VALUES (1, 10, 0)",
    );
    let records = [json!({"k": 1, "b": 5}), json!({"k": 2, "b": 6})];
    writing(records, postgres::table(server.url(), "t").upsert(["k"]).dead_letters("refused")).run(&plain()).unwrap();
    assert_eq!(server.sql("SELECT * FROM t"), "1|10|5|1");
    assert_eq!(server.sql("SELECT record, sqlstate FROM refused"), r#"{"b":6,"k":2}|23502"#);
}

#[test]
fn a_sequence_that_has_run_out_stops_the_job_and_is_not_blamed_on_the_rows() {
    let server = Postgres::with("CREATE TABLE numbers (id smallserial, n int); SELECT setval('numbers_id_seq', 32767)");
    let error = numbers(3, postgres::table(server.url(), "numbers").dead_letters("refused")).run(&plain()).unwrap_err();
    assert_says(error, "reached maximum value of sequence");
    assert_eq!(server.count("refused"), 0);
}
