//! Closures inside the arguments of stages need no types. Each uses a field or a method, which rustc cannot put off.

use crate::on_workers;
use millstream::aggregate::{to_vec, top_n_by};
use millstream::prelude::*;
use millstream::testing::Driver;
use millstream::window::evictors::keep_near;
use millstream::window::triggers::on_delta;

type Sale = (char, i32);

#[test]
fn aggregates_know_their_records() -> Result {
    let (_, sales, output) = Driver::start(stream!(|sales: Stream<Sale>| {
        sales
            .key_by(|_| ())
            .count_window(3)
            .aggregate((
                folding(String::new(), |all, sale| all.push(sale.0), |all, other| all.push_str(other)),
                top_n_by(1, |a, b| a.0.cmp(&b.0)),
                top_n_by_key(1, |sale| sale.1),
                (min_by_key(|sale| sale.1), max_by_key(|sale| sale.0)),
                count_distinct(|sale| sale.0),
                to_vec(|sale| sale.1),
            ))
            .map(|result| result.value)
    }))?;
    [('a', 9), ('b', 2), ('a', 1)].into_iter().for_each(|sale| sales.push_untimed(sale));
    let extremes = (Some(('a', 1)), Some(('b', 2)));
    assert_eq!(output.records()?, [("aba".into(), vec![('b', 2)], vec![('a', 9)], extremes, 2, vec![9, 2, 1])]);
    Ok(())
}

#[test]
fn triggers_and_evictors_know_their_records() -> Result {
    let (_, sales, output) = Driver::start(stream!(|sales: Stream<Sale>| {
        sales
            .window_all(global())
            .trigger(on_delta(5, |first, sale| sale.1 - first.1))
            .evictor(keep_near(4, |sale, last| last.1 - sale.1))
            .aggregate(sum(|sale| sale.1))
            .map(|result| result.value)
    }))?;
    [0, 1, 4, 7].into_iter().for_each(|amount| sales.push_untimed(('a', amount)));
    assert_eq!(output.records()?, [11]);
    Ok(())
}

#[test]
fn sinks_know_their_records() -> Result {
    let (folder, (sender, seen)) = (tempfile::tempdir()?, std::sync::mpsc::channel());
    let job = stream!({
        let sales = source(iter([('a', 1)]));
        sales.sink(files::jsonl_dir(&folder).partition_by(|sale| sale.0));
        sales.sink(for_each(|sale| sender.send(sale.0).unwrap()));
    });
    on_workers(&job, || assert_eq!(seen.try_recv(), Ok('a')));
    assert!(folder.path().join("a").is_dir());
    Ok(())
}

#[test]
fn the_end_of_a_loop_knows_its_records() {
    let output = Collected::new();
    let job = stream!({
        let double = stream!(|sales: Stream<Sale>| sales.map(|sale| (sale.0, sale.1 * 2)));
        source(iter([('a', 3)])).iterate(until_all(|sale| sale.1 > 20).or_rounds(9), double).sink(collect(&output));
    });
    on_workers(&job, || assert_eq!(output.take(), [('a', 24)]));
}
