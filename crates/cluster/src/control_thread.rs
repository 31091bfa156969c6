//! The thread that carries a process's messages and heartbeats. It runs no user code, so nothing holds it up.

use crate::channel::{self, Next, Places};
use crate::waker::OperatorWaker;
use millstream_core::{ErrorKind, JobError, lock};
use millstream_engine::cluster::{ClusterNode, Network};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use timely::communication::allocator::zero_copy::allocator::TcpBuilder;

const BEATS_PER_TIMEOUT: u32 = 10;

/// Takes messages from any thread to the control thread.
pub(crate) struct ControlQueue {
    messages: Mutex<Vec<(usize, Vec<u8>)>>,
    waker: OperatorWaker,
    is_closed: AtomicBool,
    timeout: Duration,
    started: Instant,
    /// The time of the last heartbeat, in milliseconds from `started`.
    last_beat: AtomicU64,
}

impl ControlQueue {
    pub fn new(timeout: Duration) -> ControlQueue {
        let (messages, waker, is_closed, last_beat) = Default::default();
        ControlQueue { messages, waker, is_closed, timeout, started: Instant::now(), last_beat }
    }

    /// The control thread ends once it has sent what it has.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.waker.activate();
    }
}

impl Network for ControlQueue {
    fn send(&self, process: usize, message: Vec<u8>) {
        lock(&self.messages).push((process, message));
        self.waker.activate();
    }

    fn require_presence(&self) -> Result<(), JobError> {
        let last_beat = Duration::from_millis(self.last_beat.load(Ordering::Acquire));
        let silence = self.started.elapsed().saturating_sub(last_beat);
        if silence < self.timeout {
            return Ok(());
        }
        let cause = format!("this process stood still for {silence:.1?}, so the others have given it up");
        Err(JobError::new(ErrorKind::Failed, cause))
    }
}

pub(crate) fn serve(builder: TcpBuilder, places: Places, queue: Arc<ControlQueue>, node: Arc<ClusterNode>) {
    let (own, mut next_beat, shared) = (places.layout.process().index, Instant::now(), Arc::clone(&queue));
    channel::operate(channel::timely_worker(builder), &shared.waker, move |channel| {
        queue.waker.arm();
        let (is_closed, now) = (queue.is_closed.load(Ordering::Acquire), Instant::now());
        // A process that has been given up must stay so, and so never beats again.
        match queue.require_presence() {
            Err(absence) => node.fail(absence),
            Ok(()) if now >= next_beat => {
                queue.last_beat.store((now - queue.started).as_millis() as u64, Ordering::Release);
                places.layout.others().for_each(|process| channel.send(own, places.control_thread_of(process), &[]));
                next_beat = now + queue.timeout / BEATS_PER_TIMEOUT;
            }
            Ok(()) => {}
        }
        channel.receive(|from, message| {
            if !message.is_empty() && from < places.layout.process().count {
                node.receive(from, message);
            }
        });
        let messages = std::mem::take(&mut *lock(&queue.messages));
        for (process, message) in messages {
            channel.send(own, places.control_thread_of(process), &message);
        }
        match () {
            () if is_closed => Next::Never,
            () if next_beat > now => Next::At(next_beat),
            () => Next::WhenWoken,
        }
    });
}
