//! One client's way through a blob that is cached, still arriving, or too much for the cache.
//!
//! A range far ahead steers the fill, and waits for it. A client leaves for a request of its own only if the fill would
//! fail it, or stands still.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::time::timeout;

use super::direct::{BUFFER_BYTES, Check, Direct, Next};
use super::download::Resources;
use super::view::{Fill, Owner, State, abandoned, mismatch};
use crate::cache::file::{Chunk, ChunkStream, FileRange, hash};
use crate::cache::outcome::CacheOutcome;
use crate::upstream::{BlobReader, BlobSource};

/// A request of its own would not get a range this near the front any sooner than the fill's does.
const NEAR_BYTES: u64 = 1 << 20;
/// How long a download may stand still before a client tries its luck, unless that would repeat the very same request.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a later range of a blob that is passed through may keep its client from the status.
const MAX_RANGE_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Follower {
    fill: Fill,
    upstream: BlobSource,
    owner: Owner,
    resources: Arc<Resources>,
    /// As it was when the client was told.
    size: Option<u64>,
    outcome: CacheOutcome,
}

struct Cursor {
    follower: Follower,
    /// It ends at `u64::MAX` if the size is not known.
    rest: Range<u64>,
    is_whole_blob: bool,
    /// The file that the bytes so far came from.
    sent_from: Option<Arc<File>>,
    direct: Option<Direct>,
    /// Leaving for speed is tried only once.
    has_tried_to_leave: bool,
    /// The client has been sent its status, so it can no longer be refused.
    is_promised: bool,
}

impl Follower {
    pub(crate) fn new(fill: Fill, upstream: BlobSource, owner: Owner, resources: Arc<Resources>) -> Self {
        if let Some(download) = &fill.download {
            upstream.learn_start_from(&download.upstream);
        }
        Self { size: fill.size(), outcome: fill.count_follower(), fill, upstream, owner, resources }
    }

    /// `None` while a blob is arriving from an upstream that does not state it.
    pub(crate) fn size(&self) -> Option<u64> {
        self.size
    }

    pub(crate) fn outcome(&self) -> CacheOutcome {
        self.outcome
    }

    fn suspect(&self) {
        self.resources.failed_downloads.suspect(&self.upstream.digest, &self.owner);
    }

    /// The bytes of `range`, or of the whole blob. In that case the stream completes only when the digest holds.
    ///
    /// Returns once the first of them are there or on their way, so that a failure can still become an error status.
    pub(crate) async fn read(self, range: Option<Range<u64>>) -> Result<ChunkStream, Error> {
        let whole = 0..self.size.unwrap_or(u64::MAX);
        let rest = range.unwrap_or(whole.clone());
        let is_on_its_way = matches!(*self.fill.state.borrow(), State::Arriving { .. });
        let is_later_range = rest.start > 0;
        let cursor = Cursor {
            follower: self,
            is_whole_blob: rest == whole,
            rest,
            sent_from: None,
            direct: None,
            has_tried_to_leave: false,
            is_promised: is_on_its_way,
        };
        let next = async |mut cursor: Cursor| {
            let chunk = cursor.next().await?;
            cursor.is_promised = true;
            Ok(chunk.map(|chunk| (chunk, cursor)))
        };
        let mut chunks = stream::try_unfold(cursor, next).fuse().boxed();
        let first = if is_on_its_way {
            None
        } else if is_later_range {
            // containerd takes all ranges of a layer from one host, so an error for lateness would fail its pull.
            timeout(MAX_RANGE_WAIT, chunks.try_next()).await.unwrap_or(Ok(None))?
        } else {
            chunks.try_next().await?
        };
        Ok(stream::iter(first.map(Ok)).chain(chunks).boxed())
    }
}

impl Cursor {
    async fn next(&mut self) -> Result<Option<Chunk>, Error> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let chunk = match self.direct {
            // A client that is let down after its first byte will try again, and must not be let down twice.
            Some(_) => Box::pin(self.next_direct()).await.inspect_err(|_| self.follower.suspect())?,
            None => self.next_from_fill().await?,
        };
        match &chunk {
            Some(chunk) => self.rest.start += chunk.len(),
            None => self.rest.end = self.rest.start,
        }
        Ok(chunk)
    }

    async fn next_from_fill(&mut self) -> Result<Option<Chunk>, Error> {
        loop {
            let state = self.follower.fill.state.borrow_and_update().clone();
            let is_own = self.follower.fill.is_owned_by(&self.follower.owner);
            if let Some((file, end)) = state.sendable_from(self.rest.start) {
                self.sent_from = Some(Arc::clone(file));
                let range = self.rest.start..end.min(self.rest.end);
                return Ok(Some(Chunk::File(FileRange { file: Arc::clone(file), range })));
            }
            match state {
                State::Whole { .. } if self.follower.size.is_none() => return Ok(None),
                State::Whole { .. } => {
                    return Err(Error::new(ErrorKind::Invalid, "the blob is shorter than was stated"));
                }
                State::Failed(error) if is_own => return Err(error),
                State::Failed(_) | State::Uncached { .. } => return Box::pin(self.leave(self.reader())).await,
                State::Arriving { pieces, .. } => pieces.hasten(self.rest.start),
                State::Waiting => {}
            }
            if let Some(chunk) = Box::pin(self.wait_or_leave(is_own)).await? {
                return Ok(Some(chunk));
            }
        }
    }

    /// Waits for the fill to advance. If it stands still and the upstream does not, gives the upstream's first bytes.
    async fn wait_or_leave(&mut self, is_own: bool) -> Result<Option<Chunk>, Error> {
        let fill = &mut self.follower.fill;
        let is_far_ahead = self.rest.start > fill.readable() + NEAR_BYTES;
        if self.has_tried_to_leave || (is_own && !is_far_ahead) {
            fill.state.changed().await.map_err(|_| abandoned())?;
            return Ok(None);
        }
        if let Ok(changed) = timeout(STALL_TIMEOUT, fill.state.changed()).await {
            return changed.map(|()| None).map_err(|_| abandoned());
        }
        let Follower { upstream, size, .. } = &self.follower;
        let reader = if is_far_ahead { BlobReader::of_ranges(upstream.clone(), *size) } else { self.reader() };
        self.has_tried_to_leave = true;
        let first = self.leave(reader).await;
        if first.is_err() {
            self.direct = None;
        }
        Ok(first.unwrap_or_default())
    }

    fn reader(&self) -> BlobReader {
        let Follower { fill, upstream, owner, size, .. } = &self.follower;
        BlobReader::new(upstream.clone(), *size, fill.take_spare_body(owner))
    }

    /// Goes on with `reader`, and gives its first bytes.
    async fn leave(&mut self, mut reader: BlobReader) -> Result<Option<Chunk>, Error> {
        let budget = &self.follower.resources.budget;
        let bytes = BUFFER_BYTES.min(self.rest.end - self.rest.start) as usize;
        // Whoever only tries to leave can still go back to the fill.
        let must_leave = self.is_promised && !self.follower.fill.is_under_way();
        let share = if must_leave { budget.wait_for(bytes).await } else { budget.take(bytes).await? };

        reader.seek(self.rest.clone());
        let digest = &self.follower.upstream.digest;
        let mut check = None;
        if self.is_whole_blob {
            // The digest has to cover what this client already got, not a second download of it.
            let hasher = match &self.sent_from {
                Some(file) => hash(file, 0..self.rest.start, digest.hasher()).await?,
                None => digest.hasher(),
            };
            let remaining = self.follower.size.map(|size| size - self.rest.start);
            check = Some(Check { digest: digest.clone(), hasher, remaining });
        }
        self.direct = Some(Direct::new(reader, check, share));
        let first = self.next_direct().await;
        // Whoever asks for a later range has earlier ones from us, and is let down after its first byte.
        if first.is_err() && self.rest.start > 0 {
            self.follower.suspect();
        }
        first
    }

    async fn next_direct(&mut self) -> Result<Option<Chunk>, Error> {
        let Some(direct) = &mut self.direct else { return Ok(None) };
        match direct.next().await? {
            Next::Bytes(bytes) => Ok(Some(Chunk::Bytes(bytes))),
            Next::End => Ok(None),
            Next::Mismatch => {
                self.follower.suspect();
                Err(mismatch(&self.follower.upstream.digest))
            }
        }
    }
}
