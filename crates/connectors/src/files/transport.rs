//! From the bytes as they are stored to the bytes that a format reads: decompressed, and UTF-8 in place of UTF-16.

use crate::formats::guess_utf16;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Bytes to read. [`io::ErrorKind::WouldBlock`] says that there are none for now.
pub trait Transport: Read + Send {
    /// Whether its offsets are those of a file, so that it can [`jump`](Transport::jump).
    fn is_plain(&self) -> bool {
        false
    }

    fn jump(&mut self, _offset: u64) -> io::Result<()> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

impl Transport for Box<dyn Read + Send> {}

/// A read that reaches the end of a block takes so many bytes more, which most often finish its last record.
pub const READ_PAST_BYTES: u64 = 2048;

/// The most that `zstd --long` writes. A frame takes only as much memory as its own window.
#[cfg(feature = "compression")]
const ZSTD_WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };

/// A file that is neither compressed nor UTF-16.
pub struct PlainFile {
    file: File,
    offset: u64,
    /// Its reader wants little after this offset.
    wanted_until: Arc<AtomicU64>,
}

impl PlainFile {
    /// `file` is at its start.
    pub fn new(file: File, wanted_until: Arc<AtomicU64>) -> PlainFile {
        PlainFile { file, offset: 0, wanted_until }
    }
}

impl Read for PlainFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Past the end, reads double, so that a long record takes few.
        let most = self.wanted_until.load(Relaxed).abs_diff(self.offset).saturating_add(READ_PAST_BYTES);
        let length = most.min(buffer.len() as u64) as usize;
        self.file.read(&mut buffer[..length]).inspect(|&count| self.offset += count as u64)
    }
}

impl Transport for PlainFile {
    fn is_plain(&self) -> bool {
        true
    }

    fn jump(&mut self, offset: u64) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset)).map(|offset| self.offset = offset)
    }
}

/// Counts the stored bytes that have been read.
pub struct Counted<R>(pub R, pub Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}

/// What the first bytes of a stream show it to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Gzip,
    Zstd,
    Utf16 {
        is_big_endian: bool,
    },
    /// Text after zeros, as a writer leaves who goes on at the old offset of a file that has been truncated.
    AfterHole,
    Unreadable(&'static str),
}

impl Packing {
    pub fn of(start: &[u8], is_text: bool) -> Packing {
        match start {
            [0x1F, 0x8B, ..] => Packing::Gzip,
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Packing::Zstd,
            _ if !is_text => Packing::Plain,
            [b'P', b'K', 3, 4, ..] => {
                Packing::Unreadable("it is a zip archive or a workbook; unpack it, or save it as CSV")
            }
            [0xD0, 0xCF, 0x11, 0xE0, ..] => Packing::Unreadable("it is a workbook; save it as CSV"),
            [0xFD, b'7', b'z', b'X', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [4, 0x22, 0x4D, 0x18, ..] => {
                Packing::Unreadable("it is compressed with neither gzip nor zstd; unpack it first")
            }
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                Packing::Unreadable("it is a Parquet file; read it with `files::parquet`")
            }
            [0, 0, 0, 0, ..] => Packing::AfterHole,
            [0, 0, ..] | [_, _, 0, 0, ..] => Packing::Unreadable("it is UTF-32 or binary; save it as UTF-8"),
            _ => guess_utf16(start).map_or(Packing::Plain, |is_big_endian| Packing::Utf16 { is_big_endian }),
        }
    }

    /// Looks at the start of `file`, and rewinds it.
    pub fn of_file(mut file: &File, is_text: bool) -> io::Result<Packing> {
        let mut start = Vec::new();
        file.rewind()?;
        file.take(8).read_to_end(&mut start)?;
        file.rewind()?;
        Ok(Packing::of(&start, is_text))
    }

    pub fn is_compressed(self) -> bool {
        matches!(self, Packing::Gzip | Packing::Zstd)
    }

    /// Undoes this packing of `stored`, and any within it.
    pub fn unpack(self, stored: impl Read + Send + 'static, is_text: bool) -> io::Result<Box<dyn Read + Send>> {
        self.unpack_within(Box::new(stored), is_text, 0)
    }

    fn unpack_within(
        self,
        stored: Box<dyn Read + Send>,
        is_text: bool,
        depth: usize,
    ) -> io::Result<Box<dyn Read + Send>> {
        let refusal = |cause: &str| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        let _ = (is_text, depth);
        match self {
            Packing::Plain => Ok(stored),
            Packing::AfterHole => Ok(Box::new(super::hole::AfterHole::new(stored))),
            Packing::Unreadable(cause) => refusal(cause),
            #[cfg(feature = "compression")]
            Packing::Gzip | Packing::Zstd => {
                let unpacked: Box<dyn Read + Send> = match self {
                    _ if depth > 2 => return refusal("it is compressed over and over"),
                    Packing::Gzip => Box::new(Explained(super::gzip::Members::new(stored), "gzip")),
                    _ => {
                        let mut decoder = zstd::Decoder::new(stored)?;
                        decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                        Box::new(Explained(decoder, "zstd"))
                    }
                };
                let (packing, unpacked) = peek(unpacked, is_text)?;
                packing.unpack_within(Box::new(unpacked), is_text, depth + 1)
            }
            #[cfg(not(feature = "compression"))]
            Packing::Gzip | Packing::Zstd => refusal("it is compressed, which needs the feature `compression`"),
            #[cfg(feature = "encodings")]
            Packing::Utf16 { is_big_endian } => Ok(Box::new(super::utf16::Utf16::new(stored, is_big_endian))),
            #[cfg(not(feature = "encodings"))]
            Packing::Utf16 { .. } => refusal("it is UTF-16, which needs the feature `encodings`"),
        }
    }
}

/// Finds the packing of a stream that cannot be rewound. It waits for no more than a line.
pub fn peek<R: Read>(mut stream: R, is_text: bool) -> io::Result<(Packing, impl Read + use<R>)> {
    let mut start = Vec::new();
    while start.len() < 8 && !start.ends_with(b"\n") && stream.by_ref().take(1).read_to_end(&mut start)? > 0 {}
    Ok((Packing::of(&start, is_text), io::Cursor::new(start).chain(stream)))
}

/// Says in a decompressor's errors what they are about.
#[cfg(feature = "compression")]
struct Explained<R>(R, &'static str);

#[cfg(feature = "compression")]
impl<R: Read> Read for Explained<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            _ if error.raw_os_error().is_some() => error,
            kind @ io::ErrorKind::UnexpectedEof => io::Error::new(kind, format!("the {} data is cut short", self.1)),
            _ => io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the {} data is cut short or damaged: {error}", self.1),
            ),
        })
    }
}
