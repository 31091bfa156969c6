//! A thread that runs one worker's tasks as a Timely operator.

use crate::channel::{self, Next, Places};
use crate::waker::OperatorWaker;
use millstream_engine::cluster::{Pause, WorkerAssignment};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;
use timely::communication::allocator::zero_copy::allocator::TcpBuilder;

/// A thread that only makes up Timely's number has no waker. No assignment comes if the job does not start.
pub(crate) fn serve(
    builder: TcpBuilder,
    places: Places,
    waker: Option<Arc<OperatorWaker>>,
    assignment: Receiver<WorkerAssignment>,
) {
    let timely = channel::timely_worker(builder);
    let Some((waker, assignment)) = waker.and_then(|waker| Some((waker, assignment.recv().ok()?))) else { return };
    let (index, mut worker, threads, own_waker) =
        (assignment.index(), assignment.take(), places.of_workers(), Arc::clone(&waker));
    channel::operate(timely, &waker, move |channel| {
        own_waker.arm();
        channel.receive(|from, frame| worker.receive(from, frame));
        match worker.step(|to, frame| channel.send(index, threads[to], frame)) {
            Pause::None => Next::Now,
            Pause::For(wait) => Instant::now().checked_add(wait).map_or(Next::WhenWoken, Next::At),
            Pause::UntilWoken => Next::WhenWoken,
            Pause::ForEver => Next::Never,
        }
    });
}
