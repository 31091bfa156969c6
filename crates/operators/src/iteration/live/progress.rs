//! Decides for all workers which moment of a live loop comes next. Every process hears all messages in the same order.

use super::super::hold::Hold;
use super::moment::{self, Moment};
use millstream_runtime::Replica;
use serde::{Deserialize, Serialize};
use std::task::Waker;

/// How a worker's input stands.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Intake {
    /// The last period that its watermark has closed.
    pub closed: i64,
    /// The first period for which it holds input.
    pub next: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum LiveMessage {
    Intake {
        worker: usize,
        intake: Intake,
    },
    /// A worker is through the moment, and has so many keys with work for the next round.
    Report {
        work: u64,
    },
    Hold {
        outcomes: u64,
    },
    Release {
        outcomes: u64,
    },
}

#[derive(Default)]
pub(super) struct LiveProgress {
    /// The moment under way, or the last one while the loop is held. None while no period is ready.
    pub moment: Option<Moment>,
    /// The keys with work in the round after that, so far.
    pub work: u64,
    /// All results are out up to this period.
    pub settled: Option<i64>,
    pub hold: Hold,
    reports: usize,
    intakes: Vec<Intake>,
    /// One for each worker of this process. All are there before any record is read.
    wakers: Vec<Waker>,
}

impl Replica for LiveProgress {
    type Change = LiveMessage;

    fn apply(&mut self, message: LiveMessage) {
        let before = (self.moment, self.settled, self.hold.is_set, self.is_at_rest());
        match message {
            LiveMessage::Intake { worker, intake } => self.intakes[worker] = intake,
            LiveMessage::Report { work } => (self.reports, self.work) = (self.reports + 1, self.work + work),
            LiveMessage::Hold { outcomes } => _ = self.hold.ask(outcomes),
            LiveMessage::Release { outcomes } => _ = self.hold.release(outcomes),
        }
        if self.is_at_rest() && !self.hold.is_set {
            self.advance();
        }
        if before != (self.moment, self.settled, self.hold.is_set, self.is_at_rest()) {
            self.wakers.iter().for_each(Waker::wake_by_ref);
        }
    }
}

impl LiveProgress {
    pub fn join(&mut self, workers: usize, waker: Waker) {
        self.intakes.resize(workers, Intake { closed: i64::MIN, next: None });
        self.wakers.push(waker);
    }

    /// Takes the place at which a checkpoint held the loop. No worker has spoken yet.
    pub fn restore(&mut self, moment: Option<Moment>, work: u64) {
        (self.moment, self.work, self.reports) = (moment, work, self.intakes.len());
    }

    pub fn is_at_rest(&self) -> bool {
        self.moment.is_none() || self.reports == self.intakes.len()
    }

    fn advance(&mut self) {
        self.moment = match self.moment.filter(|&last| last != moment::end_of(last)) {
            Some(last) if self.work > 0 => Some(last + 1),
            Some(last) => Some(moment::end_of(last)),
            None => {
                let closed = self.intakes.iter().map(|intake| intake.closed).min().unwrap_or(i64::MIN);
                let ready = self.intakes.iter().filter_map(|intake| intake.next).min().filter(|&next| next <= closed);
                self.settled = Some(ready.map_or(closed, |period| period - 1));
                ready.map(moment::start_of)
            }
        };
        (self.reports, self.work) = (0, 0);
    }
}
