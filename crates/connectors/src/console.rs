//! Sinks that print records, as JSON Lines unless they are given another format.
//!
//! A pipe or a terminal can stall for any time, so each writer has a thread that does the writing. It is given whole
//! lines and writes them under the stream's lock, so lines never interleave.

use crate::formats::{self, Encoder, ToJson};
use crate::{lock, permanent, status_line};
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_core::{Result, Timestamp};
use millstream_io::sink::{Sink, SinkWriter};
use millstream_runtime::StageContext;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::task::Poll;

/// A writer has no room once this much waits behind the block that is being written.
const BLOCK_BYTES: usize = 64 << 10;

/// See [`stdout`] and [`stderr`].
#[derive(Clone, Copy)]
pub struct Console<E = ToJson> {
    encoder: E,
    name: &'static str,
    print: fn(&[u8]) -> io::Result<()>,
}

/// Prints each record to standard output as a line of JSON.
pub fn stdout() -> Console {
    Console { encoder: ToJson, name: "standard output", print: |lines| print(io::stdout(), lines) }
}

/// Prints each record to standard error as a line of JSON.
pub fn stderr() -> Console {
    Console { encoder: ToJson, name: "standard error", print: |lines| print(io::stderr(), lines) }
}

impl Console {
    /// Prints in another format. A header is printed once in each attempt, however many workers print.
    pub fn format<E>(self, encoder: E) -> Console<E> {
        Console { encoder, name: self.name, print: self.print }
    }
}

fn print(mut stream: impl Write + IsTerminal, lines: &[u8]) -> io::Result<()> {
    let is_terminal = stream.is_terminal();
    let mut print = || stream.write_all(lines).and_then(|()| stream.flush());
    if is_terminal { status_line::above(print) } else { print() }
}

/// The encoder that has seen the first record of any writer. All use a clone, so that they agree with its header.
struct FirstEncoder<E>(Mutex<Option<E>>);

impl<E> Default for FirstEncoder<E> {
    fn default() -> Self {
        FirstEncoder(Mutex::new(None))
    }
}

/// The header, until the first printing thread to have a block has printed it.
#[derive(Default)]
struct Header(Mutex<Vec<u8>>);

#[diagnostic::do_not_recommend]
impl<T, E: Encoder<T>> Sink<T> for Console<E> {
    type Writer = ConsoleWriter<E>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(self.name, Guarantee::AtLeastOnce)
    }

    fn open(&self, context: &StageContext) -> Result<ConsoleWriter<E>> {
        let ((blocks, to_print), (give_back, printed)) = (bounded::<Vec<u8>>(1), bounded(1));
        let (print, waker, header) = (self.print, context.waker().clone(), context.shared::<Header>());
        // The thread is never joined: a job that is cancelled must not wait for a stalled pipe.
        std::thread::Builder::new().name("millstream-print".into()).spawn(move || {
            for block in to_print {
                let mut header = lock(&header.0);
                let printed = if header.is_empty() { Ok(()) } else { print(&std::mem::take(&mut *header)) };
                drop(header);
                let _ = give_back.send(printed.and_then(|()| print(&block)).map(|()| block));
                waker.wake_by_ref();
            }
        })?;
        Ok(ConsoleWriter {
            encoder: self.encoder.clone(),
            unstarted: Some((context.shared(), context.shared())),
            name: self.name,
            lines: Vec::new(),
            spare: Some(Vec::new()),
            blocks,
            printed,
            context: context.clone(),
        })
    }
}

pub struct ConsoleWriter<E> {
    encoder: E,
    /// None after the first record.
    unstarted: Option<(Arc<FirstEncoder<E>>, Arc<Header>)>,
    name: &'static str,
    lines: Vec<u8>,
    /// The other of the two buffers, unless the thread has it.
    spare: Option<Vec<u8>>,
    blocks: Sender<Vec<u8>>,
    printed: Receiver<io::Result<Vec<u8>>>,
    context: StageContext,
}

impl<E> ConsoleWriter<E> {
    fn hand_over(&mut self) -> Result {
        match self.printed.try_recv() {
            Ok(Ok(block)) => self.spare = Some(block),
            Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Err(permanent(format!("{} was closed by its reader", self.name)));
            }
            Ok(Err(error)) => return Err(format!("cannot write to {}: {error}", self.name).into()),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Err("its printing thread has stopped".into()),
        }
        if let Some(mut spare) = self.spare.take_if(|_| !self.lines.is_empty()) {
            spare.clear();
            self.blocks.send(std::mem::replace(&mut self.lines, spare))?;
        }
        Ok(())
    }
}

impl<T, E: Encoder<T>> SinkWriter<T> for ConsoleWriter<E> {
    type Prepared = ();

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        if let Some((first, header)) = self.unstarted.take() {
            match &mut *lock(&first.0) {
                Some(encoder) => self.encoder = encoder.clone(),
                none => {
                    self.encoder.write_header(&record, &mut lock(&header.0))?;
                    *none = Some(self.encoder.clone());
                }
            }
        }
        formats::append(&mut self.encoder, &record, false, &mut self.lines)?;
        if let Some(warning) = self.encoder.take_warning() {
            warning.give(self.name, &self.context);
        }
        if self.lines.len() >= BLOCK_BYTES { self.hand_over() } else { Ok(()) }
    }

    fn has_room(&self) -> bool {
        self.lines.len() < BLOCK_BYTES
    }

    fn flush(&mut self) -> Result<Poll<()>> {
        self.hand_over()?;
        Ok(if self.spare.is_some() { Poll::Ready(()) } else { Poll::Pending })
    }
}
