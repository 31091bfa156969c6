//! The benchmark's queries, written with the ordinary stages. `bench/README.md` has the contract and the method.

mod functions;
mod input;
mod queries;
mod tally;

use input::{AsEvent, Line};
use millstream::prelude::*;
use peers_contract::{Mode, Query, Run, fail};
use tally::TallySink;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn job_over<R: AsEvent>(input: impl Source<Record = R>, query: Query, rows: TallySink) -> Job {
    macro_rules! job {
        ($query:ident) => {
            stream!({
                source(input).map(R::event).apply(queries::$query()).sink(rows);
            })
        };
        ($query:ident in event time) => {
            stream!({
                source(input.watermarks(R::time, queries::watermarks()))
                    .map(R::event)
                    .apply(queries::$query())
                    .sink(rows);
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
            let partitions =
                (0..run.manifest.partitions).map(|number| run.input.join(format!("events-{number}.jsonl")));
            job_over(files::jsonl::<Line>(Vec::from_iter(partitions)), query, rows)
        }
    };
    run.measure("millstream", || match job.run(&Options::default().with_parallelism(run.parallelism)) {
        Ok(_) => total.tally(),
        Err(error) => fail(&error.to_string()),
    });
}
