//! A sink whose type is hidden, at the cost of dynamic calls for each record.

use super::{Boundary, Sink, SinkWriter};
use millstream_core::codec::Encoded;
use millstream_core::plan::SinkProperties;
use millstream_core::{Result, Timestamp};
use millstream_runtime::StageContext;
use std::task::Poll;

/// Any sink of `T`, made by [`Sink::boxed`].
pub struct BoxedSink<T>(Box<dyn Sink<T, Writer = BoxedWriter<T>>>);

pub struct BoxedWriter<T>(Box<dyn SinkWriter<T, Prepared = Encoded>>);

struct Erased<Inner>(Inner);

impl<T: 'static> BoxedSink<T> {
    pub(super) fn new(sink: impl Sink<T>) -> Self {
        BoxedSink(Box::new(Erased(sink)))
    }
}

impl<T: 'static> Sink<T> for BoxedSink<T> {
    type Writer = BoxedWriter<T>;

    fn properties(&self) -> SinkProperties {
        self.0.properties()
    }

    fn recover(&self, context: &StageContext, prepared: Vec<Encoded>) -> Result {
        self.0.recover(context, prepared)
    }

    fn check_recovery(&self, context: &StageContext, prepared: &[Encoded]) -> Result {
        self.0.check_recovery(context, prepared)
    }

    fn open(&self, context: &StageContext) -> Result<BoxedWriter<T>> {
        self.0.open(context)
    }
}

impl<T: 'static, S: Sink<T>> Sink<T> for Erased<S> {
    type Writer = BoxedWriter<T>;

    fn properties(&self) -> SinkProperties {
        self.0.properties()
    }

    fn recover(&self, context: &StageContext, prepared: Vec<Encoded>) -> Result {
        self.0.recover(context, prepared.iter().map(Encoded::decode).collect::<Result<_>>()?)
    }

    fn check_recovery(&self, context: &StageContext, prepared: &[Encoded]) -> Result {
        self.0.check_recovery(context, &prepared.iter().map(Encoded::decode).collect::<Result<Vec<_>>>()?)
    }

    fn open(&self, context: &StageContext) -> Result<BoxedWriter<T>> {
        Ok(BoxedWriter(Box::new(Erased(self.0.open(context)?))))
    }
}

/// The methods of [`SinkWriter`] that do not touch what is prepared, handed to the inner writer.
macro_rules! delegate_writer {
    () => {
        type Prepared = Encoded;

        fn write(&mut self, record: T, time: Option<Timestamp>) -> Result {
            self.0.write(record, time)
        }

        fn has_room(&self) -> bool {
            self.0.has_room()
        }

        fn flush(&mut self) -> Result<Poll<()>> {
            self.0.flush()
        }

        fn settle(&mut self) -> Result<Poll<()>> {
            self.0.settle()
        }

        fn next_alarm(&self) -> Option<Timestamp> {
            self.0.next_alarm()
        }

        fn poll_commits(&mut self) -> Result<Poll<()>> {
            self.0.poll_commits()
        }

        fn checkpoint_settled(&mut self) {
            self.0.checkpoint_settled();
        }

        fn close(&mut self) -> Result {
            self.0.close()
        }
    };
}

impl<T: 'static> SinkWriter<T> for BoxedWriter<T> {
    delegate_writer!();

    fn prepare(&mut self, boundary: Boundary) -> Result<Option<Encoded>> {
        self.0.prepare(boundary)
    }

    fn commit(&mut self, prepared: Encoded) -> Result {
        self.0.commit(prepared)
    }
}

impl<T, W: SinkWriter<T>> SinkWriter<T> for Erased<W> {
    delegate_writer!();

    fn prepare(&mut self, boundary: Boundary) -> Result<Option<Encoded>> {
        Ok(self.0.prepare(boundary)?.map(|prepared| Encoded::new(&prepared)))
    }

    fn commit(&mut self, prepared: Encoded) -> Result {
        self.0.commit(prepared.decode()?)
    }
}
