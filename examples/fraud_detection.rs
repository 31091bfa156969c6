//! Finds stolen cards: a thief tries one with a tiny payment, and makes a large one within a minute.
//!
//!     cargo run --example fraud_detection

use millstream::prelude::*;
use serde::{Deserialize, Serialize};

const TINY_CENTS: u64 = 100;
const LARGE_CENTS: u64 = 50_000;

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    card: u32,
    cents: u64,
    time: Timestamp,
}

#[derive(Debug, PartialEq, Serialize)]
struct Alert {
    card: u32,
    trial_cents: u64,
    cents: u64,
}

#[derive(Clone)]
struct TrialThenLarge {
    within: Span,
}

impl TrialThenLarge {
    fn deadline(&self, trial: &Payment) -> Timestamp {
        trial.time.saturating_add(self.within.as_millis())
    }
}

impl KeyedProcess for TrialThenLarge {
    type Key = u32;
    type In = Payment;
    type Out = Alert;
    /// The card's last payment, while that was tiny and recent.
    type State = Payment;

    fn on_record(
        &self,
        payment: Payment,
        trial: &mut Option<Payment>,
        context: &mut KeyedContext<u32, Alert>,
    ) -> Result {
        // The watermark lags behind the records, so a trial may be too old although its timer has not fired.
        if let Some(trial) = trial.take()
            && payment.cents >= LARGE_CENTS
            && payment.time <= self.deadline(&trial)
        {
            context.emit(Alert { card: payment.card, trial_cents: trial.cents, cents: payment.cents });
        }
        if payment.cents < TINY_CENTS {
            context.event_timers().move_to(self.deadline(&payment));
            *trial = Some(payment);
        } else {
            context.event_timers().cancel();
        }
        Ok(())
    }

    /// A key with no state and no timer takes no memory.
    fn on_timer(&self, _: Timer, trial: &mut Option<Payment>, _: &mut KeyedContext<u32, Alert>) -> Result {
        *trial = None;
        Ok(())
    }
}

fn alerts() -> impl Fragment<Payment, Alert, EventTime> {
    stream!(|payments: Stream<Payment>| {
        // The rule is about what follows what, so each card's payments are put in order first.
        let ordered = payments.key_by(|p| p.card).in_time_order().uid("order");
        ordered.key_by(|p| p.card).process(TrialThenLarge { within: minutes(1) }).uid("trials")
    })
}

fn payment(card: u32, cents: u64, second: i64) -> Payment {
    Payment { card, cents, time: seconds(second).as_millis() }
}

fn main() -> ExitCode {
    let sample = [payment(1, 50, 0), payment(2, 20, 5), payment(1, 89_900, 30), payment(2, 75_000, 600)];
    let job = stream!({
        source(iter(sample).watermarks(|p| p.time, out_of_order(seconds(10)))).apply(alerts()).sink(stdout());
    });
    job.main()
}

#[test]
fn only_a_large_payment_directly_and_soon_after_a_tiny_one_is_reported() -> Result {
    let (driver, payments, output) = millstream::testing::Driver::start(alerts())?;
    let out_of_order = [payment(1, 60_000, 30), payment(1, 50, 1)];
    let too_slow = [payment(2, 50, 1), payment(2, 60_000, 62)];
    let interrupted = [payment(3, 50, 1), payment(3, 900, 2), payment(3, 60_000, 3)];
    for payment in [&out_of_order[..], &too_slow, &interrupted, &[payment(4, 50, 100)]].concat() {
        payments.push(payment.clone(), payment.time);
    }
    payments.watermark(minutes(2).as_millis());
    assert_eq!(output.records()?, [Alert { card: 1, trial_cents: 50, cents: 60_000 }]);

    // Card 4 is remembered for a minute.
    assert_eq!(driver.stats().keys, 1);
    payments.watermark(seconds(160).as_millis());
    assert_eq!(driver.stats().keys, 0);
    Ok(())
}
