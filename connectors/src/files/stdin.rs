//! A source that reads standard input, on a thread of its own.

use super::input::BLOCK_BYTES;
use super::records::{Next, Reading, Records};
use super::transport::{Transport, peek};
use crate::formats::Format;
use crate::permanent;
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use millstream_runtime::source::{Placement, Read, Source, SourceProperties, SplitId, SplitReader};
use millstream_runtime::{Result, StageContext};
use std::fs::File;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

/// Reads standard input to its end. It cannot replay, so only one run of one source can read it.
/// In a cluster, it is that of process 0.
pub fn stdin<F: Format>(format: F) -> Stdin<F> {
    Stdin(Reading::new(format))
}

/// See [`stdin`].
pub struct Stdin<F>(Reading<F>);

impl<F> Stdin<F> {
    /// Sets the size above which a record is refused. It is 16 MiB by default.
    pub fn max_record_bytes(self, max_record_bytes: usize) -> Self {
        Stdin(Reading { max_record_bytes, ..self.0 })
    }
}

impl<F: Format> Source for Stdin<F> {
    type Record = F::Record;
    type Reader = PipeReader<F>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new(format!("{} from standard input", F::NAME)).bounded(true).placed(Placement::FirstProcess)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok(vec![SplitId("-".into())])
    }

    fn open(&self, _: &SplitId, _: Option<()>, context: &StageContext) -> Result<PipeReader<F>> {
        PipeReader::open(Path::new("-"), &self.0, context)
    }
}

/// Reads standard input or a named pipe.
pub struct PipeReader<F> {
    name: String,
    records: Records<F>,
    waker: Waker,
}

impl<F: Format> PipeReader<F> {
    /// `-` stands for standard input.
    pub(super) fn open(path: &Path, reading: &Reading<F>, context: &StageContext) -> Result<Self> {
        static IS_STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
        let path = (path != "-").then(|| path.to_owned());
        if path.is_none() && IS_STDIN_TAKEN.swap(true, Ordering::Relaxed) {
            return Err(permanent(
                "standard input was read before a restart or by another source, and cannot replay".into(),
            ));
        }
        let name = path.as_ref().map_or("standard input".into(), |path| path.display().to_string());
        let ((sender, blocks), waker) = (bounded(4), context.waker().clone());
        // The thread is never joined: a job that is cancelled must not wait for a silent pipe.
        std::thread::Builder::new().name("millstream-pipe".into()).spawn(move || {
            if let Err(error) = pump(path, F::IS_TEXT, &sender, &waker) {
                let _ = sender.send(Err(error));
            }
            drop(sender);
            waker.wake();
        })?;
        let records = Records::new(reading, Box::new(Blocks { blocks, current: io::Cursor::default() }));
        Ok(PipeReader { name, records, waker: context.waker().clone() })
    }
}

fn pump(path: Option<PathBuf>, is_text: bool, blocks: &Sender<io::Result<Vec<u8>>>, waker: &Waker) -> io::Result<()> {
    let stored: Box<dyn io::Read + Send> = match path {
        Some(path) => Box::new(io::BufReader::with_capacity(BLOCK_BYTES, File::open(path)?)),
        None => Box::new(io::stdin()),
    };
    let (packing, stored) = peek(stored, is_text)?;
    let (mut stream, mut block) = (packing.unpack(stored, is_text)?, vec![0; BLOCK_BYTES]);
    loop {
        match stream.read(&mut block) {
            Ok(count) if count == 0 || blocks.send(Ok(block[..count].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => waker.wake_by_ref(),
        }
    }
}

struct Blocks {
    blocks: Receiver<io::Result<Vec<u8>>>,
    current: io::Cursor<Vec<u8>>,
}

impl io::Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = match self.blocks.try_recv() {
                Ok(block) => io::Cursor::new(block?),
                Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        self.current.read(buffer)
    }
}

impl Transport for Blocks {}

impl<F: Format> SplitReader for PipeReader<F> {
    type Record = F::Record;
    type Position = ();

    fn read(&mut self) -> Result<Read<F::Record>> {
        Ok(match self.records.next().map_err(|fault| fault.in_file(&self.name, 0))? {
            Next::Record(record) => Read::Record(record),
            Next::End => Read::End,
            Next::Pending => Read::Pending,
            Next::Busy => {
                self.waker.wake_by_ref();
                Read::Pending
            }
        })
    }

    fn position(&self) {}

    fn reopens_cheaply(&self) -> bool {
        false
    }
}
