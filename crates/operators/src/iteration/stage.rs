//! Declares a loop, and puts its head, step and tail together on each worker.

use super::FurtherInputs;
use super::head::Head;
use super::inputs::{Before, Relay};
use super::progress::{LoopMessage, RoundProgress};
use super::solution::Solution;
use super::spilled::Records;
use super::tail::Tail;
use crate::fragment::Fragment;
use crate::fragment::shape::Shape;
use crate::inputs::{Inputs, Merge};
use crate::{Outputs, Stream};
use millstream_core::Result;
use millstream_core::plan::{Declaration, LoopRole, Planner};
use millstream_core::time::Untimed;
use millstream_runtime::assembly::{Assembly, Node, Part, Stage};
use millstream_runtime::chain::{Chains, Link, Port};
use millstream_runtime::{Replicated, StageContext};
use millstream_state::AnyTable;
use std::cell::RefCell;
use std::rc::Rc;

/// What the head and the tail of one worker share. It is never borrowed while either emits.
pub(super) struct Feedback<S: Solution> {
    pub solution: S,
    /// Sealed at the end of a round, and taken at the start of the next.
    pub workset: Records<S::Work>,
    pub is_result_out: bool,
    pub progress: Replicated<RoundProgress>,
}

impl<S: Solution> Feedback<S> {
    pub fn with_table(&mut self, call: impl FnOnce(&mut dyn AnyTable) -> Result) -> Result {
        self.solution.table().map_or(Ok(()), call)
    }

    /// Keeps the solution within its memory, and returns whether it has outrun the checkpoint storage.
    pub fn tend(&mut self) -> Result<bool> {
        self.solution.spill_if_large()?;
        self.solution.table().map_or(Ok(false), AnyTable::tend)
    }

    pub fn end_round(&mut self) -> Result {
        let (workset, has_work) = self.solution.seal()?;
        self.workset = workset;
        self.progress.submit(LoopMessage::Report { has_work })
    }
}

/// A loop over the streams `R`, which go round, and the further inputs `L`.
#[derive(Clone)]
struct Loop<R: Before<L>, L: Inputs, G, Make> {
    head: Part,
    tail: Part,
    inputs: R::All,
    returned: R,
    most_rounds: u64,
    step: G,
    make: Make,
}

/// `returned` must spread the step's results as `first` is spread, so that a key's changes reach the worker that has
/// its entry.
#[track_caller]
pub(super) fn declare<R, L, Out, F, S, Make, Returned>(
    head: Declaration,
    (first, further): (R, L),
    most_rounds: u64,
    step: F,
    returned: Returned,
    make: Make,
) -> (node!(<R::All as Inputs>::Ports => [S::Result]), Stream<S::Result>)
where
    R: Before<L>,
    L: FurtherInputs<S::Work>,
    Out: Shape<Ports = R::Ports> + ?Sized,
    F: Fragment<L::Shape, Out>,
    S: Solution<Input = R::Record>,
    Make: Fn(&StageContext) -> S + Clone + Send + 'static,
    Returned: FnOnce(Out::Handles<Untimed>, &R) -> R,
{
    let inputs = first.clone().and(further);
    let head = inputs.feed(head).loop_role(LoopRole::Head).needs_bounded_input();
    let (step, results) = step.declare(L::handles(&head));
    let returned = returned(results, &first);
    let tail = Declaration::new("feedback").loop_role(LoopRole::Tail).note("goes back to the head of the loop");
    let tail = returned.feed(tail);
    let output = Stream::of(&tail);
    let (head, tail) = (Part(head), Part(tail));
    (Node::group(Loop::<R, L, _, _> { head, tail, inputs, returned, most_rounds, step, make }), output)
}

impl<R: Before<L>, L: Relay, G, S, Make> Stage<<R::All as Inputs>::Ports, Port<S::Result>> for Loop<R, L, G, Make>
where
    G: Stage<Port<S::Work, L::Ports>, R::Ports>,
    S: Solution<Input = R::Record>,
    Make: Fn(&StageContext) -> S + Clone + Send + 'static,
{
    const LOOP_DEPTH: usize = G::LOOP_DEPTH + 1;

    fn describe(&self, planner: &mut Planner) {
        self.head.describe(planner);
        self.step.describe(planner);
        self.tail.describe(planner);
    }

    fn attach<N: Chains<Port<S::Result>>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<<R::All as Inputs>::Ports> + use<R, L, G, S, Make, N> {
        // The solution is saved with the head.
        self.head.enter(assembly);
        let solution = (self.make)(&assembly.context());

        self.tail.enter(assembly);
        let context = assembly.context();
        let progress = context.replicated::<RoundProgress>();
        progress.lock().workers = context.subtask().count;
        progress.lock().most_rounds = self.most_rounds;
        progress.lock().wakers.push(context.waker().clone());
        let feedback = Feedback { solution, workset: Records::default(), is_result_out: false, progress };
        let feedback = Rc::new(RefCell::new(feedback));

        // The head's task ends with its inputs. The tail has a task of its own, which keeps the job running.
        let tail = Tail::new(Rc::clone(&feedback), &context);
        let mut task = assembly.task(Link::<_, Port<S::Result>, _, _>::new(context, tail, next));
        let to_tail = self.returned.attach(&mut task, Merge::SLOWEST, |record| record);
        task.finish();

        let step = self.step.attach(to_tail, assembly);

        self.head.enter(assembly);
        let context = assembly.context();
        let head = Head::<S, L>::new(feedback, &context);
        let mut task = assembly.task(Link::<_, Port<S::Work, L::Ports>, _, _>::new(context, head, step));
        let senders = self.inputs.attach(&mut task, Merge::IGNORED, R::part);
        task.finish();
        senders
    }
}
