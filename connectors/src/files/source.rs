//! The source of files: its options, and how paths become splits.

use super::Paths;
use super::block_index::BlockIndex;
use super::blocks::{self, BlockSize};
use super::input::Mark;
use super::paths::{is_pipe, list_files, list_present, utf8_name};
use super::reader::{Block, FileReader};
use super::records::Reading;
use super::stdin::PipeReader;
use super::transport::Packing;
use crate::formats::Format;
use crate::{lock, permanent};
use millstream_runtime::source::{Placement, Read, Source, SourceProperties, SplitId, SplitReader};
use millstream_runtime::time::seconds;
use millstream_runtime::{Result, Span, StageContext};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Files, folders and patterns to read to their ends.
///
/// A folder stands for all files below it, other than those whose names start with `.` or `_`. `-` stands for standard
/// input.
#[derive(Clone)]
pub struct Files<F> {
    pub(super) paths: Vec<PathBuf>,
    pub(super) reading: Reading<F>,
    block_size: Option<BlockSize>,
    watches_every: Option<Span>,
}

impl<F: Format> Files<F> {
    /// Reads `paths` in a format of your choice.
    pub fn new(paths: impl Paths, format: F) -> Self {
        Files { paths: paths.to_paths(), reading: Reading::new(format), block_size: None, watches_every: None }
    }

    /// Lets all workers share each large file, in blocks of 512 KiB, or more in a file of over 1 GiB. On several workers,
    /// records then keep their order only within a block.
    pub fn in_parallel(self) -> Self {
        Files { block_size: Some(BlockSize::ByLength), ..self }
    }

    /// Like [`in_parallel`](Files::in_parallel), with another size of block.
    pub fn in_blocks_of(self, bytes: u64) -> Self {
        Files { block_size: Some(BlockSize::Bytes(bytes.max(1))), ..self }
    }

    /// Never ends, and looks each second for new files, each of which is read once to its end. They must be complete
    /// when they get their names; for files that grow, see [`follow`](Files::follow).
    pub fn watch(self) -> Self {
        self.watch_every(seconds(1))
    }

    /// Like [`watch`](Files::watch), at another interval.
    pub fn watch_every(self, interval: Span) -> Self {
        Files { watches_every: Some(interval), ..self }
    }

    pub(super) fn with_format(mut self, change: impl FnOnce(F) -> F) -> Self {
        self.reading.format = change(self.reading.format);
        self
    }

    pub(super) fn describe(&self) -> String {
        match &self.paths[..] {
            [only] => format!("{} from {}", F::NAME, only.display()),
            paths => format!("{} from {} paths", F::NAME, paths.len()),
        }
    }

    /// Lists each file as the blocks that `cut` gives for it, or as a whole if it gives none.
    fn list(&self, cut: impl Fn(&str) -> std::io::Result<Vec<Range<u64>>>) -> Result<Vec<SplitId>> {
        let files = match self.watches_every {
            Some(interval) => {
                interval.require_positive("the interval of `watch_every`").map_err(permanent)?;
                list_present(&self.paths)?
            }
            None => list_files(&self.paths)?,
        };
        let mut splits = Vec::new();
        for file in files {
            match utf8_name(&file).and_then(|name| Ok((name, cut(name).map_err(super::cannot("read", &file))?))) {
                Ok((name, blocks)) if blocks.is_empty() => splits.push(SplitId(name.into())),
                Ok((name, blocks)) => splits.extend(blocks.into_iter().map(|bytes| blocks::split_id(name, bytes))),
                Err(_) if self.watches_every.is_some() && !file.exists() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(splits)
    }

    /// The length of `file`, if it is at least `least(length)` and the file can be read from any offset.
    fn length_to_cut(file: &str, least: impl Fn(u64) -> u64) -> std::io::Result<Option<u64>> {
        if file == "-" {
            return Ok(None);
        }
        let kind = std::fs::metadata(file)?;
        let is_large = kind.is_file() && kind.len() >= least(kind.len());
        Ok((is_large && Packing::of_file(&File::open(file)?, F::IS_TEXT)? == Packing::Plain).then_some(kind.len()))
    }

    fn index_of(&self, file: &Path, context: &StageContext) -> Arc<BlockIndex> {
        let indexes = context.shared::<Indexes>();
        let mut indexes = lock(&indexes.0);
        if self.watches_every.is_some() && indexes.len() == indexes.capacity() {
            indexes.retain(|_, index| Arc::strong_count(index) > 1);
        }
        Arc::clone(indexes.entry(file.to_owned()).or_default())
    }

    /// The file of a split, and its bytes if it is a block. A checkpoint may name blocks that this source would not cut.
    fn parse<'a>(&self, split: &'a SplitId) -> (&'a Path, Option<Range<u64>>) {
        let whole = Path::new(&split.0);
        let block = blocks::parse_split_id(split).filter(|_| self.block_size.is_some() || !whole.exists());
        block.map_or((whole, None), |(file, bytes)| (Path::new(file), Some(bytes)))
    }
}

/// The indexes of the files that this process reads in blocks.
#[derive(Default)]
struct Indexes(Mutex<HashMap<PathBuf, Arc<BlockIndex>>>);

impl<F: Format> Source for Files<F> {
    type Record = F::Record;
    type Reader = Reader<F>;

    fn properties(&self) -> SourceProperties {
        let has_pipe = self.paths.iter().any(|path| is_pipe(path));
        let properties = SourceProperties::new(self.describe()).bounded(true).replayable(!has_pipe);
        let properties = properties.placed(if has_pipe { Placement::FirstProcess } else { Placement::Shared });
        self.watches_every.into_iter().fold(properties, SourceProperties::discovers_every)
    }

    /// Only a source that wraps this one calls it. Its checkpoints are not known here, so the cut must never change.
    fn splits(&self) -> Result<Vec<SplitId>> {
        self.list(|file| {
            let Some(size) = self.block_size else { return Ok(Vec::new()) };
            Ok(Self::length_to_cut(file, |_| 0)?.map(|length| size.fixed_cut(length)).unwrap_or_default())
        })
    }

    fn splits_keeping(&self, known: &[SplitId]) -> Result<Vec<SplitId>> {
        let known = blocks::by_file(known);
        self.list(|file| match (known.get(file), self.block_size) {
            (Some(blocks), size) if !blocks.is_empty() => {
                Ok(size.unwrap_or(BlockSize::ByLength).cut_around(blocks, std::fs::metadata(file)?.len()))
            }
            (None, Some(size)) => {
                let length = Self::length_to_cut(file, |length| size.in_file_of(length).saturating_add(1))?;
                Ok(length.map(|length| size.cut_around(&[], length)).unwrap_or_default())
            }
            _ => Ok(Vec::new()),
        })
    }

    fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        blocks::parse_split_id(split).map(|(file, _)| file)
    }

    fn size_of(&self, split: &SplitId) -> u64 {
        let (path, bytes) = self.parse(split);
        let length = path.metadata().map_or(0, |file| file.len());
        bytes.map_or(length, |bytes| length.min(bytes.end).saturating_sub(bytes.start))
    }

    fn open(&self, split: &SplitId, position: Option<FilePosition>, context: &StageContext) -> Result<Reader<F>> {
        let (path, bytes) = self.parse(split);
        if is_pipe(path) {
            return PipeReader::open(path, &self.reading, context).map(|pipe| Reader(Kind::Pipe(pipe)));
        }
        let is_shared = context.subtask().count > context.process().count;
        let block = bytes.map(|bytes| Block { bytes, index: self.index_of(path, context), is_shared });
        let mark = position.and_then(|position| position.mark);
        FileReader::open(path, block, &self.reading, mark, context.waker()).map(|file| Reader(Kind::File(file)))
    }
}

/// Where the reading of a file goes on.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct FilePosition {
    mark: Option<Mark>,
}

pub struct Reader<F>(Kind<F>);

enum Kind<F> {
    File(FileReader<F>),
    Pipe(PipeReader<F>),
}

impl<F> Reader<F> {
    fn file(&self) -> Option<&FileReader<F>> {
        if let Kind::File(file) = &self.0 { Some(file) } else { None }
    }
}

impl<F: Format> Reader<F> {
    #[inline(always)]
    fn read_quickly(&mut self) -> Option<F::Record> {
        if let Kind::File(file) = &mut self.0 { file.read_quickly() } else { None }
    }

    #[inline(never)]
    fn read_generally(&mut self) -> Result<Read<F::Record>> {
        match &mut self.0 {
            Kind::File(file) => file.read_generally(),
            Kind::Pipe(pipe) => pipe.read(),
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
        FilePosition { mark: self.file().and_then(FileReader::mark) }
    }

    fn go_on_with(&mut self, split: &SplitId) -> Result<bool> {
        match (&mut self.0, blocks::parse_split_id(split)) {
            (Kind::File(reader), Some((file, bytes))) => reader.go_on_with(Path::new(file), bytes),
            _ => Ok(false),
        }
    }

    // A file is pending only while it works its way to a record.
    fn is_behind(&self) -> bool {
        self.file().is_some()
    }

    fn stop_accepting(&mut self) -> bool {
        match &mut self.0 {
            Kind::Pipe(pipe) => pipe.stop_accepting(),
            _ => false,
        }
    }

    fn reopens_cheaply(&self) -> bool {
        self.file().is_some_and(FileReader::reopens_cheaply)
    }

    fn size_read(&self) -> u64 {
        self.file().map_or(0, FileReader::size_read)
    }
}
