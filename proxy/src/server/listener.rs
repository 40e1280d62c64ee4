//! Accepts connections, and turns away those past the limit unless a stalled client can make room.
//!
//! containerd falls back from a refusal and not from silence, so no client is ever left in the backlog.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::{Error, ErrorKind};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, watch};

use super::connection::{Role, Service};
use super::socket::turn_away;
use crate::budget::Wanted;

/// A pool that scales out connects all at once.
const BACKLOG: u32 = 4096;
const MAX_TURNING_AWAY: usize = 256;
const TURN_AWAY_TIMEOUT: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(10);
const BUSY: &[u8] = b"HTTP/1.1 503 The mirror is at its limit of connections\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

pub(super) struct Listener {
    socket: TcpListener,
    service: Service,
    serving: Arc<Semaphore>,
    turning_away: Arc<Semaphore>,
}

impl Listener {
    pub(super) fn bind(address: SocketAddr, max_connections: usize, service: Service) -> Result<Self, Error> {
        let socket = listen(address).map_err(|cause| {
            Error::new(ErrorKind::Local, format!("cannot listen on {address}: {cause}"))
                .with_help("free that port, or choose another address")
        })?;
        Ok(Self {
            socket,
            service,
            serving: Arc::new(Semaphore::new(max_connections.min(Semaphore::MAX_PERMITS))),
            turning_away: Arc::new(Semaphore::new(MAX_TURNING_AWAY)),
        })
    }

    pub(super) fn address(&self) -> Option<SocketAddr> {
        self.socket.local_addr().ok()
    }

    pub(super) async fn accept(self, is_draining: watch::Receiver<bool>) {
        // With no descriptor left, closing this one lets a client be accepted, if only to be hung up on.
        let mut spare = TcpSocket::new_v4().ok();
        loop {
            match self.socket.accept().await {
                Ok((stream, from)) => {
                    if spare.is_none() {
                        spare = TcpSocket::new_v4().ok();
                    }
                    if spare.is_some() {
                        self.admit(stream, from, is_draining.clone());
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    if spare.is_none() {
                        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    }
                    spare = None;
                }
            }
        }
    }

    fn admit(&self, mut stream: TcpStream, from: SocketAddr, is_draining: watch::Receiver<bool>) {
        let tasks = &self.service.app.tasks;
        let free_permit = Arc::clone(&self.serving).try_acquire_owned().ok();
        let can_make_room =
            || self.service.role == Role::Registry && self.service.app.budget.hang_up_on_one(Wanted::Connection);
        if free_permit.is_some() || can_make_room() {
            let (service, serving) = (self.service.clone(), Arc::clone(&self.serving));
            tasks.spawn(async move {
                let permit = match free_permit {
                    Some(permit) => Ok(permit),
                    None => serving.acquire_owned().await,
                };
                service.app.metrics.connections.inc();
                service.serve(stream, from.ip().to_canonical(), is_draining).await;
                service.app.metrics.connections.dec();
                drop(permit);
            });
            return;
        }
        // A TLS client cannot read a plain answer. It is hung up on, as are all once too many are waiting for one.
        if self.service.certificates.is_none()
            && let Ok(permit) = Arc::clone(&self.turning_away).try_acquire_owned()
        {
            tasks.spawn(async move {
                tokio::time::timeout(TURN_AWAY_TIMEOUT, turn_away(&mut stream, BUSY)).await.ok();
                drop(permit);
            });
        }
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let two processes share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    #[cfg(target_os = "linux")]
    limit_unsent_bytes(&socket);
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// containerd 2.1 drops a range once it has its share, which wastes what is queued for it. So the queue is kept short.
/// Bytes in flight do not count, and accepted connections inherit the limit.
#[cfg(target_os = "linux")]
fn limit_unsent_bytes(socket: &TcpSocket) {
    socket2::SockRef::from(socket).set_tcp_notsent_lowat(128 << 10).ok();
}
