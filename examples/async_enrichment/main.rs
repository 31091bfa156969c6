//! Adds the customer's name to each order, from a service that is slow and sometimes busy.
//!
//!     cargo run --features async --example async_enrichment

use millstream::Result;
use millstream::asynchronous::Failed;
use millstream::prelude::*;
use millstream::runtime::Permanent;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    customer: usize,
}

#[derive(Debug, PartialEq, Serialize)]
struct NamedOrder {
    id: u32,
    customer: String,
}

/// Stands for the client of a database or a web service.
#[derive(Clone, Default)]
struct Directory {
    lookups: Arc<AtomicU32>,
}

impl Directory {
    async fn name_of(&self, customer: usize) -> Result<String> {
        let is_busy = self.lookups.fetch_add(1, Ordering::Relaxed) < 2;
        tokio::time::sleep(Duration::from_millis(20)).await;
        if is_busy {
            return Err("the directory is busy".into());
        }
        // Asking again would not help, which `Permanent` says.
        let unknown = || Permanent(format!("there is no customer {customer}").into()).into();
        ["Ada", "Grace", "Edsger"].get(customer).map(ToString::to_string).ok_or_else(unknown)
    }
}

fn with_names(directory: Directory) -> impl Fragment<Order, Two<NamedOrder, Failed<Order>>> {
    stream!(|orders: Stream<Order>| {
        orders.map_async(requests(100, seconds(30)).retry(3, millis(10)), |order| {
            let directory = directory.clone();
            async move { Ok(NamedOrder { id: order.id, customer: directory.name_of(order.customer).await? }) }
        })
    })
}

fn orders(count: u32) -> impl Source<Record = Order> {
    iter((0..count).map(|id| Order { id, customer: id as usize % 4 }))
}

fn main() -> ExitCode {
    let job = stream!({
        let (named, failed) = source(orders(12)).apply(with_names(Directory::default()));
        named.sink(stdout());
        failed.sink(stderr());
    });
    job.main()
}

#[test]
fn orders_keep_their_order_through_retries_and_unknown_customers_are_set_aside() {
    let (names, causes) = (Collected::new(), Collected::new());
    let job = stream!({
        let (named, failed) = source(orders(5)).apply(with_names(Directory::default()));
        named.map(|order| format!("{} {}", order.id, order.customer)).sink(collect(&names));
        failed.map(|failed| (failed.record.id, failed.cause.to_string())).sink(collect(&causes));
    });
    job.run(&Options::default()).unwrap();
    assert_eq!(names.take(), ["0 Ada", "1 Grace", "2 Edsger", "4 Ada"]);
    assert_eq!(causes.take(), [(3, "there is no customer 3".into())]);
}

#[test]
fn a_watermark_waits_for_the_order_before_it() -> Result {
    use millstream::testing::{Driver, Emitted};
    let (driver, orders, (named, _)) = Driver::start(with_names(Directory::default()))?;
    orders.push(Order { id: 7, customer: 1 }, 10);
    orders.watermark(10);

    // The calls take real time on tokio's threads, and the delays between them follow the driver's clock.
    let mut seen = Vec::new();
    for _ in 0..5_000 {
        seen.extend(named.elements()?);
        if seen.contains(&Emitted::Watermark(10)) {
            break;
        }
        driver.advance_clock(millis(1));
        std::thread::sleep(Duration::from_millis(2));
    }
    let order = NamedOrder { id: 7, customer: "Grace".into() };
    assert_eq!(seen, [Emitted::Record(order, Some(10)), Emitted::Watermark(10)]);
    Ok(())
}
