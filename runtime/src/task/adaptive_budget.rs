//! Sizes a task's steps, so that slow user code does not keep mail and the worker's other tasks waiting.

const FIRST_BUDGET: usize = 16;
const QUICK_STEP_MILLIS: i64 = 1;
const SLOW_STEP_MILLIS: i64 = 10;

pub(super) struct AdaptiveBudget {
    budget: usize,
    largest: usize,
    keeps_short: bool,
}

impl AdaptiveBudget {
    pub fn new(largest: usize) -> AdaptiveBudget {
        AdaptiveBudget { budget: FIRST_BUDGET.min(largest), largest, keeps_short: false }
    }

    /// The items that the next step may handle.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// The budget starts small again, since it may have grown on steps that found little to do.
    pub fn keep_short(&mut self) {
        *self = AdaptiveBudget { keeps_short: true, ..AdaptiveBudget::new(self.largest) };
    }

    pub fn adjust(&mut self, step_millis: i64) {
        if self.keeps_short {
            // The clock counts whole milliseconds, so the budget settles where a fourth of the steps see it move.
            self.budget = match step_millis {
                ..=0 => (self.budget + self.budget.div_ceil(16)).min(self.largest),
                _ => (self.budget * 5 / 6 / step_millis as usize).max(1),
            };
        } else if step_millis <= QUICK_STEP_MILLIS {
            self.budget = self.budget.saturating_mul(2).min(self.largest);
        } else if step_millis > SLOW_STEP_MILLIS {
            self.budget = (self.budget / (step_millis / (SLOW_STEP_MILLIS / 2)) as usize).max(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_steps_grow_to_the_limit_and_one_slow_step_shrinks_in_proportion() {
        let mut adaptive_budget = AdaptiveBudget::new(4096);
        (0..20).for_each(|_| adaptive_budget.adjust(0));
        assert_eq!(adaptive_budget.budget(), 4096);
        adaptive_budget.adjust(4096);
        assert_eq!(adaptive_budget.budget(), 5);
        adaptive_budget.adjust(i64::MAX);
        assert_eq!(adaptive_budget.budget(), 1);
    }

    #[test]
    fn short_steps_of_slow_records_stay_under_a_millisecond() {
        let (mut adaptive_budget, mut micros) = (AdaptiveBudget::new(4096), 0);
        adaptive_budget.keep_short();
        for _ in 0..10_000 {
            let (before, length) = (micros / 1000, 20 * adaptive_budget.budget() as i64);
            assert!((100..1000).contains(&length), "{length}");
            micros += length;
            adaptive_budget.adjust(micros / 1000 - before);
        }
    }
}
