//! Reads Avro container files. Each file is a split, whose position is a block and a record in it.

use super::paths::{list_files, utf8_name};
use super::{PartFiles, Paths, cannot};
use crate::formats::ToAvro;
use crate::formats::avro::container::Header;
use crate::formats::avro::datum::{Decoder, Parsed};
use crate::permanent;
use millstream_core::plan::SourceProperties;
use millstream_core::{BadRecord, BoxError, RecordPlace, Result};
use millstream_io::source::{ListContext, Read, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// Reads the records of some Avro container files and folders.
pub fn avro<T: DeserializeOwned + 'static>(paths: impl Paths) -> AvroFiles<T> {
    AvroFiles { paths: paths.to_paths(), reader: None, record: PhantomData }
}

/// Writes Avro container files with this schema to `folder`, exactly once; see [`PartFiles`].
pub fn avro_dir(folder: impl AsRef<Path>, schema: &str) -> PartFiles<ToAvro> {
    PartFiles::new(folder, ToAvro::bare(schema))
}

/// Avro container files to read to their ends; see [`avro`].
#[derive(Clone, Debug)]
pub struct AvroFiles<T> {
    paths: Vec<PathBuf>,
    reader: Option<Result<Parsed, String>>,
    record: PhantomData<fn() -> T>,
}

impl<T> AvroFiles<T> {
    /// See [`Avro::reader_schema`](crate::formats::Avro::reader_schema).
    pub fn reader_schema(self, schema: &str) -> Self {
        AvroFiles { reader: Some(Parsed::new(schema, &[])), ..self }
    }

    fn list(&self, known: &[&str]) -> Result<Vec<SplitId>> {
        list_files(&self.paths, known)?.iter().map(|file| Ok(SplitId(utf8_name(file)?.into()))).collect()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AvroPosition {
    /// It is random, so it tells the file from another at its path.
    sync: [u8; 16],
    /// The byte at which the block starts.
    block: u64,
    /// The records before that block.
    before: u64,
    /// Those of the block that have been read.
    taken: u64,
}

impl<T: DeserializeOwned + 'static> Source for AvroFiles<T> {
    type Record = T;
    type Reader = AvroReader<T>;

    fn properties(&self) -> SourceProperties {
        let description = match &self.paths[..] {
            [only] => format!("Avro from {}", only.display()),
            paths => format!("Avro from {} paths", paths.len()),
        };
        SourceProperties::new(description).bounded(true).replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.list(&[])
    }

    fn splits_keeping(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        self.list(&Vec::from_iter(context.known().iter().map(SplitId::label)))
    }

    fn size_of(&self, split: &SplitId) -> u64 {
        std::fs::metadata(&split.0).map_or(0, |file| file.len())
    }

    fn open(&self, split: &SplitId, position: Option<AvroPosition>, _: &StageContext) -> Result<AvroReader<T>> {
        let reader = self.reader.clone().transpose().map_err(permanent)?;
        let (name, fail) = (split.0.clone(), |error| failure(&split.0, 0, error));
        let mut file = BufReader::new(File::open(&name).map_err(fail)?);
        let header = Header::read(&mut file).map_err(fail)?;
        let start =
            AvroPosition { sync: header.sync, block: file.stream_position().map_err(fail)?, before: 0, taken: 0 };
        let position = position.unwrap_or(start);
        if position.sync != header.sync || position.block > self.size_of(split) {
            return Err(permanent(format!("{name} has been replaced or cut since the checkpoint")));
        }
        file.seek(SeekFrom::Start(position.block)).map_err(fail)?;
        let decoder = Decoder::new(header.schema.clone(), reader.as_ref());
        Ok(AvroReader { name, file, header, decoder, position, block: None, record: PhantomData })
    }
}

/// After damage to the framing no record can be found, so it always stops the job.
fn failure(file: &str, byte: u64, error: io::Error) -> BoxError {
    match error.kind() {
        io::ErrorKind::InvalidData => permanent(format!("{file}, from byte {byte}: {error}")),
        io::ErrorKind::UnexpectedEof => permanent(format!("{file}, from byte {byte}: the file is cut short")),
        _ => cannot("read", Path::new(file))(error),
    }
}

struct Block {
    records: u64,
    data: Vec<u8>,
    /// Where the next record starts.
    next: usize,
}

pub struct AvroReader<T> {
    name: String,
    file: BufReader<File>,
    header: Header,
    decoder: Decoder,
    position: AvroPosition,
    block: Option<Block>,
    record: PhantomData<fn() -> T>,
}

impl<T> AvroReader<T> {
    /// Reads the block at the position, and passes over the records that have been taken from it.
    fn read_block(&mut self) -> io::Result<Option<Block>> {
        let Some((records, data)) = self.header.read_block(&mut self.file)? else { return Ok(None) };
        let mut rest = &data[..];
        for _ in 0..self.position.taken {
            self.header
                .schema
                .read_value(&mut rest)
                .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        }
        Ok(Some(Block { records, next: data.len() - rest.len(), data }))
    }

    fn leave_block(&mut self, records: u64) -> Result {
        let block = self.file.stream_position().map_err(|error| failure(&self.name, self.position.block, error))?;
        self.position = AvroPosition { block, before: self.position.before + records, taken: 0, ..self.position };
        self.block = None;
        Ok(())
    }
}

impl<T: DeserializeOwned + 'static> SplitReader for AvroReader<T> {
    type Record = T;
    type Position = AvroPosition;

    fn read(&mut self) -> Result<Read<T>> {
        let block = loop {
            match &mut self.block {
                Some(block) if block.records > self.position.taken => break block,
                Some(Block { records, .. }) => {
                    let records = *records;
                    self.leave_block(records)?;
                }
                None => {
                    self.block = self.read_block().map_err(|error| failure(&self.name, self.position.block, error))?;
                    if self.block.is_none() {
                        return Ok(Read::End);
                    }
                }
            }
        };
        let (unread, left) = (&block.data[block.next..], block.records - self.position.taken);
        let mut rest = unread;
        let mut record = self.decoder.read(&mut rest);
        // A record that only does not fit its type can be passed over. After a damaged one, the next cannot be found.
        let is_framed = record.is_ok() || {
            rest = unread;
            self.header.schema.read_value(&mut rest).is_ok()
        };
        if !is_framed || (left == 1 && !rest.is_empty()) {
            let cause = record.err().unwrap_or_else(|| format!("{} bytes are left after it", rest.len()));
            (record, rest) = (Err(format!("{cause}; this bad record holds the last {left} of its block")), &[]);
        }
        let (bytes, offset) = (&unread[..unread.len() - rest.len()], self.position.before + self.position.taken);
        let place = || RecordPlace::Offset { partition: self.name.clone(), offset };
        let read = record.map(Read::Record).map_err(|cause| BadRecord::new(place(), bytes, cause).into());
        (block.next, self.position.taken) = (block.next + bytes.len(), self.position.taken + 1);
        if !is_framed || left == 1 {
            let records = block.records;
            self.leave_block(records)?;
        }
        read
    }

    fn position(&self) -> AvroPosition {
        self.position
    }

    fn size_read(&self) -> u64 {
        self.position.block
    }
}
