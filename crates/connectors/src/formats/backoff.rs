//! Stops trying a fast path on input that it keeps giving up on, so that such input is not read twice throughout.

/// At worst, one record in this many is tried.
const LONGEST_PAUSE: u32 = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    /// The attempts that are still to be left out.
    pause: u32,
    last_pause: u32,
    is_off: bool,
}

impl Backoff {
    /// Tries nothing, for comparing a fast path with the general one.
    #[cfg(all(feature = "files", any(test, feature = "fuzzing")))]
    pub const OFF: Backoff = Backoff { pause: 1, last_pause: 0, is_off: true };

    /// The same before any attempt.
    pub fn fresh(self) -> Backoff {
        Backoff { pause: self.is_off.into(), last_pause: 0, ..self }
    }

    /// Calls `attempt`, unless it has failed lately. Each failure in a row doubles the pause.
    #[inline(always)]
    pub fn try_out<T>(&mut self, attempt: impl FnOnce() -> Option<T>) -> Option<T> {
        if self.pause > 0 {
            std::hint::cold_path();
            self.pause -= u32::from(!self.is_off);
            return None;
        }
        let outcome = attempt();
        self.last_pause = if outcome.is_some() { 0 } else { (2 * self.last_pause).clamp(1, LONGEST_PAUSE) };
        self.pause = self.last_pause;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_make_attempts_rare_and_one_success_brings_them_back() {
        let mut backoff = Backoff::default();
        let mut attempts = |records, outcome: Option<()>| {
            let mut count = 0;
            for _ in 0..records {
                backoff.try_out(|| {
                    count += 1;
                    outcome
                });
            }
            count
        };
        assert_eq!(attempts(10, Some(())), 10);
        assert!(attempts(100_000, None) < 120);
        assert!(attempts(2_000, Some(())) >= 2_000 - LONGEST_PAUSE);
        assert_eq!(attempts(10, Some(())), 10);
    }
}
