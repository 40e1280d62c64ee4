//! Layers and configs by digest. A manifest that names a digest proves nothing, since anyone can push one, so the
//! upstream has to answer for the blob itself.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use imgcompat_scanner::oci::Digest;
use imgcompat_scanner::{Error, ErrorKind};

use super::manifests::Manifests;
use crate::cache::{Cache, CacheOutcome, ChunkStream, Fill, Follower, Lookup, Owner};
use crate::config::Config;
use crate::metrics::Metrics;
use crate::permits::{
    Identity, Ledger, Permit, Permits, Proof, Record, Request, Scope, SingleFlight, Subject, Ticket, Trust, Value,
};
use crate::tasks::Tasks;
use crate::upstream::retry::Effort;
use crate::upstream::{BlobSource, Probe, evidence};

/// How long somebody else's download gets to show its first bytes.
const COMPARE_TIMEOUT: Duration = Duration::from_secs(2);

/// A fill that the caller may follow.
#[derive(Clone)]
pub(super) struct Allowed {
    fill: Fill,
    /// Completes once the fill has ended, and what that proves is recorded.
    recorded: Option<Shared<BoxFuture<'static, ()>>>,
}

impl Allowed {
    pub(super) fn now(fill: Fill) -> Self {
        Self { fill, recorded: None }
    }

    /// Runs `record` with the blob's size if `fill` verifies, whether or not anybody still follows it.
    pub(super) async fn recording<F>(fill: Fill, tasks: &Tasks, record: impl FnOnce(u64) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send,
    {
        let watched = fill.clone();
        let task = tasks.spawn(async move {
            if let Some(size) = watched.verified().await {
                record(size).await;
            }
        });
        let recorded = task.map(drop).boxed().shared();
        if fill.is_whole() {
            recorded.await;
            return Self::now(fill);
        }
        Self { fill, recorded: Some(recorded) }
    }
}

/// A blob whose bytes can flow to the caller.
pub(crate) struct OpenBlob {
    follower: Follower,
    allowed: Allowed,
    pub(crate) outcome: CacheOutcome,
}

impl OpenBlob {
    pub(super) fn new(cache: &Cache, allowed: Allowed, upstream: BlobSource, owner: Owner) -> Self {
        let follower = cache.follow(allowed.fill.clone(), upstream, owner);
        Self { outcome: follower.outcome(), follower, allowed }
    }

    /// `None` while it is arriving from an upstream that does not state it.
    pub(crate) fn size(&self) -> Option<u64> {
        self.follower.size()
    }

    /// Whether the caller is known to be allowed the very blob, and not only whatever the upstream sends to it.
    pub(crate) fn is_proven(&self) -> bool {
        let fill = &self.allowed.fill;
        fill.is_whole() || (fill.is_borrowed() && fill.readable() > 0)
    }

    /// The bytes of `range`, or all of them.
    pub(crate) async fn read(self, range: Option<Range<u64>>) -> Result<ChunkStream, Error> {
        let chunks = self.follower.read(range).await?;
        let Allowed { fill, recorded: Some(recorded) } = self.allowed else { return Ok(chunks) };
        // A client that has all of a blob may count on the mirror having it too, also after a restart.
        let after_recording = move |chunk| {
            let pending = fill.is_whole().then(|| recorded.clone());
            async move {
                if let Some(recorded) = pending {
                    recorded.await;
                }
                Ok(chunk)
            }
        };
        Ok(chunks.and_then(after_recording).boxed())
    }
}

pub(super) struct Blobs {
    config: Arc<Config>,
    cache: Arc<Cache>,
    manifests: Arc<Manifests>,
    ledger: Arc<Ledger>,
    permits: Arc<Permits>,
    metrics: Arc<Metrics>,
    tasks: Tasks,
    for_content: SingleFlight<Allowed>,
    for_size: SingleFlight<Option<u64>>,
}

impl Blobs {
    pub(super) fn new(
        config: Arc<Config>,
        cache: Arc<Cache>,
        manifests: Arc<Manifests>,
        ledger: Arc<Ledger>,
        permits: Arc<Permits>,
        metrics: Arc<Metrics>,
        tasks: Tasks,
    ) -> Self {
        let for_content = SingleFlight::new(&config, tasks.clone());
        let for_size = SingleFlight::new(&config, tasks.clone());
        Self { config, cache, manifests, ledger, permits, metrics, tasks, for_content, for_size }
    }

    /// Waits until the blob's bytes can flow.
    pub(super) async fn open(
        self: &Arc<Self>,
        scope: &Scope,
        digest: &Digest,
        trust: Trust,
    ) -> Result<OpenBlob, Error> {
        let (held, cached) = self.held(scope, digest).await.unzip();
        let request = Request { scope, subject: Subject::Blob(digest.clone()), held, trust };
        let (blobs, wanted) = (Arc::clone(self), digest.clone());
        let ask = move |ticket| blobs.question(ticket, wanted).ask().boxed();
        let permit = self.permits.obtain(&request, &self.for_content, ask).await?;
        let is_stale = matches!(permit, Permit::Stale { .. });
        let (identity, allowed) = match (permit, cached) {
            (Permit::Answered { identity, answer }, _) => (identity, answer),
            (Permit::Fresh { identity, .. } | Permit::Stale { identity }, Some(fill)) => (identity, Allowed::now(fill)),
            (_, None) => return Err(Error::new(ErrorKind::Local, "a blob was permitted that is not at hand")),
        };
        let upstream = self.source(scope, identity, Effort::new(self.config.silence_limit(), true), digest.clone());
        let mut blob = OpenBlob::new(&self.cache, allowed, upstream, owner(scope, identity));
        if is_stale {
            blob.outcome = CacheOutcome::Stale;
        }
        Ok(blob)
    }

    /// Confirms that the blob exists, without downloading it. Gives its size if that is known.
    pub(super) async fn size(
        self: &Arc<Self>,
        scope: &Scope,
        digest: &Digest,
        trust: Trust,
    ) -> Result<Option<u64>, Error> {
        let (held, cached) = self.held(scope, digest).await.unzip();
        let request = Request { scope, subject: Subject::Blob(digest.clone()), held, trust };
        let (blobs, wanted) = (Arc::clone(self), digest.clone());
        let ask = move |ticket| blobs.question(ticket, wanted).ask_for_size().boxed();
        match self.permits.obtain(&request, &self.for_size, ask).await? {
            Permit::Answered { answer, .. } => Ok(answer),
            Permit::Fresh { .. } | Permit::Stale { .. } => Ok(cached.and_then(|fill| fill.size())),
        }
    }

    /// The record that this repository has the blob, and the blob.
    async fn held(&self, scope: &Scope, digest: &Digest) -> Option<(Record, Fill)> {
        let record = self.ledger.get(&scope.key(Subject::Blob(digest.clone())))?;
        let first_reader = scope.identities.first().map(|identity| owner(scope, identity));
        let fill = self.cache.find(digest, first_reader.as_ref()).await?;
        // The first release recorded the length of whatever came with a 200.
        (record.value == Value::Size(fill.size()?)).then_some((record, fill))
    }

    fn source(&self, scope: &Scope, identity: &Identity, effort: Effort, digest: Digest) -> BlobSource {
        let listed_size = self.manifests.listed_size(scope, &digest);
        BlobSource::new(scope.reader(identity), effort, digest, listed_size, self.metrics.upstream_bytes.clone())
    }

    fn question(&self, ticket: Arc<Ticket>, digest: Digest) -> Question {
        let (scope, identity) = (&ticket.scope, &ticket.identity);
        Question {
            upstream: self.source(scope, identity, ticket.effort.clone(), digest),
            owner: owner(scope, identity),
            cache: Arc::clone(&self.cache),
            tasks: self.tasks.clone(),
            ticket,
        }
    }
}

fn owner(scope: &Scope, identity: &Identity) -> Owner {
    Owner { repository: Arc::clone(&scope.repository), reader: scope.name_of_reader(identity) }
}

/// Whether one identity may have one blob.
struct Question {
    ticket: Arc<Ticket>,
    upstream: BlobSource,
    owner: Owner,
    cache: Arc<Cache>,
    tasks: Tasks,
}

impl Question {
    async fn ask(self) -> Result<Allowed, Error> {
        let stock = match self.cache.look_up(&self.upstream, &self.owner).await {
            Lookup::Requested(fill) => return self.follow_own(fill).await,
            Lookup::AtHand(stock) => stock,
        };
        let probe = self.upstream.probe().await?;
        if let Some(fill) = self.cache.borrow(stock, &self.upstream, &self.owner).await? {
            // Whoever follows such a fill gets only what the upstream sends to them.
            if fill.is_uncached() {
                return Ok(Allowed::now(fill));
            }
            if is_borne_out(&probe, &fill).await {
                return Ok(self.record(fill, &probe).await);
            }
            if fill.is_whole() {
                return Err(evidence::not_the("blob"));
            }
            // One of the two downloads is wrong, and only the digest can tell which.
            self.cache.distrust(&self.upstream.digest, &self.owner);
        }
        self.follow_own(self.cache.request(&self.upstream, &self.owner)).await
    }

    /// The identity may have what the upstream sends to it. The download is the question.
    async fn follow_own(&self, fill: Fill) -> Result<Allowed, Error> {
        fill.ready().await?;
        Ok(match fill.first_answer() {
            Some(probe) => self.record(fill, &probe).await,
            None => Allowed::now(fill),
        })
    }

    /// Records what `probe` proves, at once or when the digest has confirmed its bytes.
    async fn record(&self, fill: Fill, probe: &Probe) -> Allowed {
        let proof = proof_by(probe);
        if let (Probe::Vouched, Some(size)) = (probe, fill.size()) {
            self.ticket.record_proof(proof(Value::Size(size)));
            return Allowed::now(fill);
        }
        let ticket = Arc::clone(&self.ticket);
        let record = move |size| async move {
            ticket.record_proof(proof(Value::Size(size)));
            ticket.save().await;
        };
        Allowed::recording(fill, &self.tasks, record).await
    }

    async fn ask_for_size(self) -> Result<Option<u64>, Error> {
        let Some(fill) = self.cache.find(&self.upstream.digest, None).await.filter(Fill::is_whole) else {
            return self.upstream.size().await;
        };
        let probe = self.upstream.probe().await?;
        if !is_borne_out(&probe, &fill).await {
            return Err(evidence::not_the("blob"));
        }
        Ok(self.record(fill, &probe).await.fill.size())
    }
}

fn proof_by(probe: &Probe) -> fn(Value) -> Proof {
    match probe {
        Probe::Sample { could_be_page: true, .. } => Proof::Exists,
        Probe::Vouched | Probe::Sample { .. } => Proof::Readable,
    }
}

/// Whether the upstream's answer to this identity is about the very bytes in `fill`.
async fn is_borne_out(probe: &Probe, fill: &Fill) -> bool {
    match probe {
        Probe::Vouched => true,
        Probe::Sample { bytes, .. } => {
            tokio::time::timeout(COMPARE_TIMEOUT, fill.begins_with(bytes)).await.unwrap_or(false)
        }
    }
}
