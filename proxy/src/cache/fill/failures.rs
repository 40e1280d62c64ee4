//! What is remembered of downloads that failed, so that the next one does better.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::oci::Digest;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::transfer::Transfer;
use super::view::Owner;

const MEMORY: Duration = Duration::from_secs(600);
const MAX_PAUSED: usize = 32;
const MAX_SUSPECTS: u64 = 10_000;

struct Paused {
    digest: Digest,
    since: Instant,
    transfer: Transfer,
}

pub(crate) struct FailedDownloads {
    /// Downloads that broke off, the oldest first. The next fill goes on from there.
    paused: Mutex<VecDeque<Paused>>,
    /// Blobs that a repository has sent wrong. None of such a blob is sent on until all of it has verified.
    suspects: Cache<(Digest, Arc<str>), ()>,
    /// Repositories that have sent any blob wrong.
    wrong_senders: Cache<Arc<str>, ()>,
    /// Blobs that cannot be cached, and have come right from a repository.
    verified: Cache<(Digest, Arc<str>), ()>,
}

impl FailedDownloads {
    pub(crate) fn new() -> Self {
        let suspects = Cache::new(Bounds::of(MAX_SUSPECTS).max_idle(MEMORY));
        let wrong_senders = Cache::new(Bounds::of(MAX_SUSPECTS).lifetime(MEMORY));
        let verified = Cache::new(Bounds::of(MAX_SUSPECTS).lifetime(MEMORY));
        Self { paused: Mutex::default(), suspects, wrong_senders, verified }
    }

    pub(crate) fn note_wrong_bytes(&self, owner: &Owner) {
        self.wrong_senders.insert(owner.repository.clone(), ());
    }

    pub(crate) fn note_verified(&self, digest: &Digest, owner: &Owner) {
        self.verified.insert((digest.clone(), owner.repository.clone()), ());
    }

    /// Whether its repository has sent wrong bytes, and this blob has not been seen to come right.
    pub(crate) fn is_in_doubt(&self, digest: &Digest, owner: &Owner) -> bool {
        self.wrong_senders.get(&owner.repository).is_some()
            && self.verified.get(&(digest.clone(), owner.repository.clone())).is_none()
    }

    pub(crate) fn suspect(&self, digest: &Digest, owner: &Owner) {
        self.suspects.insert((digest.clone(), owner.repository.clone()), ());
    }

    pub(crate) fn is_suspect(&self, digest: &Digest, owner: &Owner) -> bool {
        self.suspects.get(&(digest.clone(), owner.repository.clone())).is_some()
    }

    pub(crate) fn clear_suspicion(&self, digest: &Digest, owner: &Owner) {
        self.suspects.remove(&(digest.clone(), owner.repository.clone()));
    }

    pub(crate) fn pause(&self, digest: Digest, transfer: Transfer) {
        self.paused.lock().push_back(Paused { digest, since: Instant::now(), transfer });
    }

    pub(crate) fn is_paused(&self, digest: &Digest) -> bool {
        self.paused.lock().iter().any(|paused| paused.digest == *digest)
    }

    pub(crate) fn resume(&self, digest: &Digest) -> Option<Transfer> {
        let mut paused = self.paused.lock();
        let index = paused.iter().position(|paused| paused.digest == *digest)?;
        Some(paused.remove(index)?.transfer)
    }

    /// Frees the room that paused downloads take, and returns how many there were. Blocks.
    pub(crate) fn drop_paused(&self) -> usize {
        let paused = std::mem::take(&mut *self.paused.lock());
        paused.len()
    }

    /// Drops the paused downloads that nobody has come back for. Blocks.
    pub(crate) fn maintain(&self) {
        let mut paused = self.paused.lock();
        let expired = paused.iter().take_while(|paused| paused.since.elapsed() > MEMORY).count();
        let count = expired.max(paused.len().saturating_sub(MAX_PAUSED));
        let dropped: Vec<Paused> = paused.drain(..count).collect();
        // The files are removed outside the lock.
        drop(paused);
        drop(dropped);
    }
}
