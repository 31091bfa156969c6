//! Builds the tasks of one worker, on that worker's thread.
//!
//! Stages are attached from the sinks back to the sources, each in front of the chain that follows it. An exchange
//! ends a chain, which becomes a task, and starts a new chain with the exchange's writer.

use crate::StageContext;
use crate::chain::{Choice, Link, Operator, Port, Push, Void};
use crate::context::WorkerContext;
#[cfg(feature = "cluster")]
use crate::exchange::Remote;
use crate::exchange::{Channels, Injector, Router, Spent, Writer};
use crate::input::{Gate, GateInput, InputMode, InputProcessor, Inputs};
use crate::instruments::Side;
use crate::task::{Body, Task, TaskInput};
use millstream_core::Data;
use millstream_core::plan::{Route, StageId, StageKey};
use std::rc::Rc;

/// One worker's tasks, while they are being built.
pub struct Assembly {
    worker: Rc<WorkerContext>,
    stage: StageId,
    tasks: Vec<Task>,
    /// The channels of the tasks to other processes.
    #[cfg(feature = "cluster")]
    pub remote: Remote,
}

impl Assembly {
    /// Starts with no task.
    pub fn new(worker: Rc<WorkerContext>) -> Assembly {
        Assembly {
            worker,
            stage: StageId(0),
            tasks: Vec::new(),
            #[cfg(feature = "cluster")]
            remote: Remote::default(),
        }
    }

    pub(super) fn enter(&mut self, key: StageKey) {
        self.stage = self.worker.job.plan.id_of(key);
    }

    /// The tasks, each before those that it feeds.
    pub fn into_tasks(mut self) -> Vec<Task> {
        self.tasks.reverse();
        self.tasks
    }

    /// A context for an operator of the stage that is being attached.
    pub fn context(&self) -> StageContext {
        StageContext::new(Rc::clone(&self.worker), self.stage, Side::Main)
    }

    /// A context for the part of the stage that runs before its exchange, on every worker.
    pub fn sender_context(&self) -> StageContext {
        StageContext::new(Rc::clone(&self.worker), self.stage, Side::Sender)
    }

    fn exchange_context(&self) -> StageContext {
        StageContext::new(Rc::clone(&self.worker), self.stage, Side::Exchange)
    }

    /// Puts an operator with one output in front of `next`.
    pub fn link<T: 'static, U: 'static, Op: Operator<T, Port<U>>, C: Push<U>>(
        context: StageContext,
        operator: Op,
        next: C,
    ) -> impl Push<T> + use<T, U, Op, C> {
        Link::new(context, operator, crate::chain::Both(next, Void))
    }

    /// Makes a task that pumps `input`, a subtask of the stage of `context`, into `chain`.
    pub fn add_task<T: 'static, C: Push<T>>(
        &mut self,
        context: StageContext,
        input: impl TaskInput<T, C> + 'static,
        chain: C,
    ) {
        self.tasks.push(Task::new(context, Body::new(input, chain)));
    }

    /// Puts an exchange in front of `chain`, unless one worker runs everything.
    pub fn shuffle<T: Data, R: Router<T>, C: Push<T>>(&mut self, router: R, chain: C) -> impl Push<T> + use<T, R, C> {
        self.shuffle_and_return(router, chain, None)
    }

    /// Like [`shuffle`](Assembly::shuffle). What the chain discards in `spent` goes back to its sender.
    pub fn shuffle_and_return<T: Data, R: Router<T>, C: Push<T>>(
        &mut self,
        router: R,
        chain: C,
        spent: Option<Spent<T>>,
    ) -> impl Push<T> + use<T, R, C> {
        // Records that a checkpoint caught in flight need a gate to wait in.
        if self.worker.subtask.count == 1 && !self.worker.job.restored.has_in_flight(self.stage) {
            return Choice::First(chain);
        }
        let mut task = self.task(chain);
        let writer = task.returning_input(router, InputMode::default(), |record| record, spent);
        task.finish();
        Choice::Second(writer)
    }

    /// Starts a task whose inputs are exchanges into `chain`.
    pub fn task<In: 'static, C: Push<In>>(&mut self, chain: C) -> TaskBuilder<'_, In, C> {
        TaskBuilder { assembly: self, chain, inputs: Inputs::default() }
    }
}

/// A task that is being given its inputs.
pub struct TaskBuilder<'a, In, C> {
    assembly: &'a mut Assembly,
    chain: C,
    inputs: Inputs<In, C>,
}

impl<In: 'static, C: Push<In>> TaskBuilder<'_, In, C> {
    /// Adds an input whose records reach the chain through `wrap`, and returns the chain that sends to it.
    pub fn input<T: Data, R: Router<T>, W: Fn(T) -> In + 'static>(
        &mut self,
        router: R,
        mode: InputMode,
        wrap: W,
    ) -> impl Push<T> + use<T, R, W, In, C> {
        self.returning_input(router, mode, wrap, None)
    }

    fn returning_input<T: Data, R: Router<T>, W: Fn(T) -> In + 'static>(
        &mut self,
        router: R,
        mode: InputMode,
        wrap: W,
        spent: Option<Spent<T>>,
    ) -> impl Push<T> + use<T, R, W, In, C> {
        let context = self.assembly.exchange_context();
        let (worker, stage) = (context.worker(), context.stage());
        let is_forward = R::ROUTE == Route::Forward;
        let channels =
            worker.job.shared(Some(stage), self.inputs.len(), || Channels::<T>::new(&worker.job, is_forward));
        let (inbound, outbound) = (channels.inbound(worker.place), channels.outbound(worker.place));
        #[cfg(feature = "cluster")]
        let mut outbound = outbound;
        #[cfg(feature = "cluster")]
        if !is_forward && context.process().count > 1 {
            self.assembly.remote.extend(context.clone(), &inbound, &mut outbound);
        }
        let mut gate = Gate::new(inbound);
        gate.spent = spent.filter(|_| context.process().count == 1);
        self.inputs.push(Box::new(GateInput::new(gate, router.clone(), wrap)), mode);
        let writer = Writer::new(router, outbound, worker.subtask).auditing_keys(&context);
        Link::<T, (), _, _>::new(context, writer, Void)
    }

    /// Adds an input of `channels` channels that the program feeds by hand, as a test driver does.
    pub fn injected_input(&mut self, channels: usize) -> Vec<Injector<In>>
    where
        In: Data,
    {
        let (inbox, injectors) = Injector::with_inbox(channels, self.assembly.worker.waker());
        let input = GateInput::new(Gate::new(inbox), crate::exchange::Forward, |record| record);
        self.inputs.push(Box::new(input), InputMode { is_injected: true, ..InputMode::default() });
        injectors
    }

    /// Registers the task.
    pub fn finish(self) {
        let TaskBuilder { assembly, chain, inputs } = self;
        let input = InputProcessor::new(inputs, assembly.exchange_context());
        assembly.add_task(assembly.exchange_context(), input, chain);
    }
}
