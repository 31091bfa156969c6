//! Decides whether a failed job is started again, and when.

use crate::Event;
use crate::checkpoint::Checkpointing;
use millstream_core::time::back_off;
use millstream_core::time::minutes;
use millstream_core::{JobError, Span};

const LONGEST_DELAY: Span = minutes(1);
/// A failure after this long has nothing to do with the ones before.
const HEALTHY_AFTER: Span = minutes(10);

#[derive(Default)]
pub(super) struct Restarts {
    count: u32,
}

impl Restarts {
    /// The wait before the next attempt, and the event that announces it.
    pub fn after(&mut self, error: &JobError, ran_for: Span, config: &Checkpointing) -> Option<(Span, Event)> {
        if ran_for >= HEALTHY_AFTER {
            self.count = 0;
        }
        if !error.is_transient() || self.count >= config.max_restarts {
            return None;
        }
        let delay = back_off(config.restart_delay, self.count, LONGEST_DELAY);
        self.count += 1;
        Some((delay, Event::Restarting { error: error.clone(), number: self.count, limit: config.max_restarts, delay }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream_core::time::seconds;
    use millstream_core::{ErrorKind, Permanent};
    use millstream_io::storage::MemoryStorage;

    #[test]
    fn delays_double_until_the_limit_and_a_long_run_starts_the_count_afresh() {
        let mut config = Checkpointing::new(std::sync::Arc::new(MemoryStorage::default()));
        config.restart_delay = seconds(20);
        let mut restarts = Restarts::default();
        let mut delay = |error: &JobError, ran_for| restarts.after(error, ran_for, &config).map(|(delay, _)| delay);
        assert_eq!(delay(&JobError::new(ErrorKind::Failed, Permanent("unreadable".into())), Span::ZERO), None);
        let outage = JobError::new(ErrorKind::Failed, "outage");
        let delays = [0, 0, 0, 0, 10].map(|ran_for| delay(&outage, minutes(ran_for)));
        assert_eq!(delays, [Some(20), Some(40), Some(60), None, Some(20)].map(|delay| delay.map(seconds)));
    }
}
