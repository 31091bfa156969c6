//! Takes bytes from standard input or a named pipe, until it is told to stop. It then stops at the end of a line, so
//! that what is left in the pipe is whole for the next reader.

use millstream_core::lock;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How often a silent pipe is checked for a stop.
const POLL_EVERY: Duration = Duration::from_millis(100);
/// How long a stop waits for the rest of a line.
const LINE_TIMEOUT: Duration = Duration::from_secs(2);

/// Stops a [`Pipe`] from another thread.
#[derive(Clone, Default)]
pub struct Stopper(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_asked: bool,
    /// The pipe waits in a call that only more input ends, and so holds nothing.
    is_blocked: bool,
    has_stopped: bool,
}

impl Stopper {
    /// Returns whether the pipe will notice.
    pub fn stop(&self) -> bool {
        let mut state = lock(&self.0);
        state.is_asked = true;
        !state.is_blocked
    }

    pub fn is_asked(&self) -> bool {
        lock(&self.0).is_asked
    }

    /// Whether a read has failed because of the stop.
    pub fn has_stopped(&self) -> bool {
        lock(&self.0).has_stopped
    }

    fn refuse<T>(&self) -> io::Result<T> {
        lock(&self.0).has_stopped = true;
        Err(io::Error::other("the job has stopped reading"))
    }

    /// Makes a call that may wait for ever, unless a stop has been asked for.
    fn blocking<T>(&self, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let may_block = {
            let mut state = lock(&self.0);
            state.is_blocked = !state.is_asked;
            state.is_blocked
        };
        let result = if may_block { call() } else { self.refuse() };
        lock(&self.0).is_blocked = false;
        result
    }
}

/// Its first read must have room for all that the standard library buffers of standard input, which is 8 KiB.
pub struct Pipe {
    /// None for standard input where its handle cannot be copied.
    file: Option<File>,
    /// The program may have read from standard input, and left bytes in the standard library's buffer.
    reads_through_std: bool,
    is_in_line: bool,
    deadline: Option<Instant>,
    stopper: Stopper,
}

impl Pipe {
    /// With no `path`, it reads standard input.
    pub fn open(path: Option<&Path>, stopper: Stopper) -> io::Result<Pipe> {
        let file = match path {
            Some(path) => Some(stopper.blocking(|| File::open(path))?),
            None => unbuffered_stdin(),
        };
        Ok(Pipe { file, reads_through_std: path.is_none(), is_in_line: false, deadline: None, stopper })
    }

    fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) if !self.reads_through_std => file.read(buffer),
            _ => io::stdin().read(buffer),
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = loop {
            let mut wanted = buffer.len();
            if self.stopper.is_asked() {
                let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + LINE_TIMEOUT);
                if !self.is_in_line || Instant::now() > deadline {
                    return self.stopper.refuse();
                }
                wanted = wanted.min(1);
            }
            let timeout = if self.reads_through_std { Duration::ZERO } else { POLL_EVERY };
            match self.file.as_ref().and_then(|file| has_input(file, timeout)) {
                Some(true) => break self.read_now(&mut buffer[..wanted])?,
                Some(false) if !self.reads_through_std => {}
                _ => break self.stopper.clone().blocking(|| self.read_now(buffer))?,
            }
        };
        self.reads_through_std = false;
        self.is_in_line = buffer[..count].last().is_some_and(|&last| last != b'\n');
        Ok(count)
    }
}

#[cfg(unix)]
fn unbuffered_stdin() -> Option<File> {
    std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().ok().map(File::from)
}

#[cfg(not(unix))]
fn unbuffered_stdin() -> Option<File> {
    None
}

/// Whether a read would return at once, or none if that cannot be known.
#[cfg(unix)]
fn has_input(file: &File, timeout: Duration) -> Option<bool> {
    use rustix::event::{PollFd, PollFlags, poll};
    match poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&timeout.try_into().ok()?)) {
        Err(rustix::io::Errno::INTR) => Some(false),
        ready => ready.ok().map(|count| count > 0),
    }
}

#[cfg(not(unix))]
fn has_input(_: &File, _: Duration) -> Option<bool> {
    None
}
