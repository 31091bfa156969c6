//! One Timely operator on each thread, with one channel between all of them that carries messages of any size.

use millstream_core::Layout;
use std::collections::HashMap;
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};
use timely::bytes::arc::Bytes;
use timely::communication::allocator::zero_copy::allocator::TcpBuilder;
use timely::communication::{Allocator, Bytesable, Pull, Push};
use timely::dataflow::operators::generic::builder_raw::OperatorBuilder;
use timely::worker::Worker;

/// Longer messages are cut up, so that a reader can refuse frames by size and Timely's buffers stay small.
const PIECE_BYTES: usize = 256 << 10;
const MARK_BYTES: usize = size_of::<u32>();
pub(crate) const LARGEST_PACKET_BYTES: usize = PIECE_BYTES + MARK_BYTES;

/// Maps workers to Timely's threads. Timely wants as many in every process, so some may have no worker. The first of
/// each process is its control thread.
#[derive(Clone)]
pub(crate) struct Places {
    pub layout: Layout,
    pub threads: usize,
}

impl Places {
    pub fn new(layout: Layout) -> Places {
        let most = (0..layout.process().count).map(|process| layout.workers_of(process).len()).max();
        Places { layout, threads: most.unwrap_or(0) + 1 }
    }

    pub fn control_thread_of(&self, process: usize) -> usize {
        process * self.threads
    }

    /// The thread of each worker of the job.
    pub fn of_workers(&self) -> Vec<usize> {
        let threads = |process| (self.control_thread_of(process) + 1..).take(self.layout.workers_of(process).len());
        (0..self.layout.process().count).flat_map(threads).collect()
    }
}

/// A piece of a message. It ends in a mark: twice the sender's number, plus one if more follows. A mark in front
/// would shift the piece by a few bytes, which makes copying it several times slower on AMD processors.
enum Packet {
    Outgoing(Vec<u8>),
    Incoming(Bytes),
}

impl std::ops::Deref for Packet {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Packet::Outgoing(bytes) => bytes,
            Packet::Incoming(bytes) => bytes,
        }
    }
}

impl Bytesable for Packet {
    fn from_bytes(bytes: Bytes) -> Packet {
        Packet::Incoming(bytes)
    }

    fn length_in_bytes(&self) -> usize {
        self.len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        writer.write_all(self).expect("Timely has reserved the length");
    }
}

pub(crate) struct Channel {
    /// By thread.
    pushers: Vec<Box<dyn Push<Packet>>>,
    puller: Box<dyn Pull<Packet>>,
    /// Timely copies from it and leaves it to be used again.
    spare: Option<Packet>,
    /// By sender.
    unfinished: HashMap<usize, Vec<u8>>,
}

impl Channel {
    /// The receiver is told `sender`, which is the number of a worker or of a process.
    pub fn send(&mut self, sender: usize, thread: usize, mut message: &[u8]) {
        loop {
            let (piece, rest) = message.split_at(message.len().min(PIECE_BYTES));
            let mut bytes = if let Some(Packet::Outgoing(bytes)) = self.spare.take() { bytes } else { Vec::new() };
            bytes.clear();
            bytes.extend_from_slice(piece);
            bytes.extend((sender as u32 * 2 + u32::from(!rest.is_empty())).to_le_bytes());
            self.spare = Some(Packet::Outgoing(bytes));
            self.pushers[thread].push(&mut self.spare);
            if rest.is_empty() {
                return;
            }
            message = rest;
        }
    }

    /// Gives `take` each whole message that has come, with its sender.
    pub fn receive(&mut self, mut take: impl FnMut(usize, &[u8])) {
        while let Some(packet) = self.puller.recv() {
            let Some((piece, mark)) = packet.split_last_chunk::<MARK_BYTES>() else { continue };
            let mark = u32::from_le_bytes(*mark) as usize;
            let (sender, has_more) = (mark / 2, mark % 2 == 1);
            if has_more {
                self.unfinished.entry(sender).or_default().extend_from_slice(piece);
            } else if let Some(mut message) = self.unfinished.remove(&sender) {
                message.extend_from_slice(piece);
                take(sender, &message);
            } else {
                take(sender, piece);
            }
        }
    }
}

/// When an operator wants to run next, unless a message or its waker comes first.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    Now,
    At(Instant),
    WhenWoken,
    Never,
}

/// Timely's worker for this thread. Those of a process wait for each other here.
pub(crate) fn timely_worker(builder: TcpBuilder) -> Worker {
    Worker::new(timely::WorkerConfig::default(), Allocator::Tcp(builder.build()), Some(Instant::now()))
}

/// Has Timely schedule `logic` until it says never.
pub(crate) fn operate(
    mut worker: Worker,
    waker: &crate::OperatorWaker,
    mut logic: impl FnMut(&mut Channel) -> Next + 'static,
) {
    let next = Rc::new(std::cell::Cell::new(Next::Now));
    let activator = worker.dataflow::<(), _, _>(|scope| {
        let (operator, timely) = (OperatorBuilder::new("millstream".into(), scope), scope.worker());
        let address = operator.operator_info().address;
        let (pushers, puller) = timely.allocate(timely.new_identifier(), Rc::clone(&address));
        let (mut channel, next) = (Channel { pushers, puller, spare: None, unfinished: HashMap::new() }, next.clone());
        waker.connect(timely.sync_activator_for(address.to_vec()));
        operator.build(move |_| {
            next.set(logic(&mut channel));
            true
        });
        timely.activator_for(address)
    });
    // Timely's own alarms cannot be withdrawn, and would pile up.
    loop {
        let wait = match next.get() {
            Next::Now => Some(Duration::ZERO),
            Next::At(time) => Some(time.saturating_duration_since(Instant::now())),
            Next::WhenWoken => None,
            Next::Never => return,
        };
        if wait == Some(Duration::ZERO) {
            activator.activate();
        }
        worker.step_or_park(wait);
    }
}
