//! A source that reads standard input, on a thread of its own.

use super::input::BLOCK_BYTES;
use super::pipe::{Pipe, Stopper};
use super::records::{Fault, Next, ReadOptions, Records};
use super::transport::{Packing, Transport, peek};
use crate::formats::Format;
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use millstream_core::plan::{Placement, SourceProperties};
use millstream_core::{CannotReplay, Permanent, Result};
use millstream_io::source::{Read, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use std::io::{self, Read as _};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

/// Reads standard input to its end. It cannot replay, so only one run of one source can read it.
/// A job that is stopped or drained reads on to the end of a line, and handles all that it has taken.
/// In a cluster, it is that of process 0.
pub fn stdin<F: Format>(format: F) -> Stdin<F> {
    Stdin(ReadOptions::new(format))
}

/// See [`stdin`].
pub struct Stdin<F>(ReadOptions<F>);

impl<F> Stdin<F> {
    /// Sets the size above which a record is refused. It is 16 MiB by default.
    pub fn max_record_bytes(self, max_record_bytes: usize) -> Self {
        Stdin(ReadOptions { max_record_bytes, ..self.0 })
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
    stopper: Stopper,
    /// Tells whether the thread has sent more, or has ended.
    blocks: Receiver<Block>,
    /// The last read found no whole record.
    is_dry: bool,
    /// The job is stopping, and no record is left.
    is_exhausted: bool,
    thread: Arc<Thread>,
    context: StageContext,
}

type Block = io::Result<Vec<u8>>;

/// What the reader knows of its thread.
#[derive(Default)]
struct Thread {
    has_ended: AtomicBool,
    /// It unpacks the input, and so holds bytes that it cannot hand on.
    unpacks: AtomicBool,
}

impl<F: Format> PipeReader<F> {
    /// `-` stands for standard input.
    pub(super) fn open(path: &Path, read_options: &ReadOptions<F>, context: &StageContext) -> Result<Self> {
        static IS_STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
        let path = (path != "-").then(|| path.to_owned());
        if path.is_none() && IS_STDIN_TAKEN.swap(true, Ordering::Relaxed) {
            let cause =
                CannotReplay("standard input was read before a restart or by another source, and cannot replay");
            return Err(Permanent(cause.into()).into());
        }
        let name = path.as_ref().map_or("standard input".into(), |path| path.display().to_string());
        let ((sender, blocks), stopper, thread) = (bounded(4), Stopper::default(), Arc::<Thread>::default());
        let (waker, own_stopper, own_thread) = (context.waker().clone(), stopper.clone(), Arc::clone(&thread));
        // The thread is never joined: a job that is cancelled must not wait for a silent pipe.
        std::thread::Builder::new().name("millstream-pipe".into()).spawn(move || {
            let pipe = Pipe::open(path.as_deref(), own_stopper.clone());
            let pumped = pipe.and_then(|pipe| pump(pipe, F::IS_TEXT, &own_thread, &sender, &waker));
            if let Some(error) = pumped.err().filter(|_| !own_stopper.has_stopped()) {
                let _ = sender.send(Err(error));
            }
            drop(sender);
            own_thread.has_ended.store(true, Ordering::Release);
            waker.wake();
        })?;
        let transport = Blocks { blocks: blocks.clone(), current: io::Cursor::default(), stopper: stopper.clone() };
        let (records, context) = (Records::new(read_options, Box::new(transport)), context.clone());
        Ok(PipeReader { name, records, stopper, blocks, is_dry: false, is_exhausted: false, thread, context })
    }

    /// Ends the reading of a job that is stopping, and says what it could not make a record of.
    #[cold]
    fn exhaust(&mut self, bytes_left: usize) {
        if std::mem::replace(&mut self.is_exhausted, true) {
            return;
        }
        let name = &self.name;
        if self.stopper.has_stopped() && self.thread.unpacks.load(Ordering::Relaxed) {
            self.context.warn(format_args!("the job stops in the middle of {name}, whose rest cannot be unpacked"));
        } else if bytes_left > 0 {
            let lost =
                format_args!("the job stops in the middle of a record of {name}, and drops its {bytes_left} bytes");
            self.context.warn(lost);
        }
    }
}

impl<F> Drop for PipeReader<F> {
    fn drop(&mut self) {
        self.stopper.stop();
    }
}

fn pump(pipe: Pipe, is_text: bool, thread: &Thread, blocks: &Sender<Block>, waker: &Waker) -> io::Result<()> {
    let (packing, stored) = peek(io::BufReader::with_capacity(BLOCK_BYTES, pipe), is_text)?;
    thread.unpacks.store(packing != Packing::Plain, Ordering::Relaxed);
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
    blocks: Receiver<Block>,
    current: io::Cursor<Vec<u8>>,
    stopper: Stopper,
}

impl io::Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = match self.blocks.try_recv() {
                Ok(block) => io::Cursor::new(block?),
                // After a stop, half a line must not pass for the last line.
                Err(TryRecvError::Disconnected) if !self.stopper.has_stopped() => return Ok(0),
                Err(_) => return Err(io::ErrorKind::WouldBlock.into()),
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
        let next = self.records.next();
        self.records.give_warnings(&self.name, 0, &self.context);
        self.is_dry = matches!(next, Ok(Next::Pending));
        match next.map_err(|fault| *fault) {
            Ok(Next::Record(record)) => return Ok(Read::Record(record)),
            Ok(Next::Pending) => {}
            Ok(Next::Busy) => self.context.waker().wake_by_ref(),
            // The end of the input would fire every window, which a stop must not.
            Ok(Next::End) if self.stopper.is_asked() => self.exhaust(0),
            Ok(Next::End) => return Ok(Read::End),
            // Ctrl-C also ends the program that writes to the pipe, often in the middle of a record.
            Err(Fault::Record { bytes, .. })
                if self.stopper.is_asked()
                    && self.records.input.has_ended
                    && self.records.input.unread().is_empty() =>
            {
                self.exhaust(bytes.len());
            }
            Err(fault) => return Err(fault.in_file(&self.name, 0)),
        }
        Ok(Read::Pending)
    }

    fn position(&self) {}

    fn stop_accepting(&mut self) -> bool {
        let may_send = self.stopper.stop() && !self.thread.has_ended.load(Ordering::Acquire);
        let awaits_end = self.thread.has_ended.load(Ordering::Acquire) && !self.stopper.has_stopped();
        if self.is_dry && !may_send && !awaits_end && self.blocks.is_empty() {
            self.exhaust(self.records.input.unread().trim_ascii().len());
        }
        !self.is_exhausted
    }

    fn reopens_cheaply(&self) -> bool {
        false
    }
}
