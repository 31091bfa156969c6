//! Sizes a task's steps, so that slow user code does not keep mail and the worker's other tasks waiting.

const FIRST_BUDGET: usize = 16;
const QUICK_STEP_MILLIS: i64 = 1;
const SLOW_STEP_MILLIS: i64 = 10;

pub(super) struct AdaptiveBudget {
    budget: usize,
    largest: usize,
}

impl AdaptiveBudget {
    pub fn new(largest: usize) -> AdaptiveBudget {
        AdaptiveBudget { budget: FIRST_BUDGET.min(largest), largest }
    }

    /// The items that the next step may handle.
    pub fn budget(&self) -> usize {
        self.budget
    }

    pub fn adjust(&mut self, step_millis: i64) {
        if step_millis <= QUICK_STEP_MILLIS {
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
}
