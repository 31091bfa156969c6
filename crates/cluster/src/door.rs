//! Listens for as long as the job runs. No caller can stop the job or hold up another caller.

use crate::connection::{Connection, Credentials, GREETING_TIMEOUT};
use millstream_engine::{Event, Observer};
use millstream_core::{Result, lock};
use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// Beyond so many callers that have not finished their greeting, the oldest is dropped.
const MOST_GREETINGS: usize = 64;
/// A caller that is turned away for the same reason is mentioned once in this time, and at most so many in all are.
const QUIET_TIME: Duration = Duration::from_secs(60);
const MOST_MENTIONED: usize = 100;

struct Porter {
    credentials: Arc<Credentials>,
    admit: Box<dyn Fn(Connection) + Send + Sync>,
    observer: Observer,
    mentioned: Mutex<HashMap<(IpAddr, String), Instant>>,
    is_running: AtomicBool,
    is_closed: AtomicBool,
}

/// Dropping it frees the port.
pub(crate) struct Door(Arc<Porter>, Option<JoinHandle<()>>);

impl Door {
    pub fn open(
        credentials: Arc<Credentials>,
        observer: &Observer,
        admit: impl Fn(Connection) + Send + Sync + 'static,
    ) -> Result<Door> {
        let cluster = &credentials.cluster;
        let address = cluster.listen.as_ref().unwrap_or(&cluster.hosts[cluster.index]);
        let listener = TcpListener::bind(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
        listener.set_nonblocking(true)?;
        let (admit, observer, (mentioned, is_running, is_closed)) =
            (Box::new(admit), observer.clone(), Default::default());
        let porter = Arc::new(Porter { credentials, admit, observer, mentioned, is_running, is_closed });
        let own = Arc::clone(&porter);
        Ok(Door(porter, Some(Builder::new().name("door".into()).spawn(move || own.serve(&listener))?)))
    }

    /// From now on, every caller is turned away.
    pub fn note_running(&self) {
        self.0.is_running.store(true, Ordering::Release);
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::Release);
        if let Some(thread) = self.1.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

/// The socket of a caller, until its greeting is over. A timeout on reads would not stop one that trickles.
type Greeting = Arc<Mutex<Option<TcpStream>>>;

impl Porter {
    fn serve(self: Arc<Self>, listener: &TcpListener) {
        let mut greetings: VecDeque<(Instant, Greeting)> = VecDeque::new();
        let end = |(_, greeting): (_, Greeting)| lock(&greeting).take().map(|socket| socket.shutdown(Shutdown::Both));
        while !self.is_closed.load(Ordering::Acquire) {
            match listener.accept().and_then(|(socket, from)| self.greet(socket, from.ip())) {
                Ok(greeting) => greetings.push_back((Instant::now(), greeting)),
                Err(_) => std::thread::park_timeout(Duration::from_millis(if self.is_running() { 100 } else { 2 })),
            }
            greetings.retain(|(_, greeting)| lock(greeting).is_some());
            let is_crowded = greetings.len() > MOST_GREETINGS;
            greetings.pop_front_if(|(since, _)| is_crowded || since.elapsed() > 2 * GREETING_TIMEOUT).map(end);
        }
        greetings.into_iter().map(end).for_each(drop);
    }

    fn greet(self: &Arc<Self>, socket: TcpStream, from: IpAddr) -> std::io::Result<Greeting> {
        let greeting = Arc::new(Mutex::new(Some(socket.try_clone()?)));
        let (porter, own) = (Arc::clone(self), Arc::clone(&greeting));
        Builder::new().name("greeting".into()).spawn(move || {
            let answered = porter.credentials.answer(socket, || porter.is_running());
            lock(&own).take();
            answered.map_or_else(|why| porter.mention(from, why.to_string()), &porter.admit);
        })?;
        Ok(greeting)
    }

    fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Acquire)
    }

    fn mention(&self, from: IpAddr, why: String) {
        let (mut mentioned, text) = (lock(&self.mentioned), format!("turned away a connection from {from}: {why}"));
        mentioned.retain(|_, at| at.elapsed() < QUIET_TIME);
        if mentioned.len() < MOST_MENTIONED && !mentioned.contains_key(&(from, why.clone())) {
            mentioned.insert((from, why), Instant::now());
            drop(mentioned);
            self.observer.tell(Event::Warning(text));
        }
    }
}
