//! Listens for as long as the job runs. No caller can stop the job or hold up another caller.

use crate::connection::{Connection, Credentials, HANDSHAKE_TIMEOUT};
use millstream_core::{Result, lock};
use millstream_engine::{Event, Observer};
use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// Beyond so many callers that have not finished their handshake, the oldest is dropped.
const MOST_HANDSHAKES: usize = 64;
/// A caller that is turned away for the same reason is reported once in this time, and at most so many in all are.
const QUIET_TIME: Duration = Duration::from_secs(60);
const MOST_REPORTED: usize = 100;

struct Acceptor {
    credentials: Arc<Credentials>,
    admit: Box<dyn Fn(Connection) + Send + Sync>,
    observer: Observer,
    reported: Mutex<HashMap<(IpAddr, String), Instant>>,
    is_running: AtomicBool,
    is_closed: AtomicBool,
}

/// Dropping it frees the port.
pub(crate) struct Listener(Arc<Acceptor>, Option<JoinHandle<()>>);

impl Listener {
    pub fn open(
        credentials: Arc<Credentials>,
        observer: &Observer,
        admit: impl Fn(Connection) + Send + Sync + 'static,
    ) -> Result<Listener> {
        let cluster = &credentials.cluster;
        let address = cluster.listen.as_ref().unwrap_or(&cluster.hosts[cluster.index]);
        let listener = TcpListener::bind(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
        listener.set_nonblocking(true)?;
        let (admit, observer, (reported, is_running, is_closed)) =
            (Box::new(admit), observer.clone(), Default::default());
        let acceptor = Arc::new(Acceptor { credentials, admit, observer, reported, is_running, is_closed });
        let own = Arc::clone(&acceptor);
        Ok(Listener(acceptor, Some(Builder::new().name("listener".into()).spawn(move || own.serve(&listener))?)))
    }

    /// From now on, every caller is turned away.
    pub fn note_running(&self) {
        self.0.is_running.store(true, Ordering::Release);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::Release);
        if let Some(thread) = self.1.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

/// The socket of a caller, until its handshake is over. A timeout on reads would not stop one that trickles.
type PendingHandshake = Arc<Mutex<Option<TcpStream>>>;

impl Acceptor {
    fn serve(self: Arc<Self>, listener: &TcpListener) {
        let mut handshakes: VecDeque<(Instant, PendingHandshake)> = VecDeque::new();
        let end =
            |(_, pending): (_, PendingHandshake)| lock(&pending).take().map(|socket| socket.shutdown(Shutdown::Both));
        while !self.is_closed.load(Ordering::Acquire) {
            match listener.accept().and_then(|(socket, from)| self.start_handshake(socket, from.ip())) {
                Ok(pending) => handshakes.push_back((Instant::now(), pending)),
                Err(_) => std::thread::park_timeout(Duration::from_millis(if self.is_running() { 100 } else { 2 })),
            }
            handshakes.retain(|(_, pending)| lock(pending).is_some());
            let is_crowded = handshakes.len() > MOST_HANDSHAKES;
            handshakes.pop_front_if(|(since, _)| is_crowded || since.elapsed() > 2 * HANDSHAKE_TIMEOUT).map(end);
        }
        handshakes.into_iter().map(end).for_each(drop);
    }

    fn start_handshake(self: &Arc<Self>, socket: TcpStream, from: IpAddr) -> std::io::Result<PendingHandshake> {
        let pending = Arc::new(Mutex::new(Some(socket.try_clone()?)));
        let (acceptor, own) = (Arc::clone(self), Arc::clone(&pending));
        Builder::new().name("handshake".into()).spawn(move || {
            let answered = acceptor.credentials.answer(socket, || acceptor.is_running());
            lock(&own).take();
            answered.map_or_else(|why| acceptor.report(from, why.to_string()), &acceptor.admit);
        })?;
        Ok(pending)
    }

    fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Acquire)
    }

    fn report(&self, from: IpAddr, why: String) {
        let (mut reported, text) = (lock(&self.reported), format!("turned away a connection from {from}: {why}"));
        reported.retain(|_, at| at.elapsed() < QUIET_TIME);
        if reported.len() < MOST_REPORTED && !reported.contains_key(&(from, why.clone())) {
            reported.insert((from, why), Instant::now());
            drop(reported);
            self.observer.tell(Event::Warning(text));
        }
    }
}
