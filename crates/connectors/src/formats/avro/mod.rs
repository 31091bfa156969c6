//! Avro, in messages and in container files.

pub(crate) mod container;
pub(crate) mod datum;
mod resolution;

use super::registry::{Lookup, Registration, Registry, SchemaType};
use super::{BadHeader, Content, Encoder, Format};
use crate::permanent;
use container::BlockWriter;
use datum::{Decoder, Parsed};
use millstream_core::Result;
use millstream_runtime::StageContext;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;
use std::task::Poll;

/// Reads Avro messages as a serde type. For container files, see [`files::avro`](crate::files::avro()).
#[derive(Debug)]
pub struct Avro<T> {
    writer: WriterSchema,
    /// A mistake in a schema is kept until the job runs.
    reader: Option<Result<Parsed, String>>,
    record: PhantomData<fn() -> T>,
}

#[derive(Clone, Debug)]
enum WriterSchema {
    Registered(Lookup<Decoder>),
    Fixed(Result<Decoder, String>),
}

impl<T> Avro<T> {
    /// For messages in Confluent's wire format, each of which names its schema in the registry.
    pub fn new(registry: &Registry) -> Self {
        Avro {
            writer: WriterSchema::Registered(Lookup::new(registry, SchemaType::Avro)),
            reader: None,
            record: PhantomData,
        }
    }

    /// For messages with no prefix, which were all written with this schema.
    pub fn bare(schema: &str) -> Self {
        let decoder = Parsed::new(schema, &[]).map(|writer| Decoder::new(writer, None));
        Avro { writer: WriterSchema::Fixed(decoder), reader: None, record: PhantomData }
    }

    /// Brings each record into this schema first, by Avro's rules for defaults, aliases and promotions.
    pub fn reader_schema(mut self, schema: &str) -> Self {
        let reader = Parsed::new(schema, &[]);
        if let (WriterSchema::Fixed(Ok(decoder)), Ok(reader)) = (&mut self.writer, &reader) {
            *decoder = Decoder::new(decoder.writer.clone(), Some(reader));
        }
        Avro { reader: Some(reader), ..self }
    }
}

impl<T> Clone for Avro<T> {
    fn clone(&self) -> Self {
        Avro { writer: self.writer.clone(), reader: self.reader.clone(), record: PhantomData }
    }
}

impl<T: DeserializeOwned + 'static> Format for Avro<T> {
    type Record = T;
    const NAME: &'static str = "Avro";
    const IS_TEXT: bool = false;
    const NAMES_SCHEMAS: bool = true;

    fn decode(&mut self, content: Content<'_>) -> Result<T, String> {
        if let Some(Err(cause)) = &self.reader {
            return Err(cause.clone());
        }
        let (decoder, mut data) = match &mut self.writer {
            WriterSchema::Registered(lookup) => lookup.take(content.bytes)?,
            WriterSchema::Fixed(decoder) => (decoder.as_ref().map_err(String::clone)?, content.bytes),
        };
        let record = decoder.read(&mut data)?;
        if data.is_empty() { Ok(record) } else { Err(format!("{} bytes are left after the record", data.len())) }
    }

    fn poll_schema(&mut self, message: &[u8], header: Option<&[u8]>, context: &StageContext) -> Result<Poll<()>> {
        // A mistake in the program stops the job, and makes no record bad.
        let reader = self.reader.as_ref().map(Result::as_ref).transpose().map_err(|cause| permanent(cause.clone()))?;
        match &mut self.writer {
            WriterSchema::Fixed(Ok(_)) => Ok(Poll::Ready(())),
            WriterSchema::Fixed(Err(cause)) => Err(permanent(cause.clone())),
            WriterSchema::Registered(lookup) => lookup.poll((message, header), None, context, |found| {
                Ok(Decoder::new(Parsed::new(&found.schema, &found.referred)?, reader))
            }),
        }
    }

    fn read_header(&mut self, _: Content<'_>, _: bool) -> Result<Option<usize>, BadHeader> {
        Err(BadHeader::new(0, "`Avro` is for messages; read container files with `files::avro`"))
    }
}

/// Writes a serde type as Avro messages, or as container files with no compression.
#[derive(Clone, Debug)]
pub struct ToAvro {
    text: String,
    schema: Result<Parsed, String>,
    registration: Registration,
    blocks: BlockWriter,
}

impl ToAvro {
    /// Writes Confluent's wire format. `schema` is registered when the job starts.
    pub fn new(registry: &Registry, schema: &str) -> ToAvro {
        let mut encoder = ToAvro::bare(schema);
        encoder.registration.registry = Some(registry.clone());
        encoder
    }

    /// Writes messages with no prefix, or files.
    pub fn bare(schema: &str) -> ToAvro {
        let (registration, blocks) = Default::default();
        ToAvro { text: schema.into(), schema: Parsed::new(schema, &[]), registration, blocks }
    }

    /// The schema's subject in the registry, in place of `TOPIC-value`.
    pub fn subject(mut self, subject: &str) -> ToAvro {
        self.registration.subject = Some(subject.into());
        self
    }

    fn schema(&self) -> Result<&Parsed> {
        self.schema.as_ref().map_err(|cause| permanent(cause.clone()))
    }

    fn write_datum(&self, record: &impl Serialize, bytes: &mut Vec<u8>) -> Result {
        self.schema()?
            .write(record, bytes)
            .map_err(|cause| permanent(format!("a record does not fit its Avro schema: {cause}")))
    }
}

impl<T: Serialize> Encoder<T> for ToAvro {
    const NAME: &'static str = "Avro";
    const EXTENSION: &'static str = "avro";

    fn register(&mut self, topic: &str, context: &StageContext) -> Result {
        self.schema()?;
        self.registration.register(SchemaType::Avro, &self.text, topic, context)
    }

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        self.registration.write_prefix(None, bytes)?;
        self.write_datum(record, bytes)
    }

    fn write_header(&mut self, _: &T, bytes: &mut Vec<u8>) -> Result {
        self.blocks = BlockWriter::start_file(&self.text, bytes);
        Ok(())
    }

    fn write_record(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        let mut datum = Vec::new();
        self.write_datum(record, &mut datum)?;
        self.blocks.append(&datum, bytes);
        Ok(())
    }
}
