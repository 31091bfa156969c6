//! Sinks, closures and storage that can be made to hang.

use millstream::prelude::*;
use millstream::runtime::StageContext;
use millstream::runtime::checkpoint::{MemoryStorage, Storage, Upload};
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Poll, Waker};

/// It starts closed.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<(bool, Vec<Waker>)>, Condvar)>);

impl Gate {
    pub fn set_open(&self, is_open: bool) {
        let mut state = self.0.0.lock().unwrap();
        state.0 = is_open;
        state.1.iter().for_each(Waker::wake_by_ref);
        self.0.1.notify_all();
    }

    pub fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |state| !state.0));
    }
}

/// As a sink it has room for everything, but writes nothing while it is closed. Only a barrier waits for it.
impl<T> Sink<T> for Gate {
    type Writer = Gate;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("a gate", Guarantee::AtLeastOnce)
    }

    fn open(&self, context: &StageContext) -> Result<Gate> {
        self.0.0.lock().unwrap().1.push(context.waker().clone());
        Ok(self.clone())
    }
}

impl<T> SinkWriter<T> for Gate {
    type Prepared = ();

    fn write(&mut self, _: T, _: Option<Timestamp>) -> Result {
        Ok(())
    }

    fn flush(&mut self) -> Result<Poll<()>> {
        Ok(if self.0.0.lock().unwrap().0 { Poll::Ready(()) } else { Poll::Pending })
    }
}

/// Its files can be read only while the gate is open.
pub struct SlowStorage(pub Arc<MemoryStorage>, pub Gate);

impl Storage for SlowStorage {
    fn locate(&self, name: &str) -> String {
        self.0.locate(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn io::Read + '_>> {
        self.1.pass();
        self.0.open(name)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>> {
        self.0.create(name)
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.publish(name, bytes)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.0.delete(name)
    }

    fn folder(&self, name: &str) -> Arc<dyn Storage> {
        self.0.folder(name)
    }
}

/// Options for a job that reads slowly, takes frequent checkpoints, and is soon called stuck.
pub fn impatient(parallelism: usize) -> Options {
    let mut options = crate::support::watched(parallelism);
    options.checkpoints.storage = Some(Arc::new(MemoryStorage::default()));
    (options.checkpoints.checkpoint_interval, options.max_rate) = (Some(millis(50)), Some(2000));
    options.monitor.stuck_after = Some(seconds(1));
    options
}

pub fn into_gate(gate: &Gate) -> Job {
    stream!({
        source(iter(0..u64::MAX)).name("numbers").rebalance().sink(gate.clone()).name("report");
    })
}

/// Its closure waits at the gate.
pub fn through_gate(gate: &Gate) -> Job {
    let gate = gate.clone();
    stream!({
        source(iter(0..u64::MAX)).map(|n| n + 1).inspect(move |_| gate.pass()).name("lookup").sink(for_each(drop));
    })
}
