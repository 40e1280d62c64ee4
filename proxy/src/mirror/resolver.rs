//! The mirror's three questions: what a node gets for a tag, a manifest by digest, and a blob.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use imgcompat_scanner::oci::{Content, Digest, Version};
use imgcompat_scanner::{Error, ErrorKind};
use tokio::time::{Instant, timeout_at};

use super::blobs::{Blobs, OpenBlob};
use super::decision::Decision;
use super::documents::Documents;
use super::foreign::{self, Foreign};
use super::history::History;
use super::manifests::{Manifests, Served};
use super::repeats::{Repeats, Resolved};
use super::steer::Steerer;
use crate::budget::Budget;
use crate::cache::{Bucket, Cache, CacheOutcome, Claim, Store};
use crate::config::Config;
use crate::metrics::Metrics;
use crate::nodes::Asker;
use crate::permits::{Ledger, Permits, Scope, Trust};
use crate::tasks::Tasks;
use crate::upstream::Upstreams;

/// After this the node gets the original, which is what it would have had without us.
const JUDGE_TIMEOUT: Duration = Duration::from_secs(5);
/// Judging ends this long before the client's own deadline, so that the original is still in time.
const ANSWER_MARGIN: Duration = Duration::from_millis(500);

pub(crate) struct TagRequest<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) tag: &'a str,
    pub(crate) asker: Option<&'a Asker>,
    pub(crate) trust: Trust,
    pub(crate) started: Instant,
    /// It is the `HEAD` with which containerd begins a pull, and which can show it no warning.
    pub(crate) is_resolving: bool,
}

pub(crate) struct Mirror {
    config: Arc<Config>,
    claim: Arc<Claim>,
    /// How many of the claim's restorations the documents have been written back after.
    restorations: AtomicU64,
    ledger: Arc<Ledger>,
    permits: Arc<Permits>,
    cache: Arc<Cache>,
    bucket: Option<Arc<Bucket>>,
    documents: Documents,
    manifests: Arc<Manifests>,
    blobs: Arc<Blobs>,
    steerer: Arc<Steerer>,
    /// `None` unless `foreign-layer-hosts` lists some.
    foreign: Option<Foreign>,
    repeats: Repeats,
}

impl Mirror {
    /// Reads what is in the cache folder. Blocks.
    pub(crate) fn open(
        config: &Arc<Config>,
        claim: &Arc<Claim>,
        upstreams: &Upstreams,
        history: &Arc<History>,
        metrics: &Arc<Metrics>,
        tasks: &Tasks,
        budget: &Arc<Budget>,
    ) -> Result<Self, Error> {
        let bucket = config
            .bucket
            .as_ref()
            .map(|url| Bucket::open(url, config.bucket_redirect, tasks.clone(), metrics.clone()))
            .transpose()?;
        let store = Store::open(claim.clone(), config.cache_size.0, metrics.clone())?;
        let cache =
            Cache::new(store.clone(), bucket.clone(), config.max_fills, budget.clone(), tasks.clone(), metrics.clone());
        let ledger = Ledger::open(claim.clone(), config, upstreams, tasks.clone())?;
        let permits = Arc::new(Permits::new(config.clone(), ledger.clone(), metrics.clone(), tasks.clone()));

        let documents = Documents::new(store, tasks.clone());
        let manifests =
            Arc::new(Manifests::new(config, documents.clone(), ledger.clone(), permits.clone(), tasks.clone()));
        let blobs = Blobs::new(
            config.clone(),
            cache.clone(),
            manifests.clone(),
            ledger.clone(),
            permits.clone(),
            metrics.clone(),
            tasks.clone(),
        );
        let blobs = Arc::new(blobs);
        let steerer =
            Arc::new(Steerer::new(config.clone(), manifests.clone(), blobs.clone(), history.clone(), tasks.clone()));
        let foreign = (!config.foreign_layer_hosts.is_empty()).then(|| Foreign {
            hosts: config.foreign_layer_hosts.as_slice().into(),
            silence_limit: config.silence_limit(),
            manifests: manifests.clone(),
            cache: cache.clone(),
            bucket: bucket.clone(),
            ledger: ledger.clone(),
            metrics: metrics.clone(),
            tasks: tasks.clone(),
            rewrites: foreign::rewrites(),
        });
        Ok(Self {
            config: config.clone(),
            claim: claim.clone(),
            restorations: AtomicU64::new(0),
            repeats: Repeats::new(),
            ledger,
            permits,
            cache,
            bucket,
            documents,
            manifests,
            blobs,
            steerer,
            foreign,
        })
    }

    pub(crate) fn cache(&self) -> &Arc<Cache> {
        &self.cache
    }

    pub(crate) fn permits(&self) -> &Permits {
        &self.permits
    }

    pub(crate) async fn resolve_tag(&self, request: &TagRequest<'_>) -> Result<Resolved, Error> {
        let TagRequest { scope, tag, asker, trust, started, .. } = *request;
        if trust == Trust::Never || self.config.tag_ttl.0.is_zero() {
            return Box::pin(self.resolve_tag_afresh(request)).await;
        }
        let key = scope.name_of_request([tag, asker.map_or("", |asker| &asker.spelling)]);
        let revision = self.ledger.revision(scope);
        if let Some(resolved) = self.repeats.get(&key, revision, started) {
            return Ok(resolved);
        }
        // Boxed, or every repeat would carry this large future around.
        let resolved = Box::pin(self.resolve_tag_afresh(request)).await?;
        self.repeats.keep(key, revision, started, &resolved);
        Ok(resolved)
    }

    async fn resolve_tag_afresh(&self, request: &TagRequest<'_>) -> Result<Resolved, Error> {
        let version = Version::Tag(request.tag.to_owned());
        let mut original = self.manifests.get(request.scope, &version, request.trust).await?;
        // Judging a new image takes two more trips, and the node's own requests for the same would be confirmed again.
        if let Some(Asker { host, .. }) = request.asker
            && request.is_resolving
            && original.outcome == CacheOutcome::Miss
            && self.steerer.has_no_choice(&original, host)
        {
            self.steerer.decide_later(request.scope, request.tag, &original, host);
            return Ok(Resolved {
                decision: Decision::Original,
                served: Served { fresh_for: Duration::ZERO, ..original },
            });
        }
        let mut resolved = self.judge(request, &original).await;
        // The tag may have gained the node's variant, so we refuse only on the upstream's present word.
        if matches!(resolved.decision, Decision::Refuse(_)) && !original.fresh_for.is_zero() {
            original = self.manifests.get(request.scope, &version, Trust::Never).await?;
            resolved = self.judge(request, &original).await;
        }
        if original.outcome == CacheOutcome::Stale && !self.can_stand_in(request.scope, &original, &resolved).await {
            let message = "the upstream is down, and the mirror has too little of this image to stand in for it";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(resolved)
    }

    /// Whether a tag as it was last seen leads anywhere. The upstream may have dropped that image, and a node that has
    /// been given its digest never asks for the tag again.
    async fn can_stand_in(&self, scope: &Scope, original: &Served, resolved: &Resolved) -> bool {
        if matches!(resolved.decision, Decision::Refuse(_) | Decision::Unjudged(_)) {
            return false;
        }
        // Judging has read what a known node needs. Of anyone else we know only that they need some entry.
        let Content::Index(entries) = original.document.content() else { return true };
        for entry in entries {
            if self.manifests.held(scope, &Version::Digest(entry.digest.clone())).await.is_some() {
                return true;
            }
        }
        entries.is_empty()
    }

    async fn judge(&self, request: &TagRequest<'_>, original: &Served) -> Resolved {
        let last_moment = request.started + self.config.client_timeout().saturating_sub(ANSWER_MARGIN);
        let deadline = last_moment.min(Instant::now() + JUDGE_TIMEOUT);
        let reason = match timeout_at(deadline, Box::pin(self.steer(request, original))).await {
            Ok(Ok(Resolved { decision, mut served })) => {
                if original.outcome != CacheOutcome::Hit {
                    served.outcome = original.outcome;
                }
                served.fresh_for = match decision {
                    Decision::Refuse(_) => Duration::ZERO,
                    _ => original.fresh_for,
                };
                return Resolved { decision, served };
            }
            Ok(Err(error)) => error.to_string().into(),
            Err(_) => "judging took too long".into(),
        };
        let served = Served { fresh_for: Duration::ZERO, ..original.clone() };
        Resolved { decision: Decision::Unjudged(reason), served }
    }

    async fn steer(&self, request: &TagRequest<'_>, original: &Served) -> Result<Resolved, Error> {
        let TagRequest { scope, tag, asker, trust, .. } = *request;
        let decision = match asker {
            Some(asker) => self.steerer.decide(scope, tag, original, &asker.host).await?,
            None => Decision::Original,
        };
        let mut served = match &decision {
            Decision::Variant(digest) => {
                self.manifests.get(scope, &Version::Digest(digest.clone()), Trust::UnderTag).await?
            }
            _ => original.clone(),
        };
        // Only Windows bases have foreign layers, so a Linux node keeps the upstream's digests. So does a possible
        // writer, who would push ours.
        let may_be_windows = asker.is_none_or(|asker| asker.host.windows().is_some());
        if let Some(foreign) = &self.foreign
            && may_be_windows
            && trust != Trust::Never
            && !matches!(decision, Decision::Refuse(_))
        {
            served = foreign.without_urls(scope, served).await?;
        }
        Ok(Resolved { decision, served })
    }

    pub(crate) async fn manifest(&self, scope: &Scope, digest: &Digest, trust: Trust) -> Result<Served, Error> {
        let version = Version::Digest(digest.clone());
        let from_upstream = self.manifests.get(scope, &version, trust);
        let Some(foreign) = &self.foreign else { return from_upstream.await };
        let rewritten = |source| foreign.manifest(scope, digest, source, trust);
        Box::pin(foreign.or_upstream(scope, digest, rewritten, from_upstream)).await
    }

    /// Waits until the blob's bytes can flow.
    pub(crate) async fn open_blob(&self, scope: &Scope, digest: &Digest, trust: Trust) -> Result<OpenBlob, Error> {
        let from_upstream = self.blobs.open(scope, digest, trust);
        let Some(foreign) = &self.foreign else { return from_upstream.await };
        let layer = |source| async move { foreign.open(foreign.layer(scope, digest, source, trust).await?).await };
        Box::pin(foreign.or_upstream(scope, digest, layer, from_upstream)).await
    }

    /// Confirms that a blob exists, and gives its size if that is known.
    pub(crate) async fn blob_size(&self, scope: &Scope, digest: &Digest, trust: Trust) -> Result<Option<u64>, Error> {
        let from_upstream = self.blobs.size(scope, digest, trust);
        let Some(foreign) = &self.foreign else { return from_upstream.await };
        let layer = |source| async move { Ok(Some(foreign.layer(scope, digest, source, trust).await?.size)) };
        Box::pin(foreign.or_upstream(scope, digest, layer, from_upstream)).await
    }

    /// Runs `write`, which may move `tags`, and forgets what they pointed at, however it ends. An error, or a client that
    /// hangs up, does not mean that the upstream has stored nothing.
    pub(crate) async fn writing<T>(&self, scope: &Scope, tags: &[String], write: impl Future<Output = T>) -> T {
        let written = WrittenTags { ledger: &self.ledger, scope, tags };
        written.forget();
        self.ledger.save().await;
        let outcome = write.await;
        drop(written);
        self.ledger.save().await;
        outcome
    }

    /// Evicts, compacts, and puts back what an emptied cache folder has lost. Blocks.
    pub(crate) fn maintain(&self) {
        self.cache.maintain(self.ledger.room_needed());
        let restorations = self.claim.restorations();
        let written_back_after = self.restorations.swap(restorations, Ordering::SeqCst);
        if written_back_after != restorations {
            self.documents.write_all();
        }
        self.ledger.tidy();
    }

    /// Completes when [`Self::maintain`] should not wait for its turn.
    pub(crate) async fn needs_repair(&self) {
        self.claim.restored().await;
    }

    /// Completes when what is on its way to the bucket has arrived.
    pub(crate) async fn finish_uploads(&self) {
        if let Some(bucket) = &self.bucket {
            bucket.finish_uploads().await;
        }
    }
}

/// Forgets them when it is dropped.
struct WrittenTags<'a> {
    ledger: &'a Ledger,
    scope: &'a Scope,
    tags: &'a [String],
}

impl WrittenTags<'_> {
    fn forget(&self) {
        for tag in self.tags {
            self.ledger.forget_tag(self.scope, tag);
        }
    }
}

impl Drop for WrittenTags<'_> {
    fn drop(&mut self) {
        self.forget();
    }
}
