//! Serves one connection, within the limits on header size and idleness.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, StatusCode, Version, header};
use hyper::body::{Body as _, Incoming};
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use imgcompat_scanner::Error;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::body::{Body, FileAccess, LEAN_COPY_BYTES, Shares};
use super::handshake::{self, Handshake};
use super::linger::Lingering;
use super::sendfile::Mappings;
use super::socket::{MAX_HEADER_BYTES, Socket};
use super::tls::Certificates;
use super::upload::{self, HTTP2_WINDOW_BYTES};
use crate::activity::Activity;
use crate::admin::REGISTRY_PORT;
use crate::api::{Content, Peer, Reply, Response};
use crate::app::App;
use crate::metrics::RequestLabels;

/// Even a stream that is refused holds some kilobytes outside the budget, until its client reads the answer.
const MAX_HTTP2_STREAMS: u32 = 16;
/// What TLS keeps for a client that does not read. Every connection may hold this much, outside the budget.
const TLS_BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Registry,
    Admin,
}

#[derive(Clone)]
pub(super) struct Service {
    pub(super) role: Role,
    pub(super) certificates: Option<Arc<Certificates>>,
    pub(super) lingering: Arc<Lingering>,
    pub(super) app: Arc<App>,
}

/// What the requests on one connection share.
struct Connection {
    service: Service,
    peer: Peer,
    activity: Arc<Activity>,
    file_access: FileAccess,
}

impl Service {
    pub(super) async fn serve(&self, stream: TcpStream, address: IpAddr, is_draining: watch::Receiver<bool>) {
        stream.set_nodelay(true).ok();
        let activity = Arc::new(Activity::new());
        let _seat = (self.role == Role::Registry).then(|| self.app.budget.seat(Arc::clone(&activity)));
        let lingering = Arc::clone(&self.lingering);
        let socket = Socket {
            stream,
            mappings: Mappings::new(self.app.metrics.served_bytes.clone()),
            activity: Arc::clone(&activity),
            lingering,
        };
        tokio::select! {
            biased;
            () = self.speak(socket, address, is_draining) => {}
            () = activity.closing.cancelled() => {}
            () = activity.idle(self.app.config.idle_timeout.0) => {}
        }
    }

    async fn speak(&self, socket: Socket, address: IpAddr, mut is_draining: watch::Receiver<bool>) {
        let activity = Arc::clone(&socket.activity);
        let Some(certificates) = &self.certificates else {
            let file_access = FileAccess::for_plain_socket(&socket.mappings);
            let connection = Connection { service: self.clone(), peer: Peer::plain(address), activity, file_access };
            return connection.speak_http(socket, is_draining).await;
        };
        // No request has begun, so a stopping mirror has nothing to wait for.
        let handshake = tokio::select! {
            handshake = Box::pin(handshake::accept(socket, certificates.config())) => handshake,
            _ = is_draining.wait_for(|is_draining| *is_draining) => return,
        };
        match handshake {
            Handshake::Done(mut secured) => {
                secured.get_mut().1.set_buffer_limit(Some(TLS_BUFFER_BYTES));
                let peer = Peer::over_tls(address, secured.get_ref().1.peer_certificates().is_some());
                let connection = Connection { service: self.clone(), peer, activity, file_access: FileAccess::Copy };
                connection.speak_http(secured, is_draining).await;
            }
            Handshake::NotBegun => {}
            Handshake::Failed(fault, reason) => self.app.health.note_failed_handshake(address, fault, reason),
        }
    }
}

impl Connection {
    async fn speak_http(
        self,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        mut is_draining: watch::Receiver<bool>,
    ) {
        let mut builder = auto::Builder::new(self.service.app.tasks.clone());
        builder.http1().max_buf_size(MAX_HEADER_BYTES).writev(true);
        builder
            .http2()
            .max_concurrent_streams(MAX_HTTP2_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES as u32)
            .initial_connection_window_size(HTTP2_WINDOW_BYTES);
        let shared = Arc::new(self);
        let respond = hyper::service::service_fn(move |request| Arc::clone(&shared).respond(request));
        let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(io), respond));
        tokio::select! {
            biased;
            _ = &mut serving => return,
            _ = is_draining.wait_for(|is_draining| *is_draining) => serving.as_mut().graceful_shutdown(),
        }
        serving.await.ok();
    }

    async fn respond(self: Arc<Self>, request: http::Request<Incoming>) -> Result<http::Response<Body>, Infallible> {
        let _turn = self.activity.mirrors_turn();
        let is_head = request.method() == Method::HEAD;
        let app = &self.service.app;
        // These are small, and are most needed when the budget is spent.
        let response = match self.service.role {
            Role::Registry if request.uri().path() == "/readyz" => Box::pin(self.readiness(request)).await,
            Role::Admin => app.admin.respond(request.uri(), self.peer.address, "admin"),
            Role::Registry => return Ok(self.respond_within_budget(request).await.unwrap_or_else(|_| self.busy())),
        };
        Ok(response.map(|content| match content {
            Content::Bytes(bytes) if !is_head => Body::Whole(bytes),
            _ => Body::Whole(Bytes::new()),
        }))
    }

    async fn respond_within_budget(&self, request: http::Request<Incoming>) -> Result<http::Response<Body>, Error> {
        let App { api, budget, config, metrics, .. } = &*self.service.app;
        let mut shares = Shares { _request: budget.take_for_request(&self.activity).await?, buffers: None };
        let (head, body) = request.into_parts();
        let mut upload = None;
        if !body.is_end_stream() {
            let activity = Arc::clone(&self.activity);
            upload = Some(Box::pin(upload::accept(body, head.version, activity, budget, config.idle_timeout.0)).await?);
        }

        let (parts, content) = api.handle(&head, upload, &self.peer).await.into_parts();
        let body = match content {
            // HTTP/2 would send a body after HEAD if it were given one.
            _ if head.method == Method::HEAD => Body::Whole(Bytes::new()),
            Content::Bytes(bytes) => {
                if bytes.len() as u64 > LEAN_COPY_BYTES {
                    shares.buffers = Some(Box::pin(budget.take(bytes.len())).await?);
                }
                Body::whole(bytes, shares)
            }
            Content::Blob(chunks) => {
                // HTTP/2 puts the bytes into frames, so it has to see them.
                let access = if head.version == Version::HTTP_2 { FileAccess::Copy } else { self.file_access.clone() };
                Body::streamed(chunks, shares, access, Arc::clone(&self.activity), budget, metrics)
            }
        };
        Ok(http::Response::from_parts(parts, body))
    }

    /// It has no body, which a client that does not read would make us hold.
    fn busy(&self) -> http::Response<Body> {
        let status = StatusCode::SERVICE_UNAVAILABLE;
        self.service
            .app
            .metrics
            .requests
            .get_or_create(&RequestLabels { kind: "other", status: status.as_u16() })
            .inc();
        Response::empty(status).with(header::RETRY_AFTER, 1).map(|_| Body::Whole(Bytes::new()))
    }

    /// Every node's agent asks this every few seconds, so it stays out of the log.
    async fn readiness(&self, request: http::Request<Incoming>) -> Response {
        let app = &self.service.app;
        let (head, _) = request.into_parts();
        let refusal = match head.uri.query() {
            Some("from=node") => app.api.refusal_of_node(&head, &self.peer).await,
            _ => None,
        };
        let response = refusal
            .unwrap_or_else(|| app.admin.respond(&http::Uri::from_static("/readyz"), self.peer.address, REGISTRY_PORT));
        app.metrics.requests.get_or_create(&RequestLabels { kind: "health", status: response.status().as_u16() }).inc();
        response
    }
}
