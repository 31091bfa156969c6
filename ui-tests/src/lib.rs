//! Records and fragments for the cases in `fail/` and `pass/`, which thus use them across a crate's boundary.

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

/// A record that can do everything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Click {
    /// When it happened.
    pub time: i64,
    /// Who clicked.
    pub user: String,
    /// On what.
    pub page: u32,
    /// What it cost.
    pub price: f64,
}

/// A record that can be neither cloned nor serialized.
pub struct Opaque;

/// Three clicks by two users, with no event time.
pub fn clicks() -> impl Source<Record = Click> {
    let click = |(time, user): (i64, &str)| Click { time, user: user.into(), page: 1, price: 0.5 };
    iter([(1, "ann"), (2, "bo"), (3, "ann")].map(click))
}

/// The same clicks, with event time.
pub fn timed_clicks() -> impl millstream::runtime::source::IntoSource<Record = Click, Time = EventTime> {
    clicks().watermarks(|click| click.time, monotonous())
}

/// Drops the clicks that cost less than `least`.
pub fn paid(least: f64) -> impl Fragment<Click, Click> {
    stream!(|clicks: Stream<Click>| clicks.filter(|click| click.price >= least))
}

/// Counts the clicks of each user in windows of `size`.
pub fn per_user(size: Span) -> impl Fragment<Click, (String, u64), EventTime> {
    stream!(|clicks: Stream<Click>| {
        clicks.key_by(|click| &click.user).window(tumbling(size)).aggregate(count()).map(|r| (r.key, r.value))
    })
}

/// Keeps the first click of each key.
pub fn first_of_key() -> impl Fragment<KeyedStream<Click, String>, Click> {
    stream!(|clicks: KeyedStream<Click, String>| clicks.dedup())
}
