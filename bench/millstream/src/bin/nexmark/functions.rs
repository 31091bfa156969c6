//! The records and process functions of the queries.

use millstream::prelude::*;
use peers_contract::{Event, INACTIVITY};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Person {
    pub id: u32,
    pub name: u32,
    pub city: u32,
    pub state: u16,
}

impl Person {
    pub fn of(event: Event) -> Option<Person> {
        let Event::Person { id, name, city, state, .. } = event else { return None };
        Some(Person { id, name, city, state })
    }

    fn selling(self, auction: u32) -> [i64; 4] {
        [self.name.into(), self.city.into(), self.state.into(), auction.into()]
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Auction {
    pub id: u32,
    pub seller: u32,
    pub category: u32,
}

impl Auction {
    pub fn of(event: Event) -> Option<Auction> {
        let Event::Auction { id, seller, category, .. } = event else { return None };
        Some(Auction { id, seller, category })
    }
}

/// Joins each auction to its seller, whichever comes first.
#[derive(Clone)]
pub struct SellerJoin;

#[derive(Default, Serialize, Deserialize)]
pub struct Seller {
    person: Option<Person>,
    waiting: Vec<u32>,
}

impl CoProcess for SellerJoin {
    type Key = u32;
    type Left = Person;
    type Right = Auction;
    type Out = [i64; 4];
    type State = Seller;

    fn on_left(
        &self,
        person: Person,
        seller: &mut Option<Seller>,
        context: &mut KeyedContext<u32, [i64; 4]>,
    ) -> Result {
        let seller = seller.get_or_insert_default();
        seller.person = Some(person);
        std::mem::take(&mut seller.waiting).into_iter().for_each(|auction| context.emit(person.selling(auction)));
        Ok(())
    }

    fn on_right(
        &self,
        auction: Auction,
        seller: &mut Option<Seller>,
        context: &mut KeyedContext<u32, [i64; 4]>,
    ) -> Result {
        match seller.get_or_insert_default() {
            Seller { person: Some(person), .. } => context.emit(person.selling(auction.id)),
            Seller { waiting, .. } => waiting.push(auction.id),
        }
        Ok(())
    }
}

/// Sums an auction up once it has had no bid for a while.
#[derive(Clone)]
pub struct AuctionActivity;

#[derive(Default, Serialize, Deserialize)]
pub struct Activity {
    bids: u32,
    top_price: u32,
}

impl KeyedProcess for AuctionActivity {
    type Key = u32;
    /// An auction and a price.
    type In = (u32, u32);
    type Out = [i64; 4];
    type State = Activity;

    #[inline]
    fn on_record(
        &self,
        (_, price): (u32, u32),
        activity: &mut Option<Activity>,
        context: &mut KeyedContext<u32, [i64; 4]>,
    ) -> Result {
        let activity = activity.get_or_insert_default();
        activity.bids += 1;
        activity.top_price = activity.top_price.max(price);
        context.event_timers().postpone_to(context.event_time()? + INACTIVITY);
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        activity: &mut Option<Activity>,
        context: &mut KeyedContext<u32, [i64; 4]>,
    ) -> Result {
        if let Some(Activity { bids, top_price }) = activity.take() {
            let auction = *context.key();
            context.emit([auction.into(), bids.into(), top_price.into(), timer.time]);
        }
        Ok(())
    }
}
