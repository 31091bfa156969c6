//! Loops over bounded streams.
//!
//! ```text
//! inputs ==> head -> the step's stages ==> tail -> result
//!             ^---------- solution ---------'
//! ```
//!
//! The head sends a round's records into the step, and then the round's number as a watermark. When that has reached
//! every worker's tail, the round is over. The tail hands its records to the head through memory that they share, so
//! the feedback edge never blocks; it holds what one round puts out.

mod head;
mod inputs;
mod progress;
mod solution;
mod stage;
mod tail;

pub use inputs::FurtherInputs;

use crate::Stream;
use crate::fragment::Fragment;
use crate::partitioning::Keyed;
use millstream_runtime::Data;
use millstream_runtime::chain::Port;
use millstream_runtime::plan::{Declaration, StateSpec};
use millstream_runtime::time::TimeKind;
use solution::{Bulk, Delta};

/// When a bulk iteration ends: see [`rounds`] and [`until_all`].
#[derive(Clone, Copy, Debug)]
pub struct Until<F> {
    most_rounds: u64,
    is_settled: F,
}

/// Ends a loop after `count` rounds.
pub fn rounds<T>(count: u64) -> Until<fn(&T) -> bool> {
    Until { most_rounds: count, is_settled: |_| false }
}

/// Ends a loop as soon as every record passes `is_settled`, which may be before the first round.
pub fn until_all<T, F: Fn(&T) -> bool>(is_settled: F) -> Until<F> {
    Until { most_rounds: u64::MAX, is_settled }
}

impl<F> Until<F> {
    /// Ends the loop after `count` rounds at the latest.
    pub fn or_rounds(self, count: u64) -> Until<F> {
        Until { most_rounds: count, ..self }
    }
}

impl<T: Data, Time: TimeKind> Stream<T, Time> {
    /// Passes the stream through `step` again and again, and emits the result of the last round.
    ///
    /// Inside `stream!`, up to three streams may come before `until`. They are the step's further inputs.
    #[track_caller]
    pub fn iterate<L, C, F>(self, further: L, until: Until<C>, step: F) -> (node!(Port<T, L::Ports> => [T]), Stream<T>)
    where
        L: FurtherInputs<T>,
        C: Fn(&T) -> bool + Clone + Send + 'static,
        F: Fragment<L::Shape, T>,
    {
        let Until { most_rounds, is_settled } = until;
        let head = Declaration::new("iterate").state(StateSpec::of_subtask("partial solution"));
        stage::declare(head, (self, further), most_rounds, step, move || Bulk::new(is_settled.clone()))
    }
}

impl<T: Data + Clone, Time: TimeKind, P> Stream<T, Time, P> {
    /// Keeps a solution set of one record for each key, and emits it when a round has changed nothing.
    ///
    /// The records of this stream, and then those that `step` returns, are proposed changes. One takes effect if its
    /// key is new or `replaces(change, current)` holds. The entries that changed are the workset: the step's next input.
    ///
    /// Inside `stream!`, up to three streams may come before `replaces`. They are the step's further inputs.
    #[track_caller]
    pub fn iterate_delta<L, R, F>(
        self,
        further: L,
        replaces: R,
        step: F,
    ) -> (node!(Port<T, L::Ports> => [T]), Stream<T>)
    where
        P: Keyed<T>,
        L: FurtherInputs<T>,
        R: Fn(&T, &T) -> bool + Clone + Send + 'static,
        F: Fragment<L::Shape, T>,
    {
        let selector = self.partitioning.selector();
        let head = Declaration::new("iterate_delta").state(StateSpec::keyed::<P::Key>("solution set and workset"));
        stage::declare(head, (self, further), u64::MAX, step, move || Delta::new(selector.clone(), replaces.clone()))
    }
}
