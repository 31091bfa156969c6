//! Where the processes of a job are, and how they know each other.

use millstream_core::time::{minutes, seconds};
use millstream_core::{Result, Span};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

/// How one process joins a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// The `HOST:PORT` of every process, the same list in all of them.
    pub hosts: Vec<String>,
    /// The place of this process in `hosts`.
    pub index: usize,
    /// The address to listen on, if it is not the one in `hosts`.
    pub listen: Option<String>,
    /// The files for mutual TLS.
    pub tls: Option<TlsFiles>,
    /// Allows hosts other than loopback without TLS.
    pub insecure: bool,
    /// How long to wait for the other processes at the start.
    pub join_timeout: Span,
    /// How long a process may be silent before the job fails.
    pub peer_timeout: Span,
}

/// Files in PEM form.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// This process's certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
    /// The authorities whose certificates are accepted.
    pub authority: PathBuf,
}

impl Cluster {
    /// Process `index` of `hosts`, with the usual timeouts.
    pub fn new(hosts: Vec<String>, index: usize) -> Cluster {
        let (join_timeout, peer_timeout) = (minutes(5), seconds(5));
        Cluster { hosts, index, listen: None, tls: None, insecure: false, join_timeout, peer_timeout }
    }

    pub(crate) fn check(&self) -> Result {
        if self.index >= self.hosts.len() {
            let (index, count) = (self.index, self.hosts.len());
            return Err(format!("--host-index is {index}, but --hosts has {count}, which count from 0").into());
        }
        if let Some((_, twice)) = self.hosts.iter().enumerate().find(|(at, host)| self.hosts[..*at].contains(host)) {
            return Err(format!("--hosts has {twice} twice").into());
        }
        for address in self.hosts.iter().chain(&self.listen) {
            let host = host_of(address)?;
            let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
            if !is_loopback && self.tls.is_none() && !self.insecure {
                return Err(format!(
                    "{address} is not a loopback address, so anyone on the network could read or join the job; give \
                     --tls-cert, --tls-key and --tls-ca, or say --insecure"
                )
                .into());
            }
        }
        if self.insecure && self.tls.is_some() {
            return Err("--insecure means no TLS, so it cannot have certificates".into());
        }
        self.join_timeout.require_positive("--join-timeout")?;
        Ok(self.peer_timeout.require_positive("--peer-timeout")?)
    }

    pub(crate) fn name_of(&self, process: usize) -> String {
        format!("process {process} ({})", self.hosts.get(process).map_or("unknown", String::as_str))
    }

    pub(crate) fn join_timeout(&self) -> Duration {
        duration(self.join_timeout)
    }

    pub(crate) fn peer_timeout(&self) -> Duration {
        duration(self.peer_timeout)
    }
}

fn duration(span: Span) -> Duration {
    Duration::from_millis(span.as_millis().unsigned_abs())
}

/// The name or IP address in `HOST:PORT`.
pub(crate) fn host_of(address: &str) -> Result<&str, String> {
    let split = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok_and(|port| port > 0));
    let host = split.and_then(|(host, _)| match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']'),
        None => Some(host).filter(|host| !host.contains([':', '/', ' '])),
    });
    host.filter(|host| !host.is_empty()).ok_or_else(|| format!("`{address}` is not HOST:PORT, as in `10.0.0.1:7100`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(hosts: &str, change: impl FnOnce(&mut Cluster)) -> String {
        let mut cluster = Cluster::new(hosts.split(',').map(Into::into).collect(), 0);
        change(&mut cluster);
        cluster.check().err().map_or(String::new(), |error| error.to_string())
    }

    #[test]
    fn only_loopback_is_allowed_without_tls_unless_the_user_says_so() {
        assert_eq!(refusal("localhost:1,127.0.0.2:1,[::1]:1", |_| {}), "");
        assert!(refusal("localhost:1,b.example:1", |_| {}).starts_with("b.example:1 is not a loopback address"));
        assert!(refusal("localhost:1", |cluster| cluster.listen = Some("0.0.0.0:1".into())).contains("--insecure"));
        assert_eq!(refusal("localhost:1,b.example:1", |cluster| cluster.insecure = true), "");
    }

    #[test]
    fn mistakes_in_the_list_are_named() {
        for address in ["localhost", "localhost:0", ":1", "::1:1", "tcp://localhost:1", "localhost:65536", ""] {
            assert!(refusal(address, |_| {}).starts_with(&format!("`{address}` is not HOST:PORT")));
        }
        assert_eq!(refusal("localhost:1,localhost:1", |_| {}), "--hosts has localhost:1 twice");
        assert!(refusal("localhost:1", |cluster| cluster.index = 1).starts_with("--host-index is 1, but"));
    }
}
