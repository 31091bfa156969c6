//! Sets the hash tables and the wire codec that are written by hand against well-kept crates:
//! `cargo bench --manifest-path bench/Cargo.toml --bench hand_written --features cluster`.
//!
//! The tables are private to their crates, so their files are compiled here again.

#![allow(dead_code, unused_imports, reason = "only a part of each file is measured")]

#[path = "../../../crates/state/src/store/index.rs"]
mod index;
#[path = "../../../crates/operators/src/keyed_list.rs"]
mod keyed_list;
#[path = "../../../crates/state/src/store/recent.rs"]
mod recent;
#[path = "../../../crates/operators/src/same_key.rs"]
mod same_key;
#[path = "../../../crates/state/src/store/slots.rs"]
mod slots;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use keyed_list::KeyedList;
use millstream_core::{Stamp, codec, wire};
use serde::{Deserialize, Serialize};
use slots::Slots;
use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 7;
const LOOKUPS: usize = 4_000_000;

/// Like a slot of keyed state, with its timers.
type State = [u64; 6];

/// Prints the median of how many times as long `theirs` takes as `ours`. They take turns, and must agree.
fn compare(case: &str, mut ours: impl FnMut() -> u64, mut theirs: impl FnMut() -> u64) {
    let timed = |work: &mut dyn FnMut() -> u64| {
        let started = Instant::now();
        (black_box(work()), started.elapsed().as_secs_f64())
    };
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let (ours, theirs) = (timed(&mut ours), timed(&mut theirs));
        assert_eq!(ours.0, theirs.0, "{case}");
        ratios.push(theirs.1 / ours.1);
    }
    ratios.sort_by(f64::total_cmp);
    println!("{case}: {:.2} ({:.2} to {:.2})", ratios[ROUNDS / 2], ratios[0], ratios[ROUNDS - 1]);
}

fn random_keys(distinct: u64) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..LOOKUPS).map(|_| random.u64(..distinct)).collect()
}

fn count(state: &mut State) -> u64 {
    state[0] += 1;
    state[0]
}

fn count_in_slot(slots: &mut Slots<u64, State>, key: &u64, guess: Option<u32>) -> u64 {
    let slot = guess.unwrap_or_else(|| slots.find_or_insert(key, |_| State::default()).unwrap());
    count(slots.get_mut(slot).unwrap().1)
}

/// Timers and snapshots refer to keys by number, so the peer is a map with numbered entries.
fn keyed_state(case: &str, distinct: u64, mut ours: impl FnMut(&mut Slots<u64, State>, &[u64]) -> u64) {
    let (keys, mut slots, mut map) =
        (random_keys(distinct), Slots::default(), IndexMap::<_, _, RandomState>::default());
    compare(case, || ours(&mut slots, &keys), || keys.iter().map(|key| count(map.entry(*key).or_default())).sum());
}

fn window_tables() {
    let keys = random_keys(6_000);
    let ours = |window: &[u64]| {
        let mut list = KeyedList::<u64, u64>::with_room_for(6_000);
        window.iter().for_each(|key| *list.value(key, || 0) += 1);
        list.into_entries().len() as u64
    };
    let theirs = |window: &[u64]| {
        let mut map = IndexMap::<u64, u64, RandomState>::with_capacity_and_hasher(6_750, RandomState::default());
        window.iter().for_each(|key| *map.entry(*key).or_default() += 1);
        map.len() as u64
    };
    let windows = || keys.chunks(90_000);
    compare("a window's table against indexmap", || windows().map(ours).sum(), || windows().map(theirs).sum());
}

#[derive(Serialize, Deserialize)]
struct Bid {
    auction: u64,
    bidder: u32,
    price: f64,
    channel: String,
}

fn codecs() {
    let bid = |n: u64| Bid { auction: n * 7919, bidder: n as u32, price: n as f64, channel: "channel-7".into() };
    let batch = Vec::from_iter((0..1000).map(|n| (bid(n), Stamp::at(1_700_000_000_000 + n as i64))));
    let batches = |round_trip: &dyn Fn(&mut Vec<u8>) -> Vec<(Bid, Stamp)>| {
        let mut bytes = Vec::new();
        let mut auctions = || {
            bytes.clear();
            round_trip(&mut bytes).iter().map(|(bid, _)| bid.auction).sum::<u64>()
        };
        (0..500).map(|_| auctions()).sum()
    };
    let ours = || batches(&|bytes| wire::encode(&batch, bytes).and_then(|()| wire::decode(bytes)).unwrap());
    let cbor = || batches(&|bytes| codec::encode_into(&batch, bytes).and_then(|()| codec::decode(bytes)).unwrap());
    let message_pack = || {
        batches(&|bytes| {
            rmp_serde::encode::write_named(bytes, &batch).unwrap();
            rmp_serde::from_slice(bytes).unwrap()
        })
    };
    compare("the wire codec against that of checkpoints", ours, cbor);
    compare("the wire codec against rmp-serde", ours, message_pack);
}

fn main() {
    keyed_state("1,000 keys, by the recent keys, against indexmap", 1_000, |slots, keys| {
        keys.iter().map(|key| count_in_slot(slots, key, slots.find_recent(key))).sum()
    });
    keyed_state("1,000 keys, by the index alone, against indexmap", 1_000, |slots, keys| {
        keys.iter().map(|key| count_in_slot(slots, key, slots.find(key, |_| true))).sum()
    });
    keyed_state("2 million keys, by the index in groups, against indexmap", 2_000_000, |slots, keys| {
        let (mut guesses, mut total) = (Vec::new(), 0);
        for group in keys.chunks(128) {
            slots
                .guess(&Vec::from_iter(group.iter().map(|key| slots.hash(key))), &mut guesses, |state| state[0] as u32);
            for (key, &guess) in group.iter().zip(&guesses) {
                total += count_in_slot(slots, key, Some(guess).filter(|&slot| slots.key(slot) == Some(key)));
            }
        }
        total
    });
    window_tables();
    codecs();
}
