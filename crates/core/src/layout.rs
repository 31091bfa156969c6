//! Which process of a job has which workers.

use std::ops::Range;

/// One of the parallel instances of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Subtask {
    /// Its number, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

/// The processes of a job. Workers are numbered through all of them, and process 0 leads.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The name of each process in messages, and its workers.
    processes: Vec<(String, Range<usize>)>,
    own: usize,
}

impl Layout {
    /// Takes each process's name and number of workers, and the number of this process, which must be among them.
    pub fn new(processes: impl IntoIterator<Item = (String, usize)>, own: usize) -> Layout {
        let mut next = 0;
        let number = |(name, workers)| {
            next += workers;
            (name, next - workers..next)
        };
        let processes: Vec<_> = processes.into_iter().map(number).collect();
        assert!(own < processes.len(), "process {own} is not in the layout");
        Layout { processes, own }
    }

    /// A job in one process.
    pub fn alone(workers: usize) -> Layout {
        Layout::new([(String::new(), workers)], 0)
    }

    /// Which process this is, and of how many.
    pub fn process(&self) -> Subtask {
        Subtask { index: self.own, count: self.processes.len() }
    }

    /// The numbers of the other processes.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.processes.len()).filter(|&process| process != self.own)
    }

    /// What messages call `process`.
    pub fn name_of(&self, process: usize) -> &str {
        &self.processes[process].0
    }

    /// The workers of `process`.
    pub fn workers_of(&self, process: usize) -> Range<usize> {
        self.processes[process].1.clone()
    }

    /// The workers of this process.
    pub fn own_workers(&self) -> Range<usize> {
        self.workers_of(self.own)
    }

    /// The number of workers in the job.
    pub fn all_workers(&self) -> usize {
        self.workers_of(self.processes.len() - 1).end
    }

    /// Whether this is process 0.
    pub fn leads(&self) -> bool {
        self.own == 0
    }
}
