//! A blocking connection in replication mode, which the client that the sink uses does not have.
//!
//! The crate pgwire-replication has one, but its TLS would bring in a second cryptography library, and could not use the
//! checks of `verifier.rs`. The messages and the passwords are those of postgres-protocol.

use crate::postgres::address::Address;
use crate::postgres::session::judge_answer;
use crate::service::retry::{Failure, Outcome};
use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_postgres::config::{self, Host, SslMode};

/// A read gives up after this long, so that its thread can tend to other things.
const READ_TIMEOUT: Duration = Duration::from_millis(200);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 64 << 10;

/// These fix the text form of values, and keep a policy or a timeout from cutting a copy short.
const SESSION_SETTINGS: [(&str, &str); 9] = [
    ("replication", "database"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

trait Socket: Read + Write + Send {}

impl<S: Read + Write + Send> Socket for S {}

pub struct Wire {
    socket: Box<dyn Socket>,
    received: BytesMut,
    chunk: Box<[u8]>,
    pub heard_at: Instant,
}

fn lost(error: io::Error) -> Failure {
    // rustls reports a certificate that it rejects as invalid data.
    match error.kind() {
        ErrorKind::InvalidData | ErrorKind::InvalidInput => Failure::Permanent(error.to_string()),
        _ => Failure::Transient(format!("the replication connection has failed: {error}")),
    }
}

pub fn malformed() -> Failure {
    Failure::Permanent("the server has sent a message that is not of the replication protocol".into())
}

fn open_socket(address: &Address, place: usize, host: &Host) -> io::Result<Box<dyn Socket>> {
    let config = &address.config;
    let port = config.get_ports().get(place).or(config.get_ports().first()).map_or(5432, |port| *port);
    let name = match host {
        Host::Tcp(name) => name,
        #[cfg(unix)]
        Host::Unix(folder) => {
            let socket = std::os::unix::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}")))?;
            socket.set_read_timeout(Some(READ_TIMEOUT))?;
            return Ok(Box::new(socket));
        }
    };
    let target = config.get_hostaddrs().get(place).map_or(name.clone(), ToString::to_string);
    let attempts = (&*target, port).to_socket_addrs()?.map(|at| TcpStream::connect_timeout(&at, CONNECT_TIMEOUT));
    let mut socket = first_success(attempts)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    socket2::SockRef::from(&socket).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(CONNECT_TIMEOUT))?;
    let mut answer = [b'N'];
    if config.get_ssl_mode() != SslMode::Disable {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request)?;
        socket.read_exact(&mut answer)?;
    }
    let refusal = |cause: String| io::Error::new(ErrorKind::InvalidData, cause);
    if answer != [b'S'] {
        socket.set_read_timeout(Some(READ_TIMEOUT))?;
        let is_allowed = config.get_ssl_mode() != SslMode::Require;
        return if is_allowed { Ok(Box::new(socket)) } else { Err(refusal("the server has no TLS".into())) };
    }
    let name = ServerName::try_from(name.clone()).map_err(|error| refusal(error.to_string()))?;
    let tls = ClientConnection::new(Arc::new(address.tls.config().map_err(refusal)?), name);
    let mut tls = tls.map_err(|error| refusal(error.to_string()))?;
    while tls.is_handshaking() {
        tls.complete_io(&mut socket)?;
    }
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    Ok(Box::new(StreamOwned::new(tls, socket)))
}

fn first_success<T>(attempts: impl Iterator<Item = io::Result<T>>) -> io::Result<T> {
    let mut last = Err(ErrorKind::AddrNotAvailable.into());
    for attempt in attempts {
        last = attempt;
        if last.is_ok() {
            break;
        }
    }
    last
}

impl Wire {
    pub fn connect(address: &Address, user: &str) -> Outcome<Wire> {
        let config = &address.config;
        if config.get_channel_binding() == config::ChannelBinding::Require {
            return Err(Failure::Permanent(
                "replication has no channel binding here; use `sslmode=verify-full`".into(),
            ));
        }
        let hosts = config.get_hosts().iter().enumerate();
        let socket = first_success(hosts.map(|(place, host)| open_socket(address, place, host))).map_err(lost)?;
        let mut wire =
            Wire { socket, received: BytesMut::new(), chunk: vec![0; READ_BYTES].into(), heard_at: Instant::now() };
        let own = [
            ("user", user),
            ("database", config.get_dbname().unwrap_or(user)),
            ("application_name", config.get_application_name().unwrap_or_default()),
        ];
        wire.send(|bytes| frontend::startup_message(own.into_iter().chain(SESSION_SETTINGS), bytes))?;
        wire.log_in(user, config.get_password().unwrap_or_default())?;
        Ok(wire)
    }

    fn log_in(&mut self, user: &str, password: &[u8]) -> Outcome {
        let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
        loop {
            let (tag, mut body) = match self.next()? {
                Some((b'Z', _)) => return Ok(()),
                Some(message) => message,
                None if self.heard_at.elapsed() > CONNECT_TIMEOUT => return Err(lost(ErrorKind::TimedOut.into())),
                None => continue,
            };
            match if tag == b'R' { body.try_get_i32().map_err(|_| malformed())? } else { 0 } {
                0 => {}
                3 => self.send(|bytes| frontend::password_message(password, bytes))?,
                5 => {
                    let hash = md5_hash(user.as_bytes(), password, *body.first_chunk().ok_or_else(malformed)?);
                    self.send(|bytes| frontend::password_message(hash.as_bytes(), bytes))?;
                }
                10 => self.send(|bytes| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), bytes))?,
                11 => self
                    .send(|bytes| scram.update(&body).and_then(|()| frontend::sasl_response(scram.message(), bytes)))?,
                12 => scram.finish(&body).map_err(lost)?,
                _ => return Err(Failure::Permanent("the server asks for a login other than by password".into())),
            }
        }
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Outcome {
        let mut bytes = BytesMut::new();
        write(&mut bytes).and_then(|()| self.socket.write_all(&bytes)).and_then(|()| self.socket.flush()).map_err(lost)
    }

    pub fn send_query(&mut self, query: &str) -> Outcome {
        self.send(|bytes| frontend::query(query, bytes))
    }

    /// Lets the server forget its log up to `confirmed`, and asks it for a sign of life.
    pub fn send_status(&mut self, confirmed: u64) -> Outcome {
        let status = [&b"r"[..], &confirmed.to_be_bytes().repeat(3), &[0; 8], &[1]].concat();
        self.send(|bytes| frontend::CopyData::new(&status[..]).map(|data| data.write(bytes)))
    }

    pub fn close(mut self) {
        let _ = self.send(|bytes| {
            frontend::terminate(bytes);
            Ok(())
        });
    }

    /// Whether [`Wire::next`] can answer without reading.
    pub fn has_message(&self) -> bool {
        self.message_length().is_some_and(|length| length <= self.received.len())
    }

    fn message_length(&self) -> Option<usize> {
        Some(u32::from_be_bytes(*self.received.get(1..)?.first_chunk()?).max(4) as usize + 1)
    }

    /// The tag and the body of the next message, unless none is whole after one read. An error of the server's fails it.
    pub fn next(&mut self) -> Outcome<Option<(u8, Bytes)>> {
        if !self.has_message() {
            match self.socket.read(&mut self.chunk) {
                Ok(0) => return Err(lost(ErrorKind::UnexpectedEof.into())),
                Ok(count) => self.received.extend_from_slice(&self.chunk[..count]),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(lost(error)),
            }
            self.heard_at = Instant::now();
        }
        let Some(length) = self.message_length().filter(|_| self.has_message()) else { return Ok(None) };
        let message = self.received.split_to(length).freeze();
        let (tag, body) = (message[0], message.slice(5..));
        if tag != b'E' {
            return Ok(Some((tag, body)));
        }
        let field = |kind| body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[kind]));
        let [code, text, detail] = [b'C', b'M', b'D'].map(|kind| field(kind).map(String::from_utf8_lossy));
        Err(judge_answer(&code.unwrap_or_default(), &text.unwrap_or_default(), detail.as_deref()).into())
    }
}
