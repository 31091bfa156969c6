//! A job with one slow stage. The monitor shows HIGH before it, and names it. It runs until it is interrupted.
//!
//!     cargo run --example slow_stage -- --parallelism 2 --ui 8081

use clap::Parser;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    shop: u64,
    cents: u64,
    time: Timestamp,
}

fn order(number: u64) -> Order {
    let time = Span::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).as_millis();
    Order { shop: number * number % 97, cents: number * 7919 % 20_000, time }
}

/// Stands for a blocking call to a service, which belongs in `map_async`.
fn check_for_fraud(order: Order) -> Order {
    std::thread::sleep(Duration::from_millis(1));
    order
}

fn job() -> Job {
    let orders = iter_splits([0, 1].map(|first| (first..u64::MAX).step_by(2).map(order)));
    stream!({
        source(orders.watermarks(|order| order.time, out_of_order(millis(100))))
            .name("orders")
            .filter(|order| order.cents >= 100)
            .name("not-trivial")
            .rebalance()
            .map(|order| Order { cents: order.cents * 119 / 100, ..order })
            .name("add-tax")
            .map(check_for_fraud)
            .name("fraud-check")
            .key_by(|order| order.shop)
            .window(tumbling(seconds(1)))
            .aggregate(sum(|order: &Order| order.cents))
            .name("revenue")
            .sink(for_each(drop))
            .name("report");
    })
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let mut options = Flags::parse().options;
    options.buffer_bytes.get_or_insert(32 << 10);
    options.monitor.on_back_pressure(|verdict| println!("{verdict}\n"));
    job().main_with(&options)
}

#[test]
fn the_task_before_the_slow_stage_is_high_and_the_stage_is_named_with_its_line() {
    use millstream::metrics::Level::{High, Ok};

    let line = 1 + include_str!("slow_stage.rs").lines().position(|line| line.contains(".map(check_for")).unwrap();
    // One worker fuses the whole job into one task, which nothing can block.
    for (parallelism, levels) in [(2, &[High, Ok, Ok][..]), (1, &[Ok])] {
        let (mut options, (tell, verdicts)) =
            (Options::default().with_parallelism(parallelism), std::sync::mpsc::channel());
        (options.buffer_bytes, options.monitor.backpressure_delay) = (Some(4096), Some(millis(5)));
        options.monitor.backpressure_refresh = Some(Span::ZERO);
        options.monitor.on_back_pressure(move |verdict| _ = tell.send(verdict.clone()));
        let _running = job().spawn(&options);
        // The first round includes the time in which the buffers fill.
        let [_, verdict] = [(); 2].map(|()| verdicts.recv_timeout(Duration::from_secs(120)).unwrap());
        assert_eq!(Vec::from_iter(verdict.tasks.iter().map(|task| task.level)), levels, "{verdict}");
        let named = format!("fraud-check (examples/slow_stage.rs:{line}) is the bottleneck");
        assert!(verdict.to_string().contains(&named), "{verdict}");
    }
}
