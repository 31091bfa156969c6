//! Three patterns over 100,000 keys, as `match_pattern` and as process functions. `bench/patterns/run.py` runs it.
//!
//!     cargo bench --bench patterns -- MILLIONS sequence|repeat|absence pattern|by_hand|in_order [WORKERS]
//!
//! It prints the matches, their checksum, the seconds and the peak memory in MB.

mod by_hand;
#[path = "../support/mod.rs"]
mod support;

use by_hand::{Absence, InOrder, Reordering, Repeat, Rule, Sequence};
use millstream::pattern::{AnyPattern, Match, MatchPattern, Pattern};
use millstream::prelude::*;
use millstream::runtime::source::IntoSource;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const KEYS: u64 = 100_000;
const WITHIN: Span = minutes(10);
const SILENCE: Span = minutes(2);
/// Events come up to this many milliseconds out of order.
const DISORDER: u64 = 1_000;

static MATCHES: AtomicU64 = AtomicU64::new(0);
static CHECKSUM: AtomicU64 = AtomicU64::new(0);

/// There is one a millisecond, of four kinds, so a key has six in ten minutes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Event {
    user: u32,
    kind: u8,
    amount: u16,
    time: Timestamp,
}

fn event(number: u64, disorder: u64) -> Event {
    let mut random = (number ^ (number >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    random = (random ^ (random >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    random ^= random >> 31;
    Event {
        user: ((random >> 32) % KEYS) as u32,
        kind: (random & 3) as u8,
        amount: ((random >> 2) & 1023) as u16,
        time: (DISORDER + number - ((random >> 12) & 0xF_FFFF) % disorder) as Timestamp,
    }
}

fn events(count: u64, disorder: u64) -> impl IntoSource<Record = Event, Time = EventTime> {
    iter((0..count).map(move |number| event(number, disorder)))
        .watermarks(|event| event.time, out_of_order(millis(disorder as i64)))
}

/// The sum of the timestamps in a match.
trait Digest: 'static {
    fn digest(&self) -> Timestamp;

    fn tally(&self) {
        MATCHES.fetch_add(1, Relaxed);
        CHECKSUM.fetch_add(self.digest() as u64, Relaxed);
    }
}

impl Digest for (Event,) {
    fn digest(&self) -> Timestamp {
        self.0.time
    }
}

impl Digest for (Event, Event, Event) {
    fn digest(&self) -> Timestamp {
        self.0.time + self.1.time + self.2.time
    }
}

impl Digest for (Event, Vec<Event>, Event) {
    fn digest(&self) -> Timestamp {
        self.0.time + self.1.iter().map(|event| event.time).sum::<Timestamp>() + self.2.time
    }
}

fn job<P: AnyPattern<Event, Parts: Digest>, R: Rule<Out = P::Parts>>(
    count: u64,
    form: &str,
    pattern: P,
    rule: R,
) -> Result<Job> {
    Ok(match form {
        "pattern" => stream!({
            let matches = source(events(count, DISORDER)).key_by(|event| event.user).match_pattern(pattern);
            matches.sink(for_each(|found: Match<u32, P::Parts>| found.parts.tally()));
        }),
        "by_hand" => stream!({
            let matches = source(events(count, DISORDER)).key_by(|event| event.user).process(Reordering(rule));
            matches.sink(for_each(|parts: P::Parts| parts.tally()));
        }),
        "in_order" => stream!({
            let matches = source(events(count, 1)).key_by(|event| event.user).process(InOrder(rule));
            matches.sink(for_each(|parts: P::Parts| parts.tally()));
        }),
        _ => return Err(format!("there is no form `{form}`").into()),
    })
}

fn main() -> Result {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let argument = |place: usize, default| arguments.get(place).map_or(default, String::as_str);
    let (count, form) = ((argument(0, "2").parse::<f64>()? * 1e6) as u64, argument(2, "pattern"));
    let first = Pattern::begin("a", |event: &Event| event.kind == 0);
    let job = match argument(1, "sequence") {
        "sequence" => {
            let pattern = first.followed_by("b", |event| event.kind == 1).followed_by("c", |event| event.kind == 2);
            job(count, form, pattern.within(WITHIN), Sequence)?
        }
        "repeat" => {
            let pattern = first
                .followed_by("b", |event| event.kind == 1)
                .one_or_more()
                .and(|event, (_, rising)| rising.last().is_none_or(|last| event.amount > last.amount))
                .followed_by("c", |event| event.kind == 2);
            job(count, form, pattern.within(WITHIN), Repeat)?
        }
        "absence" => job(count, form, first.not_followed_by("b", |event| event.kind == 1).within(SILENCE), Absence)?,
        other => return Err(format!("there is no pattern `{other}`").into()),
    };
    let mut options = Options::default();
    options.parallelism = Some(argument(3, "1").parse()?);
    let start = Instant::now();
    job.run(&options)?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{} {} {seconds} {}", MATCHES.load(Relaxed), CHECKSUM.load(Relaxed), support::memory_mb("VmHWM:")?);
    Ok(())
}
