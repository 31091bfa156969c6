//! Keeps the best seller of each category, and of the categories above it, as purchases come in.
//!
//!     cargo run --example best_sellers

use millstream::fragment::Two;
use millstream::iteration::{IterateLive, every};
use millstream::prelude::*;
use millstream::runtime::sink::Sink;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Purchase {
    product: String,
    category: String,
    units: u64,
    time: Timestamp,
}

/// A category, and the one that it is a part of.
type Parent = (String, String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Leader {
    category: String,
    product: String,
    units: u64,
}

fn best_sellers() -> impl Fragment<Two<Purchase, Parent>, Leader, EventTime> {
    stream!(|purchases: Stream<Purchase>, parents: Stream<Parent>| {
        purchases
            .key_by(|purchase| (&purchase.category, &purchase.product))
            .in_time_order()
            .key_by(|purchase| (&purchase.category, &purchase.product))
            .map_with_state(0, |units, purchase| {
                *units += purchase.units;
                Leader { category: purchase.category, product: purchase.product, units: *units }
            })
            .key_by(|leader| &leader.category)
            .iterate_live(
                parents.key_by(|parent| &parent.0),
                every(seconds(10)),
                // The name decides between equals, so that the order of arrival does not.
                |new, old| (new.units, &old.product) > (old.units, &new.product),
                |leader, parent| Some(Leader { category: parent.1.clone(), ..leader.clone() }),
            )
    })
}

fn job(sink: impl Sink<Leader>) -> Job {
    let parents = [("tea", "drinks"), ("coffee", "drinks")].map(|(own, parent)| (own.to_owned(), parent.to_owned()));
    let purchases =
        [("assam", "tea", 3, 1), ("mocha", "coffee", 2, 4), ("sencha", "tea", 1, 12), ("mocha", "coffee", 2, 25)];
    let purchases = purchases.map(|(product, category, units, second)| Purchase {
        product: product.into(),
        category: category.into(),
        units,
        time: second * 1000,
    });
    stream!({
        let purchases = source(iter(purchases).watermarks(|purchase| purchase.time, monotonous()));
        let parents = source(iter(parents).watermarks(|_| 0, monotonous()));
        (purchases, parents).apply(best_sellers()).sink(sink);
    })
}

fn main() -> ExitCode {
    job(stdout()).main()
}

#[test]
fn a_product_that_overtakes_another_leads_the_category_above_too() {
    let found = Collected::new();
    job(collect(&found)).run(&Options::default().with_parallelism(3)).unwrap();
    let mut leaders = Vec::from_iter(found.take().iter().map(|l| format!("{} {} {}", l.category, l.product, l.units)));
    leaders.sort();
    assert_eq!(leaders, ["coffee mocha 2", "coffee mocha 4", "drinks assam 3", "drinks mocha 4", "tea assam 3"]);
}
