//! Sends file bytes to a socket without copying them through this process. The only `unsafe` code in the project.
//!
//! hyper takes a body as byte slices and knows nothing of files. So a range of a file is mapped and handed over as a
//! slice, and the connection recognises that slice by its address when hyper writes it, and calls `sendfile` instead.
//! The mapping is never read here. If hyper ever did copy from it, the bytes would still be right.

use std::fs::File;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;

struct Mapping {
    map: memmap2::Mmap,
    file: Arc<File>,
    offset: u64,
}

struct Owner(Arc<Mapping>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

/// The file ranges that one plain HTTP/1 connection has been handed and not yet sent.
#[derive(Clone)]
pub(super) struct Mappings {
    open: Arc<Mutex<Vec<Weak<Mapping>>>>,
    /// A client may hang up long before the end of a mapping, so only what is written counts.
    sent: Counter,
}

impl Mappings {
    pub(super) fn new(sent: Counter) -> Self {
        Self { open: Arc::default(), sent }
    }

    /// The range must already be written, and must never be written again.
    pub(super) fn map(&self, file: &Arc<File>, offset: u64, length: usize) -> io::Result<Bytes> {
        // SAFETY: a mapping is unsound if the file changes under it. Committed objects are never written again, a
        // partial file is only written beyond what has been published, and both are removed by unlinking. Should
        // another program cut the file short, only the kernel looks at these pages, and it reports an error.
        #[allow(unsafe_code)]
        let map = unsafe { memmap2::MmapOptions::new().offset(offset).len(length).map(&**file)? };
        let mapping = Arc::new(Mapping { map, file: Arc::clone(file), offset });
        let mut mappings = self.open.lock();
        mappings.retain(|mapping| mapping.strong_count() > 0);
        mappings.push(Arc::downgrade(&mapping));
        Ok(Bytes::from_owner(Owner(mapping)))
    }

    /// Writes `slices`, with `sendfile` for one that lies in a mapping.
    pub(super) fn poll_write(
        &self,
        socket: &mut TcpStream,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let first_mapped = slices.iter().enumerate().find_map(|(index, slice)| Some((index, self.holding(slice)?)));
        match first_mapped {
            Some((0, mapping)) => {
                let offset = mapping.offset + (slices[0].as_ptr().addr() - mapping.map.as_ptr().addr()) as u64;
                poll_send(socket, cx, &mapping.file, offset, &slices[0]).map_ok(|count| {
                    self.sent.inc_by(count as u64);
                    count
                })
            }
            Some((index, _)) => Pin::new(socket).poll_write_vectored(cx, &slices[..index]),
            None => Pin::new(socket).poll_write_vectored(cx, slices),
        }
    }

    fn holding(&self, slice: &[u8]) -> Option<Arc<Mapping>> {
        self.open
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .find(|mapping| mapping.map.as_ptr_range().contains(&slice.as_ptr()))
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
