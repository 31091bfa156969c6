//! Finds accounts that may have been taken over: three failed logins, a success and a payment, all within ten minutes.
//!
//!     cargo run --example account_takeover

use millstream::pattern::{MatchPattern, Pattern, Skip};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Action {
    FailedLogin,
    Login,
    Payment { cents: u64 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Event {
    account: u32,
    action: Action,
    time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Alert {
    account: u32,
    first_failure: Timestamp,
    login: Timestamp,
    payment: Timestamp,
}

fn alerts() -> impl Fragment<Event, Alert, EventTime> {
    stream!(|events: Stream<Event>| {
        // ANCHOR: rule
        let takeover = Pattern::begin("failures", |event: &Event| event.action == Action::FailedLogin)
            .times(3)
            .followed_by("login", |event| event.action == Action::Login)
            .followed_by("payment", |event| matches!(event.action, Action::Payment { .. }))
            .within(minutes(10))
            .skip(Skip::PastLast);
        events.key_by(|event| event.account).match_pattern(takeover).uid("takeovers").map(|found| {
            let (failures, login, payment) = found.parts;
            Alert { account: found.key, first_failure: failures[0].time, login: login.time, payment: payment.time }
        })
        // ANCHOR_END: rule
    })
}

/// Made-up events of 50 accounts, one every two seconds.
fn sample(count: i64) -> impl Iterator<Item = Event> + Clone {
    (0..count).map(|number| {
        let mut random = fastrand::Rng::with_seed(number.cast_unsigned());
        let action = match random.u8(0..4) {
            0 => Action::Login,
            1 => Action::Payment { cents: random.u64(100..100_000) },
            _ => Action::FailedLogin,
        };
        Event { account: random.u32(0..50), action, time: seconds(2 * number).as_millis() }
    })
}

fn main() -> ExitCode {
    let job = stream!({
        source(iter(sample(500)).watermarks(|event| event.time, out_of_order(seconds(10))))
            .apply(alerts())
            .sink(stdout());
    });
    job.main()
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream::simulator::{Simulator, same_records};

    /// The alerts for the events of one account, found by trying each start in turn.
    fn search(mut events: &[Event]) -> Vec<Alert> {
        let mut alerts = Vec::new();
        while let [first, rest @ ..] = events {
            let mut later = rest.iter().take_while(|event| event.time < first.time + minutes(10)).zip(1..);
            let mut find = |wanted: fn(Action) -> bool| later.find(|(event, _)| wanted(event.action));
            let is_failure = |action| action == Action::FailedLogin;
            let has_failed = is_failure(first.action) && find(is_failure).is_some() && find(is_failure).is_some();
            let login = find(|action| action == Action::Login);
            events = match (login, find(|action| matches!(action, Action::Payment { .. }))) {
                (Some((login, _)), Some((payment, read))) if has_failed => {
                    let (account, first_failure) = (first.account, first.time);
                    alerts.push(Alert { account, first_failure, login: login.time, payment: payment.time });
                    &rest[read..]
                }
                _ => rest,
            };
        }
        alerts
    }

    #[test]
    fn the_alerts_are_exact_through_crashes_and_rescaling() -> Result {
        const EVENTS: i64 = 1_500;
        let of_account = |account| search(&Vec::from_iter(sample(EVENTS).filter(|event| event.account == account)));
        let expected = Vec::from_iter((0..50).flat_map(of_account));
        assert!(expected.len() > 50, "{}", expected.len());
        let totals = Simulator::new(0..10).check(
            |output| {
                // Each account's events are spread over three splits, and so come out of order.
                let splits = (0..3).map(|first| sample(EVENTS).skip(first).step_by(3));
                stream!({
                    source(iter_splits(splits).watermarks(|event| event.time, monotonous()))
                        .apply(alerts())
                        .sink(output.sink());
                })
            },
            |_, committed| same_records(&expected, committed),
        )?;
        assert!(totals.restores > 0, "{totals:?}");
        Ok(())
    }
}
