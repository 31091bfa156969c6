//! The job of the golden savepoints. The fuzzer restores it too.

use millstream::prelude::*;
use millstream::runtime::sink::Sink;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The keys and times that the job had read at the savepoint.
pub const BEFORE: [(u32, i64); 5] = [(1, 10), (2, 20), (1, 65), (3, 70), (2, 75)];

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Sighting {
    First,
    Again { after: i64 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Profile {
    last: Option<Option<i64>>,
    sightings: BTreeMap<(u8, i64), Sighting>,
    wide: u128,
    share: f64,
}

impl Profile {
    fn add(&mut self, time: i64) {
        let sighting = self.last.flatten().map_or(Sighting::First, |last| Sighting::Again { after: time - last });
        self.sightings.insert((0, time), sighting);
        (self.last, self.wide, self.share) = (Some(Some(time)), self.wide + (1 << 64), self.share + 0.1);
    }
}

pub fn job(input: impl Source<Record = (u32, i64)>, output: impl Sink<String>) -> Job {
    stream!({
        let input = source(input.watermarks(|r| r.1, monotonous())).uid("input");
        let profiles =
            input.key_by(|r| format!("user {}", r.0)).fold(Profile::default(), |all, r| all.add(r.1)).uid("profiles");
        let windows = input.key_by(|r| r.0).window(tumbling(millis(60))).aggregate(count()).uid("windows");
        let sessions = input.key_by(|r| r.0).window(session(millis(30))).aggregate(count()).uid("sessions");
        let spans =
            windows.union(sessions).map(|w| format!("{} in {}..{}: {}", w.key, w.window.start, w.window.end, w.value));
        profiles.map(|(user, profile)| format!("{user}: {profile:?}")).union(spans).sink(output).uid("output");
    })
}
