//! Decides whether a server's certificate is trusted.

use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::settings::Roots;

/// Private CAs are tried first, by the same rules on every system. The system's own verifier comes second.
#[derive(Debug)]
pub(super) struct Verifier {
    provider: Arc<CryptoProvider>,
    authorities: Vec<CertificateDer<'static>>,
    roots: Roots,
    /// `None` if there is no private CA.
    private: Option<Arc<WebPkiServerVerifier>>,
    /// Built on first use, since it may read hundreds of files.
    system: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
}

impl Verifier {
    pub(super) fn new(authorities: Vec<CertificateDer<'static>>, roots: Roots) -> Self {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(authorities.iter().cloned());
        let private = WebPkiServerVerifier::builder_with_provider(Arc::new(store), Arc::clone(&provider)).build().ok();
        Self { provider, authorities, roots, private, system: OnceLock::new() }
    }

    fn verify_privately(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(private) = &self.private else { return Err(CertificateError::UnknownIssuer.into()) };
        match private.verify_server_cert(own, intermediates, name, &[], now) {
            // As Docker does, we accept a server whose own certificate is one of the CAs: `openssl req -x509` makes
            // such, and many private registries run on one. The dates are checked before this error can arise.
            Err(error) if is_ca_as_end_entity(&error) && self.authorities.contains(own) => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }
}

fn is_ca_as_end_entity(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
    matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let private_error = match self.verify_privately(own, intermediates, name, now) {
            Ok(verified) => return Ok(verified),
            Err(error) if self.roots == Roots::GivenOnly => return Err(error),
            Err(error) => error,
        };
        let system = self.system.get_or_init(|| rustls_platform_verifier::Verifier::new(Arc::clone(&self.provider)));
        let system = system.as_ref().map_err(Error::clone);
        match system.and_then(|system| system.verify_server_cert(own, intermediates, name, ocsp, now)) {
            // A private CA that knows the certificate has the better reason, such as a wrong name.
            Err(_) if private_error != CertificateError::UnknownIssuer.into() => Err(private_error),
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
