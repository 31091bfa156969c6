//! Jobs and process functions that several tests share.

use crate::support::Tape;
use millstream::prelude::*;
use millstream::simulator::Output;
use millstream::{BoxError, Result};
use std::collections::HashMap;

/// Emits each key with the number of times that it has come so far.
pub fn counter(tape: &Tape<u32>, output: &Output<(u32, u64)>) -> Job {
    stream!({
        source(tape.clone()).key_by(|key| *key).fold(0u64, |count, _| *count += 1).sink(output.sink());
    })
}

/// What [`counter`] commits, sorted.
pub fn counts(keys: impl Iterator<Item = u32>) -> Vec<(u32, u64)> {
    let mut seen = HashMap::new();
    crate::support::sorted(
        keys.map(|key| (key, *seen.entry(key).and_modify(|count| *count += 1).or_insert(1))).collect(),
    )
}

/// A job whose first record fails with `error`.
pub fn failing(error: fn() -> BoxError) -> Job {
    #[derive(Clone)]
    struct Fail(fn() -> BoxError);

    impl KeyedProcess for Fail {
        type Key = u32;
        type In = u32;
        type Out = u32;
        type State = ();

        fn on_record(&self, _: u32, _: &mut Option<()>, _: &mut KeyedContext<u32, u32>) -> Result {
            Err(self.0())
        }
    }

    stream!({
        source(iter([0u32])).key_by(|key| *key).process(Fail(error)).sink(stdout());
    })
}

/// A key and an event time.
pub type Reading = (u32, i64);

/// Emits each record's key and the time of its timer, which is `delay` after the record in either domain.
#[derive(Clone)]
pub struct Echo {
    pub delay: i64,
    pub follows_clock: bool,
}

impl KeyedProcess for Echo {
    type Key = u32;
    type In = Reading;
    type Out = Reading;
    type State = ();

    fn on_record(&self, (_, time): Reading, _: &mut Option<()>, context: &mut KeyedContext<u32, Reading>) -> Result {
        let now = context.now();
        match self.follows_clock {
            true => context.processing_timers().set(now + self.delay),
            false => context.event_timers().set(time + self.delay),
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, context: &mut KeyedContext<u32, Reading>) -> Result {
        let key = *context.key();
        context.emit((key, timer.time));
        Ok(())
    }
}
