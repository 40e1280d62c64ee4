//! A view of one blob as it arrives, for all who follow it.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::TryStreamExt;
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::pieces::Pieces;
use crate::cache::file::FileRange;
use crate::cache::outcome::CacheOutcome;
use crate::upstream::{BlobBody, BlobSource, Probe, SAMPLE_BYTES};

/// On whose behalf a download runs. Its failures are the owner's, and nobody else's.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Owner {
    /// The repository or foreign URL.
    pub(crate) repository: Arc<str>,
    /// Who asks there.
    pub(crate) reader: Arc<str>,
}

#[derive(Clone)]
pub(crate) enum State {
    /// Nothing may be sent yet.
    Waiting,
    /// The first `readable` bytes may be sent. There are some, and they never include the last.
    /// So may those of the `pieces` further on.
    Arriving {
        file: Arc<File>,
        size: Option<u64>,
        readable: u64,
        pieces: Arc<Pieces>,
    },
    Whole {
        file: Arc<File>,
        size: u64,
    },
    /// The cache cannot take it, so each client fetches the rest for itself.
    Uncached {
        size: Option<u64>,
    },
    Failed(Error),
}

impl State {
    /// The file, and where the bytes from `offset` on end that may be sent. `None` if there are none.
    pub(crate) fn sendable_from(&self, offset: u64) -> Option<(&Arc<File>, u64)> {
        let (file, end) = match self {
            Self::Whole { file, size } => (file, *size),
            Self::Arriving { file, size: Some(size), pieces, .. } => (file, pieces.next_gap(offset).min(size - 1)),
            Self::Arriving { file, readable, .. } => (file, *readable),
            _ => return None,
        };
        (end > offset).then_some((file, end))
    }
}

/// Where a fill's bytes come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provenance {
    /// All of them answer the owner's own requests.
    OwnRequest,
    /// Some may come from the bucket, or from an earlier download by anyone.
    Borrowed,
}

pub(crate) struct Download {
    pub(crate) owner: Owner,
    /// Where the owner gets the blob.
    pub(crate) upstream: BlobSource,
    pub(crate) provenance: Provenance,
    pub(crate) started: Instant,
    /// How the upstream answered the owner's request.
    pub(crate) first_answer: OnceLock<Probe>,
    /// The open answer of a fill that cannot be cached, which saves one client a request.
    pub(crate) spare_body: Mutex<Option<BlobBody>>,
    has_follower: AtomicBool,
}

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Fill {
    pub(crate) state: watch::Receiver<State>,
    /// `None` if nothing is being fetched for it.
    pub(crate) download: Option<Arc<Download>>,
}

impl Fill {
    pub(crate) fn begin(
        owner: Owner,
        upstream: BlobSource,
        provenance: Provenance,
    ) -> (watch::Sender<State>, Arc<Download>, Self) {
        let (sender, state) = watch::channel(State::Waiting);
        let download = Arc::new(Download {
            owner,
            upstream,
            provenance,
            started: Instant::now(),
            first_answer: OnceLock::new(),
            spare_body: Mutex::default(),
            has_follower: AtomicBool::new(false),
        });
        (sender, Arc::clone(&download), Self { state, download: Some(download) })
    }

    /// A fill that stays as it is.
    pub(crate) fn settled(state: State) -> Self {
        Self { state: watch::channel(state).1, download: None }
    }

    pub(crate) fn is_owned_by(&self, owner: &Owner) -> bool {
        self.download.as_ref().is_some_and(|download| download.owner == *owner)
    }

    /// Whether all of its bytes were sent to `owner` by the upstream itself.
    pub(crate) fn is_own_request_of(&self, owner: &Owner) -> bool {
        self.download.as_ref().is_some_and(|download| download.provenance == Provenance::OwnRequest)
            && self.is_owned_by(owner)
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.download.as_ref().is_some_and(|download| download.provenance == Provenance::Borrowed)
    }

    pub(crate) fn first_answer(&self) -> Option<Probe> {
        self.download.as_ref()?.first_answer.get().cloned()
    }

    pub(crate) fn size(&self) -> Option<u64> {
        match &*self.state.borrow() {
            State::Arriving { size, .. } | State::Uncached { size } => *size,
            State::Whole { size, .. } => Some(*size),
            State::Waiting | State::Failed(_) => None,
        }
    }

    pub(crate) fn readable(&self) -> u64 {
        match &*self.state.borrow() {
            State::Arriving { readable, .. } => *readable,
            State::Whole { size, .. } => *size,
            _ => 0,
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        matches!(*self.state.borrow(), State::Whole { .. })
    }

    pub(crate) fn is_under_way(&self) -> bool {
        matches!(*self.state.borrow(), State::Waiting | State::Arriving { .. })
    }

    /// Whether its followers get nothing but what the upstream sends to each of them.
    pub(crate) fn is_uncached(&self) -> bool {
        matches!(*self.state.borrow(), State::Uncached { .. })
    }

    /// Waits until bytes can flow.
    pub(crate) async fn ready(&self) -> Result<(), Error> {
        match self.wait_for(|state| !matches!(state, State::Waiting)).await {
            State::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits for the end, and gives the blob's size if it has verified.
    pub(crate) async fn verified(&self) -> Option<u64> {
        match self.wait_for(|state| !matches!(state, State::Waiting | State::Arriving { .. })).await {
            State::Whole { size, .. } => Some(size),
            _ => None,
        }
    }

    /// Whether `sample` is how the blob begins, and is long enough to count.
    pub(crate) async fn begins_with(&self, sample: &[u8]) -> bool {
        let has_enough = |state: &State| match state {
            State::Waiting => false,
            State::Arriving { readable, .. } => *readable >= SAMPLE_BYTES,
            _ => true,
        };
        let (file, length) = match self.wait_for(has_enough).await {
            State::Arriving { file, .. } => (file, SAMPLE_BYTES),
            State::Whole { size, .. } if size < SAMPLE_BYTES && sample.len() as u64 != size => return false,
            State::Whole { file, size } => (file, size.min(SAMPLE_BYTES)),
            _ => return false,
        };
        let start: Result<Vec<Bytes>, _> = FileRange { file, range: 0..length }.into_stream().try_collect().await;
        start.is_ok_and(|start| sample.starts_with(&start.concat()))
    }

    async fn wait_for(&self, is_reached: impl FnMut(&State) -> bool) -> State {
        let mut state = self.state.clone();
        state.wait_for(is_reached).await.map_or_else(|_| State::Failed(abandoned()), |state| state.clone())
    }

    /// How the cache takes part for one more follower.
    pub(crate) fn count_follower(&self) -> CacheOutcome {
        if self.is_uncached() {
            return CacheOutcome::Uncached;
        }
        let Some(download) = &self.download else { return CacheOutcome::Hit };
        let had_follower = download.has_follower.swap(true, Ordering::Relaxed);
        if had_follower { CacheOutcome::Joined } else { CacheOutcome::Miss }
    }

    pub(crate) fn take_spare_body(&self, owner: &Owner) -> Option<BlobBody> {
        let download = self.download.as_ref()?;
        if download.owner == *owner { download.spare_body.lock().take() } else { None }
    }
}

pub(crate) fn abandoned() -> Error {
    Error::new(ErrorKind::Unavailable, "the blob's download was abandoned")
}

pub(crate) fn mismatch(digest: &Digest) -> Error {
    Error::new(ErrorKind::Invalid, format!("the blob does not match its digest {digest}"))
}
