//! Sinks that print JSON Lines.
//!
//! A pipe or a terminal can stall for any time, so each writer has a thread that does the writing. It is given whole
//! lines and writes them under the stream's lock, so lines never interleave.

use crate::{formats, permanent};
use crossbeam::channel::{Receiver, Sender, TryRecvError, bounded};
use millstream_runtime::sink::{Guarantee, Sink, SinkProperties, SinkWriter};
use millstream_runtime::{Result, StageContext, Timestamp};
use serde::Serialize;
use std::io::{self, Write};
use std::task::Poll;

/// A writer has no room once this much waits behind the block that is being written.
const BLOCK_BYTES: usize = 64 << 10;

/// See [`stdout`] and [`stderr`].
#[derive(Clone, Copy)]
pub struct Console {
    name: &'static str,
    print: fn(&[u8]) -> io::Result<()>,
}

/// Prints each record to standard output as a line of JSON.
pub fn stdout() -> Console {
    Console { name: "standard output", print: |lines| print(io::stdout().lock(), lines) }
}

/// Prints each record to standard error as a line of JSON.
pub fn stderr() -> Console {
    Console { name: "standard error", print: |lines| print(io::stderr().lock(), lines) }
}

fn print(mut stream: impl Write, lines: &[u8]) -> io::Result<()> {
    stream.write_all(lines)?;
    stream.flush()
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> Sink<T> for Console {
    type Writer = ConsoleWriter;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(self.name, Guarantee::AtLeastOnce)
    }

    fn open(&self, context: &StageContext) -> Result<ConsoleWriter> {
        let ((blocks, to_print), (give_back, printed)) = (bounded::<Vec<u8>>(1), bounded(1));
        let (print, waker) = (self.print, context.waker().clone());
        // The thread is never joined: a job that is cancelled must not wait for a stalled pipe.
        std::thread::Builder::new().name("millstream-print".into()).spawn(move || {
            for block in to_print {
                let _ = give_back.send(print(&block).map(|()| block));
                waker.wake_by_ref();
            }
        })?;
        Ok(ConsoleWriter { name: self.name, lines: Vec::new(), spare: Some(Vec::new()), blocks, printed })
    }
}

pub struct ConsoleWriter {
    name: &'static str,
    lines: Vec<u8>,
    /// The other of the two buffers, unless the thread has it.
    spare: Option<Vec<u8>>,
    blocks: Sender<Vec<u8>>,
    printed: Receiver<io::Result<Vec<u8>>>,
}

impl ConsoleWriter {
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

impl<T: Serialize> SinkWriter<T> for ConsoleWriter {
    type Prepared = ();

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        formats::append(&mut formats::ToJson, &record, false, &mut self.lines)?;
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
