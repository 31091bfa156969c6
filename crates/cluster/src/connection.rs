//! Makes one connection, as the caller or as the one who answers.
//!
//! Each pair of processes has two, and after the handshakes only the caller writes. So the threads that read and write
//! share no TLS state, and closing a connection never discards what the other direction has sent.

use crate::config::Cluster;
use crate::handshake::{self, Answer, Handshake};
use crate::tls::Tls;
use millstream_core::key_groups::KEY_GROUPS;
use millstream_core::{BoxError, Result};
use rustls::StreamOwned;
use socket2::{SockRef, TcpKeepalive};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Short, so that a machine which has just come up is soon tried again.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// TCP keepalive counts in whole seconds.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBES: u32 = 3;
/// Linux takes no longer time before the first probe.
const LONGEST_IDLE: Duration = Duration::from_secs(i16::MAX as u64);

pub(crate) trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub(crate) struct Connection {
    /// That of the other end.
    pub handshake: Handshake,
    pub stream: Box<dyn Stream>,
    /// The socket under `stream`.
    pub socket: TcpStream,
}

impl Connection {
    /// Whether the other end has not closed it. Nothing else may be using it.
    pub fn is_open(&self) -> bool {
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        let is_open = peeked.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |count| count > 0);
        is_open && self.socket.set_nonblocking(false).is_ok()
    }
}

/// What this process brings to every connection.
pub(crate) struct Credentials {
    pub cluster: Cluster,
    pub tls: Option<Tls>,
    pub handshake: Handshake,
}

impl Credentials {
    pub fn call(&self, process: usize) -> Result<Connection> {
        let mut socket = Err(io::Error::other("its name has no address"));
        for address in self.cluster.hosts[process].to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = socket?;
        let mut stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => Box::new(StreamOwned::new(tls.call(process)?, self.prepare(&socket)?)),
            None => Box::new(self.prepare(&socket)?),
        };
        let answer =
            handshake::write(&mut stream, &self.handshake).and_then(|()| handshake::read::<Answer>(&mut stream));
        let handshake =
            answer.map_err(explain)?.map_err(|why| format!("it turned this process away: {}", printable(&why)))?;
        self.require_peer(&handshake)?;
        if handshake.process != process {
            return Err(format!("process {} answers at its address", handshake.process).into());
        }
        Ok(Connection { handshake, stream, socket })
    }

    /// `is_running` says whether the job has all its processes already.
    pub fn answer(&self, socket: TcpStream, is_running: impl FnOnce() -> bool) -> Result<Connection> {
        let mut plain = self.prepare(&socket)?;
        let (handshake, certificate, mut stream): (Handshake, _, Box<dyn Stream>) = match &self.tls {
            Some(tls) => {
                let mut secured = StreamOwned::new(tls.answer()?, plain);
                let handshake = handshake::read(&mut secured).map_err(explain)?;
                (handshake, secured.conn.peer_certificates().and_then(<[_]>::first).cloned(), Box::new(secured))
            }
            None => (handshake::read(&mut plain).map_err(explain)?, None, Box::new(plain)),
        };
        let verdict = self.require_peer(&handshake).and_then(|()| match &self.tls {
            Some(tls) => tls.require_name(&certificate.ok_or("it has no certificate")?, handshake.process),
            None => Ok(()),
        });
        let verdict =
            verdict.and_then(|()| if is_running() { Err("the job is already running".into()) } else { Ok(()) });
        let answer: Answer = verdict.as_ref().map(|()| self.handshake.clone()).map_err(|why| why.to_string());
        let written = handshake::write(&mut stream, &answer);
        verdict.and(written).map(|()| Connection { handshake, stream, socket })
    }

    fn require_peer(&self, handshake: &Handshake) -> Result {
        self.handshake.terms.require_equal(&handshake.terms).map_err(|why| printable(&why))?;
        if handshake.process == self.handshake.process {
            return Err(format!("both processes have --host-index {}", handshake.process).into());
        }
        let is_possible = handshake.process < self.cluster.hosts.len() && (1..=KEY_GROUPS).contains(&handshake.workers);
        if is_possible { Ok(()) } else { Err("its greeting contradicts itself".into()) }
    }

    fn prepare(&self, socket: &TcpStream) -> io::Result<TcpStream> {
        // Heartbeats start only with the job. Until then, nothing else would show that the peer's machine has gone.
        let idle = self.cluster.peer_timeout().clamp(PROBE_INTERVAL, LONGEST_IDLE);
        let keepalive = TcpKeepalive::new().with_time(idle).with_interval(PROBE_INTERVAL).with_retries(PROBES);
        SockRef::from(socket).set_tcp_keepalive(&keepalive)?;
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        socket.set_write_timeout(Some(HANDSHAKE_TIMEOUT))?;
        socket.try_clone()
    }
}

/// A stranger's words go into the log.
fn printable(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control()).take(500).collect()
}

fn explain(error: BoxError) -> BoxError {
    let Some(failure) = error.downcast_ref::<io::Error>() else { return error };
    match (failure.kind(), failure.get_ref().and_then(|inner| inner.downcast_ref())) {
        (_, Some(rustls::Error::InvalidMessage(_))) => "it does not use TLS, and this process does".into(),
        (_, Some(rustls::Error::AlertReceived(alert))) => format!("it refused this process's TLS: {alert:?}").into(),
        (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _) => "it hung up without a greeting".into(),
        (ErrorKind::WouldBlock | ErrorKind::TimedOut, _) => "it sent no greeting in time".into(),
        _ => error,
    }
}
