//! Writes a line for each telephone call, with its customer's total and longest call so far.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Call {
    id: u64,
    customer: u32,
    seconds: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Account {
    seconds: u64,
    /// Version 1 saved no such field.
    #[serde(default)]
    longest: u64,
}

#[derive(Serialize)]
struct Line {
    call: u64,
    customer: u32,
    total: u64,
    longest: u64,
}

fn main() -> ExitCode {
    let job = stream!({
        source(files::csv::<Call>("calls.csv"))
            .uid("calls")
            .key_by(|call| call.customer)
            .map_with_state(Account::default(), |account, call| {
                account.seconds += call.seconds;
                account.longest = account.longest.max(call.seconds);
                Line { call: call.id, customer: call.customer, total: account.seconds, longest: account.longest }
            })
            .uid("accounts")
            .sink(files::jsonl_dir("bills"))
            .uid("bills");
    });
    job.main()
}
