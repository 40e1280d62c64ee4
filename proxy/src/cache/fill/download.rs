//! Runs one fill: tries its sources in turn, and tells its followers how much they may send.
//!
//! containerd never goes to the upstream after a 200, so nothing is published that is not expected to finish.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, watch};
use tokio::time::timeout;

use super::failures::FailedDownloads;
use super::pieces::{MAX_CONNECTIONS, Split};
use super::transfer::{Fault, RangeReader, Transfer};
use super::view::{Download, State, mismatch};
use crate::budget::Budget;
use crate::cache::bucket::blobs::{Bucket, BucketBlob, Upload};
use crate::cache::disk::store::Store;
use crate::metrics::Metrics;
use crate::tasks::Tasks;
use crate::upstream::{BlobBody, BlobReader, BlobSource, Probe, evidence};

/// Configs and small layers are cached however many large ones are on their way.
const SMALL_BLOB_BYTES: u64 = 1 << 20;
/// An answer that ends within this much and this time, as pages do, is verified before anything is evicted or sent.
const READ_AHEAD_BYTES: u64 = 64 << 10;
const READ_AHEAD_TIME: Duration = Duration::from_millis(200);
/// A node falls back from wrong bytes only if it has got none of them, so a blob that will soon be whole is held back.
const MAX_HELD_BYTES: u64 = 4 << 20;
const HOLD_TIME: Duration = Duration::from_millis(500);
/// What a download holds while it reads ahead in its first answer.
const READ_AHEAD_SHARE: usize = 4 * READ_AHEAD_BYTES as usize;
/// Over all fills, which bounds their buffers.
const MAX_EXTRA_CONNECTIONS: usize = 40;

/// What all fills share.
pub(crate) struct Resources {
    pub(crate) store: Arc<Store>,
    pub(crate) bucket: Option<Arc<Bucket>>,
    pub(crate) failed_downloads: FailedDownloads,
    pub(crate) budget: Arc<Budget>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) tasks: Tasks,
    large_fills: Arc<Semaphore>,
    extra_connections: Semaphore,
}

impl Resources {
    pub(crate) fn new(
        store: Arc<Store>,
        bucket: Option<Arc<Bucket>>,
        max_fills: usize,
        budget: Arc<Budget>,
        tasks: Tasks,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            store,
            bucket,
            failed_downloads: FailedDownloads::new(),
            budget,
            metrics,
            tasks,
            large_fills: Arc::new(Semaphore::new(max_fills.min(Semaphore::MAX_PERMITS))),
            extra_connections: Semaphore::new(MAX_EXTRA_CONNECTIONS),
        }
    }
}

/// How a fill begins.
pub(crate) enum Start {
    /// With the owner's own request.
    Request,
    Bucket(BucketBlob),
    /// Where an earlier download broke off.
    Paused(Transfer),
}

enum Source {
    Bucket(BucketBlob),
    /// With its first answer, if that is open.
    Upstream(Option<Box<BlobBody>>),
}

/// When a source's bytes may be sent on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Publish {
    AsTheyArrive,
    /// Once verified, or else as they arrive from [`HOLD_TIME`] on.
    AfterHold,
    OnceVerified,
}

pub(crate) struct Job {
    pub(crate) resources: Arc<Resources>,
    pub(crate) download: Arc<Download>,
    pub(crate) state: watch::Sender<State>,
}

impl Job {
    /// Returns the last state, which the caller publishes.
    pub(crate) async fn run(&self, start: Start) -> State {
        let end = match start {
            Start::Request => self.request().await,
            Start::Bucket(blob) => self.borrow_from_bucket(blob).await,
            Start::Paused(transfer) => {
                self.try_sources(transfer, [Source::Upstream(None)], Publish::AsTheyArrive).await
            }
        };
        if let State::Failed(error) = &end {
            // A stranger's 401 or a 404 is an answer, and no fault of the fill.
            if evidence::NoProof::of(error) == evidence::NoProof::Outage || self.download.first_answer.get().is_some() {
                tracing::warn!(digest = %self.digest(), %error, "a fill failed");
                self.resources.metrics.fills.count("failed");
            }
        }
        end
    }

    fn upstream(&self) -> &BlobSource {
        &self.download.upstream
    }

    fn digest(&self) -> &Digest {
        &self.upstream().digest
    }

    fn split(&self) -> Split {
        if self.upstream().listed_size.is_some() { Split::MiddlingToo } else { Split::OnlyLarge }
    }

    async fn borrow_from_bucket(&self, blob: BucketBlob) -> State {
        let (transfer, turn) = match self.reserve(Some(blob.size), blob.size).await {
            Ok(reserved) => reserved,
            Err(cause) => return self.uncached(blob.sure_size().or(self.upstream().listed_size), &cause),
        };
        if blob.has_checksums() {
            return self
                .try_sources(transfer, [Source::Bucket(blob), Source::Upstream(None)], Publish::AsTheyArrive)
                .await;
        }
        if self.read_bucket(&transfer, &blob).await.is_ok_and(|size| size == blob.size) {
            return self.keep(transfer, blob.size, Some(Upload::Checksums)).await;
        }
        // Nothing has been sent on, and even the object's length may be wrong.
        transfer.discard().await;
        drop(turn);
        self.request().await
    }

    async fn request(&self) -> State {
        let _share = match self.resources.budget.take(READ_AHEAD_SHARE).await {
            Ok(share) => share,
            Err(error) => return State::Failed(error),
        };
        let is_suspect = self.resources.failed_downloads.is_suspect(self.digest(), &self.download.owner);
        let mut body = match self.first_answer(is_suspect).await {
            Ok(body) => body,
            Err(error) => return State::Failed(error),
        };
        let (size, publish) = match self.appraise(&mut body, is_suspect).await {
            Ok(appraisal) => appraisal,
            Err(error) => return State::Failed(error),
        };
        let sure_bytes = match (body.size, self.upstream().listed_size) {
            (Some(stated), Some(listed)) => stated.min(listed),
            (Some(stated), None) => stated,
            (None, _) => 0,
        };
        match self.reserve(size, sure_bytes).await {
            Ok((transfer, _turn)) => {
                self.try_sources(transfer, [Source::Upstream(Some(Box::new(body)))], publish).await
            }
            Err(cause) if !self.must_verify_first(publish) || body.buffered_whole().is_some() => {
                *self.download.spare_body.lock() = Some(body);
                self.uncached(size, &cause)
            }
            Err(cause) => self.uncached_once_verified(body.size, Some(body), &cause).await,
        }
    }

    /// Reads ahead in the first answer, and gives the blob's size and how far the answer can be trusted.
    async fn appraise(&self, body: &mut BlobBody, is_suspect: bool) -> Result<(Option<u64>, Publish), Error> {
        let read_ahead = timeout(READ_AHEAD_TIME, body.fill_buffer(READ_AHEAD_BYTES)).await;
        match body.buffered_whole() {
            Some(bytes) if self.digest().matches(bytes) => {
                return Ok((Some(bytes.len() as u64), Publish::OnceVerified));
            }
            Some(_) if body.could_be_page() && !body.is_vouched => return Err(evidence::not_the("blob")),
            Some(_) => return Err(self.wrong_bytes()),
            None => {}
        }
        let listed_size = self.upstream().listed_size;
        if is_suspect || !body.is_plausible(listed_size) || body.is_unconfirmed_text(listed_size) {
            return Ok((body.size, Publish::OnceVerified));
        }
        let size = body.size.or(listed_size);
        let has_broken_off = matches!(read_ahead, Ok(Err(_)));
        let publish = match size {
            // The upstream may not let it be resumed, and a small blob is no long wait.
            Some(..=SMALL_BLOB_BYTES) if has_broken_off => Publish::OnceVerified,
            Some(..=MAX_HELD_BYTES) if !body.is_partial() => Publish::AfterHold,
            // Only a manifest gives the size, which a client is told with the first byte.
            Some(_) if body.size.is_none() => Publish::AfterHold,
            _ => Publish::AsTheyArrive,
        };
        Ok((size, publish))
    }

    /// Asks for the first piece alone if the blob is large enough to split. A suspect gets one plain GET.
    async fn first_answer(&self, is_suspect: bool) -> Result<BlobBody, Error> {
        let mut expected_size = self.upstream().listed_size;
        let mut is_vouched = false;
        if expected_size.is_none()
            && let Some(head) = self.upstream().head().await
        {
            expected_size = head.size;
            is_vouched = head.is_vouched;
        }
        let may_be_split = |size: &u64| {
            let has_room =
                *size <= self.resources.store.capacity() && self.resources.large_fills.available_permits() > 0;
            has_room && !is_suspect
        };
        let body = self
            .upstream()
            .get_start(expected_size.filter(may_be_split).and_then(|size| self.split().first_of_several(size)))
            .await?;
        self.download.first_answer.get_or_init(|| if is_vouched { Probe::Vouched } else { body.as_probe() });
        Ok(body)
    }

    fn wrong_bytes(&self) -> Error {
        self.resources.failed_downloads.note_wrong_bytes(&self.download.owner);
        mismatch(self.digest())
    }

    /// For a blob that cannot be cached. Ranges that are passed through are never hashed, so damage to them would fail
    /// each pull and raise no suspicion. The repository's other blobs are the only sign of it.
    fn must_verify_first(&self, publish: Publish) -> bool {
        publish == Publish::OnceVerified
            || self.resources.failed_downloads.is_in_doubt(self.digest(), &self.download.owner)
    }

    /// Clients will get a second download, but one that has come right once can be expected to again.
    async fn uncached_once_verified(&self, size: Option<u64>, body: Option<BlobBody>, cause: &io::Error) -> State {
        let mut reader = BlobReader::new(self.upstream().clone(), size, body);
        let mut hasher = self.digest().hasher();
        let mut size = 0;
        // As in a transfer, the digest decides, and not how the answer ended.
        while let Ok(Some(chunk)) = reader.next().await {
            hasher.update(&chunk);
            size += chunk.len() as u64;
        }
        if hasher.finish() != *self.digest() {
            return State::Failed(self.wrong_bytes());
        }
        self.resources.failed_downloads.clear_suspicion(self.digest(), &self.download.owner);
        self.resources.failed_downloads.note_verified(self.digest(), &self.download.owner);
        self.uncached(Some(size), cause)
    }

    /// Room on disk, and for a large blob one of `max-fills` turns. Neither is waited for.
    ///
    /// Anyone can push a manifest, so only `bytes` are set aside for a blob of `size`, and the rest as it arrives.
    async fn reserve(&self, size: Option<u64>, bytes: u64) -> io::Result<(Transfer, Option<OwnedSemaphorePermit>)> {
        let resources = &self.resources;
        let mut turn = None;
        if size.is_none_or(|size| size > SMALL_BLOB_BYTES) {
            let acquired = Arc::clone(&resources.large_fills).try_acquire_owned();
            turn = Some(acquired.map_err(|_| io::Error::other("max-fills layers are being cached already"))?);
        }
        if size.is_some_and(|size| size > resources.store.capacity()) {
            return Err(io::Error::other("it does not fit in the cache"));
        }
        let shared = Arc::clone(resources);
        let digest = self.digest().clone();
        let reserve = move || {
            let Resources { store, failed_downloads, .. } = &*shared;
            let first_try = store.reserve(&digest, bytes);
            if first_try.is_ok() {
                return first_try;
            }
            let dropped = failed_downloads.drop_paused();
            if dropped > 0 { store.reserve(&digest, bytes) } else { first_try }
        };
        let partial = resources.tasks.blocking(reserve).await??;
        Ok((Transfer::new(partial, self.digest().clone(), size, self.split(), resources.tasks.clone()), turn))
    }

    fn uncached(&self, size: Option<u64>, cause: &io::Error) -> State {
        tracing::warn!(digest = %self.digest(), size, error = %cause, "cannot cache a blob; passing it through");
        self.resources.metrics.fills.count("uncached");
        State::Uncached { size }
    }

    /// Each source goes on where the one before has failed. The upstream comes last.
    async fn try_sources(
        &self,
        transfer: Transfer,
        sources: impl IntoIterator<Item = Source>,
        publish: Publish,
    ) -> State {
        let mut last_fault = Fault::Mismatch;
        for source in sources {
            let (outcome, upload) = match source {
                Source::Bucket(blob) => (self.read_bucket(&transfer, &blob).await, None),
                Source::Upstream(body) => {
                    (self.read_upstream(&transfer, body, publish).await, Some(Upload::Everything))
                }
            };
            match outcome {
                Ok(size) => return self.keep(transfer, size, upload).await,
                Err(fault) => last_fault = fault,
            }
            // Clients cannot be asked to give back wrong bytes, and no source repairs a disk.
            let is_published = !matches!(*self.state.borrow(), State::Waiting);
            if matches!((&last_fault, is_published), (Fault::Mismatch, true) | (Fault::Disk(_), _)) {
                break;
            }
        }
        self.give_up(transfer, last_fault, publish).await
    }

    async fn read_bucket(&self, transfer: &Transfer, blob: &BucketBlob) -> Result<u64, Fault> {
        let publish = if blob.has_checksums() { Publish::AsTheyArrive } else { Publish::OnceVerified };
        let connections = self.extra_connections(transfer);
        let helpers = connections.iter().map(|_| blob.reader()).collect();
        let outcome = self.run_transfer(transfer, blob.reader(), helpers, publish).await;
        let error = match &outcome {
            Ok(_) | Err(Fault::Disk(_)) => return outcome,
            Err(Fault::Source(error)) => error.clone(),
            Err(Fault::Mismatch) => mismatch(self.digest()),
        };
        if let Some(bucket) = &self.resources.bucket {
            bucket.note_failure(&error);
        }
        outcome
    }

    async fn read_upstream(
        &self,
        transfer: &Transfer,
        body: Option<Box<BlobBody>>,
        publish: Publish,
    ) -> Result<u64, Fault> {
        // An upstream that has refused or ignored one range gets no other.
        let may_split = body.as_ref().is_none_or(|body| body.is_partial() || body.has_outrun_range);
        let connections = if may_split { self.extra_connections(transfer) } else { Vec::new() };
        let helpers =
            connections.iter().map(|_| BlobReader::of_ranges(self.upstream().clone(), transfer.size)).collect();
        let mut main = BlobReader::new(self.upstream().clone(), transfer.size, body.map(|body| *body));
        if publish == Publish::OnceVerified {
            main.do_not_wait_out_outages();
        }
        self.run_transfer(transfer, main, helpers, publish).await
    }

    async fn run_transfer<R: RangeReader>(
        &self,
        transfer: &Transfer,
        main: R,
        helpers: Vec<R>,
        publish: Publish,
    ) -> Result<u64, Fault> {
        let is_publishing = AtomicBool::new(publish == Publish::AsTheyArrive);
        let on_write = || {
            if is_publishing.load(Ordering::Relaxed) {
                self.publish(transfer);
            }
        };
        let mut running = pin!(transfer.run(main, helpers, &on_write));
        if publish == Publish::AfterHold {
            if let Ok(outcome) = timeout(HOLD_TIME, &mut running).await {
                return outcome;
            }
            is_publishing.store(true, Ordering::Relaxed);
            // A download that has broken off promises nothing until it advances again.
            if !self.upstream().has_failed() {
                on_write();
            }
        }
        running.await
    }

    fn extra_connections(&self, transfer: &Transfer) -> Vec<SemaphorePermit<'_>> {
        let wanted = transfer.pieces.unfinished().min(MAX_CONNECTIONS).saturating_sub(1);
        (0..wanted).map_while(|_| self.resources.extra_connections.try_acquire().ok()).collect()
    }

    /// The last byte waits for the digest, so that wrong bytes never look complete.
    fn publish(&self, transfer: &Transfer) {
        let front = transfer.front();
        let readable = front.min(transfer.size.unwrap_or(front).saturating_sub(1));
        if readable > 0 {
            self.state.send_replace(State::Arriving {
                file: Arc::clone(&transfer.file),
                size: transfer.size,
                readable,
                pieces: Arc::clone(&transfer.pieces),
            });
        }
    }

    async fn keep(&self, transfer: Transfer, size: u64, upload: Option<Upload>) -> State {
        let resources = &self.resources;
        let file = Arc::clone(&transfer.file);
        resources.failed_downloads.clear_suspicion(self.digest(), &self.download.owner);
        match transfer.commit(size).await {
            Ok(()) => {
                resources.metrics.fills.count(if upload == Some(Upload::Everything) { "upstream" } else { "bucket" })
            }
            // The open file is whole all the same.
            Err(cause) => _ = self.uncached(Some(size), &cause),
        }
        if let (Some(bucket), Some(upload)) = (&resources.bucket, upload) {
            bucket.upload_later(Arc::clone(&resources.store), self.digest().clone(), upload);
        }
        State::Whole { file, size }
    }

    async fn give_up(&self, transfer: Transfer, fault: Fault, publish: Publish) -> State {
        let failed_downloads = &self.resources.failed_downloads;
        let end = match fault {
            Fault::Source(error)
                if publish != Publish::OnceVerified && transfer.size.is_some() && transfer.front() > 0 =>
            {
                failed_downloads.pause(self.digest().clone(), transfer);
                return State::Failed(error);
            }
            Fault::Source(error) => {
                // There is nothing to go on from, so the next try would promise as much and break off again.
                if publish != Publish::OnceVerified && transfer.front() > 0 {
                    failed_downloads.suspect(self.digest(), &self.download.owner);
                }
                State::Failed(error)
            }
            Fault::Mismatch => {
                failed_downloads.suspect(self.digest(), &self.download.owner);
                State::Failed(self.wrong_bytes())
            }
            Fault::Disk(cause) if self.must_verify_first(publish) => {
                self.uncached_once_verified(transfer.size, None, &cause).await
            }
            Fault::Disk(cause) => self.uncached(transfer.size, &cause),
        };
        transfer.discard().await;
        end
    }
}
