//! Cuts a large file into blocks that workers read side by side. A record belongs to the block in which it starts.

use millstream_runtime::source::SplitId;
use std::collections::HashMap;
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

    /// Keeps the `known` blocks of a file, which are in order, and cuts the bytes around them.
    pub fn cut_around(self, known: &[Range<u64>], length: u64) -> Vec<Range<u64>> {
        let (size, mut blocks, mut start) = (self.in_file_of(length), Vec::new(), 0);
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

/// Names a block as in `data.csv#bytes=0-1000`, or `data.csv#bytes=1000-` if it is the last.
pub fn split_id(file: &str, bytes: Range<u64>) -> SplitId {
    match bytes {
        Range { start: start @ 1.., end: OPEN_END } => SplitId(format!("{file}#bytes={start}-")),
        Range { start, end } => SplitId(format!("{file}#bytes={start}-{end}")),
    }
}

pub fn parse_split_id(split: &SplitId) -> Option<(&str, Range<u64>)> {
    let (file, bytes) = split.0.rsplit_once('#')?;
    let (start, end) = bytes.strip_prefix("bytes=")?.split_once('-')?;
    Some((file, start.parse().ok()?..if end.is_empty() { OPEN_END } else { end.parse().ok()? }))
}

/// The blocks that some splits name, in order for each file. A file that is named as a whole has none.
pub fn by_file(splits: &[SplitId]) -> HashMap<&str, Vec<Range<u64>>> {
    let mut files = HashMap::<_, Vec<_>>::new();
    for split in splits {
        let (file, bytes) = parse_split_id(split).map_or((&*split.0, None), |(file, bytes)| (file, Some(bytes)));
        files.entry(file).or_default().extend(bytes);
    }
    files.values_mut().for_each(|blocks| blocks.sort_by_key(|block| block.start));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_blocks_are_kept_and_the_bytes_around_them_are_cut() {
        let cut = |known: &[Range<u64>], length| BlockSize::Bytes(10).cut_around(known, length);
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
