//! One download for each missing blob, however many clients want it. A fill outlives its clients.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt};
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::registry::{Blob, ByteStream};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::sync::{Semaphore, watch};

use super::follow::Follower;
use super::store::Partial;
use super::transfer::{Fault, Transfer, piece_length};
use super::{Bucket, Store};
use crate::lock;
use crate::metrics::Metrics;

const MOST_FILLS_WAITING: usize = 1024;
/// Configs and small layers do not queue behind gigabytes.
const SMALL_BLOB: u64 = 1 << 20;

/// Where a fill gets its bytes.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) blob: Blob,
    /// For a foreign URL that has yet to prove that it has the blob: its name, and what to do once it has.
    /// Nothing cached or in flight from elsewhere is used in its place.
    pub(crate) unproven: Option<(String, Arc<dyn Fn() + Send + Sync>)>,
}

#[derive(Clone)]
pub(super) enum State {
    Waiting,
    /// The first `readable` bytes may be sent. They never include the last.
    Arriving {
        file: Arc<File>,
        readable: u64,
    },
    Whole(Arc<File>),
    /// The cache cannot take it, so each client fetches the rest for itself.
    Uncached,
    Failed(Error),
}

type Key = (Digest, u64, Option<String>);

pub(crate) struct Fills {
    store: Arc<Store>,
    bucket: Option<Arc<Bucket>>,
    metrics: Arc<Metrics>,
    running: Mutex<HashMap<Key, watch::Receiver<State>>>,
    turns: Semaphore,
}

/// Takes a fill off the list even if it panics. Its followers then see the channel close.
struct Listing(Arc<Fills>, Key);

impl Drop for Listing {
    fn drop(&mut self) {
        lock(&self.0.running).remove(&self.1);
        self.0.metrics.fills_running.dec();
    }
}

impl Fills {
    pub(crate) fn new(
        store: Arc<Store>,
        bucket: Option<Arc<Bucket>>,
        at_once: usize,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            bucket,
            metrics,
            running: Mutex::default(),
            turns: Semaphore::new(at_once.min(MOST_FILLS_WAITING)),
        })
    }

    /// Whether the blob is cached or on its way.
    pub(crate) fn has(&self, digest: &Digest, size: u64) -> bool {
        // In this order, since a fill commits before it leaves the list.
        let is_running = lock(&self.running).contains_key(&(digest.clone(), size, None));
        is_running || self.store.touch(digest)
    }

    /// The digest, readable bytes and size of each fill.
    pub(crate) fn progress(&self) -> Vec<(Digest, u64, u64)> {
        let readable = |state: &State| if let State::Arriving { readable, .. } = state { *readable } else { 0 };
        lock(&self.running)
            .iter()
            .map(|((digest, size, _), state)| (digest.clone(), readable(&state.borrow()), *size))
            .collect()
    }

    /// Opens the cached blob, or joins or starts its fill, and waits until bytes can flow.
    /// Also names how the cache took part.
    pub(crate) async fn open(self: &Arc<Self>, origin: Origin) -> Result<(Follower, &'static str), Error> {
        let (mut state, mut outcome) = match self.cached(&origin) {
            Some(file) => (watch::channel(State::Whole(file)).1, "hit"),
            None => self.join_or_start(&origin)?,
        };
        let is_empty = origin.blob.size() == 0;
        let is_ready =
            |state: &State| !(matches!(state, State::Waiting) || (is_empty && matches!(state, State::Arriving { .. })));
        match &*state.wait_for(is_ready).await.map_err(|_| abandoned())? {
            State::Failed(error) => return Err(error.clone()),
            State::Uncached => outcome = "uncached",
            _ => {}
        }
        Ok((Follower { state, blob: origin.blob, metrics: Arc::clone(&self.metrics) }, outcome))
    }

    fn cached(&self, origin: &Origin) -> Option<Arc<File>> {
        origin.unproven.is_none().then(|| self.store.get(origin.blob.digest(), Some(origin.blob.size())))?.map(Arc::new)
    }

    fn join_or_start(self: &Arc<Self>, origin: &Origin) -> Result<(watch::Receiver<State>, &'static str), Error> {
        let key =
            (origin.blob.digest().clone(), origin.blob.size(), origin.unproven.as_ref().map(|(name, _)| name.clone()));
        let mut running = lock(&self.running);
        if let Some(state) = running.get(&key) {
            return Ok((state.clone(), "joined"));
        }
        if running.len() >= MOST_FILLS_WAITING {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("the mirror is at its limit of {MOST_FILLS_WAITING} waiting fills"),
            ));
        }
        let (sender, state) = watch::channel(State::Waiting);
        running.insert(key.clone(), state.clone());
        drop(running);
        self.metrics.fills_running.inc();
        let (listing, origin) = (Listing(Arc::clone(self), key), origin.clone());
        tokio::spawn(async move {
            let end = listing.0.run(&origin, &sender).await;
            // A client that sees a failure and tries again must get a new fill.
            drop(listing);
            sender.send_replace(end);
        });
        Ok((state, "miss"))
    }

    async fn run(&self, origin: &Origin, state: &watch::Sender<State>) -> State {
        let (digest, size) = (origin.blob.digest(), origin.blob.size());
        let _turn = if size > SMALL_BLOB { self.turns.acquire().await.ok() } else { None };
        // Another fill may have finished between the miss and now.
        if let Some(file) = self.cached(origin) {
            return State::Whole(file);
        }
        let (outcome, end) = match self.fetch(origin, state).await {
            Ok((outcome, file)) => (outcome, State::Whole(file)),
            Err(Fault::Disk(error)) => {
                tracing::warn!(%digest, size, %error, "cannot cache a blob; passing it through");
                ("uncached", State::Uncached)
            }
            Err(Fault::Source(error)) => {
                tracing::warn!(%digest, %error, "a fill failed");
                ("failed", State::Failed(error))
            }
        };
        self.metrics.fills.count(outcome);
        end
    }

    async fn fetch(&self, origin: &Origin, state: &watch::Sender<State>) -> Result<(&'static str, Arc<File>), Fault> {
        let (store, digest, size) = (Arc::clone(&self.store), origin.blob.digest().clone(), origin.blob.size());
        let partial = on_disk(move || store.reserve(&digest, size)).await?;
        let file = Arc::clone(&partial.file);
        let is_from_bucket = origin.unproven.is_none() && self.fetch_from_bucket(&origin.blob, &partial, state).await?;
        if !is_from_bucket {
            self.fetch_from_upstream(&origin.blob, &partial, state).await?;
        }
        origin.unproven.iter().for_each(|(_, on_proven)| on_proven());
        on_disk(move || partial.commit()).await?;
        if let Some(bucket) = self.bucket.as_ref().filter(|_| !is_from_bucket) {
            bucket.upload_later(Arc::clone(&self.store), origin.blob.digest().clone(), size);
        }
        Ok((if is_from_bucket { "bucket" } else { "upstream" }, file))
    }

    /// Nothing is published until it has verified, so that a bad object in the bucket fails no pull.
    async fn fetch_from_bucket(
        &self,
        blob: &Blob,
        partial: &Partial,
        state: &watch::Sender<State>,
    ) -> Result<bool, Fault> {
        let (digest, size, file) = (blob.digest(), blob.size(), &partial.file);
        let Some(bucket) = &self.bucket else { return Ok(false) };
        if size == 0 || !bucket.has(digest, size).await {
            return Ok(false);
        }
        state.send_replace(State::Arriving { file: Arc::clone(file), readable: 0 });
        let open = |range| bucket.read(digest, range);
        let transfer = Transfer { file, digest, size, piece_length: piece_length(size), open: &open, on_front: &drop };
        match transfer.run(open(0..transfer.piece_length)).await {
            Err(Fault::Source(error)) => {
                bucket.note_failure(&error);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    async fn fetch_from_upstream(
        &self,
        blob: &Blob,
        partial: &Partial,
        state: &watch::Sender<State>,
    ) -> Result<(), Fault> {
        let (digest, size, file) = (blob.digest(), blob.size(), &partial.file);
        let mut piece_length = piece_length(size);
        let mut first = blob.download(0..piece_length);
        if !first.start().await.map_err(Fault::Source)? {
            first.extend_to_end();
            piece_length = size;
        }
        let on_front =
            |front: u64| {
                drop(state.send_replace(State::Arriving {
                    file: Arc::clone(file),
                    readable: front.min(size.saturating_sub(1)),
                }))
            };
        on_front(0);
        let open = |range| counted(blob.download(range).into_stream(), &self.metrics);
        let transfer = Transfer { file, digest, size, piece_length, open: &open, on_front: &on_front };
        transfer.run(counted(first.into_stream(), &self.metrics)).await
    }
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| Err(panic.into())).map_err(Fault::Disk)
}

pub(super) fn counted(stream: ByteStream, metrics: &Metrics) -> ByteStream {
    let counter = metrics.upstream_bytes.clone();
    stream.inspect_ok(move |chunk| _ = counter.inc_by(chunk.len() as u64)).boxed()
}

pub(super) fn abandoned() -> Error {
    Error::new(ErrorKind::Unavailable, "the blob's download was abandoned")
}
