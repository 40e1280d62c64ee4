//! A response's content as the bytes that hyper sends.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::body::{Frame, SizeHint};
use imgcompat_scanner::Error;
use imgcompat_scanner::registry::ByteStream;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::PollSemaphore;

use super::sendfile::Mappings;
use crate::activity::{Activity, Turn};
use crate::budget::{Budget, Share};
use crate::cache::{COPY_BYTES, Chunk, ChunkStream, FileRange};
use crate::metrics::Metrics;

const MAX_MAPPING_BYTES: u64 = 64 << 20;
/// One TLS record, which fits a request's own share of the budget.
pub(super) const LEAN_COPY_BYTES: u64 = 16 << 10;
/// With room to spare, one piece is read while another is sent.
const ROOMY_PIECES: usize = 2;

/// How a connection gets at a cached file's bytes.
#[derive(Clone)]
pub(super) enum FileAccess {
    /// For TLS and HTTP/2, which have to see them.
    Copy,
    Sendfile(Mappings),
}

impl FileAccess {
    pub(super) fn for_plain_socket(mappings: &Mappings) -> Self {
        if cfg!(target_os = "linux") { Self::Sendfile(mappings.clone()) } else { Self::Copy }
    }

    /// `served` counts the bytes that are copied. A mapping's are counted as they are sent.
    fn bytes_of(&self, chunk: Chunk, copy_bytes: u64, served: Counter) -> ByteStream {
        let part = match chunk {
            Chunk::File(part) => part,
            Chunk::Bytes(bytes) => {
                served.inc_by(bytes.len() as u64);
                return stream::iter([Ok(bytes)]).boxed();
            }
        };
        let next = move |(mut part, access, served): (FileRange, Self, Counter)| async move {
            if part.range.is_empty() {
                return Ok(None);
            }
            let bytes = match access.map(&part) {
                Some(mapped) => mapped,
                None => part.read_some(copy_bytes).await.inspect(|copy| _ = served.inc_by(copy.len() as u64))?,
            };
            part.range.start += bytes.len() as u64;
            Ok(Some((bytes, (part, access, served))))
        };
        stream::try_unfold((part, self.clone(), served), next).boxed()
    }

    /// Not every file system can map a file.
    fn map(&self, part: &FileRange) -> Option<Bytes> {
        let Self::Sendfile(mappings) = self else { return None };
        mappings.map(&part.file, part.range.start, part.len().min(MAX_MAPPING_BYTES) as usize).ok()
    }
}

/// What a response holds of the budget. hyper drops a body before it has sent all of it, so the bytes hold this too.
pub(super) struct Shares {
    pub(super) _request: Share,
    pub(super) buffers: Option<Share>,
}

/// Bytes that keep something until they have left.
struct Holding<T>(Bytes, T);

impl<T> AsRef<[u8]> for Holding<T> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) enum Body {
    Whole(Bytes),
    Streamed(Box<Streamed>),
}

pub(super) struct Streamed {
    bytes: ByteStream,
    /// hyper would queue hundreds of kilobytes for a client that does not read, so it gets a piece only for a permit.
    window: PollSemaphore,
    permit: Option<OwnedSemaphorePermit>,
    shares: Arc<Shares>,
    activity: Arc<Activity>,
    turn: Option<Turn>,
}

impl Body {
    pub(super) fn whole(bytes: Bytes, shares: Shares) -> Self {
        Self::Whole(if bytes.is_empty() { bytes } else { Bytes::from_owner(Holding(bytes, shares)) })
    }

    pub(super) fn streamed(
        chunks: ChunkStream,
        mut shares: Shares,
        access: FileAccess,
        activity: Arc<Activity>,
        budget: &Arc<Budget>,
        metrics: &Metrics,
    ) -> Self {
        if matches!(access, FileAccess::Copy) {
            shares.buffers = budget.take_if_plentiful(ROOMY_PIECES * COPY_BYTES as usize);
        }
        let (pieces, copy_bytes) =
            if shares.buffers.is_some() { (ROOMY_PIECES, COPY_BYTES) } else { (1, LEAN_COPY_BYTES) };
        let served = metrics.served_bytes.clone();
        let bytes = chunks.map_ok(move |chunk| access.bytes_of(chunk, copy_bytes, served.clone())).try_flatten();
        Self::Streamed(Box::new(Streamed {
            bytes: bytes.boxed(),
            window: PollSemaphore::new(Arc::new(Semaphore::new(pieces))),
            permit: None,
            shares: Arc::new(shares),
            activity,
            turn: None,
        }))
    }
}

impl Streamed {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Error>>> {
        if self.permit.is_none() {
            self.permit = ready!(self.window.poll_acquire(cx));
        }
        let next = self.bytes.poll_next_unpin(cx);
        self.turn = next.is_pending().then(|| self.activity.mirrors_turn());
        next.map_ok(|bytes| {
            Bytes::from_owner(Holding(bytes, (self.permit.take(), Arc::clone(&self.shares), self.activity.unsent())))
        })
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Streamed(streamed) => streamed.poll_next(cx).map_ok(Frame::data),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed(_) => SizeHint::default(),
        }
    }
}
