//! Turns a staged file into Parquet, one row group at a time.

use super::schema::{Column, ColumnKind};
use super::{Header, MAGIC, ParquetCodec};
use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

/// A row group ends at either. Its bytes are those that it takes in memory.
const ROW_GROUP_ROWS: usize = 250_000;
const ROW_GROUP_BYTES: usize = 32 << 20;

fn damage() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its staged rows are damaged")
}

/// Reads what follows a length into `frame`, and returns whether there was one.
fn read_frame(staged: &mut impl BufRead, frame: &mut Vec<u8>) -> io::Result<bool> {
    if staged.fill_buf()?.is_empty() {
        return Ok(false);
    }
    let mut length = [0; 4];
    staged.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    frame.clear();
    if staged.take(length as u64).read_to_end(frame)? == length { Ok(true) } else { Err(damage()) }
}

pub fn convert(staged: impl Read, file: impl Write + Send) -> io::Result<()> {
    let (mut staged, mut magic, mut frame) = (BufReader::with_capacity(64 << 10, staged), [0; 8], Vec::new());
    staged.read_exact(&mut magic)?;
    if magic != *MAGIC || !read_frame(&mut staged, &mut frame)? {
        return Err(damage());
    }
    let Header { codec, root } = serde_json::from_slice(&frame)?;
    let properties = WriterProperties::builder().set_compression(match codec {
        ParquetCodec::Snappy => Compression::SNAPPY,
        ParquetCodec::Zstd => Compression::ZSTD(Default::default()),
        ParquetCodec::Gzip => Compression::GZIP(Default::default()),
        ParquetCodec::Uncompressed => Compression::UNCOMPRESSED,
    });
    let mut writer = SerializedFileWriter::new(file, root.parquet_schema()?, Arc::new(properties.build()))?;
    while !staged.fill_buf()?.is_empty() {
        let mut group = RowGroup { leaves: vec![Leaf::default(); writer.schema_descr().num_columns()], bytes: 0 };
        for _ in 0..ROW_GROUP_ROWS {
            if group.bytes >= ROW_GROUP_BYTES || !read_frame(&mut staged, &mut frame)? {
                break;
            }
            let mut row = &frame[..];
            group
                .add_all(root.top_level(), 0, Levels::default(), Some(&mut row))
                .filter(|_| row.is_empty())
                .ok_or_else(damage)?;
        }
        let mut columns = writer.next_row_group()?;
        for (leaf, kind) in group.leaves.into_iter().zip(leaf_kinds(&root)) {
            let mut column = columns.next_column()?.ok_or_else(damage)?;
            leaf.write(kind, column.untyped())?;
            column.close()?;
        }
        columns.close()?;
    }
    writer.close()?;
    Ok(())
}

fn leaf_kinds(column: &Column) -> Vec<&ColumnKind> {
    match &column.kind {
        ColumnKind::List(element) => leaf_kinds(element),
        ColumnKind::Map(parts) => parts.iter().flat_map(leaf_kinds).collect(),
        ColumnKind::Struct(members) => members.iter().flat_map(leaf_kinds).collect(),
        kind => vec![kind],
    }
}

/// The bytes of a staged value. It is none for one that has its own length.
fn width_of(kind: &ColumnKind) -> Option<usize> {
    match *kind {
        ColumnKind::Bool => Some(1),
        ColumnKind::Integer { bits, .. } | ColumnKind::Float { bits } => Some(usize::from(bits / 8)),
        ColumnKind::Time { .. } | ColumnKind::Millis => Some(8),
        ColumnKind::Date => Some(4),
        _ => None,
    }
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    /// That of the next value.
    repetition: i16,
    /// The lists around the value.
    depth: i16,
}

#[derive(Clone, Default)]
struct Leaf {
    definition: Vec<i16>,
    repetition: Vec<i16>,
    /// Its values as they are staged, with no lengths.
    content: Vec<u8>,
    /// Where each value ends, if they differ in length.
    ends: Vec<usize>,
}

struct RowGroup {
    leaves: Vec<Leaf>,
    bytes: usize,
}

impl RowGroup {
    /// Adds the next value of each column from `row`, or with no row, a null. Gives the leaf after theirs.
    fn add_all(
        &mut self,
        columns: &[Column],
        leaf: usize,
        levels: Levels,
        mut row: Option<&mut &[u8]>,
    ) -> Option<usize> {
        columns.iter().try_fold(leaf, |leaf, column| self.add(column, leaf, levels, row.as_deref_mut()))
    }

    fn add(&mut self, column: &Column, leaf: usize, mut levels: Levels, mut row: Option<&mut &[u8]>) -> Option<usize> {
        if let Some(bytes) = row.as_mut().filter(|_| column.is_nullable) {
            if *bytes.split_off_first()? == 1 { levels.definition += 1 } else { row = None }
        }
        let parts = match &column.kind {
            ColumnKind::Struct(members) => return self.add_all(members, leaf, levels, row),
            ColumnKind::List(element) => std::slice::from_ref(&**element),
            ColumnKind::Map(parts) => &parts[..],
            kind => return self.add_value(kind, leaf, levels, row).map(|()| leaf + 1),
        };
        let (mut inner, mut end) =
            (Levels { definition: levels.definition + 1, depth: levels.depth + 1, ..levels }, None);
        while let Some(bytes) = row.as_deref_mut()
            && *bytes.split_off_first()? == 1
        {
            end = Some(self.add_all(parts, leaf, inner, Some(bytes))?);
            inner.repetition = inner.depth;
        }
        end.or_else(|| self.add_all(parts, leaf, levels, None))
    }

    fn add_value(&mut self, kind: &ColumnKind, leaf: usize, levels: Levels, row: Option<&mut &[u8]>) -> Option<()> {
        let leaf = self.leaves.get_mut(leaf)?;
        leaf.definition.push(levels.definition);
        leaf.repetition.push(levels.repetition);
        self.bytes += 4;
        let Some(row) = row else { return Some(()) };
        let length = match width_of(kind) {
            Some(width) => width,
            None => {
                let length = u32::from_le_bytes(row.split_off(..4)?.try_into().ok()?) as usize;
                leaf.ends.push(leaf.content.len() + length);
                self.bytes += size_of::<ByteArray>();
                length
            }
        };
        leaf.content.extend_from_slice(row.split_off(..length)?);
        self.bytes += length;
        Some(())
    }
}

impl Leaf {
    fn write(self, kind: &ColumnKind, writer: &mut ColumnWriter) -> ParquetResult<usize> {
        let (definition, repetition) = (Some(&self.definition[..]), Some(&self.repetition[..]));
        let content = Bytes::from(self.content);
        macro_rules! write {
            ($writer:expr, $value:expr) => {
                $writer.write_batch(
                    &Vec::from_iter(content.as_chunks().0.iter().copied().map($value)),
                    definition,
                    repetition,
                )
            };
        }
        match (writer, kind) {
            (ColumnWriter::BoolColumnWriter(writer), _) => write!(writer, |[byte]| byte != 0),
            (ColumnWriter::Int32ColumnWriter(writer), kind) => match kind {
                ColumnKind::Integer { bits: 8, is_signed: true } => {
                    write!(writer, |bytes| i8::from_le_bytes(bytes).into())
                }
                ColumnKind::Integer { bits: 8, .. } => write!(writer, |[byte]| byte.into()),
                ColumnKind::Integer { bits: 16, is_signed: true } => {
                    write!(writer, |bytes| i16::from_le_bytes(bytes).into())
                }
                ColumnKind::Integer { bits: 16, .. } => write!(writer, |bytes| u16::from_le_bytes(bytes).into()),
                _ => write!(writer, i32::from_le_bytes),
            },
            (ColumnWriter::Int64ColumnWriter(writer), _) => write!(writer, i64::from_le_bytes),
            (ColumnWriter::FloatColumnWriter(writer), _) => write!(writer, f32::from_le_bytes),
            (ColumnWriter::DoubleColumnWriter(writer), _) => write!(writer, f64::from_le_bytes),
            (ColumnWriter::FixedLenByteArrayColumnWriter(writer), _) => {
                write!(writer, |bytes| i128::from_le_bytes(bytes).to_be_bytes().to_vec().into())
            }
            (ColumnWriter::ByteArrayColumnWriter(writer), _) => {
                let starts = std::iter::once(&0).chain(&self.ends);
                let values = starts.zip(&self.ends).map(|(&start, &end)| ByteArray::from(content.slice(start..end)));
                writer.write_batch(&Vec::from_iter(values), definition, repetition)
            }
            (ColumnWriter::Int96ColumnWriter(_), _) => Err(damage().into()),
        }
    }
}
