//! Batch mode: hands the sorted input to the logic, key by key, and fires each key's timers among its records.

use super::{KeyedOperator, Work};
use crate::{KeyedLogic, Next, Visit};
use millstream_core::{Result, Signal, TimeDomain, Timestamp};
use millstream_runtime::Budget;
use millstream_runtime::chain::{Chains, Ports};

impl<In, Out: Ports, L: KeyedLogic<In, Out>> KeyedOperator<In, Out, L> {
    /// Does one piece of the work on the sorted input, and returns what is left to do.
    #[cold]
    pub(super) fn replay(&mut self, budget: &mut Budget, out: &mut impl Chains<Out>) -> Result<Work> {
        let next = self.sorted.as_ref().map_or(Next::EndOfInput, |sorted| sorted.peek());
        let lag = i64::from(self.logic.timers_await_next_moment());
        let watermark = if let Next::Record(watermark) = next { watermark.saturating_sub(lag) } else { Timestamp::MAX };
        self.store.group_watermarks.raise(watermark);
        if self.store.timer_service.earliest(TimeDomain::Event).is_some_and(|time| time <= watermark) {
            // The caller has paid for one item, which guarantees progress at any budget.
            budget.give_back(1);
            self.fire(TimeDomain::Event, watermark, budget, out)?;
            return Ok(Work::Replaying);
        }
        match (next, &mut self.sorted) {
            (Next::Record(_), Some(sorted)) => {
                if let Some((record, stamp)) = sorted.take()? {
                    let slot = Self::slot_of(&record, &mut self.logic, &mut self.store)?;
                    sorted.slot = slot;
                    self.handle(slot, record, stamp, out)?;
                }
            }
            (Next::EndOfKey, Some(sorted)) => {
                if self.logic.end_of_data() == Visit::AllKeys {
                    self.store.update::<false>(sorted.slot, |_| false, |entry| self.logic.visit(entry, out))?;
                }
                self.store.remove(sorted.slot)?;
                sorted.end_key();
            }
            _ => {
                self.sorted = None;
                for signal in [Signal::Ending, Signal::Watermark(Timestamp::MAX), Signal::EndOfData] {
                    out.signal(signal);
                }
                return Ok(Work::None);
            }
        }
        Ok(Work::Replaying)
    }
}
