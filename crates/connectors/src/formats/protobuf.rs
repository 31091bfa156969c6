//! Protobuf messages, as the types that prost generates.

use super::registry::{Lookup, Registration, Registry, SchemaType};
use super::{BadHeader, Content, Encoder, Format};
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::marker::PhantomData;
use std::task::Poll;

const NO_FILES: &str = "Protobuf is a format for messages, and has no form for files";

/// Reads Protobuf messages as a type that implements prost 0.14's `Message`.
#[derive(Debug)]
pub struct Protobuf<T> {
    lookup: Option<Lookup<()>>,
    indexes: Vec<u32>,
    record: PhantomData<fn() -> T>,
}

impl<T> Protobuf<T> {
    /// For messages in Confluent's wire format. Each must name a Protobuf schema that the registry has.
    pub fn new(registry: &Registry) -> Self {
        Protobuf { lookup: Some(Lookup::new(registry, SchemaType::Protobuf)), ..Protobuf::bare() }
    }

    /// For messages with no prefix.
    pub fn bare() -> Self {
        Protobuf { lookup: None, indexes: vec![0], record: PhantomData }
    }

    /// Where `T` is in its `.proto` file: `[1, 0]` is the first message within the second. The default is `[0]`.
    /// A message of any other type is a bad record.
    pub fn message_indexes(self, indexes: impl Into<Vec<u32>>) -> Self {
        Protobuf { indexes: indexes.into(), ..self }
    }
}

impl<T> Clone for Protobuf<T> {
    fn clone(&self) -> Self {
        Protobuf { lookup: self.lookup.clone(), indexes: self.indexes.clone(), record: PhantomData }
    }
}

impl<T: prost::Message + Default + 'static> Format for Protobuf<T> {
    type Record = T;
    const NAME: &'static str = "Protobuf";
    const IS_TEXT: bool = false;
    const NAMES_SCHEMAS: bool = true;

    fn decode(&mut self, content: Content<'_>) -> Result<T, String> {
        let data = match &mut self.lookup {
            Some(lookup) => lookup.take(content.bytes)?.1,
            None => content.bytes,
        };
        T::decode(data).map_err(|error| error.to_string())
    }

    fn poll_schema(&mut self, message: &[u8], header: Option<&[u8]>, context: &StageContext) -> Result<Poll<()>> {
        let Some(lookup) = &mut self.lookup else { return Ok(Poll::Ready(())) };
        lookup.poll((message, header), Some(&self.indexes), context, |_| Ok(()))
    }

    fn read_header(&mut self, _: Content<'_>, _: bool) -> Result<Option<usize>, BadHeader> {
        Err(BadHeader::new(0, NO_FILES))
    }
}

/// Writes types that implement prost 0.14's `Message`.
#[derive(Clone, Debug)]
pub struct ToProtobuf {
    registration: Registration,
    schema: String,
    indexes: Vec<u32>,
}

impl ToProtobuf {
    /// Writes Confluent's wire format. `schema` is the text of the `.proto` file, which is registered when the job
    /// starts. It may import only Protobuf's well-known types.
    pub fn new(registry: &Registry, schema: &str) -> ToProtobuf {
        let mut encoder = ToProtobuf { schema: schema.into(), ..ToProtobuf::bare() };
        encoder.registration.registry = Some(registry.clone());
        encoder
    }

    /// Writes messages with no prefix.
    pub fn bare() -> ToProtobuf {
        ToProtobuf { registration: Registration::default(), schema: String::new(), indexes: vec![0] }
    }

    /// The schema's subject in the registry, in place of `TOPIC-value`.
    pub fn subject(mut self, subject: &str) -> ToProtobuf {
        self.registration.subject = Some(subject.into());
        self
    }

    /// See [`Protobuf::message_indexes`].
    pub fn message_indexes(self, indexes: impl Into<Vec<u32>>) -> ToProtobuf {
        ToProtobuf { indexes: indexes.into(), ..self }
    }
}

impl<T: prost::Message> Encoder<T> for ToProtobuf {
    const NAME: &'static str = "Protobuf";
    const EXTENSION: &'static str = "pb";

    fn register(&mut self, topic: &str, context: &StageContext) -> Result {
        self.registration.register(SchemaType::Protobuf, &self.schema, topic, context)
    }

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        self.registration.write_prefix(Some(&self.indexes), bytes)?;
        Ok(record.encode(bytes)?)
    }

    fn write_record(&mut self, _: &T, _: &mut Vec<u8>) -> Result {
        Err(crate::permanent(NO_FILES.into()))
    }
}
