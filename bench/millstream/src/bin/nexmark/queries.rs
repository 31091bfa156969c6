//! One fragment for each query.

use crate::functions::{Auction, AuctionActivity, Person, SellerJoin};
use millstream::aggregate::all_max_by_key;
use millstream::prelude::*;
use millstream::runtime::source::{OutOfOrder, Watermarks};
use peers_contract::{Bid, Event, SESSION_GAP, SLIDE, WATERMARK_DELAY, WINDOW, state_code, text_code};

/// A worker that gets 2 s ahead in event time waits for the others, which bounds the state.
pub fn watermarks() -> Watermarks<OutOfOrder> {
    out_of_order(millis(WATERMARK_DELAY)).aligned("events", seconds(2))
}

/// Currency conversion.
pub fn q1() -> impl Fragment<Event, [i64; 4]> {
    stream!(|events: Stream<Event>| {
        events
            .filter_map(Event::bid)
            .map(|bid| [bid.auction.into(), bid.bidder.into(), i64::from(bid.price) * 908 / 1000, bid.time])
    })
}

/// Selection.
pub fn q2() -> impl Fragment<Event, [i64; 2]> {
    stream!(|events: Stream<Event>| {
        events
            .filter_map(Event::bid)
            .filter(|bid| bid.auction % 123 == 0)
            .map(|bid| [bid.auction.into(), bid.price.into()])
    })
}

/// Local item suggestion.
pub fn q3() -> impl Fragment<Event, [i64; 4]> {
    const STATES: [u16; 3] = [state_code("or"), state_code("id"), state_code("ca")];
    stream!(|events: Stream<Event>| {
        let events = events.filter(|event| event.bid().is_none());
        let sellers = events.filter_map(Person::of).filter(|person| STATES.contains(&person.state));
        let auctions = events.filter_map(Auction::of).filter(|auction| auction.category == 10);
        sellers.key_by(|person| person.id).connect(auctions.key_by(|auction| auction.seller)).co_process(SellerJoin)
    })
}

/// Hot items.
pub fn q5() -> impl Fragment<Event, [i64; 3], EventTime> {
    stream!(|events: Stream<Event>| {
        events
            .filter_map(Event::bid)
            .key_by(|bid| bid.auction)
            .window(sliding(millis(WINDOW), millis(SLIDE)))
            .aggregate(count())
            .map(|bids| (bids.key, bids.value))
            .window_all(tumbling(millis(SLIDE)))
            .aggregate(all_max_by_key(|&(_, bids)| bids))
            .flat_map(|hot| {
                hot.value.into_iter().map(move |(auction, bids)| [hot.window.end, auction.into(), bids as i64])
            })
    })
}

/// Highest bid.
pub fn q7() -> impl Fragment<Event, [i64; 5], EventTime> {
    stream!(|events: Stream<Event>| {
        events
            .filter_map(Event::bid)
            .window_all(tumbling(millis(WINDOW)))
            .aggregate(all_max_by_key(|bid| bid.price))
            .flat_map(|top| {
                let row =
                    move |bid: Bid| [top.window.end, bid.auction.into(), bid.bidder.into(), bid.price.into(), bid.time];
                top.value.into_iter().map(row)
            })
    })
}

/// New users who sell.
pub fn q8() -> impl Fragment<Event, [i64; 3], EventTime> {
    stream!(|events: Stream<Event>| {
        let events = events.filter(|event| event.bid().is_none());
        let persons = events.filter_map(Person::of).key_by(|person| person.id);
        let auctions = events.filter_map(Auction::of).key_by(|auction| auction.seller);
        persons
            .window_join(auctions, tumbling(millis(WINDOW)))
            .co_group(|persons, auctions| persons.first().filter(|_| !auctions.is_empty()).map(|person| person.name))
            .filter_map(|seller| Some([seller.key.into(), seller.value?.into(), seller.window.start]))
    })
}

/// User sessions.
pub fn q11() -> impl Fragment<Event, [i64; 4], EventTime> {
    stream!(|events: Stream<Event>| {
        events
            .filter_map(Event::bid)
            .map(|bid| bid.bidder)
            .key_by(|bidder| *bidder)
            .window(session(millis(SESSION_GAP)))
            .aggregate(count())
            .map(|bids| [bids.key.into(), bids.value as i64, bids.window.start, bids.window.end])
    })
}

/// Auctions that have gone quiet.
pub fn timers() -> impl Fragment<Event, [i64; 4], EventTime> {
    stream!(|events: Stream<Event>| {
        events.filter_map(Event::bid).map(|bid| (bid.auction, bid.price)).key_by(|bid| bid.0).process(AuctionActivity)
    })
}

/// The running count of each word.
pub fn wordcount() -> impl Fragment<&'static str, [i64; 2]> {
    stream!(|lines: Stream<&'static str>| {
        lines.flat_map(|line| line.split_ascii_whitespace().map(String::from)).key_by(|word| word).map_with_state(
            (0, 0),
            |(code, seen): &mut (u32, u32), word| {
                if *seen == 0 {
                    *code = text_code(&word);
                }
                *seen += 1;
                [(*code).into(), (*seen).into()]
            },
        )
    })
}
