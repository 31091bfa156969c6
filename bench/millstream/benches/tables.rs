//! A join and an aggregate over a million rows and a stream of updates, beside differential-dataflow, on one worker:
//! `cargo bench --manifest-path bench/Cargo.toml --bench tables -- [MILLIONS_OF_ROWS] [MILLIONS_OF_UPDATES]`.
//!
//! Orders are joined with their customers, and counted and summed by the customer's region. One update in a hundred
//! moves a customer, and the others change an order. Both engines are given only the new row, as a database's log gives
//! it. For differential-dataflow the old one is kept in a vector, which is the cheapest way. Each run is a process.

mod support;

use differential_dataflow::input::Input;
use differential_dataflow::operators::count::CountTotal;
use millstream::prelude::*;
use millstream::table::{self, Change, ToTable};
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

const ORDERS_PER_CUSTOMER: u64 = 10;
const REGIONS: u64 = 1000;
/// The updates that differential-dataflow is given before it is asked for the results. It is a step of millstream's.
const BATCH: u64 = 4096;
const REPEATS: usize = 3;

/// It depends on every version of every result, and on its timestamp.
static CHECKSUM: AtomicI64 = AtomicI64::new(0);

fn tally(region: u32, (count, sum): (i64, i64), time: i64, weight: i64) {
    let hash = mix(mix(u64::from(region) << 40 ^ count as u64) ^ sum as u64 ^ (time as u64) << 40);
    CHECKSUM.fetch_add((hash as i64).wrapping_mul(weight), Relaxed);
}

fn mix(number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes())
}

#[derive(Clone, Copy)]
enum Update {
    /// Its id, its customer and its cents.
    Order(u32, u32, i64),
    /// Its id and its region.
    Customer(u32, u32),
}

fn updates(rows: u64, count: u64, per_timestamp: u64) -> impl Iterator<Item = (i64, Update)> + Clone + Send + Sync {
    let customers = rows / ORDERS_PER_CUSTOMER;
    (0..customers + rows + count).map(move |number| {
        let (random, more) = (mix(number), mix(!number));
        let order = |id| Update::Order(id as u32, (more % customers) as u32, (more >> 54) as i64);
        let customer = |id| Update::Customer(id as u32, (more % REGIONS) as u32);
        match number.checked_sub(customers + rows) {
            None if number < customers => (0, customer(number)),
            None => (0, order(number - customers)),
            Some(later) if later % 100 == 0 => (1 + (later / per_timestamp) as i64, customer(random % customers)),
            Some(later) => (1 + (later / per_timestamp) as i64, order(random % rows)),
        }
    })
}

fn millstream(input: impl Iterator<Item = (i64, Update)> + Clone + Send + Sync + 'static) -> Result {
    let job = stream!({
        let (orders, customers) =
            source(iter(input).watermarks(|update| update.0, monotonous())).split_map(|(_, update)| match update {
                Update::Order(id, customer, cents) => Either::Left((id, Some((customer, cents)))),
                Update::Customer(id, region) => Either::Right((id, Some(region))),
            });
        orders
            .to_table(|order| order)
            .group_by(|_, order| order.0)
            .join(customers.to_table(|customer| customer), |order, region| (*region, order.1))
            .group_by(|_, sale| sale.0)
            .aggregate((table::count(), table::sum(|sale| sale.1)))
            .changes()
            .with_timestamp()
            .sink(for_each(|(change, time): (Change<u32, (u64, i64)>, Timestamp)| {
                let (region, old, new) = change.into_parts();
                for (row, weight) in [(old, -1), (new, 1)] {
                    row.inspect(|&(count, sum)| tally(region, (count as i64, sum), time, weight));
                }
            }));
    });
    job.run(&Options::default().with_parallelism(1))?;
    Ok(())
}

fn differential(input: impl Iterator<Item = (i64, Update)> + Send + Sync + 'static) {
    timely::execute_directly(move |worker| {
        let (mut orders, mut customers, probe) = worker.dataflow::<i64, _, _>(|scope| {
            let (order_input, orders) = scope.new_collection::<(u32, (u32, i64)), i64>();
            let (customer_input, customers) = scope.new_collection::<(u32, u32), i64>();
            let (probe, _) = orders
                .join_map(customers, |_, order, region| (*region, order.1))
                .explode(|(region, cents)| Some((region, (1i64, cents))))
                .count_total()
                .inspect(|((region, totals), time, weight)| tally(*region, *totals, *time, *weight as i64))
                .probe();
            (order_input, customer_input, probe)
        });
        let (mut old_orders, mut old_regions) = (Vec::new(), Vec::new());
        for ((time, update), number) in input.zip(1u64..) {
            orders.advance_to(time);
            customers.advance_to(time);
            match update {
                Update::Order(id, customer, cents) => {
                    if let Some((customer, cents)) = replace(&mut old_orders, id, (customer, cents)) {
                        orders.update((customer, (id, cents)), -1);
                    }
                    orders.update((customer, (id, cents)), 1);
                }
                Update::Customer(id, region) => {
                    replace(&mut old_regions, id, region).inspect(|&old| customers.update((id, old), -1));
                    customers.update((id, region), 1);
                }
            }
            if number % BATCH == 0 {
                orders.flush();
                customers.flush();
                worker.step();
                worker.step_while(|| probe.less_than(&time));
            }
        }
    });
}

/// New ids come in order.
fn replace<T>(rows: &mut Vec<T>, id: u32, row: T) -> Option<T> {
    match rows.get_mut(id as usize) {
        Some(old) => Some(std::mem::replace(old, row)),
        None => {
            rows.push(row);
            None
        }
    }
}

fn main() -> Result {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let argument = |place: usize, default| arguments.get(place).map_or(default, String::as_str);
    if let [rows, count, per_timestamp, engine] = &arguments[..] {
        let millions = |text: &str| text.parse::<f64>().map(|millions| (millions * 1e6) as u64);
        let (input, started) = (updates(millions(rows)?, millions(count)?, per_timestamp.parse()?), Instant::now());
        if engine == "millstream" {
            millstream(input)?
        } else {
            differential(input)
        }
        println!("{} {} {}", started.elapsed().as_secs_f64(), support::memory_mb("VmHWM:")?, CHECKSUM.load(Relaxed));
        return Ok(());
    }
    println!("| Updates a timestamp | differential-dataflow | millstream | Speed against it | Its peak MB | Peak MB |");
    for per_timestamp in ["1", "100", "10000"] {
        let mut runs = [Vec::new(), Vec::new()];
        for (engine, place) in [("differential", 0), ("millstream", 1)].repeat(REPEATS) {
            let run = Command::new(std::env::current_exe()?)
                .args([argument(0, "1"), argument(1, "3"), per_timestamp, engine])
                .output()?;
            let text = String::from_utf8(run.stdout)?;
            let [seconds, peak, checksum] = Vec::from_iter(text.split_whitespace())[..] else {
                return Err(String::from_utf8(run.stderr)?.into());
            };
            runs[place].push((seconds.parse::<f64>()?, peak.parse::<f64>()?, checksum.to_owned()));
        }
        if runs.iter().flatten().any(|run| run.2 != runs[0][0].2) {
            return Err(format!("the results differ: {runs:?}").into());
        }
        let [(theirs, their_peak, _), (ours, peak, _)] = runs.map(|mut runs| {
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            runs.swap_remove(REPEATS / 2)
        });
        println!(
            "| {per_timestamp} | {theirs:.2} s | {ours:.2} s | {:.2} | {their_peak:.0} | {peak:.0} |",
            theirs / ours
        );
    }
    Ok(())
}
