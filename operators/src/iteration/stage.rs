//! Declares a loop, and puts its head, step and tail together on each worker.

use super::FurtherInputs;
use super::head::Head;
use super::inputs::Relay;
use super::progress::SharedProgress;
use super::solution::Solution;
use super::tail::Tail;
use crate::fragment::Fragment;
use crate::inputs::{Inputs, Merge};
use crate::partitioning::Partitioning;
use crate::{Outputs, Stream};
use millstream_runtime::Data;
use millstream_runtime::assembly::{Assembly, Node, Part, Stage};
use millstream_runtime::chain::{Both, Chains, Link, Port, Void};
use millstream_runtime::input::InputMode;
use millstream_runtime::plan::{Declaration, LoopRole, Planner};
use millstream_runtime::time::TimeKind;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// What the head and the tail of one worker share. It is never borrowed while either emits.
pub(super) struct Feedback<T, S> {
    pub solution: S,
    /// Sealed at the end of a round, and taken at the start of the next.
    pub workset: Vec<T>,
    pub is_result_out: bool,
    pub progress: Arc<SharedProgress>,
}

impl<T, S: Solution<T>> Feedback<T, S> {
    pub fn end_round(&mut self) {
        let (workset, has_work) = self.solution.seal();
        self.workset = workset;
        self.progress.lock().report(has_work);
    }
}

#[derive(Clone)]
struct Loop<I, G, Make> {
    head: Part,
    tail: Part,
    inputs: I,
    most_rounds: u64,
    step: G,
    make: Make,
}

/// The step's result is spread as the first input is, so that a key's changes reach the worker that has its entry.
#[track_caller]
pub(super) fn declare<T: Data, Time: TimeKind, P: Partitioning<T>, L: FurtherInputs<T>, F, S, Make>(
    head: Declaration,
    inputs: (Stream<T, Time, P>, L),
    most_rounds: u64,
    step: F,
    make: Make,
) -> (node!(Port<T, L::Ports> => [T]), Stream<T>)
where
    F: Fragment<L::Shape, T>,
    S: Solution<T>,
    Make: Fn() -> S + Clone + Send + 'static,
{
    let head = inputs.feed(head).loop_role(LoopRole::Head).needs_bounded_input();
    let (step, result) = step.declare(L::handles(&head));
    let tail = Declaration::new("feedback").loop_role(LoopRole::Tail).note("goes back to the head of the loop");
    let tail = result.partitioned(inputs.0.partitioning.clone()).feed(tail);
    let output = Stream::of(&tail);
    (Node::group(Loop { head: Part(head), tail: Part(tail), inputs, most_rounds, step, make }), output)
}

impl<T: Data, Time: TimeKind, P: Partitioning<T>, L: Relay, G, S, Make> Stage<Port<T, L::Ports>, Port<T>>
    for Loop<(Stream<T, Time, P>, L), G, Make>
where
    G: Stage<Port<T, L::Ports>, Port<T>>,
    S: Solution<T>,
    Make: Fn() -> S + Clone + Send + 'static,
{
    fn describe(&self, planner: &mut Planner) {
        self.head.describe(planner);
        self.step.describe(planner);
        self.tail.describe(planner);
    }

    fn attach<N: Chains<Port<T>>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<Port<T, L::Ports>> + use<T, Time, P, L, G, S, Make, N> {
        self.tail.enter(assembly);
        let context = assembly.context();
        let progress = context.shared::<SharedProgress>();
        progress.lock().most_rounds = self.most_rounds;
        progress.lock().wakers.push(context.waker().clone());
        let feedback = Feedback { solution: (self.make)(), workset: Vec::new(), is_result_out: false, progress };
        let feedback = Rc::new(RefCell::new(feedback));

        // The head's task ends with its inputs. The tail has a task of its own, which keeps the job running.
        let tail = Tail::new(Rc::clone(&feedback), &context);
        let mut task = assembly.task(Link::<T, Port<T>, _, _>::new(context, tail, next));
        let to_tail = task.input(self.inputs.0.partitioning.router(), InputMode::default(), |record| record);
        task.finish();

        let step = self.step.attach(Both(to_tail, Void), assembly);

        self.head.enter(assembly);
        let context = assembly.context();
        let head = Head::<T, S, L>::new(feedback, &context);
        let mut task = assembly.task(Link::<_, Port<T, L::Ports>, _, _>::new(context, head, step));
        let senders = self.inputs.attach(&mut task, Merge::IGNORED, |record| record);
        task.finish();
        senders
    }
}
