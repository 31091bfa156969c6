//! The store against a plain map, with and without faults.

use crate::{DiskStore, Entry, Folder, Merge, RunFile, entries_of_frame, group_of};
use fastrand::Rng;
use millstream_core::frames::{CHECKSUM_BYTES, HEADER_BYTES, LENGTH_BYTES};
use millstream_core::key_groups::KEY_GROUPS;
use millstream_core::{Result, TimeDomain, Timestamp};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Event, TimeDomain::Processing];

#[derive(Clone, Debug, PartialEq)]
struct Value {
    bytes: Vec<u8>,
    timers: [Option<Timestamp>; 2],
}

/// Three keys share each hash.
fn hash_of(key: u16) -> u64 {
    u64::from(key / 3).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn key_of(entry: &Entry<'_>) -> u16 {
    u16::from_be_bytes(entry.key().try_into().unwrap())
}

fn value_of(entry: &Entry<'_>) -> Value {
    Value { bytes: entry.bytes.to_vec(), timers: entry.timers }
}

/// A store and the map that it must agree with.
struct Pair {
    store: DiskStore,
    model: BTreeMap<u16, Value>,
    groups: Range<usize>,
    /// They are run and installed later, as if on another thread.
    merges: Vec<Merge>,
    random: Rng,
    now: Timestamp,
}

impl Pair {
    fn new(folder: &Arc<Folder>, seed: u64) -> Pair {
        let mut random = Rng::with_seed(seed);
        let store = DiskStore::new(Arc::clone(folder), 0..KEY_GROUPS, 1 << random.u32(8..16));
        Pair { store, model: BTreeMap::new(), groups: 0..KEY_GROUPS, merges: Vec::new(), random, now: 0 }
    }

    fn put(&mut self, key: u16, is_removed: bool) -> Result {
        let length = if self.random.u8(..) < 8 { self.random.usize(..3000) } else { self.random.usize(..40) };
        let bytes =
            Vec::from_iter(key.to_be_bytes().into_iter().chain(std::iter::repeat_n(self.random.u8(..), length)));
        let timers = DOMAINS.map(|_| (!is_removed && self.random.bool()).then(|| self.now + self.random.i64(1..200)));
        let entry = Entry { hash: hash_of(key), bytes: &bytes, key_length: 2, timers, is_removed };
        let before = if is_removed { self.model.remove(&key) } else { self.model.insert(key, value_of(&entry)) };
        self.store.put(entry, before.is_some())
    }

    fn check_key(&mut self, key: u16) -> Result {
        let mut bytes = Vec::new();
        let found = self.store.get(hash_of(key), &key.to_be_bytes(), &mut bytes)?.then_some(&bytes);
        assert_eq!(found, self.model.get(&key).map(|value| &value.bytes), "key {key}");
        Ok(())
    }

    fn check_all(&mut self) -> Result {
        let (mut scan, mut found) = (self.store.scan()?, BTreeMap::new());
        while let Some(entry) = scan.next_entry()? {
            assert!(entry.is_removed || found.insert(key_of(&entry), value_of(&entry)).is_none());
        }
        assert_eq!((self.store.key_count(), &found), (self.model.len() as u64, &self.model));
        Ok(())
    }

    /// Takes the timers that are due, in order, and writes their keys again.
    fn fire(&mut self, domain: TimeDomain) -> Result {
        let is_due = |value: &Value| value.timers[domain as usize].is_some_and(|time| time <= self.now);
        let due = BTreeSet::from_iter(self.model.iter().filter(|(_, value)| is_due(value)).map(|(key, _)| *key));
        let (mut taken, mut room, mut last) = (BTreeSet::new(), Vec::new(), None);
        while self.store.earliest(domain).is_some_and(|time| time <= self.now) {
            for entry in self.store.take_due(domain, self.now, self.random.usize(1..20), &mut room)? {
                assert_eq!(Some(&value_of(&entry)), self.model.get(&key_of(&entry)));
                assert!(std::mem::replace(&mut last, entry.timers[domain as usize]) <= last);
                taken.insert(key_of(&entry));
            }
        }
        assert_eq!(taken, due);
        taken.into_iter().try_for_each(|key| self.put(key, key % 2 == 0))
    }

    /// Replaces the store with one that has adopted its runs, for the same groups or fewer.
    fn restore(&mut self) -> Result {
        self.store.flush()?;
        if self.random.u8(..4) == 0 {
            let quarter = self.groups.len() / 4;
            self.groups =
                self.groups.start + self.random.usize(..=quarter)..self.groups.end - self.random.usize(..=quarter);
        }
        let folder = Arc::clone(self.store.folder());
        let mut store = DiskStore::new(Arc::clone(&folder), self.groups.clone(), 1 << self.random.u32(8..16));
        for (run, _, timers_taken) in self.store.runs() {
            let run = match self.random.bool() {
                true => RunFile::link(&folder, &run.local().path, run.digest())?,
                false => RunFile::copy(&folder, |each| payloads(run).iter().try_for_each(|payload| each(payload)))?,
            };
            store.adopt(Arc::new(run), self.groups.clone(), timers_taken)?;
        }
        self.model.retain(|&key, _| self.groups.contains(&group_of(hash_of(key))));
        for &key in self.model.keys() {
            store.adopt_key_count(group_of(hash_of(key)), 1);
        }
        (self.store, self.merges) = (store, Vec::new());
        Ok(())
    }

    fn step(&mut self) -> Result {
        let key = self.random.u16(..600);
        match self.random.u16(..1000) {
            ..600 if !self.groups.contains(&group_of(hash_of(key))) => Ok(()),
            ..450 => self.put(key, false),
            450..600 => self.put(key, true),
            600..900 => self.check_key(key),
            900..930 => {
                self.merges.extend(self.store.next_merge());
                Ok(())
            }
            930..960 if !self.merges.is_empty() => {
                let merged = self.merges.swap_remove(self.random.usize(..self.merges.len())).run()?;
                self.store.install(merged)
            }
            930..990 => {
                self.now += self.random.i64(0..10);
                self.fire(DOMAINS[usize::from(key % 2)])
            }
            990..996 => self.check_all(),
            _ => self.restore(),
        }
    }
}

fn payloads(run: &RunFile) -> Vec<Vec<u8>> {
    let (file, mut payloads) = (std::fs::read(&run.local().path).unwrap(), Vec::new());
    let mut rest = &file[HEADER_BYTES..];
    while let Some((length, _)) = rest.split_first_chunk() {
        let (payload, after) = rest[LENGTH_BYTES..].split_at(u32::from_le_bytes(*length) as usize);
        payloads.push(payload.to_vec());
        rest = &after[CHECKSUM_BYTES..];
    }
    payloads
}

fn new_folder() -> (tempfile::TempDir, Arc<Folder>) {
    let parent = tempfile::tempdir().unwrap();
    let folder = Arc::new(Folder::create(parent.path()).unwrap());
    (parent, folder)
}

fn files_below(parent: &std::path::Path) -> usize {
    let count = |path: std::path::PathBuf| if path.is_dir() { files_below(&path) } else { 1 };
    std::fs::read_dir(parent).unwrap().map(|entry| count(entry.unwrap().path())).sum()
}

#[test]
fn it_holds_what_a_map_holds() {
    for seed in 0..24 {
        let (parent, folder) = new_folder();
        let mut pair = Pair::new(&folder, seed);
        (0..2500).try_for_each(|_| pair.step()).and_then(|()| pair.check_all()).unwrap();
        drop((pair, folder));
        assert_eq!(files_below(parent.path()), 0);
    }
}

#[test]
fn a_fault_at_any_file_operation_is_an_error_that_names_the_file() {
    let (parent, folder) = new_folder();
    let run = |seed: u64, fault_at: i64| {
        folder.operations_until_fault.store(fault_at, Ordering::Relaxed);
        let mut pair = Pair::new(&folder, seed);
        pair.store = DiskStore::new(Arc::clone(&folder), 0..KEY_GROUPS, 1500);
        let steps = (0..160).try_for_each(|_| pair.step());
        steps.and_then(|()| pair.restore()).and_then(|()| pair.check_all())
    };
    for seed in 0..2 {
        run(seed, i64::MAX).unwrap();
        let operations = i64::MAX - folder.operations_until_fault.load(Ordering::Relaxed);
        assert!(operations > 50);
        for fault_at in 0..operations {
            let error = run(seed, fault_at).unwrap_err().to_string();
            assert!(error.contains(&*parent.path().to_string_lossy()) && error.contains("run-"), "{error}");
        }
    }
}

#[test]
fn damage_at_any_byte_is_an_error_or_is_never_read() {
    let (_parent, folder) = new_folder();
    let mut pair = Pair::new(&folder, 1);
    pair.store = DiskStore::new(Arc::clone(&folder), 0..KEY_GROUPS, usize::MAX);
    (0..60).try_for_each(|key| pair.put(key, false)).and_then(|()| pair.store.flush()).unwrap();
    let (run, model) = (Arc::clone(pair.store.runs().next().unwrap().0), pair.model.clone());
    let (sound, copy) = (std::fs::read(&run.local().path).unwrap(), run.local().path.with_extension("copy"));
    for place in (HEADER_BYTES..sound.len()).step_by(7) {
        let mut damaged = sound.clone();
        damaged[place] ^= 0x10;
        std::fs::write(&copy, damaged).unwrap();
        let mut read_all = || -> Result {
            pair.store = DiskStore::new(Arc::clone(&folder), 0..KEY_GROUPS, usize::MAX);
            pair.store.adopt(Arc::new(RunFile::link(&folder, &copy, run.digest())?), 0..KEY_GROUPS, [0; 2])?;
            model.keys().try_for_each(|&key| pair.check_key(key))
        };
        let error = read_all().unwrap_err().to_string();
        assert!(error.contains("run-") && error.contains("is damaged"), "{error}");
    }
}

#[test]
fn the_frames_of_a_run_show_its_entries() {
    let (_parent, folder) = new_folder();
    let mut pair = Pair::new(&folder, 2);
    pair.store = DiskStore::new(folder, 0..KEY_GROUPS, usize::MAX);
    (0..500).try_for_each(|key| pair.put(key, false)).and_then(|()| pair.store.flush()).unwrap();
    let mut found = BTreeMap::new();
    for payload in payloads(pair.store.runs().next().unwrap().0) {
        entries_of_frame(&payload, |entry| {
            found.insert(key_of(&entry), value_of(&entry));
            Ok(())
        })
        .unwrap();
    }
    assert_eq!(found, pair.model);
}

#[test]
fn rewriting_the_same_keys_leaves_little_on_disk() {
    let (_parent, folder) = new_folder();
    let mut pair = Pair::new(&folder, 3);
    pair.store = DiskStore::new(folder, 0..KEY_GROUPS, 8 << 10);
    for round in 0..20 {
        for key in 0..1000 {
            pair.put(key, false).unwrap();
            while let Some(merge) = pair.store.next_merge() {
                pair.store.install(merge.run().unwrap()).unwrap();
            }
        }
        let live = pair.model.values().map(|value| value.bytes.len() as u64 + 40).sum::<u64>();
        assert!(pair.store.bytes_on_disk() < 2 * live, "round {round}");
        assert!(pair.store.timer_count(TimeDomain::Event) < 1000, "round {round}");
    }
}

#[test]
fn only_the_folders_of_dead_runs_are_deleted() {
    let (parent, live) = new_folder();
    let in_use = live.new_path().unwrap();
    let [dead, foreign] =
        ["millstream-state-00000000000000ff", "millstream-state-mine"].map(|name| parent.path().join(name));
    for folder in [&dead, &foreign] {
        std::fs::create_dir(folder).unwrap();
        std::fs::write(folder.join("run-0"), "keys").unwrap();
        std::fs::write(folder.with_extension("lock"), "").unwrap();
    }
    drop(Folder::create(parent.path()).unwrap());
    assert_eq!([in_use.parent().unwrap(), &dead, &foreign].map(|path| path.exists()), [true, false, true]);
}
