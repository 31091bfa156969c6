use crate::error_of;
use millstream::prelude::*;
use millstream::testing::{Driver, Emitted};
use std::collections::BTreeMap;

#[test]
fn co_map_and_co_flat_map_handle_each_side_with_its_own_function() -> Result {
    let (_, (numbers, texts), (mapped, expanded)) =
        Driver::start(stream!(|numbers: Stream<u8>, texts: Stream<String>| {
            let mapped = numbers.connect(texts).co_map(usize::from, |text| text.len());
            let expanded = numbers.connect(texts).co_flat_map(|n| 0..n, |text| text.into_bytes());
            (mapped, expanded)
        }))?;
    numbers.push_untimed(2);
    texts.push_untimed("abc".into());
    assert_eq!((mapped.records()?, expanded.records()?), (vec![2, 3], vec![0, 1, b'a', b'b', b'c']));
    Ok(())
}

enum Movement {
    Deposit(u32),
    Withdrawal(u32),
    Closure,
}

impl From<(char, u32)> for Movement {
    fn from((_, amount): (char, u32)) -> Movement {
        Movement::Deposit(amount)
    }
}

impl From<(u32, char)> for Movement {
    fn from((amount, _): (u32, char)) -> Movement {
        Movement::Withdrawal(amount)
    }
}

impl From<char> for Movement {
    fn from(_: char) -> Movement {
        Movement::Closure
    }
}

#[derive(Clone)]
struct Account;

impl KeyedProcess for Account {
    type Key = char;
    type In = Movement;
    type Out = (char, u32);
    type State = u32;

    fn on_record(
        &self,
        movement: Movement,
        balance: &mut Option<u32>,
        context: &mut KeyedContext<char, (char, u32)>,
    ) -> Result {
        let account = *context.key();
        match movement {
            Movement::Deposit(amount) => *balance.get_or_insert(0) += amount,
            Movement::Withdrawal(amount) => *balance.get_or_insert(0) -= amount,
            Movement::Closure => context.emit((account, balance.take().unwrap_or(0))),
        }
        Ok(())
    }
}

#[test]
fn one_stage_reads_three_types_and_follows_the_slowest() -> Result {
    let accounts = stream!(|deposits: Stream<(char, u32), EventTime>,
                            withdrawals: Stream<(u32, char)>,
                            closures: Stream<char>| {
        deposits
            .key_by(|d| d.0)
            .connect(withdrawals.key_by(|w| w.1), closures.key_by(|account| *account))
            .process(Account)
    });
    let (driver, (deposits, withdrawals, closures), output) = Driver::start(accounts)?;
    deposits.push(('a', 10), 1);
    deposits.push(('b', 1), 1);
    withdrawals.push((3, 'a'), 2);
    closures.push('a', 3);
    deposits.watermark(30);
    withdrawals.watermark(10);
    closures.watermark(20);
    assert_eq!(output.elements()?, [Emitted::Record(('a', 7), Some(3)), Emitted::Watermark(10)]);
    assert_eq!(driver.stats().keys, 1);
    Ok(())
}

/// Emits each key whose total is above a limit: when it gets there, and when a new limit is below it.
#[derive(Clone)]
struct OverLimit;

impl BroadcastProcess for OverLimit {
    type Key = char;
    type In = (char, u32);
    type Broadcast = u32;
    type Out = char;
    type State = u32;
    type Shared = Option<u32>;

    fn on_record(
        &self,
        sale: (char, u32),
        total: &mut Option<u32>,
        limit: &Option<u32>,
        context: &mut KeyedContext<char, char>,
    ) -> Result {
        *total.get_or_insert(0) += sale.1;
        self.on_visit(&0, total, limit, context)
    }

    fn on_broadcast(&self, new: &u32, limit: &mut Option<u32>, _: &mut Context<char>) -> Result<Visit> {
        *limit = Some(*new);
        Ok(Visit::AllKeys)
    }

    fn on_visit(
        &self,
        _: &u32,
        total: &mut Option<u32>,
        limit: &Option<u32>,
        context: &mut KeyedContext<char, char>,
    ) -> Result {
        let key = *context.key();
        total.take_if(|total| limit.is_some_and(|limit| *total > limit)).into_iter().for_each(|_| context.emit(key));
        Ok(())
    }
}

#[test]
fn broadcast_state_reaches_every_key_and_holds_no_watermark_back() -> Result {
    let over_limit = stream!(|sales: Stream<(char, u32), EventTime>, limits: WithTime<u32, Untimed>| {
        sales.key_by(|sale| sale.0).connect(limits.broadcast()).co_process(OverLimit)
    });
    let (driver, (sales, limits), output) = Driver::setup().with_parallelism(3).with_checkpoints().start(over_limit)?;
    ('a'..='z').zip(1..).for_each(|sale| sales.push(sale, 0));
    (0..3).for_each(|channel| sales.channel(channel).watermark(50));
    assert_eq!(output.elements()?, [Emitted::Watermark(50)]);

    limits.push_untimed(20);
    let mut visited = output.stamped_records()?;
    visited.sort();
    assert_eq!(visited, Vec::from_iter(('u'..='z').map(|key| (key, Some(51)))));

    driver.crash_and_restore()?;
    sales.push(('t', 1), 60);
    assert_eq!((output.records()?, driver.stats().keys), (vec!['t'], 19));
    Ok(())
}

#[test]
fn a_stream_that_is_loaded_first_is_whole_before_the_first_record() -> Result {
    let named = stream!(|ids: Stream<u8, EventTime>, names: Stream<(u8, char)>| {
        ids.connect(names.broadcast().load_first()).enrich(
            BTreeMap::new(),
            |table, entry| table.extend([entry]),
            |table, id| table.get(&id).copied(),
        )
    });
    let (_, (ids, names), output) = Driver::start(named)?;
    ids.push(2, 5);
    ids.watermark(5);
    names.push((1, 'a'), 0);
    names.push((2, 'b'), 0);
    assert_eq!(output.elements()?, []);
    names.end();
    assert_eq!(output.elements()?, [Emitted::Record(Some('b'), Some(5)), Emitted::Watermark(5)]);
    Ok(())
}

#[test]
fn loading_first_from_the_source_of_the_other_input_is_refused() {
    let stuck = stream!(|ids: Stream<u8>| ids.connect(ids.broadcast().load_first()).co_map(|id| id, |id| id));
    assert!(error_of(Driver::start(stuck)).contains("also feeds the other"));
}

#[test]
fn loading_every_input_first_is_refused() {
    let timeless = stream!(|a: Stream<u8, EventTime>, b: Stream<u8>| a.load_first().union(b.load_first()));
    assert!(error_of(Driver::start(timeless)).contains("every input has `load_first`"));
}

#[test]
fn a_visit_before_the_first_watermark_or_after_the_last_emits_at_the_time_of_the_last_record() -> Result {
    let over_limit = stream!(|sales: Stream<(char, u32), EventTime>, limits: WithTime<u32, Untimed>| {
        sales.key_by(|sale| sale.0).connect(limits.broadcast()).co_process(OverLimit)
    });
    let (_, (sales, limits), output) = Driver::start(over_limit)?;
    sales.push(('a', 9), 100);
    limits.push_untimed(5);
    sales.push(('b', 3), 200);
    sales.end();
    limits.push_untimed(1);
    assert_eq!(output.stamped_records()?, [('a', Some(100)), ('b', Some(200))]);
    Ok(())
}
