//! The source of files: its options, and how paths become splits.

use super::block_index::BlockIndex;
use super::blocks::{self, BlockSize, SplitName};
use super::identity::{self, Digests, Located, Version};
use super::input::Mark;
use super::paths::{Roots, is_pipe, list_files, list_present, utf8_name};
use super::reader::{self, Block, FileReader, is_within_line};
use super::records::ReadOptions;
use super::split_reader::{FilePosition, Kind, Reader};
use super::stdin::PipeReader;
use super::transport::Packing;
use super::{Paths, address};
#[cfg(feature = "s3")]
use super::{
    address::s3_address,
    object_reader::{ObjectReader, SMALLEST_BLOCK_BYTES},
    objects::{Objects, Piece},
};
use crate::formats::Format;
use crate::{lock, permanent};
use millstream_core::plan::{Placement, SourceProperties};
use millstream_core::time::seconds;
use millstream_core::{Result, Span};
use millstream_io::source::{ListContext, SavedSplit, Source, SplitId};
use millstream_runtime::StageContext;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Files, folders and patterns to read to their ends.
///
/// A folder stands for all files below it, other than those whose names start with `.` or `_`. `-` stands for standard
/// input. With the feature `s3`, a path may be an address such as `s3://bucket/folder`.
#[derive(Clone)]
pub struct Files<F> {
    pub(super) paths: Vec<PathBuf>,
    /// The paths that are not in S3.
    local: Vec<PathBuf>,
    #[cfg(feature = "s3")]
    objects: Objects,
    pub(super) read_options: ReadOptions<F>,
    block_size: Option<BlockSize>,
    watches_every: Option<Span>,
    digests: Arc<Digests>,
}

impl<F: Format> Files<F> {
    /// Reads `paths` in a format of your choice.
    pub fn new(paths: impl Paths, format: F) -> Self {
        let paths = paths.to_paths();
        #[cfg(feature = "s3")]
        let (remote, local) = paths.iter().cloned().partition(|path| s3_address(path).is_some());
        #[cfg(not(feature = "s3"))]
        let local = paths.clone();
        Files {
            paths,
            local,
            #[cfg(feature = "s3")]
            objects: Objects::new(remote),
            read_options: ReadOptions::new(format),
            block_size: None,
            watches_every: None,
            digests: Arc::default(),
        }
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

    /// Never ends, and looks each second for new files, each of which is read once to its end. They should be complete
    /// when they get their names; for files that grow, see [`follow`](Files::follow).
    pub fn watch(self) -> Self {
        self.watch_every(seconds(1))
    }

    /// Like [`watch`](Files::watch), at another interval.
    pub fn watch_every(mut self, interval: Span) -> Self {
        #[cfg(feature = "s3")]
        {
            self.objects.watches_every = Some(interval);
        }
        self.watches_every = Some(interval);
        self
    }

    s3_setting!(objects.buckets);

    pub(super) fn with_format(mut self, change: impl FnOnce(F) -> F) -> Self {
        self.read_options.format = change(self.read_options.format);
        self
    }

    pub(super) fn describe(&self) -> String {
        address::describe(F::NAME, &self.paths)
    }

    /// The pipes and the files. A path may have none left if one of the `known` splits was there.
    fn list<'a>(&self, known: impl Iterator<Item = &'a SplitId>) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let files = match self.watches_every {
            _ if self.local.is_empty() && !self.paths.is_empty() => Vec::new(),
            Some(interval) => {
                interval.require_positive("the interval of `watch_every`").map_err(permanent)?;
                list_present(&self.local)?
            }
            None => {
                let files = list_files(&self.local, &Vec::from_iter(known.map(|split| SplitName::of(split).path)))?;
                let mut seen = HashSet::new();
                if let Some(twice) = files.iter().find(|&file| !seen.insert(file)) {
                    return Err(permanent(format!("`{}` is among the inputs twice", twice.display())));
                }
                files
            }
        };
        let pipes = HashSet::<_>::from_iter(self.paths.iter().filter(|path| is_pipe(path)));
        Ok(files.into_iter().partition(|file| pipes.contains(file)))
    }

    fn local_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        if !context.is_remembered() {
            return self.list_by_path(|size, file, length| Self::cut(size, file, 0..length));
        }
        let (pipes, files) = self.list(context.known().iter())?;
        let cut = |file: &str, bytes| self.block_size.map_or(Ok(Vec::new()), |size| Self::cut(size, file, bytes));
        let options = (self.watches_every.is_some(), self.block_size);
        Ok([names_of(&pipes)?, identity::splits_of(&self.digests.of(files)?, context, options, cut)?].concat())
    }

    #[cfg(feature = "s3")]
    fn remote_splits(&self, context: Option<ListContext<'_>>) -> Result<Vec<SplitId>> {
        if self.objects.paths.is_empty() {
            return Ok(Vec::new());
        }
        self.objects.splits(context, |object| {
            Ok(object.length.div_ceil(match self.block_size {
                None => u64::MAX,
                Some(BlockSize::Bytes(bytes)) => bytes,
                Some(size) => size.in_file_of(object.length).max(SMALLEST_BLOCK_BYTES),
            }))
        })
    }

    #[cfg(not(feature = "s3"))]
    fn remote_splits(&self, _: Option<ListContext<'_>>) -> Result<Vec<SplitId>> {
        Ok(Vec::new())
    }

    /// Lists each file by its path, as the blocks that `cut` gives for its length, or as a whole if it gives none.
    fn list_by_path(&self, cut: impl Fn(BlockSize, &str, u64) -> Result<Vec<Range<u64>>>) -> Result<Vec<SplitId>> {
        let (pipes, files) = self.list(std::iter::empty())?;
        let mut splits = names_of(&pipes)?;
        for file in files {
            let name = utf8_name(&file)?;
            let blocks = self.block_size.and_then(|size| Some(cut(size, name, file.metadata().ok()?.len())));
            splits.extend(SplitName::all(name, None, blocks.transpose()?.unwrap_or_default()));
        }
        Ok(splits)
    }

    /// The blocks of some bytes of `file`, or none if they are few or must be read from its start.
    fn cut(size: BlockSize, file: &str, bytes: Range<u64>) -> Result<Vec<Range<u64>>> {
        let is_large = bytes.end - bytes.start > size.in_file_of(bytes.end);
        Ok(if is_large && Self::is_plain(file)? { size.cut_around(&[], bytes) } else { Vec::new() })
    }

    /// A file that has just gone is left to its reader.
    fn is_plain(file: &str) -> Result<bool> {
        match File::open(file).and_then(|file| Packing::of_file(&file, F::IS_TEXT)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            packing => Ok(packing.map_err(super::cannot("read", Path::new(file)))? == Packing::Plain),
        }
    }

    fn index_of(&self, file: &str, context: &StageContext) -> Arc<BlockIndex> {
        let indexes = context.shared::<Indexes>();
        let mut indexes = lock(&indexes.0);
        if self.watches_every.is_some() && indexes.len() == indexes.capacity() {
            indexes.retain(|_, index| Arc::strong_count(index) > 1);
        }
        Arc::clone(indexes.entry(file.to_owned()).or_default())
    }

    /// A checkpoint may name blocks that this source would not cut, and a file may have a name like that of a block.
    fn parse<'a>(&self, split: &'a SplitId) -> SplitName<'a> {
        let name = SplitName::of(split);
        let is_whole = name.block.is_some() && self.block_size.is_none() && Path::new(split.label()).exists();
        if is_whole { SplitName { path: split.label(), block: None, ..name } } else { name }
    }

    /// Finds and opens the file of a split. Gives none for a watched one that was replaced before any of it was read.
    fn find(
        &self,
        name: &SplitName<'_>,
        mark: Option<Mark>,
        context: &StageContext,
    ) -> Result<Option<(PathBuf, File)>> {
        let path = Path::new(name.path);
        let Some(version) = &name.version else { return Ok(Some((path.into(), reader::open_file(path)?))) };
        match identity::locate(path, version, &self.local, context)? {
            Located::At(path, file) => Ok(Some((path, file))),
            // Nothing else will read what has taken its place, and a mark shows whether that can be read on.
            Located::Replaced(file) if self.watches_every.is_none() || mark.is_some() => Ok(Some((path.into(), file))),
            Located::Replaced(_) if name.block.is_none() => {
                context.warn(format_args!("{} was replaced or cut before it had been read", name.path));
                Ok(None)
            }
            Located::Replaced(_) => Err(permanent(format!("{} was replaced or cut while it was read", name.path))),
            Located::Gone => Err(reader::deleted(path)),
        }
    }
}

fn is_remote(split: &SplitId) -> bool {
    split.label().starts_with(address::S3)
}

fn names_of(pipes: &[PathBuf]) -> Result<Vec<SplitId>> {
    pipes.iter().map(|pipe| Ok(SplitId(utf8_name(pipe)?.into()))).collect()
}

/// The indexes of the files that this process reads in blocks, by the names of their sequences.
#[derive(Default)]
struct Indexes(Mutex<HashMap<String, Arc<BlockIndex>>>);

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
        let local = self.list_by_path(|size, file, length| {
            Ok(if Self::is_plain(file)? { size.fixed_cut(length) } else { Vec::new() })
        })?;
        Ok([local, self.remote_splits(None)?].concat())
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        let known = Vec::from_iter(context.known().iter().filter(|split| !is_remote(split)).cloned());
        Ok([self.local_splits(context.with_known(&known))?, self.remote_splits(Some(context))?].concat())
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<FilePosition>],
        context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<FilePosition>>>> {
        let (remote, saved): (Vec<_>, Vec<_>) = saved.iter().cloned().partition(|split| is_remote(&split.id));
        #[cfg(feature = "s3")]
        let remote = if remote.is_empty() { remote } else { self.objects.relocate(&remote)? };
        let (pipes, files) = self.list(saved.iter().map(|split| &split.id))?;
        let pipes = names_of(&pipes)?;
        let (pipes, saved): (Vec<_>, Vec<_>) = saved.into_iter().partition(|split| pipes.contains(&split.id));
        let options = (self.watches_every.is_some(), &Roots::of(&self.local));
        let fits = |file: &Path, mark| reader::fits(file, &self.read_options, mark);
        let local = identity::relocate(&saved, &self.digests.of(files)?, options, fits, context)?;
        Ok(Some([pipes, local, remote].concat()))
    }

    fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        #[cfg(feature = "s3")]
        if is_remote(split) {
            return Piece::sequence_of(split);
        }
        blocks::parse_block(&split.0).map(|(file, _)| file)
    }

    /// The versions of a file that is read as a whole have one home, so they are read in order.
    fn home_of(&self, split: &SplitId) -> u64 {
        SplitId(split.label().into()).stable_hash()
    }

    fn size_of(&self, split: &SplitId) -> u64 {
        #[cfg(feature = "s3")]
        if is_remote(split) {
            return Piece::of(split).map_or(0, |piece| piece.size());
        }
        let name = self.parse(split);
        let length = Path::new(name.path).metadata().map_or(0, |file| file.len());
        name.bytes().map_or(length, |bytes| length.min(bytes.end).saturating_sub(bytes.start))
    }

    fn open(&self, split: &SplitId, position: Option<FilePosition>, context: &StageContext) -> Result<Reader<F>> {
        let mark = position.and_then(|position| position.mark);
        let index = || self.sequence_of(split).map_or_else(Arc::default, |file| self.index_of(file, context));
        #[cfg(feature = "s3")]
        if is_remote(split) {
            let piece = Piece::require(split)?;
            let opened = self.objects.open(&piece.object)?;
            let reader = ObjectReader::open((opened, &piece), index(), &self.read_options, mark, context);
            return Ok(Reader(Kind::Object(Box::new(reader))));
        }
        let name = self.parse(split);
        if name.version.is_none() && is_pipe(Path::new(name.path)) {
            return PipeReader::open(Path::new(name.path), &self.read_options, context)
                .map(|pipe| Reader(Kind::Pipe(pipe)));
        }
        let Some((path, file)) = self.find(&name, mark, context)? else { return Ok(Reader(Kind::Lost)) };
        let is_shared = context.subtask().count > context.process().count;
        let block = name.bytes().map(|bytes| Block { bytes, index: index(), is_shared });
        let start = block.as_ref().map(|block| block.bytes.start);
        let grown_from =
            name.version.map(|Version { start, .. }| start).filter(|&from| from > 0 && Some(from) == start);
        let grown_from = grown_from.filter(|_| position.is_none());
        let is_cut =
            grown_from.map_or(Ok(false), |from| is_within_line(&file, from)).map_err(super::cannot("read", &path))?;
        let reader = FileReader::open((&path, file), block, &self.read_options, mark, context)?;
        if let Some(from) = grown_from.filter(|_| is_cut || !reader.can_be_cut()) {
            let risk = match reader.can_be_cut() {
                true => "which was within a line, so that line may have been read cut short",
                false => "and cannot be read from its middle, so the rest may not have been read",
            };
            let help = "write it under a name that starts with `.`, and then rename it";
            context.warn(format_args!("{} grew after it was found with {from} bytes, {risk}; {help}", path.display()));
        }
        Ok(Reader(Kind::File(reader)))
    }
}
