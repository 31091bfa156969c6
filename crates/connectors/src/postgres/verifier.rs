//! Checks a server's certificate as libpq does.
//!
//! webpki follows the rules of the web, and refuses three kinds of certificate that PostgreSQL's manual tells people to
//! make: one that is its own authority, one of X.509 version 1, and one that has its host only in the common name.
//! They are accepted here when nothing is checked, or when the user has named the authorities.

use super::tls::Check;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

#[derive(Debug)]
pub struct Verifier {
    check: Check,
    roots: RootCertStore,
    /// The certificates in `sslrootcert`. It is empty if the roots are the system's.
    own_roots: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(check: Check, certificates: Vec<CertificateDer<'_>>, algorithms: WebPkiSupportedAlgorithms) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Verifier { check, roots, own_roots: Vec::new(), algorithms }
    }

    pub fn with_own_roots(check: Check, roots: Vec<CertificateDer<'_>>, algorithms: WebPkiSupportedAlgorithms) -> Self {
        let own_roots = roots.iter().filter_map(|root| parse(root).ok()).collect();
        Verifier { own_roots, ..Verifier::new(check, roots, algorithms) }
    }

    fn check_issuer(&self, der: &CertificateDer<'_>, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Error> {
        let certificate = parse(der)?;
        if !self.own_roots.contains(&certificate) {
            if certificate.tbs_certificate.version != Version::V1 {
                let parsed = ParsedCertificate::try_from(der)?;
                return verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    chain,
                    now,
                    self.algorithms.all,
                );
            }
            if !self.own_roots.iter().any(|root| self.has_issued(root, &certificate) == Ok(true)) {
                return Err(Error::General(
                    "the server's certificate is of X.509 version 1, so the one that signed it must be in `sslrootcert`"
                        .into(),
                ));
            }
        }
        let validity = certificate.tbs_certificate.validity;
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet.into()),
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired.into()),
            _ => Ok(()),
        }
    }

    fn has_issued(&self, root: &Certificate, certificate: &Certificate) -> der::Result<bool> {
        let (root, signed) = (&root.tbs_certificate, &certificate.tbs_certificate);
        let is_authority = root.get::<BasicConstraints>()?.is_none_or(|(_, constraints)| constraints.ca);
        let (key, signature) = (root.subject_public_key_info.to_der()?, certificate.signature.raw_bytes());
        Ok(is_authority
            && root.subject == signed.issuer
            && is_signed(&key, self.algorithms.all, &signed.to_der()?, signature))
    }

    fn check_name(
        &self,
        der: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
    ) -> Result<(), Error> {
        let signed = parse(der)?.tbs_certificate;
        // webpki holds an authority to its name constraints only for alternative names.
        let is_unconstrained =
            |issuer: &Certificate| matches!(issuer.tbs_certificate.get::<NameConstraints>(), Ok(None));
        let goes_by_common_name = !self.own_roots.is_empty()
            && matches!(signed.get::<SubjectAltName>(), Ok(None))
            && self.own_roots.iter().all(is_unconstrained)
            && chain.iter().all(|issuer| parse(issuer).is_ok_and(|issuer| is_unconstrained(&issuer)));
        if !goes_by_common_name {
            return verify_server_name(&ParsedCertificate::try_from(der)?, host);
        }
        let name = signed.subject.0.iter().flat_map(|part| part.0.iter()).find(|part| part.oid == COMMON_NAME);
        let name = String::from_utf8_lossy(name.map_or(&[], |name| name.value.value()));
        if is_name_of(&host.to_str(), &name) {
            return Ok(());
        }
        Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented: vec![name.into()] }.into())
    }
}

fn parse(der: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)
}

fn public_key_of(der: &CertificateDer<'_>) -> Result<Vec<u8>, CertificateError> {
    parse(der)?.tbs_certificate.subject_public_key_info.to_der().map_err(|_| CertificateError::BadEncoding)
}

fn is_signed(key: &[u8], algorithms: &[&dyn SignatureVerificationAlgorithm], message: &[u8], signature: &[u8]) -> bool {
    webpki::RawPublicKeyEntity::try_from(&key.into()).is_ok_and(|key| {
        algorithms.iter().any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}

/// A `*` stands for the first label of the host.
fn is_name_of(host: &str, name: &str) -> bool {
    match name.strip_prefix("*.") {
        Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        None => host.eq_ignore_ascii_case(name),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check >= Check::Issuer {
            self.check_issuer(certificate, chain, now)?;
        }
        if self.check == Check::IssuerAndName {
            self.check_name(certificate, chain, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = algorithms.map_or(&[][..], |(_, algorithms)| algorithms);
        let is_valid = is_signed(&public_key_of(certificate)?, algorithms, message, signed.signature());
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key_of(certificate)?.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
