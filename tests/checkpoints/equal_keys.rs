//! Keys that are equal but serialize differently.

use crate::support::*;
use millstream::prelude::*;
use millstream_engine::checkpoint::Stored;
use serde::{Deserialize, Serialize};
use std::hash::{Hash, Hasher};
use std::path::Path;

/// As the crate `ordered-float` has it.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Float(f64);

impl Float {
    fn bits(self) -> u64 {
        if self.0.is_nan() { u64::MAX } else { (self.0 + 0.0).to_bits() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Caseless(String);

macro_rules! compared_by {
    ($key:ty, $form:expr) => {
        impl PartialEq for $key {
            fn eq(&self, other: &Self) -> bool {
                $form(self) == $form(other)
            }
        }

        impl Eq for $key {}

        impl Hash for $key {
            fn hash<H: Hasher>(&self, state: &mut H) {
                $form(self).hash(state);
            }
        }
    };
}

compared_by!(Float, |key: &Float| key.bits());
compared_by!(Caseless, |key: &Caseless| key.0.to_lowercase());

fn nan(payload: u64) -> f64 {
    f64::from_bits(f64::NAN.to_bits() | payload)
}

fn counting(tape: &Tape<f64>, out: &Collected<u64>) -> Job {
    stream!({
        source(tape.clone())
            .uid("in")
            .key_by(|x| Float(*x))
            .fold(0, |n, _| *n += 1)
            .uid("n")
            .map(|(_, n)| n)
            .sink(collect(out));
    })
}

fn all_ways() -> impl Iterator<Item = Options> {
    (1..=5).flat_map(|workers| [(workers, false), (workers, true)]).map(|(workers, batch)| {
        let mut options = Options::default().with_parallelism(workers);
        options.batch = batch;
        options
    })
}

#[test]
fn the_zeros_are_one_key_and_all_nans_are_another() {
    for options in all_ways() {
        let out = Collected::new();
        let job = stream!({
            source(iter([0.0, nan(1), -0.0, -nan(2), 1.0, nan(77), 0.0, nan(0)]))
                .key_by(|x| Float(*x))
                .dedup()
                .sink(collect(&out));
        });
        job.run(&options).unwrap();
        assert_eq!(out.len(), 3);
    }
}

#[test]
fn other_such_keys_are_one_key_or_are_refused() {
    for options in all_ways() {
        let out = Collected::new();
        let job = stream!({
            source(iter(["Oslo", "OSLO", "oslo"].map(String::from)))
                .key_by(|city| Caseless(city.clone()))
                .dedup()
                .sink(collect(&out));
        });
        match job.run(&options) {
            Ok(_) => assert_eq!((out.len(), options.batch), (1, false)),
            Err(error) => assert_has(error, "are equal but serialize differently"),
        }
    }
}

/// Release 0.1 took the savepoint on eight workers, after the first three numbers.
#[test]
fn a_nan_that_the_release_put_into_another_key_group_restores() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/golden/nan-key");
    for parallelism in 1..=8 {
        let (mut rig, out) = (Rig::new(), Collected::new());
        rig.config().restore = Some(Stored::at_path(&folder).unwrap());
        rig.start(&counting(&Tape::new([-nan(77), -nan(77), 1.0, nan(0), 1.0]), &out), parallelism).unwrap();
        assert_eq!(out.take_sorted(), [2, 3]);
    }
}
