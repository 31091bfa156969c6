//! A delta iteration whose solution set lasts, and whose input never ends.
//!
//! ```text
//! proposals, links ==> head ==> offers ==> tail
//!                       | ^---- keyed state --'
//!                       '-> changed entries
//! ```
//!
//! All that the loop holds is keyed state, with a timer for the next [moment](moment) at which a key has work. So it is
//! checkpointed as it changes, and moves to disk, as other state does. The head fires the timers of one moment, and then
//! sends that moment as a watermark. The tail puts each offer straight into the state, so the way back never blocks.

mod head;
mod keys;
mod moment;
mod progress;
mod tail;

use crate::inputs::{Inputs, Merge};
use crate::join::Pair;
use crate::late::{DropLate, KeepingLate, LatePolicy, OutputLate};
use crate::partitioning::Keyed;
use crate::same_key::SameKey;
use crate::{Either, Provides, Stream};
use head::Head;
use keys::{Keys, Shared};
use millstream_core::plan::{Declaration, LoopRole, Planner, StateSpec};
use millstream_core::time::{EventTime, TimeKind};
use millstream_core::{Data, KeySelector, Span};
use millstream_runtime::assembly::{Assembly, Node, Part, Stage};
use millstream_runtime::chain::{Both, Chains, Link, Port, Void};
use millstream_runtime::exchange::ByKey;
use progress::LiveProgress;
use std::marker::PhantomData;
use std::rc::Rc;
use tail::Tail;

/// How the input of a live loop is cut up; see [`every`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Periods {
    length: Span,
    most_rounds: u32,
}

/// Periods of event time of this length, counted from the epoch as tumbling windows are.
pub fn every(length: Span) -> Periods {
    Periods { length, most_rounds: 100_000 }
}

impl Periods {
    /// Stops the job if a period has not settled after `count` rounds. The default is 100,000, and the most a million.
    pub fn within_rounds(self, count: u32) -> Periods {
        Periods { most_rounds: count, ..self }
    }

    fn check(self) -> Result<(), String> {
        self.length.require_positive("the length of a period")?;
        let is_possible = (1..=moment::MOST_ROUNDS).contains(&self.most_rounds);
        is_possible.then_some(()).ok_or_else(|| format!("`within_rounds` takes 1 to {}", moment::MOST_ROUNDS))
    }
}

/// The loop for streams that never end. Import this trait to use it.
pub trait IterateLive<T: 'static, Time: TimeKind, P>: Sized {
    /// What becomes of late records.
    #[doc(hidden)]
    type Late: LatePolicy;

    /// Keeps a solution set of one entry for each key, and emits the entries that each period has changed.
    ///
    /// The records of this stream are proposed entries. One takes effect if its key is new or `replaces(new, current)`
    /// holds. `links` are kept for ever. `step` gets an entry with each link of its key, whenever either is new, and
    /// proposes entries in turn. A period's results are emitted once nothing more takes effect.
    ///
    /// After `late_output()` there is a second stream, of the records of either input whose period had closed.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// use millstream::iteration::{IterateLive, every};
    ///
    /// // Gives each vertex its distance from a start.
    /// let distances = stream!(|starts: Stream<(char, u32), EventTime>, edges: Stream<(char, char), EventTime>| {
    ///     starts.key_by(|start| start.0).iterate_live(
    ///         edges.key_by(|edge| edge.0),
    ///         every(seconds(1)),
    ///         |new, old| new.1 < old.1,
    ///         |reached, edge| Some((edge.1, reached.1 + 1)),
    ///     )
    /// });
    /// let (_, (starts, edges), distances) = Driver::start(distances)?;
    /// starts.push(('a', 0), 0);
    /// starts.end();
    /// edges.push(('a', 'b'), 10);
    /// edges.push(('b', 'c'), 20);
    /// edges.watermark(999);
    /// assert_eq!(distances.sorted_records()?, [('a', 0), ('b', 1), ('c', 2)]);
    /// edges.push(('a', 'c'), 1500);
    /// edges.watermark(1999);
    /// assert_eq!(distances.records()?, [('c', 1)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    #[track_caller]
    fn iterate_live<L: Data, TimeL, PL, R, F, I>(
        self,
        links: Stream<L, TimeL, PL>,
        periods: Periods,
        replaces: R,
        step: F,
    ) -> (
        node!(ports!(T, L) => Port<T, <Self::Late as LatePolicy>::Ports<Either<T, L>>>),
        <Self::Late as LatePolicy>::Outputs<T, Either<T, L>, EventTime>,
    )
    where
        T: Data + Clone,
        Time: Provides<EventTime>,
        TimeL: Provides<EventTime>,
        P: Keyed<T>,
        PL: Keyed<L, Key: SameKey<P::Key>>,
        R: Fn(&T, &T) -> bool + Clone + Send + 'static,
        F: Fn(&T, &L) -> I + Clone + Send + 'static,
        I: IntoIterator<Item = T> + 'static;
}

macro_rules! iterate_live {
    ($receiver:ty, $late:ty, |$this:ident| $stream:expr) => {
        impl<T: 'static, Time: TimeKind, P> IterateLive<T, Time, P> for $receiver {
            type Late = $late;

            #[track_caller]
            fn iterate_live<L: Data, TimeL, PL, R, F, I>(
                self,
                links: Stream<L, TimeL, PL>,
                periods: Periods,
                replaces: R,
                step: F,
            ) -> (
                node!(ports!(T, L) => Port<T, <Self::Late as LatePolicy>::Ports<Either<T, L>>>),
                <Self::Late as LatePolicy>::Outputs<T, Either<T, L>, EventTime>,
            )
            where
                T: Data + Clone,
                Time: Provides<EventTime>,
                TimeL: Provides<EventTime>,
                P: Keyed<T>,
                PL: Keyed<L, Key: SameKey<P::Key>>,
                R: Fn(&T, &T) -> bool + Clone + Send + 'static,
                F: Fn(&T, &L) -> I + Clone + Send + 'static,
                I: IntoIterator<Item = T> + 'static,
            {
                let $this = self;
                declare::<_, _, _, _, _, _, _, _, _, $late>(Pair::new($stream, links), periods, replaces, step)
            }
        }
    };
}

iterate_live!(Stream<T, Time, P>, DropLate, |this| this);
iterate_live!(KeepingLate<Stream<T, Time, P>>, OutputLate, |this| this.0);

#[track_caller]
fn declare<T: Data + Clone, L: Data, Time: TimeKind, TimeL: TimeKind, P, PL, R, F, I, Late: LatePolicy>(
    inputs: Pair<Stream<T, Time, P>, Stream<L, TimeL, PL>>,
    periods: Periods,
    replaces: R,
    step: F,
) -> (node!(ports!(T, L) => Port<T, Late::Ports<Either<T, L>>>), Late::Outputs<T, Either<T, L>, EventTime>)
where
    P: Keyed<T>,
    PL: Keyed<L, Key: SameKey<P::Key>>,
    R: Fn(&T, &T) -> bool + Clone + Send + 'static,
    F: Fn(&T, &L) -> I + Clone + Send + 'static,
    I: IntoIterator<Item = T> + 'static,
{
    let layout = format!("solution set and links, in periods of {}", periods.length);
    let head = Declaration::new("iterate_live").state(StateSpec::keyed::<P::Key>(layout)).require(periods.check());
    let head = inputs.feed(head).loop_role(LoopRole::Head);
    let selector = inputs.selector();
    let offers = Stream::<T>::from_origin(head.output(0)).partitioned(ByKey(selector.0.clone()));
    let tail = Declaration::new("feedback").loop_role(LoopRole::Tail).note("goes back to the head of the loop");
    let tail = Part(offers.feed(tail));
    let outputs = Late::outputs(head.output(1), head.output(2));
    let stage = LiveLoop {
        head: Part(head),
        tail,
        inputs,
        selector,
        offers,
        periods,
        replaces,
        step,
        late: PhantomData::<Late>,
    };
    (Node::group(stage), outputs)
}

#[derive(Clone)]
struct LiveLoop<In, S, Offers, R, F, Late> {
    head: Part,
    tail: Part,
    inputs: In,
    selector: S,
    offers: Offers,
    periods: Periods,
    replaces: R,
    step: F,
    late: PhantomData<Late>,
}

impl<T: Data + Clone, L: Data, In, S, Offers, R, F, I, Late: LatePolicy>
    Stage<ports!(T, L), Port<T, Late::Ports<Either<T, L>>>> for LiveLoop<In, S, Offers, R, F, Late>
where
    In: Inputs<Record = Either<T, L>, Ports = ports!(T, L)>,
    S: KeySelector<Either<T, L>>,
    (Offers, ()): Inputs<Record = Either<T, crate::inputs::NoRecord>, Ports = Port<T>>,
    Offers: Clone + Send + 'static,
    R: Fn(&T, &T) -> bool + Clone + Send + 'static,
    F: Fn(&T, &L) -> I + Clone + Send + 'static,
    I: IntoIterator<Item = T> + 'static,
{
    const LOOP_DEPTH: usize = 1;

    fn describe(&self, planner: &mut Planner) {
        self.head.describe(planner);
        self.tail.describe(planner);
    }

    fn attach<N: Chains<Port<T, Late::Ports<Either<T, L>>>>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<ports!(T, L)> + use<T, L, In, S, Offers, R, F, I, Late, N> {
        self.head.enter(assembly);
        let context = assembly.context();
        let progress = context.replicated::<LiveProgress>();
        progress.lock().join(context.subtask().count, context.waker().clone());
        let keys = Keys::new(self.selector.clone(), self.replaces.clone(), self.step.clone(), &context);
        let shared = Rc::new(Shared::new(keys, progress, &context));

        // The head's task ends with its inputs. The tail has a task of its own, which keeps the job running.
        self.tail.enter(assembly);
        let tail = Link::<_, (), _, _>::new(assembly.context(), Tail(Rc::clone(&shared)), Void);
        let mut task = assembly.task(tail);
        let to_tail = (self.offers.clone(), ()).attach(&mut task, Merge::SLOWEST, |Either::Left(offer)| offer);
        task.finish();

        self.head.enter(assembly);
        let head = Head::<_, _, _, Late>::new(shared, self.periods, &context);
        let head = Link::<_, Port<T, Port<T, Late::Ports<Either<T, L>>>>, _, _>::new(
            context,
            head,
            Both(to_tail.split().0, next),
        );
        let mut task = assembly.task(head);
        let senders = self.inputs.attach(&mut task, Merge::SLOWEST, |record| record);
        task.finish();
        senders
    }
}
