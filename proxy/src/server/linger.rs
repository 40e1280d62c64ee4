//! Sees the last bytes of each connection to their client before the process ends.
//!
//! The kernel goes on sending for a closed socket, but a container's network is removed with its process. A client that
//! never gets the end of its connection waits for minutes, and then fails its pull. One that gets it resumes elsewhere.

use std::net::Shutdown;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::{SockRef, Socket};
use tokio::net::TcpStream;

/// `None` until the server starts to drain.
#[derive(Default)]
pub(super) struct Lingering(Mutex<Option<Vec<Socket>>>);

impl Lingering {
    pub(super) fn begin(&self) {
        *self.0.lock() = Some(Vec::new());
    }

    /// `stream` is about to be closed. While the server drains, this ends its sending and keeps it open.
    pub(super) fn keep(&self, stream: &TcpStream) {
        if let Some(sockets) = &mut *self.0.lock()
            && let Ok(socket) = SockRef::from(stream).try_clone()
        {
            socket.shutdown(Shutdown::Write).ok();
            sockets.push(socket);
        }
    }

    /// Blocks until every client has acknowledged all that it was sent, or for `timeout`.
    pub(super) fn finish(&self, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        let sockets = self.0.lock().take();
        for socket in sockets.into_iter().flatten() {
            // The option counts whole seconds, and 0 would reset the connection. With it, closing does the waiting.
            let time_left = deadline.saturating_duration_since(Instant::now());
            if time_left >= Duration::from_secs(1) {
                socket.set_nonblocking(false).ok();
                socket.set_linger(Some(time_left)).ok();
            }
        }
    }
}
