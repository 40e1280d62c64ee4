//! Accepts connections and serves each one, within the limits on number, header size and idleness.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio_rustls::TlsAcceptor;

use super::socket::{Activity, Body, Socket};
use crate::admin;
use crate::api::{Api, Content, Peer};
use crate::cache::{Reader, Windows};
use crate::watched::Watched;

const HEADER_BYTES: usize = 64 << 10;
const HTTP2_STREAMS: u32 = 32;
const ADMIN_CONNECTIONS: usize = 64;
const MOST_BEING_TURNED_AWAY: usize = 256;
const BUSY: &[u8] = b"HTTP/1.1 503 The mirror is at its limit of connections\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Registry,
    Admin,
}

pub(super) struct Listener {
    socket: TcpListener,
    service: Service,
}

#[derive(Clone)]
struct Service {
    role: Role,
    certificates: Option<Arc<Watched<ServerConfig>>>,
    api: Arc<Api>,
}

impl Listener {
    pub(super) fn new(
        socket: TcpListener,
        role: Role,
        certificates: Option<Arc<Watched<ServerConfig>>>,
        api: Arc<Api>,
    ) -> Self {
        Self { socket, service: Service { role, certificates, api } }
    }

    pub(super) fn address(&self) -> Option<SocketAddr> {
        self.socket.local_addr().ok()
    }

    pub(super) async fn accept(self, is_draining: watch::Receiver<bool>) {
        let most =
            if self.service.role == Role::Admin { ADMIN_CONNECTIONS } else { self.service.api.config.max_connections };
        let (seats, doorway) = (
            Arc::new(Semaphore::new(most.min(Semaphore::MAX_PERMITS))),
            Arc::new(Semaphore::new(MOST_BEING_TURNED_AWAY)),
        );
        loop {
            let (stream, from) = match self.socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (service, is_draining) = (self.service.clone(), is_draining.clone());
            // Leaving a client in the backlog would be silence, and containerd does not fall back from that.
            if let Ok(seat) = Arc::clone(&seats).try_acquire_owned() {
                tokio::spawn(async move {
                    let _seat = seat;
                    service.api.metrics.connections.inc();
                    service.serve(stream, from.ip().to_canonical(), is_draining).await;
                    service.api.metrics.connections.dec();
                });
            } else if let (Ok(place), None) = (Arc::clone(&doorway).try_acquire_owned(), &service.certificates) {
                tokio::spawn(async move {
                    let _place = place;
                    tokio::time::timeout(Duration::from_secs(1), turn_away(stream)).await.ok();
                });
            }
        }
    }
}

/// Closing with the request unread would reset the connection before the client sees the answer.
async fn turn_away(mut stream: TcpStream) -> std::io::Result<()> {
    if stream.read(&mut vec![0; HEADER_BYTES]).await? > 0 {
        stream.write_all(BUSY).await?;
    }
    stream.shutdown().await
}

impl Service {
    async fn serve(&self, stream: TcpStream, address: IpAddr, is_draining: watch::Receiver<bool>) {
        stream.set_nodelay(true).ok();
        let (activity, windows) = (Arc::new(Activity::default()), Windows::default());
        let socket = Socket { stream, windows: windows.clone(), activity: Arc::clone(&activity) };
        let serving = async {
            let Some(certificates) = &self.certificates else {
                let reader = if cfg!(target_os = "linux") { Reader::Sendfile(windows) } else { Reader::Copying };
                return self.speak_http(socket, Peer::plain(address, reader), &activity, is_draining).await;
            };
            if let Ok(secured) = TlsAcceptor::from(certificates.get()).accept(socket).await {
                let peer = Peer::over_tls(address, secured.get_ref().1.peer_certificates().is_some());
                self.speak_http(secured, peer, &activity, is_draining).await;
            }
        };
        tokio::select! {
            biased;
            () = serving => {}
            () = activity.idle(self.api.config.idle_timeout.0) => {}
        }
    }

    async fn speak_http(
        &self,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
        activity: &Arc<Activity>,
        mut is_draining: watch::Receiver<bool>,
    ) {
        let shared = Arc::new((self.clone(), peer, Arc::clone(activity)));
        let respond = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let shared = Arc::clone(&shared);
            async move {
                let (service, peer, activity) = &*shared;
                let (_waiting, is_head) = (activity.waiting(), request.method() == Method::HEAD);
                let response = match service.role {
                    Role::Registry => service.api.handle(request, peer).await,
                    Role::Admin => admin::respond(&service.api, request.uri().path()),
                };
                // HTTP/2 would send a body after HEAD if it were given one.
                let body = |content| {
                    Body::new(if is_head { Content::Bytes(Bytes::new()) } else { content }, Arc::clone(activity))
                };
                Ok::<_, Infallible>(response.map(body))
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(HEADER_BYTES).writev(true);
        builder.http2().max_concurrent_streams(HTTP2_STREAMS).max_header_list_size(HEADER_BYTES as u32);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(io), respond));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = is_draining.wait_for(|is_draining| *is_draining) => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    }
}
