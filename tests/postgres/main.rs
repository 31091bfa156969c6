//! The PostgreSQL sink, against a real server.

mod connections;
mod recovery;
mod released;
mod replica;
mod rows;
#[path = "../services/mod.rs"]
mod services;

use millstream::connectors::postgres;
use millstream::prelude::*;
use serde::Serialize;

#[derive(Clone, Serialize)]
struct Number {
    n: u32,
}

const NUMBERS: &str = "CREATE TABLE numbers (n int)";

fn writing<T: Serialize + Clone + Send + Sync + 'static>(
    records: impl IntoIterator<Item = T>,
    table: postgres::Table,
) -> Job {
    let records = Vec::from_iter(records);
    stream!({
        source(iter(records)).sink(table);
    })
}

fn numbers(count: u32, table: postgres::Table) -> Job {
    writing((0..count).map(|n| Number { n }), table)
}

/// A job that writes the numbers that it is sent.
fn fed(table: postgres::Table) -> (channel::Sender<u32>, Job) {
    let (sender, input) = channel(16);
    let job = stream!({
        source(input).map(|n| Number { n }).sink(table);
    });
    (sender, job)
}

#[track_caller]
fn assert_each_once(server: &services::postgres::Postgres, count: u32) {
    let found = server.sql("SELECT count(*), count(DISTINCT n), min(n), max(n) FROM numbers");
    assert_eq!(found, format!("{count}|{count}|0|{}", count - 1));
}
