//! The benchmark's queries, written with the ordinary stages. `bench/README.md` has the contract and the method.

mod functions;
mod queries;
mod tally;

use millstream::prelude::*;
use peers_contract::{Event, Mode, Query, Run, fail};
use tally::TallySink;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One source's share of the JSON Lines files.
#[derive(Clone)]
struct JsonlShare(Run, usize);

impl IntoIterator for JsonlShare {
    type Item = Event;
    type IntoIter = peers_contract::JsonlEvents;

    fn into_iter(self) -> Self::IntoIter {
        self.0.jsonl_events(self.1)
    }
}

fn job_over(events: impl Source<Record = Event>, query: Query, rows: TallySink) -> Job {
    macro_rules! job {
        ($query:ident) => {
            stream!({
                source(events).apply(queries::$query()).sink(rows);
            })
        };
        ($query:ident in event time) => {
            stream!({
                source(events.watermarks(Event::time, queries::watermarks())).apply(queries::$query()).sink(rows);
            })
        };
    }
    match query {
        Query::Q1 => job!(q1),
        Query::Q2 => job!(q2),
        Query::Q3 => job!(q3),
        Query::Q5 => job!(q5 in event time),
        Query::Q7 => job!(q7 in event time),
        Query::Q8 => job!(q8 in event time),
        Query::Q11 => job!(q11 in event time),
        Query::Timers => job!(timers in event time),
        Query::Wordcount => fail("wordcount reads words, not events"),
    }
}

fn main() {
    let run = Run::from_args();
    let total = TallySink::default();
    let rows = total.clone();
    let job = match (run.query, run.mode) {
        (Query::Wordcount, _) => {
            let lines = slices(run.load_lines());
            stream!({
                source(lines).apply(queries::wordcount()).sink(rows);
            })
        }
        (query, Mode::Memory) => job_over(slices(run.load_events()), query, rows),
        (query, Mode::Jsonl) => {
            job_over(iter_splits((0..run.parallelism).map(|share| JsonlShare(run.clone(), share))), query, rows)
        }
    };
    run.measure("millstream", || match job.run(&Options::default().with_parallelism(run.parallelism)) {
        Ok(_) => total.tally(),
        Err(error) => fail(&error.to_string()),
    });
}
