//! Sets what each order cost when it was placed against what was paid for it within 15 minutes.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u64,
    product: String,
    time: IsoTime,
}

#[derive(Clone, Serialize, Deserialize)]
struct Price {
    product: String,
    cents: u64,
    time: IsoTime,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    order: u64,
    cents: u64,
    time: IsoTime,
}

#[derive(Clone, Serialize, Deserialize)]
struct Bill {
    order: u64,
    due: Option<u64>,
    paid: Option<u64>,
}

fn main() -> ExitCode {
    let job = stream!({
        let orders = source(files::csv::<Order>("orders.csv").watermarks(|order| order.time, monotonous()));
        let prices = source(files::csv::<Price>("prices.csv").watermarks(|price| price.time, monotonous()));
        let payments = source(files::csv::<Payment>("payments.csv").watermarks(|payment| payment.time, monotonous()));

        let bills =
            orders.key_by(|order| &order.product).as_of_join(prices.key_by(|price| &price.product), |order, price| {
                Bill { order: order.id, due: price.map(|price| price.cents), paid: None }
            });
        bills
            .key_by(|bill| bill.order)
            .interval_join(payments.key_by(|payment| payment.order), Span::ZERO..=minutes(15))
            .left_outer(|bill, payment| Bill { paid: payment.map(|payment| payment.cents), ..*bill })
            .sink(stdout());
    });
    job.main()
}
