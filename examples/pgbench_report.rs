//! Keeps a report on the tables of `pgbench` up to date, and never shows half of a transaction.
//!
//! ```sql
//! CREATE PUBLICATION millstream FOR TABLE pgbench_accounts, pgbench_branches;
//! CREATE TABLE branch_report (bid int PRIMARY KEY, accounts bigint, accounts_total bigint, highest int, balance int);
//! ```
//!
//! `cargo run --release --features postgres --example pgbench_report -- --database postgres://app@localhost/bench`

use clap::Parser;
use millstream::connectors::{Secret, postgres};
use millstream::prelude::*;
use millstream::table::{self, ToTable};
use serde::{Deserialize, Serialize};

#[derive(Parser)]
struct Arguments {
    /// A PostgreSQL connection string
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database: Secret,
    #[command(flatten)]
    job: Options,
}

// pgbench's columns allow NULL, which SQL's join and aggregates pass over.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Account {
    bid: Option<i32>,
    abalance: Option<i32>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Branch {
    bid: i32,
    bbalance: Option<i32>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Report {
    bid: i32,
    accounts: u64,
    accounts_total: Option<i64>,
    highest: Option<i32>,
    balance: Option<i32>,
}

impl Report {
    fn new(branch: &Branch, &(accounts, total, highest): &(u64, i64, Option<i32>)) -> Report {
        Report {
            bid: branch.bid,
            accounts,
            accounts_total: highest.and(Some(total)),
            highest,
            balance: branch.bbalance,
        }
    }
}

pub(crate) fn report(url: Secret) -> Job {
    // ANCHOR: report
    let mut database = postgres::replica(url.clone(), "millstream");
    let accounts = database.table::<i64, Account>("pgbench_accounts");
    let branches = database.table::<i32, Branch>("pgbench_branches");
    stream!({
        let log = source(database.log()).uid("log");
        let totals = log
            .read_table(accounts)
            .uid("accounts")
            .group_by(|_, account| account.bid)
            .aggregate((table::count(), table::sum(|a| a.abalance.map_or(0, i64::from)), table::max(|a| a.abalance)))
            .uid("totals");
        let report = log.read_table(branches).uid("branches").group_by(|bid, _| Some(*bid)).join(totals, Report::new);
        report.transactions().sink(postgres::table(url, "branch_report").mirror(["bid"])).uid("report");
    })
    // ANCHOR_END: report
}

fn main() -> ExitCode {
    let Arguments { database, job } = Arguments::parse();
    report(database).main_with(&job)
}
