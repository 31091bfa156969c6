//! Map and list state, and the pages of long windows and joins.

use super::case::*;
use crate::pages::{Dense, Tally, digest};
use millstream::prelude::*;

#[test]
fn pages_restore() {
    check("pages", |scene| {
        let log = &scene.log;
        stream!({
            let rows = source(scene.rows());
            let many = rows.flat_map(|row| (0..12).map(move |copy| (row.0, row.1, row.2 as u32 * 12 + copy)));
            many.map(|row: Dense| (row.0, row.2 % 40))
                .key_by(|value| value.0)
                .process(Tally)
                .sink(log.of("collections"));
            many.key_by(|row| row.0)
                .window(session(millis(90)))
                .process(|_, _, rows| digest(rows))
                .sink(log.of("window"));
            let few = rows.filter(|row| row.1 > 78);
            many.key_by(|row| row.0)
                .interval_join(few.key_by(|row| row.0), Span::ZERO..=millis(200))
                .inner(|left, right| (left.2, right.2))
                .sink(log.of("interval"));
            many.key_by(|row| row.0)
                .window_join(few.key_by(|row| row.0), session(millis(90)))
                .co_group(|left, right| (digest(left), right.len()))
                .sink(log.of("window join"));
        })
    });
}
