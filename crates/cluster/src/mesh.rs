//! Waits until this process has a connection to and from every other. They may start, and start again, in any order.

use crate::config::Cluster;
use crate::connection::{Connection, Credentials};
use crate::handshake::Handshake;
use crate::listener::Listener;
use crate::tls::Tls;
use millstream_core::{ErrorKind, JobError, lock};
use millstream_engine::control::Control;
use millstream_engine::{Event, Observer};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

const FIRST_NOTICE: Duration = Duration::from_secs(1);
const NOTICE_EVERY: Duration = Duration::from_secs(10);
const SHORTEST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Peer {
    pub workers: usize,
    pub outgoing: Connection,
    pub incoming: Connection,
}

#[derive(Default)]
struct Awaited {
    outgoing: Option<Connection>,
    incoming: Option<Connection>,
    /// Why the last call failed.
    trouble: Option<String>,
    /// Is woken when the process turns out to be up.
    caller: Option<std::thread::Thread>,
}

impl Awaited {
    fn admit(&mut self, incoming: Connection) {
        // A machine that lost its power has closed nothing.
        self.outgoing.take_if(|outgoing| outgoing.handshake.run != incoming.handshake.run);
        self.incoming = Some(incoming);
        if let Some(thread) = &self.caller {
            thread.unpark();
        }
    }

    fn is_connected(&mut self) -> bool {
        self.outgoing.take_if(|connection| !connection.is_open());
        self.incoming.take_if(|connection| !connection.is_open());
        self.outgoing
            .as_ref()
            .zip(self.incoming.as_ref())
            .is_some_and(|(to, from)| to.handshake.run == from.handshake.run)
    }

    fn why_not(&self) -> &str {
        match (&self.outgoing, &self.trouble) {
            (Some(_), _) => "it answers, but has not called this process",
            (None, Some(trouble)) => trouble,
            (None, None) => "no answer yet",
        }
    }
}

/// Gives the connections by process, with none for this one.
pub(crate) fn join(
    cluster: &Cluster,
    tls: Option<Tls>,
    handshake: Handshake,
    observer: &Observer,
    control: &Control,
) -> Result<(Vec<Option<Peer>>, Listener), JobError> {
    let credentials = Arc::new(Credentials { cluster: cluster.clone(), tls, handshake });
    let awaited: Arc<Vec<Mutex<Awaited>>> = Arc::new(cluster.hosts.iter().map(|_| Mutex::default()).collect());
    let others = || (0..cluster.hosts.len()).filter(|&process| process != cluster.index);
    let list = Arc::downgrade(&awaited);
    let admit = move |from: Connection| {
        if let Some(list) = list.upgrade() {
            lock(&list[from.handshake.process]).admit(from);
        }
    };
    let listener =
        Listener::open(credentials.clone(), observer, admit).map_err(|why| JobError::new(ErrorKind::Refused, why))?;
    for process in others() {
        let (credentials, list) = (Arc::clone(&credentials), Arc::downgrade(&awaited));
        let caller =
            std::thread::Builder::new().name("caller".into()).spawn(move || call(&credentials, process, &list));
        let caller = caller.map_err(|error| JobError::new(ErrorKind::Failed, error))?;
        lock(&awaited[process]).caller = Some(caller.thread().clone());
    }

    let (started, mut next_notice) = (Instant::now(), FIRST_NOTICE);
    loop {
        let mut all: Vec<_> = awaited.iter().map(lock).collect();
        let missing: Vec<usize> = others().filter(|&process| !all[process].is_connected()).collect();
        if missing.is_empty() {
            listener.note_running();
            let peer = |awaited: &mut Awaited| {
                let (outgoing, incoming) = awaited.outgoing.take().zip(awaited.incoming.take())?;
                awaited.caller = None;
                Some(Peer { workers: incoming.handshake.workers, outgoing, incoming })
            };
            return Ok((all.iter_mut().map(|awaited| peer(awaited)).collect(), listener));
        }
        let describe = |&process: &usize| format!("{}: {}", cluster.name_of(process), all[process].why_not());
        let missing = missing.iter().map(describe).collect::<Vec<_>>().join("; ");
        drop(all);
        if control.is_unwanted() {
            return Err(JobError::new(ErrorKind::Cancelled, format!("stopped while waiting for {missing}")));
        }
        if started.elapsed() > cluster.join_timeout() {
            let cause = format!("gave up after {} (--join-timeout) waiting for {missing}", cluster.join_timeout);
            return Err(JobError::new(ErrorKind::Failed, cause));
        }
        if started.elapsed() > next_notice {
            next_notice = started.elapsed() + NOTICE_EVERY;
            observer.tell(Event::waiting(missing, cluster.join_timeout));
        }
        std::thread::sleep(SHORTEST_RETRY);
    }
}

/// Keeps a connection to `process` in the list, until the waiting is over.
fn call(credentials: &Credentials, process: usize, list: &Weak<Vec<Mutex<Awaited>>>) {
    let mut pause = SHORTEST_RETRY;
    let is_needed = |list: Arc<Vec<Mutex<Awaited>>>| {
        let awaited = lock(&list[process]);
        awaited.outgoing.is_none() && awaited.caller.is_some()
    };
    while let Some(is_needed) = list.upgrade().map(is_needed) {
        if is_needed && let (called, Some(list)) = (credentials.call(process), list.upgrade()) {
            let mut awaited = lock(&list[process]);
            awaited.trouble = called.as_ref().err().map(ToString::to_string);
            awaited.outgoing = called.ok();
        }
        std::thread::park_timeout(pause);
        pause = (pause * 2).min(LONGEST_RETRY);
    }
}
