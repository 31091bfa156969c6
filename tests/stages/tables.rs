//! Tables, against a computation from scratch at every timestamp.

use millstream::prelude::*;
use millstream::runtime::sink::Sink;
use millstream::simulator::Simulator;
use millstream::table::{self, Change, Edit, Lookup, TableReader, ToTable, Transaction};
use millstream::testing::Driver;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

/// A group and a value.
type Row = (u32, i32);
type Rows = BTreeMap<u32, Row>;
/// The table that it is for, and its key unless it clears that table.
type Input = (char, Option<u32>, Option<Row>);
/// The name of a result, and its changes at one timestamp.
type Shown = (String, Transaction<String, String>);

#[derive(Clone)]
struct Side(char);

impl TableReader<Input> for Side {
    type Key = u32;
    type Row = Row;

    fn read(&self, (side, key, row): Input) -> Result<Option<Edit<u32, Row>>> {
        Ok((side == self.0).then(|| key.map_or(Edit::Clear, |key| Edit::Upsert(key, row))))
    }
}

fn text(value: impl Debug) -> String {
    format!("{value:?}")
}

fn show<K: Debug, V: Debug>(name: &'static str) -> impl Fn(Transaction<K, V>) -> Shown + Clone + Send {
    move |transaction| {
        let changes = transaction.changes.into_iter().map(Change::into_parts);
        let changes = changes.filter_map(|(key, old, new)| Change::between(text(key), old.map(text), new.map(text)));
        (name.into(), Transaction::new(transaction.time, changes.collect(), transaction.is_first))
    }
}

fn results() -> impl Fragment<Input, Shown, EventTime> {
    stream!(|input: Stream<Input>| {
        let a = input.read_table(Side('a'));
        let b = input.read_table(Side('b'));
        let a_groups = a.group_by(|_, row| row.0);
        let b_groups = b.group_by(|_, row| row.0);
        let even = a.filter(|_, row| row.1 % 2 == 0).map(|key, row| (key % 2, row.1 / 4));
        let totals = a_groups.aggregate((
            table::count(),
            table::sum(|row| row.1),
            table::min(|row| row.1),
            table::max(|row| row.1),
            table::count_distinct(|row| row.1),
            table::top_n(3, |row| row.1),
            table::mean(|row| row.1),
        ));
        let owned = a_groups.left_join(b, |a, b| (a.1, b.map(|b| b.0)));
        let nested = owned.group_by(|_, row| row.1).aggregate(table::sum(|row| row.0));
        let pairs = a_groups.full_join(b_groups, |a, b| (a.map(|a| a.1), b.map(|b| b.1)));
        let same = a.join(b, |a, b| a.1.max(b.1));
        even.transactions().map(show("even")).union(
            totals.transactions().map(show("totals")),
            owned.transactions().map(show("owned")),
            nested.transactions().map(show("nested")),
            pairs.transactions().map(show("pairs")),
            same.transactions().map(show("same")),
        )
    })
}

/// By the name of the result, and the key.
type Contents = BTreeMap<(String, String), String>;

fn from_scratch(a: &Rows, b: &Rows) -> Contents {
    let mut all = Contents::new();
    let mut put = |name: &str, key: String, row: String| all.insert((name.into(), key), row);
    let (mut groups, mut nested) = (BTreeMap::<u32, Vec<i32>>::new(), BTreeMap::new());
    for (key, &(group, value)) in a {
        groups.entry(group).or_default().push(value);
        if value % 2 == 0 {
            put("even", text(key), text((key % 2, value / 4)));
        }
        let owner = b.get(&group).map(|row| row.0);
        put("owned", text(key), text((value, owner)));
        *nested.entry(owner).or_insert(0) += value;
        let partners = Vec::from_iter(b.iter().filter(|(_, row)| row.0 == group).map(Some));
        for partner in if partners.is_empty() { vec![None] } else { partners } {
            put("pairs", text((Some(key), partner.map(|b| b.0))), text((Some(value), partner.map(|b| b.1.1))));
        }
        b.get(key).map(|other| put("same", text(key), text(value.max(other.1))));
    }
    for (key, row) in b.iter().filter(|(_, row)| !groups.contains_key(&row.0)) {
        put("pairs", text((None::<u32>, Some(key))), text((None::<i32>, Some(row.1))));
    }
    for (group, mut values) in groups {
        values.sort_by(|a, b| b.cmp(a));
        let (count, sum, distinct) = (values.len(), values.iter().sum::<i32>(), BTreeSet::from_iter(&values).len());
        let mean = f64::from(sum) / count as f64;
        put(
            "totals",
            text(group),
            text((count, sum, values[count - 1], values[0], distinct, &values[..count.min(3)], mean)),
        );
    }
    for (owner, sum) in nested {
        put("nested", text(owner), text(sum));
    }
    all
}

/// The records of each timestamp, from 1 on.
fn script(seed: u64, keys: u32, groups: u32, timestamps: usize) -> Vec<Vec<Input>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut records = || {
        let count = if random.u8(..4) == 0 { random.u32(..2 * keys) } else { random.u32(..4) };
        let mut record = || {
            let (side, key) = (['a', 'b'][random.usize(..2)], (random.u32(..8 * keys) > 0).then(|| random.u32(..keys)));
            (side, key, (random.u8(..4) > 0).then(|| (random.u32(..groups), random.i32(-5..9))))
        };
        Vec::from_iter((0..count).map(|_| record()))
    };
    (0..timestamps).map(|_| records()).collect()
}

#[track_caller]
fn assert_exact(script: &[Vec<Input>], output: &[Shown]) {
    let (mut a, mut b, mut found) = (Rows::new(), Rows::new(), Contents::new());
    for (records, time) in script.iter().zip(1..) {
        for &(side, key, row) in records {
            let rows = if side == 'a' { &mut a } else { &mut b };
            match (key, row) {
                (None, _) => rows.clear(),
                (Some(key), Some(row)) => _ = rows.insert(key, row),
                (Some(key), None) => _ = rows.remove(&key),
            }
        }
        for (name, transaction) in output.iter().filter(|(_, transaction)| transaction.time == time) {
            for (key, old, new) in transaction.changes.iter().cloned().map(Change::into_parts) {
                assert_ne!(old, new);
                assert_eq!(found.remove(&(name.clone(), key.clone())), old, "{name} {key} at {time}");
                found.extend(new.map(|new| ((name.clone(), key), new)));
            }
        }
        assert_eq!(found, from_scratch(&a, &b), "at {time}");
    }
}

#[test]
fn every_stage_equals_a_computation_from_scratch_at_every_timestamp() {
    for seed in 0..24 {
        // Few groups with many rows fill pages, and make a join stop and go on.
        let script = if seed % 6 == 5 { script(seed, 40, 2, 10) } else { script(seed, 6, 4, 40) };
        let setup = Driver::setup().with_parallelism(1 + seed as usize % 4).with_checkpoints();
        let setup = if seed % 3 == 2 { setup.with_state_memory(4096) } else { setup };
        let ((driver, input, output), mut random) = (setup.start(results()).unwrap(), fastrand::Rng::with_seed(seed));
        let mut shown = Vec::new();
        for (records, time) in script.iter().zip(1..) {
            records.iter().for_each(|record| input.push(*record, time));
            if random.u8(..12) == 0 {
                driver.crash_and_restore().unwrap();
            }
            if random.bool() {
                input.watermark(time);
                shown.extend(output.records().unwrap());
            }
        }
        input.end();
        shown.extend(output.records().unwrap());
        assert_exact(&script, &shown);
    }
}

#[test]
fn tables_are_exact_through_the_faults_of_the_simulator_and_in_batch_mode() {
    let mut script = script(7, 24, 3, 12);
    let job = |script: &[Vec<Input>], sink: millstream::runtime::sink::BoxedSink<Shown>| {
        let records =
            Vec::from_iter(script.iter().zip(1..).flat_map(|(all, time)| all.iter().map(move |one| (*one, time))));
        stream!({
            source(iter(records).watermarks(|record: &(Input, Timestamp)| record.1, monotonous()))
                .map(|record| record.0)
                .apply(results())
                .sink(sink);
        })
    };
    let verify = |_: &[Shown], found: &[Shown]| {
        assert_exact(&script, found);
        Ok(())
    };
    Simulator::new(0..12).check(|output| job(&script, output.sink().boxed()), verify).unwrap();

    let (found, mut options) = (Collected::new(), Options::default().with_parallelism(2));
    options.batch = true;
    assert!(
        crate::error_of(job(&[vec![('a', None, None)]], collect(&found).boxed()).run(&options)).contains("--batch")
    );
    script.iter_mut().for_each(|records| records.retain(|record| record.1.is_some()));
    job(&script, collect(&found).boxed()).run(&options).unwrap();
    assert_exact(&script, &found.take());
}

#[test]
fn a_window_result_that_is_updated_counts_once() {
    let (_, scores, mean) = Driver::start(stream!(|scores: Stream<(char, i32), EventTime>| {
        scores
            .key_by(|score| score.0)
            .window(tumbling(millis(10)))
            .allowed_lateness(millis(100))
            .aggregate(max(|score| score.1))
            .to_table(|result| ((result.key, result.window), result.value))
            .group_by(|(_, window), _| *window)
            .aggregate(table::mean(|best| *best))
            .changes()
            .map(|change| change.row().copied())
    }))
    .unwrap();
    scores.push(('a', 3), 1);
    scores.push(('b', 5), 2);
    scores.watermark(20);
    scores.push(('a', 4), 3);
    scores.push(('a', 8), 4);
    scores.watermark(21);
    assert_eq!(mean.records().unwrap(), [Some(4.0), Some(6.5)]);
}

#[test]
fn rows_expire_and_a_late_record_loses_only_to_a_later_one() {
    let (driver, input, changes) = Driver::start(stream!(|rows: Stream<(char, u8), EventTime>| {
        rows.expire_after(millis(50)).to_table(|(key, row)| (key, Some(row))).changes()
    }))
    .unwrap();
    input.push(('a', 1), 10);
    input.push(('a', 1), 20);
    input.watermark(30);
    input.push(('a', 2), 15);
    input.push(('b', 3), 25);
    input.watermark(74);
    let expected = [
        (Change::Insert { key: 'a', new: 1 }, Some(10)),
        (Change::Insert { key: 'b', new: 3 }, Some(31)),
        (Change::Delete { key: 'a', old: 1 }, Some(70)),
    ];
    assert_eq!(changes.stamped_records().unwrap(), expected);
    input.watermark(75);
    assert_eq!((changes.records().unwrap().len(), driver.stats().keys, driver.stats().late_records), (1, 0, 1));
}

#[test]
fn a_lookup_waits_for_no_table_and_an_idle_table_delays_no_join() {
    let fragment = stream!(|orders: Stream<char, EventTime>, prices: Stream<(char, Option<u8>), EventTime>| {
        let prices = prices.to_table(|price| price);
        let wanted = orders.to_table(|item| (item, Some(0u8))).left_join(prices, |_, price| price.copied());
        (orders.key_by(|item| *item).lookup(prices.changes(), |_, price| price.copied()), wanted.changes())
    });
    let (_, (orders, prices), (latest, wanted)) = Driver::start(fragment).unwrap();
    prices.idle();
    orders.push('a', 100);
    orders.watermark(100);
    assert_eq!(wanted.records().unwrap(), [Change::Insert { key: 'a', new: None }]);
    prices.active();
    prices.push(('a', Some(5)), 10);
    prices.push(('a', Some(7)), 20);
    prices.watermark(5000);
    orders.push('a', 101);
    orders.watermark(101);
    assert_eq!(latest.records().unwrap(), [None, Some(7)]);
    assert_eq!(wanted.records().unwrap(), [Change::Update { key: 'a', old: None, new: Some(7) }]);
}
