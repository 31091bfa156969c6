//! Confluent's schema registry, and the prefix by which a message names its schema there.

mod client;
mod lookup;
mod prefix;

pub(super) use client::{Registered, SchemaType};
pub(super) use lookup::Lookup;

use crate::Secret;
use crate::service::io_thread::IoThread;
use millstream_core::time::hours;
use millstream_core::{Result, Span};
use millstream_runtime::StageContext;
use std::fmt;

/// How to reach a schema registry that has Confluent's HTTP interface.
#[derive(Clone, Debug)]
pub struct Registry {
    url: Secret,
    login: Option<(String, Secret)>,
    retry_timeout: Span,
    registers: bool,
}

impl Registry {
    /// The registry at an `http://` or `https://` address.
    pub fn new(url: &str) -> Registry {
        Registry { url: url.trim_end_matches('/').into(), login: None, retry_timeout: hours(1), registers: true }
    }

    /// Logs in with HTTP's basic authentication.
    pub fn basic_auth(self, user: &str, password: impl Into<Secret>) -> Registry {
        Registry { login: Some((user.into(), password.into())), ..self }
    }

    /// How long the job waits while the registry is unreachable, before it fails. The default is an hour.
    pub fn retry_for(self, retry_timeout: Span) -> Registry {
        Registry { retry_timeout, ..self }
    }

    /// Sinks only look their schemas up, and the job stops if one is not registered.
    pub fn read_only(self) -> Registry {
        Registry { registers: false, ..self }
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.url.reveal();
        write!(f, "the schema registry at {}", if url.contains('@') { "a wrong address" } else { url })
    }
}

/// An encoder's schema in a registry.
#[derive(Clone, Debug, Default)]
pub(super) struct Registration {
    pub registry: Option<Registry>,
    pub subject: Option<String>,
    id: Option<u32>,
}

impl Registration {
    /// The worker waits for this, which it may do before the job runs.
    pub fn register(&mut self, kind: SchemaType, schema: &str, topic: &str, context: &StageContext) -> Result {
        let Some(registry) = &self.registry else { return Ok(()) };
        let (subject, schema) = (self.subject.clone().unwrap_or_else(|| format!("{topic}-value")), schema.to_owned());
        let io_thread = IoThread::start(registry.clone(), &registry.to_string(), registry.retry_timeout, context)?;
        self.id = Some(io_thread.wait_for(move |registry| registry.id_of(&subject, kind, &schema))?);
        Ok(())
    }

    /// Appends nothing if there is no registry.
    pub fn write_prefix(&self, indexes: Option<&[u32]>, bytes: &mut Vec<u8>) -> Result {
        match self.id {
            Some(id) => prefix::write(id, indexes, bytes),
            None if self.registry.is_some() => {
                return Err(crate::permanent("only Kafka's sink can register a schema".into()));
            }
            None => {}
        }
        Ok(())
    }
}
