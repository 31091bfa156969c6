//! One Avro record, between its bytes and a serde type.

use super::resolution::Resolution;
use crate::excerpt::shortened;
use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{Name, ResolvedSchema};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::sync::Arc;

/// The most that a value or a block may take, whatever length damaged data claims.
pub const MOST_BYTES: usize = 64 << 20;

/// The library's messages may hold a whole schema or value.
pub fn describe(error: apache_avro::Error) -> String {
    shortened(&error.to_string(), 300)
}

/// A schema that defines all the names that it uses.
#[derive(Clone, Debug)]
pub struct Parsed {
    pub root: Arc<Schema>,
    pub names: Arc<HashMap<Name, Schema>>,
}

impl Parsed {
    pub fn new(text: &str, referred: &[String]) -> Result<Parsed, String> {
        // The limit is one for the whole process, and the first to set it decides.
        apache_avro::util::max_allocation_bytes(MOST_BYTES);
        let parse = || {
            let (mut schema, others) = Schema::parse_str_with_list(text, referred)?;
            if !others.is_empty() {
                schema.denormalize(&others)?;
            }
            let resolved = ResolvedSchema::new(&schema)?;
            let names = resolved.get_names().iter().map(|(name, &schema)| (name.clone(), schema.clone())).collect();
            Ok(Parsed { root: Arc::new(schema), names: Arc::new(names) })
        };
        parse().map_err(|error| format!("the Avro schema is wrong: {}", describe(error)))
    }

    pub fn write(&self, record: &impl Serialize, bytes: &mut Vec<u8>) -> Result<(), String> {
        self.writer()?.write_ser(bytes, record).map(drop).map_err(describe)
    }

    fn writer(&self) -> Result<GenericDatumWriter<'_>, String> {
        GenericDatumWriter::builder(&self.root).validate(false).build().map_err(describe)
    }

    fn reader(&self) -> Result<GenericDatumReader<'_>, String> {
        GenericDatumReader::builder(&self.root).build().map_err(describe)
    }

    /// Reads a record whatever the type that it is meant for.
    pub fn read_value(&self, data: &mut &[u8]) -> Result<Value, String> {
        self.reader()?.read_value(&mut Strict(data)).map_err(describe)
    }
}

/// Reports the end of the data as damage, since the library takes an ordinary end for a null in some places.
struct Strict<'a, 'b>(&'a mut &'b [u8]);

impl std::io::Read for Strict<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if buffer.len() > self.0.len() {
            return Err(std::io::Error::other("the record is cut short"));
        }
        self.0.read(buffer)
    }
}

/// Reads the records of one writer's schema.
#[derive(Clone, Debug)]
pub struct Decoder {
    pub writer: Parsed,
    /// None if it is the writer's. Records then go straight to their type.
    reader: Option<Parsed>,
}

impl Decoder {
    pub fn new(writer: Parsed, reader: Option<&Parsed>) -> Decoder {
        let json = |schema: &Parsed| serde_json::to_value(&*schema.root).ok();
        Decoder { reader: reader.filter(|reader| json(reader) != json(&writer)).cloned(), writer }
    }

    pub fn read<T: DeserializeOwned>(&self, data: &mut &[u8]) -> Result<T, String> {
        let Some(reader) = &self.reader else {
            return self.writer.reader()?.read_deser(&mut Strict(data)).map_err(describe);
        };
        let value = Resolution { writer: &self.writer, reader }.of(self.writer.read_value(data)?)?;
        // Going through bytes gives a type the same mapping to Avro, whichever schema its record was written with.
        let bytes = reader.writer()?.write_value_to_vec(value).map_err(describe)?;
        reader.reader()?.read_deser(&mut &bytes[..]).map_err(describe)
    }
}
