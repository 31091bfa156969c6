//! Mutual TLS. Whichever end it is at, a process's certificate must be valid for its name in the list of hosts.

use crate::config::{Cluster, TlsFiles, host_of};
use millstream_core::Result;
use rustls::client::{Resumption, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection};
use std::path::Path;
use std::sync::Arc;

pub(crate) struct Tls {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    /// By process.
    names: Vec<ServerName<'static>>,
}

impl Tls {
    pub fn load(files: &TlsFiles, cluster: &Cluster) -> Result<Tls> {
        let mut roots = RootCertStore::empty();
        for authority in chain_in(&files.authority)? {
            roots.add(authority).map_err(|error| format!("cannot trust {}: {error}", files.authority.display()))?;
        }
        let (chain, roots, key_path) = (chain_in(&files.certificate)?, Arc::new(roots), files.key.display());
        // The parser's own errors could quote the key.
        let key = std::fs::read(&files.key).map_err(|error| format!("cannot read {key_path}: {error}"))?;
        let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| format!("{key_path} holds no key in PEM form"))?;
        let misfit = |error| format!("cannot use {key_path} with {}: {error}", files.certificate.display());

        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let versions = [&rustls::version::TLS13];
        let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&versions)?;
        let server = server.with_client_cert_verifier(callers).with_single_cert(chain.clone(), key.clone_key());
        let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions)?;
        let client = client.with_root_certificates(roots).with_client_auth_cert(chain.clone(), key);
        let (mut server, mut client) = (server.map_err(misfit)?, client.map_err(misfit)?);
        (server.send_tls13_tickets, client.resumption) = (0, Resumption::disabled());

        let name = |address: &String| -> Result<_> {
            let name = ServerName::try_from(host_of(address)?.to_owned());
            Ok(name.map_err(|_| format!("no certificate can name the host of {address}"))?)
        };
        let names = cluster.hosts.iter().map(name).collect::<Result<_>>()?;
        let tls = Tls { client: Arc::new(client), server: Arc::new(server), names };
        let own = tls.require_name(&chain[0], cluster.index);
        own.map_err(|error| format!("{} does not fit this process: {error}", files.certificate.display()))?;
        Ok(tls)
    }

    pub fn call(&self, process: usize) -> Result<ClientConnection> {
        Ok(ClientConnection::new(Arc::clone(&self.client), self.names[process].clone())?)
    }

    pub fn answer(&self) -> Result<ServerConnection> {
        Ok(ServerConnection::new(Arc::clone(&self.server))?)
    }

    pub fn require_name(&self, certificate: &CertificateDer<'_>, process: usize) -> Result {
        Ok(verify_server_name(&ParsedCertificate::try_from(certificate)?, &self.names[process])?)
    }
}

/// It is never empty.
fn chain_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let chain = chain.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if chain.is_empty() {
        Err(format!("{} holds no certificate in PEM form", path.display()).into())
    } else {
        Ok(chain)
    }
}
