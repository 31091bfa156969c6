//! Ways in which stream processors have failed their users, other than around checkpoints.

mod back_pressure;
mod event_time;
mod lifecycle;
mod signals;

use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

/// A count that the job raises and the test reads.
#[derive(Clone, Default)]
struct Counter(Arc<AtomicUsize>);

impl Counter {
    fn raise(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// A sink that stalls once it has had as many records as it is allowed.
#[derive(Clone, Default)]
struct Tap {
    written: Counter,
    allowed: Counter,
    wakers: Arc<Mutex<Vec<Waker>>>,
}

impl Tap {
    fn allow(&self, records: usize) {
        self.allowed.0.store(records, Ordering::SeqCst);
        self.wakers.lock().unwrap().iter().for_each(Waker::wake_by_ref);
    }
}

impl<T> Sink<T> for Tap {
    type Writer = Tap;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("tap", Guarantee::AtLeastOnce)
    }

    fn open(&self, context: &StageContext) -> Result<Tap> {
        self.wakers.lock().unwrap().push(context.waker().clone());
        Ok(self.clone())
    }
}

impl<T> SinkWriter<T> for Tap {
    type Prepared = ();

    fn write(&mut self, _: T, _: Option<Timestamp>) -> Result {
        self.written.raise();
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.written.get() < self.allowed.get()
    }
}

/// For a job on real threads.
#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn workers(parallelism: usize) -> Options {
    Options::default().with_parallelism(parallelism)
}
