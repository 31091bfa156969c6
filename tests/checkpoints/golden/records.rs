//! The library's own record types when a job keeps them in its state, and the records that `map_async` holds.

use super::case::*;
use millstream::prelude::*;
use millstream::runtime::source::{BadRecord, RecordPlace};

#[test]
fn the_record_types_of_the_library_restore() {
    check("records", |scene| {
        let log = &scene.log;
        let values = |(key, time, value): Row| {
            let (line, offset) = (time as u64, time as u64);
            let bad = match value % 2 {
                0 => BadRecord::new(RecordPlace::Line { file: "a.csv".into(), line }, "text", "no number"),
                _ => BadRecord::new(RecordPlace::Offset { partition: "a/0".into(), offset }, [0xff], "no text"),
            };
            let side = if value % 2 == 0 { Either::Left(millis(time)) } else { Either::Right(value) };
            (key, bad, side, format!("2025-03-01T09:30:00.{time:03}Z").parse::<IsoTime>().unwrap())
        };
        stream!({
            let rows = source(scene.rows());
            rows.map(values)
                .key_by(|v| v.0)
                .reduce(|first, _| first)
                .map(|(_, bad, side, time)| {
                    let side = side.either(|span| span.as_millis(), i64::from);
                    (format!("{}, {}, {time}", bad.place, bad.cause), bad.bytes, bad.is_cut, side)
                })
                .sink(log.of("values"));
            rows.key_by(|r| r.0)
                .window(tumbling(millis(60)))
                .aggregate(count())
                .key_by(|result| result.key)
                .reduce(|first, _| first)
                .sink(log.of_windows("first window"));
        })
    });
}

#[cfg(feature = "async")]
#[test]
fn calls_under_way_and_kept_failures_restore() {
    check("map-async", |scene| {
        let (log, clock) = (&scene.log, millstream_core::Clock::from(scene.rig.clock.clone()));
        // The value 5 is tried again after the checkpoint, and later rows wait behind it.
        let call = move |row: Row| {
            let result: Result<i32> = match row.2 {
                3 | 17 => Err(millstream::runtime::Permanent("refused".into()).into()),
                5 if clock.now() < 90 => Err("away".into()),
                value => Ok(value * 100),
            };
            std::future::ready(result)
        };
        stream!({
            let (found, failed) = source(scene.rows()).map_async(requests(20, hours(1)).retry(1, millis(60)), call);
            found.sink(log.of("found"));
            failed
                .key_by(|failure| failure.record.0)
                .reduce(|first, _| first)
                .map(|first| (first.record, first.calls, first.cause.to_string().contains("refused")))
                .sink(log.of("first failure"));
        })
    });
}
