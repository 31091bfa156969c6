//! Finds the schema of each message, without making the worker wait.
//!
//! The readers of a stage share the registry's answers. A reader waits for one schema at a time, which bounds the threads.

use super::prefix::{self, SchemaId};
use super::{Registered, Registry, SchemaType};
use crate::lock;
use crate::service::io_thread::error_of;
use crate::service::retry::{Outcome, retry};
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// A cache forgets all its schemas once it has this many, since damaged messages can name any number.
const MOST_SCHEMAS: usize = 1000;
/// A schema that was unknown is asked for again after this long, since it may have been registered.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

enum Entry {
    Asked { wakers: Vec<Waker>, warning: Option<String> },
    Answered(Outcome<Option<Arc<Registered>>>, Instant),
}

#[derive(Default)]
struct Answers(Mutex<HashMap<SchemaId, Entry>>);

impl Answers {
    fn poll(
        self: &Arc<Self>,
        id: SchemaId,
        registry: &Registry,
        context: &StageContext,
    ) -> Result<Poll<Option<Arc<Registered>>>> {
        let mut entries = lock(&self.0);
        match entries.get_mut(&id) {
            Some(Entry::Answered(answer, at)) if !matches!(answer, Ok(None)) || at.elapsed() < UNKNOWN_FOR => {
                return answer.clone().map(Poll::Ready).map_err(|failure| error_of(&registry.to_string(), failure));
            }
            Some(Entry::Asked { wakers, warning }) => {
                if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                    wakers.push(context.waker().clone());
                }
                if let Some(cause) = warning.take() {
                    context.warn(format_args!("{registry}: {cause}; retrying for up to {}", registry.retry_timeout));
                }
            }
            _ => {
                if entries.len() >= MOST_SCHEMAS {
                    entries.retain(|_, entry| matches!(entry, Entry::Asked { .. }));
                }
                let (answers, registry) = (Arc::downgrade(self), registry.clone());
                std::thread::Builder::new()
                    .name("schema-lookup".into())
                    .spawn(move || fetch(id, &registry, &answers))?;
                entries.insert(id, Entry::Asked { wakers: vec![context.waker().clone()], warning: None });
            }
        }
        Ok(Poll::Pending)
    }

    fn update(&self, id: SchemaId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = lock(&self.0).get_mut(&id) {
            if let Entry::Asked { wakers, .. } = entry {
                for waker in wakers {
                    waker.wake_by_ref();
                }
            }
            change(entry);
        }
    }
}

/// It gives up once the attempt has ended.
fn fetch(id: SchemaId, registry: &Registry, answers: &Weak<Answers>) {
    let mut is_reported = false;
    let wait = |pause, cause: &str| {
        if let Some(answers) = answers.upgrade().filter(|_| !std::mem::replace(&mut is_reported, true)) {
            answers.update(id, |entry| {
                if let Entry::Asked { warning, .. } = entry {
                    *warning = Some(cause.into());
                }
            });
        }
        std::thread::sleep(pause);
        answers.strong_count() > 0
    };
    let answer = retry(registry.retry_timeout, wait, || registry.schema(id)).map(|found| found.map(Arc::new));
    if let Some(answers) = answers.upgrade() {
        answers.update(id, |entry| *entry = Entry::Answered(answer, Instant::now()));
    }
}

/// One reader's schemas, each as the `Decoder` that its format has made of it.
#[derive(Clone, Debug)]
pub struct Lookup<Decoder> {
    registry: Registry,
    kind: SchemaType,
    known: HashMap<SchemaId, Result<Decoder, String>>,
    /// The schema of the message that was last polled, and where its data starts.
    current: Option<Result<(SchemaId, usize), String>>,
}

impl<Decoder> Lookup<Decoder> {
    pub fn new(registry: &Registry, kind: SchemaType) -> Self {
        Lookup { registry: registry.clone(), kind, known: HashMap::new(), current: None }
    }

    /// An error is the registry's. What is wrong with the message is left for `take`.
    pub fn poll(
        &mut self,
        (message, header): (&[u8], Option<&[u8]>),
        indexes: Option<&[u32]>,
        context: &StageContext,
        prepare: impl FnOnce(&Registered) -> Result<Decoder, String>,
    ) -> Result<Poll<()>> {
        let mut current = prefix::read(message, header, indexes);
        if let Ok((id, _)) = current
            && !self.known.contains_key(&id)
        {
            match context.shared::<Answers>().poll(id, &self.registry, context)? {
                Poll::Pending => return Ok(Poll::Pending),
                Poll::Ready(None) => current = Err(format!("{} has no schema {id}", self.registry)),
                Poll::Ready(Some(found)) => {
                    if self.known.len() >= MOST_SCHEMAS {
                        self.known.clear();
                    }
                    let decoder = if found.kind == self.kind {
                        prepare(&found)
                    } else {
                        Err(format!("it is not {:?}", self.kind))
                    };
                    self.known.insert(id, decoder.map_err(|cause| format!("its schema {id} cannot be used: {cause}")));
                }
            }
        }
        self.current = Some(current);
        Ok(Poll::Ready(()))
    }

    /// The decoder and the data of the message that was last polled.
    pub fn take<'a>(&mut self, message: &'a [u8]) -> Result<(&Decoder, &'a [u8]), String> {
        let (id, start) = self.current.take().ok_or("only Kafka's source can ask a schema registry")??;
        Ok((self.known[&id].as_ref().map_err(String::clone)?, message.get(start..).unwrap_or_default()))
    }
}
