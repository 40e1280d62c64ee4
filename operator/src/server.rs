//! Accepts connections and speaks HTTP on them, for the webhook and the admin port alike.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Longer than the 90 s after which the API server drops an idle connection, so that it never uses a closing one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// For each connection, and so also the limit of a request's headers.
const MAX_BUFFER_BYTES: usize = 32 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|cause| {
        Error::new(ErrorKind::Local, format!("cannot listen on {address}: {cause}"))
            .with_help("choose a free port, and an IP address that this machine has")
    })
}

/// Gives each connection a task of its own, and hangs up on those past the limit.
pub(crate) async fn accept(
    listener: TcpListener,
    max_connections: usize,
    serve: &(dyn Fn(TcpStream) -> BoxFuture<'static, ()> + Sync),
) {
    let places = Arc::new(Semaphore::new(max_connections));
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Such as running out of descriptors, which passes.
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if let Ok(place) = Arc::clone(&places).try_acquire_owned() {
            socket.set_nodelay(true).ok();
            tokio::spawn(serve(socket).map(|()| drop(place)));
        }
    }
}

pub(crate) async fn serve_http<'a>(
    stream: Box<dyn Stream>,
    respond: &'a (dyn Fn(Request<Incoming>) -> BoxFuture<'a, Response<String>> + Sync),
) {
    let service = hyper::service::service_fn(|request| respond(request).map(Ok::<_, Infallible>));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}
