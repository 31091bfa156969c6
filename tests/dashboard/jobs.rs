//! Jobs that never end, to be looked at.

use crate::support::{AWKWARD_NAME, Measuring};
use millstream::connectors::channel::Sender;
use millstream::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

/// A key and a time.
type Sale = (u64, Timestamp);

fn sale(number: u64) -> Sale {
    (number * number % 97, Span::from(SystemTime::UNIX_EPOCH.elapsed().unwrap()).as_millis())
}

fn sales() -> impl Source<Record = Sale> {
    iter_splits([0, 1].map(|first| (first..u64::MAX).step_by(2).map(sale)))
}

fn time(sale: &Sale) -> Timestamp {
    sale.1
}

pub fn three_tasks() -> Job {
    stream!({
        source(sales().watermarks(time, monotonous()))
            .name("orders")
            .filter(|(shop, _)| *shop > 3)
            .name("valid")
            .rebalance()
            .map(|sale| sale)
            .name("add-tax")
            .inspect(|_| std::thread::sleep(Duration::from_millis(1)))
            .name("fraud-check")
            .key_by(|(shop, _)| *shop)
            .window(tumbling(seconds(1)))
            .aggregate(count())
            .name("revenue")
            .sink(for_each(drop))
            .name("report");
    })
}

fn counts() -> impl Fragment<Sale, Sale, EventTime> {
    stream!(|sales: Stream<Sale>| {
        sales
            .key_by(|(key, _)| *key)
            .window(tumbling(seconds(1)))
            .aggregate(count())
            .map(|result| (result.key, result.window.end - 1))
    })
}

/// The second partition of `refunds` stays silent while the senders are kept.
pub fn twenty_tasks() -> (Vec<Sender<Sale>>, Job) {
    let (senders, refunds) = channels(2, 10);
    senders[0].send(sale(1)).unwrap();
    let job = stream!({
        let web = source(sales().watermarks(time, monotonous())).uid("web");
        let shops = source(sales().watermarks(time, monotonous())).uid("shops");
        let clicks = source(sales().watermarks(time, monotonous())).uid("clicks");
        let refunds = source(refunds.watermarks(time, monotonous())).uid("refunds");
        let orders = web.union(shops).name("orders").filter(|(key, _)| *key > 1).name("valid");
        let visits = clicks.apply(counts()).uid("visits");
        let returned = refunds.apply(counts()).uid("returned");
        let by_shop = orders.apply(counts()).uid("by-shop");
        let by_item = orders.apply(counts()).uid("by-item");
        let risky = orders.rebalance().filter(|(key, _)| key % 7 == 0).name("risky");
        let funnel = visits.union(by_item).name("funnel");
        let net = by_shop.union(returned).name("net");
        let alerts = risky.apply(counts()).uid("alerts");
        let regions = by_shop.map(|(key, time)| (key % 3, time)).name("region").apply(counts()).uid("regions");
        let trends = funnel.apply(counts()).uid("trends");
        net.rebalance().sink(for_each(drop)).uid("ledger");
        alerts.rebalance().sink(for_each(drop)).uid("pager");
        regions.rebalance().sink(for_each(drop)).uid("map");
        trends.rebalance().sink(for_each(drop)).uid("ranking");
        web.rebalance().sink(for_each(drop)).uid("archive");
    });
    (senders, job)
}

/// It fails once, and has metrics of its own.
pub fn awkward() -> Job {
    let has_failed = Arc::new(AtomicBool::new(false));
    stream!({
        source(sales().watermarks(time, monotonous()))
            .inspect(|_| assert!(has_failed.swap(true, Ordering::Relaxed), "<script>alert(2)</script>"))
            .inspect(|_| std::thread::sleep(Duration::from_millis(1)))
            .apply(counts())
            .map(|(_, time)| time % 20)
            .process(Measuring)
            .name(AWKWARD_NAME)
            .sink(for_each(drop));
    })
}
