//! A sink that writes down what each stage emits, and that can hold its stage up.

use millstream::prelude::*;
use millstream::runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use millstream_runtime::StageContext;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::task::Waker;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    lines: Vec<String>,
    is_stalled: bool,
    writers: Vec<Waker>,
}

impl Log {
    pub fn of<T: Debug>(&self, label: &'static str) -> Labelled<T> {
        Labelled { log: self.clone(), label, show: |record| format!("{record:?}") }
    }

    pub fn of_windows<K: Debug, V: Debug>(&self, label: &'static str) -> Labelled<WindowResult<K, V>> {
        let show = |result: WindowResult<K, V>| {
            let WindowResult { key, window, value, is_update, .. } = result;
            format!("{key:?} in {}..{} {} {value:?}", window.start, window.end, if is_update { "is now" } else { "is" })
        };
        Labelled { log: self.clone(), label, show }
    }

    pub fn set_stalled(&self, is_stalled: bool) {
        let mut shared = self.0.lock().unwrap();
        shared.is_stalled = is_stalled;
        shared.writers.iter().for_each(Waker::wake_by_ref);
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap().lines)
    }
}

pub struct Labelled<T> {
    log: Log,
    label: &'static str,
    show: fn(T) -> String,
}

impl<T: 'static> Sink<T> for Labelled<T> {
    type Writer = Labelled<T>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new("log", Guarantee::AtLeastOnce)
    }

    fn open(&self, context: &StageContext) -> Result<Labelled<T>> {
        self.log.0.lock().unwrap().writers.push(context.waker().clone());
        Ok(Labelled { log: self.log.clone(), ..*self })
    }
}

impl<T: 'static> SinkWriter<T> for Labelled<T> {
    type Prepared = ();

    fn write(&mut self, record: T, time: Option<Timestamp>) -> Result {
        let time = time.map(|time| format!(" at {time}")).unwrap_or_default();
        self.log.0.lock().unwrap().lines.push(format!("{}: {}{time}", self.label, (self.show)(record)));
        Ok(())
    }

    fn has_room(&self) -> bool {
        !self.log.0.lock().unwrap().is_stalled
    }
}
