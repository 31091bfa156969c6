//! Values that a file can spell in several ways: each is read rightly, or else an error or one warning names it.

use crate::support::{folder_of, gzip, stepped};
use millstream::formats::{Csv, Encoded, Format, Json, Text};
use millstream::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::Write;

#[derive(Debug, PartialEq, Deserialize)]
struct Item {
    id: u64,
    name: Option<String>,
    qty: Option<i64>,
}

fn item(id: u64, name: Option<&str>, qty: Option<i64>) -> Item {
    Item { id, name: name.map(String::from), qty }
}

/// The records and the warnings.
fn run<S: Source<Record: Send>>(input: S, parallelism: usize) -> Result<(Vec<S::Record>, Vec<String>), String> {
    let (out, mut rig) = (Collected::new(), stepped(7));
    let job = stream!({
        source(input).sink(collect(&out));
    });
    rig.start(&job, parallelism).settle().map_err(|error| error.to_string())?;
    Ok((out.take(), rig.said().lines().filter(|line| line.starts_with("warning")).map(String::from).collect()))
}

fn read<F: Format<Record: Send>>(format: F, bytes: impl AsRef<[u8]>) -> Result<(Vec<F::Record>, Vec<String>), String> {
    let folder = folder_of(&[("in", bytes)]);
    run(files::Files::new(folder.path(), format), 1)
}

#[track_caller]
fn quietly<F: Format<Record: Send>>(format: F, bytes: impl AsRef<[u8]>) -> Vec<F::Record> {
    let (records, warnings) = read(format, bytes).unwrap();
    assert_eq!(warnings, [""; 0]);
    records
}

#[track_caller]
fn warning_once<F: Format<Record: Send>>(format: F, text: &str, expected: &str) -> Vec<F::Record> {
    let (records, warnings) = read(format, text).unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains(expected)), "{warnings:?}");
    records
}

#[track_caller]
fn refuses<F: Format<Record: Send>>(format: F, bytes: impl AsRef<[u8]>, expected: &str) {
    let error = read(format, bytes).err().expect("it was read");
    assert!(error.contains(expected), "{error}");
}

fn items() -> Csv<Item> {
    Csv::default()
}

#[test]
fn rows_that_quotes_may_have_merged_are_warned_of_and_an_option_parts_them() {
    let text = "id\tname\tqty\n1\t\"Untitled\t5\n2\tPlain\t6\n3\tSingle 12\"\t7\n4\t\"\"\t8\n";
    assert_eq!(warning_once(items(), text, "in:2: a quoted cell spans lines").len(), 2);
    assert_eq!(quietly(items().doubled_quotes(), text).len(), 2);
    let names = Vec::from_iter(quietly(items().no_quoting(), text).into_iter().filter_map(|item| item.name));
    assert_eq!(names, ["\"Untitled", "Plain", "Single 12\"", "\"\""]);
    assert_eq!(quietly(items(), "id,name,qty\n1,\"two\nlines\",5\n"), [item(1, Some("two\nlines"), Some(5))]);
    refuses(
        items(),
        "id\tname\n1\t\"Weird\" Al\n",
        "in:2: a quote is not closed at the end of its cell; see `no_quoting`",
    );
}

#[test]
fn a_backslash_escapes_a_quote_a_backslash_and_the_delimiter_and_is_otherwise_kept() {
    let text = r#"id,name,qty
1,"say \"a,b\"",\N
2,"C:\data\\",2
3,a\,\"b,3
4,"""",4
"#;
    let names = Vec::from_iter(quietly(items().backslash_escapes(), text).into_iter().filter_map(|item| item.name));
    assert_eq!(names, ["say \"a,b\"", "C:\\data\\", "a,\"b", "\""]);
    assert_eq!(items().backslash_escapes().decode_message(br#"1,"\"",2"#), Ok(item(1, Some("\""), Some(2))));
    refuses(items().backslash_escapes(), "id,name\n1,\"a\\\"\n", "in:2: a quote is not closed");
}

#[test]
fn comments_are_skipped_wherever_a_row_could_start() {
    let text = format!("{}id,name,qty\n#1,\"a,1\n2,\"b\n#c\",2\n3,#d,3\n#", "# id,name,qty\n".repeat(40));
    assert_eq!(quietly(items().comment(b'#'), text), [item(2, Some("b\n#c"), Some(2)), item(3, Some("#d"), Some(3))]);
}

#[test]
fn a_missing_word_that_could_be_text_is_warned_of_and_the_users_words_settle_it() {
    let text = "id,name,qty,unused\n1,,NA,NA\n2,NA,,NA\n3,null,-999,NA\n";
    let found = warning_once(items(), text, "in:3: column `name`: \"NA\" is read as missing");
    assert_eq!(found, [item(1, None, None), item(2, None, None), item(3, None, Some(-999))]);
    let found = quietly(items().missing(["", "-999"]), text.replace(",NA,NA", ",1,NA"));
    assert_eq!(found, [item(1, None, Some(1)), item(2, Some("NA"), None), item(3, Some("null"), None)]);
    refuses(items().missing(["0"]), "id\n0\n", "in:2: column `id`: \"0\" is not a whole number that fits u64; make");
    refuses(items().missing(["NA"]), "id,qty\n1,\n", "see `missing`");
}

#[test]
fn a_row_of_empty_cells_that_could_be_a_record_is_warned_of() {
    type Pairs = Csv<(Option<u8>, Option<u8>)>;
    let text = "a,b\n1,2\n,\n\n,\n";
    assert_eq!(warning_once(Pairs::default(), text, "in:3: a row of empty cells").len(), 1);
    assert_eq!(quietly(Pairs::default().keep_empty_rows(), text), [(Some(1), Some(2)), (None, None), (None, None)]);
    assert_eq!(quietly(items(), "id,qty\n,\n"), []);
    assert_eq!(Pairs::default().decode_message(b","), Ok((None, None)));
}

#[test]
fn a_warning_names_its_line_once_in_blocks_in_several_files_and_in_a_followed_file() {
    let rows = String::from_iter((2..200).map(|line| format!("{line},{},1\n", if line == 150 { "NA" } else { "x" })));
    let text = format!("id,name,qty\n{rows}");
    let folder = folder_of(&[("a.csv", &text), ("b.csv", &text)]);
    let (records, warnings) = run(files::csv::<Item>(folder.path()).in_blocks_of(100), 3).unwrap();
    assert_eq!(records.len(), 396);
    assert!(matches!(&warnings[..], [only] if only.contains(".csv:150: column `name`")), "{warnings:?}");
    let (_, warnings) = run(files::csv::<Item>(folder.path().join("a.csv")).follow(), 1).unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains("a.csv:150: column `name`")), "{warnings:?}");
}

#[test]
fn a_whole_number_is_read_however_it_is_spelled_and_a_fraction_is_not() {
    for (spelled, number) in
        [("3.0", 3), ("1e+05", 100_000), ("-1.5E3", -1500), ("2500e-2", 25), ("7.0000", 7), ("-0.0", 0)]
    {
        let expected = [item(1, None, Some(number))];
        assert_eq!(quietly(items(), format!("id,qty\n1,{spelled}\n")), expected);
        assert_eq!(quietly(Json::<Item>::default(), format!("{{\"id\":1,\"qty\":{spelled}}}\n")), expected);
        assert_eq!(quietly(Json::<Item>::default(), format!("{{\n\"id\":1,\n\"qty\":{spelled}}}\n")), expected);
    }
    for spelled in ["3.5", "1e-1", "1e19", "1e999999999999"] {
        refuses(items(), format!("id,qty\n1,{spelled}\n"), "in:2: column `qty`");
        refuses(Json::<Item>::default(), format!("{{\"id\":1,\"qty\":{spelled}}}\n"), "in:1: field `qty`");
    }
    refuses(items(), "id,qty\n1,3.000\n", "see `decimal_comma` and `decimal_point`");
    assert_eq!(quietly(items().decimal_point(), "id,qty\n1,3.000\n"), [item(1, None, Some(3))]);
    assert_eq!(quietly(items(), "id\n9007199254740993.0\n")[0].id, 9_007_199_254_740_993);
    refuses(Json::<Item>::default(), "{\"id\":9007199254740993.0}", "field `id`");
    let flattened = Json::<Flattened<Item>>::default;
    assert_eq!(quietly(flattened(), r#"{"key":1,"id":2.0,"qty":-1e2}"#)[0].rest, item(2, None, Some(-100)));
    refuses(flattened(), r#"{"key":1,"id":2.0,"qty":0.5}"#, "in:1: field `qty`: invalid type: floating point `0.5`");
    assert_eq!(quietly(Csv::<(Vec<u8>,)>::default(), "list\n[1.0]\n"), [(vec![1],)]);
}

#[test]
#[expect(dead_code, reason = "no record is read")]
fn an_error_in_json_names_its_field_and_its_cause() {
    #[derive(Deserialize)]
    struct Order {
        items: Vec<Item>,
    }

    #[derive(Deserialize)]
    struct Flat {
        #[serde(flatten)]
        item: Item,
    }

    for (text, expected) in [
        (r#"{"items":[{"id":1},{"name":"},\"","id":"x"}]}"#, "in:1: field `items[1].id`: invalid type: string"),
        (r#"{"items":[{"id":-1,"qty":1}]}"#, "in:1: field `items[0].id`: invalid value"),
        (r#"{"items":[{"id":-1}]}"#, "in:1: field `items[0].id`: invalid value"),
        (r#"{"items":[{"id":[1]}]}"#, "in:1: field `items[0].id`: invalid type: sequence"),
        (r#"{"items":[{"qty":1}]}"#, "in:1: field `items[0]`: missing field `id`"),
        (r#"{"other":1}"#, "in:1: missing field `items`"),
        ("{\n\"items\": [\n{\"id\": null}]}", "in:1: field `items[0].id`: invalid type: null"),
        (r#"{"score": NaN}"#, "in:1: field `score`: `NaN` is not JSON"),
        (r#"{"score": -Infinity}"#, "in:1: field `score`: `-Infinity` is not JSON"),
        (r#"{"items":[]} {"items":[]}"#, "in:1: there is more than one value"),
    ] {
        refuses(Json::<Order>::default(), text, expected);
    }
    refuses(Json::<Flat>::default(), r#"{"qty":"many","id":1}"#, "in:1: field `qty`: invalid type");
}

#[derive(Debug, PartialEq, Deserialize)]
struct Flattened<Rest> {
    key: u8,
    #[serde(flatten)]
    rest: Rest,
}

#[test]
fn a_cell_under_flatten_is_read_as_its_field_wants() {
    let found =
        quietly(Csv::<Flattened<BTreeMap<String, String>>>::default(), "key,zip,note\n1,89073,\n2,01234,true\n");
    assert_eq!(
        json!([found[0].rest, found[1].rest]),
        json!([{"zip": "89073", "note": ""}, {"zip": "01234", "note": "true"}])
    );
    let flattened = Csv::<Flattened<Item>>::default;
    let found = quietly(flattened(), "Key,QTY,Name,ID\n1,1e3,12,007\n2,NA,,3.0\n");
    assert_eq!([&found[0].rest, &found[1].rest], [&item(7, Some("12"), Some(1000)), &item(3, None, None)]);
    refuses(flattened(), "key,id,qty\n1,1,many\n", "in:2: column `qty`: \"many\" is not a whole number");
}

#[test]
fn the_variants_of_a_flattened_enum_may_give_a_column_different_types() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(tag = "kind")]
    enum Reading {
        Label { value: String },
        Level { value: u8 },
    }

    let found = quietly(Csv::<Flattened<Reading>>::default(), "key,kind,value\n1,Label,a\n2,Level,5\n");
    assert_eq!([&found[0].rest, &found[1].rest], [&Reading::Label { value: "a".into() }, &Reading::Level { value: 5 }]);
}

#[test]
fn an_optional_field_under_flatten_is_not_none_in_silence() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct WithMap {
        user_id: Option<u8>,
        #[serde(flatten)]
        rest: BTreeMap<String, String>,
    }

    let text = "key,id,Quantity\n1,1,5\n2,2,5\n";
    let flattened = Csv::<Flattened<Item>>::default;
    warning_once(flattened(), text, "in:2: no field takes the columns \"Quantity\"");
    assert_eq!(quietly(flattened().ignore_other_columns(), text).len(), 2);
    warning_once(
        Csv::<WithMap>::default(),
        "User ID,b\n1,x\n",
        "`User ID` goes to the map under `flatten`, so the field `user_id`",
    );
    assert_eq!(quietly(Csv::<WithMap>::default(), "user_id,b\n1,x\n")[0].user_id, Some(1));

    let text = "key,ID,name\n1,1,12\n2,,\n3,x,a\n4,y,a\n";
    let found =
        warning_once(Csv::<Flattened<Option<Item>>>::default(), text, "in:4: an `Option` under `flatten` is `None`");
    assert_eq!(
        Vec::from_iter(found.into_iter().map(|found| found.rest)),
        [Some(item(1, Some("12"), None)), None, None, None]
    );
}

#[test]
fn an_optional_struct_under_flatten_in_json_is_not_none_in_silence() {
    let format = Json::<Flattened<Option<Item>>>::default;
    let good = "{\"key\":1}\n".repeat(150) + "{\"key\":1,\"id\":1,\"other\":2}\n{\"key\":1,\"id\":null}\n";
    assert_eq!(quietly(format(), &good).iter().filter(|found| found.rest.is_some()).count(), 1);
    let bad = good.clone() + &"{\"key\":1,\"id\":\"x\"}\n".repeat(2);
    warning_once(
        format(),
        &bad,
        "in:153: fields `id`: an `Option` under `flatten` is `None`, since string \"x\" is not u64",
    );
}

#[test]
fn a_repeated_column_is_refused_by_whatever_would_lose_it() {
    let (text, expected) = ("key,id,x,x\n1,1,a,b\n", "the header on line 1 has more than one column `x`");
    refuses(Csv::<BTreeMap<String, String>>::default(), text, expected);
    refuses(Csv::<Value>::default(), text, expected);
    refuses(Csv::<Flattened<BTreeMap<String, Value>>>::default(), text, expected);
    assert_eq!(quietly(Csv::<Flattened<Item>>::default().ignore_other_columns(), text).len(), 1);
    let named = Csv::<Value>::default().skip_lines(1).columns(["", "", "x", "y"]);
    assert_eq!(quietly(named, text), [json!({"x": "a", "y": "b"})]);
}

#[test]
fn a_named_encoding_is_read_in_files_blocks_and_messages() {
    // The second byte of this character is that of `|`.
    let folder = folder_of(&[("in", [&b"id|name\n"[..], &b"1|\x83\x7C\n".repeat(50)].concat())]);
    let (found, _) = run(files::csv::<Item>(folder.path()).encoding("Shift_JIS").in_blocks_of(64), 2).unwrap();
    assert_eq!(found, Vec::from_iter((0..50).map(|_| item(1, Some("ポ"), None))));
    assert_eq!(quietly(Encoded::new(Json::<String>::default(), "windows-1251"), b"\"\xE4\xE0\"\n"), ["да"]);
    assert_eq!(Encoded::new(items(), "latin2").decode_message(b"1,\xB3,2"), Ok(item(1, Some("ł"), Some(2))));
    refuses(Encoded::new(Text::default(), "shift_jis"), b"a\n\x83\n", "in:2: the record is not Shift_JIS");
    let error = run(files::lines(folder.path()).encoding("klingon"), 1).unwrap_err();
    assert!(error.contains("the encoding \"klingon\" is not known"), "{error}");
}

#[test]
fn padded_gzip_and_zstd_with_a_long_window_are_read() {
    let padded = [gzip(b"a\n"), vec![0; 3], gzip(b"b\n"), vec![0; 100_000]].concat();
    assert_eq!(quietly(Text::default(), &padded), ["a", "b"]);
    refuses(
        Text::default(),
        [&padded[..], b"this is no gzip member"].concat(),
        "the gzip data is cut short or damaged",
    );
    let mut long = zstd::Encoder::new(Vec::new(), 1).unwrap();
    long.window_log(28).unwrap();
    long.write_all(b"a\n").unwrap();
    assert_eq!(quietly(Text::default(), long.finish().unwrap()), ["a"]);
}
