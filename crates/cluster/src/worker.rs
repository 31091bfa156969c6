//! A thread that runs one worker's tasks as a Timely operator.

use crate::channel::{self, Next, Places};
use millstream_engine::cluster::{Pause, Seat};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, OnceLock};
use std::task::Wake;
use std::time::Instant;
use timely::communication::allocator::zero_copy::allocator::TcpBuilder;
use timely::scheduling::SyncActivator;

/// Activates an operator from any thread, and only once until it has run.
#[derive(Default)]
pub(crate) struct Bell {
    activator: OnceLock<SyncActivator>,
    is_armed: AtomicBool,
}

impl Bell {
    /// An operator runs once unasked, so nothing that rang before this is missed.
    pub fn connect(&self, activator: SyncActivator) {
        self.activator.get_or_init(|| activator);
    }

    /// The operator calls this before it looks for work.
    pub fn arm(&self) {
        self.is_armed.swap(true, Ordering::AcqRel);
    }

    pub fn ring(&self) {
        if self.is_armed.swap(false, Ordering::AcqRel) {
            // It fails once the thread has ended.
            let _ = self.activator.get().map(SyncActivator::activate);
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

/// A thread that only makes up Timely's number has no bell. No seat comes if the job does not start.
pub(crate) fn serve(builder: TcpBuilder, places: Places, bell: Option<Arc<Bell>>, seat: Receiver<Seat>) {
    let timely = channel::timely_worker(builder);
    let Some((bell, seat)) = bell.and_then(|bell| Some((bell, seat.recv().ok()?))) else { return };
    let (index, mut worker, threads, own_bell) = (seat.index(), seat.take(), places.of_workers(), Arc::clone(&bell));
    channel::operate(timely, &bell, move |channel| {
        own_bell.arm();
        channel.receive(|from, frame| worker.receive(from, frame));
        match worker.step(|to, frame| channel.send(index, threads[to], frame)) {
            Pause::None => Next::Now,
            Pause::For(wait) => Instant::now().checked_add(wait).map_or(Next::WhenWoken, Next::At),
            Pause::UntilWoken => Next::WhenWoken,
            Pause::ForEver => Next::Never,
        }
    });
}
