//! Runs a millstream job in several processes. Jobs use it through the feature `cluster` of the `millstream` crate.
//!
//! Timely Dataflow schedules the workers and moves their messages. It is handed connections that this crate has
//! made and authenticated, and that never show it an error, to which it would react with a panic.

mod channel;
mod config;
mod connection;
mod control_thread;
mod handshake;
mod link;
mod listener;
mod mesh;
mod tls;
mod waker;
mod worker;

pub use config::{Cluster, TlsFiles};

use control_thread::ControlQueue;
use handshake::{Handshake, Terms};
use link::Link;
use millstream_core::metrics::JobState;
use millstream_core::{BoxError, ErrorKind, JobError, Layout, Result};
use millstream_engine::Settings;
use millstream_engine::cluster::{ClusterNode, WorkerAssignment};
use millstream_engine::control::Control;
use millstream_engine::host::{Outcome, Pipeline};
use std::mem::ManuallyDrop;
use std::sync::{Arc, mpsc};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};
use timely::communication::Hooks;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use waker::OperatorWaker;

/// After the job's end, a thread takes longer only if it is stuck in user code.
const THREADS_END_WITHIN: Duration = Duration::from_secs(1);

/// Runs this process's part of a job: waits for the other processes, and then makes one attempt.
pub fn run(pipeline: &Pipeline, settings: &Settings, control: &Control, cluster: &Cluster) -> Outcome {
    let run = || {
        ClusterNode::check(pipeline, settings)?;
        let refusal = |cause: BoxError| JobError::new(ErrorKind::Refused, cause);
        cluster.check().map_err(refusal)?;
        let security = cluster.tls.as_ref().map(|files| tls::Tls::load(files, cluster)).transpose().map_err(refusal)?;
        let handshake =
            Handshake::new(cluster.index, settings.parallelism, Terms::new(pipeline.plan(), settings, cluster));
        settings.enter(JobState::WaitingForPeers, None);
        // The listener stays open to the end, to say why it turns callers away.
        let (peers, _door) = mesh::join(cluster, security, handshake, &settings.observer, control)?;
        work(pipeline, settings, control, cluster, peers)
            .map_err(|error| JobError::new(ErrorKind::Failed, format!("cannot start the workers: {error}")))
    };
    run().unwrap_or_else(|error| Outcome::without_running(Err(error)))
}

fn work(
    pipeline: &Pipeline,
    settings: &Settings,
    control: &Control,
    cluster: &Cluster,
    peers: Vec<Option<mesh::Peer>>,
) -> Result<Outcome> {
    let workers = peers.iter().map(|peer| peer.as_ref().map_or(settings.parallelism, |peer| peer.workers));
    let layout = Layout::new((0..).map(|process| cluster.name_of(process)).zip(workers), cluster.index);
    let (places, queue) = (channel::Places::new(layout.clone()), Arc::new(ControlQueue::new(cluster.peer_timeout())));
    let node = ClusterNode::new(pipeline, settings, control, layout.clone(), queue.clone());

    let link = |(process, peer): (usize, Option<_>)| peer.map(|peer| Link::new(process, peer, cluster, &places, &node));
    let links = peers.into_iter().enumerate().map(link).map(Option::transpose).collect::<Result<Vec<_>, _>>()?;
    let (hooks, threads) = (Hooks::default(), places.threads);
    let allocators = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), None);
    let (mut builders, transport) =
        initialize_networking_from_sockets(allocators, links.clone(), cluster.index, threads, hooks)?;

    // Dropping it waits for every thread, so that is left to the end, when they are known to have finished.
    let transport = ManuallyDrop::new(transport);
    let (mut assignments, mut handles) = (Vec::new(), Vec::new());
    let operator_wakers: Vec<Arc<OperatorWaker>> = (0..settings.parallelism).map(|_| Arc::default()).collect();
    let (builder, own_places, own_post, own_member) = (builders.remove(0), places.clone(), queue.clone(), node.clone());
    let serve = move || control_thread::serve(builder, own_places, own_post, own_member);
    let control_thread = Builder::new().name("control".into()).spawn(serve)?;
    for (place, builder) in builders.into_iter().enumerate() {
        let ((give, assignment), waker, places) =
            (mpsc::channel(), operator_wakers.get(place).cloned(), places.clone());
        let thread = Builder::new().name(format!("worker-{place}")).stack_size(WorkerAssignment::STACK_BYTES);
        handles.push(thread.spawn(move || worker::serve(builder, places, waker, assignment))?);
        assignments.push(give);
    }

    let wakers = operator_wakers.into_iter().map(Into::into).collect();
    let first = layout.own_workers().start;
    let outcome =
        node.run(pipeline, wakers, move |assignment| drop(assignments[assignment.index() - first].send(assignment)));
    // A process that is still joining would take this one's leaving for a restart, and wait for it.
    comes_about(cluster.peer_timeout(), || links.iter().flatten().all(Link::has_spoken));
    queue.close();
    handles.push(control_thread);
    links.iter().flatten().for_each(Link::stop_reading);
    if outcome.result.is_ok() || comes_about(THREADS_END_WITHIN, || handles.iter().all(JoinHandle::is_finished)) {
        // This waits until the last messages are written, or their connection has timed out.
        drop(ManuallyDrop::into_inner(transport));
    }
    Ok(outcome)
}

fn comes_about(within: Duration, holds: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > within {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}
