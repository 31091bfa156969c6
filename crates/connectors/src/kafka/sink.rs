//! The sink, and its choice between plain and transactional output.

use super::Cluster;
use super::message::{Messages, Pack, Packed, Values};
use super::producer::{Output, Plain, RealBroker};
use super::protocol::Transactions;
use crate::permanent;
use crate::service::io_thread::IoThread;
use crate::service::progress::SinkAttempt;
use crate::service::retry::Outcome;
use crate::service::writer::{Batch, BatchWriter, Destination, Item, Limits, limit_methods, recover};
use millstream_core::Result;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_io::sink::Sink;
use millstream_runtime::StageContext;
use std::marker::PhantomData;

/// librdkafka's default for `message.max.bytes`.
const MAX_MESSAGE_BYTES: usize = 1_000_000;
/// The most that the protocol adds to a message, and to each of its headers.
const FRAMING_BYTES: (usize, usize) = (36, 10);

/// Writes to a topic; see [`Cluster::write`].
#[derive(Clone, Debug)]
pub struct TopicSink<E, Shape = Values> {
    cluster: Cluster,
    topic: String,
    encoder: E,
    guarantee: Guarantee,
    progress_topic: String,
    id_prefix: String,
    limits: Limits,
    shape: PhantomData<Shape>,
}

impl<E> TopicSink<E> {
    pub(super) fn new(cluster: Cluster, topic: &str, encoder: E) -> TopicSink<E> {
        TopicSink {
            cluster,
            topic: topic.into(),
            encoder,
            guarantee: Guarantee::AtLeastOnce,
            progress_topic: format!("{topic}-progress"),
            id_prefix: "millstream".into(),
            limits: Limits::default(),
            shape: PhantomData,
        }
    }

    /// Takes [`Message`](super::Message)s, with keys, headers and timestamps, in place of bare values.
    pub fn messages(self) -> TopicSink<E, Messages> {
        let TopicSink { cluster, topic, encoder, guarantee, progress_topic, id_prefix, limits, .. } = self;
        TopicSink { cluster, topic, encoder, guarantee, progress_topic, id_prefix, limits, shape: PhantomData }
    }
}

impl<E, Shape> TopicSink<E, Shape> {
    /// Writes each checkpoint's output in transactions once it is complete. Readers need `read_committed`.
    pub fn exactly_once(self) -> Self {
        TopicSink { guarantee: Guarantee::ExactlyOnce, ..self }
    }

    /// The compacted topic for the markers of `exactly_once`, in place of `TOPIC-progress`. It is made if missing.
    pub fn progress_topic(self, topic: &str) -> Self {
        TopicSink { progress_topic: topic.into(), ..self }
    }

    /// What the transactional ids of `exactly_once` start with, in place of `millstream`. Keep it for the job's life.
    pub fn transactional_id_prefix(self, prefix: &str) -> Self {
        TopicSink { id_prefix: prefix.into(), ..self }
    }

    limit_methods!();

    fn description(&self) -> String {
        format!("Kafka topic {} at {}", self.topic, self.cluster.address())
    }

    fn io_thread(&self, context: &StageContext) -> Result<IoThread<Route>> {
        let output = Output {
            cluster: self.cluster.clone(),
            topic: self.topic.clone(),
            retry_timeout: self.limits.retry_timeout,
        };
        let route: Box<dyn Destination<Item = Packed>> = match self.guarantee {
            Guarantee::ExactlyOnce if self.progress_topic == self.topic => {
                return Err(permanent(format!("{}: the progress topic must be another topic", self.description())));
            }
            Guarantee::ExactlyOnce => {
                let broker = RealBroker::new(output, self.progress_topic.clone());
                Box::new(Transactions::new(broker, SinkAttempt::of(context), &self.id_prefix))
            }
            _ => Box::new(Plain::new(output)),
        };
        IoThread::start(Route(route), &self.description(), self.limits.retry_timeout, context)
    }
}

impl<T: 'static, E: Clone + Send + Sync + 'static, Shape: Pack<T, E>> Sink<T> for TopicSink<E, Shape> {
    type Writer = BatchWriter<T, Route>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(self.description(), self.guarantee)
    }

    fn recover(&self, context: &StageContext, prepared: Vec<Batch<Packed>>) -> Result {
        recover(self.io_thread(context)?, prepared)
    }

    fn open(&self, context: &StageContext) -> Result<Self::Writer> {
        let limit = self.cluster.settings.get("message.max.bytes").and_then(|bytes| bytes.reveal().parse().ok());
        let (limit, mut encoder) = (limit.unwrap_or(MAX_MESSAGE_BYTES), self.encoder.clone());
        let (name, own_context) = (self.description(), context.clone());
        // Once a checkpoint holds a message that cannot be sent, no change to the pipeline gets rid of it.
        let encode = move |record| {
            let message = Shape::pack(&mut encoder, record)?;
            if let Some(warning) = Shape::take_warning(&mut encoder) {
                warning.give(&name, &own_context);
            }
            match message.size() + FRAMING_BYTES.0 + FRAMING_BYTES.1 * message.headers.len() {
                size if size > limit => {
                    Err(permanent(format!("a message has {size} bytes, and `message.max.bytes` is {limit}")))
                }
                _ => Ok(message),
            }
        };
        Ok(BatchWriter::new(Box::new(encode), self.io_thread(context)?, self.guarantee, self.limits, context))
    }
}

pub struct Route(Box<dyn Destination<Item = Packed>>);

impl Destination for Route {
    type Item = Packed;

    fn take_over(&mut self, restored: &[Batch<Packed>]) -> Outcome {
        self.0.take_over(restored)
    }

    fn deliver(&mut self, batch: &Batch<Packed>) -> Outcome {
        self.0.deliver(batch)
    }

    fn retire(&mut self) -> Outcome {
        self.0.retire()
    }
}
