//! Carries small messages between the copies of a shared value in the processes of a cluster.
//!
//! Sources use this for their lists of splits and for watermark alignment, and loops for their rounds. A message is handled
//! on the thread that receives it, so a [`Subscriber`] must not wait or run user code.

use super::{JobContext, JobServices, StageContext};
use millstream_core::plan::StageId;
use millstream_core::{Data, Result, Subtask, codec, lock};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

/// A value of which each process has one, and which the others send messages to.
pub trait Subscriber: Default + Send + Sync + 'static {
    /// Tells it from the other subscribers of its stage.
    const TOPIC: &'static str;

    /// It must hold only plain values, whose encoding cannot fail.
    type Message: Data;

    /// Handles a message of the process `from`. Those of one process come in order.
    fn receive(&self, from: usize, message: Self::Message, publisher: &Publisher<Self::Message>);
}

/// A topic of one stage, or else of the whole job.
type Address = (Option<StageId>, String);

/// A message on its way between processes.
#[derive(Serialize, Deserialize)]
pub struct TopicMessage(Address, ByteBuf);

/// Sends messages to a topic in the other processes. In a job with one process, it does nothing.
pub struct Publisher<M> {
    address: Address,
    process: Subtask,
    services: Arc<dyn JobServices>,
    message: PhantomData<fn(M)>,
}

impl<M: Serialize> Publisher<M> {
    /// Whether this is process 0.
    pub fn is_leader(&self) -> bool {
        self.process.index == 0
    }

    /// Sends to every other process.
    pub fn send_to_all(&self, message: &M) {
        self.send(0..self.process.count, message);
    }

    /// Sends to process 0.
    pub fn send_to_leader(&self, message: &M) {
        self.send(0..1, message);
    }

    fn send(&self, processes: std::ops::Range<usize>, message: &M) {
        if cfg!(feature = "cluster") && self.process.count > 1 {
            let mut bytes = Vec::new();
            codec::encode_into(message, &mut bytes).expect("a message holds only plain values");
            for process in processes.filter(|&process| process != self.process.index) {
                self.services.send(process, TopicMessage(self.address.clone(), bytes.clone().into()));
            }
        }
    }
}

/// A subtask's hold on the [`Subscriber`] of its process.
pub struct Subscription<S: Subscriber> {
    subscriber: Arc<S>,
    /// Reaches the subscribers of the other processes.
    pub publisher: Publisher<S::Message>,
}

impl<S: Subscriber> Deref for Subscription<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.subscriber
    }
}

/// It is given the services with each message, because they hold the job's context, which holds it.
type Handler = Box<dyn Fn(usize, &[u8], &Arc<dyn JobServices>) -> Result + Send>;

enum Topic {
    /// The messages so far. There are few, since no process reads a record before all have opened their stages.
    Unsubscribed(Vec<(usize, ByteBuf)>),
    Subscribed(Handler),
}

#[derive(Default)]
pub(super) struct Topics(Mutex<HashMap<Address, Topic>>);

impl JobContext {
    /// Hands a message of the process `from` to its subscriber, or keeps it until there is one.
    pub fn deliver(&self, from: usize, message: TopicMessage, services: &Arc<dyn JobServices>) -> Result {
        let TopicMessage(address, bytes) = message;
        match lock(&self.topics.0).entry(address).or_insert(Topic::Unsubscribed(Vec::new())) {
            Topic::Unsubscribed(kept) => kept.push((from, bytes)),
            Topic::Subscribed(handle) => handle(from, &bytes, services)?,
        }
        Ok(())
    }
}

impl StageContext {
    /// The one `S` that the subtasks of this stage share in this process. It has had all messages so far.
    #[doc(hidden)]
    pub fn subscribe<S: Subscriber>(&self) -> Subscription<S> {
        self.subscribe_at(Some(self.stage()))
    }

    /// Like [`StageContext::subscribe`], for all stages together.
    #[doc(hidden)]
    pub fn subscribe_in_job<S: Subscriber>(&self) -> Subscription<S> {
        self.subscribe_at(None)
    }

    fn subscribe_at<S: Subscriber>(&self, stage: Option<StageId>) -> Subscription<S> {
        let (subscriber, process) = (self.job().shared(stage, 0, S::default), self.process());
        let publisher = move |services: &Arc<dyn JobServices>| Publisher {
            address: (stage, S::TOPIC.into()),
            process,
            services: Arc::clone(services),
            message: PhantomData,
        };
        if cfg!(feature = "cluster") && process.count > 1 {
            let subscriber = Arc::clone(&subscriber);
            let handle = move |from, bytes: &[u8], services: &Arc<dyn JobServices>| {
                codec::decode(bytes).map(|message| subscriber.receive(from, message, &publisher(services)))
            };
            self.set_handler((stage, S::TOPIC.into()), Box::new(handle));
        }
        Subscription { subscriber, publisher: publisher(&self.worker().services) }
    }

    fn set_handler(&self, address: Address, handle: Handler) {
        let mut topics = lock(&self.job().topics.0);
        if let Some(Topic::Unsubscribed(kept)) = topics.remove(&address)
            && let Err(error) = kept.iter().try_for_each(|(from, bytes)| handle(*from, bytes, &self.worker().services))
        {
            self.fail(error);
        }
        topics.insert(address, Topic::Subscribed(handle));
    }
}
