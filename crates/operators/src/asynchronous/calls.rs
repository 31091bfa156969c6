//! The calls of one subtask, as tasks on tokio. They go on while the worker is busy or back-pressured.

use millstream_core::{Result, Span};
use millstream_runtime::StageContext;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{self, AbortHandle, JoinError, JoinSet};

/// The runtime that the subtasks of a stage share, if they are given none.
#[derive(Default)]
struct OwnRuntime(OnceLock<std::io::Result<Runtime>>);

impl Drop for OwnRuntime {
    // A call that blocks must not keep the job from ending.
    fn drop(&mut self) {
        self.0.take().into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

type Ended<U> = Result<(task::Id, Result<U>), JoinError>;

/// Dropping it cancels the calls.
pub(super) struct Calls<U> {
    tasks: JoinSet<Result<U>>,
    /// The request of each task that has not been cancelled.
    requests: HashMap<task::Id, u64>,
    runtime: Handle,
    waker: Waker,
    /// In the simulator, how long in real time each call is waited for when it is started.
    patience: Option<Duration>,
    /// The calls that ended in such a wait.
    awaited: VecDeque<Ended<U>>,
    _own: Arc<OwnRuntime>,
}

impl<U: Send + 'static> Calls<U> {
    pub fn new(given: Option<Handle>, timeout: Span, context: &StageContext) -> Result<Self> {
        let own = context.shared::<OwnRuntime>();
        let threads = context.subtask().count;
        let start = || Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        let runtime = match given {
            Some(runtime) => runtime,
            None => own
                .0
                .get_or_init(start)
                .as_ref()
                .map_err(|error| format!("cannot start tokio: {error}"))?
                .handle()
                .clone(),
        };
        Ok(Calls {
            tasks: JoinSet::new(),
            requests: HashMap::new(),
            runtime,
            waker: context.waker().clone(),
            patience: context.is_simulated().then(|| Duration::from_millis(timeout.as_millis().unsigned_abs())),
            awaited: VecDeque::new(),
            _own: own,
        })
    }

    pub fn start<Call: Future<Output = Result<U>> + Send + 'static>(
        &mut self,
        request: u64,
        call: impl FnOnce() -> Call,
    ) -> AbortHandle {
        // Making a timer or a socket needs the runtime, even before the first poll.
        let inside = self.runtime.enter();
        let task = self.tasks.spawn(call());
        drop(inside);
        self.requests.insert(task.id(), request);
        if let Some(patience) = self.patience {
            self.wait_for(&task, patience);
        }
        task
    }

    /// A call that outlasts `patience` is cancelled, and so times out by the job's clock whatever the threads do.
    fn wait_for(&mut self, task: &AbortHandle, patience: Duration) {
        let (started, waker) = (Instant::now(), Waker::from(Arc::new(Unpark(thread::current()))));
        while let Some(left) = patience.checked_sub(started.elapsed()) {
            match self.tasks.poll_join_next_with_id(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(ended)) if ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id) == task.id() => {
                    return self.awaited.push_back(ended);
                }
                // Any other was cancelled.
                Poll::Ready(_) => {}
                Poll::Pending => thread::park_timeout(left),
            }
        }
        self.cancel(task);
    }

    fn poll(&mut self) -> Option<Ended<U>> {
        if self.patience.is_some() {
            return self.awaited.pop_front();
        }
        let Poll::Ready(ended) = self.tasks.poll_join_next_with_id(&mut Context::from_waker(&self.waker)) else {
            return None;
        };
        ended
    }

    pub fn cancel(&mut self, task: &AbortHandle) {
        self.requests.remove(&task.id());
        task.abort();
    }

    /// A request whose call has ended. If there is none, the worker is woken when there is.
    pub fn next_ended(&mut self) -> Result<Option<(u64, Result<U>)>> {
        while let Some(ended) = self.poll() {
            match ended {
                Ok((task, result)) => match self.requests.remove(&task) {
                    Some(request) => return Ok(Some((request, result))),
                    None => continue,
                },
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(error) if self.requests.contains_key(&error.id()) => {
                    return Err("its tokio runtime has shut down".into());
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }
}
