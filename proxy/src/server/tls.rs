use std::path::{Path, PathBuf};
use std::sync::Arc;

use imgcompat_common::pem;
use imgcompat_scanner::input::read_text;
use imgcompat_scanner::{Error, ErrorKind};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};

use crate::config::{Tls, misconfigured};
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
        Arc::clone(&self.config.lock())
    }

    /// Of the mirror's own certificate. An expired one further up the chain is often one that clients do not need.
    pub(super) fn expiry(&self) -> Option<Timestamp> {
        self.own.get().cert.first().and_then(pem::expiry)
    }

    /// Blocks.
    pub(super) fn refresh(&self) {
        let has_new_ca = self.client_ca.as_ref().is_some_and(Watched::refresh);
        if (self.own.refresh() || has_new_ca)
            && let Ok(config) = server_config(&self.own, self.client_ca.as_ref())
        {
            *self.config.lock() = config;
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
    let private = pem::private_key(&read_text(key)?).map_err(|cause| unusable(key, cause))?;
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

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    pem::certificates(&read_text(path)?).map_err(|cause| unusable(path, cause))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    misconfigured(
        format!("cannot use {} for TLS: {cause}", path.display()),
        "give a PEM certificate and the key that belongs to it",
    )
}
