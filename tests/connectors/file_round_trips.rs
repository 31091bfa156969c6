//! What the sinks for files write is read back, whatever the options, the blocks and the checkpoints.

use crate::support::{folder_of, stepped};
use millstream::formats::{Csv, Encoder, Format, ToCsv};
use millstream::prelude::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use std::fs;
use tempfile::TempDir;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Row {
    text: String,
    note: Option<String>,
    number: Option<f64>,
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let text = || prop_oneof![2 => "[a\"\\\\,;\t|# \n\ré\u{A0}\u{FEFF}]{0,4}", 1 => "(|text|note|NA|null|-inf|12)"];
    let number = select(&[0.5, -3.0, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN][..]);
    let row = (text(), prop::option::of(text()), prop::option::of(number));
    prop::collection::vec(row.prop_map(|(text, note, number)| Row { text, note, number }), 1..12)
}

/// Sorted, and in a form in which a NaN equals itself.
fn shown(rows: &[Row]) -> Vec<String> {
    let mut shown = Vec::from_iter(rows.iter().map(|row| format!("{row:?}")));
    shown.sort();
    shown
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn csv_is_read_back_with_the_options_that_it_was_written_with(
        mut rows in rows(),
        delimiter in select(&b",;\t|"[..]),
        (quoting, names_missing) in (0..3, any::<bool>()),
        (block_bytes, steps) in (8..200u64, 0..6usize),
    ) {
        let mut writer = ToCsv::default().delimiter(delimiter).allow_formulas();
        let mut reader = Csv::<Row>::default().decimal_point();
        if quoting == 0 {
            (writer, reader) = (writer.no_quoting(), reader.no_quoting().keep_empty_rows());
            // Without quotes, no cell can have a delimiter or a line break, or start a line with a byte-order mark.
            for text in rows.iter_mut().flat_map(|row| [Some(&mut row.text), row.note.as_mut()]).flatten() {
                text.retain(|c| ![char::from(delimiter), '\n', '\r', '\u{FEFF}'].contains(&c));
            }
        } else if quoting == 1 {
            (writer, reader) = (writer.backslash_escapes(), reader.backslash_escapes().comment(b'#'));
        }
        if names_missing {
            (writer, reader) = (writer.missing("\\N"), reader.missing(["\\N"]));
        } else {
            reader = reader.missing([""]);
            rows.iter_mut().for_each(|row| _ = row.note.take_if(|note| note.trim().is_empty()));
        }
        let mut bytes = Vec::new();
        writer.write_header(&rows[0], &mut bytes).unwrap();
        for row in &rows {
            let start = bytes.len();
            writer.write_record(row, &mut bytes).unwrap();
            let message = reader.clone().delimiter(delimiter).decode_message(&bytes[start..]);
            prop_assert_eq!(format!("{message:?}"), format!("Ok({row:?})"));
        }
        let (folder, out, mut rig) = (folder_of(&[("in", bytes)]), Collected::new(), stepped(2));
        let job = stream!({
            source(files::Files::new(folder.path(), reader).in_blocks_of(block_bytes)).sink(collect(&out));
        });
        rig.interrupt(&job, 2, steps);
        rig.finish(&job, 3);
        prop_assert_eq!(shown(&out.take()), shown(&rows));
    }
}

fn line(mut writer: ToCsv, record: impl Serialize) -> Result<String, String> {
    let mut bytes = Vec::new();
    writer.encode(&record, &mut bytes).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(bytes).unwrap())
}

#[test]
fn what_would_not_be_read_back_is_marked_or_refused() {
    let csv = ToCsv::default;
    assert_eq!(line(csv(), (None::<u8>, "")).unwrap(), "\"\",");
    assert_eq!(line(csv(), (f32::INFINITY, Some(f64::NEG_INFINITY), f64::NAN)).unwrap(), "inf,-inf,NaN");
    assert_eq!(line(csv().columns(["a", "b"]), ("a", "b")).unwrap(), "\"a\",b");
    assert!(line(csv().no_quoting(), ("a,b", 1)).unwrap_err().contains("cannot be written with `no_quoting`"));
    assert!(line(csv().no_quoting(), "").unwrap_err().contains("would be a blank line"));
    assert!(line(csv().missing("-1"), (1, -1)).unwrap_err().contains("\"-1\" would be read as missing"));
    assert!(line(csv().missing("a,b"), 1).unwrap_err().contains("cannot stand for `None`"));
}

#[test]
fn json_warns_once_of_a_number_that_it_cannot_hold() {
    for (numbers, warnings) in [([1.0, f64::INFINITY, f64::NAN], 1), ([1.0; 3], 0)] {
        let (folder, mut rig) = (TempDir::new().unwrap(), stepped(10));
        let job = stream!({
            source(iter(numbers)).map(|number| (None::<u8>, [number])).sink(files::jsonl_dir(&folder));
        });
        rig.finish(&job, 1);
        assert_eq!(rig.said().matches("is written as `null`").count(), warnings, "{}", rig.said());
    }
}

#[test]
fn folders_that_come_in_turn_get_one_part_each() {
    const FOLDERS: usize = 4200;
    let folder = TempDir::new().unwrap();
    let job = stream!({
        source(iter(0..2 * FOLDERS)).sink(files::jsonl_dir(&folder).partition_by(|n: &usize| n % FOLDERS));
    });
    job.run(&crate::workers(1)).unwrap();
    for name in 0..FOLDERS {
        let parts = fs::read_dir(folder.path().join(name.to_string())).unwrap();
        let parts = Vec::from_iter(parts.map(|part| fs::read_to_string(part.unwrap().path()).unwrap()));
        assert_eq!(parts, [format!("{name}\n{}\n", name + FOLDERS)]);
    }
}

#[test]
fn folders_that_differ_only_in_case_are_warned_of() {
    let (folder, mut rig) = (TempDir::new().unwrap(), stepped(10));
    let job = stream!({
        source(iter(["US", "de", "US", "us", "Us"])).sink(files::jsonl_dir(&folder).partition_by(|name: &&str| *name));
    });
    rig.finish(&job, 1);
    assert_eq!(rig.said().matches("only in case").count(), 1);
    assert!(rig.said().contains("the partition \"us\""), "{}", rig.said());
}
