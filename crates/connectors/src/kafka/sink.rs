//! The sink, and its choice between plain and transactional output.

use super::Cluster;
use super::broker::RealBroker;
use super::message::{Messages, Pack, Packed, Values};
use super::output::{Output, Survey};
use super::producer::{DEAD_LETTER_HELP, Plain};
use super::protocol::Transactions;
use crate::formats::Warning;
use crate::lock;
use crate::service::io_thread::{IoThread, error_of};
use crate::service::progress::SinkAttempt;
use crate::service::retry::{Failure, Outcome};
use crate::service::writer::{Batch, BatchWriter, Destination, Limits, limit_methods, recover};
use millstream_core::Result;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_io::sink::Sink;
use millstream_runtime::StageContext;
use std::marker::PhantomData;
use std::sync::Mutex;

/// Writes to a topic; see [`Cluster::write`].
#[derive(Clone, Debug)]
pub struct TopicSink<E, Shape = Values> {
    cluster: Cluster,
    topic: String,
    encoder: E,
    guarantee: Guarantee,
    progress_topic: String,
    id_prefix: String,
    dead_letter_topic: Option<String>,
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
            dead_letter_topic: None,
            limits: Limits::default(),
            shape: PhantomData,
        }
    }

    /// Takes [`Message`](super::Message)s, with keys, headers and timestamps, in place of bare values.
    pub fn messages(self) -> TopicSink<E, Messages> {
        let TopicSink {
            cluster, topic, encoder, guarantee, progress_topic, id_prefix, dead_letter_topic, limits, ..
        } = self;
        TopicSink {
            cluster,
            topic,
            encoder,
            guarantee,
            progress_topic,
            id_prefix,
            dead_letter_topic,
            limits,
            shape: PhantomData,
        }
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

    /// Sends the messages that the topic refuses to this other topic, with the same guarantee and with headers that say
    /// why. By default such a message stops the job. The topic must exist, and must not be compacted.
    pub fn dead_letters(self, topic: &str) -> Self {
        TopicSink { dead_letter_topic: Some(topic.into()), ..self }
    }

    limit_methods!();

    fn description(&self) -> String {
        format!("Kafka topic {} at {}", self.topic, self.cluster.address())
    }

    fn output(&self, context: &StageContext) -> Output {
        Output {
            cluster: self.cluster.clone(),
            topic: self.topic.clone(),
            progress_topic: (self.guarantee == Guarantee::ExactlyOnce).then(|| self.progress_topic.clone()),
            dead_letter_topic: self.dead_letter_topic.clone(),
            retry_timeout: self.limits.retry_timeout,
            is_stopping: context.stop_flag(),
        }
    }

    fn start<D: Send + 'static>(&self, service: D, context: &StageContext) -> Result<IoThread<D>> {
        IoThread::start(service, &self.description(), self.limits.retry_timeout, context)
    }

    /// The first subtask of a process asks the brokers for all.
    fn survey(&self, context: &StageContext) -> Result<Survey> {
        let shared = context.shared::<Mutex<Option<Survey>>>();
        let mut known = lock(&shared);
        if let Some(survey) = &*known {
            return Ok(survey.clone());
        }
        let survey = self.start(self.output(context), context)?.wait_for(|output| output.survey())?;
        if !survey.unchecked.is_empty() {
            context.warn(format_args!(
                "{}: the configuration of `{}` is not checked, since the brokers do not give it; allow DescribeConfigs",
                self.description(),
                survey.unchecked.join("`, `")
            ));
        }
        Ok(known.insert(survey).clone())
    }

    fn io_thread(&self, context: &StageContext) -> Result<IoThread<Route>> {
        let (output, survey) = (self.output(context), self.survey(context)?);
        let route: Box<dyn Destination<Item = Packed>> = match output.progress_topic.clone() {
            Some(topic) => {
                let broker = RealBroker::new(output, survey, topic);
                Box::new(Transactions::new(broker, SinkAttempt::of(context), &self.id_prefix))
            }
            None => Box::new(Plain::new(output, survey)),
        };
        self.start(Route(route), context)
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

    // The markers are not compared with the checkpoint, since a running job can move them faster than they are read.
    fn check_recovery(&self, context: &StageContext, prepared: &[Batch<Packed>]) -> Result {
        let (output, survey) = (self.output(context), self.survey(context)?);
        let Some(topic) = output.progress_topic.clone().filter(|_| !prepared.is_empty()) else { return Ok(()) };
        let (run, id_prefix) = (SinkAttempt::of(context), self.id_prefix.clone());
        self.start((), context)?.wait_for(move |()| {
            let broker = RealBroker::new(output.clone(), survey.clone(), topic.clone());
            if broker.has_progress_topic()? && Transactions::new(broker, run.clone(), &id_prefix).has_history()? {
                return Ok(());
            }
            run.check_start(None, true, "the progress topic")
        })
    }

    fn open(&self, context: &StageContext) -> Result<Self::Writer> {
        let (Survey { rules, dead_letters, .. }, mut encoder) = (self.survey(context)?, self.encoder.clone());
        Shape::register(&mut encoder, &self.topic, context)?;
        let (name, own_context) = (self.description(), context.clone());
        let encode = move |record| {
            let message = Shape::pack(&mut encoder, record)?;
            if let Some(warning) = Shape::take_warning(&mut encoder) {
                warning.give(&name, &own_context);
            }
            match (rules.refusal(&message), &dead_letters) {
                (None, _) => {}
                // This keeps it out of the checkpoint, where it would stop every restart too.
                (Some(cause), None) => {
                    return Err(error_of(&name, Failure::Permanent(cause).with_help(Some(DEAD_LETTER_HELP))));
                }
                (Some(cause), Some((topic, _))) => {
                    let cause = format!("{cause}; it and all other refused messages go to `{topic}`");
                    Warning::new("dead letters", cause).give(&name, &own_context);
                }
            }
            Ok(message)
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
