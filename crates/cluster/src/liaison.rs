//! The thread that carries a process's notes and heartbeats. It runs no user code, so nothing holds it up.

use crate::channel::{self, Next, Places};
use crate::worker::Bell;
use millstream_engine::cluster::{Member, Network};
use millstream_core::{ErrorKind, JobError, lock};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use timely::communication::allocator::zero_copy::allocator::TcpBuilder;

const BEATS_PER_TIMEOUT: u32 = 10;

/// Takes notes from any thread to the liaison.
pub(crate) struct Post {
    notes: Mutex<Vec<(usize, Vec<u8>)>>,
    bell: Bell,
    is_closed: AtomicBool,
    timeout: Duration,
    started: Instant,
    /// The time of the last heartbeat, in milliseconds from `started`.
    last_beat: AtomicU64,
}

impl Post {
    pub fn new(timeout: Duration) -> Post {
        let (notes, bell, is_closed, last_beat) = Default::default();
        Post { notes, bell, is_closed, timeout, started: Instant::now(), last_beat }
    }

    /// The liaison ends once it has sent what it has.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.bell.ring();
    }
}

impl Network for Post {
    fn tell(&self, process: usize, note: Vec<u8>) {
        lock(&self.notes).push((process, note));
        self.bell.ring();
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

pub(crate) fn serve(builder: TcpBuilder, places: Places, post: Arc<Post>, member: Arc<Member>) {
    let (own, mut next_beat, shared) = (places.layout.process().index, Instant::now(), Arc::clone(&post));
    channel::operate(channel::timely_worker(builder), &shared.bell, move |channel| {
        post.bell.arm();
        let (is_closed, now) = (post.is_closed.load(Ordering::Acquire), Instant::now());
        // A process that has been given up must stay so, and so never beats again.
        match post.require_presence() {
            Err(absence) => member.fail(absence),
            Ok(()) if now >= next_beat => {
                post.last_beat.store((now - post.started).as_millis() as u64, Ordering::Release);
                places.layout.others().for_each(|process| channel.send(own, places.liaison_of(process), &[]));
                next_beat = now + post.timeout / BEATS_PER_TIMEOUT;
            }
            Ok(()) => {}
        }
        channel.receive(|from, note| {
            if !note.is_empty() && from < places.layout.process().count {
                member.hear(from, note);
            }
        });
        let notes = std::mem::take(&mut *lock(&post.notes));
        notes.into_iter().for_each(|(process, note)| channel.send(own, places.liaison_of(process), &note));
        match () {
            () if is_closed => Next::Never,
            () if next_beat > now => Next::At(next_beat),
            () => Next::WhenWoken,
        }
    });
}
