//! Cuts a large file into blocks that workers read side by side. A record belongs to the block in which it starts.

use super::identity::Version;
use millstream_io::source::SplitId;
use std::ops::Range;

/// Small blocks keep the workers close together in event time. Moving to another costs a few system calls.
const SMALLEST_BLOCK_BYTES: u64 = 512 << 10;
const LARGEST_BLOCK_BYTES: u64 = 16 << 20;
/// Checkpoints name every block that has been started, so blocks grow to keep a file within this number.
const MOST_BLOCKS: u64 = 2048;
/// The end of a file's last block, which reads on for as long as the file does.
const OPEN_END: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum BlockSize {
    ByLength,
    Bytes(u64),
}

impl BlockSize {
    pub fn in_file_of(self, length: u64) -> u64 {
        match self {
            BlockSize::ByLength => length.div_ceil(MOST_BLOCKS).clamp(SMALLEST_BLOCK_BYTES, LARGEST_BLOCK_BYTES),
            BlockSize::Bytes(bytes) => bytes,
        }
    }

    /// Cuts a file in a way that depends on no checkpoint, and that its growing does not change.
    pub fn fixed_cut(self, length: u64) -> Vec<Range<u64>> {
        let size = self.in_file_of(u64::MAX);
        (0..length.div_ceil(size).max(1)).map(|index| index * size..(index + 1).saturating_mul(size)).collect()
    }

    /// Keeps the `known` blocks of a file, which are in order, and cuts the `bytes` around them.
    pub fn cut_around(self, known: &[Range<u64>], bytes: Range<u64>) -> Vec<Range<u64>> {
        let Range { mut start, end: length } = bytes;
        let (size, mut blocks) = (self.in_file_of(length), Vec::new());
        for next in known.iter().map(Some).chain([None]) {
            let end = next.map_or(OPEN_END, |next| next.start);
            while start < end && (start < length || next.is_some()) {
                let cut = Some(start.saturating_add(size)).filter(|&cut| cut < end.min(length)).unwrap_or(end);
                blocks.push(std::mem::replace(&mut start, cut)..cut);
            }
            if let Some(next) = next {
                blocks.push(next.clone());
                start = next.end;
            }
        }
        blocks
    }
}

/// The parts of a split's name. Its label is a path, as in `data.csv`, or that of a block, as in `data.csv#bytes=0-1000`
/// and `data.csv#bytes=1000-` for the last.
#[derive(Clone)]
pub struct SplitName<'a> {
    pub path: &'a str,
    pub version: Option<Version>,
    pub block: Option<Range<u64>>,
}

impl SplitName<'_> {
    pub fn of(split: &SplitId) -> SplitName<'_> {
        let (path, block) =
            parse_block(split.label()).map_or((split.label(), None), |(path, bytes)| (path, Some(bytes)));
        SplitName { path, version: split.tag().and_then(Version::parse), block }
    }

    /// The splits of a file, which is read as a whole if it has no `blocks`.
    pub fn all(path: &str, version: Option<Version>, blocks: Vec<Range<u64>>) -> impl Iterator<Item = SplitId> {
        let whole = blocks.is_empty().then_some(None);
        blocks.into_iter().map(Some).chain(whole).map(move |block| SplitName { path, version, block }.id())
    }

    pub fn id(&self) -> SplitId {
        let label = match self.block {
            Some(Range { start: start @ 1.., end: OPEN_END }) => format!("{}#bytes={start}-", self.path),
            Some(Range { start, end }) => format!("{}#bytes={start}-{end}", self.path),
            None => self.path.into(),
        };
        match self.version {
            Some(version) => SplitId::tagged(&version.tag(), &label),
            None => SplitId(label),
        }
    }

    /// Where its records start, unless it has all of the file.
    pub fn bytes(&self) -> Option<Range<u64>> {
        let (start, end) = self.version.map_or((0, None), |version| (version.start, version.end));
        let bytes = self.block.clone().or((start > 0 || end.is_some()).then_some(start..OPEN_END))?;
        Some(bytes.start..bytes.end.min(end.unwrap_or(OPEN_END)))
    }
}

/// Parts the name of a block into that of its file and its bytes.
pub fn parse_block(name: &str) -> Option<(&str, Range<u64>)> {
    let (file, bytes) = name.rsplit_once('#')?;
    let (start, end) = bytes.strip_prefix("bytes=")?.split_once('-')?;
    Some((file, start.parse().ok()?..if end.is_empty() { OPEN_END } else { end.parse().ok()? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_blocks_are_kept_and_the_bytes_around_them_are_cut() {
        let cut = |known: &[Range<u64>], length| BlockSize::Bytes(10).cut_around(known, 0..length);
        assert_eq!(cut(&[], 30), [0..10, 10..20, 20..OPEN_END]);
        assert_eq!(cut(&[0..4, 19..23], 35), [0..4, 4..14, 14..19, 19..23, 23..33, 33..OPEN_END]);
        assert_eq!(cut(&[0..16, 16..32], 20), [0..16, 16..32]);
        assert_eq!(cut(&[0..10, 20..OPEN_END], 90), [0..10, 10..20, 20..OPEN_END]);
    }

    #[test]
    fn blocks_grow_with_the_file() {
        let sizes = [1, 1 << 30, 4 << 30, 1 << 40].map(|length| BlockSize::ByLength.in_file_of(length));
        assert_eq!(sizes, [SMALLEST_BLOCK_BYTES, SMALLEST_BLOCK_BYTES, 2 << 20, 16 << 20]);
    }
}
