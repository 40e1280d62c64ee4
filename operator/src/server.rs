//! The two listeners: the webhook's, with TLS, and the admin's, without.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::webhook::Webhook;
use crate::webhook::budget::{Budget, Share};

/// A review holds two objects of at most 3 MiB.
const MAX_BODY_BYTES: usize = 7 << 20;
/// For a handshake and for a body. The API server has given up by then.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 s after which the API server drops an idle connection, so that it never uses a closing one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// Any pod can connect to the webhook. An API server has one connection for each write in flight, 200 by default.
const MAX_CONNECTIONS: usize = 2048;
/// For each connection, and so also the limit of a request's headers.
const MAX_BUFFER_BYTES: usize = 32 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Response = http::Response<Full<Bytes>>;

pub(crate) fn response(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(media_type));
    response
}

pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|cause| {
        Error::new(ErrorKind::Local, format!("cannot listen on {address}: {cause}"))
            .with_help("choose a free port, and an IP address that this machine has")
    })
}

pub(crate) async fn serve_webhook(listener: TcpListener, app: Arc<App>) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let budget = Arc::new(Budget::default());
    loop {
        let socket = accept(&listener).await;
        let Ok(place) = Arc::clone(&connections).try_acquire_owned() else { continue };
        let Some(certificate) = app.registration.certificate() else { continue };
        let webhook = Webhook { app: Arc::clone(&app) };
        let budget = Arc::clone(&budget);
        tokio::spawn(async move {
            let handshake = TlsAcceptor::from(certificate.config).accept(socket);
            let Ok(Ok(stream)) = timeout(READ_TIMEOUT, handshake).await else { return };
            serve_connection(stream, |request| review(request, &webhook, &budget)).await;
            drop(place);
        });
    }
}

/// After any status but 200, the API server lets the object in as it is.
async fn review(request: Request<Incoming>, webhook: &Webhook, budget: &Budget) -> Response {
    let refusal = |status, why: &str| response(status, "text/plain", format!("{why}\n"));
    if request.method() != Method::POST {
        return refusal(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview.");
    }
    let is_trusted = webhook.app.registration.is_secret_path(request.uri().path());
    let mut share = budget.share();
    let body = match timeout(READ_TIMEOUT, read_body(request.into_body(), &mut share)).await {
        Ok(Ok(body)) => body,
        Ok(Err(Unread::Broken)) | Err(_) => {
            return refusal(StatusCode::BAD_REQUEST, "The body is cut short, or too large.");
        }
        Ok(Err(Unread::OverBudget)) => {
            tracing::warn!("a review was turned away, since it does not fit in the memory that reviews may use");
            return refusal(StatusCode::SERVICE_UNAVAILABLE, "This review does not fit in the memory that is free.");
        }
    };
    match webhook.answer(&body, is_trusted).await {
        Some(answer) => response(StatusCode::OK, "application/json", answer.to_string()),
        None => refusal(StatusCode::BAD_REQUEST, "The body is not an AdmissionReview."),
    }
}

enum Unread {
    Broken,
    OverBudget,
}

async fn read_body(body: Incoming, share: &mut Share<'_>) -> Result<Vec<u8>, Unread> {
    let mut body = Limited::new(body, MAX_BODY_BYTES);
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let piece = frame.map_err(|_| Unread::Broken)?.into_data().unwrap_or_default();
        share.charge(&piece).map_err(|_| Unread::OverBudget)?;
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// `respond` is given the path. It may take its time, as a large page does.
pub(crate) async fn serve_admin(
    listener: TcpListener,
    respond: impl Fn(&str) -> Response + Clone + Send + Sync + 'static,
) {
    loop {
        let socket = accept(&listener).await;
        let respond = respond.clone();
        tokio::spawn(serve_connection(socket, move |request| {
            let respond = respond.clone();
            let work = tokio::task::spawn_blocking(move || respond(request.uri().path()));
            async { work.await.unwrap_or_else(|_| response(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", "")) }
        }));
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                socket.set_nodelay(true).ok();
                return socket;
            }
            // Such as running out of descriptors, which passes.
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn serve_connection<F: Future<Output = Response>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    respond: impl Fn(Request<Incoming>) -> F,
) {
    let service = hyper::service::service_fn(move |request| {
        let answer = respond(request);
        async move { Ok::<_, Infallible>(answer.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}
