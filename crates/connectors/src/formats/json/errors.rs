//! Says what is wrong with a JSON record, and in which field.

use crate::formats::shortened;
use serde::de::Unexpected;
use serde_json::{Error, Value};

/// So many fields are named when the error fits several.
const MOST_SUSPECTS: usize = 3;

/// `json` is what serde_json was given.
#[cold]
pub fn explain(error: &Error, json: &[u8]) -> String {
    let cause = &cause_of(error);
    let line_start: usize =
        json.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
    // serde_json names the last byte that it has looked at.
    let end = json.len().min(line_start + error.column());
    let last = end.saturating_sub(1);
    let field = match suspects(cause, json) {
        // serde checks the fields under `flatten` or a tag only when their object has ended.
        Some(fields) if error.line() == 0 || json.get(last) == Some(&b'}') => fields,
        _ => path_at(&json[..end]),
    };
    let field = if field.is_empty() { field } else { format!("field `{}`: ", shortened(&field, 200)) };
    let cause = match not_finite_at(json, last) {
        Some(word) if error.is_syntax() => {
            format!("`{word}` is not JSON, whose numbers are finite; write `null` for it")
        }
        _ if cause == "trailing characters" && matches!(json.get(last), Some(b'{' | b'[')) => {
            "there is more than one value; put a line break between records".into()
        }
        _ => shortened(cause, 300),
    };
    // serde_json was given one record, so its line numbers count from there.
    match error.line() {
        0 => format!("{field}{cause}"),
        1 if error.is_eof() => format!("{field}{cause} (column {}); the record is cut short", error.column()),
        1 => format!("{field}{cause} (column {})", error.column()),
        line => format!("{field}{cause} (line {line} of the record, column {})", error.column()),
    }
}

/// The message without its place.
pub fn cause_of(error: &Error) -> String {
    let message = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    message.strip_suffix(&place).unwrap_or(&message).into()
}

/// The word that Python and JavaScript write for a number that is not finite.
fn not_finite_at(json: &[u8], at: usize) -> Option<&'static str> {
    let is_there =
        |word: &&str| json[at.saturating_sub(usize::from(word.starts_with('-')))..].starts_with(word.as_bytes());
    ["NaN", "-Infinity", "Infinity"].into_iter().find(is_there)
}

enum Step<'a> {
    Index(usize),
    /// None until the colon after it.
    Key(Option<&'a [u8]>),
}

/// The path, such as `items[2].price`, of the value that is being read at the end of `start`.
fn path_at(start: &[u8]) -> String {
    let (mut steps, mut last_string, mut at) = (Vec::new(), &start[..0], 0);
    while let Some(&byte) = start.get(at) {
        at += 1;
        match (byte, steps.last_mut()) {
            (b'"', _) => {
                let from = at;
                while let Some(&byte) = start.get(at).filter(|&&byte| byte != b'"') {
                    at += 1 + usize::from(byte == b'\\');
                }
                last_string = &start[from..at.min(start.len())];
                at += 1;
            }
            // A bracket or a comma that has only been looked at belongs to the value at fault.
            (b'{' | b'[' | b',', _) if at == start.len() => {}
            (b'{', _) => steps.push(Step::Key(None)),
            (b'[', _) => steps.push(Step::Index(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b':', Some(Step::Key(key))) => *key = Some(last_string),
            (b',', Some(Step::Key(key))) => *key = None,
            (b',', Some(Step::Index(index))) => *index += 1,
            _ => {}
        }
    }
    steps.iter().fold(String::new(), |path, step| match step {
        Step::Index(index) => path + &format!("[{index}]"),
        Step::Key(Some(key)) => with_key(path, &String::from_utf8_lossy(key)),
        Step::Key(None) => path,
    })
}

fn with_key(path: String, key: &str) -> String {
    if path.is_empty() { key.into() } else { path + "." + key }
}

/// The fields that have the value which `cause` quotes.
fn suspects(cause: &str, json: &[u8]) -> Option<String> {
    let mut found = Vec::new();
    find_quoted(cause, &serde_json::from_slice(json).ok()?, "", &mut found);
    (!found.is_empty()).then(|| found.join("` or `"))
}

fn find_quoted(cause: &str, value: &Value, path: &str, found: &mut Vec<String>) {
    let names = |shown: &dyn std::fmt::Display| cause.contains(&format!(": {shown}, expected"));
    let is_quoted = match value {
        Value::Null => names(&"null"),
        Value::Bool(value) => names(&Unexpected::Bool(*value)),
        Value::Number(number) => cause.contains(&format!(" `{number}`, expected")),
        Value::String(text) => {
            cause.contains(&format!("{text:?}")) || cause.starts_with(&format!("unknown variant `{text}`"))
        }
        Value::Array(_) => names(&Unexpected::Seq),
        Value::Object(_) => names(&Unexpected::Map),
    };
    if found.len() == MOST_SUSPECTS {
        return;
    }
    found.extend((is_quoted && !path.is_empty()).then(|| path.to_owned()));
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        find_quoted(cause, item, &format!("{path}[{index}]"), found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        find_quoted(cause, member, &with_key(path.into(), &shortened(key, 60)), found);
    }
}
