//! A client's socket. Each write to it counts as the client's progress.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::linger::Lingering;
use super::sendfile::Mappings;
use crate::activity::Activity;

pub(super) const MAX_HEADER_BYTES: usize = 64 << 10;

/// Gives one fixed answer. Closing with the request unread would reset the connection before the client sees it.
pub(super) async fn turn_away(stream: &mut TcpStream, answer: &[u8]) -> io::Result<()> {
    let request_bytes = stream.read(&mut vec![0; MAX_HEADER_BYTES]).await?;
    if request_bytes > 0 {
        stream.write_all(answer).await?;
    }
    stream.shutdown().await
}

pub(super) struct Socket {
    pub(super) stream: TcpStream,
    pub(super) mappings: Mappings,
    pub(super) activity: Arc<Activity>,
    pub(super) lingering: Arc<Lingering>,
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.lingering.keep(&self.stream);
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let socket = self.get_mut();
        let written = std::task::ready!(socket.mappings.poll_write(&mut socket.stream, cx, slices));
        socket.activity.note_progress();
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
