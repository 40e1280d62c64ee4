//! Object storage that replicas share behind their own disks. It holds bytes and hints, never permission.
//!
//! Nothing here can fail a pull: a read that fails counts as a miss, and rests the bucket for a while.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::registry::ByteStream;
use imgcompat_scanner::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::checksums::{BLOCK_BYTES, Checksums};
#[cfg(feature = "bucket")]
use super::cloud::open as open_storage;
use super::redirects::Copies;
use super::storage::Storage;
use crate::cache::disk::store::Store;
use crate::cache::file::FileRange;
use crate::metrics::Metrics;
use crate::tasks::Tasks;

const LOOKUP_TIMEOUT: Duration = Duration::from_millis(1500);
/// A connection gets this long for each block, and may run this far behind. Any slower, and the upstream is better.
const BLOCK_TIME: Duration = Duration::from_secs(1);
const MAX_LAG: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_secs(10);
const MAX_UPLOADS: usize = 2;
/// An upload that fails is tried again after each of these.
const UPLOAD_DELAY_SECONDS: [u64; 7] = [1, 2, 5, 15, 60, 300, 1800];
const MAX_HINT_BYTES: u64 = 256;
const MAX_CHECKSUMS_BYTES: u64 = 4 << 20;

pub(crate) struct Bucket {
    pub(super) storage: Box<dyn Storage>,
    /// `None` unless clients are sent to the bucket.
    pub(super) copies: Option<Copies>,
    resting_until: Mutex<Instant>,
    uploading: Semaphore,
    pending_uploads: TaskTracker,
    pub(super) tasks: Tasks,
    pub(super) metrics: Arc<Metrics>,
}

/// A blob that the bucket has.
pub(crate) struct BucketBlob {
    bucket: Arc<Bucket>,
    digest: Digest,
    pub(crate) size: u64,
    /// A blob of one block needs none, and the first release stored none.
    checksums: Option<Checksums>,
}

/// What the bucket lacks of a blob.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Upload {
    Everything,
    Checksums,
}

#[cfg(not(feature = "bucket"))]
fn open_storage(_: &str) -> Result<Box<dyn Storage>, Error> {
    Err(crate::config::misconfigured("this build cannot use a bucket", "build it with the `bucket` feature"))
}

pub(super) fn blob_key(digest: &Digest) -> String {
    format!("v1/objects/{}/{}", digest.algorithm(), digest.hex())
}

fn checksums_key(digest: &Digest) -> String {
    format!("v1/checksums/{}/{}", digest.algorithm(), digest.hex())
}

fn hint_key(name: &str) -> String {
    format!("v1/hints/{}", Digest::of(name.as_bytes()).hex())
}

fn too_slow() -> Error {
    Error::new(ErrorKind::Unavailable, "the bucket did not answer in time")
}

fn once(bytes: impl Into<Bytes>) -> ByteStream {
    stream::iter([Ok(bytes.into())]).boxed()
}

impl Bucket {
    pub(crate) fn open(
        url: &str,
        takes_clients: bool,
        tasks: Tasks,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            storage: open_storage(url)?,
            copies: takes_clients.then(Copies::new),
            resting_until: Mutex::new(Instant::now()),
            uploading: Semaphore::new(MAX_UPLOADS),
            pending_uploads: TaskTracker::new(),
            tasks,
            metrics,
        }))
    }

    fn report(&self, error: &Error) {
        tracing::warn!(%error, "the bucket failed; going on without it");
        self.metrics.bucket.count("failed");
    }

    /// A read has failed. A write that does says nothing about reads, since their permissions differ.
    pub(crate) fn note_failure(&self, error: &Error) {
        self.report(error);
        // One damaged object says nothing about the others.
        if error.kind() != ErrorKind::Invalid {
            *self.resting_until.lock() = Instant::now() + REST;
        }
    }

    /// For what a client is waiting on.
    pub(super) async fn quickly<T>(&self, operation: impl Future<Output = Result<T, Error>>) -> Option<T> {
        if Instant::now() < *self.resting_until.lock() {
            return None;
        }
        let outcome = timeout(LOOKUP_TIMEOUT, operation).await.unwrap_or_else(|_| Err(too_slow()));
        outcome.inspect_err(|error| self.note_failure(error)).ok()
    }

    /// An object that has not the size which a manifest lists is a miss, and will be replaced.
    pub(crate) async fn find(self: &Arc<Self>, digest: &Digest, listed_size: Option<u64>) -> Option<BucketBlob> {
        let size = self.quickly(self.storage.stat(blob_key(digest))).await.flatten().map(|stat| stat.size);
        let size = size.filter(|size| *size > 0 && listed_size.is_none_or(|listed| listed == *size));
        self.metrics.bucket.count(if size.is_some() { "hit" } else { "miss" });
        let size = size?;
        let mut checksums = None;
        if size > BLOCK_BYTES {
            let json = self.quickly(self.read_small(checksums_key(digest), MAX_CHECKSUMS_BYTES)).await?;
            checksums = Checksums::parse(&json, digest, size);
        }
        Some(BucketBlob { bucket: Arc::clone(self), digest: digest.clone(), size, checksums })
    }

    /// An object that is missing or too large reads as empty.
    async fn read_small(&self, key: String, max_bytes: u64) -> Result<Vec<u8>, Error> {
        match self.storage.stat(key.clone()).await?.map(|stat| stat.size) {
            Some(size) if (1..=max_bytes).contains(&size) => {
                Ok(self.storage.read(key, 0..size).await?.try_collect::<Vec<_>>().await?.concat())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Copies a cached blob to the bucket in the background, unless it is evicted first.
    pub(crate) fn upload_later(self: &Arc<Self>, store: Arc<Store>, digest: Digest, upload: Upload) {
        if let (Some(copies), Upload::Everything) = (&self.copies, upload) {
            copies.expect(&digest);
        }
        let bucket = Arc::clone(self);
        let mut pending = self.pending_uploads.token();
        self.tasks.spawn(async move {
            let mut delays = UPLOAD_DELAY_SECONDS.into_iter();
            while let Err(error) = bucket.upload_from(&store, &digest, upload).await {
                bucket.report(&error);
                // A mirror that is stopping waits for an attempt, and not for the next.
                drop(pending);
                let Some(seconds) = delays.next() else { return };
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                pending = bucket.pending_uploads.token();
            }
        });
    }

    async fn upload_from(&self, store: &Arc<Store>, digest: &Digest, upload: Upload) -> Result<(), Error> {
        let _turn = self.uploading.acquire().await;
        let (store, wanted) = (Arc::clone(store), digest.clone());
        let prepare = move || {
            let object = store.get(&wanted)?;
            Some((Checksums::of(&object.file, &wanted, object.size).ok()?, object))
        };
        let Ok(Some((checksums, object))) = self.tasks.blocking(prepare).await else { return Ok(()) };
        self.upload(digest, object.file, object.size, &checksums, upload).await
    }

    /// The checksums go first, so that whoever finds the blob finds them too.
    async fn upload(
        &self,
        digest: &Digest,
        file: Arc<File>,
        size: u64,
        checksums: &Checksums,
        upload: Upload,
    ) -> Result<(), Error> {
        if size > BLOCK_BYTES {
            self.storage.write(checksums_key(digest), once(serde_json::json!(checksums).to_string())).await?;
        }
        if upload == Upload::Everything {
            self.storage.write(blob_key(digest), FileRange { file, range: 0..size }.into_stream()).await?;
            self.note_own_copy(digest).await;
            self.metrics.bucket.count("stored");
        }
        Ok(())
    }

    pub(crate) async fn finish_uploads(&self) {
        self.pending_uploads.close();
        self.pending_uploads.wait().await;
    }

    /// Tells the other replicas a digest to look at for `name`. Returns whether that worked.
    pub(crate) async fn put_hint(&self, name: &str, digest: &Digest) -> bool {
        let write = async { Ok(self.storage.write(hint_key(name), once(digest.to_string())).await) };
        self.quickly(write).await.is_some_and(|written| written.inspect_err(|error| self.report(error)).is_ok())
    }

    pub(crate) async fn hint(&self, name: &str) -> Option<Digest> {
        String::from_utf8(self.quickly(self.read_small(hint_key(name), MAX_HINT_BYTES)).await?).ok()?.parse().ok()
    }
}

impl BucketBlob {
    /// Whether what its readers give is known to be right.
    pub(crate) fn has_checksums(&self) -> bool {
        self.checksums.is_some()
    }

    /// Its size, if the checksums bear that out.
    pub(crate) fn sure_size(&self) -> Option<u64> {
        self.has_checksums().then_some(self.size)
    }

    pub(crate) fn reader(&self) -> BucketReader<'_> {
        BucketReader { blob: self, rest: 0..0, chunks: None, buffer: BytesMut::new(), slack: MAX_LAG }
    }
}

/// Reads ranges of a blob block by block.
pub(crate) struct BucketReader<'a> {
    blob: &'a BucketBlob,
    rest: Range<u64>,
    chunks: Option<ByteStream>,
    buffer: BytesMut,
    /// How long the next block may take.
    slack: Duration,
}

impl BucketReader<'_> {
    /// `range` starts at a block's start.
    pub(crate) fn seek(&mut self, range: Range<u64>) {
        self.rest = range;
        self.chunks = None;
        self.buffer.clear();
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let started = Instant::now();
        let block = timeout(self.slack, self.read_block()).await.map_err(|_| too_slow())??;
        self.slack = (self.slack.saturating_sub(started.elapsed()) + BLOCK_TIME).min(MAX_LAG);
        if self.blob.checksums.as_ref().is_some_and(|checksums| !checksums.hold_for(self.rest.start, &block)) {
            return Err(Error::new(ErrorKind::Invalid, format!("its copy of {} is damaged", self.blob.digest)));
        }
        self.rest.start += block.len() as u64;
        Ok(Some(block))
    }

    async fn read_block(&mut self) -> Result<Bytes, Error> {
        let chunks = match &mut self.chunks {
            Some(chunks) => chunks,
            None => {
                let chunks = self.blob.bucket.storage.read(blob_key(&self.blob.digest), self.rest.clone()).await?;
                self.chunks.insert(chunks)
            }
        };
        let length = BLOCK_BYTES.min(self.rest.end - self.rest.start) as usize;
        while self.buffer.len() < length {
            let chunk = chunks.try_next().await?;
            self.buffer
                .extend_from_slice(&chunk.ok_or_else(|| Error::new(ErrorKind::Invalid, "its answer ended early"))?);
        }
        Ok(self.buffer.split_to(length).freeze())
    }
}
