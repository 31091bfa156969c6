//! What the runtime reads a split of [`Files`](super::Files) with, be it a file, a pipe or an object in S3.

use super::blocks::SplitName;
use super::input::Mark;
use super::reader::FileReader;
use super::stdin::PipeReader;
use crate::formats::Format;
use millstream_core::Result;
use millstream_io::source::{Read, SplitId, SplitReader};
use std::path::Path;

/// Where the reading of a file goes on.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct FilePosition {
    pub(super) mark: Option<Mark>,
}

pub struct Reader<F: Format>(pub(super) Kind<F>);

pub(super) enum Kind<F: Format> {
    File(FileReader<F>),
    Pipe(PipeReader<F>),
    #[cfg(feature = "s3")]
    Object(Box<super::object_reader::ObjectReader<F>>),
    /// The file was replaced before it was opened.
    Lost,
}

impl<F: Format> Reader<F> {
    fn file(&self) -> Option<&FileReader<F>> {
        if let Kind::File(file) = &self.0 { Some(file) } else { None }
    }

    #[inline(always)]
    fn read_quickly(&mut self) -> Option<F::Record> {
        // The fast path is inlined here, and only once.
        let records = match &mut self.0 {
            Kind::File(file) => file.located_records()?,
            #[cfg(feature = "s3")]
            Kind::Object(object) => object.located_records()?,
            _ => return None,
        };
        records.next_quickly()
    }

    #[inline(never)]
    fn read_generally(&mut self) -> Result<Read<F::Record>> {
        match &mut self.0 {
            Kind::File(file) => file.read_generally(),
            Kind::Pipe(pipe) => pipe.read(),
            #[cfg(feature = "s3")]
            Kind::Object(object) => object.read_generally(),
            Kind::Lost => Ok(Read::End),
        }
    }
}

impl<F: Format> SplitReader for Reader<F> {
    type Record = F::Record;
    type Position = FilePosition;

    fn read(&mut self) -> Result<Read<F::Record>> {
        self.read_quickly().map_or_else(|| self.read_generally(), |record| Ok(Read::Record(record)))
    }

    /// A record of the fast path is not wrapped in results, each of which would copy it.
    #[inline(always)]
    fn read_many(&mut self, limit: usize, mut take: impl FnMut(F::Record) -> bool) -> Result<(usize, Read<()>)> {
        for count in 0..limit {
            let record = match self.read_quickly() {
                Some(record) => record,
                None => match self.read_generally()? {
                    Read::Record(record) => record,
                    Read::Pending => return Ok((count, Read::Pending)),
                    Read::End => return Ok((count, Read::End)),
                },
            };
            if !take(record) {
                return Ok((count + 1, Read::Record(())));
            }
        }
        Ok((limit, Read::Record(())))
    }

    fn position(&self) -> FilePosition {
        match &self.0 {
            #[cfg(feature = "s3")]
            Kind::Object(object) => FilePosition { mark: object.mark() },
            _ => FilePosition { mark: self.file().and_then(FileReader::mark) },
        }
    }

    fn continue_with(&mut self, split: &SplitId) -> Result<bool> {
        let name = SplitName::of(split);
        match (&mut self.0, name.bytes()) {
            (Kind::File(reader), Some(bytes)) => reader.continue_with(Path::new(name.path), bytes),
            _ => Ok(false),
        }
    }

    // A file is pending only while it works its way to a record.
    fn is_behind(&self) -> bool {
        self.file().is_some()
    }

    #[cfg(feature = "s3")]
    fn is_fetching(&self) -> bool {
        matches!(self.0, Kind::Object(_))
    }

    fn stop_accepting(&mut self) -> bool {
        match &mut self.0 {
            Kind::Pipe(pipe) => pipe.stop_accepting(),
            _ => false,
        }
    }

    fn reopens_cheaply(&self) -> bool {
        match &self.0 {
            #[cfg(feature = "s3")]
            Kind::Object(object) => object.reopens_cheaply(),
            _ => self.file().is_some_and(FileReader::reopens_cheaply),
        }
    }

    fn size_read(&self) -> u64 {
        match &self.0 {
            #[cfg(feature = "s3")]
            Kind::Object(object) => object.size_read(),
            _ => self.file().map_or(0, FileReader::size_read),
        }
    }
}
