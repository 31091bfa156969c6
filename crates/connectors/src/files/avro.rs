//! Reads Avro container files. Each file is a split, whose position is a block and a record in it.

use super::objects::{Feed, Objects, Opened, Piece, Producer, RangeReader, watch_methods};
use super::{PartFiles, Paths};
use crate::formats::ToAvro;
use crate::formats::avro::container::Header;
use crate::formats::avro::datum::{Decoder, Parsed};
use crate::permanent;
use millstream_core::plan::SourceProperties;
use millstream_core::{BadRecord, BoxError, RecordPlace, Result};
use millstream_io::source::{ListContext, Read, SavedSplit, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;

/// Reads the records of some Avro container files and folders.
pub fn avro<T: DeserializeOwned + 'static>(paths: impl Paths) -> AvroFiles<T> {
    AvroFiles { objects: Objects::new(paths.to_paths()), reader: None, record: PhantomData }
}

/// Writes Avro container files with this schema to `folder`, exactly once; see [`PartFiles`].
pub fn avro_dir(folder: impl AsRef<Path>, schema: &str) -> PartFiles<ToAvro> {
    PartFiles::new(folder, ToAvro::bare(schema))
}

/// Avro container files to read to their ends; see [`avro`].
#[derive(Clone)]
pub struct AvroFiles<T> {
    objects: Objects,
    reader: Option<Result<Parsed, String>>,
    record: PhantomData<fn() -> T>,
}

impl<T> AvroFiles<T> {
    /// See [`Avro::reader_schema`](crate::formats::Avro::reader_schema).
    pub fn reader_schema(self, schema: &str) -> Self {
        AvroFiles { reader: Some(Parsed::new(schema, &[])), ..self }
    }

    watch_methods!();
    s3_setting!(objects.buckets);
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct AvroPosition {
    /// The byte at which the block starts, or 0 for the first block.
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
        self.objects.properties("Avro")
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.objects.splits(None, |_| Ok(1))
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        self.objects.splits(Some(context), |_| Ok(1))
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<AvroPosition>],
        _: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<AvroPosition>>>> {
        self.objects.relocate(saved).map(Some)
    }

    fn home_of(&self, split: &SplitId) -> u64 {
        Piece::home_of(split)
    }

    fn size_of(&self, split: &SplitId) -> u64 {
        Piece::of(split).map_or(0, |piece| piece.size())
    }

    fn open(&self, split: &SplitId, position: Option<AvroPosition>, context: &StageContext) -> Result<AvroReader<T>> {
        let reader_schema = self.reader.clone().transpose().map_err(permanent)?;
        let (opened, position) = (self.objects.open(&Piece::require(split)?.object)?, position.unwrap_or_default());
        let feed = Feed::new(opened, Blocks { start: position.block, file: None, failure: None }, context);
        Ok(AvroReader { feed, reader_schema, decoder: None, position, blocks: VecDeque::new(), record: PhantomData })
    }
}

/// After damage to the framing no record can be found, so it always stops the job.
fn failure(opened: &Opened, byte: u64, error: io::Error) -> BoxError {
    let cause =
        if error.kind() == io::ErrorKind::UnexpectedEof { "the file is cut short".into() } else { error.to_string() };
    permanent(format!("{}, from byte {byte}: {cause}", opened.object.address))
}

struct Block {
    records: u64,
    data: Vec<u8>,
    /// Where the next record starts.
    next: usize,
    /// The byte of the file at which the next block starts.
    end: u64,
}

/// Fetches and unpacks the blocks of a file.
struct Blocks {
    start: u64,
    file: Option<(RangeReader, Arc<Header>)>,
    /// It waits until the blocks before it have been read.
    failure: Option<BoxError>,
}

impl Producer for Blocks {
    type Item = (Arc<Header>, VecDeque<Block>);

    fn produce(&mut self, opened: &Arc<Opened>) -> Result<Option<Self::Item>> {
        self.failure.take().map_or(Ok(()), Err)?;
        // The first step gives one block, which is all that finding a file's place in time needs.
        let wanted = if self.file.is_some() { opened.read_sizes().1 as usize } else { 1 };
        let (file, header) = match &mut self.file {
            Some(file) => file,
            none => {
                let mut file = RangeReader::new(Arc::clone(opened), 0..u64::MAX, 1);
                let header = Header::read(&mut file).map_err(|error| failure(opened, 0, error))?;
                file.seek(file.offset().max(self.start));
                none.insert((file, Arc::new(header)))
            }
        };
        let (mut blocks, mut bytes) = (VecDeque::new(), 0);
        while bytes < wanted {
            let start = file.offset();
            match header.read_block(file) {
                Ok(Some((records, data))) => {
                    bytes += data.len() + size_of::<Block>();
                    blocks.push_back(Block { records, data, next: 0, end: file.offset() });
                }
                Ok(None) => break,
                Err(error) => {
                    self.failure = Some(failure(opened, start, error));
                    break;
                }
            }
        }
        if blocks.is_empty() {
            self.failure.take().map_or(Ok(None), Err)
        } else {
            Ok(Some((Arc::clone(header), blocks)))
        }
    }
}

pub struct AvroReader<T> {
    feed: Feed<Blocks>,
    reader_schema: Option<Parsed>,
    decoder: Option<(Arc<Header>, Decoder)>,
    /// It is in the first of `blocks`.
    position: AvroPosition,
    blocks: VecDeque<Block>,
    record: PhantomData<fn() -> T>,
}

impl<T> AvroReader<T> {
    /// Takes the first blocks, and passes over the records that an earlier reader has taken.
    fn start(&mut self, header: Arc<Header>) -> Result {
        if let Some(block) = self.blocks.front_mut() {
            let mut rest = &block.data[..];
            for _ in 0..self.position.taken {
                let damage = |cause| failure(self.feed.opened(), self.position.block, io::Error::other(cause));
                header.schema.read_value(&mut rest).map_err(damage)?;
            }
            block.next = block.data.len() - rest.len();
        }
        let decoder = Decoder::new(header.schema.clone(), self.reader_schema.as_ref());
        self.decoder = Some((header, decoder));
        Ok(())
    }

    fn leave_block(&mut self) {
        if let Some(Block { records, end, .. }) = self.blocks.pop_front() {
            self.position = AvroPosition { block: end, before: self.position.before + records, taken: 0 };
        }
    }
}

impl<T: DeserializeOwned + 'static> SplitReader for AvroReader<T> {
    type Record = T;
    type Position = AvroPosition;

    fn read(&mut self) -> Result<Read<T>> {
        let (block, (header, decoder)) = loop {
            match (self.blocks.front_mut(), &mut self.decoder) {
                (Some(block), Some(decoder)) if block.records > self.position.taken => break (block, decoder),
                (Some(_), _) => self.leave_block(),
                (None, _) => {
                    let Poll::Ready(fetched) = self.feed.poll()? else { return Ok(Read::Pending) };
                    let Some((header, blocks)) = fetched else { return Ok(Read::End) };
                    self.blocks = blocks;
                    if self.decoder.is_none() { self.start(header)? } else { self.feed.prefetch()? }
                }
            }
        };
        let (unread, left) = (&block.data[block.next..], block.records - self.position.taken);
        let mut rest = unread;
        let mut record = decoder.read(&mut rest);
        // A record that only does not fit its type can be passed over. After a damaged one, the next cannot be found.
        let is_framed = record.is_ok() || {
            rest = unread;
            header.schema.read_value(&mut rest).is_ok()
        };
        if !is_framed || (left == 1 && !rest.is_empty()) {
            let cause = record.err().unwrap_or_else(|| format!("{} bytes are left after it", rest.len()));
            (record, rest) = (Err(format!("{cause}; this bad record holds the last {left} of its block")), &[]);
        }
        let (bytes, row) = (&unread[..unread.len() - rest.len()], self.position.before + self.position.taken + 1);
        let place = || RecordPlace::Row { file: self.feed.opened().object.address.clone(), row };
        let read = record.map(Read::Record).map_err(|cause| BadRecord::new(place(), bytes, cause).into());
        (block.next, self.position.taken) = (block.next + bytes.len(), self.position.taken + 1);
        if !is_framed || left == 1 {
            self.leave_block();
        }
        read
    }

    fn position(&self) -> AvroPosition {
        self.position
    }

    fn is_fetching(&self) -> bool {
        true
    }

    fn size_read(&self) -> u64 {
        self.position.block
    }
}
