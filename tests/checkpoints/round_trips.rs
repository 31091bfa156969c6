//! State and records whose `Deserialize` does not read what their `Serialize` writes.

use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::Data;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Price {
    #[serde(deserialize_with = "euros_to_cents")]
    cents: u64,
}

fn euros_to_cents<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(u64::deserialize(deserializer)? * 100)
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tags {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<u8>,
}

const KEYS: u32 = 20_000;
const ODD_KEY: u32 = 15_000;

/// Keeps a state for each of many keys, takes a checkpoint or stops, and gives the error or else the log.
fn saving<S: Data + Clone + Default>(rig: &mut Rig, stops: bool, state_of: fn(u32) -> S) -> Result<String, String> {
    let job = stream!({
        source(Tape::new(0..KEYS))
            .key_by(|key| *key)
            .map_with_state(S::default(), move |state, key| *state = state_of(key))
            .sink(for_each(drop));
    });
    let mut run = rig.start(&job, 2).unwrap();
    if stops {
        run.control().stop()
    } else {
        run.request_checkpoint()
    }
    run.settle().map(|()| rig.take_log()).map_err(|error| error.to_string())
}

#[test]
fn a_value_that_would_come_back_changed_is_refused_with_its_field_unless_that_is_allowed() {
    let error = saving(&mut Rig::new(), false, |_| Price { cents: 150 }).unwrap_err();
    assert_has(&error, "150 reads back as 15000");
    assert_has(&error, "`cents`");
    let mut rig = Rig::new();
    rig.settings.allows_lossy_serde = true;
    assert_eq!(saving(&mut rig, false, |_| Price { cents: 150 }).unwrap().matches("reads back as").count(), 1);
}

#[test]
fn a_savepoint_checks_every_key() {
    let error = saving(&mut Rig::new(), true, |key| Price { cents: u64::from(key == ODD_KEY) }).unwrap_err();
    assert_has(error, "1 reads back as 100");
}

#[test]
fn one_key_that_leaves_a_field_out_is_found_by_a_routine_checkpoint() {
    let error = saving(&mut Rig::new(), false, |key| Tags { tags: vec![1; usize::from(key != ODD_KEY)] }).unwrap_err();
    assert_has(error, "missing field `tags`");
}

#[test]
fn a_field_that_is_never_written_is_reported_and_sets_and_aliases_are_not() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Profile {
        #[serde(alias = "labels")]
        seen: HashSet<u32>,
        counts: HashMap<u32, f64>,
        #[serde(default, skip_serializing)]
        #[allow(dead_code, reason = "it is never written")]
        secret: u8,
    }
    let profile = |key| Profile { seen: (0..key % 9).collect(), counts: [(1, f64::NAN), (2, -0.0)].into(), secret: 1 };
    let log = saving(&mut Rig::new(), true, profile).unwrap();
    assert_eq!(log.matches("warning").count(), 1, "{log}");
    assert_has(log, "loses its field `secret`");
}

#[test]
fn broadcast_state_and_records_that_are_sorted_are_checked_too() {
    let job = stream!({
        let prices = source(Tape::new([150])).broadcast();
        source(Tape::<u8>::new([]))
            .connect(prices)
            .enrich(Price::default(), |price, cents| price.cents = cents, |_, _| ())
            .sink(for_each(drop));
    });
    let mut run = Rig::new().start(&job, 2).unwrap();
    run.request_checkpoint();
    assert_has(run.settle().unwrap_err(), "150 reads back as 15000");

    let job = stream!({
        source(iter([Price { cents: 150 }])).key_by(|_| 0u8).reduce(|first, _| first).sink(for_each(drop));
    });
    let mut options = Options::default();
    options.batch = true;
    assert_has(job.run(&options).unwrap_err(), "a record that it sorts does not read back");
}
