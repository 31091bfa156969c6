use crate::support::{folder_of, gzip, read, stepped, try_read};
use crate::workers;
use millstream::prelude::*;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use tempfile::TempDir;

#[derive(Deserialize)]
struct Reading {
    time: IsoTime,
    value: Option<i32>,
}

#[test]
fn a_folder_is_read_with_its_subfolders_and_without_hidden_files() {
    let folder = folder_of(&[("a", "1\n2"), ("deep/b", "3\r\n"), ("empty", ""), (".c", "4"), ("_SUCCESS", "5")]);
    let other = folder_of(&[(".named", "6\n")]);
    for parallelism in [1, 3] {
        let paths = [folder.path().to_owned(), other.path().join(".named")];
        assert_eq!(read(files::jsonl::<u8>(&paths), parallelism).unwrap(), [1, 2, 3, 6]);
    }
}

#[test]
fn more_files_than_stay_open_are_resumed_where_they_were() {
    let folder = TempDir::new().unwrap();
    for file in 0..100 {
        let numbers = String::from_iter((0..40).map(|line| format!("{}\n", line * 100 + file)));
        fs::write(folder.path().join(file.to_string()), numbers).unwrap();
    }
    let out = Collected::new();
    let job = stream!({
        source(files::jsonl::<i64>(folder.path()).watermarks(|time| *time, monotonous())).sink(collect(&out));
    });
    job.run(&workers(1)).unwrap();
    assert_eq!(out.take_sorted(), Vec::from_iter(0..4000));
}

#[test]
fn csv_and_json_give_the_same_records() {
    let folder = folder_of(&[
        ("a.csv", "value,time,note\n7,1970-01-01T00:00:01Z,x\nNA,1970-01-01 01:00:02+01:00,y\n"),
        ("a.jsonl", "{\"time\":\"1970-01-01T00:00:01Z\",\"value\":7}\n{\"time\":\"1970-01-01T00:00:02Z\"}\n"),
    ]);
    let path = |name| folder.path().join(name);
    for input in [files::csv::<Reading>(path("a.csv")).boxed(), files::jsonl(path("a.jsonl")).boxed()] {
        let out = Collected::new();
        let job = stream!({
            source(input.watermarks(|r| r.time, monotonous()))
                .map(|r| (r.time.as_millis(), r.value))
                .sink(collect(&out));
        });
        job.run(&workers(2)).unwrap();
        assert_eq!(out.take(), [(1000, Some(7)), (2000, None)]);
    }
}

#[test]
fn an_unreadable_record_stops_the_job_for_good_with_file_line_and_cause() {
    let folder = folder_of(&[("good", "1\n"), ("bad", "1\n\n300\n")]);
    let error = read(files::jsonl::<u8>(folder.path()), 2).unwrap_err();
    assert!(error.to_string().contains("bad:3: invalid value: integer `300`, expected u8"), "{error}");
    assert!(!error.is_transient());
}

#[test]
fn paths_that_cannot_be_read_are_named() {
    let folder = folder_of(&[("long", "0123456789\n"), ("only/.hidden", "")]);
    let path = |name| folder.path().join(name);
    for (input, expected) in [
        (files::lines(path("missing")), "missing does not exist"),
        (files::lines(path("*.csv")), "no file matches"),
        (files::lines(path("only")), "only has no files to read"),
        (files::lines(Vec::<String>::new()), "no file or folder"),
        (files::lines([path("long"), path("only/../long")]), "is among the inputs twice"),
        (files::lines(path("long")).max_record_bytes(9), "long:1: the line is longer than 9 bytes"),
    ] {
        let error = read(input, 1).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_pattern_matches_files_and_folders_once_and_a_name_like_one_is_read_as_it_is() {
    let folder = folder_of(&[("a.jsonl", "1"), ("b.txt", "2"), ("in/c.jsonl", "3"), (".d.jsonl", "4"), ("[e]", "5")]);
    let numbers = |pattern| read(files::jsonl::<u8>(folder.path().join(pattern)), 2).unwrap();
    assert_eq!(numbers("*.jsonl"), [1]);
    assert_eq!(numbers("**/*.jsonl"), [1, 3]);
    assert_eq!(numbers("**/*"), [1, 2, 3, 5]);
    assert_eq!(numbers("[e]"), [5]);
}

#[test]
fn a_file_is_resumed_after_any_record_in_every_packing_and_keeps_counting_lines() {
    let text = "\u{FEFF}Readings\r\nn;s\r\n1;\"a\r\nb\"\r\n\r\n2;c\r\nx;d\r\n3;é";
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), &gzip(text.as_bytes()), &utf16] {
        for steps in 1..40 {
            let folder = folder_of(&[("in.csv", bytes)]);
            let (good, bad) = (Collected::new(), Collected::new());
            let job = stream!({
                let (rows, unreadable) = try_source(files::csv::<(u8, String)>(folder.path()));
                rows.sink(collect(&good));
                unreadable.map(|bad| bad.to_string()).sink(collect(&bad));
            });
            let mut rig = stepped(1);
            rig.interrupt(&job, 1, steps);
            rig.finish(&job, 2);
            assert_eq!(good.take(), [(1, "a\r\nb".into()), (2, "c".into()), (3, "é".into())]);
            let bad = bad.take();
            assert!(matches!(&bad[..], [only] if only.contains("in.csv:7: ")), "{bad:?}");
        }
    }
}

#[test]
fn a_half_read_file_may_grow_but_not_change_or_go() {
    let lines = String::from_iter((0..1000).map(|n| format!("{n}\n")));
    for (content, expected) in [
        (Some(format!("{lines}1000\n")), None),
        (Some("0\n".to_owned()), Some("was cut or replaced")),
        (Some(lines.replacen('0', "7", 1)), Some("was cut or replaced")),
        (None, Some("no longer among the inputs")),
    ] {
        let (folder, out) = (folder_of(&[("a", &*lines), ("z", "")]), Collected::new());
        let job = stream!({
            source(files::jsonl::<u32>(folder.path())).sink(collect(&out));
        });
        let mut rig = stepped(1);
        rig.interrupt(&job, 1, 50);
        assert!((2..1000).contains(&out.len()));
        let file = folder.path().join("a");
        content.map_or_else(|| fs::remove_file(&file), |content| fs::write(&file, content)).unwrap();
        let result = rig.try_start(&job, 1).and_then(|mut run| run.settle());
        match expected {
            Some(expected) => assert!(result.unwrap_err().to_string().contains(expected)),
            None => assert_eq!((result.is_ok(), out.take()), (true, Vec::from_iter(0..=1000))),
        }
    }
}

#[test]
fn progress_counts_stored_bytes_and_ends_at_their_sum() {
    let lines = String::from_iter((0..1000).map(|n| format!("{n}\n")));
    let packed = gzip(lines.as_bytes());
    let (folder, out) = (folder_of(&[("a", lines.as_bytes()), ("b.gz", &packed)]), Collected::new());
    let job = stream!({
        source(files::lines(folder.path()).in_blocks_of(1000)).sink(collect(&out));
    });
    let (mut rig, total) = (stepped(10), (lines.len() + packed.len()) as u64);
    let (mut run, mut seen) = (rig.start(&job, 2), Vec::new());
    while out.len() < 2000 && run.step() {
        seen.push(rig.settings.progress.get());
    }
    assert!(seen.is_sorted() && seen.iter().any(|&(read, all)| read > 0 && read < all / 2 && all == total), "{seen:?}");
    while run.step() && rig.settings.progress.get().1 == total {
        seen.push(rig.settings.progress.get());
    }
    assert_eq!(seen.last(), Some(&(total, total)));
}

#[test]
fn a_flattened_struct_finds_its_columns_however_they_are_spelled() {
    #[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
    struct Order {
        order_no: u32,
        gift_note: Option<String>,
        #[serde(flatten)]
        buyer: Buyer,
    }
    #[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "camelCase")]
    struct Buyer {
        full_name: String,
        birth_year: Option<u16>,
    }
    let order = |order_no, gift_note: Option<&str>, birth_year| Order {
        order_no,
        gift_note: gift_note.map(String::from),
        buyer: Buyer { full_name: "Ada".into(), birth_year },
    };
    for header in [
        "order_no,gift_note,fullName,birthYear,other",
        "Order No,Gift Note,Full Name,Birth Year,Other",
        "ORDERNO,GIFTNOTE,FULLNAME,BIRTH_YEAR,OTHER",
        "orderNo,giftNote,full.name,birth-year,",
    ] {
        let folder = folder_of(&[("a.csv", format!("{header}\nx,,Ada,,\n1,,Ada,,\n2,hi,Ada,1815,\n"))]);
        let (orders, bad) = try_read(files::csv::<Order>(folder.path()), 1).unwrap();
        assert_eq!(orders, [order(1, None, None), order(2, Some("hi"), Some(1815))], "{header}");
        assert!(matches!(&bad[..], [bad] if bad.cause.contains(r#""x" is not a whole number"#)), "{bad:?}");
    }
    let folder = folder_of(&[("a.csv", "Order No,Birth Year\n1,1815\n")]);
    let error = read(files::csv::<Order>(folder.path()), 1).unwrap_err().to_string();
    assert!(error.contains("has no column `fullName`"), "{error}");
    let maps = read(files::csv::<BTreeMap<String, u16>>(folder.path()), 1).unwrap();
    assert_eq!(maps, [[("Order No".into(), 1), ("Birth Year".into(), 1815)].into()]);
}
