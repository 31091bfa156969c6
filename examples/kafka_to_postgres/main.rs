//! Sums each product's orders by the minute, from a Kafka topic into a PostgreSQL table, exactly once.
//!
//!     psql "$DATABASE_URL" --file examples/kafka_to_postgres/schema.sql
//!     cargo run --features kafka,postgres --example kafka_to_postgres -- \
//!         --brokers localhost:9092 --checkpoint-dir state
//!
//! An order is `{"product": "tea", "cents": 450, "time": "2030-01-01T12:00:07Z"}`.

#[cfg(test)]
#[path = "../../tests/services/mod.rs"]
mod services;

// ANCHOR: program
use clap::Parser;
use millstream::connectors::{Secret, kafka, postgres};
use millstream::formats::Json;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Parser)]
struct Arguments {
    /// Kafka brokers, as host:port,host:port
    #[arg(long)]
    brokers: String,
    /// The topic of the orders
    #[arg(long, default_value = "orders")]
    topic: String,
    /// A PostgreSQL connection string
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database: Secret,
    /// Stop after the orders that are there now
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    job: Options,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    product: String,
    cents: i64,
    time: IsoTime,
}

#[derive(Serialize)]
struct Sales {
    product: String,
    minute: Option<IsoTime>,
    orders: u64,
    cents: i64,
}

fn sales(arguments: &Arguments) -> Job {
    let topic = kafka::cluster(&arguments.brokers).read(&arguments.topic, Json::<Order>::default());
    let topic = if arguments.once { topic.end_at(kafka::End::Latest) } else { topic };
    stream!({
        let (orders, unreadable) =
            try_source(topic.watermarks(|order| order.time, out_of_order(seconds(30)).idle_after(minutes(1))))
                .uid("orders");
        orders
            .key_by(|order| &order.product)
            .window(tumbling(minutes(1)))
            .aggregate((count(), sum(|order| order.cents)))
            .uid("sales")
            .map(|result| Sales {
                product: result.key,
                minute: IsoTime::from_millis(result.window.start),
                orders: result.value.0,
                cents: result.value.1,
            })
            .sink(
                postgres::table(&arguments.database, "sales")
                    .upsert(["product", "minute"])
                    .dead_letters("refused_sales"),
            )
            .uid("sales-table");
        unreadable.sink(postgres::table(&arguments.database, "unreadable_orders")).uid("unreadable-table");
    })
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    sales(&arguments).main_with(&arguments.job)
}
// ANCHOR_END: program

#[test]
fn orders_in_kafka_become_sales_in_postgres() {
    let order = |product: &str, cents: i64, time: &str| {
        serde_json::json!({"product": product, "cents": cents, "time": format!("2030-01-01T12:{time}Z")}).to_string()
    };
    let kafka = services::kafka::Kafka::with(&[("orders", 3)]);
    kafka.fill("orders", 0, [order("tea", 450, "00:07"), "{oops".into(), order("tea", 300, "05:00")]);
    kafka.fill("orders", 1, [order("jam", 200, "00:59"), order("tea", 50, "00:40"), order("gift", -5, "01:00")]);
    let (server, state) =
        (services::postgres::Postgres::with(include_str!("schema.sql")), tempfile::tempdir().unwrap());
    let arguments =
        Arguments::parse_from(["job", "--once", "--brokers", &kafka.address(), "--database", &server.url()]);
    sales(&arguments).run(&services::checkpointing(&state)).unwrap();
    assert_eq!(
        server.sql("SELECT product, minute::time, orders, cents FROM sales ORDER BY 1, 2"),
        "jam|12:00:00|1|200\ntea|12:00:00|2|500\ntea|12:05:00|1|300"
    );
    assert_eq!(
        server.sql("SELECT place ->> 'partition', place ->> 'offset', bytes FROM unreadable_orders"),
        r"orders/0|1|\x7b6f6f7073"
    );
    assert_eq!(server.sql("SELECT record::json ->> 'product' FROM refused_sales"), "gift");
}
