//! Finds a blob on disk or on its way, or starts its download. A download outlives its clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_scanner::Error;
use imgcompat_scanner::oci::Digest;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::bucket::blobs::{Bucket, BucketBlob};
use super::disk::integrity::Integrity;
use super::disk::store::Store;
use super::fill::download::{Job, Resources, Start};
use super::fill::follow::Follower;
use super::fill::view::{Download, Fill, Owner, Provenance, State};
use crate::budget::Budget;
use crate::metrics::Metrics;
use crate::tasks::Tasks;
use crate::upstream::BlobSource;

/// How long a caller waits for the first bytes of somebody else's download before starting their own.
const JOIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a caller waits for the bucket before going to the upstream. The fill goes on, for those who come later.
const BUCKET_TIMEOUT: Duration = Duration::from_secs(4);
/// A request that has been unanswered for this long may be on a dead connection.
const REQUEST_AGAIN_AFTER: Duration = Duration::from_secs(5);

type Running = HashMap<Digest, Vec<Fill>>;

pub(crate) struct Cache {
    resources: Arc<Resources>,
    integrity: Arc<Integrity>,
    running: Arc<Mutex<Running>>,
}

/// What the cache has done about a blob that somebody wants.
pub(crate) enum Lookup {
    /// It had nothing of the blob, and has sent the owner's own request.
    Requested(Fill),
    /// It has bytes that came to somebody else, or at another time. See [`Cache::borrow`].
    AtHand(Stock),
}

/// What the lookup has learnt of the bucket.
pub(crate) struct Stock(Option<BucketBlob>);

impl Cache {
    pub(crate) fn new(
        store: Arc<Store>,
        bucket: Option<Arc<Bucket>>,
        max_fills: usize,
        budget: Arc<Budget>,
        tasks: Tasks,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        Arc::new(Self {
            integrity: Integrity::new(Arc::clone(&store), tasks.clone()),
            resources: Arc::new(Resources::new(store, bucket, max_fills, budget, tasks, metrics)),
            running: Arc::default(),
        })
    }

    /// The digest, readable bytes and size of each fill.
    pub(crate) fn progress(&self) -> Vec<(Digest, u64, u64)> {
        let running = self.running.lock();
        let fills = running.iter().flat_map(|(digest, fills)| fills.iter().map(move |fill| (digest, fill)));
        fills.map(|(digest, fill)| (digest.clone(), fill.readable(), fill.size().unwrap_or(fill.readable()))).collect()
    }

    /// The blob if it is on disk, or else a download of it whose bytes flow.
    pub(crate) async fn find(&self, digest: &Digest, owner: Option<&Owner>) -> Option<Fill> {
        // In this order, since a fill commits before it leaves the list.
        let flowing = self.running_fill(digest, owner).filter(|fill| fill.readable() > 0);
        match self.integrity.open(digest).await {
            Some(object) => Some(Fill::settled(State::Whole { file: Arc::clone(&object.file), size: object.size })),
            None => flowing,
        }
    }

    /// The download that has come furthest. A flowing one of `owner`'s own goes before all.
    fn running_fill(&self, digest: &Digest, owner: Option<&Owner>) -> Option<Fill> {
        let is_own = |fill: &Fill| owner.is_some_and(|owner| fill.is_owned_by(owner));
        let running = self.running.lock();
        running.get(digest)?.iter().max_by_key(|fill| (fill.readable() > 0, is_own(fill), fill.readable())).cloned()
    }

    pub(crate) async fn look_up(&self, upstream: &BlobSource, owner: &Owner) -> Lookup {
        let digest = &upstream.digest;
        let resources = &self.resources;
        let is_local = |running: &Running| {
            running.contains_key(digest)
                || resources.store.touch(digest).is_some()
                || resources.failed_downloads.is_paused(digest)
        };
        if is_local(&self.running.lock()) {
            return Lookup::AtHand(Stock(None));
        }
        if let Some(bucket) = &resources.bucket
            && !resources.failed_downloads.is_suspect(digest, owner)
            && let Some(blob) = bucket.find(digest, upstream.listed_size).await
        {
            return Lookup::AtHand(Stock(Some(blob)));
        }
        let mut running = self.running.lock();
        if is_local(&running) {
            return Lookup::AtHand(Stock(None));
        }
        Lookup::Requested(self.start(&mut running, upstream, owner, Start::Request))
    }

    /// A ready fill that uses what is at hand, or `None` if that has come to nothing.
    ///
    /// Its bytes prove nothing about what the upstream would send to `owner`.
    pub(crate) async fn borrow(
        &self,
        stock: Stock,
        upstream: &BlobSource,
        owner: &Owner,
    ) -> Result<Option<Fill>, Error> {
        let digest = &upstream.digest;
        if let Some(fill) = self.find(digest, Some(owner)).await {
            return Ok(Some(fill));
        }
        let bucket_size = stock.0.as_ref().and_then(BucketBlob::sure_size);
        let Some(fill) = self.join_or_borrow(stock, upstream, owner) else {
            // A fill may have ended just now.
            return Ok(self.find(digest, Some(owner)).await);
        };
        let is_borrowing = fill.is_borrowed();
        let max_wait = if is_borrowing { BUCKET_TIMEOUT } else { JOIN_TIMEOUT };
        match timeout(max_wait, fill.ready()).await {
            Ok(Ok(())) => Ok(Some(fill)),
            Ok(Err(error)) if fill.is_owned_by(owner) => Err(error),
            // A second download to disk would only slow the first, so this caller is passed through.
            Err(_) if is_borrowing => {
                Ok(Some(Fill::settled(State::Uncached { size: bucket_size.or(upstream.listed_size) })))
            }
            _ => Ok(None),
        }
    }

    fn join_or_borrow(&self, stock: Stock, upstream: &BlobSource, owner: &Owner) -> Option<Fill> {
        let digest = &upstream.digest;
        let mut running = self.running.lock();
        if let Some(fill) = running.get(digest).and_then(|fills| fills.last()) {
            return Some(fill.clone());
        }
        if self.resources.store.touch(digest).is_some() {
            return None;
        }
        let start = self.resources.failed_downloads.resume(digest).map(Start::Paused).or(stock.0.map(Start::Bucket))?;
        Some(self.start(&mut running, upstream, owner, start))
    }

    /// For a while, `owner`'s downloads of the blob send nothing on until all of it has verified.
    pub(crate) fn distrust(&self, digest: &Digest, owner: &Owner) {
        self.resources.failed_downloads.suspect(digest, owner);
    }

    /// A fill all of whose bytes answer `owner`'s own requests.
    pub(crate) fn request(&self, upstream: &BlobSource, owner: &Owner) -> Fill {
        let is_alive = |download: &Arc<Download>| {
            download.first_answer.get().is_some() || download.started.elapsed() < REQUEST_AGAIN_AFTER
        };
        let mut running = self.running.lock();
        let mut fills = running.get(&upstream.digest).into_iter().flatten();
        match fills.find(|fill| fill.is_own_request_of(owner) && fill.download.as_ref().is_some_and(is_alive)) {
            Some(fill) => fill.clone(),
            None => self.start(&mut running, upstream, owner, Start::Request),
        }
    }

    fn start(&self, running: &mut Running, upstream: &BlobSource, owner: &Owner, start: Start) -> Fill {
        let provenance = if matches!(start, Start::Request) { Provenance::OwnRequest } else { Provenance::Borrowed };
        let (state, download, fill) = Fill::begin(owner.clone(), upstream.clone(), provenance);
        running.entry(upstream.digest.clone()).or_default().push(fill.clone());
        self.resources.metrics.fills_running.inc();
        let listing = Listing {
            running: Arc::clone(&self.running),
            digest: upstream.digest.clone(),
            fill: fill.clone(),
            metrics: Arc::clone(&self.resources.metrics),
        };
        let job = Job { resources: Arc::clone(&self.resources), download, state };
        self.resources.tasks.spawn(async move {
            let end = job.run(start).await;
            // A client that sees a failure and tries again must get a new fill.
            drop(listing);
            job.state.send_replace(end);
        });
        fill
    }

    /// One client's way through a ready `fill`. What the fill cannot give comes from `upstream`.
    pub(crate) fn follow(&self, fill: Fill, upstream: BlobSource, owner: Owner) -> Follower {
        Follower::new(fill, upstream, owner, Arc::clone(&self.resources))
    }

    /// A short-lived URL of the blob in the bucket, if clients are sent there and it has a sound copy.
    pub(crate) async fn link(&self, digest: &Digest, size: u64) -> Option<String> {
        self.resources.bucket.as_ref()?.link(digest, size, &self.resources.store).await
    }

    /// `journal_bytes` have to stay free on the disk, beside the reserve. Blocks.
    pub(crate) fn maintain(&self, journal_bytes: u64) {
        self.resources.failed_downloads.maintain();
        self.resources.store.maintain(journal_bytes);
    }
}

/// Takes a fill off the list even if it panics. Its followers then see the channel close.
struct Listing {
    running: Arc<Mutex<Running>>,
    digest: Digest,
    fill: Fill,
    metrics: Arc<Metrics>,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut running = self.running.lock();
        if let Some(fills) = running.get_mut(&self.digest) {
            fills.retain(|fill| !fill.state.same_channel(&self.fill.state));
            if fills.is_empty() {
                running.remove(&self.digest);
            }
        }
        self.metrics.fills_running.dec();
    }
}
