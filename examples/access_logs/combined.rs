//! The combined log format of Apache httpd and nginx.
//!
//!     HOST IDENT USER [TIME] "REQUEST" STATUS BYTES "REFERER" "AGENT" DURATION
//!
//! The duration is no part of the standard, but servers are often set up to add it. Further fields are passed over.

use millstream::CompactString;
use millstream::formats::{Content, Format};
use millstream::prelude::*;
use millstream::time::{Time, TimeRules};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub time: Timestamp,
    pub visitor: CompactString,
    pub route: CompactString,
    pub status: u16,
    pub bytes: u64,
    /// In the log's own unit: seconds for nginx's `$request_time`, and microseconds for Apache's `%D`.
    pub duration: Option<f64>,
}

#[derive(Clone)]
pub struct Combined;

impl TimeRules for Combined {
    const FORMAT: Option<&str> = Some("%d/%b/%Y:%H:%M:%S %z");
}

impl Format for Combined {
    type Record = Request;
    const NAME: &'static str = "combined log";

    fn decode(&mut self, content: Content<'_>) -> Result<Request, String> {
        let line = content.text()?;
        let (client, rest) = line.split_once(" [").ok_or("expected a time in brackets after the client")?;
        let (time, mut rest) = rest.split_once(']').ok_or("the time has no closing bracket")?;
        let request = quoted(&mut rest, "the request")?;
        let (status, bytes) = (word(&mut rest), word(&mut rest));
        quoted(&mut rest, "the referer")?;
        quoted(&mut rest, "the user agent")?;
        let not_a_number = |what: &str, text: &str| format!("the {what} {text:?} is not a number");
        Ok(Request {
            time: time.parse::<Time<Combined>>()?.as_millis(),
            visitor: client.split_whitespace().next().ok_or("expected a client before the time")?.into(),
            route: route_of(request),
            status: status.parse().map_err(|_| not_a_number("status", status))?,
            bytes: if bytes == "-" { 0 } else { bytes.parse().map_err(|_| not_a_number("size", bytes))? },
            duration: word(&mut rest).parse().ok().filter(|duration: &f64| duration.is_finite()),
        })
    }
}

fn word<'a>(rest: &mut &'a str) -> &'a str {
    let word;
    (word, *rest) = rest.trim_start().split_once(char::is_whitespace).unwrap_or((rest.trim_start(), ""));
    word
}

/// Takes a field in quotes, inside which a backslash escapes the next character.
fn quoted<'a>(rest: &mut &'a str, what: &str) -> Result<&'a str, String> {
    let inside = rest.trim_start().strip_prefix('"').ok_or_else(|| format!("expected {what} in quotes"))?;
    let mut is_escaped = false;
    let end = inside.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    let end = end.ok_or_else(|| format!("{what} has no closing quote"))?;
    *rest = &inside[end + 1..];
    Ok(&inside[..end])
}

/// The path without its query, and with `:id` for each number. Servers also log what is no request, which gives `-`.
fn route_of(request: &str) -> CompactString {
    let Some(path) = request.split(' ').nth(1).and_then(|target| target.split('?').next()?.strip_prefix('/')) else {
        return "-".into();
    };
    let is_number = |segment: &str| !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit());
    path.split('/').flat_map(|segment| ["/", if is_number(segment) { ":id" } else { segment }]).collect()
}

#[test]
fn escapes_and_missing_values_are_read_and_a_broken_line_says_what_it_lacks() {
    let read = |end: &str| {
        Combined.decode(Content::new(format!("::1 - ann lee [01/Jan/1970:01:00:02 +0100] {end}").as_bytes()))
    };
    let request = read(r#""GET /a/17/?b=\"c\" HTTP/1.1" 304 - "\\" "x \" y" 0.25 "more""#).unwrap();
    let (visitor, route) = ("::1".into(), "/a/:id/".into());
    assert_eq!(request, Request { time: 2_000, visitor, route, status: 304, bytes: 0, duration: Some(0.25) });
    let noise = read(r#""\x16\x03" 400 150 "-" "-" "10.0.0.1""#).unwrap();
    assert_eq!((noise.route.as_str(), noise.duration), ("-", None));
    assert_eq!(read(r#""GET / HTTP/1.1" 200 5"#).unwrap_err(), "expected the referer in quotes");
    assert_eq!(read(r#""GET / HTTP/1.1" 200 5 "-" "cut"#).unwrap_err(), "the user agent has no closing quote");
    assert_eq!(read(r#""GET / HTTP/1.1" OK 5 "-" "-""#).unwrap_err(), r#"the status "OK" is not a number"#);
}
