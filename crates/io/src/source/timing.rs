//! Gives the records of one split their timestamps, and the split its watermark.

use super::{Read, SplitReader, WatermarkGenerator, WatermarkPolicy, Watermarks};
use millstream_core::time::millis;
use millstream_core::{IntoTimestamp, Result, Span, Stamp, Timestamp};
use std::mem::needs_drop;

impl WatermarkPolicy {
    /// The interval that is set, or the usual one.
    pub fn interval_or_default(&self) -> Span {
        self.interval.unwrap_or(millis(200))
    }
}

/// The event time of one split: [`Timed`] or [`NoTiming`].
pub trait Timing<T>: Clone + Send + 'static {
    /// The settings, if there is event time.
    fn policy(&self) -> Option<&WatermarkPolicy>;

    /// Tells the processing time, for the limit on future skew.
    fn set_clock(&mut self, now: Timestamp);

    /// Sees a record, and returns its timestamp.
    fn stamp(&mut self, record: &T) -> Stamp;

    /// Reads as [`SplitReader::read_many`] does, and stamps each record.
    #[inline(always)]
    fn read_stamped<R: SplitReader<Record = T>>(
        &mut self,
        reader: &mut R,
        limit: usize,
        mut take: impl FnMut(T, Stamp) -> bool,
    ) -> Result<(usize, Read<()>)> {
        reader.read_many(
            limit,
            #[inline(always)]
            |record| {
                let stamp = self.stamp(&record);
                take(record, stamp)
            },
        )
    }

    /// The generator's watermark.
    fn watermark(&mut self, now: Timestamp) -> Timestamp;

    /// The records so far that were too far in the future to count.
    fn future_records(&self) -> u64;
}

/// No timestamps, and no watermark before the end.
#[derive(Clone, Copy, Debug)]
pub struct NoTiming;

impl<T> Timing<T> for NoTiming {
    fn policy(&self) -> Option<&WatermarkPolicy> {
        None
    }

    fn set_clock(&mut self, _: Timestamp) {}

    #[inline]
    fn stamp(&mut self, _: &T) -> Stamp {
        Stamp::NONE
    }

    fn watermark(&mut self, _: Timestamp) -> Timestamp {
        Timestamp::MIN
    }

    fn future_records(&self) -> u64 {
        0
    }
}

/// Timestamps from a function of the record, and watermarks from a strategy.
#[derive(Clone, Debug)]
pub struct Timed<F, G> {
    time_of: F,
    watermarks: Watermarks<G>,
    horizon: Timestamp,
    future_records: u64,
}

impl<F, G> Timed<F, G> {
    /// Joins the two.
    #[doc(hidden)]
    pub fn new(time_of: F, watermarks: Watermarks<G>) -> Self {
        Timed { time_of, watermarks, horizon: Timestamp::MAX, future_records: 0 }
    }
}

/// Checks that `Time` is [`IntoTimestamp`]. If not, `Passed` stays unknown, and rustc does not report the mistake once
/// more at `source(..)`.
#[diagnostic::on_unimplemented(
    message = "`{Time}` is not an event time",
    label = "its closure returns `{Time}`",
    note = "return milliseconds since the epoch as an `i64`, as in `record.time as i64`; or implement `IntoTimestamp`"
)]
pub trait ByEventTime<Time> {
    type Passed;

    fn pass(self) -> Self::Passed;
}

pub trait Never {}

pub enum NoTime {}

macro_rules! passes {
    ([$($generic:ident)?] $time:ty $(where $($bound:tt)+)?) => {
        #[diagnostic::do_not_recommend]
        impl<F, G, $($generic)?> ByEventTime<$time> for Timed<F, G> $(where $($bound)+)? {
            type Passed = Self;

            fn pass(self) -> Self {
                self
            }
        }
    };
}

passes!([Time] Time where Time: IntoTimestamp);
// rustc commits to a lone impl before it looks at its bounds. These never apply: the first makes it wait until it has
// seen the closure, and the second makes it look.
passes!([] NoTime);
passes!([Time] Time where Self: Never);

impl<T, F, Time, G> Timing<T> for Timed<F, G>
where
    F: Fn(&T) -> Time + Clone + Send + 'static,
    Time: IntoTimestamp,
    G: WatermarkGenerator<T>,
{
    fn policy(&self) -> Option<&WatermarkPolicy> {
        Some(&self.watermarks.policy)
    }

    fn set_clock(&mut self, now: Timestamp) {
        if let Some(skew) = self.watermarks.policy.max_future_skew {
            self.horizon = now.saturating_add(skew.as_millis());
        }
    }

    #[inline]
    fn stamp(&mut self, record: &T) -> Stamp {
        let time = (self.time_of)(record).into_timestamp();
        observe(&mut self.watermarks.generator, record, time, self.horizon, &mut self.future_records)
    }

    /// A small generator is copied out for the loop, which can then keep it in registers.
    #[inline(always)]
    fn read_stamped<R: SplitReader<Record = T>>(
        &mut self,
        reader: &mut R,
        limit: usize,
        mut take: impl FnMut(T, Stamp) -> bool,
    ) -> Result<(usize, Read<()>)> {
        let Timed { time_of, watermarks: Watermarks { generator, .. }, horizon, future_records } = self;
        let mut copy = (!needs_drop::<G>() && size_of::<G>() <= 32).then(|| generator.clone());
        let (observer, horizon, mut beyond) = (copy.as_mut().unwrap_or(generator), *horizon, 0);
        let read = reader.read_many(
            limit,
            #[inline(always)]
            |record| {
                let stamp = observe(observer, &record, time_of(&record).into_timestamp(), horizon, &mut beyond);
                take(record, stamp)
            },
        );
        *future_records += beyond;
        if let Some(copy) = copy {
            *generator = copy;
        }
        read
    }

    fn watermark(&mut self, now: Timestamp) -> Timestamp {
        self.watermarks.generator.watermark(now)
    }

    fn future_records(&self) -> u64 {
        self.future_records
    }
}

#[inline(always)]
fn observe<T>(
    generator: &mut impl WatermarkGenerator<T>,
    record: &T,
    time: Timestamp,
    horizon: Timestamp,
    future_records: &mut u64,
) -> Stamp {
    if time <= horizon {
        generator.observe(record, time);
    } else {
        std::hint::cold_path();
        *future_records += 1;
    }
    Stamp::at(time)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::out_of_order;

    #[test]
    fn a_record_from_the_far_future_keeps_its_time_but_does_not_move_the_watermark() {
        let mut timing = Timed::new(|time: &i64| *time, out_of_order(millis(10)).max_future_skew(millis(100)));
        timing.set_clock(1000);
        assert_eq!([1100, 1101].map(|time| timing.stamp(&time)), [Stamp::at(1100), Stamp::at(1101)]);
        assert_eq!((timing.watermark(0), timing.future_records()), (1089, 1));
    }
}
