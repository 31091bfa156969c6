//! The framing of Avro's container files: a header with the schema, and blocks that each end in the file's sync marker.

use super::datum::{MOST_BYTES, Parsed, describe};
use crate::formats::varint;
use apache_avro::Codec;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Read};

const MAGIC: [u8; 4] = *b"Obj\x01";
const BLOCK_BYTES: usize = 64 << 10;

fn damage(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn read_bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = varint::read(input)?;
    let length = usize::try_from(length)
        .ok()
        .filter(|&length| length <= MOST_BYTES)
        .ok_or_else(|| damage(format!("it claims a length of {length} bytes, and the limit is {MOST_BYTES}")))?;
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes).map(|()| bytes)
}

pub struct Header {
    pub schema: Parsed,
    pub sync: [u8; 16],
    codec: Codec,
}

impl Header {
    pub fn read(input: &mut impl Read) -> io::Result<Header> {
        if read_array(input)? != MAGIC {
            return Err(damage("it is not an Avro container file"));
        }
        let (mut schema, mut codec) = (None, "null".to_owned());
        while let count = varint::read(input)?
            && count != 0
        {
            if count < 0 {
                // A negative count is followed by the size of the entries.
                varint::read(input)?;
            }
            for _ in 0..count.unsigned_abs() {
                let (key, value) = (read_bytes(input)?, String::from_utf8_lossy(&read_bytes(input)?).into_owned());
                match &key[..] {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => codec = value,
                    _ => {}
                }
            }
        }
        let unknown =
            |_| damage(format!("its codec is {codec:?}; only null, deflate, snappy and zstandard can be read"));
        Ok(Header {
            schema: Parsed::new(&schema.ok_or_else(|| damage("its header has no schema"))?, &[]).map_err(damage)?,
            codec: codec.parse().map_err(unknown)?,
            sync: read_array(input)?,
        })
    }

    /// The number of records in the next block and their bytes, or none at the end of the file.
    pub fn read_block(&self, input: &mut impl BufRead) -> io::Result<Option<(u64, Vec<u8>)>> {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (count, mut data) = (varint::read(input)?, read_bytes(input)?);
        if read_array(input)? != self.sync {
            return Err(damage("a block does not end in the file's sync marker"));
        }
        self.codec.decompress(&mut data).map_err(|error| damage(describe(error)))?;
        let is_possible = |&count: &u64| count <= MOST_BYTES as u64 && (count > 0 || data.is_empty());
        let count = u64::try_from(count)
            .ok()
            .filter(is_possible)
            .ok_or_else(|| damage(format!("a block claims {count} records")))?;
        Ok(Some((count, data)))
    }
}

/// Keeps a file whole after every record, since a sink may end it at any one.
#[derive(Clone, Debug, Default)]
pub struct BlockWriter {
    sync: [u8; 16],
    /// The last block, which grows for as long as it is at the end of the sink's buffer.
    open: Option<OpenBlock>,
}

#[derive(Clone, Copy, Debug)]
struct OpenBlock {
    start: usize,
    end: usize,
    records: i64,
    data_bytes: usize,
}

impl BlockWriter {
    pub fn start_file(schema: &str, bytes: &mut Vec<u8>) -> BlockWriter {
        let [high, low] = [0, 1].map(|half| u128::from(RandomState::new().hash_one(half)));
        let sync = (high << 64 | low).to_be_bytes();
        bytes.extend(MAGIC);
        varint::write(2, bytes);
        for text in ["avro.codec", "null", "avro.schema", schema] {
            varint::write(text.len() as i64, bytes);
            bytes.extend(text.as_bytes());
        }
        varint::write(0, bytes);
        bytes.extend(sync);
        BlockWriter { sync, open: None }
    }

    pub fn append(&mut self, datum: &[u8], bytes: &mut Vec<u8>) {
        let mut block = match self.open.filter(|block| block.end == bytes.len() && block.data_bytes < BLOCK_BYTES) {
            Some(block) => {
                bytes.truncate(block.end - self.sync.len());
                block
            }
            None => OpenBlock { start: bytes.len(), end: 0, records: 0, data_bytes: 0 },
        };
        let old_counts = block.start..bytes.len() - block.data_bytes;
        (block.records, block.data_bytes) = (block.records + 1, block.data_bytes + datum.len());
        let mut counts = Vec::new();
        varint::write(block.records, &mut counts);
        varint::write(block.data_bytes as i64, &mut counts);
        bytes.splice(old_counts, counts);
        bytes.extend(datum);
        bytes.extend(self.sync);
        self.open = Some(OpenBlock { end: bytes.len(), ..block });
    }
}
