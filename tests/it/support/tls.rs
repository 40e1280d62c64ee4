//! TLS in front of a stand-in, with a certificate from a CA of its own.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use super::RUNTIME;
use super::binary::Sandbox;

pub struct TlsFront {
    pub address: String,
    /// The CA's certificate, in PEM.
    pub authority: String,
    /// Its own certificate and key, in PEM. A client can show them too.
    pub identity: String,
}

impl TlsFront {
    /// Passes connections on to the address `backend`. The certificate is for `name` alone.
    pub fn start(backend: &str, name: &str) -> Self {
        Self::listen(backend, name, false)
    }

    /// The same, for clients with a certificate from its CA only.
    pub fn for_certificate_holders(backend: &str, name: &str) -> Self {
        Self::listen(backend, name, true)
    }

    fn listen(backend: &str, name: &str, wants_certificate: bool) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();

        let identity = certificate.pem() + &key.serialize_pem();
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let mut clients = WebPkiClientVerifier::no_client_auth();
        if wants_certificate {
            let mut roots = RootCertStore::empty();
            roots.add(authority.der().clone()).unwrap();
            clients = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build().unwrap();
        }
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let backend = backend.to_owned();
        RUNTIME.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, backend) = (acceptor.accept(socket), backend.clone());
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(backend).await?).await
                });
            }
        });
        Self { address, authority: authority.pem(), identity }
    }
}

/// Writes `mirror.pem`, a key and a certificate for 127.0.0.1, and gives the lines that make a mirror use it.
pub fn mirror_settings(sandbox: &Sandbox) -> &'static str {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    sandbox.write("mirror.pem", own.cert.pem() + &own.signing_key.serialize_pem());
    "serve.tls = { cert = 'mirror.pem', key = 'mirror.pem' }\n"
}
