//! Brings foreign layers inside, for nodes that reach nothing but the mirror.
//!
//! containerd follows a layer's `urls` around any mirror, so manifests are served without them, under new digests.
//! Such a digest, and each such layer, has an origin record that names the upstream's manifest behind it.
//! The record only says where to look: permission is the caller's right to that manifest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imgcompat_common::cache::{self, Bounds};
use imgcompat_scanner::oci::{Content, Digest, Document, Platform, Version};
use imgcompat_scanner::{Error, ErrorKind};

use super::blobs::{Allowed, OpenBlob};
use super::documents::weight;
use super::manifests::{Manifests, Served};
use super::rewrite;
use crate::cache::{Bucket, Cache, CacheOutcome, Fill, Lookup, Owner};
use crate::metrics::Metrics;
use crate::permits::{Key, Ledger, Scope, Subject, Trust, Value};
use crate::tasks::Tasks;
use crate::upstream::BlobSource;
use crate::upstream::retry::Effort;

const MAX_REWRITE_MEMORY: u64 = 8 << 20;
const REWRITE_TTL: Duration = Duration::from_secs(600);

/// By repository and original digest. `None` where there is nothing to rewrite.
pub(super) type Rewrites = cache::Cache<(Arc<str>, Digest), Option<Arc<Document>>>;

pub(super) struct Foreign {
    pub(super) hosts: Arc<[String]>,
    pub(super) silence_limit: Duration,
    pub(super) manifests: Arc<Manifests>,
    pub(super) cache: Arc<Cache>,
    pub(super) bucket: Option<Arc<Bucket>>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) tasks: Tasks,
    pub(super) rewrites: Rewrites,
}

/// A digest that a rewritten manifest leads to, and the upstream's manifest behind it.
struct Origin {
    digest: Digest,
    source: Digest,
}

/// A foreign layer that the caller may read.
pub(super) struct Layer {
    upstream: BlobSource,
    /// The key of the record that its URL has delivered it.
    delivery: Key,
    pub(super) size: u64,
    is_stale: bool,
}

pub(super) fn rewrites() -> Rewrites {
    let weigher = |_: &_, document: &Option<Arc<Document>>| document.as_deref().map_or(512, weight);
    Rewrites::weighed(Bounds::of(MAX_REWRITE_MEMORY).lifetime(REWRITE_TTL), weigher)
}

fn gone() -> Error {
    Error::new(ErrorKind::NotFound, "the manifest that this came from does not lead to it any more")
}

impl Foreign {
    /// The answer of `own`, which is given the manifest behind `digest`, if the digest has an origin. Else `upstream`'s.
    pub(super) async fn or_upstream<T, Own: Future<Output = Result<T, Error>>>(
        &self,
        scope: &Scope,
        digest: &Digest,
        own: impl Fn(Digest) -> Own,
        upstream: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let key = scope.key(Subject::Origin(digest.clone()));
        if let Some(Value::Source(source)) = self.ledger.get(&key).map(|record| record.value) {
            match own(source).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                answer => return answer,
            }
        }
        match (upstream.await, &self.bucket) {
            // Another replica may have made it.
            (Err(error), Some(bucket)) if error.kind() != ErrorKind::Unauthorized => {
                own(bucket.hint(&key.to_string()).await.ok_or(error)?).await
            }
            (answer, _) => answer,
        }
    }

    /// The manifest of our making that has `digest`, and comes from `source`.
    pub(super) async fn manifest(
        &self,
        scope: &Scope,
        digest: &Digest,
        source: Digest,
        trust: Trust,
    ) -> Result<Served, Error> {
        let original = self.manifests.get(scope, &Version::Digest(source), trust).await?;
        let served = self.without_urls(scope, original).await?;
        if served.document.digest() == digest { Ok(served) } else { Err(gone()) }
    }

    /// `served` with the URLs of its foreign layers taken out, if they lie on listed hosts.
    pub(super) async fn without_urls(&self, scope: &Scope, served: Served) -> Result<Served, Error> {
        let key = (Arc::clone(&scope.repository), served.document.digest().clone());
        let rewritten = match self.rewrites.get(&key) {
            Some(rewritten) => rewritten,
            None => {
                let mut origins = Vec::new();
                let rewritten = self.rewrite(scope, &served.document, &mut origins).await?.map(Arc::new);
                let is_shared = self.remember(scope, &origins).await;
                if is_shared {
                    self.rewrites.insert(key, rewritten.clone());
                }
                rewritten
            }
        };
        Ok(Served { document: rewritten.unwrap_or(served.document), ..served })
    }

    async fn rewrite(
        &self,
        scope: &Scope,
        document: &Document,
        origins: &mut Vec<Origin>,
    ) -> Result<Option<Document>, Error> {
        let Content::Index(entries) = document.content() else { return self.rewrite_manifest(document, origins) };
        let mut replaced = HashMap::new();
        for entry in entries.iter().filter(|entry| entry.platform.as_ref().is_some_and(Platform::is_windows)) {
            let child = match self.manifests.get(scope, &Version::Digest(entry.digest.clone()), Trust::UnderTag).await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                child => child?,
            };
            if let Some(rewritten) = self.rewrite_manifest(&child.document, origins)? {
                replaced.insert(entry.digest.as_str(), rewritten);
            }
        }
        if replaced.is_empty() {
            return Ok(None);
        }
        let index = rewrite::index(document, &replaced)?;
        origins.push(Origin { digest: index.digest().clone(), source: document.digest().clone() });
        Ok(Some(index))
    }

    fn rewrite_manifest(&self, document: &Document, origins: &mut Vec<Origin>) -> Result<Option<Document>, Error> {
        let Some((rewritten, layers)) = rewrite::manifest(document, &self.hosts)? else { return Ok(None) };
        for digest in layers.into_iter().chain([rewritten.digest().clone()]) {
            origins.push(Origin { digest, source: document.digest().clone() });
        }
        Ok(Some(rewritten))
    }

    /// Returns whether the other replicas, if there are any, can find them too.
    async fn remember(&self, scope: &Scope, origins: &[Origin]) -> bool {
        let mut is_shared = true;
        for Origin { digest, source } in origins {
            let key = scope.key(Subject::Origin(digest.clone()));
            if let Some(bucket) = &self.bucket {
                is_shared &= bucket.put_hint(&key.to_string(), source).await;
            }
            self.ledger.note(key, Value::Source(source.clone()));
        }
        self.ledger.save().await;
        is_shared
    }

    /// The layer `digest` of the manifest `source`, if the caller may read that manifest.
    pub(super) async fn layer(
        &self,
        scope: &Scope,
        digest: &Digest,
        source: Digest,
        trust: Trust,
    ) -> Result<Layer, Error> {
        let served = self.manifests.get(scope, &Version::Digest(source), trust).await?;
        let Content::Manifest(manifest) = served.document.content() else { return Err(gone()) };
        let mut layers = rewrite::foreign_layers(manifest, &self.hosts);
        let (layer, url) = layers.find(|(layer, _)| layer.digest == *digest).ok_or_else(gone)?;

        let repository = Digest::of(url.as_str().as_bytes()).hex().into();
        let hosts = Arc::clone(&self.hosts);
        let effort = Effort::new(self.silence_limit, true);
        let received = self.metrics.upstream_bytes.clone();
        Ok(Layer {
            upstream: BlobSource::new(scope.anonymous_reader(), effort, digest.clone(), Some(layer.size), received)
                .at(url, move |url| rewrite::is_listed(&hosts, url)),
            delivery: Key::new(repository, Subject::Foreign(digest.clone(), layer.size)),
            size: layer.size,
            is_stale: served.outcome == CacheOutcome::Stale,
        })
    }

    /// Waits until the layer's bytes can flow.
    pub(super) async fn open(&self, layer: Layer) -> Result<OpenBlob, Error> {
        let Layer { upstream, delivery, is_stale, .. } = layer;
        let owner = Owner { repository: Arc::clone(&delivery.repository), reader: Arc::clone(&delivery.repository) };
        // Anyone can push a manifest that names another tenant's layer. So the URL has to deliver it once itself.
        let has_delivered = self.ledger.get(&delivery).is_some();
        let at_hand = if has_delivered { self.at_hand(&upstream, &owner).await? } else { None };
        let fill = at_hand.unwrap_or_else(|| self.cache.request(&upstream, &owner));
        fill.ready().await?;

        let ledger = Arc::clone(&self.ledger);
        let record = move |_| async move {
            ledger.note(delivery, Value::Present);
            ledger.save().await;
        };
        let allowed =
            if has_delivered { Allowed::now(fill) } else { Allowed::recording(fill, &self.tasks, record).await };
        let mut blob = OpenBlob::new(&self.cache, allowed, upstream, owner);
        if is_stale {
            blob.outcome = CacheOutcome::Stale;
        }
        Ok(blob)
    }

    async fn at_hand(&self, upstream: &BlobSource, owner: &Owner) -> Result<Option<Fill>, Error> {
        match self.cache.look_up(upstream, owner).await {
            Lookup::Requested(fill) => Ok(Some(fill)),
            Lookup::AtHand(stock) => self.cache.borrow(stock, upstream, owner).await,
        }
    }
}
