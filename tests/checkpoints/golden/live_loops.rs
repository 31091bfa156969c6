//! The solution set of a live loop, its links, and the input of the periods that have not closed.

use super::case::*;
use millstream::iteration::{IterateLive, every};
use millstream::prelude::*;

#[test]
fn a_live_loop_restores() {
    check("live_loops", |scene| {
        let log = &scene.log;
        stream!({
            let rows = source(scene.rows());
            rows.map(|row| (row.0, row.2))
                .key_by(|best| best.0)
                .iterate_live(
                    rows.key_by(|row| row.0),
                    every(millis(30)),
                    |new, old| new.1 > old.1,
                    |best, row| Some((row.2.unsigned_abs() % 7, best.1 - 1)),
                )
                .sink(log.of("best"));
        })
    });
}
