//! Sends clients to the bucket. The mirror sees none of those bytes, and a client cannot fall back from wrong ones. So
//! it does that only for a version of an object that it has written, or has read and hashed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, TryStreamExt};
use imgcompat_common::cache::{Bounds, Cache};
use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::blobs::{Bucket, Upload, blob_key};
use super::storage::Stat;
use crate::cache::disk::store::Store;

/// A client follows at once, and a download that has begun in time goes on.
const URL_LIFETIME: Duration = Duration::from_secs(60);
/// For less, another connection costs more than the bytes.
const MIN_BYTES: u64 = 64 << 10;
/// How long the client that starts a check waits for it, before the mirror serves it itself.
const CHECK_WAIT: Duration = Duration::from_secs(1);
const MAX_CHECKS: usize = 2;
const MAX_COPIES: u64 = 50_000;
/// An object that is missing or damaged is uploaded again no more often than this.
const REPAIR_INTERVAL: Duration = Duration::from_secs(600);

/// Whether the copy is sound, or `None` if it could not be read.
type Check = Shared<BoxFuture<'static, Option<bool>>>;

pub(super) struct Copies {
    checks: Cache<(Digest, Stat), Check>,
    expected: Cache<Digest, ()>,
    checking: Semaphore,
}

impl Copies {
    pub(super) fn new() -> Self {
        Self {
            checks: Cache::new(Bounds::of(MAX_COPIES).lru()),
            expected: Cache::new(Bounds::of(MAX_COPIES).lifetime(REPAIR_INTERVAL)),
            checking: Semaphore::new(MAX_CHECKS),
        }
    }

    /// An upload of it has begun.
    pub(super) fn expect(&self, digest: &Digest) {
        self.expected.insert(digest.clone(), ());
    }
}

impl Bucket {
    /// Where a client that may have the blob can fetch it, if there is a sound copy. A bad one is replaced from `store`.
    pub(crate) async fn link(self: &Arc<Self>, digest: &Digest, size: u64, store: &Arc<Store>) -> Option<String> {
        let copies = self.copies.as_ref().filter(|_| size >= MIN_BYTES)?;
        let is_sound = match self.quickly(self.storage.stat(blob_key(digest))).await? {
            Some(stat) if stat.size == size => self.is_sound(copies, (digest.clone(), stat)).await?,
            _ => false,
        };
        if !is_sound {
            if !copies.expected.contains_key(digest) && store.touch(digest).is_some() {
                self.upload_later(Arc::clone(store), digest.clone(), Upload::Everything);
            }
            return None;
        }
        let url = self.quickly(self.storage.signed_url(blob_key(digest), URL_LIFETIME)).await?;
        self.metrics.bucket.count("redirected");
        Some(url)
    }

    /// `None` while that is not known.
    async fn is_sound(self: &Arc<Self>, copies: &Copies, copy: (Digest, Stat)) -> Option<bool> {
        let mut wait = Duration::ZERO;
        let check = copies.checks.get_with(copy.clone(), || {
            wait = CHECK_WAIT;
            let (bucket, (digest, stat)) = (Arc::clone(self), copy.clone());
            let check = async move {
                bucket.holds(&digest, stat.size).await.inspect_err(|error| bucket.note_failure(error)).ok()
            };
            self.tasks.spawn(check).map(|done| done.ok().flatten().flatten()).boxed().shared()
        });
        let answer = timeout(wait, check).await.ok()?;
        if answer.is_none() {
            copies.checks.remove(&copy);
        }
        answer
    }

    async fn holds(&self, digest: &Digest, size: u64) -> Result<bool, Error> {
        let Some(copies) = &self.copies else { return Ok(false) };
        let _turn = copies.checking.acquire().await;
        let mut hasher = digest.hasher();
        let mut chunks = self.storage.read(blob_key(digest), 0..size).await?;
        while let Some(chunk) = chunks.try_next().await? {
            hasher.update(&chunk);
        }
        Ok(hasher.finish() == *digest)
    }

    /// For an object that has just been written from a verified file.
    pub(super) async fn note_own_copy(&self, digest: &Digest) {
        let Some(copies) = &self.copies else { return };
        if let Ok(Some(stat)) = self.storage.stat(blob_key(digest)).await {
            copies.checks.insert((digest.clone(), stat), async { Some(true) }.boxed().shared());
            copies.expected.remove(digest);
        }
    }
}
