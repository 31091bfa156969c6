//! Runs a real job on one thread from a seed, through crashes, rescaling and faults of storage and sinks.
//!
//! The seed decides everything: which worker steps next, the sizes of batches and buffers, the memory for state,
//! the clock, and when checkpoints and faults come. The job must be bounded, and must not depend on threads of its own. The calls of
//! `map_async` are made one at a time.

mod chaos;
mod output;
mod process;
mod world;

pub use output::{Output, OutputSink};
pub use world::Totals;

use crate::{Job, Result};
use millstream_core::{Data, codec};
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::ops::Range;
use world::World;

/// Set to a number, it makes every simulation run that seed alone.
const SEED_VARIABLE: &str = "MILLSTREAM_SEED";

/// Runs a job under each of a range of seeds.
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulator {
    seeds: Range<u64>,
    max_parallelism: usize,
    max_steps: u64,
}

impl Simulator {
    /// A simulator for these seeds.
    pub fn new(seeds: Range<u64>) -> Simulator {
        Simulator { seeds, max_parallelism: 5, max_steps: 5_000_000 }
    }

    /// The most workers that a run gets. The default is 5.
    pub fn max_parallelism(self, max_parallelism: usize) -> Simulator {
        Simulator { max_parallelism: max_parallelism.max(1), ..self }
    }

    /// A seed that takes more steps counts as hung. The default is 5 million.
    pub fn max_steps(self, max_steps: u64) -> Simulator {
        Simulator { max_steps, ..self }
    }

    /// Asserts that every seed commits the records that an undisturbed run does, in any order.
    ///
    /// `job` builds the job, with [`Output::sink`] for its sinks. It is called for each simulated process.
    #[track_caller]
    pub fn assert_same_output<T: Data + Clone + Debug>(&self, job: impl Fn(&Output<T>) -> Job) -> Totals {
        match self.check(job, same_records) {
            Ok(totals) => totals,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// Gives `verify` the records of an undisturbed run and those of each seed, in the order of their commits.
    pub fn check<T: Data + Clone>(
        &self,
        job: impl Fn(&Output<T>) -> Job,
        verify: impl Fn(&[T], &[T]) -> Result,
    ) -> Result<Totals, Failure> {
        let seeds = match std::env::var(SEED_VARIABLE).ok().map(|text| text.parse::<u64>()) {
            None => self.seeds.clone(),
            Some(Ok(seed)) => seed..seed.saturating_add(1),
            Some(Err(error)) => return Err(Failure::unseeded(format!("{SEED_VARIABLE} is not a seed: {error}"))),
        };
        if seeds.is_empty() {
            return Err(Failure::unseeded("the range of seeds is empty".into()));
        }
        let (expected, steps) = world::undisturbed(self, &job).map_err(Failure::unseeded)?;
        let mut totals = Totals::default();
        for seed in seeds {
            let mut world = World::new(self, &job, seed, steps, &mut totals);
            let verdict =
                world.run().and_then(|records| verify(&expected, &records).map_err(|error| error.to_string()));
            verdict.map_err(|cause| Failure { seed: Some(seed), cause, history: world.history() })?;
        }
        Ok(totals)
    }
}

/// Says how two lists of records differ, apart from their order. Records are equal if they serialize alike.
pub fn same_records<T: Data + Debug>(expected: &[T], found: &[T]) -> Result {
    const MOST_SHOWN: usize = 5;
    let mut counts: BTreeMap<Vec<u8>, (&T, [usize; 2])> = BTreeMap::new();
    for (side, record) in
        [expected, found].into_iter().enumerate().flat_map(|(side, all)| all.iter().map(move |one| (side, one)))
    {
        let mut bytes = Vec::new();
        codec::encode_into(record, &mut bytes)?;
        counts.entry(bytes).or_insert((record, [0; 2])).1[side] += 1;
    }
    counts.retain(|_, (_, [expected, found])| expected != found);
    if counts.is_empty() {
        return Ok(());
    }
    let line =
        |(record, [expected, found]): &(&T, [usize; 2])| format!("\n  {found} in place of {expected}: {record:?}");
    let lines: String = counts.values().take(MOST_SHOWN).map(line).collect();
    Err(format!("the committed output differs in {} records:{lines}", counts.len()).into())
}

/// What went wrong in a simulation, and how to see it again.
#[derive(Clone)]
#[non_exhaustive]
pub struct Failure {
    /// None if the job fails with no fault injected.
    pub seed: Option<u64>,
    /// What was wrong.
    pub cause: String,
    /// The last starts, checkpoints and faults before that, in order.
    pub history: Vec<String>,
}

impl Failure {
    fn unseeded(cause: String) -> Failure {
        Failure { seed: None, cause, history: Vec::new() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(seed) = self.seed else { return write!(f, "the simulation cannot start: {}", self.cause) };
        writeln!(f, "seed {seed}: {}\nhistory:", self.cause)?;
        for line in &self.history {
            writeln!(f, "  {line}")?;
        }
        write!(f, "replay it with {SEED_VARIABLE}={seed}")
    }
}

impl Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
