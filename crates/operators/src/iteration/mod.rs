//! Loops over bounded streams, and with [`IterateLive`] over streams that never end.
//!
//! ```text
//! inputs ==> head -> the step's stages ==> tail -> result
//!             ^---------- solution ---------'
//! ```
//!
//! The head sends a round's records into the step, and then the round's number as a watermark. When that has reached
//! every worker's tail, the round is over. The tail hands its records to the head through memory that they share, so
//! the feedback edge never blocks; it holds what one round puts out.

mod delta;
mod head;
mod hold;
mod inputs;
mod live;
mod progress;
mod solution;
mod spilled;
mod stage;
mod tail;
mod worked;

pub use live::{IterateLive, Periods, every};

use crate::Stream;
use crate::fragment::shape::Shape;
use crate::fragment::{Fragment, Two};
use crate::partitioning::{Keyed, Partitioning};
use crate::same_key::SameKey;
use delta::Delta;
use inputs::FurtherInputs;
use millstream_core::Data;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::time::{TimeKind, Untimed};
use millstream_runtime::StageContext;
use millstream_runtime::chain::Port;
use solution::Bulk;
use worked::Worked;

/// A fragment that can be the step of a loop: it takes the streams `In`, and gives the streams `Out`.
#[diagnostic::on_unimplemented(
    message = "the step of this loop must take `{In}` and return `{Out}`",
    label = "this loop feeds `{Out}` back",
    note = "make the step with `stream!(|records: Stream<..>| ..)`, with one more parameter for each further input, \
            and end it with the stream to feed back, not with a sink or a semicolon"
)]
#[doc(hidden)]
pub trait Step<In: Shape + ?Sized, Out: Shape + ?Sized>: Fragment<In, Out> {}

#[diagnostic::do_not_recommend]
impl<In: Shape + ?Sized, Out: Shape + ?Sized, F: Fragment<In, Out>> Step<In, Out> for F {}

/// A stream that goes round, as a list of one.
type One<T, P> = (Stream<T, Untimed, P>, ());

fn spread_alike<T: 'static, P: Partitioning<T>>(result: Stream<T>, (first, ()): &One<T, P>) -> One<T, P> {
    (result.partitioned(first.partitioning.clone()), ())
}

/// When a bulk iteration ends: see [`rounds`] and [`until_all`].
#[derive(Clone, Copy, Debug)]
#[must_use]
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
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// let double = stream!(|numbers: Stream<u32>| numbers.map(|n| n * 2));
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1, 3])).iterate(rounds(4), double).sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [16, 48]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn iterate<L, C, F>(self, further: L, until: Until<C>, step: F) -> (node!(Port<T, L::Ports> => [T]), Stream<T>)
    where
        L: FurtherInputs<T>,
        C: Fn(&T) -> bool + Clone + Send + 'static,
        F: Step<L::Shape, T>,
    {
        let Until { most_rounds, is_settled } = until;
        let head = Declaration::new("iterate").state(StateSpec::of_subtask("partial solution"));
        let make = move |_: &StageContext| Bulk::new(is_settled.clone());
        stage::declare::<_, _, T, _, _, _, _>(
            head,
            ((self.retimed(), ()), further),
            most_rounds,
            step,
            spread_alike,
            make,
        )
    }
}

impl<T: Data + Clone, Time: TimeKind, P> Stream<T, Time, P> {
    /// Keeps a solution set of one record for each key, and emits it when a round has changed nothing.
    ///
    /// The records of this stream, and then those that `step` returns, are proposed changes. One takes effect if its
    /// key is new or `replaces(change, current)` holds. The entries that changed are the workset: the step's next input.
    ///
    /// Inside `stream!`, up to three streams may come before `replaces`. They are the step's further inputs.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// // Gives each vertex its distance from the first.
    /// let step = stream!(|reached: Stream<(u32, u32)>, edges: Stream<(u32, u32)>| {
    ///     reached.key_by(|r| r.0).hash_join(edges.key_by(|edge| edge.0), |r, edge| (edge.1, r.1 + 1))
    /// });
    /// let output = Collected::new();
    /// let job = stream!({
    ///     let edges = source(iter([(1, 2), (2, 3), (1, 3), (3, 1)]));
    ///     source(iter([(1, 0)]))
    ///         .key_by(|reached| reached.0)
    ///         .iterate_delta(edges, |new, old| new.1 < old.1, step)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [(1, 0), (2, 1), (3, 1)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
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
        F: Step<L::Shape, T>,
    {
        let selector = self.partitioning.selector();
        let head = Declaration::new("iterate_delta").state(StateSpec::keyed::<P::Key>("solution set and workset"));
        let make = move |context: &StageContext| Delta::new(selector.clone(), replaces.clone(), context);
        stage::declare::<_, _, T, _, _, _, _>(head, ((self.retimed(), ()), further), u64::MAX, step, spread_alike, make)
    }

    /// A delta iteration whose step chooses the next workset itself. This stream is the first solution set.
    ///
    /// `step` gets each record of the workset with the entry of its key, as that stood when the round began. It returns
    /// two streams: entries, which replace those of their keys, and the next workset. When that is empty, the loop emits
    /// the solution set.
    ///
    /// Inside `stream!`, the arguments are the first workset, keyed as this stream is, up to three further inputs, and
    /// `step`.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// // Doubles modulo 7 until a number comes again.
    /// let step = stream!(|work: Stream<(u32, Option<u32>)>| {
    ///     let new = work.filter_map(|(n, entry)| entry.is_none().then_some(n));
    ///     (new, new.map(|n| n * 2 % 7))
    /// });
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter(Vec::<u32>::new()))
    ///         .key_by(|n| *n)
    ///         .iterate_workset(source(iter([1])).key_by(|n| *n), step)
    ///         .sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take_sorted(), [1, 2, 4]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    pub fn iterate_workset<W: Data, TimeW: TimeKind, PW, L, F>(
        self,
        (workset, further): (Stream<W, TimeW, PW>, L),
        step: F,
    ) -> (node!(Port<T, Port<W, L::Ports>> => [T]), Stream<T>)
    where
        P: Keyed<T>,
        PW: Keyed<W, Key: SameKey<P::Key>>,
        L: FurtherInputs<(W, Option<T>)>,
        F: Step<L::Shape, Two<T, W>>,
    {
        let selectors = (self.partitioning.selector(), workset.partitioning.selector());
        let head = Declaration::new("iterate_workset").state(StateSpec::keyed::<P::Key>("solution set and workset"));
        let first = (self.retimed(), (workset.retimed(), ()));
        let returned = |(entries, work): (Stream<T>, Stream<W>), first: &(Stream<T, Untimed, P>, One<W, PW>)| {
            (entries.partitioned(first.0.partitioning.clone()), spread_alike(work, &first.1))
        };
        let make = move |context: &StageContext| Worked::new(selectors.clone(), context);
        stage::declare::<_, _, Two<T, W>, _, _, _, _>(head, (first, further), u64::MAX, step, returned, make)
    }
}
