//! Batch mode: hands the sorted input to the logic, key by key, and fires each key's timers among its records.

use super::{KeyedOperator, Work};
use crate::{KeyedLogic, Next, Visit};
use millstream_core::{Result, Signal, TimeDomain, Timestamp};
use millstream_runtime::Budget;
use millstream_runtime::chain::{Chains, Ports};

impl<In, Out: Ports, L: KeyedLogic<In, Out>> KeyedOperator<In, Out, L> {
    #[cold]
    pub(super) fn signal_while_sorting(&mut self, signal: Signal) -> Result<Work> {
        match (signal, &mut self.sorted) {
            (Signal::Watermark(watermark), Some(sorted)) => sorted.last_watermark = watermark,
            (Signal::EndOfData, Some(sorted)) => {
                sorted.last_watermark = Timestamp::MAX;
                return sorted.seal().map(|()| Work::Replaying);
            }
            _ => {}
        }
        Ok(Work::None)
    }

    /// The only barrier of batch mode is that of the savepoint at its end, which must hold the effect of every record.
    #[cold]
    pub(super) fn replay_before_barrier(&mut self) -> Result {
        if let Some(sorted) = self.sorted.as_mut().filter(|_| self.work == Work::None) {
            sorted.seal()?;
            self.work = Work::Replaying;
        }
        // The task must ask again, even if one step ends the replay.
        self.context.waker().wake_by_ref();
        Ok(())
    }

    /// Does one piece of the work on the sorted input, and returns what is left to do.
    #[cold]
    pub(super) fn replay(&mut self, budget: &mut Budget, out: &mut impl Chains<Out>) -> Result<Work> {
        let Some((next, last)) = self.sorted.as_ref().map(|sorted| (sorted.peek(), sorted.last_watermark)) else {
            return Ok(Work::None);
        };
        let lag = i64::from(self.logic.timers_await_next_moment());
        let watermark = if let Next::Record(watermark) = next { last.min(watermark.saturating_sub(lag)) } else { last };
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
                    let key = self.logic.key(&record).ok_or("a record has lost its key")?;
                    sorted.slot = self.store.find_or_insert(key)?;
                    // With no sorted input in sight, the record is handled and not put aside again.
                    let sorted = self.sorted.take();
                    self.take_on_slow_path(record, stamp, out)?;
                    self.sorted = sorted;
                }
            }
            (Next::EndOfKey, Some(sorted)) if last < Timestamp::MAX => sorted.end_key(),
            (Next::EndOfKey, Some(sorted)) => {
                let slot = sorted.slot;
                sorted.end_key();
                if self.logic.end_of_data() == Visit::AllKeys {
                    self.visit(slot, out)?;
                }
                if let Some(entry) = self.store.lend_to_remove(slot) {
                    self.logic.forget(entry)?;
                }
                self.store.remove(slot)?;
            }
            _ if last < Timestamp::MAX => {
                self.sorted = None;
                out.signal(Signal::Watermark(last));
                return Ok(Work::None);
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
