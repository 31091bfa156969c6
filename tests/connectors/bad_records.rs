//! Records that cannot be read, from files and from messages.

use crate::support::{folder_of, gzip, read, try_read};
use crate::workers;
use millstream::formats::{Bytes, Csv, Encoder, Format, Json, Text, ToCsv};
use millstream::prelude::*;
use millstream::runtime::source::BadRecord;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Row {
    n: u8,
    text: String,
}

#[test]
fn dead_letters_have_bytes_place_and_cause_and_leave_event_time_alone() {
    let folder = folder_of(&[("in", &b"1\n{oops\n\n12\n\x81\xFF\n13"[..])]);
    let (counts, bad) = (Collected::new(), Collected::new());
    let job = stream!({
        let (times, unreadable) =
            try_source(files::jsonl::<i64>(folder.path()).boxed().watermarks(|t| *t, monotonous())).uid("in");
        times.key_by(|_| 0u8).window(tumbling(millis(10))).aggregate(count()).map(|r| r.value).sink(collect(&counts));
        unreadable.sink(collect(&bad));
    });
    job.run(&workers(2)).unwrap();
    assert_eq!(counts.take(), [1, 2]);
    let (bad, file) = (bad.take(), folder.path().canonicalize().unwrap().join("in"));
    let json = serde_json::to_value(&bad).unwrap();
    assert_eq!(json[0]["place"], serde_json::json!({ "file": file, "line": 2 }));
    assert_eq!((&json[0]["bytes"], &json[1]["bytes"]), (&"{oops".into(), &[0x81, 0xFF].into()));
    assert!(bad[1].to_string().contains("in:5: the text is neither UTF-8 nor Windows-1252"), "{bad:?}");
    assert_eq!(serde_json::from_value::<Vec<BadRecord>>(json).unwrap(), bad);
}

#[test]
fn an_unclosed_quote_costs_one_row() {
    for text in ["n,text\n1,\"a\n2,b\n", "n,text\n1,\"a\n2,\"b\"\n", "n,text\n1,\"a\"x\n2,b"] {
        let folder = folder_of(&[("in", text)]);
        let error = read(files::csv::<Row>(folder.path()), 1).unwrap_err().to_string();
        assert!(error.contains("in:2: a quote is not closed"), "{error}");
        let (rows, bad) = try_read(files::csv::<Row>(folder.path()), 1).unwrap();
        assert_eq!((rows, bad.len()), (vec![Row { n: 2, text: "b".into() }], 1));
    }
}

#[test]
fn a_record_past_the_size_limit_is_refused_without_being_held_also_when_compressed() {
    let megabyte = gzip(&[b'7'; 1 << 20]);
    let bomb = |megabytes, end: &[u8]| [&gzip(b"1\n")[..], &megabyte.repeat(megabytes), end].concat();
    // Reading on to the damaged end would give another error.
    let folder = folder_of(&[("endless", bomb(2000, b"damage")), ("long", bomb(20, &gzip(b"\r\n2\nx\n")))]);
    let input = |name| files::jsonl::<u8>(folder.path().join(name)).max_record_bytes(100_000);
    let error = read(input("endless"), 1).unwrap_err().to_string();
    assert!(error.contains("endless:2: the line is longer than 100000 bytes"), "{error}");
    let (numbers, bad) = try_read(input("long"), 1).unwrap();
    assert_eq!((numbers, bad[0].is_cut, bad[0].bytes.len()), (vec![1, 2], true, 4096));
    assert!(bad[1].to_string().contains("long:4: "));
}

#[test]
fn a_record_past_the_nesting_limit_is_refused_even_in_a_field_that_is_ignored() {
    let nested =
        |depth| format!(r#"{{"n":1,"text":"{}","x":{}{}}}"#, "[".repeat(300), "[".repeat(depth), "]".repeat(depth));
    let folder = folder_of(&[("in", gzip([126, 127, 100_000, 2].map(nested).join("\n").as_bytes()))]);
    let (rows, bad) = try_read(files::jsonl::<Row>(folder.path()), 1).unwrap();
    assert!(rows.len() == 2 && bad.len() == 2 && bad.iter().all(|bad| bad.cause.contains("nested more than 127 deep")));
    assert_eq!(try_read(files::jsonl::<Row>(folder.path()).max_depth(3), 1).unwrap().0.len(), 1);
}

#[test]
fn damage_to_a_whole_file_stops_the_job_even_with_dead_letters() {
    let rows = "{\"n\":1,\"text\":\"\"}\n".repeat(5000);
    let (gzipped, zstd) = (gzip(rows.as_bytes()), zstd::encode_all(rows.as_bytes(), 1).unwrap());
    let mut flipped = gzipped.clone();
    flipped[gzipped.len() - 6] ^= 1;
    for (content, expected) in [
        (&gzipped[..gzipped.len() - 3], "in:5001: the gzip data is cut short"),
        (&flipped, "the gzip data is cut short or damaged"),
        (&zstd[..zstd.len() - 3], "the zstd data is cut short"),
        (b"[{\"n\":1,\"text\":\"\"},\n", "in:1: the JSON array is not closed"),
        (b"[\n{\"n\":1,\"text\":\"\"}\n{}]", "in:2: expected `,` or `]`"),
        (b"\xFF\xFE{\0\x00\xD8}\0", "the UTF-16 text is cut short or damaged"),
        (b"PK\x03\x04", "zip archive"),
    ] {
        let error = try_read(files::jsonl::<Row>(folder_of(&[("in", content)]).path()), 1).unwrap_err();
        assert!(error.to_string().contains(expected) && !error.is_transient(), "{error}");
    }
}

#[test]
fn a_message_is_one_record_in_any_format() {
    let row = || Ok(Row { n: 1, text: "a\nb".into() });
    assert_eq!(Json::default().decode_message(b"{\n\"n\": 1, \"text\": \"a\\nb\"}"), row());
    assert_eq!(Csv::default().columns(["x", "Text", "n"]).decode_message(b"0,\"a\nb\",1\r\n"), row());
    let mut message = Vec::new();
    ToCsv::default().encode(&row().unwrap(), &mut message).unwrap();
    assert_eq!(Csv::default().decode_message(&message), row());
    for bad in [&b"1,a\n2,b"[..], b"1,\"a", b"", b"1", b"1,a,b"] {
        assert!(Csv::<Row>::default().decode_message(bad).is_err(), "{bad:?}");
    }
    assert!(Text::default().decode_message(b"caf\xE9").unwrap_err().contains("not UTF-8"));
    assert_eq!(Bytes.decode_message(b"\xFF\n"), Ok(b"\xFF\n".to_vec()));
}
