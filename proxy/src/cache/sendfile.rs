//! Sends file bytes to a socket without copying them through this process. The only `unsafe` code in the project.
//!
//! hyper takes a body as byte slices and knows nothing of files. So a range of a file is mapped and handed over as a
//! slice, and the connection recognises that slice by its address when hyper writes it, and calls `sendfile` instead.
//! The mapping is never read here. If hyper ever did copy from it, the bytes would still be right.

use std::fs::File;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;

use crate::lock;

struct Window {
    map: memmap2::Mmap,
    file: Arc<File>,
    offset: u64,
}

struct Owner(Arc<Window>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

/// The file ranges that one plain HTTP/1 connection has been handed and not yet sent.
#[derive(Clone, Default)]
pub(crate) struct Windows(Arc<Mutex<Vec<Weak<Window>>>>);

impl Windows {
    /// The range must already be written, and must never be written again.
    pub(super) fn open(&self, file: &Arc<File>, offset: u64, length: usize) -> io::Result<Bytes> {
        // SAFETY: a mapping is unsound if the file changes under it. Committed objects are never written again, a
        // partial file is only written beyond what has been published, and both are removed by unlinking. Should
        // another program cut the file short, only the kernel looks at these pages, and it reports an error.
        #[allow(unsafe_code)]
        let map = unsafe { memmap2::MmapOptions::new().offset(offset).len(length).map(&**file)? };
        let window = Arc::new(Window { map, file: Arc::clone(file), offset });
        let mut windows = lock(&self.0);
        windows.retain(|window| window.strong_count() > 0);
        windows.push(Arc::downgrade(&window));
        Ok(Bytes::from_owner(Owner(window)))
    }

    /// Writes `slices`, with `sendfile` for one that lies in a window.
    pub(crate) fn poll_write(
        &self,
        socket: &mut TcpStream,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let first_mapped = slices.iter().enumerate().find_map(|(place, slice)| Some((place, self.holding(slice)?)));
        match first_mapped {
            Some((0, window)) => {
                let offset = window.offset + (slices[0].as_ptr().addr() - window.map.as_ptr().addr()) as u64;
                poll_send(socket, cx, &window.file, offset, &slices[0])
            }
            Some((place, _)) => Pin::new(socket).poll_write_vectored(cx, &slices[..place]),
            None => Pin::new(socket).poll_write_vectored(cx, slices),
        }
    }

    fn holding(&self, slice: &[u8]) -> Option<Arc<Window>> {
        lock(&self.0)
            .iter()
            .filter_map(Weak::upgrade)
            .find(|window| window.map.as_ptr_range().contains(&slice.as_ptr()))
    }
}

#[cfg(target_os = "linux")]
fn poll_send(
    socket: &mut TcpStream,
    cx: &mut Context<'_>,
    file: &File,
    mut offset: u64,
    slice: &[u8],
) -> Poll<io::Result<usize>> {
    loop {
        std::task::ready!(socket.poll_write_ready(cx))?;
        let send = || Ok(rustix::fs::sendfile(&*socket, file, Some(&mut offset), slice.len())?);
        match socket.try_io(tokio::io::Interest::WRITABLE, send) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            sent => return Poll::Ready(sent),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn poll_send(socket: &mut TcpStream, cx: &mut Context<'_>, _: &File, _: u64, slice: &[u8]) -> Poll<io::Result<usize>> {
    Pin::new(socket).poll_write(cx, slice)
}
