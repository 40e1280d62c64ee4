use std::net::Ipv4Addr;
use std::sync::Arc;

use futures_util::FutureExt;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use imgcompat_common::admin::{MAX_CONNECTIONS, respond, text};
use tokio::net::{TcpListener, TcpStream};

use super::Admin;
use crate::server::{accept, serve_http};

pub(crate) async fn serve(listener: TcpListener, admin: Arc<Admin>) {
    let serve_connection = |socket: TcpStream| {
        let admin = Arc::clone(&admin);
        let caller = socket.peer_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |address| address.ip());
        let answer = move |request: Request<Incoming>| {
            let admin = Arc::clone(&admin);
            // A large page takes its time.
            let work = tokio::task::spawn_blocking(move || respond(&*admin, request.uri(), caller));
            work.map(|done| {
                done.unwrap_or_else(|_| text(StatusCode::INTERNAL_SERVER_ERROR, "It failed. The log says why."))
            })
        };
        async move { serve_http(Box::new(socket), &|request| answer(request).boxed()).await }.boxed()
    };
    accept(listener, MAX_CONNECTIONS, &serve_connection).await;
}
