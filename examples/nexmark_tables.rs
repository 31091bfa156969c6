//! The queries of the Nexmark benchmark whose results change: joins with no time bound, and aggregates over them.
//!
//! It reads `person.jsonl`, `auction.jsonl` and `bid.jsonl` in a folder, and prints the changes of one query's result.
//! `bench/tables/nexmark.py` makes such files, and compares the results with DuckDB's.

use clap::Parser;
use millstream::fragment::{NoStream, Three};
use millstream::prelude::*;
use millstream::table::{self, ToTable};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::path::PathBuf;

#[derive(Parser)]
struct Arguments {
    /// The number of the query
    #[arg(long, value_parser = ["3", "4", "6", "9", "19", "20"])]
    query: String,
    /// The folder of the three files
    #[arg(long)]
    input: PathBuf,
    #[command(flatten)]
    job: Options,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Person {
    id: u64,
    name: String,
    city: String,
    state: String,
    time: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Auction {
    id: u64,
    seller: u64,
    category: u64,
    time: Timestamp,
    expires: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Bid {
    id: u64,
    auction: u64,
    price: u64,
    time: Timestamp,
}

/// The highest price wins, and among equal ones the earliest bid. The rest says what the bid is for.
type Offer = (u64, Reverse<(Timestamp, u64)>, u64, u64);

fn offer(bid: &Bid, auction: &Auction) -> Option<Offer> {
    let is_in_time = (auction.time..=auction.expires).contains(&bid.time);
    is_in_time.then_some((bid.price, Reverse((bid.time, bid.id)), auction.seller, auction.category))
}

fn query(number: &str) -> impl Fragment<Three<Person, Auction, Bid>, NoStream, EventTime> + use<> {
    let number = number.to_owned();
    stream!(|people: Stream<Person>, auctions: Stream<Auction>, bids: Stream<Bid>| {
        let people = people.to_table(|person| (person.id, Some(person)));
        let auctions = auctions.to_table(|auction| (auction.id, Some(auction)));
        let bids = bids.to_table(|bid| (bid.id, Some(bid))).group_by(|_, bid| bid.auction);
        if number == "3" {
            // Who sells in category 10, in three states.
            let local = people.filter(|_, person| ["OR", "ID", "CA"].contains(&&*person.state));
            auctions
                .filter(|_, auction| auction.category == 10)
                .group_by(|_, auction| auction.seller)
                .join(local, |_, person| (person.name.clone(), person.city.clone(), person.state.clone()))
                .changes()
                .sink(stdout());
        } else if number == "19" {
            // The ten highest bids of each auction.
            bids.aggregate(table::top_n(10, |bid| (bid.price, bid.id))).changes().sink(stdout());
        } else if number == "20" {
            // Each bid in category 10, with its auction.
            let wanted = auctions.filter(|_, auction| auction.category == 10);
            bids.join(wanted, |bid, auction| (bid.price, auction.id, auction.seller)).changes().sink(stdout());
        } else {
            let winners = bids
                .join(auctions, |bid, auction| Some((auction.id, offer(bid, auction)?)))
                .filter_map(|_, offer| offer)
                .group_by(|_, offer| offer.0)
                .aggregate(table::max(|offer| offer.1));
            if number == "9" {
                // The winning bid of each auction.
                winners.map(|_, (price, Reverse((_, bid)), ..)| (price, bid)).changes().sink(stdout());
            } else if number == "4" {
                // The mean winning price in each category.
                winners.group_by(|_, won| won.3).aggregate(table::mean(|won| won.0)).changes().sink(stdout());
            } else {
                // The mean of each seller's last ten winning prices.
                winners
                    .group_by(|_, won| won.2)
                    .aggregate(table::top_n(10, |won| (won.1.0, won.0)))
                    .map(|_, last| last.iter().map(|sale| sale.1).sum::<u64>() as f64 / last.len() as f64)
                    .changes()
                    .sink(stdout());
            }
        }
    })
}

fn main() -> ExitCode {
    let Arguments { query: number, input, job: options } = Arguments::parse();
    let job = stream!({
        let people = source(files::jsonl::<Person>(input.join("person.jsonl")).watermarks(|p| p.time, monotonous()));
        let auctions =
            source(files::jsonl::<Auction>(input.join("auction.jsonl")).watermarks(|a| a.time, monotonous()));
        let bids = source(files::jsonl::<Bid>(input.join("bid.jsonl")).watermarks(|b| b.time, monotonous()));
        (people, auctions, bids).apply(query(&number));
    });
    job.main_with(&options)
}
