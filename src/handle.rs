//! Runs a job in the background, and controls it from other threads and from async tasks.

use crate::query::{StateReader, WindowReader};
use crate::{Job, Options, Summary, log};
use millstream_core::metrics::{JobMetrics, JobStatus};
use millstream_core::plan::Plan;
use millstream_core::{Answer, Data, ErrorKind, JobError, Key, Reply, Result, lock};
use millstream_engine::control::Control;
use millstream_engine::metrics::Metrics;
use millstream_engine::queries::Queries;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

impl Job {
    /// Starts the job in the background. Signals are left to the program, which has the handle.
    pub fn spawn(&self, options: &Options) -> JobHandle {
        let (job, mut options) = (self.clone(), options.clone());
        let (control, queries) = <(Control, Queries)>::default();
        let (own_control, own_queries) = (control.clone(), queries.clone());
        let metrics = options.monitor.metrics.get_or_insert_default().clone();
        let end = Arc::new(Mutex::new(Some(Vec::new())));
        let announcer = AnnounceEnd(Arc::clone(&end));
        let run = log::inheriting(move || {
            let _announcer = announcer;
            let outcome = job.run_under(&options, &own_control, &own_queries);
            // A flag that runs nothing, such as `--explain`, must not leave senders and streams waiting either.
            job.pipeline.iter().for_each(|pipeline| pipeline.end_run());
            outcome
        });
        let plan = self.pipeline().map(|pipeline| Arc::clone(pipeline.plan()));
        JobHandle { thread: Some(std::thread::spawn(run)), control, queries, metrics, plan, end }
    }
}

/// Who waits for the end of the job, or none once it has come.
type EndWatchers = Arc<Mutex<Option<Vec<Reply<()>>>>>;

/// It is dropped when the job's thread ends, even by a panic.
struct AnnounceEnd(EndWatchers);

impl Drop for AnnounceEnd {
    fn drop(&mut self) {
        let watchers = lock(&self.0).take();
        watchers.into_iter().flatten().for_each(|reply| reply.send(Ok(())));
    }
}

/// A job that runs in the background. Dropping the handle cancels the job and waits for it.
///
/// In async code, `handle.await` takes the place of [`JobHandle::wait`].
#[derive(Debug)]
#[must_use = "dropping the handle cancels the job"]
pub struct JobHandle {
    thread: Option<JoinHandle<Result<Summary, JobError>>>,
    control: Control,
    queries: Queries,
    metrics: Metrics,
    plan: Result<Arc<Plan>, JobError>,
    end: EndWatchers,
}

impl JobHandle {
    /// Stops the job with a savepoint. No window fires early. A job that has no checkpoint folder is cancelled.
    pub fn stop(&self) {
        self.control.stop();
    }

    /// Ends the sources now, as if their input had ended: every window fires, and the job finishes.
    pub fn drain(&self) {
        self.control.drain();
    }

    /// Stops the job at once. No window fires, and output that is not committed is given up.
    pub fn cancel(&self) {
        self.control.cancel();
    }

    /// Takes a savepoint while the job goes on. The answer says where it is, once it is complete.
    pub fn savepoint(&self) -> Answer<String> {
        self.control.savepoint()
    }

    /// A reader for the state of the stage with this uid, which keeps an `S` for each key of type `K`.
    pub fn state<K: Key, S: Data + Send>(&self, uid: &str) -> Result<StateReader<K, S>> {
        StateReader::new(&*self.plan.clone()?, uid, &self.queries)
    }

    /// Like [`JobHandle::state`], for a window that keeps an accumulator or a reduced record of type `C`.
    pub fn windows<K: Key, C: Data + Send>(&self, uid: &str) -> Result<WindowReader<K, C>> {
        WindowReader::new(&*self.plan.clone()?, uid, &self.queries)
    }

    /// Whether the job is starting, running, stuck or over, and why. It asks no worker, and so never waits.
    pub fn status(&self) -> JobStatus {
        self.metrics.status()
    }

    /// The metrics of the whole job, as the dashboard shows them.
    pub fn metrics(&self) -> JobMetrics {
        self.metrics.whole_job()
    }

    /// Whether [`JobHandle::wait`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished) || lock(&self.end).is_none()
    }

    /// Is ready once the job has ended, however it has. Unlike awaiting the handle, this leaves it with the caller.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let (reply, answer) = Answer::pending();
        if let Some(watchers) = &mut *lock(&self.end) {
            watchers.retain(Reply::is_awaited);
            watchers.push(reply);
        }
        async { drop(answer.await) }
    }

    /// Waits for the job to end.
    pub fn wait(mut self) -> Result<Summary, JobError> {
        let joined = self.thread.take().and_then(|thread| thread.join().ok());
        joined.unwrap_or_else(|| Err(JobError::new(ErrorKind::Panicked, "the job's coordinator panicked")))
    }
}

impl IntoFuture for JobHandle {
    type Output = Result<Summary, JobError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            self.ended().await;
            self.wait()
        })
    }
}

impl Drop for JobHandle {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.control.cancel();
            let _ = thread.join();
        }
    }
}
