//! The stream that Timely is given for another process.
//!
//! Timely panics on any error and trusts every frame. So this checks each header, and when the peer is lost it fails
//! the job, and shows Timely the rest of the frame and a regular end of the stream.

use crate::channel::{LARGEST_PACKET_BYTES, Places};
use crate::config::Cluster;
use crate::connection::Stream;
use crate::mesh::Peer;
use millstream_core::{ErrorKind, JobError, lock};
use millstream_engine::cluster::ClusterNode;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Timely's header is six big-endian numbers: channel, sender, the first and the end of the receivers, length, count.
const HEADER_BYTES: usize = 48;

/// Hands on frames that have passed their checks.
struct Frames<R> {
    input: BufReader<R>,
    /// The threads of this process.
    receivers: Range<u64>,
    header: io::Cursor<[u8; HEADER_BYTES]>,
    body_left: usize,
    /// The header that ends the stream has been read or made up.
    has_ended: bool,
    is_lost: bool,
}

impl<R: Read> Frames<R> {
    fn new(input: R, receivers: Range<u64>) -> Frames<R> {
        let (input, mut header) = (BufReader::with_capacity(1 << 18, input), io::Cursor::new([0; HEADER_BYTES]));
        header.set_position(HEADER_BYTES as u64);
        Frames { input, receivers, header, body_left: 0, has_ended: false, is_lost: false }
    }

    /// Waits only while it has nothing to give. `lose` is told of a failure before anything is made up.
    fn read(&mut self, buffer: &mut [u8], lose: impl Fn(io::Error)) -> usize {
        let mut filled = 0;
        while filled < buffer.len() && (filled == 0 || self.input.buffer().len() >= HEADER_BYTES) {
            match self.read_part(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                // Being stopped and continued interrupts a read that has a timeout.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.is_lost = true;
                    lose(error);
                }
            }
        }
        filled
    }

    fn read_part(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.header.position() == HEADER_BYTES as u64 && self.body_left == 0 && !self.has_ended {
            self.next_header()?;
        }
        let room = buffer.len().min(self.body_left);
        let count = match self.header.read(buffer)? {
            0 if room == 0 => return Ok(0),
            0 if self.is_lost => io::repeat(0).read(&mut buffer[..room])?,
            0 => self.input.read(&mut buffer[..room])?,
            of_header => return Ok(of_header),
        };
        self.body_left -= count;
        if count > 0 { Ok(count) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn next_header(&mut self) -> io::Result<()> {
        let mut header = [0; HEADER_BYTES];
        if !self.is_lost {
            self.input.read_exact(&mut header)?;
        }
        let field = |index: usize| u64::from_be_bytes(header.as_chunks().0[index]);
        let (first, end, length) = (field(2), field(3), field(4));
        if length > LARGEST_PACKET_BYTES as u64 {
            let cause = format!("it announced a frame of {length} bytes, and the limit is {LARGEST_PACKET_BYTES}");
            return Err(io::Error::other(cause));
        }
        if length > 0 && !(self.receivers.contains(&first) && end == first + 1) {
            return Err(io::Error::other("it sent a frame for a worker that is not here"));
        }
        (self.header, self.body_left, self.has_ended) = (io::Cursor::new(header), length as usize, length == 0);
        Ok(())
    }
}

struct Shared {
    name: String,
    node: Arc<ClusterNode>,
    timeout: Duration,
    frames: Mutex<Frames<Box<dyn Stream>>>,
    /// None after a failed write.
    output: Mutex<Option<Box<dyn Stream>>>,
    incoming: TcpStream,
    outgoing: TcpStream,
    has_spoken: AtomicBool,
    is_unwanted: AtomicBool,
}

/// Timely reads one clone and writes another.
#[derive(Clone)]
pub(crate) struct Link(Arc<Shared>);

impl Link {
    pub fn new(
        process: usize,
        peer: Peer,
        cluster: &Cluster,
        places: &Places,
        node: &Arc<ClusterNode>,
    ) -> io::Result<Link> {
        let (Peer { incoming, outgoing, .. }, timeout) = (peer, cluster.peer_timeout());
        // Until it first speaks, the peer may be waiting for a third process.
        incoming.socket.set_read_timeout(Some(cluster.join_timeout().saturating_add(timeout)))?;
        outgoing.socket.set_write_timeout(Some(timeout))?;
        let first = places.control_thread_of(cluster.index) as u64;
        Ok(Link(Arc::new(Shared {
            name: cluster.name_of(process),
            node: Arc::clone(node),
            timeout,
            frames: Mutex::new(Frames::new(incoming.stream, first..first + places.threads as u64)),
            output: Mutex::new(Some(outgoing.stream)),
            incoming: incoming.socket,
            outgoing: outgoing.socket,
            has_spoken: AtomicBool::new(false),
            is_unwanted: AtomicBool::new(false),
        })))
    }

    /// Whether the peer has got past joining, or is lost.
    pub fn has_spoken(&self) -> bool {
        self.0.has_spoken.load(Ordering::Relaxed)
    }

    /// The job is over here. What is left is still written, and nothing more is read.
    pub fn stop_reading(&self) {
        self.0.is_unwanted.store(true, Ordering::Release);
        let _ = self.0.incoming.shutdown(Shutdown::Both);
    }

    /// Ends a write that waits.
    fn stop_writing(&self) {
        let _ = self.0.outgoing.shutdown(Shutdown::Both);
    }

    /// A failed write is no failure of the job: the peer may have left with good reason. What it sends will tell.
    fn with_output(&self, write: impl Fn(&mut dyn Stream) -> io::Result<()>) {
        lock(&self.0.output).take_if(|output| {
            loop {
                match write(output) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    written => return written.is_err(),
                }
            }
        });
    }

    fn lose(&self, error: io::Error) {
        if self.0.is_unwanted.load(Ordering::Acquire) {
            return;
        }
        let how = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut if self.has_spoken() => {
                format!("it has been silent for {:?} (--peer-timeout)", self.0.timeout)
            }
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it connected, but never started".into(),
            io::ErrorKind::UnexpectedEof => "its connection was closed".into(),
            _ => error.to_string(),
        };
        self.0.node.fail(JobError::new(ErrorKind::Failed, format!("lost {}: {how}", self.0.name)));
        self.stop_writing();
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = lock(&self.0.frames).read(buffer, |error| self.lose(error));
        if !self.0.has_spoken.swap(true, Ordering::Relaxed) {
            self.0.incoming.set_read_timeout(Some(self.0.timeout)).unwrap_or_else(|error| self.lose(error));
        }
        Ok(count)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with_output(|output| output.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with_output(|output| output.flush());
        Ok(())
    }
}

impl timely::communication::allocator::zero_copy::stream::Stream for Link {
    fn try_clone(&self) -> io::Result<Link> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.outgoing.shutdown(how).or(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;
    use timely::communication::networking::MessageHeader;

    fn header(receiver: usize, length: usize) -> Vec<u8> {
        let (mut bytes, target_upper) = (Vec::new(), receiver + 1);
        let header = MessageHeader { channel: 0, source: 0, target_lower: receiver, target_upper, length, seqno: 0 };
        header.write_to(&mut bytes).map(|()| bytes).unwrap()
    }

    /// What Timely gets if it reads `step` bytes at a time, and the failures.
    fn pass(input: &[u8], step: usize) -> (Vec<u8>, Vec<String>) {
        let (mut frames, mut passed, failures) = (Frames::new(input, 2..4), Vec::new(), RefCell::new(Vec::new()));
        let mut buffer = vec![0; step];
        while let count @ 1.. = frames.read(&mut buffer, |error| failures.borrow_mut().push(error.to_string())) {
            passed.extend(&buffer[..count]);
        }
        (passed, failures.into_inner())
    }

    #[test]
    fn a_stream_that_is_cut_anywhere_is_reported_once_and_ends_regularly() {
        let whole = [header(2, 3), vec![7; 3], header(3, 100), vec![8; 100], vec![0; HEADER_BYTES]].concat();
        for step in [1, 50, 1000] {
            assert_eq!(pass(&whole, step), (whole.clone(), vec![]));
            for cut in 0..whole.len() {
                let (passed, failures) = pass(&whole[..cut], step);
                let mut rest = &passed[..];
                while let Some(frame) = MessageHeader::try_read(rest).filter(|frame| frame.length > 0) {
                    rest = &rest[frame.required_bytes()..];
                }
                assert_eq!((rest, failures.len()), (&[0; HEADER_BYTES][..], 1), "cut at {cut}");
            }
        }
    }

    #[test]
    fn timely_never_sees_a_frame_that_is_too_large_or_for_nobody() {
        for (header, words) in [(header(2, 1 << 40), "a frame of 1099511627776 bytes"), (header(4, 1), "not here")] {
            let (passed, failures) = pass(&header, 1000);
            assert!(passed == [0; HEADER_BYTES] && failures[0].contains(words), "{failures:?}");
        }
    }
}
