//! Which servers are trusted, and which certificate is shown to them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::address::socket_address;
use super::settings::{Roots, Settings};
use super::verifier::Verifier;
use crate::input::read_text;
use crate::{Error, ErrorKind};

/// A registry's private CAs and client certificate.
#[derive(Default)]
pub(super) struct Trust {
    authorities: Vec<CertificateDer<'static>>,
    roots: Roots,
    pub(super) identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

impl Trust {
    /// Reads the files in `settings`, and those that Docker would use for `registry`.
    pub(super) fn load(registry: &str, settings: &Settings) -> Result<Self, Error> {
        let folders = if settings.roots == Roots::All { docker_folders(registry) } else { Vec::new() };
        let listings = folders.into_iter().filter_map(|folder| folder.read_dir().ok());
        let docker_files: Vec<PathBuf> = listings.flatten().flatten().map(|entry| entry.path()).collect();
        let with_extension =
            |wanted: &'static str| docker_files.iter().filter(move |path| path.extension() == Some(wanted.as_ref()));

        // Docker's files are often readable by root alone, which is no reason to fail.
        let mut authorities: Vec<_> = with_extension("crt").flat_map(|path| certificates(path)).flatten().collect();
        if let Some(path) = &settings.ca_file {
            authorities.extend(certificates(path)?);
        }
        let identity = match (&settings.client_cert, &settings.client_key) {
            (Some(certificate), key) => Some(identity(certificate, key.as_ref().unwrap_or(certificate))?),
            (None, Some(_)) => {
                return Err(Error::invalid("client-key is set without client-cert").with_help("set both"));
            }
            (None, None) => with_extension("cert").find_map(|path| identity(path, &path.with_extension("key")).ok()),
        };
        Ok(Self { authorities, roots: settings.roots, identity })
    }

    /// Also trusts the certificates in `pem`. `origin` names it in an error.
    pub(super) fn with_authorities(pem: &str, origin: &str) -> Result<Self, Error> {
        Ok(Self { authorities: parse_certificates(pem, origin.as_ref())?, ..Self::default() })
    }

    /// Trusts the system's roots and our own.
    pub(super) fn config(&self) -> Result<ClientConfig, Error> {
        let mut authorities = self.authorities.clone();
        // On Windows and macOS the system's verifier knows nothing of this variable. Other programs share it, so
        // what is wrong with its file is no reason to fail.
        if let Some(path) = std::env::var_os("SSL_CERT_FILE").filter(|_| self.roots == Roots::All) {
            authorities.extend(certificates(path.as_ref()).unwrap_or_default());
        }
        let verifier = Verifier::new(authorities, self.roots);
        let builder = builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        match &self.identity {
            Some((chain, key)) => builder.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(unusable),
            None => Ok(builder.with_no_client_auth()),
        }
    }
}

/// Where Docker keeps the certificates of `registry` on this system.
fn docker_folders(registry: &str) -> Vec<PathBuf> {
    let of_desktop = std::env::home_dir().map(|home| home.join(".docker").join("certs.d"));
    if cfg!(windows) {
        // Here `/etc` would be a folder on the current drive, which any user may create.
        let of_engine = std::env::var_os("ProgramData").map(|data| Path::new(&data).join("docker").join("certs.d"));
        let folders = [of_engine, of_desktop].into_iter().flatten().filter(|folder| folder.is_absolute());
        return folders.map(|folder| folder.join(registry.replace(':', ""))).collect();
    }
    let mut folders = vec![Path::new("/etc/docker/certs.d").join(registry)];
    if cfg!(target_os = "macos") {
        folders.extend(of_desktop.map(|folder| folder.join(registry)));
    }
    folders
}

/// Whether the server at `url` speaks TLS. It is sent an empty hello that also ends an HTTP request, so that either
/// kind of server objects at once, each in its own language.
pub(super) async fn is_spoken_at(url: &Url) -> Result<bool, Error> {
    const PROBE: &[u8] = b"\x16\x03\x01\x00\x04\x01\x00\x00\x00\r\n\r\n";
    const TLS_ALERT: u8 = 0x15;
    let address = socket_address(url);
    let failed = |cause| Error::new(ErrorKind::Unavailable, format!("the connection to {address} failed: {cause}"));
    let mut socket = tokio::net::TcpStream::connect(&address).await.map_err(failed)?;
    socket.write_all(PROBE).await.map_err(failed)?;
    let first_byte = tokio::time::timeout(Duration::from_secs(2), socket.read_u8()).await;
    Ok(matches!(first_byte, Ok(Ok(TLS_ALERT))))
}

/// Trusts nobody, and so spares plain HTTP the cost of loading the system's roots.
pub(super) fn distrustful_config() -> Result<ClientConfig, Error> {
    Ok(builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

fn builder() -> Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>, Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(unusable)
}

fn unusable(error: rustls::Error) -> Error {
    Error::new(ErrorKind::Local, format!("cannot set up TLS: {error}"))
        .with_help("check the CA certificates and the client key")
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    parse_certificates(&read_text(path)?, path)
}

fn parse_certificates(pem: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| not_pem(path, "certificate"))
}

fn identity(certificate: &Path, key: &Path) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
    let private = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes()).map_err(|_| not_pem(key, "private key"))?;
    Ok((certificates(certificate)?, private))
}

fn not_pem(path: &Path, what: &str) -> Error {
    Error::invalid(format!("{} holds no PEM {what}", path.display())).with_help("give a file with a -----BEGIN line")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unix_looks_in_etc() {
        let in_etc = Path::new("/etc/docker/certs.d").join("r.test");
        assert_eq!(docker_folders("r.test").contains(&in_etc), !cfg!(windows));
    }
}
