//! The records of the two inputs: events in memory, and the lines of JSON files.

use millstream::CompactString;
use millstream::prelude::*;
use peers_contract::{Event, state_code, text_code};
use serde::Deserialize;

pub trait AsEvent: Send + 'static {
    fn time(&self) -> Timestamp;
    fn event(self) -> Event;
}

impl AsEvent for Event {
    #[inline]
    fn time(&self) -> Timestamp {
        Event::time(self)
    }

    #[inline]
    fn event(self) -> Event {
        self
    }
}

#[derive(Deserialize)]
#[serde(from = "CompactString")]
pub struct Name(u32);

impl From<CompactString> for Name {
    fn from(text: CompactString) -> Name {
        Name(text_code(&text))
    }
}

#[derive(Deserialize)]
#[serde(from = "CompactString")]
pub struct State(u16);

impl From<CompactString> for State {
    fn from(text: CompactString) -> State {
        State(state_code(&text))
    }
}

/// The fields that the peers read too.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    Person { id: u32, name: Name, city: Name, state: State, time: i64 },
    Auction { id: u32, seller: u32, category: u32, time: i64 },
    Bid { auction: u32, bidder: u32, price: u32, time: i64 },
}

impl AsEvent for Line {
    fn time(&self) -> Timestamp {
        let (Line::Person { time, .. } | Line::Auction { time, .. } | Line::Bid { time, .. }) = self;
        *time
    }

    fn event(self) -> Event {
        match self {
            Line::Person { id, name, city, state, time } => {
                Event::Person { id, name: name.0, city: city.0, state: state.0, time }
            }
            Line::Auction { id, seller, category, time } => Event::Auction { id, seller, category, time },
            Line::Bid { auction, bidder, price, time } => Event::Bid { auction, bidder, price, time },
        }
    }
}
