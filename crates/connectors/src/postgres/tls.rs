//! TLS with the checks that libpq's `sslmode` stands for.

use super::verifier::Verifier;
use rustls::ClientConfig;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::sync::Arc;
use tokio_postgres_rustls::MakeRustlsConnect;

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Nothing,
    Issuer,
    #[default]
    IssuerAndName,
}

/// The paths are those of PEM files.
#[derive(Default)]
pub struct Tls {
    pub check: Check,
    /// In place of the system's.
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        self.config().map(MakeRustlsConnect::new)
    }

    pub fn config(&self) -> Result<ClientConfig, String> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let provider = Arc::new(ring::default_provider());
        let (keys, algorithms) = (provider.key_provider, provider.signature_verification_algorithms);
        let verifier = match &self.roots {
            _ if self.check == Check::Nothing => Verifier::new(self.check, Vec::new(), algorithms),
            Some(path) => Verifier::with_own_roots(self.check, certificates(path)?, algorithms),
            None => Verifier::new(self.check, rustls_native_certs::load_native_certs().certs, algorithms),
        };
        let versions = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = versions.map_err(|error| error.to_string())?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (Some(certificate), Some(path)) => {
                let key =
                    PrivateKeyDer::from_pem_file(path).map_err(|_| format!("cannot read a private key in {path}"))?;
                let key =
                    keys.load_private_key(key).map_err(|error| format!("cannot use the key in {path}: {error}"))?;
                let identity = CertifiedKey::new(certificates(certificate)?, key);
                // rustls cannot read a certificate of version 1, but the server can.
                if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
                    return Err(format!("the key in {path} is not that of {certificate}"));
                }
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            (None, None) => builder.with_no_client_auth(),
            _ => return Err("`sslcert` and `sslkey` must be given together".into()),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{path} holds no certificate in PEM form")),
        found => found.map_err(|error| format!("cannot read the certificates in {path}: {error}")),
    }
}
