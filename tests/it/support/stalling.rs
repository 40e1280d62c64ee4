//! Clients that ask, and then neither read nor send any more. They are written by hand, since a library would read on.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::RUNTIME;

/// As many as the mirror lets one connection have.
pub const STREAMS: u32 = 16;
/// What an upload sends of the gigabyte that it announces, if the mirror takes so much.
const UPLOAD_BYTES: usize = 1 << 20;
const FRAME_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    /// With so many streams, and windows that hold nothing back.
    Http2(u32),
}

pub struct Stalling<'a> {
    pub address: &'a str,
    /// The path of the certificate to trust, for TLS.
    pub certificate: Option<&'a str>,
    pub protocol: Protocol,
    /// `GET`, or `POST` for an upload.
    pub method: &'a str,
    /// Below `/v2/`. The clients take them in turn.
    pub paths: &'a [String],
}

pub type Client = Box<dyn AsyncWrite + Unpin + Send>;

impl Stalling<'_> {
    /// They stay until they are dropped, or the mirror hangs up.
    pub fn start(&self, count: usize) -> Vec<Client> {
        let connector = self.certificate.map(|path| {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(path).unwrap()).unwrap();
            let builder = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
            let builder = builder.with_safe_default_protocol_versions().unwrap();
            TlsConnector::from(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
        });
        let clients = self.paths.iter().cycle().take(count).map(|path| self.connect(connector.as_ref(), path));
        RUNTIME.block_on(stream::iter(clients).buffer_unordered(256).collect())
    }

    async fn connect(&self, connector: Option<&TlsConnector>, path: &str) -> Client {
        // Small, so that the kernel does not take over what the mirror would hold.
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(8 << 10).unwrap();
        socket.set_send_buffer_size(64 << 10).unwrap();
        let stream = socket.connect(self.address.parse().unwrap()).await.unwrap();
        let name = ServerName::from(stream.peer_addr().unwrap().ip());
        let mut client: Client = match connector {
            Some(connector) => Box::new(connector.connect(name, stream).await.unwrap()),
            None => Box::new(stream),
        };
        let request = match self.protocol {
            Protocol::Http1 => self.over_http1(path),
            Protocol::Http2(streams) => self.over_http2(path, streams),
        };
        let send = async { client.write_all(&request).await.and(client.flush().await) };
        tokio::time::timeout(Duration::from_secs(1), send).await.ok();
        client
    }

    fn is_upload(&self) -> bool {
        self.method != "GET"
    }

    fn over_http1(&self, path: &str) -> Vec<u8> {
        let length = if self.is_upload() { "content-length: 1000000000\r\n" } else { "" };
        let mut request = format!("{} /v2/{path} HTTP/1.1\r\nhost: mirror\r\n{length}\r\n", self.method).into_bytes();
        if self.is_upload() {
            request.resize(UPLOAD_BYTES, 0);
        }
        request
    }

    fn over_http2(&self, path: &str, streams: u32) -> Vec<u8> {
        let [data, headers, settings, window_update] = [0, 1, 4, 8];
        let [end_stream, end_headers] = [1, 4];
        let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
            [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
        };
        let large_window = (1u32 << 30).to_be_bytes();
        let mut request = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        request.extend(frame(settings, 0, 0, &[&[0, 4], &large_window[..]].concat()));
        request.extend(frame(window_update, 0, 0, &large_window));

        // Each field as a literal, whose length fits one byte.
        let path = format!("/v2/{path}");
        let mut block = Vec::new();
        for (name, value) in
            [(":method", self.method), (":scheme", "https"), (":authority", "mirror"), (":path", &path)]
        {
            block.extend([&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat());
        }
        for stream in (1..2 * streams).step_by(2) {
            let flags = if self.is_upload() { end_headers } else { end_headers | end_stream };
            request.extend(frame(headers, flags, stream, &block));
        }
        if self.is_upload() {
            for stream in (1..2 * streams).step_by(2).cycle().take(UPLOAD_BYTES / FRAME_BYTES - 1) {
                request.extend(frame(data, 0, stream, &[0; FRAME_BYTES]));
            }
        }
        request
    }
}
