//! Triggers that look at the records.

use super::{Action, Trigger, TriggerContext};
use millstream_core::{Data, Result};

/// Made by [`on_count`].
#[derive(Clone, Copy, Debug)]
pub struct OnCount(u64);

/// Fires at every `count` records.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::on_count;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers.window_all(global()).trigger(on_count(2)).aggregate(sum(|n| *n)).map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 2, 3, 4, 5].into_iter().for_each(|n| numbers.push(n, 0));
/// assert_eq!(output.records()?, [3, 10]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn on_count(count: u64) -> OnCount {
    OnCount(count)
}

impl<T> Trigger<T> for OnCount {
    type State = u64;

    fn describe(&self) -> String {
        "by count".into()
    }

    fn check(&self) -> Result<(), String> {
        if self.0 > 0 { Ok(()) } else { Err("the count of a window or trigger must be positive, but is 0".into()) }
    }

    #[inline]
    fn on_record(&self, _: &T, seen: &mut Option<u64>, _: &mut TriggerContext) -> Result<Action> {
        *seen = Some(seen.unwrap_or(0) + 1).filter(|&seen| seen < self.0);
        Ok(Action::fire_if(seen.is_none()))
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, seen: &mut Option<u64>, old: &u64, _: &mut TriggerContext) -> Result {
        *seen.get_or_insert(0) += old;
        Ok(())
    }
}

/// Made by [`on_delta`].
#[derive(Clone, Copy, Debug)]
pub struct OnDelta<D, F> {
    threshold: D,
    delta: F,
}

/// Fires at a record whose `delta` from the reference is above `threshold`. The reference, which `delta` gets first,
/// is the window's first record, and then the last one that fired.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::on_delta;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(global())
///         .trigger(on_delta(5, |reference, n| n.abs_diff(*reference)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 4, 7, 8].into_iter().for_each(|n| numbers.push(n, 0));
/// assert_eq!(output.records()?, [1 + 4 + 7]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn on_delta<T, D: PartialOrd, F: Fn(&T, &T) -> D>(threshold: D, delta: F) -> OnDelta<D, F> {
    OnDelta { threshold, delta }
}

impl<T: Data + Clone, D, F> Trigger<T> for OnDelta<D, F>
where
    D: PartialOrd + Clone + Send + 'static,
    F: Fn(&T, &T) -> D + Clone + Send + 'static,
{
    type State = T;

    fn describe(&self) -> String {
        "by delta".into()
    }

    fn on_record(&self, record: &T, reference: &mut Option<T>, _: &mut TriggerContext) -> Result<Action> {
        let is_far = reference.as_ref().is_some_and(|reference| (self.delta)(reference, record) > self.threshold);
        if is_far || reference.is_none() {
            *reference = Some(record.clone());
        }
        Ok(Action::fire_if(is_far))
    }
}
