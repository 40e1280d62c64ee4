use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use imgcompat_scanner::input::read_text;
use imgcompat_scanner::{Error, ErrorKind};
use jiff::Timestamp;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use x509_cert::der::Decode;

use crate::config::{Tls, misconfigured};
use crate::lock;
use crate::watched::{Unusable, Watched};

/// The listener's TLS set-up, which is made again when its files change.
pub(super) struct Certificates {
    own: Watched<Arc<CertifiedKey>>,
    /// Watched apart, so that a CA is withdrawn even while the mirror's own files are unusable.
    client_ca: Option<Watched<Arc<dyn ClientCertVerifier>>>,
    config: Mutex<Arc<ServerConfig>>,
}

impl Certificates {
    pub(super) fn watch(files: &Tls) -> Result<Self, Error> {
        let (cert, key) = (files.cert.clone(), files.key.clone());
        let own = Watched::new(vec![cert.clone(), key.clone()], move || load_own(&cert, &key), Unusable::KeepLast)?;
        let watch_ca = |path: PathBuf| {
            let nobody = Unusable::ReplaceWith(WebPkiClientVerifier::no_client_auth);
            Watched::new(vec![path.clone()], move || load_client_ca(&path), nobody)
        };
        let client_ca = files.client_ca.clone().map(watch_ca).transpose()?;
        let config = Mutex::new(server_config(&own, client_ca.as_ref())?);
        Ok(Self { own, client_ca, config })
    }

    pub(super) fn config(&self) -> Arc<ServerConfig> {
        Arc::clone(&lock(&self.config))
    }

    /// Of the mirror's own certificate. An expired one further up the chain is often one that clients do not need.
    pub(super) fn expiry(&self) -> Option<Timestamp> {
        self.own.get().cert.first().and_then(expiry_of)
    }

    /// Blocks.
    pub(super) fn refresh(&self) {
        let has_new_ca = self.client_ca.as_ref().is_some_and(Watched::refresh);
        if (self.own.refresh() || has_new_ca)
            && let Ok(config) = server_config(&self.own, self.client_ca.as_ref())
        {
            *lock(&self.config) = config;
        }
    }

    /// Why `client-ca` admits nobody.
    pub(super) fn client_ca_fault(&self) -> Option<String> {
        self.client_ca.as_ref()?.fault()
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn load_own(cert: &Path, key: &Path) -> Result<Arc<CertifiedKey>, Error> {
    let private = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes())
        .map_err(|_| unusable(key, "it holds no private key"))?;
    let certified = CertifiedKey::from_der(certificates(cert)?, private, &provider());
    certified.map(Arc::new).map_err(|cause| unusable(cert, cause))
}

fn load_client_ca(path: &Path) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(path)?);
    // A client without a certificate may still be admitted another way.
    let builder = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider()).allow_unauthenticated();
    builder.build().map_err(|cause| unusable(path, cause))
}

fn server_config(
    own: &Watched<Arc<CertifiedKey>>,
    client_ca: Option<&Watched<Arc<dyn ClientCertVerifier>>>,
) -> Result<Arc<ServerConfig>, Error> {
    let verifier = client_ca.map_or_else(WebPkiClientVerifier::no_client_auth, |ca| Arc::clone(&*ca.get()));
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::new(ErrorKind::Local, format!("cannot set up TLS: {cause}")))?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(Arc::clone(&*own.get()))));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn expiry_of(certificate: &CertificateDer<'_>) -> Option<Timestamp> {
    let certificate = x509_cert::Certificate::from_der(certificate).ok()?;
    let since_epoch = certificate.tbs_certificate().validity().not_after.to_unix_duration();
    Some(Timestamp::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(Timestamp::MAX))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| unusable(path, "it holds no certificate"))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    misconfigured(
        format!("cannot use {} for TLS: {cause}", path.display()),
        "give a PEM certificate and the key that belongs to it",
    )
}
