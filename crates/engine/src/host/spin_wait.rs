//! Decides whether a worker that has run out of work looks again, or parks.
//!
//! Waking a thread takes as long as handling thousands of records, and busy workers often wait for each other only
//! briefly. Polling is paid for by earlier work, so it adds at most a quarter to a job's use of the processor.

use std::time::{Duration, Instant};

const WORK_PER_POLLING: u32 = 4;
const LONGEST_POLLING: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(super) struct SpinWait {
    credit: Duration,
    /// When the last step that found no work ended, or the worker woke.
    since: Option<Instant>,
    has_worked: bool,
}

impl SpinWait {
    pub fn note_work(&mut self) {
        self.has_worked = true;
    }

    /// A step has found no work. If the answer is no, call [`SpinWait::wake`] after parking.
    pub fn keeps_polling(&mut self, now: Instant) -> bool {
        let passed = self.since.replace(now).map_or(Duration::ZERO, |since| now - since);
        self.credit = match std::mem::take(&mut self.has_worked) {
            true => (self.credit + passed / WORK_PER_POLLING).min(LONGEST_POLLING),
            false => self.credit.saturating_sub(passed),
        };
        !self.credit.is_zero()
    }

    pub fn wake(&mut self, now: Instant) {
        self.since = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_polls_for_a_quarter_of_the_time_that_it_worked_up_to_a_limit() {
        for (worked, polls) in [(0, 0), (80, 20), (60_000, 200)] {
            let (mut spin_wait, start) = (SpinWait::default(), Instant::now());
            spin_wait.wake(start);
            spin_wait.note_work();
            let moments = (worked..).map(|micros| start + Duration::from_micros(micros));
            assert_eq!(moments.take_while(|&now| spin_wait.keeps_polling(now)).count(), polls);
        }
    }
}
