//! State that is too large for the cache is fetched in groups, and keys that hardly repeat skip pre-aggregation.
//! Neither may change a result.

use millstream::prelude::*;
use std::collections::{BTreeMap, HashSet};

/// Many keys once, and then a few thousand again and again, often twice in a row.
fn keys() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let repeated = (0..40_000).flat_map(|_| std::iter::repeat_n(random.u32(..3_000) * 13, random.usize(1..4)));
    (0..40_000).chain(repeated).map(|key| key.to_string()).collect()
}

/// Sets a key's state at one record and frees it at the next, so that slots are emptied and reused all the time.
#[derive(Clone)]
struct Toggle;

impl KeyedProcess for Toggle {
    type Key = String;
    type In = String;
    type Out = (String, Option<String>);
    type State = String;

    fn on_record(
        &self,
        key: String,
        held: &mut Option<String>,
        context: &mut KeyedContext<String, Self::Out>,
    ) -> Result {
        let before = held.take();
        *held = before.is_none().then(|| key.clone());
        context.emit((key, before));
        Ok(())
    }
}

#[test]
fn every_record_meets_its_own_state_in_order() -> Result {
    let mut held = HashSet::new();
    let mut toggle = |key: String| (key.clone(), held.take(&key).or_else(|| held.replace(key)));
    let expected: Vec<_> = keys().into_iter().map(&mut toggle).collect();

    let results = Collected::new();
    let job = stream!({
        source(iter(keys())).key_by(|key| key).process(Toggle).sink(collect(&results));
    });
    job.run(&Options::default().with_parallelism(1))?;
    assert!(results.take() == expected);
    Ok(())
}

#[test]
fn counts_are_exact_when_partials_overflow() -> Result {
    let mut expected = BTreeMap::new();
    keys().into_iter().for_each(|key| *expected.entry(key).or_insert(0) += 1);
    let results = Collected::new();
    let job = stream!({
        source(iter(keys()).watermarks(|_| 0, monotonous()))
            .key_by(|key| key)
            .window(tumbling(seconds(1)))
            .aggregate(count())
            .map(|counted| (counted.key, counted.value))
            .sink(collect(&results));
    });
    for parallelism in [1, 2] {
        job.run(&Options::default().with_parallelism(parallelism))?;
        assert!(results.take_sorted() == Vec::from_iter(expected.clone()));
    }
    Ok(())
}

#[test]
fn windows_are_exact_as_their_keys_and_panes_outgrow_the_tables_and_shrink_again() -> Result {
    // Few keys, then very many in one pane, then few in very many panes at once, and few again.
    let few = |times: std::ops::Range<i64>| times.map(|time| (time as u32 % 7, time));
    let crowd = (0..70_000).map(|key| (key, 1_000));
    let records =
        Vec::from_iter(few(0..1_000).chain(crowd).chain(few(1_000..21_000)).chain(few(21_000..40_000).step_by(3)));
    let mut expected = BTreeMap::new();
    for (key, start) in records.iter().flat_map(|&(key, time)| [0, 10].map(|back| (key, time / 10 * 10 - back))) {
        *expected.entry((key, start)).or_insert(0) += 1;
    }
    let results = Collected::new();
    let job = stream!({
        source(slices([records]).watermarks(|record| record.1, monotonous()))
            .key_by(|record| record.0)
            .window(sliding(millis(20), millis(10)))
            .aggregate(count())
            .map(|counted| ((counted.key, counted.window.start), counted.value))
            .sink(collect(&results));
    });
    job.run(&Options::default().with_parallelism(1))?;
    assert!(results.take_sorted() == Vec::from_iter(expected));
    Ok(())
}
