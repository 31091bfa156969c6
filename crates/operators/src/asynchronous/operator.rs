//! One subtask of `map_async`. Timeouts and delays follow the job's clock, and not tokio's.

use super::calls::Calls;
use super::queue::{Leaving, Queue};
use super::{Cache, Cause, Failed, Policy};
use millstream_core::{Data, Permanent, Result, Signal, Stamp, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator};
use millstream_runtime::snapshot::{Saved, Snapshot};
use std::collections::{BTreeSet, HashMap, VecDeque};
use tokio::task::AbortHandle;

/// A request that has been started and has no outcome yet.
struct Active {
    calls: u32,
    /// None while it waits to be retried.
    task: Option<AbortHandle>,
    /// Its timeout, or the end of that wait.
    due: Timestamp,
}

pub(super) struct AsyncMap<T, U, F, C: Cache<T, U>> {
    call: F,
    policy: Policy,
    cache: C,
    cached: C::Entries,
    context: StageContext,
    calls: Option<Calls<U>>,
    queue: Queue<T, Result<U, (u32, Cause)>>,
    /// Beyond the capacity there are only restored records, and the rest of one callback's output.
    unstarted: VecDeque<u64>,
    active: HashMap<u64, Active>,
    // Invariant: it has exactly the `due` of each active request.
    agenda: BTreeSet<(Timestamp, u64)>,
}

impl<T: Clone, U: Send + 'static, F, Call, C: Cache<T, U>> AsyncMap<T, U, F, C>
where
    F: Fn(T) -> Call,
    Call: Future<Output = Result<U>> + Send + 'static,
{
    pub fn new(call: F, policy: Policy, cache: C, context: &StageContext) -> Self {
        AsyncMap {
            queue: Queue::new(policy.is_ordered),
            cached: cache.empty(),
            call,
            policy,
            cache,
            context: context.clone(),
            calls: None,
            unstarted: VecDeque::new(),
            active: HashMap::new(),
            agenda: BTreeSet::new(),
        }
    }

    fn calls(&mut self) -> Result<&mut Calls<U>> {
        self.calls.as_mut().ok_or_else(|| "it is not open".into())
    }

    fn start_what_fits(&mut self, now: Timestamp) -> Result {
        while self.active.len() < self.policy.capacity
            && let Some(number) = self.unstarted.pop_front()
        {
            match self.cache.get(&mut self.cached, self.queue.record(number), now) {
                Some(result) => self.queue.settle(number, Ok(result)),
                None => self.start_call(number, 1, now)?,
            }
        }
        Ok(())
    }

    fn start_call(&mut self, number: u64, calls: u32, now: Timestamp) -> Result {
        let tasks = self.calls.as_mut().ok_or("it is not open")?;
        let task = tasks.start(number, || (self.call)(self.queue.record(number).clone()));
        self.activate(
            number,
            Active { calls, task: Some(task), due: now.saturating_add(self.policy.timeout.as_millis()) },
        );
        Ok(())
    }

    fn activate(&mut self, number: u64, request: Active) {
        self.agenda.insert((request.due, number));
        self.active.insert(number, request);
    }

    fn deactivate(&mut self, number: u64) -> Option<Active> {
        self.active.remove(&number).inspect(|request| _ = self.agenda.remove(&(request.due, number)))
    }

    fn retry_or_fail(&mut self, number: u64, calls: u32, cause: Cause, now: Timestamp) {
        match self.policy.delay_after(calls) {
            Some(delay) => self.activate(number, Active { calls, task: None, due: now.saturating_add(delay) }),
            None => self.queue.settle(number, Err((calls, cause))),
        }
    }

    /// Returns whether any call had ended.
    fn collect_results(&mut self, now: Timestamp) -> Result<bool> {
        let mut any = false;
        while let Some((number, result)) = self.calls()?.next_ended()? {
            let calls = self.deactivate(number).map_or(1, |request| request.calls);
            any = true;
            match result {
                Ok(result) => {
                    self.cache.put(&mut self.cached, self.queue.record(number), &result, now);
                    self.queue.settle(number, Ok(result));
                }
                Err(error) if error.is::<Permanent>() => {
                    self.queue.settle(number, Err((calls, Cause::Error(error.to_string()))))
                }
                Err(error) => self.retry_or_fail(number, calls, Cause::Error(error.to_string()), now),
            }
        }
        Ok(any)
    }

    fn handle_what_is_due(&mut self, now: Timestamp) -> Result {
        while let Some(&(_, number)) = self.agenda.first().filter(|(due, _)| *due <= now)
            && let Some(Active { calls, task, .. }) = self.deactivate(number)
        {
            match task {
                Some(task) => {
                    self.calls()?.cancel(&task);
                    self.retry_or_fail(number, calls, Cause::TimedOut, now);
                }
                None => self.start_call(number, calls.saturating_add(1), now)?,
            }
        }
        Ok(())
    }

    fn advance(&mut self, out: &mut impl Chains<ports!(U, Failed<T>)>) -> Result<Flow>
    where
        T: 'static,
    {
        let now = self.context.now();
        // Results come first, so that a call which ended while the worker was held up does not time out.
        self.collect_results(now)?;
        loop {
            self.handle_what_is_due(now)?;
            self.start_what_fits(now)?;
            // Looking again is what makes a call that has just been started wake the worker.
            if !self.collect_results(now)? {
                break;
            }
        }
        let mut budget = self.context.budget();
        loop {
            if !out.has_room() || !budget.spend() {
                return Ok(Flow::Paused);
            }
            match self.queue.pop() {
                Some(Leaving::Request(_, stamp, Ok(result))) => out.emit(result, stamp),
                Some(Leaving::Request(record, stamp, Err((calls, cause)))) => {
                    out.rest().emit(Failed { record, calls, cause }, stamp);
                }
                Some(Leaving::Signal(signal)) => out.signal(signal),
                None => break,
            }
        }
        if let Some((due, _)) = self.agenda.first() {
            self.context.wake_after(due - 1);
        }
        Ok(if self.is_full() { Flow::Full } else { Flow::Ready })
    }

    /// Holding the end of the data counts, because a task with room ends as soon as its input has.
    fn is_full(&self) -> bool {
        self.queue.records().len() >= self.policy.capacity
            || self.queue.signals().len() / 4 > self.policy.capacity
            || self.queue.signals().next_back() == Some(Signal::EndOfData)
    }
}

impl<T: Data, U: Send + 'static, F, C: Cache<T, U>> Lifecycle for AsyncMap<T, U, F, C> {
    fn restore(&mut self, saved: &Saved) -> Result {
        let records = saved.share::<Vec<(T, Stamp)>>()?.into_iter().flatten();
        self.unstarted = records.map(|(record, stamp)| self.queue.push(record, stamp)).collect();
        Ok(())
    }

    fn open(&mut self) -> Result {
        self.calls = Some(Calls::new(self.policy.runtime.clone(), self.policy.timeout, &self.context)?);
        Ok(())
    }

    // The signals are not saved: the stages before this one send their watermark and their end again.
    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        if self.queue.records().len() == 0 {
            Ok(())
        } else {
            snapshot.save_as::<Vec<(T, Stamp)>>(&Vec::from_iter(self.queue.records()))
        }
    }

    fn close(&mut self) -> Result {
        self.calls = None;
        Ok(())
    }
}

impl<T: Data + Clone, U: Send + 'static, F, Call, C> Operator<T, ports!(U, Failed<T>)> for AsyncMap<T, U, F, C>
where
    F: Fn(T) -> Call + 'static,
    Call: Future<Output = Result<U>> + Send + 'static,
    C: Cache<T, U>,
{
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<ports!(U, Failed<T>)>) -> Result<Flow> {
        self.unstarted.push_back(self.queue.push(record, stamp));
        self.advance(out)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<ports!(U, Failed<T>)>) -> Result<Flow> {
        match signal {
            Signal::Watermark(_) | Signal::Status(_) | Signal::EndOfData => self.queue.push_signal(signal),
            _ => out.signal(signal),
        }
        self.advance(out)
    }

    fn resume(&mut self, out: &mut impl Chains<ports!(U, Failed<T>)>) -> Result<Flow> {
        self.advance(out)
    }
}
