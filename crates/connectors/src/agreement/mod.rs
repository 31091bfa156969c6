//! Checks that the fast paths give what the general code gives, in records, errors and positions. The property tests
//! and the fuzz targets share it, and each check panics at a difference.

#[cfg(test)]
mod tests;

use crate::files::records::{Next, ReadOptions, Records};
use crate::formats::json::writer::write_quickly;
use crate::formats::{Csv, Encoder, Format, Json, ToCsv};
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{self, Read};

trait Record: DeserializeOwned + Serialize + Debug + 'static {}

impl<T: DeserializeOwned + Serialize + Debug + 'static> Record for T {}

#[derive(Debug, Serialize, Deserialize)]
struct Flat {
    a: String,
    b: i64,
    c: Option<f64>,
    #[serde(default, alias = "D")]
    d: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Scalars {
    a: Option<char>,
    b: Option<u8>,
    c: Option<f32>,
    d: Option<i128>,
    e: Option<u64>,
    #[cfg(feature = "time")]
    t: Option<crate::IsoTime>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Closed {
    a: Option<String>,
    b: Option<Wrapper>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Wrapper(i32);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Nested {
    a: Option<Box<Nested>>,
    b: Vec<Choice>,
    c: Option<(u8, String)>,
    d: Option<Choice>,
    e: BTreeMap<u8, ()>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Choice {
    A,
    B(i64),
    C(u8, bool),
    D { a: Option<String> },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "a", rename_all = "lowercase")]
enum Tagged {
    A,
    B { b: Option<Either> },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Either {
    Number(f64),
    Text(String),
}

#[derive(Debug, Serialize, Deserialize)]
struct Flattened {
    b: Option<i64>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

/// Its fields catch their errors, and so show what a parser does after one.
#[derive(Debug, Serialize, Deserialize)]
struct Lenient {
    #[serde(default, deserialize_with = "caught::<_, u8>")]
    a: String,
    #[serde(default, deserialize_with = "caught::<_, Closed>")]
    b: String,
    #[serde(default, deserialize_with = "caught::<_, IgnoredAny>")]
    c: String,
    #[serde(default, deserialize_with = "caught::<_, std::ffi::CString>")]
    d: String,
}

fn caught<'de, D: Deserializer<'de>, T: Deserialize<'de> + Debug>(deserializer: D) -> Result<String, D::Error> {
    Ok(format!("{:?}", T::deserialize(deserializer).map_err(|error| error.to_string())))
}

#[derive(Debug, Serialize, Deserialize)]
struct Raw {
    a: Box<RawValue>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Nothing {}

/// Gives a few bytes at a time.
struct Pieces(io::Cursor<Vec<u8>>, usize);

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.1);
        self.0.read(&mut buffer[..most])
    }
}

/// All that a reader tells of `bytes`: as a stream, and then each line as a message.
fn story<F: Format<Record: Record>>(format: F, bytes: &[u8], choice: u8) -> Vec<String> {
    let (piece, limit) = [(1 << 20, 1 << 20), (7, 1 << 20), (100, 1 << 20), (1 << 20, 40)][usize::from(choice) % 4];
    let stream: Box<dyn Read + Send> = Box::new(Pieces(io::Cursor::new(bytes.to_vec()), piece));
    let read_options = ReadOptions { max_record_bytes: limit, ..ReadOptions::new(format) };
    let (mut records, mut story) = (Records::new(&read_options, Box::new(stream)), Vec::new());
    loop {
        let (event, goes_on) = match records.next() {
            Ok(Next::Record(record)) => {
                writers_agree(&record);
                (format!("{record:?}"), true)
            }
            Ok(Next::Busy | Next::Pending) => continue,
            Ok(Next::End) => ("the end".into(), false),
            Err(fault) => {
                let error = fault.in_file("input", 0);
                (format!("{error:?}"), error.is::<millstream_core::BadRecord>())
            }
        };
        story.push(format!("{event}, with {:?}, then {:?}", records.warnings, records.input.mark()));
        if !goes_on {
            break;
        }
    }
    let mut format = read_options.format;
    let messages = bytes.split_inclusive(|&byte| byte == b'\n').chain([bytes]);
    story.extend(messages.map(|message| format!("{:?}", format.decode_message(message))));
    story
}

fn writers_agree(record: &impl Serialize) {
    let mut quick = Vec::new();
    if write_quickly(record, &mut quick) {
        assert_eq!(String::from_utf8(quick).ok(), serde_json::to_string(record).ok());
    }
    let csv = ToCsv::default;
    for mut csv in
        [csv(), csv().delimiter(b'.').backslash_escapes(), csv().columns(["a", "b"]), csv().no_quoting().missing("1")]
    {
        let (mut general, mut quick) = (Vec::new(), Vec::new());
        // The first call fixes the columns, which the fast path needs.
        let general = csv.encode_generally(record, &mut general).map(|()| general).map_err(|error| error.to_string());
        assert_eq!(csv.encode(record, &mut quick).map(|()| quick).map_err(|error| error.to_string()), general);
    }
}

fn same<F: Format<Record: Record>>(quick: F, general: F, bytes: &[u8], choice: u8) {
    let (quick, general) = (story(quick, bytes, choice), story(general, bytes, choice));
    quick.iter().zip(&general).for_each(|(quick, general)| assert_eq!(quick, general));
    assert_eq!(quick.len(), general.len());
}

fn json_as<T: Record>(bytes: &[u8], choice: u8) {
    let format = Json::<T>::default().max_depth(if choice & 4 == 0 { 127 } else { 2 });
    same(format.clone(), format.without_fast_path(), bytes, choice);
}

fn csv_as<T: Record>(bytes: &[u8], choice: u8) {
    let format = Csv::<T>::default();
    let format = match choice >> 2 & 7 {
        0 => format.no_header(),
        1 => format.columns(["b", "x", "a"]),
        2 => format.delimiter(b' '),
        3 => format.decimal_comma(),
        4 => format.delimiter(b'1'),
        _ => format,
    };
    let format = match choice >> 5 {
        0 => format.no_quoting(),
        1 => format.backslash_escapes(),
        2 => format.comment(b'a').keep_empty_rows(),
        3 => format.missing(["1", "NA"]),
        _ => format,
    };
    same(format.clone(), format.without_fast_path(), bytes, choice);
}

fn check_one_of(checks: &[fn(&[u8], u8)], input: &[u8]) {
    if let [kind, choice, bytes @ ..] = input {
        checks[usize::from(*kind) % checks.len()](bytes, *choice);
    }
}

/// The first two bytes choose the record's type and the options, and the rest is read as JSON.
pub fn check_json(input: &[u8]) {
    let checks = [
        json_as::<Flat>,
        json_as::<Scalars>,
        json_as::<Closed>,
        json_as::<Nested>,
        json_as::<Choice>,
        json_as::<Tagged>,
        json_as::<Flattened>,
        json_as::<Lenient>,
        json_as::<Raw>,
        json_as::<Nothing>,
        json_as::<Value>,
        json_as::<Vec<f64>>,
    ];
    check_one_of(&checks, input);
}

/// The same for CSV.
pub fn check_csv(input: &[u8]) {
    let checks = [
        csv_as::<Flat>,
        csv_as::<Scalars>,
        csv_as::<Closed>,
        csv_as::<Flattened>,
        csv_as::<Lenient>,
        csv_as::<Vec<String>>,
        csv_as::<(String, Option<i64>)>,
        csv_as::<BTreeMap<String, String>>,
    ];
    check_one_of(&checks, input);
}
