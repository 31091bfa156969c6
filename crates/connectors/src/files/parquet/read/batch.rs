//! Some rows of a row group, decoded column by column.

use super::column_type::ColumnType;
use super::dictionary::{Dictionary, SharedDictionary, as_numbers};
use super::pages::open_pages;
use crate::files::objects::Opened;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use std::cell::Cell;
use std::sync::Arc;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;

/// It has a slot for each level, so a null has one too.
pub enum Values {
    /// Truth values too. An unsigned 64-bit number is here by its bits.
    Integers(Vec<i64>),
    /// Decimals, and the nanoseconds of INT96.
    Wide(Vec<i128>),
    Floats(Vec<f64>),
    Bytes(Vec<ByteArray>),
    /// Text, by the numbers of its entries.
    Entries(Vec<i32>, Arc<Dictionary>),
}

pub struct Column {
    pub values: Values,
    /// It is empty if nothing in the batch is null or empty.
    pub definition: Vec<i16>,
    /// It is empty for a column outside any list, whose slots are the rows.
    pub repetition: Vec<i16>,
    /// The first slot of each row, for a column within a list.
    pub row_starts: Vec<usize>,
    /// The slot that is being read, for a column within a list.
    pub cursor: Cell<usize>,
}

#[derive(Default)]
pub struct Batch {
    pub columns: Vec<Column>,
    pub rows: usize,
    /// The indexes of the columns that are within a list.
    pub repeated: Vec<usize>,
}

impl Batch {
    pub fn new(columns: Vec<Column>, rows: usize) -> Batch {
        let repeated = (0..columns.len()).filter(|&index| !columns[index].repetition.is_empty()).collect();
        Batch { columns, rows, repeated }
    }

    #[inline(always)]
    pub fn turn_to(&self, row: usize) {
        for column in self.repeated.iter().map(|&index| &self.columns[index]) {
            column.cursor.set(column.row_starts[row]);
        }
    }

    /// Copies its bytes out of their pages and dictionaries, which can then be freed.
    pub fn detach(&mut self) {
        for column in &mut self.columns {
            let copies = match &column.values {
                Values::Bytes(values) => values.iter().map(|value| value.data().to_vec().into()).collect(),
                Values::Entries(numbers, dictionary) => {
                    numbers.iter().map(|&number| dictionary.bytes(number).to_vec().into()).collect()
                }
                _ => continue,
            };
            column.values = Values::Bytes(copies);
        }
    }
}

/// Reads one column of a row group.
pub struct Decoder {
    reader: ColumnReader,
    column_type: ColumnType,
    /// The definition level of a value that is present.
    present_at: i16,
    dictionary: Option<SharedDictionary>,
}

macro_rules! with_reader {
    ($reader:expr, |$typed:ident| $work:expr) => {
        match $reader {
            ColumnReader::BoolColumnReader($typed) => $work,
            ColumnReader::Int32ColumnReader($typed) => $work,
            ColumnReader::Int64ColumnReader($typed) => $work,
            ColumnReader::Int96ColumnReader($typed) => $work,
            ColumnReader::FloatColumnReader($typed) => $work,
            ColumnReader::DoubleColumnReader($typed) => $work,
            ColumnReader::ByteArrayColumnReader($typed) => $work,
            ColumnReader::FixedLenByteArrayColumnReader($typed) => $work,
        }
    };
}

fn damage(cause: &str) -> ParquetError {
    ParquetError::General(cause.into())
}

impl Decoder {
    /// `group` is the number of rows in the row group, and of the columns that are read.
    pub fn open(
        opened: &Arc<Opened>,
        chunk: &ColumnChunkMetaData,
        column_type: ColumnType,
        group: (u64, usize),
    ) -> Result<Decoder> {
        let numbers = as_numbers(chunk, column_type)?;
        let dictionary = numbers.is_some().then(SharedDictionary::default);
        let pages = open_pages(opened, chunk, group, dictionary.clone())?;
        let reader = get_column_reader(numbers.unwrap_or_else(|| chunk.column_descr_ptr()), pages);
        Ok(Decoder { reader, column_type, present_at: chunk.column_descr().max_def_level(), dictionary })
    }

    pub fn skip(&mut self, rows: usize) -> Result<()> {
        let skipped = with_reader!(&mut self.reader, |reader| reader.skip_records(rows))?;
        if skipped == rows { Ok(()) } else { Err(damage("it has fewer rows than its row group")) }
    }

    pub fn read(&mut self, rows: usize) -> Result<Column> {
        let mut levels = Levels { rows, present_at: self.present_at, definition: Vec::new(), repetition: Vec::new() };
        let (is_decimal, no_bytes) =
            (matches!(self.column_type, ColumnType::Decimal { .. }), ByteArray::from(Vec::new()));
        let values = match (&mut self.reader, self.column_type) {
            (ColumnReader::BoolColumnReader(reader), _) => Values::Integers(levels.read(reader, 0, i64::from)?),
            (ColumnReader::Int32ColumnReader(reader), ColumnType::Text) => {
                let numbers = levels.read(reader, 0, |number| number)?;
                Values::Entries(
                    numbers,
                    self.dictionary.as_ref().and_then(|shared| shared.get().cloned()).unwrap_or_default(),
                )
            }
            (ColumnReader::Int32ColumnReader(reader), _) if is_decimal => {
                Values::Wide(levels.read(reader, 0, i128::from)?)
            }
            (ColumnReader::Int32ColumnReader(reader), ColumnType::Integer { is_signed: false, .. }) => {
                Values::Integers(levels.read(reader, 0, |bits| bits.cast_unsigned().into())?)
            }
            (ColumnReader::Int32ColumnReader(reader), _) => Values::Integers(levels.read(reader, 0, i64::from)?),
            (ColumnReader::Int64ColumnReader(reader), _) if is_decimal => {
                Values::Wide(levels.read(reader, 0, i128::from)?)
            }
            (ColumnReader::Int64ColumnReader(reader), _) => Values::Integers(levels.read(reader, 0, |number| number)?),
            (ColumnReader::Int96ColumnReader(reader), _) => Values::Wide(levels.read(reader, 0, nanos_of)?),
            (ColumnReader::FloatColumnReader(reader), _) => Values::Floats(levels.read(reader, 0.0, f64::from)?),
            (ColumnReader::DoubleColumnReader(reader), _) => Values::Floats(levels.read(reader, 0.0, |number| number)?),
            (ColumnReader::ByteArrayColumnReader(reader), _) => {
                self.column_type.of_bytes(levels.read(reader, no_bytes, |bytes| bytes)?)?
            }
            (ColumnReader::FixedLenByteArrayColumnReader(reader), _) => {
                self.column_type.of_bytes(levels.read(reader, no_bytes, ByteArray::from)?)?
            }
        };
        let Levels { definition, repetition, .. } = levels;
        let row_starts = Vec::from_iter((0..repetition.len()).filter(|&slot| repetition[slot] == 0));
        if !repetition.is_empty() && (row_starts.len() != rows || row_starts[0] != 0) {
            return Err(damage("its lists do not add up to its rows"));
        }
        Ok(Column { values, definition, repetition, row_starts, cursor: Cell::new(0) })
    }
}

impl ColumnType {
    fn of_bytes(self, values: Vec<ByteArray>) -> Result<Values> {
        let bytes = values.iter().map(ByteArray::data);
        Ok(match self {
            ColumnType::Decimal { .. } => Values::Wide(bytes.map(unscaled).collect::<Result<_>>()?),
            ColumnType::Float { .. } => Values::Floats(
                bytes.map(|bytes| half::f16::from_le_bytes(bytes.try_into().unwrap_or_default()).into()).collect(),
            ),
            _ => Values::Bytes(values),
        })
    }
}

/// A decimal is a big-endian number in two's complement.
fn unscaled(bytes: &[u8]) -> Result<i128> {
    let Some((&first, rest)) = bytes.split_first() else { return Ok(0) };
    let append = |number: i128, &byte: &u8| number.checked_mul(256).map(|number| number | i128::from(byte));
    rest.iter().try_fold(first.cast_signed().into(), append).ok_or_else(|| damage("a decimal has more than 38 digits"))
}

/// It has the nanoseconds of the day in its first 64 bits, and then the Julian day.
fn nanos_of(time: Int96) -> i128 {
    let [low, high, day] = time.data().try_into().unwrap_or([0u32; 3]);
    let of_day = (u64::from(high) << 32 | u64::from(low)).cast_signed();
    (i128::from(day.cast_signed()) - JULIAN_DAY_OF_1970) * 86_400_000_000_000 + i128::from(of_day)
}

struct Levels {
    rows: usize,
    present_at: i16,
    definition: Vec<i16>,
    repetition: Vec<i16>,
}

impl Levels {
    /// Reads the values of the rows, with `filler` in the slots that have none.
    fn read<T: DataType, V: Clone>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        filler: V,
        convert: impl Fn(T::T) -> V,
    ) -> Result<Vec<V>> {
        let mut stored = Vec::with_capacity(self.rows);
        let (rows, values, slots) =
            reader.read_records(self.rows, Some(&mut self.definition), Some(&mut self.repetition), &mut stored)?;
        if rows != self.rows {
            return Err(damage("it has fewer rows than its row group"));
        }
        let mut stored = stored.into_iter().map(convert);
        if values == slots {
            self.definition.clear();
            return Ok(stored.collect());
        }
        if self.definition.iter().any(|&level| level > self.present_at) {
            return Err(damage("a level is above the highest of its column"));
        }
        let slot = |&level: &i16| if level == self.present_at { stored.next() } else { None };
        Ok(self.definition.iter().map(slot).map(|value| value.unwrap_or_else(|| filler.clone())).collect())
    }
}
