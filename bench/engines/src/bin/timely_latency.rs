//! The latency job on Timely: a shuffle by key and a running count. Workers poll, and never park.

#[path = "../../../shared/latency.rs"]
mod latency;

use latency::{key_of, Schedule, EVENTS, WORKERS};
use peers_engines::route;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Operator;
use timely::dataflow::InputHandle;

fn main() {
    let schedule = Schedule::starting_soon();
    let workers = timely::execute(timely::Config::process(WORKERS), move |worker| {
        let (mut input, latencies) = (InputHandle::new(), Rc::new(RefCell::new(latency::room_for_latencies())));
        let (noted, mut counts) = (Rc::clone(&latencies), FxHashMap::<u32, u64>::default());
        worker.dataflow::<u64, _, _>(|scope| {
            input.to_stream(scope).container::<Vec<u64>>().sink(
                Exchange::new(|&event: &u64| route(key_of(event))),
                "Count",
                move |(input, _)| {
                    input.for_each(|_, batch| {
                        for event in batch.drain(..) {
                            *counts.entry(key_of(event)).or_default() += 1;
                            schedule.arrive(event, &mut noted.borrow_mut());
                        }
                    });
                },
            );
        });
        let mut next = worker.index() as u64;
        while next < EVENTS {
            let first = next;
            while next < EVENTS && schedule.is_due(next) {
                input.send(next);
                next += WORKERS as u64;
            }
            if next > first {
                input.advance_to(next);
            }
            worker.step();
        }
        input.close();
        while worker.step() {}
        latencies.take()
    });
    latency::report(
        workers.expect("workers start").join().into_iter().flat_map(|w| w.expect("workers finish")).collect(),
    );
}
