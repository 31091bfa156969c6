//! Reads the text of an object in S3, or one block of it.
//!
//! Another thread reads the header and finds the first record, which may take several requests. From then on it only
//! fetches and unpacks bytes, and the worker makes records of them.

use super::block_index::BlockIndex;
use super::input::{BLOCK_BYTES, Mark};
use super::objects::{Feed, Opened, Piece, Producer, RangeReader};
use super::reader::{CHEAP_TO_UNPACK, cut_or_replaced};
use super::records::{Fault, Next, ReadOptions, Records};
use super::transport::{Packing, READ_PAST_BYTES, Transport};
use crate::formats::Format;
use crate::permanent;
use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};
use millstream_core::{BoxError, Result};
use millstream_io::source::Read;
use millstream_runtime::StageContext;
use std::io::{self, BufRead, Read as _};
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

/// A request costs as much time as some megabytes do, so blocks are larger than those of a local file.
pub const SMALLEST_BLOCK_BYTES: u64 = 8 << 20;

enum Fetched<F> {
    /// They are at the first record, and take their further bytes from the channel. The flag says that they are plain.
    Start(Box<Records<F>>, Sender<Vec<u8>>, bool),
    /// The flag says that more of the block follows.
    Chunk(Vec<u8>, bool),
}

struct Download<F> {
    read_options: ReadOptions<F>,
    block: Range<u64>,
    index: Arc<BlockIndex>,
    mark: Option<Mark>,
    /// What errors call the text.
    name: String,
    /// None until the first record has been found.
    rest: Option<Box<dyn Transport>>,
    /// The offsets in `rest` that are wanted and not yet fetched.
    unfetched: Range<u64>,
    chunk_bytes: u64,
    /// It waits until the records before it have been read.
    failure: Option<BoxError>,
}

impl<F: Format> Download<F> {
    fn start(&mut self, opened: &Arc<Opened>) -> Result<Fetched<F>, Box<Fault>> {
        let mut stored = RangeReader::new(Arc::clone(opened), 0..self.block.end, 1);
        let start = stored.fill_buf()?;
        let transport: Box<dyn Transport> = match Packing::of(&start[..start.len().min(8)], F::IS_TEXT) {
            Packing::Plain => Box::new(stored),
            packing => Box::new(packing.unpack(stored, F::IS_TEXT)?),
        };
        let mut records = Records::new(&self.read_options, transport);
        records.read_header()?;
        let follows_another = records.enter_block(&self.block);
        match self.mark {
            Some(mark) if !records.resume(mark)? => {
                return Err(Box::new(Fault::Stream { line: 1, cause: cut_or_replaced("it", mark) }));
            }
            None if follows_another => while !records.approach(self.block.start, &self.index)? {},
            _ => records.note_row_start(&self.index),
        }
        let ((sender, chunks), input) = (unbounded(), &mut records.input);
        let is_plain = input.is_plain();
        self.unfetched = input.offset + input.unread().len() as u64..records.until;
        self.rest = Some(input.replace_transport(Box::new(Chunks { chunks, current: io::Cursor::default() })));
        Ok(Fetched::Start(Box::new(records), sender, is_plain))
    }
}

impl<F: Format> Producer for Download<F> {
    type Item = Fetched<F>;

    fn produce(&mut self, opened: &Arc<Opened>) -> Result<Option<Fetched<F>>> {
        let Some(rest) = &mut self.rest else {
            return self.start(opened).map(Some).map_err(|fault| fault.in_file(&self.name, 0));
        };
        self.failure.take().map_or(Ok(()), Err)?;
        self.chunk_bytes = (self.chunk_bytes * 8).min(opened.read_sizes().1);
        let wanted = self.unfetched.end.abs_diff(self.unfetched.start).saturating_add(READ_PAST_BYTES);
        let mut chunk = Vec::with_capacity(self.chunk_bytes.min(wanted) as usize);
        let read = rest.take(self.chunk_bytes.min(wanted)).read_to_end(&mut chunk);
        self.unfetched.start += chunk.len() as u64;
        let damage =
            |error| permanent(format!("{}, after {} bytes: {error}", opened.object.address, self.unfetched.start));
        self.failure = read.err().map(damage);
        if chunk.is_empty() {
            return self.failure.take().map_or(Ok(None), Err);
        }
        Ok(Some(Fetched::Chunk(chunk, !self.unfetched.is_empty())))
    }
}

/// It holds one chunk at a time, since the reader asks for another only once this has none.
struct Chunks {
    chunks: Receiver<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
}

impl io::Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty() {
            self.current = io::Cursor::default();
            match self.chunks.try_recv() {
                Ok(chunk) => self.current = io::Cursor::new(chunk),
                Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => {}
            }
        }
        self.current.read(buffer)
    }
}

impl Transport for Chunks {}

pub struct ObjectReader<F: Format> {
    feed: Feed<Download<F>>,
    name: String,
    start: u64,
    /// Where reading resumes, until there are `records`.
    mark: Option<Mark>,
    records: Option<Box<Records<F>>>,
    /// It is dropped at the end of the object.
    chunks: Option<Sender<Vec<u8>>>,
    is_plain: bool,
}

impl<F: Format> ObjectReader<F> {
    pub fn open(
        (opened, piece): (Opened, &Piece),
        index: Arc<BlockIndex>,
        read_options: &ReadOptions<F>,
        mark: Option<Mark>,
        context: &StageContext,
    ) -> Self {
        let (start, address) = (piece.index * piece.size(), &piece.object.address);
        let block = start..if piece.index + 1 == piece.count { u64::MAX } else { start + piece.size() };
        // Counting the lines before a block would mean fetching them.
        let name = if start == 0 { address.clone() } else { format!("{address} (the block from byte {start})") };
        let download = Download {
            read_options: read_options.clone(),
            block,
            index,
            mark,
            name: name.clone(),
            rest: None,
            unfetched: 0..0,
            chunk_bytes: BLOCK_BYTES as u64,
            failure: None,
        };
        let feed = Feed::new(opened, download, context);
        ObjectReader { feed, name, start, mark, records: None, chunks: None, is_plain: true }
    }

    /// None until the first record has been found.
    #[inline(always)]
    pub fn located_records(&mut self) -> Option<&mut Records<F>> {
        self.records.as_deref_mut()
    }

    pub fn read_generally(&mut self) -> Result<Read<F::Record>> {
        loop {
            if let Some(records) = &mut self.records {
                let next = records.next_generally();
                records.give_warnings(&self.name, 0, &self.feed.context);
                match next.map_err(|fault| fault.in_file(&self.name, 0))? {
                    Next::Record(record) => return Ok(Read::Record(record)),
                    Next::End => return Ok(Read::End),
                    Next::Busy => {
                        self.feed.context.waker().wake_by_ref();
                        return Ok(Read::Pending);
                    }
                    Next::Pending => {}
                }
            }
            match self.feed.poll()? {
                Poll::Pending => return Ok(Read::Pending),
                Poll::Ready(None) => self.chunks = None,
                Poll::Ready(Some(Fetched::Start(records, chunks, is_plain))) => {
                    (self.records, self.chunks, self.is_plain) = (Some(records), Some(chunks), is_plain);
                }
                Poll::Ready(Some(Fetched::Chunk(chunk, more_follows))) => {
                    self.chunks.as_ref().map(|chunks| chunks.send(chunk)).transpose()?;
                    if more_follows {
                        self.feed.prefetch()?;
                    }
                }
            }
        }
    }

    pub fn mark(&self) -> Option<Mark> {
        self.records.as_ref().map(|records| records.input.mark()).or(self.mark)
    }

    pub fn reopens_cheaply(&self) -> bool {
        self.is_plain || self.size_read() < CHEAP_TO_UNPACK
    }

    /// For a packed object it counts the unpacked bytes, so its progress runs ahead.
    pub fn size_read(&self) -> u64 {
        self.records.as_ref().map_or(0, |records| records.input.offset.saturating_sub(self.start))
    }
}
